"""Interval mapping by EM (Lander and Botstein, 1989), for a normal or a logistic model of the cells.

It starts where R/qtl does, from the chances that the markers give, and so reaches the same maximum.
"""

import math

import numpy as np

from twolocus.engine import cholesky
from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.compiled import inner, kernel, summing
from twolocus.engine.elementary import exp, log
from twolocus.engine.scan.mapping.cells import Shape, Source, fill, workspace

Traits = tuple[Floats, Floats, Floats, bool]
"""Data sets by samples: the outcomes, and their predictors with no locus. Then covariates by samples, and whether
the outcomes are binary. Otherwise they are residuals with a variance of 1, and so are the covariates."""

MOST_STEPS = 2000
LONGEST_STEP = 2.0
LEAST_VARIANCE = 1e-9

# Rows of the workspace by sample, and then by cell.
REST, TOTAL, SLOPE, BEND = range(4)
LEVEL, FACTOR, PRIOR, PULL, WEIGHT, ACROSS = range(6)


@kernel
def likelihood_ratios(
    source: Source,
    shape: Shape,
    basis: Floats,
    traits: Traits,
    pairs: Ints,
    data_sets: Ints,
    tolerance: float,
) -> Floats:
    """Against no locus, of the model that `basis` gives the cells, for each pair in the data set beside it."""
    outcomes, predictors, covariates, binary = traits
    size, width = outcomes.shape[1], basis.shape[1] + len(covariates)
    work, ratios = workspace(shape, size), np.empty(len(pairs))
    cells = work[0]
    weights, by_sample = np.empty((2, *cells.shape)), np.empty((4, size))
    by_cell, system = np.empty((ACROSS + len(covariates), len(cells))), np.empty((width + 2, width))
    for index in range(len(pairs)):
        first, second = pairs[index, 0], pairs[index, 1]
        if index == 0 or first != pairs[index - 1, 0] or second != pairs[index - 1, 1]:
            fill(source, shape, first, second, work)
        trait = outcomes[data_sets[index]], predictors[data_sets[index]], covariates, binary
        ratios[index] = _climb(cells, basis, trait, source[3], tolerance, weights, by_sample, by_cell, system)
    return ratios


@kernel
def _climb(
    cells: Floats,
    basis: Floats,
    trait: Traits,
    free: bool,
    tolerance: float,
    weights: Floats,
    by_sample: Floats,
    by_cell: Floats,
    system: Floats,
) -> float:
    """Below its equations, `system` holds the step and then the parameters."""
    outcomes, predictors, covariates, binary = trait
    size, rank, width = len(outcomes), basis.shape[1], system.shape[1]
    step, parameters = system[width], system[width + 1]
    parameters[:], by_cell[LEVEL], by_cell[FACTOR] = 0.0, 0.0, 1.0
    variance, start, height, rise = 1.0, 0.0, 0.0, math.inf
    for turn in range(MOST_STEPS):
        _take_out(predictors if binary else outcomes, covariates, parameters[rank:], binary, by_sample[REST])
        if binary:
            reached = _expect_binary(cells, outcomes, weights, by_sample, by_cell)
        else:
            reached = _expect_normal(cells, variance, turn == 0, weights[0], by_sample, by_cell)
        if turn == 0:
            start = reached
        else:
            rate, rise = (reached - height) / rise, reached - height
            # EM closes in geometrically, so what is left can be foreseen (Aitken).
            left = rise * rate / (1 - rate) if turn > 1 and 0 <= rate < 1 else math.inf
            if abs(rise) < 1e-3 * tolerance or (left < tolerance and 0 < rise < 10 * tolerance):
                return 2 * max(reached + (left if left < tolerance else 0.0) - start, 0.0)
        height = reached

        _gather(outcomes, covariates, binary, weights, by_sample, by_cell)
        _equations(basis, covariates, binary, by_sample, by_cell, system)
        cholesky.factor(system, width, 1e-9, binary)
        explained = cholesky.solve(system, width, step)[0]
        length = min(1.0, LONGEST_STEP / _largest_change(basis, step)) if binary else 1.0
        for term in range(width):
            parameters[term] = parameters[term] * binary + length * step[term]
        variance = max(1 - explained / size, LEAST_VARIANCE)
        for cell in range(len(cells)):
            by_cell[LEVEL, cell] = 0.0
            for term in range(rank):
                by_cell[LEVEL, cell] += basis[cell, term] * parameters[term]
            if free:
                expected = _dot(weights[0, cell], by_sample[TOTAL])
                by_cell[PRIOR, cell] = by_cell[PRIOR, cell] if turn else max(expected, 1e-300)
                by_cell[FACTOR, cell] = expected / by_cell[PRIOR, cell]
    return 2 * max(height - start, 0.0)


@summing
def _dot(one: Floats, other: Floats) -> float:
    total = 0.0
    for i in range(len(one)):
        total += one[i] * other[i]
    return total


@summing
def _sum(values: Floats) -> float:
    total = 0.0
    for i in range(len(values)):
        total += values[i]
    return total


@inner
def _take_out(values: Floats, covariates: Floats, slopes: Floats, binary: bool, rest: Floats) -> None:
    """The residuals less the covariates' terms or, for a binary trait, the odds with them."""
    for i in range(len(rest)):
        rest[i] = values[i]
    for term in range(len(slopes)):
        slope = slopes[term] if binary else -slopes[term]
        for i in range(len(rest)):
            rest[i] += slope * covariates[term, i]
    for i in range(len(rest) * binary):
        rest[i] = exp(min(rest[i], 100.0))


@inner
def _expect_normal(
    cells: Floats, variance: float, flat: bool, weights: Floats, by_sample: Floats, by_cell: Floats
) -> float:
    """The log likelihood. The weights are left to be multiplied by the samples' TOTAL. `flat` says that no cell differs."""
    rest, totals, size = by_sample[REST], by_sample[TOTAL], cells.shape[1]
    for i in range(size):
        totals[i] = 1e-300
    for cell in range(len(cells)):
        chances, row = cells[cell], weights[cell]
        level, factor, precision = by_cell[LEVEL, cell], by_cell[FACTOR, cell], -0.5 / variance
        if flat:
            for i in range(size):
                row[i] = chances[i]
        else:
            for i in range(size):
                row[i] = factor * chances[i] * exp(precision * (rest[i] - level) ** 2)
        for i in range(size):
            totals[i] += row[i]
    return _invert(by_sample) - len(rest) / 2 * (1.0 if flat else math.log(variance))


@inner
def _expect_binary(
    cells: Floats, outcomes: Floats, weights: Floats, by_sample: Floats, by_cell: Floats
) -> float:
    """Beside the weights go the chances of being affected."""
    odds, totals, size = by_sample[REST], by_sample[TOTAL], cells.shape[1]
    for i in range(size):
        totals[i] = 1e-300
    for cell in range(len(cells)):
        chances, row, risks = cells[cell], weights[0, cell], weights[1, cell]
        ratio, factor = math.exp(min(by_cell[LEVEL, cell], 100.0)), by_cell[FACTOR, cell]
        for i in range(size):
            spared = 1 / (1 + ratio * odds[i])
            risks[i] = ratio * odds[i] * spared
            row[i] = factor * chances[i] * (risks[i] if outcomes[i] else spared)
        for i in range(size):
            totals[i] += row[i]
    return _invert(by_sample)


@inner
def _invert(by_sample: Floats) -> float:
    """The totals, in place. Gives the sum of their logarithms."""
    totals, logs = by_sample[TOTAL], by_sample[SLOPE]
    for i in range(len(totals)):
        logs[i], totals[i] = log(totals[i]), 1 / totals[i]
    return _sum(logs)


@summing
def _gather(
    outcomes: Floats, covariates: Floats, binary: bool, weights: Floats, by_sample: Floats, by_cell: Floats
) -> None:
    """The sums of weighted least squares, or of one Newton step."""
    inverses, slopes, bends, size = by_sample[TOTAL], by_sample[SLOPE], by_sample[BEND], len(outcomes)
    slopes[:], bends[:] = 0.0, 0.0
    for cell in range(weights.shape[1]):
        row, held = weights[0, cell], weights[1, cell]
        pull = weight = 0.0
        if binary:
            for i in range(size):
                slope, held[i] = (
                    row[i] * inverses[i] * (outcomes[i] - held[i]),
                    row[i] * inverses[i] * held[i] * (1 - held[i]),
                )
                pull, weight = pull + slope, weight + held[i]
                slopes[i], bends[i] = slopes[i] + slope, bends[i] + held[i]
        else:
            for i in range(size):
                held[i] = row[i] * inverses[i]
                pull, weight = pull + held[i] * outcomes[i], weight + held[i]
        by_cell[PULL, cell], by_cell[WEIGHT, cell] = pull, weight
        for term in range(len(covariates)):
            by_cell[ACROSS + term, cell] = _dot(held, covariates[term])


@summing
def _equations(
    basis: Floats, covariates: Floats, binary: bool, by_sample: Floats, by_cell: Floats, system: Floats
) -> None:
    (count, rank), width, size = basis.shape, system.shape[1], by_sample.shape[1]
    system[: width + 1] = 0.0
    for cell in range(count):
        for term in range(rank):
            entry = basis[cell, term]
            if entry:
                system[width, term] += entry * by_cell[PULL, cell]
                for other in range(term + 1):
                    system[term, other] += entry * by_cell[WEIGHT, cell] * basis[cell, other]
                for other in range(len(covariates)):
                    system[rank + other, term] += entry * by_cell[ACROSS + other, cell]
    for term in range(len(covariates)):
        system[rank + term, rank + term] = size
        if binary:
            system[width, rank + term] = _dot(by_sample[SLOPE], covariates[term])
            for other in range(term + 1):
                total = 0.0
                for i in range(size):
                    total += by_sample[BEND, i] * covariates[term, i] * covariates[other, i]
                system[rank + term, rank + other] = total


@inner
def _largest_change(basis: Floats, step: Floats) -> float:
    largest = 1e-300
    for cell in range(len(basis)):
        change = 0.0
        for term in range(basis.shape[1]):
            change += basis[cell, term] * step[term]
        largest = max(largest, abs(change))
    return largest
