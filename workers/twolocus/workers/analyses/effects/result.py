"""The result of an interaction test."""

from dataclasses import asdict

from twolocus.engine.effects.interaction.results import InteractionResult
from twolocus.workers.analyses.effects.replies import Covariance, WithVariance, covariances, variance_fields
from twolocus.workers.observations.accounting import Account
from twolocus.workers.schema import ReplyModel, ResultNote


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


class InteractionTestResult(Account, WithVariance):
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
    notes: list[ResultNote]


def build_result(found: InteractionResult, account: Account, link: str | None) -> InteractionTestResult:
    """`link` is None for a quantitative trait."""
    assert account.b
    loci = ("a", account.a.genotypes, found.frequencies_a), ("b", account.b.genotypes, found.frequencies_b)
    regular = [effect.name for effect in found.effects if effect.standard_error]
    diallelic = found.parameterization != "indicator"
    fields = {
        "trait_type": "binary" if link else "quantitative",
        "link": link or "identity",
        "covariance": covariances(regular, found.effect_covariance) if regular and diallelic else None,
        "genotype_frequencies": [
            GenotypeFrequency(locus=locus, genotype=genotype, frequency=frequency)
            for locus, genotypes, frequencies in loci
            for genotype, frequency in zip(genotypes, frequencies, strict=True)
        ],
    }
    return InteractionTestResult.model_validate(
        asdict(found) | dict(account) | fields | variance_fields(found.variance)
    )
