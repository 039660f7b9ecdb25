"""A trait by genotype group, adjusted for covariates and put on a standard scale. Making one calls no kernel."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from pydantic import BaseModel

from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.cells import MEAN, SIZE, SQUARES, pool, summarise
from twolocus.engine.clustering.spread import going_with_genotype, relative_sds, spread_slopes
from twolocus.engine.clustering.summaries import adjusted_cells
from twolocus.engine.covariates import CovariateBasis
from twolocus.engine.errors import InputError
from twolocus.engine.mixed import Relatedness
from twolocus.engine.reports.phrases import counted

NEGLIGIBLE = 1e-8
"""A part this much smaller than the whole is rounding error."""
SAMPLES_PER_STRATUM = 10
COARSE = 0.01
"""Rounding matters if it makes this share of the variance within genotypes."""


class Term(BaseModel):
    """A column of the covariates, and its effects within genotypes on the scale that is clustered."""

    name: str
    estimate: float
    standard_error: float
    mean: float
    sd: float
    spread_slope: float
    """On the log of the trait's SD, for one SD of the term."""


@dataclass(frozen=True)
class GroupedSamples:
    """Individual values, in group order. `within` and `between` are as `adjusted_cells` takes them."""

    values: Floats
    groups: Ints
    edges: Ints
    within: Floats
    between: Floats
    to_slopes: Floats
    """From effects in that basis to the slopes of the terms."""
    strata: Ints
    """Samples of one stratum share their categorical covariates."""
    weights: Floats
    """The inverse of each one's relative variance. They average 1."""
    spread_terms: Floats
    """The terms that change the spread or merely might, in SDs from their means."""
    depths: Floats
    """How far a censored value was put above its limit or, if negative, below it. 0 for an exact one."""
    blur: float
    """The variance of rounding. Cells hold it too, so that tied values make no component of their own."""
    relatedness: Relatedness = field(default_factory=Relatedness)

    @property
    def covariates(self) -> Floats:
        return np.asarray(self.within + self.between[self.groups])

    @property
    def spreads(self) -> Floats:
        return np.asarray(self.weights**-0.5)

    def cells_of(self, values: Floats) -> Floats:
        cells = np.empty((3, len(self.edges) - 1))
        adjusted_cells(values, self.edges, self.within, self.between, self.weights, cells)
        return self.blurred(cells)

    def blurred(self, tables: Floats) -> Floats:
        if self.blur:
            tables[..., SQUARES, :] += self.blur * tables[..., SIZE, :]
        return tables


@dataclass(frozen=True)
class GroupedTrait:
    """A value of z in the cells or samples is an adjusted trait of `centre + scale * z`."""

    cells: Floats
    centre: float
    scale: float
    samples: GroupedSamples | None = None
    slopes: tuple[Term, ...] = ()
    central_spread: float = 1.0
    """The relative SD of a sample whose covariates are all at their means."""
    repeat_variance: float = 0.0
    """How much more one measurement varies than the means of individuals that were clustered."""

    @property
    def group_count(self) -> int:
        return int(self.cells.shape[1])

    @property
    def sample_size(self) -> int:
        return int(self.cells[SIZE].sum())


def weighted_cells(groups: Ints, values: Floats, weights: Floats) -> Floats:
    """Their sizes stay counts."""
    cells = summarise(groups, values, weights)
    cells[SIZE] = np.bincount(groups)
    return cells


def from_summaries(groups: Ints, sizes: Floats, means: Floats, squares: Floats) -> GroupedTrait:
    """Cells of one group are pooled."""
    origin = float(np.median(means))
    unit = _unit(np.append(means - origin, np.sqrt(squares / sizes)), "The trait", "/cells")
    cells = summarise(groups, (means - origin) / unit, sizes, squares / unit / unit)
    size, mean, spread = pool(cells, np.zeros(cells.shape[1], dtype=np.int64))[:, 0]
    sd = math.sqrt(spread / size)
    cells[MEAN], cells[SQUARES] = (cells[MEAN] - mean) / sd, cells[SQUARES] / sd**2
    return GroupedTrait(cells, origin + unit * float(mean), unit * sd)


def from_samples(
    groups: Ints,
    values: Floats,
    covariates: Floats | None = None,
    names: Sequence[str] = (),
    relatedness: Relatedness | None = None,
    depths: Floats | None = None,
    *,
    fit_spread: bool = False,
    rounding: float = 0.0,
) -> GroupedTrait:
    """Groups are renumbered in order, so that none is empty.

    The covariates' slopes are estimated within genotypes, so they take none of the genotype's effect, and the
    trait is adjusted to their overall means.
    """
    columns = np.empty((len(values), 0)) if covariates is None else covariates
    # A canonical order, so that the order of the rows changes no result.
    order = np.lexsort((*columns.T, values, groups))
    groups, values, columns = np.unique(groups[order], return_inverse=True)[1], values[order], columns[order]
    sizes = np.bincount(groups)
    origin = float(np.median(values))
    unit = _unit(values - origin, "The trait", "/trait")
    values = (values - origin) / unit
    within, between, to_slopes = within_and_between(columns, groups, names)
    effects = within.T @ values
    adjusted = values - within @ effects - (between @ effects)[groups]
    if adjusted.std() < NEGLIGIBLE * values.std():
        raise InputError(
            "The covariates explain the trait exactly, which leaves nothing to cluster.", "/covariates"
        )
    residuals, (standardised, means, sds) = (
        adjusted - summarise(groups, adjusted)[MEAN][groups],
        in_sds(columns),
    )
    of_spread, suspects = np.zeros(len(names)), np.zeros(len(names), np.bool_)
    if fit_spread and names:
        of_spread = spread_slopes(groups, residuals, standardised)
        suspects = (of_spread != 0) | going_with_genotype(groups, standardised)
    weights = relative_sds(standardised, of_spread) ** -2
    central_spread, weights = math.sqrt(weights.mean()), weights / weights.mean()
    _, mean, squares = pool(weighted_cells(groups, adjusted, weights), 0 * sizes)[:, 0]
    variance = (residuals**2 @ weights) / max(1, len(values) - len(sizes) - len(names))
    blur = (rounding / unit) ** 2 if (rounding / unit) ** 2 > COARSE * variance else 0.0
    sd = math.sqrt(squares / len(values) + blur)
    samples = GroupedSamples(
        (adjusted - mean) / sd,
        groups,
        np.append(0, np.cumsum(sizes)),
        within,
        between,
        to_slopes,
        _strata(columns),
        weights,
        standardised[:, suspects],
        np.zeros(len(values)) if depths is None else depths[order] / unit / sd,
        blur / sd**2,
        (relatedness or Relatedness()).among(order),
    )
    influence = to_slopes @ np.linalg.cholesky((within.T / weights) @ within)
    with np.errstate(over="ignore"):
        estimates = unit * (to_slopes @ effects)
        errors = unit * math.sqrt(variance) * np.hypot.reduce(influence, axis=1, initial=0.0)
    if not np.isfinite([estimates, errors]).all():
        raise InputError("A covariate's slope is too large to hold. Give it in smaller units.", "/covariates")
    figures = zip(names, estimates, errors, means, sds, of_spread, strict=True)
    terms = tuple(Term(**dict(zip(Term.model_fields, each, strict=True))) for each in figures)
    cells = samples.blurred(weighted_cells(groups, samples.values, weights))
    return GroupedTrait(cells, origin + unit * float(mean), unit * sd, samples, terms, central_spread)


def in_sds(columns: Floats) -> tuple[Floats, Floats, Floats]:
    """With their means and SDs. None may be constant."""
    centred = columns - (means := columns.mean(axis=0))
    sizes = np.abs(centred).max(axis=0)
    sds = sizes * (centred / sizes).std(axis=0)
    return centred / sds, means, sds


def within_and_between(columns: Floats, groups: Ints, names: Sequence[str]) -> tuple[Floats, Floats, Floats]:
    """With them, the matrix that turns effects in that basis into the covariates' slopes."""
    sizes = np.bincount(groups).astype(np.float64)
    if not names:
        return columns, np.empty((len(sizes), 0)), np.empty((0, 0))
    if len(groups) - len(sizes) <= len(names):
        raise InputError(
            f"Too few samples share a genotype to estimate {counted(len(names), 'covariate term')} within genotypes.",
            "/covariates",
        )
    for name, column in zip(names, columns.T, strict=True):
        _unit(column - column[0], f"The covariate {name!r}", "/covariates")
    basis = CovariateBasis.of(columns, groups, sizes)
    if basis.first_dependent is not None:
        raise InputError(
            f"The covariate {names[basis.first_dependent]!r} is fixed by the genotype and the covariates before it, "
            "so its effect cannot be told from theirs. Leave it out, or merge its rare levels.",
            "/covariates",
        )
    between = np.column_stack([summarise(groups, column)[MEAN] for column in basis.varying.T])
    within = basis.varying - between[groups]
    lengths = np.linalg.norm(within, axis=0)
    return within / lengths, between / lengths, basis.to_covariates / lengths


def _unit(deviations: Floats, what: str, pointer: str) -> float:
    """Dividing by this keeps squares from overflowing or vanishing."""
    if (unit := float(np.abs(deviations).max())) < 1e-300:
        raise InputError(f"{what} is constant: it has the same value in every sample.", pointer)
    return unit


def _strata(columns: Floats) -> Ints:
    """Cross the two-valued covariates, for as long as the strata stay large enough to permute."""
    strata = np.zeros(len(columns), dtype=np.int64)
    for column in columns.T:
        if len(np.unique(column)) == 2:
            patterns, crossed = np.unique(2 * strata + (column == column.max()), return_inverse=True)
            if len(patterns) * SAMPLES_PER_STRATUM <= len(columns):
                strata = crossed.astype(np.int64)
    return strata
