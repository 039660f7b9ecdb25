"""A trait by genotype group, adjusted for covariates and put on a standard scale. Making one calls no kernel."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.cells import MEAN, SIZE, SQUARES, pool, summarise
from twolocus.engine.clustering.result import CovariateSlope
from twolocus.engine.clustering.summaries import adjusted_cells
from twolocus.engine.covariates import CovariateBasis
from twolocus.engine.errors import InputError
from twolocus.engine.mixed import Relatedness
from twolocus.engine.reports.phrases import counted

NEGLIGIBLE = 1e-8
"""A part this much smaller than the whole is rounding error."""
SAMPLES_PER_STRATUM = 10


@dataclass(frozen=True)
class GroupedSamples:
    """Individual values, in group order. `within` and `between` are as `adjusted_cells` takes them."""

    values: Floats
    groups: Ints
    edges: Ints
    within: Floats
    between: Floats
    strata: Ints
    """Samples of one stratum share their categorical covariates."""
    relatedness: Relatedness = field(default_factory=Relatedness)

    def cells_of(self, values: Floats) -> Floats:
        cells = np.empty((3, len(self.edges) - 1))
        adjusted_cells(values, self.edges, self.within, self.between, cells)
        return cells


@dataclass(frozen=True)
class GroupedTrait:
    """A value of z in the cells or samples is an adjusted trait of `centre + scale * z`."""

    cells: Floats
    centre: float
    scale: float
    samples: GroupedSamples | None = None
    slopes: tuple[CovariateSlope, ...] = ()

    @property
    def group_count(self) -> int:
        return int(self.cells.shape[1])

    @property
    def sample_size(self) -> int:
        return int(self.cells[SIZE].sum())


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
    within, between, to_slopes = _within_and_between(columns, groups, sizes.astype(np.float64), names)
    effects = within.T @ values
    adjusted = values - within @ effects - (between @ effects)[groups]
    mean, sd = float(adjusted.mean()), float(adjusted.std())
    if sd < NEGLIGIBLE * values.std():
        raise InputError(
            "The covariates explain the trait exactly, which leaves nothing to cluster.", "/covariates"
        )
    samples = GroupedSamples(
        (adjusted - mean) / sd,
        groups,
        np.append(0, np.cumsum(sizes)),
        within,
        between,
        _strata(columns),
        (relatedness or Relatedness()).among(order),
    )
    cells = summarise(groups, samples.values)
    residual_sd = sd * np.sqrt(cells[SQUARES].sum() / max(1, len(values) - len(sizes) - len(names)))
    with np.errstate(over="ignore"):
        estimates = unit * (to_slopes @ effects)
        errors = unit * residual_sd * np.hypot.reduce(to_slopes, axis=1, initial=0.0)
    if not np.isfinite([estimates, errors]).all():
        raise InputError("A covariate's slope is too large to hold. Give it in smaller units.", "/covariates")
    slopes = (
        CovariateSlope(name=name, estimate=estimate, standard_error=error)
        for name, estimate, error in zip(names, estimates, errors, strict=True)
    )
    return GroupedTrait(cells, origin + unit * mean, unit * sd, samples, tuple(slopes))


def _within_and_between(
    columns: Floats, groups: Ints, sizes: Floats, names: Sequence[str]
) -> tuple[Floats, Floats, Floats]:
    """With them, the matrix that turns effects in that basis into the covariates' slopes."""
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
