"""Scores: minus the natural log of a p-value, which still ranks pairs where the p-value underflows."""

import math
from functools import cache

import numpy as np
from scipy import special

from twolocus.engine.arrays import Floats
from twolocus.engine.compiled import inlined, inner

STEPS = 24
LEVELS = 630
"""Level i stands for a score of (i / STEPS)². The last is near the smallest p-value that a float holds."""


@cache
def critical_values() -> Floats:
    """Levels by d.f.: the χ² that it takes to reach a score, less a margin for rounding."""
    scores = (np.arange(LEVELS) / STEPS) ** 2
    values = special.chdtri(np.maximum(np.arange(9), 1), np.exp(-scores)[:, None])
    return np.asarray(values * (1 - 1e-7) - 1e-4)


@inlined
def level_below(score: float) -> int:
    return int(min(STEPS * math.sqrt(max(score, 0.0)), LEVELS - 1.0))


@inner
def chi_square_score(statistic: float, df: int) -> float:
    """The tail is exp(-x/2) times a finite sum, which for odd d.f. starts with a scaled erfc."""
    half = statistic / 2
    if half <= 0:
        return 0.0
    total, term, order = 0.0, 1.0, 1.0
    if df % 2:
        root = math.sqrt(half)
        if half < 600:
            total = math.erfc(root) * math.exp(half)
        else:
            total = (1 - (0.5 - 0.75 / half) / half) / (root * math.sqrt(math.pi))
        term, order = 2 * root / math.sqrt(math.pi), 1.5
    for step in range(df // 2):
        total += term
        term *= half / (order + step)
    return max(half - math.log(total), 0.0)


@inner
def f_score(statistic: float, df: int, residual_df: float) -> float:
    ratio, a, b = statistic * df / residual_df, residual_df / 2, df / 2
    if ratio <= 0:
        return 0.0
    x = 1 / (1 + ratio)
    front = math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b) - (a + b) * math.log1p(ratio)
    front += b * math.log(ratio)
    if x < (a + 1) / (a + b + 2):
        return -front - math.log(_beta_fraction(a, b, x) / a)
    return -math.log1p(-math.exp(front) * _beta_fraction(b, a, ratio * x) / b)


@inner
def _beta_fraction(a: float, b: float, x: float) -> float:
    """The continued fraction of the incomplete beta function (DLMF 8.17.22), by Lentz's method."""
    value, upper, lower = 1.0, 1.0, 0.0
    for step in range(1, 20_000):
        m = step // 2
        numerator = -(a + m) * (a + b + m) if step % 2 else m * (b - m)
        term = numerator * x / ((a + step - 1) * (a + step))
        upper, lower = 1 + term / upper, 1 / (1 + term * lower)
        value *= upper * lower
        if abs(upper * lower - 1) < 1e-14:
            break
    return 1 / value
