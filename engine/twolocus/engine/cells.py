"""The summary of a trait by genotype, and intervals about it.

*Cells* are a (3, G) array: each group's size, its mean, and its sum of squares about that mean.
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy import special

from twolocus.engine.arrays import Flags, Floats, Ints

SIZE, MEAN, SQUARES = range(3)


def summarise(
    groups: Ints, values: Floats, sizes: Floats | None = None, squares: Floats | None = None, count: int = 0
) -> Floats:
    """The cells of samples or, with `sizes` and `squares`, of smaller cells. An empty group's are all 0."""
    totals = np.bincount(groups, sizes, count)
    means = np.bincount(groups, values if sizes is None else sizes * values, count) / np.where(
        totals, totals, 1
    )
    spread = (values - means[groups]) ** 2
    if sizes is not None:
        spread = sizes * spread + (0.0 if squares is None else squares)
    return np.array([totals, means, np.bincount(groups, spread, count)], dtype=np.float64)


def pool(cells: Floats, groups: Ints, count: int = 0) -> Floats:
    return summarise(groups, cells[MEAN], cells[SIZE], cells[SQUARES], count)


def sample_sds(cells: Floats, unit: float = 1.0) -> list[float | None]:
    return [unit * math.sqrt(squares / (size - 1)) if size > 1 else None for size, _, squares in cells.T]


def mean_interval(size: int, mean: float, sd: float, confidence: float = 0.95) -> tuple[float, float]:
    """Student's."""
    margin = sd / math.sqrt(size) * float(special.stdtrit(size - 1, (1 + confidence) / 2))
    return mean - margin, mean + margin


def exact_interval(successes: float, trials: float, confidence: float = 0.95) -> tuple[float, float]:
    """Clopper and Pearson's, for a proportion."""
    tail, failures = (1 - confidence) / 2, trials - successes
    lower = special.betaincinv(successes, failures + 1, tail) if successes > 1e-6 else 0.0
    upper = special.betaincinv(successes + 1, failures, 1 - tail) if failures > 1e-6 else 1.0
    return float(lower), float(upper)


def by_occupancy(sizes: Floats) -> Iterator[tuple[Flags, Flags]]:
    """Each pattern of occupied cells, with the data sets that have it."""
    patterns = (sizes > 0) @ (1 << np.arange(sizes.shape[1]))
    for pattern in np.unique(patterns):
        members = patterns == pattern
        yield sizes[members.argmax()] > 0, members
