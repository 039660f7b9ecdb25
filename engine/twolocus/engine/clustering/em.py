"""Accelerated EM for the penalised mixture, from eight starts at a time.

The cells must be standardised. *Parameters* are 3K numbers: K weights, K means and K variances.
"""

import math

import numpy as np

from twolocus.engine.arrays import Floats
from twolocus.engine.clustering.cells import MEAN, SIZE, SQUARES
from twolocus.engine.clustering.lanes import (
    WIDTH,
    Lanes,
    exp,
    if_greater,
    load,
    log,
    maximum,
    spread,
    sqrt,
    store,
)
from twolocus.engine.compiled import kernel

LOG_2_PI = math.log(2 * math.pi)


@kernel
def new_table(rows: int) -> Floats:
    """A table whose rows do not straddle cache lines."""
    memory = np.empty((rows + 1) * WIDTH)
    skipped = (WIDTH - np.int64(memory.ctypes.data) // 8 % WIDTH) % WIDTH
    return memory[skipped : skipped + rows * WIDTH].reshape(rows, WIDTH)


@kernel
def em_step(cells: Floats, common_variance: bool, table: Floats, count: int, old: int, new: int) -> Lanes:
    """Update the parameters at row `old` into row `new`; give the old ones' penalised log-likelihood.

    The table's last (K + 2) G rows are working space.
    """
    groups = cells.shape[1]
    density = len(table) - (count + 2) * groups
    peak, total = density + count * groups, density + (count + 1) * groups
    samples = 0.0
    for g in range(groups):
        samples += cells[SIZE, g]
        store(table, peak + g, spread(-np.inf))
        store(table, total + g, spread(0.0))
    strength = 1 / samples

    objective = spread(count * math.log(count) - 0.5 * samples * LOG_2_PI)
    for k in range(count):
        log_weight = log(load(table, old + k))
        mean, variance = load(table, old + count + k), load(table, old + 2 * count + k)
        log_sd, half_precision = 0.5 * log(variance), 0.5 / variance
        objective += log_weight - strength * (2 * half_precision + 2 * log_sd - 1)
        for g in range(groups):
            offset = cells[MEAN, g] - mean
            squares = cells[SQUARES, g] + cells[SIZE, g] * offset * offset
            log_density = log_weight - cells[SIZE, g] * log_sd - half_precision * squares
            store(table, density + k * groups + g, log_density)
            store(table, peak + g, maximum(log_density, load(table, peak + g)))

    for k in range(count):
        for g in range(groups):
            relative = exp(load(table, density + k * groups + g) - load(table, peak + g))
            store(table, density + k * groups + g, relative)
            store(table, total + g, load(table, total + g) + relative)

    # Each total lies between 1 and K, so one logarithm serves the product of many.
    product = spread(1.0)
    for g in range(groups):
        objective += load(table, peak + g)
        product *= load(table, total + g)
        store(table, total + g, 1 / load(table, total + g))
        if g % 64 == 63 or g == groups - 1:
            objective += log(product)
            product = spread(1.0)

    pooled = spread(0.0)
    for k in range(count):
        mean = load(table, old + count + k)
        members = size = offsets = squares = spread(0.0)
        for g in range(groups):
            membership = load(table, density + k * groups + g) * load(table, total + g)
            offset = cells[MEAN, g] - mean
            members += membership
            size += membership * cells[SIZE, g]
            offsets += membership * (cells[SIZE, g] * offset)
            squares += membership * (cells[SQUARES, g] + cells[SIZE, g] * offset * offset)
        shift = offsets / size
        squares = maximum(squares - shift * offsets, 0.0) + 2 * strength
        pooled += squares
        store(table, new + k, (members + 1) * (1 / (groups + count)))
        store(table, new + count + k, mean + shift)
        store(table, new + 2 * count + k, squares / (size + 2 * strength))
    if common_variance:
        for k in range(count):
            store(table, new + 2 * count + k, pooled / (samples + 2 * strength * count))
    return objective


@kernel
def accelerated_cycle(cells: Floats, common_variance: bool, table: Floats, count: int) -> Lanes:
    """One SQUAREM cycle (Varadhan and Roland, 2008) on the table's first parameters.

    Two EM steps show a path; leap along it, and keep the leap in the lanes where it did no harm.
    """
    length = 3 * count
    origin, first, second = 0 * length, length, 2 * length  # A literal 0 would compile `em_step` again.
    em_step(cells, common_variance, table, count, origin, first)
    plain = em_step(cells, common_variance, table, count, first, second)

    speed = bend = spread(1e-200)
    for row in range(length):
        change = load(table, first + row) - load(table, row)
        curve = load(table, second + row) - load(table, first + row) - change
        speed += change * change
        bend += curve * curve
    leap = maximum(sqrt(speed / bend), 1.0)

    feasible = spread(1.0)
    for row in range(length):
        change = load(table, first + row) - load(table, row)
        curve = load(table, second + row) - load(table, first + row) - change
        landing = load(table, row) + leap * (2 * change + leap * curve)
        store(table, row, landing)
        if not count <= row < 2 * count:  # Weights and variances must stay positive.
            feasible = if_greater(landing, 0.01 * load(table, second + row), feasible, 0.0)
    for row in range(length):
        store(table, row, if_greater(feasible, 0.0, load(table, row), load(table, second + row)))

    leapt = em_step(cells, common_variance, table, count, origin, origin)
    for row in range(length):
        store(table, row, if_greater(leapt, plain, load(table, row), load(table, second + row)))
    return maximum(leapt, plain)


@kernel
def climb(
    cells: Floats, common_variance: bool, starts: Floats, cycles: int, tolerance: float, patience: float
) -> Floats:
    """Improve each row of parameters in place, and give the penalised log-likelihoods reached.

    A start is done once a cycle gains less than `tolerance`, or once `patience` more cycles like it would
    still leave it behind the leader.
    """
    count = starts.shape[1] // 3
    table = new_table(9 * count + 1 + (count + 2) * cells.shape[1])
    latest = 9 * count
    reached = np.full(len(starts), -np.inf)
    best = -np.inf
    for begin in range(0, len(starts), WIDTH):
        used = min(WIDTH, len(starts) - begin)
        for lane in range(WIDTH):
            for row in range(3 * count):
                table[row, lane] = starts[begin + lane % used, row]
        for _ in range(cycles):
            store(table, latest, accelerated_cycle(cells, common_variance, table, count))
            for lane in range(used):
                best = max(best, table[latest, lane])
            climbing = False
            for lane in range(used):
                gain = table[latest, lane] - reached[begin + lane]
                reached[begin + lane] = table[latest, lane]
                climbing |= gain > tolerance and gain * patience > best - table[latest, lane]
            if not climbing:
                break
        for lane in range(used):
            for row in range(3 * count):
                starts[begin + lane, row] = table[row, lane]
    return reached
