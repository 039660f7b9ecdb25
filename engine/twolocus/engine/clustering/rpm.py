"""The restricted partition method (Culverhouse, Klein and Shannon, 2004)."""

import math
from functools import lru_cache

import numpy as np
from numpy.polynomial import chebyshev
from scipy.interpolate import CubicSpline
from scipy.optimize.elementwise import find_root
from scipy.special import chdtri, gammaincinv, log_ndtr, ndtr, softmax

from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.cells import MEAN, SIZE, SQUARES
from twolocus.engine.clustering.summaries import falling_order, standardise
from twolocus.engine.compiled import kernel

TERMS = 20
_RANGES = np.linspace(0, 16, 801)
_MAXIMA = np.linspace(-7, 13, 161)
_SCALES = 240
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


@lru_cache(maxsize=16)
def critical_series(most_means: int, alpha: float) -> Floats:
    """Row k is a Chebyshev series, in 2/√df − 1, for the log critical studentized range among k means.

    scipy takes a good part of a second for each value, and 500 genotypes need thousands.
    """
    nodes = chebyshev.chebpts1(TERMS)
    df = (2 / (nodes + 1))[:, None] ** 2
    ends = np.log(np.hstack([2 * gammaincinv(df / 2, 1e-7 * alpha), chdtri(df, 1e-7 * alpha)]) / df) / 2
    log_scales = np.linspace(ends[:, 0], ends[:, 1], _SCALES, axis=1)
    scales = np.exp(log_scales)
    weights = softmax(df * (log_scales - scales**2 / 2), axis=1)

    # Given the largest of k normals, each of the others lies within the range with this probability.
    log_inside = np.log1p(-np.minimum(ndtr(_MAXIMA - _RANGES[:, None]) / ndtr(_MAXIMA), 1 - 1e-16))

    def log_critical_values(means: int) -> Floats:
        largest = softmax((means - 1) * log_ndtr(_MAXIMA) - _MAXIMA**2 / 2)
        log_tail = np.log(-np.expm1((means - 1) * log_inside) @ largest)

        def excess(log_value: Floats, row: Floats) -> Floats:
            ranges = np.exp(log_value)[:, None] * scales[row.astype(int)]
            tails = np.exp(np.interp(ranges, _RANGES, log_tail)) * weights[row.astype(int)]
            return np.asarray(np.log(tails.sum(axis=1) / alpha))

        bracket = (-8.0, math.log(100 / alpha))
        return np.asarray(find_root(excess, bracket, args=(np.arange(TERMS),), tolerances={"xatol": 1e-8}).x)

    # The values are smooth in log k too, so a few dozen rows stand for a thousand.
    counts = np.arange(2, most_means + 1)
    anchors = np.unique(np.geomspace(2, most_means, 40).round().astype(int))
    values = np.array([log_critical_values(means) for means in anchors])
    if len(anchors) < len(counts):
        values = CubicSpline(np.log(anchors), values)(np.log(counts))
    return np.vstack([np.zeros((2, TERMS)), chebyshev.chebfit(nodes, values.T, TERMS - 1).T]).copy(order="C")


@kernel
def critical_value(series: Floats, means: int, df: float) -> float:
    """Sum a row of `critical_series` by Clenshaw's recurrence. It needs df of 1 or more."""
    x = 2 / math.sqrt(df) - 1
    later = latest = 0.0
    for term in range(TERMS - 1, 0, -1):
        later, latest = latest, series[means, term] + 2 * x * latest - later
    return math.exp(series[means, 0] + x * latest - later)
