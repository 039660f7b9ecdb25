"""The result of an interaction test, and its finding in words."""

from typing import Self

from scipy import special

from twolocus.engine.data.accounting import Account
from twolocus.engine.models.replies import Covariance, WithVariance
from twolocus.engine.reports.phrases import evidence
from twolocus.engine.reports.result import JobResult
from twolocus.engine.schema import ReplyModel

VERDICTS = {
    "scale_dependent": " The evidence depends on the scale of the trait, so a change of scale may remove it.",
    "survives": " It survives a change of scale.",
}


class Interval(ReplyModel):
    """Whatever the data do not determine is absent, and a note says why."""

    estimate: float | None = None
    standard_error: float | None = None
    lower: float | None = None
    upper: float | None = None
    standard_error_robust: float | None = None
    """For a quantitative trait, allowing each cell its own variance."""


class EffectEstimate(Interval):
    name: str


class EffectTest(ReplyModel):
    name: str
    df: int
    residual_df: int | None = None
    statistic: float | None = None
    """The likelihood ratio for a binary trait, and F for a quantitative one."""
    statistic_robust: float | None = None
    """F with each cell's own variance. A welch or bootstrap p_value of a quantitative trait rests on this."""
    p_value: float | None = None
    """The one to report."""
    p_value_method: str | None = None
    """asymptotic, welch, parametric_bootstrap or residual_bootstrap."""
    p_value_asymptotic: float | None = None
    p_value_standard_error: float | None = None
    replicates: int | None = None
    failed_replicates: int | None = None
    coefficient: Interval | None = None
    """That of the product of the allele counts, in the additive_by_additive test."""

    @classmethod
    def asymptotic(cls, name: str, df: int, statistic: float, residual_df: int | None = None) -> Self:
        """Against χ², or against F if there are residual d.f."""
        tail = (
            special.chdtrc(df, statistic)
            if residual_df is None
            else special.fdtrc(df, residual_df, statistic)
        )
        return cls(
            name=name,
            df=df,
            residual_df=residual_df,
            statistic=statistic,
            p_value=tail,
            p_value_asymptotic=tail,
            p_value_method="asymptotic",
        )


class GenotypeCell(ReplyModel):
    a: str
    b: str
    total: int
    frequency: float
    """In the population if a prevalence was given, else in the sample."""
    affected: int | None = None
    penetrance: float | None = None
    mean: float | None = None
    sd: float | None = None
    adjusted_mean: float | None = None
    """At the average of the covariates."""
    contrast: Interval
    """Against the commonest cell, adjusted for the covariates. Under the logit link, a log odds ratio."""


class GenotypeFrequency(ReplyModel):
    locus: str
    genotype: str
    frequency: float


class LocusAssociation(ReplyModel):
    among: str
    """all, or the controls of a case-control sample."""
    df: int
    statistic: float | None = None
    """Pearson's."""
    p_value_asymptotic: float | None = None
    cramers_v: float | None = None
    correlation: float | None = None
    """Of the counts of allele 2."""


class ScaleVerdict(ReplyModel):
    verdict: str
    """no_interaction, scale_dependent, survives or undetermined."""
    scales: list[EffectTest]
    """The interaction test on each scale, without resampling."""
    crossover_p_value: float | None = None
    """Small if two genotypes of one locus change order with the other locus, which no scale can undo."""


class InteractionTestResult(Account, WithVariance, JobResult):
    trait_type: str
    link: str
    parameterization: str
    """indicator, if a locus is multi-allelic."""
    tests: list[EffectTest]
    """interaction, additive_by_additive, overall, main_a, main_b and, if asked for, chosen."""
    effects: list[EffectEstimate]
    covariance: list[Covariance] | None = None
    """Of the effects of two diallelic loci, as `POST /v1/conversions` takes it."""
    covariates: list[EffectEstimate]
    cells: list[GenotypeCell]
    genotype_frequencies: list[GenotypeFrequency]
    """Those at which the effects are defined."""
    association: LocusAssociation
    scale_check: ScaleVerdict

    def finding(self) -> str:
        assert self.b
        loci, alpha = f"{self.a.name} and {self.b.name}", self.options["alpha"]
        p_values = {test.name: test.p_value for test in self.tests}
        scale = (
            f"on the {self.link} scale"
            if self.trait_type == "binary"
            else f"in their effects on {self.trait_name}"
        )
        if (interaction := p_values["interaction"]) is None:
            finding = f"These data cannot test whether {loci} interact."
        elif interaction > alpha:
            finding = f"These data do not show that {loci} interact {scale} ({evidence(interaction)})."
        else:
            finding = f"{loci} interact {scale} ({evidence(interaction)}).{VERDICTS.get(self.scale_check.verdict, '')}"
        if (overall := p_values["overall"]) is None:
            return finding
        are = "are" if overall <= alpha else "are not shown to be"
        return f"{finding} Taken together, they {are} associated with the trait ({evidence(overall)})."
