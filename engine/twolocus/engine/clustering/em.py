"""Accelerated EM for the penalised mixture, from eight starts at a time.

The cells must be standardised. *Parameters* are 3K numbers: K weights, K means and K variances.

Every innermost loop runs over the starts, for LLVM to vectorise. It does so on two conditions, and is several
times slower without them. It must see that rows do not overlap: hence one flat table, constant offsets and
masked indices. And it must not unroll the loop first: hence `width & WIDTH` in place of the constant.
"""

import math

import numpy as np

from twolocus.engine.arrays import Floats
from twolocus.engine.cells import MEAN, SIZE, SQUARES
from twolocus.engine.compiled import inner, kernel
from twolocus.engine.elementary import exp, log

WIDTH = 8
BATCH = 64
"""So many groups are worked on at once."""

# A row has a number for each start. The table has shared rows, then a block of rows for each component.
HEIGHT, PRODUCT, POOLED, PLAIN, LEAP, BEND, FEASIBLE, PEAK = range(0, 8 * WIDTH, WIDTH)
TOTAL = PEAK + BATCH * WIDTH
SHARED = TOTAL + BATCH * WIDTH
WEIGHT, CENTRE, VARIANCE, ORIGIN, FIRST, SECOND = (row * WIDTH for row in (0, 1, 2, 3, 6, 9))
LOG_WEIGHT, LOG_SD, HALF_PRECISION, MEMBERS, SAMPLES, OFFSETS, SCATTER, DENSITY = range(
    12 * WIDTH, 20 * WIDTH, WIDTH
)
BLOCK = DENSITY + BATCH * WIDTH

LOG_2_PI = math.log(2 * math.pi)


@inner
def block(k: int) -> int:
    return SHARED + BLOCK * (k & 0xFFFF)


@inner
def expect(cells: Floats, begin: int, t: Floats, count: int, width: int) -> None:
    """Add a batch of groups to the log-likelihood and to each component's sums."""
    groups, lanes = min(BATCH, cells.shape[1] - begin), width & WIDTH
    for i in range(groups * WIDTH):
        t[PEAK + i], t[TOTAL + i] = -np.inf, 0.0
    for k in range(count):
        for g in range(groups):
            size, mean, squares = cells[SIZE, begin + g], cells[MEAN, begin + g], cells[SQUARES, begin + g]
            row = g % BATCH * WIDTH
            for j in range(lanes):
                i, peak = block(k) + j, t[PEAK + row + j]
                scatter = squares + size * (mean - t[CENTRE + i]) ** 2
                density = t[LOG_WEIGHT + i] - size * t[LOG_SD + i] - t[HALF_PRECISION + i] * scatter
                t[DENSITY + row + i], t[PEAK + row + j] = density, density if density > peak else peak
    for k in range(count):
        for g in range(groups):
            for j in range(lanes):
                i = g % BATCH * WIDTH + j
                t[DENSITY + block(k) + i] = relative = exp(t[DENSITY + block(k) + i] - t[PEAK + i])
                t[TOTAL + i] += relative
    for g in range(groups):
        row = g % BATCH * WIDTH
        for j in range(lanes):
            t[HEIGHT + j] += t[PEAK + row + j]
            t[PRODUCT + j] *= t[TOTAL + row + j]
            t[TOTAL + row + j] = 1 / t[TOTAL + row + j]
    for j in range(lanes):  # Each total lies between 1 and K, so one logarithm serves the product of many.
        t[HEIGHT + j] += log(t[PRODUCT + j])
        t[PRODUCT + j] = 1.0
    for g in range(groups):
        size, mean, squares = cells[SIZE, begin + g], cells[MEAN, begin + g], cells[SQUARES, begin + g]
        row = g % BATCH * WIDTH
        for k in range(count):
            for j in range(lanes):
                i = block(k) + j
                membership, offset = t[DENSITY + row + i] * t[TOTAL + row + j], mean - t[CENTRE + i]
                t[MEMBERS + i] += membership
                t[SAMPLES + i] += membership * size
                t[OFFSETS + i] += membership * (size * offset)
                t[SCATTER + i] += membership * (squares + size * offset * offset)


@inner
def em_step(cells: Floats, common_variance: bool, t: Floats, count: int, width: int) -> None:
    """Update the parameters in place, and leave the old ones' penalised log-likelihood at HEIGHT."""
    groups, samples, lanes = cells.shape[1], 0.0, width & WIDTH
    for g in range(groups):
        samples += cells[SIZE, g]
    strength, constant = 1 / samples, count * math.log(count) - 0.5 * samples * LOG_2_PI
    for j in range(lanes):
        t[HEIGHT + j], t[PRODUCT + j], t[POOLED + j] = constant, 1.0, 0.0
    for k in range(count):
        for j in range(lanes):
            i = block(k) + j
            t[LOG_WEIGHT + i], t[LOG_SD + i] = log(t[WEIGHT + i]), 0.5 * log(t[VARIANCE + i])
            t[HALF_PRECISION + i] = 0.5 / t[VARIANCE + i]
            t[MEMBERS + i] = t[SAMPLES + i] = t[OFFSETS + i] = t[SCATTER + i] = 0.0
            t[HEIGHT + j] += t[LOG_WEIGHT + i] - strength * (2 * (t[HALF_PRECISION + i] + t[LOG_SD + i]) - 1)
    for begin in range(0, groups, BATCH):
        expect(cells, begin, t, count, width)
    for k in range(count):
        for j in range(lanes):
            i = block(k) + j
            shift = t[OFFSETS + i] / t[SAMPLES + i]
            scatter = max(t[SCATTER + i] - shift * t[OFFSETS + i], 0.0) + 2 * strength
            t[POOLED + j] += scatter
            t[WEIGHT + i] = (t[MEMBERS + i] + 1) * (1 / (groups + count))
            t[CENTRE + i] += shift
            t[VARIANCE + i] = scatter / (t[SAMPLES + i] + 2 * strength)
    if common_variance:
        for k in range(count):
            for j in range(lanes):
                t[VARIANCE + block(k) + j] = t[POOLED + j] / (samples + 2 * strength * count)


@inner
def retreat(t: Floats, count: int, width: int) -> None:
    """Go back to the second EM step in the starts whose leap is not feasible."""
    for k in range(count):
        for j in range(width & WIDTH):
            for row in range(3):
                i = block(k) + row * WIDTH + j
                landing, second = t[i], t[SECOND + i]
                t[i] = landing if t[FEASIBLE + j] > 0 else second


@inner
def accelerated_cycle(cells: Floats, common_variance: bool, t: Floats, count: int, width: int) -> None:
    """One SQUAREM cycle (Varadhan and Roland, 2008).

    Two EM steps show a path; leap along it, and keep the leap in the starts where it did no harm.
    """
    lanes = width & WIDTH
    for _ in range(2):
        for k in range(count):
            for j in range(lanes):
                for row in range(3):
                    i = block(k) + row * WIDTH + j
                    t[ORIGIN + i], t[FIRST + i] = t[FIRST + i], t[i]
        em_step(cells, common_variance, t, count, width)

    for j in range(lanes):
        t[LEAP + j], t[BEND + j], t[FEASIBLE + j], t[PLAIN + j] = 1e-200, 1e-200, 1.0, t[HEIGHT + j]
    for k in range(count):
        for j in range(lanes):
            for row in range(3):
                i = block(k) + row * WIDTH + j
                change, t[SECOND + i] = t[FIRST + i] - t[ORIGIN + i], t[i]
                t[LEAP + j] += change**2
                t[BEND + j] += (t[i] - t[FIRST + i] - change) ** 2
    for j in range(lanes):
        t[LEAP + j] = max(math.sqrt(t[LEAP + j] / t[BEND + j]), 1.0)
    for k in range(count):
        for j in range(lanes):
            leap, feasible = t[LEAP + j], t[FEASIBLE + j]
            for row in range(3):
                i = block(k) + row * WIDTH + j
                change = t[FIRST + i] - t[ORIGIN + i]
                t[i] = t[ORIGIN + i] + leap * (2 * change + leap * (t[i] - t[FIRST + i] - change))
                # Weights and variances must stay positive.
                feasible = feasible if (row * WIDTH == CENTRE) | (t[i] > 0.01 * t[SECOND + i]) else 0.0
            t[FEASIBLE + j] = feasible
    retreat(t, count, width)

    em_step(cells, common_variance, t, count, width)
    for j in range(lanes):
        leapt, plain = t[HEIGHT + j], t[PLAIN + j]
        t[FEASIBLE + j], t[HEIGHT + j] = leapt - plain, leapt if leapt > plain else plain
    retreat(t, count, width)


@kernel
def climb(
    cells: Floats, common_variance: bool, starts: Floats, cycles: int, tolerance: float, patience: float
) -> Floats:
    """Improve each row of parameters in place, and give the penalised log-likelihoods reached.

    A start is done once a cycle gains less than `tolerance`, or once `patience` more cycles like it would
    still leave it behind the leader.
    """
    count = starts.shape[1] // 3
    memory = np.empty(block(count) + WIDTH)
    t = memory[-np.int64(memory.ctypes.data) // 8 % WIDTH :]  # So that rows do not straddle cache lines.
    reached, best = np.full(len(starts), -np.inf), -np.inf
    for begin in range(0, len(starts), WIDTH):
        used = min(WIDTH, len(starts) - begin)
        for j in range(WIDTH):
            for row in range(3):
                for k in range(count):
                    t[block(k) + row * WIDTH + j] = starts[begin + j % used, row * count + k]
        for _ in range(cycles):
            # Numba would compile a plain integer constant into the callee.
            accelerated_cycle(cells, common_variance, t, count, int(np.int64(WIDTH)))
            for j in range(used):
                best = max(best, t[HEIGHT + j])
            climbing = False
            for j in range(used):
                gain, reached[begin + j] = t[HEIGHT + j] - reached[begin + j], t[HEIGHT + j]
                climbing |= gain > tolerance and gain * patience > best - t[HEIGHT + j]
            if not climbing:
                break
        for j in range(used):
            for row in range(3):
                for k in range(count):
                    starts[begin + j, row * count + k] = t[block(k) + row * WIDTH + j]
    return reached
