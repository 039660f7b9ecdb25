"""What an interaction test gives. Whatever cannot be estimated is None."""

from dataclasses import dataclass

from twolocus.engine.arrays import Floats
from twolocus.engine.effects.variance import Variance
from twolocus.engine.notes import Note


@dataclass(frozen=True)
class Estimate:
    name: str
    estimate: float | None = None
    standard_error: float | None = None
    lower: float | None = None
    upper: float | None = None
    standard_error_robust: float | None = None
    """For a quantitative trait, allowing each cell its own variance."""


@dataclass(frozen=True)
class Comparison:
    """A test of a reduced model against a full one."""

    name: str
    df: int
    statistic: float | None = None
    """The likelihood ratio for a binary trait, and F for a quantitative one."""
    residual_df: int | None = None
    p_value: float | None = None
    p_value_asymptotic: float | None = None
    p_value_method: str | None = None
    """`asymptotic`, `welch`, `parametric_bootstrap` or `residual_bootstrap`."""
    p_value_standard_error: float | None = None
    replicates: int | None = None
    failed_replicates: int | None = None
    coefficient: Estimate | None = None
    """That of the product of the allele counts, in the additive-by-additive test."""
    statistic_robust: float | None = None
    """F with each cell's own variance, on which a quantitative trait's p-value rests unless it is asymptotic."""


@dataclass(frozen=True)
class Cell:
    a: str
    b: str
    total: int
    frequency: float
    """In the population if a prevalence was given, else in the sample."""
    contrast: Estimate
    """Against the commonest cell, on the scale of the link and adjusted for the covariates."""
    affected: int | None = None
    penetrance: float | None = None
    mean: float | None = None
    sd: float | None = None
    adjusted_mean: float | None = None


@dataclass(frozen=True)
class Association:
    """Between the two loci's genotypes."""

    among: str
    """`all`, or the `controls` of a case-control sample."""
    df: int
    statistic: float | None = None
    p_value_asymptotic: float | None = None
    cramers_v: float | None = None
    correlation: float | None = None


@dataclass(frozen=True)
class ScaleCheck:
    verdict: str
    """`no_interaction`, `scale_dependent`, `survives` or `undetermined`."""
    scales: list[Comparison]
    """The interaction test on each scale, named for the scale."""
    crossover_p_value: float | None


@dataclass(frozen=True)
class InteractionResult:
    sample_size: int
    parameterization: str
    """`indicator` when a locus is multi-allelic."""
    tests: list[Comparison]
    effects: list[Estimate]
    effect_covariance: Floats
    """Among the effects that have a standard error, in their order."""
    covariates: list[Estimate]
    cells: list[Cell]
    frequencies_a: Floats
    frequencies_b: Floats
    """The genotype frequencies at which the effects are defined."""
    variance: Variance | None
    association: Association
    scale_check: ScaleCheck
    notes: list[Note]
