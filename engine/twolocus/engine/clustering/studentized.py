"""Critical values of the studentized range, for any number of means and any degrees of freedom.

scipy takes a good part of a second for each value, and 500 genotypes need thousands.
"""

import math
from functools import lru_cache

import numpy as np
from numpy.polynomial import chebyshev
from scipy.interpolate import CubicSpline
from scipy.optimize.elementwise import find_root
from scipy.special import chdtri, gammaincinv, log_ndtr, ndtr, softmax

from twolocus.engine.arrays import Floats
from twolocus.engine.compiled import kernel

TERMS = 20
_RANGES = np.linspace(0, 16, 801)
_MAXIMA = np.linspace(-7, 13, 161)
_SCALES = 240


@lru_cache(maxsize=16)
def critical_series(most_means: int, alpha: float) -> Floats:
    """Row k is a Chebyshev series, in 2/√df − 1, for the log critical value among k means."""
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
