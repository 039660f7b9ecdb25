"""The exact likelihood ratio of one pair, for the few that pass the screening."""

import math
from typing import NamedTuple

import numpy as np

from twolocus.engine.arrays import Floats, Ints, Words
from twolocus.engine.binomial_terms import logit_terms
from twolocus.engine.cholesky import factor
from twolocus.engine.compiled import inner
from twolocus.engine.elementary import exp, log
from twolocus.engine.scan.bits import loose_sum
from twolocus.engine.scan.equations import ComparedModels, assemble, newton_step
from twolocus.engine.scan.linked import UNLINKED, Linkage, linked_df
from twolocus.engine.scan.tails import chi_square_score

AFFECTED, TOTAL, OFFSET, PREDICTOR, MOVE, WEIGHT, RESIDUAL, LOSS, ZERO, COVARIATES = range(10)

CERTAIN = 40.0
"""The log odds of a cell with one outcome only, in the saturated model."""

LONGEST_MOVE = 5.0
CONVERGED = 1e-10


class Regression(NamedTuple):
    """One pair's rows in the order of their cells, and room to fit them. A row is a sample or a whole cell."""

    rows: Floats
    """AFFECTED to ZERO and then each covariate, by rows. OFFSET, the start, lies in the reduced model."""
    starts: Ints
    """Each cell's first row, and the end."""
    cells: Floats
    products: Floats
    matrix: Floats
    step: Floats
    shifts: Floats


def regression(size: int, width: int) -> Regression:
    shapes = (9, width + 2), (width, width), (width + 9, width + 9), (width + 9,), (9,)
    rows = np.zeros((COVARIATES + width, size))
    rows[TOTAL] = 1
    return Regression(rows, np.arange(10), *map(np.zeros, shapes))


@inner
def likelihood_ratio(fit: Regression, models: ComparedModels) -> float:
    rows, starts = fit.rows, fit.starts
    for row in range(starts[9]):
        rows[PREDICTOR, row] = rows[OFFSET, row]
    reduced = _deviance_at_optimum(fit, models.basis[: models.reduced])
    if len(models.basis) == 9:
        settle_cells(fit)
        if len(fit.products) == 0:
            return max(reduced - evaluate(rows, starts[9]), 0.0)
    return max(reduced - _deviance_at_optimum(fit, models.basis), 0.0)


@inner
def settle_cells(fit: Regression) -> None:
    """For the saturated model. Newton's method would crawl towards infinity, and without covariates it is not needed."""
    rows, starts = fit.rows, fit.starts
    for cell in range(9):
        own = slice(starts[cell], starts[cell + 1])
        affected, total = _sum(rows[AFFECTED, own]), _sum(rows[TOTAL, own])
        if affected == 0 or affected == total or len(fit.products) == 0:
            odds = min(max(math.log(affected / (total - affected)), -CERTAIN), CERTAIN) if total else 0.0
            for row in range(starts[cell], starts[cell + 1]):
                rows[PREDICTOR, row] = odds


@inner
def add_step(fit: Regression, start: int, target: int) -> None:
    """The row `target` becomes the row `start`, moved by the shifts of the cells and the step of the slopes."""
    for cell in range(9):
        own, shift = slice(fit.starts[cell], fit.starts[cell + 1]), fit.shifts[cell]
        before, after = fit.rows[start, own], fit.rows[target, own]
        for row in range(len(after)):
            after[row] = before[row] + shift
    moved = fit.rows[target, : fit.starts[9]]
    for covariate in range(len(fit.products)):
        slope, values = fit.step[covariate], fit.rows[COVARIATES + covariate]
        for row in range(len(moved)):
            moved[row] += slope * values[row]


@inner
def guarded_score(
    fit: Regression, statistic: float, df: int, planes: Words, a: int, b: int, linkage: Linkage
) -> float:
    """The score of the pair's likelihood ratio or, if that is less, of what one untyped variant leaves of it."""
    score, left = chi_square_score(statistic, df), linked_df(planes, a, b, linkage)
    if left == UNLINKED:
        return score
    return min(score, chi_square_score(likelihood_ratio(fit, linkage.models), left)) if left else 0.0


@inner
def _deviance_at_optimum(fit: Regression, basis: Floats) -> float:
    rows, width, size = fit.rows, len(fit.products), fit.starts[9]
    deviance = evaluate(rows, size)
    for _ in range(200):
        factor_information(fit, basis, 1e-13)
        gain = newton_step(fit.matrix, basis, width, fit.cells, fit.step, fit.shifts)[0]
        add_step(fit, ZERO, MOVE)
        longest = 0.0
        for row in range(size):
            # A row that is already as good as certain may run on, but not come back, unchecked.
            if rows[MOVE, row] * rows[PREDICTOR, row] < 0 or abs(rows[PREDICTOR, row]) < LONGEST_MOVE:
                longest = max(longest, abs(rows[MOVE, row]) - abs(rows[PREDICTOR, row]) / 2)
        if gain < CONVERGED:
            return deviance - gain
        length = change = min(1.0, LONGEST_MOVE / longest)
        while True:
            for row in range(size):
                rows[PREDICTOR, row] += change * rows[MOVE, row]
            reached = evaluate(rows, size)
            if reached <= deviance * (1 + 1e-13) or length < 1e-9:
                break
            length /= 2
            change = -length
        if deviance - reached < CONVERGED:
            return min(reached, deviance)
        deviance = reached
    return deviance


@inner
def evaluate(rows: Floats, size: int) -> float:
    """The deviance, up to a constant, with each row's weight and residual."""
    predictors, totals, losses = rows[PREDICTOR, :size], rows[TOTAL, :size], rows[LOSS, :size]
    affected, residuals, weights = rows[AFFECTED, :size], rows[RESIDUAL, :size], rows[WEIGHT, :size]
    # Each loop touches few enough rows for LLVM to vectorise it.
    for row in range(size):
        losses[row] = exp(-abs(predictors[row]))
    for row in range(size):
        linear, residuals[row], weights[row] = logit_terms(
            predictors[row], losses[row], affected[row], totals[row]
        )
        losses[row] = linear + totals[row] * log(1 + losses[row])
    return 2 * _sum(losses)


@inner
def factor_information(fit: Regression, basis: Floats, tolerance: float) -> None:
    """Factor the normal equations at the rows' weights, and leave the scores where `newton_step` takes them."""
    rows, starts, width, size = fit.rows, fit.starts, len(fit.products), fit.starts[9]
    weight = 0.0
    for cell in range(9):
        fit.cells[cell, 0] = _sum(rows[WEIGHT, starts[cell] : starts[cell + 1]])
        fit.cells[cell, 1 + width] = _sum(rows[RESIDUAL, starts[cell] : starts[cell + 1]])
        weight += fit.cells[cell, 0]
    weighted = rows[MOVE, :size]
    for covariate in range(width):
        values = rows[COVARIATES + covariate, :size]
        for row in range(size):
            weighted[row] = rows[WEIGHT, row] * values[row]
        for cell in range(9):
            fit.cells[cell, 1 + covariate] = _sum(weighted[starts[cell] : starts[cell + 1]])
        for other in range(covariate + 1):
            fit.products[covariate, other] = _dot(weighted, rows[COVARIATES + other, :size])
        fit.step[covariate] = _dot(values, rows[RESIDUAL, :size])
    assemble(fit.matrix, fit.products, fit.cells, basis)
    factor(fit.matrix, width + len(basis), tolerance * weight)


@inner
def _sum(values: Floats) -> float:
    total = 0.0
    for index in range(len(values)):
        total = loose_sum(total, values[index])
    return total


@inner
def _dot(one: Floats, other: Floats) -> float:
    total = 0.0
    for index in range(len(one)):
        total = loose_sum(total, one[index] * other[index])
    return total
