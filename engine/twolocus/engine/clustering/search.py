"""The quick search for the mixture's optimum, which gives every test statistic, observed or resampled.

It grows the mixture a component at a time. Random starts seldom find the narrow components that a few rare
genotypes form, so it seeds new ones at the groups that the smaller mixture explains worst.
"""

import math

import numpy as np

from twolocus.engine.arrays import Floats
from twolocus.engine.cells import MEAN, SIZE, SQUARES
from twolocus.engine.clustering.em import LOG_2_PI, WIDTH, climb
from twolocus.engine.clustering.summaries import falling_order, standardise
from twolocus.engine.compiled import kernel

WEIGHT, CENTRE, VARIANCE = range(3)

SPLITS = ((0.4, 0.9, 0.9), (0.0, 1.4, 0.5), (0.02, 1.0, 1.0))
"""To split a component by mean, by variance, or barely: a shift in SDs, and each half's variance factor."""
# Numba compiles a callee once more for each plain integer constant that is passed to it.
FEWEST_SEEDS, SCREENING_CYCLES, CYCLES = np.array([6, 1, 100])
TOLERANCE = 1e-4
PATIENCE = 30.0


@kernel
def grown_starts(cells: Floats, common_variance: bool, smaller: Floats, seeds: int) -> Floats:
    """Starts with one more component: splits, quantiles of the means, and at least so many seeded ones."""
    groups, old = cells.shape[1], len(smaller) // 3
    parent = smaller.reshape(3, old)
    unseeded = len(SPLITS) * old + 1
    seeds = min(groups, seeds + (-seeds - unseeded) % WIDTH)
    starts = np.empty((unseeded + seeds, 3, old + 1))
    for start in starts:
        for row in range(3):
            for k in range(old):
                start[row, k] = parent[row, k]

    for k in range(old):
        for index, (shift, kept, given) in enumerate(SPLITS):
            start = starts[len(SPLITS) * k + index]
            offset = shift * math.sqrt(parent[VARIANCE, k])
            start[WEIGHT, k] = start[WEIGHT, old] = parent[WEIGHT, k] / 2
            start[CENTRE, k], start[CENTRE, old] = parent[CENTRE, k] - offset, parent[CENTRE, k] + offset
            start[VARIANCE, k] = parent[VARIANCE, k] * kept
            start[VARIANCE, old] = parent[VARIANCE, k] * given

    by_mean, start = falling_order(cells[MEAN]), starts[unseeded - 1]
    for k in range(old + 1):
        start[WEIGHT, k], start[VARIANCE, k] = 1 / (old + 1), 0.7
        start[CENTRE, k] = cells[MEAN, by_mean[int((k + 0.5) / (old + 1) * groups)]]

    prior = 2 / cells[SIZE].sum()
    own_variance, misfit = np.empty(groups), np.full(groups, np.inf)
    for k in range(old):
        log_weight, log_variance = math.log(parent[WEIGHT, k]), math.log(parent[VARIANCE, k])
        for g in range(groups):
            squares = cells[SQUARES, g] + cells[SIZE, g] * (cells[MEAN, g] - parent[CENTRE, k]) ** 2
            deviance = cells[SIZE, g] * log_variance + squares / parent[VARIANCE, k] - 2 * log_weight
            misfit[g] = min(misfit[g], deviance)
    for g in range(groups):
        alone = (cells[SQUARES, g] + prior) / (cells[SIZE, g] + prior)
        own_variance[g] = parent[VARIANCE, 0] if common_variance else alone
        misfit[g] -= cells[SIZE, g] * math.log(own_variance[g]) + cells[SQUARES, g] / own_variance[g]
    for index, g in enumerate(falling_order(misfit)[:seeds]):
        start = starts[unseeded + index]
        start[WEIGHT, old], start[CENTRE, old] = 0.5 / (old + 1), cells[MEAN, g]
        start[VARIANCE, old] = own_variance[g]
        for k in range(old):
            start[WEIGHT, k] *= 1 - start[WEIGHT, old]

    if common_variance:
        for start in starts:
            for k in range(old + 1):
                start[VARIANCE, k] = start[VARIANCE, old]
    return starts.reshape(len(starts), 3 * (old + 1))


@kernel
def quick_search(cells: Floats, common_variance: bool, count: int) -> tuple[Floats, Floats]:
    """The penalised log-likelihoods of 1 to `count` components, and the parameters of the last."""
    reached = np.empty(count)
    reached[0] = -0.5 * cells[SIZE].sum() * (LOG_2_PI + 1)
    best = np.array([1.0, 0.0, 1.0])
    for old in range(1, count):
        starts = grown_starts(cells, common_variance, best, FEWEST_SEEDS)
        promise = climb(cells, common_variance, starts, SCREENING_CYCLES, TOLERANCE, PATIENCE)
        finalists = np.empty((min(WIDTH, len(starts)), starts.shape[1]))
        for index, chosen in enumerate(falling_order(promise)[:WIDTH]):
            for row in range(starts.shape[1]):
                finalists[index, row] = starts[chosen, row]
        heights = climb(cells, common_variance, finalists, CYCLES, TOLERANCE, PATIENCE)
        winner = heights.argmax()
        best, reached[old] = finalists[winner], heights[winner]
    return reached, best


@kernel
def step_statistics(tables: Floats, common_variance: bool, count: int) -> Floats:
    """2 (pl of count + 1 components − pl of count), for each of a stack of cells on any scale."""
    statistics = np.full(len(tables), np.nan)
    for index in range(len(tables)):
        cells = tables[index].copy()
        if standardise(cells):
            reached, _ = quick_search(cells, common_variance, count + 1)
            statistics[index] = 2 * (reached[count] - reached[count - 1])
    return statistics
