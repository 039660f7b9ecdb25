"""Values that are known only to lie beyond a limit. A side is -1 below it, 1 above it, and 0 for an exact value."""

import numpy as np
from scipy import special

from twolocus.engine import spans
from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.cells import SIZE, SQUARES, summarise
from twolocus.engine.errors import InputError
from twolocus.engine.resampling import generator

FEWEST_DISTINCT = 10
FEWEST_PILED = 3
"""Ties at an end are a limit if they are this many, and this many times those of any value further in."""
STEPS = 60
TOO_FEW_EXACT = "Too few values are exact to fit the others, which are censored. Make the trait binary with a threshold, and test that."


def piled_at_limits(values: Floats, sides: Ints) -> tuple[Floats, Ints]:
    """A lab often writes 0, or half the limit, for all that is below it. Those are censored at the next value."""
    distinct, ties = np.unique(values[sides == 0], return_counts=True)
    values, sides = values.copy(), sides.copy()
    for side, end, next_in in ((-1, 0, 1), (1, -1, -2)) if len(distinct) >= FEWEST_DISTINCT else ():
        if ties[end] >= FEWEST_PILED * ties[1:-1].max():
            piled = (values == distinct[end]) & (sides == 0)
            values[piled], sides[piled] = distinct[next_in], side
    return values, sides


def beyond(limits: Floats) -> tuple[Floats, Floats, Floats]:
    """Of a standard normal above these: the log of its chance, its mean and its variance."""
    logs = special.log_ndtr(-limits)
    means = np.exp(-(limits**2) / 2 - logs) / np.sqrt(2 * np.pi)
    return logs, means, (1 - means * (means - limits)).clip(0, 1)


def drawn_beyond(limits: Floats) -> Floats:
    """How far such values lie above them: evenly spaced quantiles, dealt in an order that is fixed and arbitrary."""
    shares = (generator(0, "censored values").permutation(len(limits)) + 0.5) / len(limits)
    return np.asarray(-special.ndtri_exp(np.log(shares) + special.log_ndtr(-limits)) - limits).clip(1e-6)


def blind_depths(groups: Ints, values: Floats, sides: Ints, standardised: Floats) -> Floats:
    """How far from its limit to put each censored value, by a regression that does not know the genotypes.

    Values so filled in are as exchangeable within a cluster as the true ones. The genotypes lend only one
    figure, the SD within them, lest a far cluster put every other's censored values far out too.
    """
    depths, censored = np.zeros(len(values)), sides != 0
    if not censored.any():
        return depths
    if np.count_nonzero(~censored) < 3 + standardised.shape[1]:
        raise InputError(TOO_FEW_EXACT, "/trait")
    unit = np.ptp(values) or 1.0
    values, side = (values - np.median(values)) / unit, sides[censored]
    basis, filled, sd = spans.range_of(np.column_stack([values**0, standardised])), values.copy(), 0.25
    for _ in range(STEPS):
        fitted = basis @ (filled @ basis)
        limits = side * (values - fitted)[censored] / sd
        _, means, variances = beyond(limits)
        filled[censored] = fitted[censored] + side * sd * means
        sd = max(np.sqrt((((filled - fitted) ** 2).sum() + sd**2 * variances.sum()) / len(values)), 1e-9)
    cells = summarise(groups, filled - fitted)
    df = (cells[SIZE] - 1).sum()
    within = np.sqrt((cells[SQUARES].sum() + sd**2) / (df + 1))
    depths[censored] = unit * side * within * drawn_beyond(limits)
    return depths
