"""A trait by genotype group: checked, adjusted for covariates and put on a standard scale.

Making one calls no kernel, so a request can be checked before anything is compiled.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import solve_triangular

from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.clustering.cells import MEAN, SIZE, SQUARES, pool, summarise
from twolocus.engine.errors import NoAnswerError

LARGEST_MAGNITUDE = 1e300
NEGLIGIBLE = 1e-8
"""A part this much smaller than the whole is rounding error."""
SAMPLES_PER_STRATUM = 10


@dataclass(frozen=True)
class Samples:
    """Individual values, in group order. `within` and `between` are as `cells.summarise` takes them."""

    values: Floats
    groups: Ints
    edges: Ints
    within: Floats
    between: Floats
    strata: Ints
    """Samples of one stratum share their categorical covariates."""

    def cells_of(self, values: Floats) -> Floats:
        cells = np.empty((3, len(self.edges) - 1))
        summarise(values, self.edges, self.within, self.between, cells)
        return cells


@dataclass(frozen=True)
class Slope:
    """A covariate's effect on the trait among samples of the same genotype."""

    name: str
    estimate: float
    standard_error: float


@dataclass(frozen=True)
class GroupedTrait:
    """A value of z in the cells or samples is an adjusted trait of `centre + scale * z`."""

    cells: Floats
    centre: float
    scale: float
    samples: Samples | None = None
    slopes: tuple[Slope, ...] = ()

    @property
    def group_count(self) -> int:
        return int(self.cells.shape[1])

    @property
    def sample_size(self) -> int:
        return int(self.cells[SIZE].sum())


def from_summaries(sizes: ArrayLike, means: ArrayLike, sds: ArrayLike) -> GroupedTrait:
    """From each group's size, mean and sample SD. The SD of a group of one is ignored."""
    counts, centres = np.asarray(sizes, dtype=float), np.asarray(means, dtype=float)
    spreads = np.where(counts > 1, np.asarray(sds, dtype=float), 0.0)
    _check_group_count(len(counts))
    if (counts < 1).any() or (spreads < 0).any():
        raise NoAnswerError("Every genotype needs at least one sample, and no SD can be negative.")
    _check_magnitude(np.append(centres, spreads), "The trait")
    origin = float(np.median(centres))
    unit = _unit(np.append(centres - origin, spreads), "The trait")
    cells = np.array([counts, (centres - origin) / unit, (counts - 1) * (spreads / unit) ** 2])
    mean, sd = _moments(cells)
    cells[MEAN], cells[SQUARES] = (cells[MEAN] - mean) / sd, cells[SQUARES] / sd**2
    return GroupedTrait(cells, origin + unit * mean, unit * sd)


def from_samples(
    groups: ArrayLike, values: ArrayLike, covariates: ArrayLike | None = None, names: Sequence[str] = ()
) -> GroupedTrait:
    """From one value and one genotype a sample. Groups are numbered in the sorted order of their labels.

    Covariates are the columns of a matrix with no intercept. Their slopes are estimated within genotypes,
    so they take none of the genotype's effect, and the trait is adjusted to their overall means.
    """
    codes, trait = np.unique(np.asarray(groups), return_inverse=True)[1], np.asarray(values, dtype=float)
    columns = np.empty((len(trait), 0)) if covariates is None else np.column_stack([np.asarray(covariates)])
    if trait.ndim != 1 or codes.shape != trait.shape or len(columns) != len(trait):
        raise NoAnswerError("Give one genotype, one value and one row of covariates for each sample.")
    names = names or [str(number + 1) for number in range(columns.shape[1])]

    # A canonical order, so that the order of the rows changes no result.
    order = np.lexsort((*columns.T, trait, codes))
    codes, trait, columns = codes[order].astype(np.int64), trait[order], columns[order].astype(float)
    edges = np.append(0, np.cumsum(np.bincount(codes)))
    _check_group_count(len(edges) - 1)
    _check_magnitude(trait, "The trait")
    origin = float(np.median(trait))
    unit = _unit(trait - origin, "The trait")
    trait = (trait - origin) / unit

    within, between, to_slopes = _covariate_basis(columns, codes, edges, names)
    effects = within.T @ trait
    adjusted = trait - within @ effects - (between @ effects)[codes]
    mean, sd = float(adjusted.mean()), float(adjusted.std())
    if sd < NEGLIGIBLE * trait.std():
        raise NoAnswerError("The covariates explain the trait exactly, which leaves nothing to cluster.")
    samples = Samples((adjusted - mean) / sd, codes, edges, within, between, _strata(columns))
    cells = pool(np.array([np.ones_like(trait), samples.values, np.zeros_like(trait)]), codes, len(between))

    residual_sd = sd * np.sqrt(cells[SQUARES].sum() / max(1, len(trait) - len(between) - len(names)))
    with np.errstate(over="ignore"):
        estimates = unit * (to_slopes @ effects)
        errors = unit * residual_sd * np.hypot.reduce(to_slopes, axis=1, initial=0.0)
    _check_magnitude(np.append(estimates, errors), "A covariate's slope")
    slopes = tuple(map(Slope, names, estimates.tolist(), errors.tolist()))
    return GroupedTrait(cells, origin + unit * mean, unit * sd, samples, slopes)


def _covariate_basis(
    columns: Floats, groups: Ints, edges: Ints, names: Sequence[str]
) -> tuple[Floats, Floats, Floats]:
    """`within`, `between`, and the matrix that turns effects in that basis into the covariates' slopes."""
    if names and len(groups) - (len(edges) - 1) <= len(names):
        raise NoAnswerError(
            f"Too few samples share a genotype to estimate {len(names)} covariate terms within genotypes."
        )
    scaled, units = np.empty_like(columns), np.empty(len(names))
    for index, (name, column) in enumerate(zip(names, columns.T, strict=True)):
        _check_magnitude(column, f"The covariate {name!r}")
        shifted = column - np.median(column)
        units[index] = _unit(shifted, f"The covariate {name!r}")
        scaled[:, index] = shifted / units[index]
    scaled -= scaled.mean(axis=0)
    means = np.add.reduceat(scaled, edges[:-1]) / np.diff(edges)[:, None]
    within, triangle = np.linalg.qr(scaled - means[groups])
    for name, own, whole in zip(names, np.diag(triangle), np.linalg.norm(scaled, axis=0), strict=True):
        if abs(own) < NEGLIGIBLE * whole:
            raise NoAnswerError(
                f"The covariate {name!r} is fixed by the genotype and the covariates before it, so its "
                "effect cannot be told from theirs. Leave it out, or merge its rare levels."
            )
    inverse = solve_triangular(triangle, np.eye(len(names)))
    return np.ascontiguousarray(within), np.ascontiguousarray(means @ inverse), inverse / units[:, None]


def _strata(columns: Floats) -> Ints:
    """Cross the two-valued covariates, for as long as the strata stay large enough to permute."""
    strata = np.zeros(len(columns), dtype=np.int64)
    for column in columns.T:
        if len(np.unique(column)) == 2:
            patterns, crossed = np.unique(2 * strata + (column == column.max()), return_inverse=True)
            if len(patterns) * SAMPLES_PER_STRATUM <= len(columns):
                strata = crossed.astype(np.int64)
    return strata


def _moments(cells: Floats) -> tuple[float, float]:
    mean = np.average(cells[MEAN], weights=cells[SIZE])
    squares = cells[SQUARES].sum() + cells[SIZE] @ (cells[MEAN] - mean) ** 2
    return float(mean), float(np.sqrt(squares / cells[SIZE].sum()))


def _check_group_count(count: int) -> None:
    if count < 2:
        raise NoAnswerError(f"Clustering needs at least 2 genotypes, and these data have {count}.")


def _check_magnitude(values: Floats, what: str) -> None:
    if not (np.abs(values) <= LARGEST_MAGNITUDE).all():
        raise NoAnswerError(f"{what} must be finite, and within ±{LARGEST_MAGNITUDE:g}.")


def _unit(deviations: Floats, what: str) -> float:
    """Dividing by this keeps squares from overflowing or vanishing."""
    unit = float(np.abs(deviations).max())
    if unit < 1 / LARGEST_MAGNITUDE:
        raise NoAnswerError(f"{what} is constant: it has the same value in every sample.")
    return unit
