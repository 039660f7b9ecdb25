"""The restricted partition method (Culverhouse, Klein and Shannon, 2004)."""

import math

import numpy as np

from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.clustering.cells import MEAN, SIZE, SQUARES, falling_order, standardise
from twolocus.engine.clustering.studentized import critical_value
from twolocus.engine.compiled import kernel

EQUAL_MEANS = 1e-9
"""Standardised means this close differ only by rounding, even where no group has any spread."""


@kernel
def _welch_terms(
    size: float, squares: float, pooled_variance: float, pooled_df: float
) -> tuple[float, float]:
    """A mean's variance and its degrees of freedom. A group of one borrows the pooled variance."""
    return (squares / (size - 1) / size, size - 1) if size > 1 else (pooled_variance, pooled_df)


@kernel
def restricted_partition(
    cells: Floats, series: Floats, games_howell: bool, slopes: int
) -> tuple[Ints, float]:
    """Each group's cluster, by rising mean, and the R² of the clusters. The cells must be standardised.

    Tukey-Kramer or Games-Howell tests run anew after each merger, among the clusters then left.
    """
    count = cells.shape[1]
    order = falling_order(cells[MEAN])[::-1]
    sizes, means, squares = np.empty(count), np.empty(count), np.empty(count)
    members = np.ones(count, np.int64)
    for place, g in enumerate(order):
        sizes[place], means[place], squares[place] = cells[SIZE, g], cells[MEAN, g], cells[SQUARES, g]
    samples, residual = sizes.sum(), squares.sum()

    while count > 1:
        df = samples - count - slopes
        variance = residual / max(df, 1)
        tukey = critical_value(series, count, max(df, 1))
        closest, smallest = -1, np.inf
        for low in range(count - 1):
            high = low + 1
            gap = means[high] - means[low]
            if gap >= smallest - EQUAL_MEANS:
                continue
            if df < 1 or gap <= EQUAL_MEANS:
                alike = True
            elif games_howell:
                a, a_df = _welch_terms(sizes[low], squares[low], variance, df)
                b, b_df = _welch_terms(sizes[high], squares[high], variance, df)
                welch_df = (a + b) ** 2 / (a * a / a_df + b * b / b_df)
                alike = gap <= critical_value(series, count, welch_df) * math.sqrt((a + b) / 2)
            else:
                alike = gap <= tukey * math.sqrt(variance / 2 * (1 / sizes[low] + 1 / sizes[high]))
            if alike:
                closest, smallest = low, gap
        if closest < 0:
            break

        low, high = closest, closest + 1
        share = sizes[high] / (sizes[low] + sizes[high])
        between = sizes[low] * share * smallest**2
        residual += between
        sizes[low] += sizes[high]
        means[low] += share * smallest
        squares[low] += squares[high] + between
        members[low] += members[high]
        count -= 1
        for place in range(high, count):
            sizes[place], means[place] = sizes[place + 1], means[place + 1]
            squares[place], members[place] = squares[place + 1], members[place + 1]

    labels, place = np.empty(len(order), np.int64), 0
    for cluster in range(count):
        for _ in range(members[cluster]):
            labels[order[place]] = cluster
            place += 1
    return labels, max(0.0, 1 - residual / samples) if count > 1 else 0.0


@kernel
def partition_statistics(tables: Floats, series: Floats, games_howell: bool, slopes: int) -> Floats:
    """The R² that the whole procedure reaches on each of the tables, which may be on any scale."""
    statistics = np.full(len(tables), np.nan)
    for index in range(len(tables)):
        cells = tables[index].copy()
        if standardise(cells):
            statistics[index] = restricted_partition(cells, series, games_howell, slopes)[1]
    return statistics
