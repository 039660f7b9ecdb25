"""The result of an interaction test, and its finding in words."""

from typing import Self

from scipy import special

from twolocus.engine.data.accounting import Account
from twolocus.engine.data.request import Trait
from twolocus.engine.errors import InputError
from twolocus.engine.interaction.wording import SCALES, Wording, on_scales
from twolocus.engine.models.fitted import FittedModel
from twolocus.engine.models.replies import Covariance, WithVariance
from twolocus.engine.reports.phrases import evidence, joined
from twolocus.engine.reports.result import JobResult
from twolocus.engine.schema import ReplyModel


class Interval(ReplyModel):
    """Whatever the data do not determine is absent, and a note says why."""

    estimate: float | None = None
    standard_error: float | None = None
    lower: float | None = None
    upper: float | None = None
    standard_error_robust: float | None = None
    """Present where `standard_error` allows each cell its own variance, and equal to it."""


class EffectEstimate(Interval):
    name: str


class Ratio(ReplyModel):
    estimate: float | None = None
    lower: float | None = None
    upper: float | None = None


class EffectTest(ReplyModel):
    """`df`, `statistic` and `p_value_asymptotic` are those of the plain model with the requested covariates."""

    name: str
    df: int
    residual_df: int | None = None
    statistic: float | None = None
    """F for a quantitative trait, and the likelihood ratio for a binary or a censored one."""
    lod: float | None = None
    """In a cross: the plain model's likelihood ratio, as a logarithm to base 10."""
    statistic_robust: float | None = None
    """Wald's F with each cell's own variance."""
    p_value: float | None = None
    """The one to report."""
    p_value_method: str | None = None
    """asymptotic, own_variances, least_squares, mixed_model, parametric_bootstrap, residual_bootstrap or not_separable."""
    p_value_unadjusted: float | None = None
    """For a pair that a scan picked, what `p_value` would be had it been chosen in advance."""
    p_value_asymptotic: float | None = None
    p_value_standard_error: float | None = None
    replicates: int | None = None
    failed_replicates: int | None = None
    coefficient: Interval | None = None
    """That of the product of the allele counts, in the additive_by_additive test."""

    @property
    def p_value_before_search(self) -> float | None:
        return self.p_value if self.p_value_unadjusted is None else self.p_value_unadjusted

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
    """Against the reference cell, adjusted for the covariates. Under the logit link, a log odds ratio."""
    odds_ratio: Ratio | None = None
    """Against the reference cell, adjusted for the covariates."""
    fitted: Ratio | None = None
    """The mean or the chance of being affected, at the average of the covariates. Without a prevalence, that chance is the sample's."""


class CarrierGroup(ReplyModel):
    """Carriers of allele 2, or the exposed, against those who are neither."""

    name: str
    """neither, a_only, b_only or both."""
    a: str
    b: str
    total: int
    affected: int
    odds_ratio: Ratio


class AdditiveScale(ReplyModel):
    """How far the carriers' excess risks are from adding up."""

    ratios: str
    """risk if the sample is unselected or has a prevalence, and else odds."""
    reri: Ratio
    """The relative excess risk due to interaction, which is 0 if they add up."""
    attributable_proportion: Ratio
    synergy_index: Ratio
    """1 if they add up. It has an interval only if the ratios exceed 1 together and on average apart."""


class VarianceInterval(ReplyModel):
    name: str
    """A component; or additive, dominance, interaction or genetic for a total. The share of the last is the heritability."""
    lower: float
    upper: float
    share_lower: float | None = None
    share_upper: float | None = None


class ExposureGradient(ReplyModel):
    """A continuous exposure. Effects, contrasts and odds ratios compare two of its levels."""

    low: float
    high: float
    """The means of the values below and above the average."""
    slopes: list[EffectEstimate]
    """For each genotype, per unit of exposure."""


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
    """The interaction test on each scale."""
    crossover_p_value: float | None = None
    """Small if two genotypes of one locus change order with the other locus, which no scale can undo."""


class InteractionTestResult(Account, WithVariance, JobResult):
    allows_for_picking = True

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
    carriers: list[CarrierGroup] | None = None
    additive_scale: AdditiveScale | None = None
    variance_intervals: list[VarianceInterval] | None = None
    exposure_gradient: ExposureGradient | None = None
    censored_count: int | None = None

    @property
    def wording(self) -> Wording:
        assert self.b
        return Wording(self.a.name, self.b.name, self.parameterization == "genotype")

    def fitted_model(self, name: str | None) -> FittedModel:
        from twolocus.engine.interaction.as_model import model_in

        if name:
            raise InputError("An interaction test has one model, so leave its name out.", "/model/name")
        return model_in(self)

    def finding(self) -> str:
        sentences = [self._on_interaction()]
        if (overall := next(test.p_value for test in self.tests if test.name == "overall")) is not None:
            are = "are" if overall <= self.options["alpha"] else "are not shown to be"
            sentences.append(f"Taken together, they {are} associated with the trait ({evidence(overall)}).")
        return " ".join(sentences)

    def _on_interaction(self) -> str:
        test, check, alpha = self.tests[0], self.scale_check, self.options["alpha"]
        loci = f"{self.wording.a} and {self.wording.b}"
        if test.p_value is None:
            return f"These data cannot test whether {loci} interact."
        if test.p_value_method == "not_separable":
            return f"{loci} are near or associated, and these data cannot tell an interaction from one untyped variant."
        binary = self.trait_type == "binary"
        analysed = self.link if binary else Trait(**self.options.get("trait", {})).rescaling or "raw"
        interact = "interact" if binary else f"interact in their effects on {self.trait_name}"
        where = f" {on_scales([analysed])}" * binary + f" ({evidence(test.p_value)})"
        p_values = {each.name: each.p_value for each in check.scales if each.p_value is not None}
        p_values |= {analysed: test.p_value}
        adding = [name for name, p_value in p_values.items() if p_value > alpha]
        if check.verdict == "survives":
            why = "Genotypes change order, which no change of scale can undo."
            if check.crossover_p_value is None or check.crossover_p_value > alpha:
                why = f"They do not add up {on_scales(list(p_values))}."
            return f"{loci} {interact}{where}. {why}"
        if check.verdict == "scale_dependent" and 0 < len(adding) < len(p_values):
            clearest = analysed if test.p_value <= alpha else min(p_values, key=p_values.__getitem__)
            meanings = [meaning for name in adding if (meaning := SCALES[name][1]) and binary]
            return (
                f"Whether {loci} {interact} depends on the scale. They do {on_scales([clearest])} "
                f"({evidence(p_values[clearest])}), but the data fit their adding up {on_scales(adding)}"
                + f", as they would if {joined(meanings, 'or')}" * bool(meanings)
                + "."
            )
        if test.p_value > alpha:
            return f"These data do not show that {loci} {interact}{where}."
        if check.verdict == "undetermined":
            return (
                f"{loci} {interact}{where}. These data cannot say whether they would add up on another scale."
            )
        return f"There is only weak evidence that {loci} {interact}{where}, given that {len(p_values)} scales were tried."
