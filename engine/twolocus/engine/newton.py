"""Newton's method for binomial regression on cells and covariates.

A row's predictor is its cell's, which the design ties to the other cells', plus its covariates' terms. Sums
are gathered cell by cell, so the cost of a pass over the rows does not depend on the design.
"""

import math

import numpy as np

from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.binomial_terms import (
    Curve,
    Terms,
    curve_terms,
    identity_curve,
    log_curve,
    logit_terms,
    probit_curve,
    saturated_loss,
)
from twolocus.engine.cholesky import factor, solve
from twolocus.engine.compiled import inner, kernel

LOGIT, PROBIT, IDENTITY, LOG, LOG_COMPLEMENT = range(5)
"""From IDENTITY on, a predictor could leave the range of a penetrance."""

MOST_STEPS = 200
MOST_HALVINGS = 70
MOST_LEANINGS = 9
LOW_BARRIER = 2e-4
FIRST_BARRIER = 0.1
MANY_ROWS = 5000
"""With more, a start is given up as soon as it has joined the path of an earlier one."""

Rows = tuple[int, float, Ints, Floats, Floats, Floats]
"""The link, the oversampling of cases, and each row's cell, covariates, affected and total."""


@kernel
def fit_many(rows: Rows, outcomes: Floats, reduced: Floats, full: Floats, start: Floats) -> Floats:
    """The likelihood-ratio statistic of each row of `outcomes`, or NaN where a fit failed."""
    link, oversampling, cells, covariates, _, totals = rows
    statistics = np.empty(len(outcomes))
    for replicate in range(len(outcomes)):
        resampled = (link, oversampling, cells, covariates, outcomes[replicate], totals)
        parameters = start.copy()
        restricted = fit(resampled, reduced, parameters)
        if full.shape[1] == len(totals):
            statistics[replicate] = restricted - 2 * saturated_loss(outcomes[replicate], totals)
        else:
            statistics[replicate] = restricted - fit(resampled, full, parameters)
    return statistics


@kernel
def fit(rows: Rows, basis: Floats, parameters: Floats) -> float:
    """Minus twice the largest log likelihood, or NaN. `basis` is orthonormal and spans the constant.

    `parameters` holds the cells' predictors and then the covariates' slopes: the start, and after it the fit.
    """
    link, oversampling, _, _, affected, totals = rows
    tolerance = max(1e-10, 1e-14 * totals.sum())
    if link < IDENTITY:
        return _descend(rows, basis, _coordinates(basis, parameters), parameters, 0.0, 0.0, tolerance)

    cases = affected.sum() + 0.5
    average = cases / (cases + oversampling * (totals.sum() + 1 - cases))
    # The problem is convex unless cases were selected. Then the likelihood flattens towards one end, and a
    # rough table can have further optima that give up on some cell; so further starts lean that way.
    leanings = 0 if oversampling == 1 or basis.shape[1] == len(basis) else min(len(basis), MOST_LEANINGS)
    best, candidate = math.nan, np.empty_like(parameters)
    reached = np.full((1 + leanings, len(basis)), np.inf)
    for start in range(1 + leanings):
        candidate[:] = 0.0
        candidate[: len(basis)] = _predictor(link, average)
        if start:
            end = _predictor(link, 1.0 if oversampling > 1 else 0.0)
            _lean(basis, (start - 1) * len(basis) // leanings, end, candidate)
        if leanings and len(totals) > MANY_ROWS:
            coefficients = _coordinates(basis, candidate)
            found = _descend(
                rows, basis, coefficients, candidate, FIRST_BARRIER, FIRST_BARRIER, FIRST_BARRIER / 10
            )
            if math.isnan(found) or not _is_new(candidate[: len(basis)], reached, start):
                continue
        deviance = _fade_barrier(rows, basis, candidate, tolerance)
        if math.isnan(best) or deviance < best - 1e-6:
            best = deviance
            for index in range(len(parameters)):
                parameters[index] = candidate[index]
    return best


@inner
def _predictor(link: int, penetrance: float) -> float:
    if link == IDENTITY:
        return penetrance
    return math.log(max(penetrance if link == LOG else 1 - penetrance, 1e-12 if 0 < penetrance < 1 else 0.01))


@inner
def _is_new(penetrances: Floats, reached: Floats, start: int) -> bool:
    """Notes where this start has got to, and says whether some cell sets it apart from each earlier one."""
    is_new = True
    for earlier in range(start):
        differs = False
        for cell, value in enumerate(penetrances):
            differs |= abs(value - reached[earlier, cell]) > 0.01 * abs(min(value, 1 - value))
        is_new &= differs
    for cell, value in enumerate(penetrances):
        reached[start, cell] = value
    return is_new


@kernel
def _lean(basis: Floats, favoured: int, end: float, parameters: Floats) -> None:
    """Move flat penetrances towards one end within the model, the more so the more a cell is like `favoured`."""
    likeness = np.zeros(len(basis))
    for cell in range(len(basis)):
        for column in range(basis.shape[1]):
            likeness[cell] += basis[cell, column] * basis[favoured, column]
    lowest, highest = likeness.min(), likeness.max()
    for cell in range(len(basis)):
        parameters[cell] += (
            0.9 * (end - parameters[cell]) * (likeness[cell] - lowest) / (highest - lowest + 1e-6)
        )


@kernel
def _fade_barrier(rows: Rows, basis: Floats, parameters: Floats, tolerance: float) -> float:
    """Pseudo-counts act as a barrier that holds each penetrance inside (0, 1); then they fade away."""
    coefficients = _coordinates(basis, parameters)
    barrier, final_barrier = FIRST_BARRIER, min(max(1e-11 * rows[5].sum(), 1e-8), 1e-5)
    previous, settled, deviance = barrier, coefficients.copy(), math.nan
    while True:
        last = barrier == final_barrier
        found = _descend(
            rows, basis, coefficients, parameters, barrier, previous, tolerance if last else barrier / 10
        )
        if math.isnan(found):
            # Penetrances many orders apart can exhaust the digits first. A low barrier is near enough.
            _expand(basis, settled, parameters)
            return deviance if previous < LOW_BARRIER else math.nan
        if last:
            return found
        settled, deviance = coefficients.copy(), found
        previous, barrier = barrier, max(barrier / 30, final_barrier)


@kernel
def _coordinates(basis: Floats, parameters: Floats) -> Floats:
    cell_count, rank = basis.shape
    coefficients = np.zeros(rank + len(parameters) - cell_count)
    for cell in range(cell_count):
        for column in range(rank):
            coefficients[column] += basis[cell, column] * parameters[cell]
    for slope in range(rank, len(coefficients)):
        coefficients[slope] = parameters[cell_count + slope - rank]
    return coefficients


@kernel
def _descend(
    rows: Rows,
    basis: Floats,
    coefficients: Floats,
    parameters: Floats,
    barrier: float,
    previous_barrier: float,
    tolerance: float,
) -> float:
    count = len(coefficients)
    score, information = np.empty(count), np.empty((count, count))
    step, trial = np.empty(count), np.empty(count)
    by_cell = np.empty((basis.shape[0], 2 + count - basis.shape[1]))

    # With the curvature of the barrier before, the first step lands on the path of optima, not far past it.
    _expand(basis, coefficients, parameters)
    loss, penalty = _sum_rows(rows, parameters, barrier, previous_barrier, by_cell, score, information)
    for steps in range(MOST_STEPS):
        _sum_cells(basis, by_cell, score, information)
        factor(information, count, 1e-14, True)
        for index in range(count):
            step[index] = score[index]
        decrement = solve(information, count, step)[0]
        if decrement < tolerance and (steps > 0 or barrier == previous_barrier):
            # So short a step cannot cross the barrier, and it doubles the digits of the estimates.
            if steps > 0 and (barrier == 0 or decrement < barrier / 4):
                for index in range(count):
                    coefficients[index] += step[index]
                _expand(basis, coefficients, parameters)
            return 2 * loss

        ceiling = (loss + penalty) * (1 + 1e-12) + 1e-12
        for halvings in range(MOST_HALVINGS + 1):
            if halvings == MOST_HALVINGS:
                _expand(basis, coefficients, parameters)
                return math.nan
            length = 0.5**halvings
            for index in range(count):
                trial[index] = coefficients[index] + length * step[index]
            _expand(basis, trial, parameters)
            if rows[0] == IDENTITY and not _is_inside(rows, parameters):
                continue
            loss, penalty = _sum_rows(rows, parameters, barrier, barrier, by_cell, score, information)
            if loss + penalty <= ceiling - 1e-2 * length * decrement:
                break
        for index in range(count):
            coefficients[index] = trial[index]
    return math.nan


@inner
def _expand(basis: Floats, coefficients: Floats, parameters: Floats) -> None:
    cell_count, rank = basis.shape
    for cell in range(cell_count):
        predictor = 0.0
        for column in range(rank):
            predictor += basis[cell, column] * coefficients[column]
        parameters[cell] = predictor
    for slope in range(rank, len(coefficients)):
        parameters[cell_count + slope - rank] = coefficients[slope]


@inner
def _is_inside(rows: Rows, parameters: Floats) -> bool:
    """Whether every penetrance is between 0 and 1, which is far quicker to learn than the derivatives."""
    cells, covariates = rows[2], rows[3]
    slopes = parameters[len(parameters) - covariates.shape[1] :]
    for row in range(len(cells)):
        predictor = parameters[cells[row]]
        for j in range(len(slopes)):
            predictor += covariates[row, j] * slopes[j]
        if not 0 < predictor < 1:
            return False
    return True


@inner
def _sum_rows(
    rows: Rows,
    parameters: Floats,
    barrier: float,
    curved_barrier: float,
    by_cell: Floats,
    score: Floats,
    information: Floats,
) -> tuple[float, float]:
    """Return minus the log likelihood and the barrier's penalty, and fill in the covariates' derivatives.

    Each row of `by_cell` gets the cell's score, its weight, and its weighted sums of the covariates.
    """
    link, oversampling, cells, covariates, affected, totals = rows
    cell_count, width = len(by_cell), covariates.shape[1]
    rank = len(score) - width
    offset = math.log(oversampling)
    by_cell[:] = 0.0
    score[:] = 0.0
    information[:] = 0.0
    loss = penalty = 0.0
    # Single samples' logit losses are multiplied up, so that hundreds share one logarithm.
    product = 1.0
    for row in range(len(cells)):
        cell = cells[row]
        predictor = parameters[cell]
        for j in range(width):
            predictor += covariates[row, j] * parameters[cell_count + j]
        if link == LOGIT:
            odds = math.exp(-abs(predictor + offset))
            term, residual, weight = logit_terms(predictor + offset, odds, affected[row], totals[row])
            if totals[row] != 1:
                term += totals[row] * math.log1p(odds)
            elif (product := product * (1 + odds)) > 1e100:
                term, product = term + math.log(product), 1.0
        elif link == PROBIT:
            term, residual, weight = _sampled(
                probit_curve(predictor), affected[row], totals[row], oversampling
            )
        else:
            curve = identity_curve(predictor) if link == IDENTITY else log_curve(predictor, link != LOG)
            p, q, slope, bend = curve
            if not (p > 0 and q > 0):
                return math.inf, 0.0
            term, residual, weight = _sampled(curve, affected[row], totals[row], oversampling)
            up, down = slope / p, slope / q
            penalty -= barrier * math.log(p * q)
            residual += barrier * (up - down)
            weight += curved_barrier * (up * up + down * down - (up - down) * bend)
        loss += term
        by_cell[cell, 0] += residual
        by_cell[cell, 1] += weight
        for j in range(width):
            weighted = weight * covariates[row, j]
            by_cell[cell, 2 + j] += weighted
            score[rank + j] += residual * covariates[row, j]
            for k in range(j + 1):
                information[rank + j, rank + k] += weighted * covariates[row, k]
    return loss + math.log(product), penalty


@inner
def _sampled(curve: Curve, affected: float, total: float, oversampling: float) -> Terms:
    """A row's terms, given that it was sampled."""
    p, q, slope, bend = curve
    loss, score, weight = curve_terms(curve, affected, total)
    sampled = oversampling * p + q
    pull = (oversampling - 1) * slope / sampled
    if oversampling != 1:
        loss += total * math.log(sampled) - affected * math.log(oversampling)
    # Oversampling can bend a row's loss the wrong way; the floor keeps every step downhill.
    floor = 1e-3 * total * slope * slope * oversampling / (sampled * sampled)
    return loss, score - total * pull, max(weight + total * pull * (bend - pull), floor)


@inner
def _sum_cells(basis: Floats, by_cell: Floats, score: Floats, information: Floats) -> None:
    """Complete the score and the lower triangle of the information."""
    cell_count, rank = basis.shape
    for cell in range(cell_count):
        for j in range(rank):
            value = basis[cell, j]
            if value != 0:
                score[j] += value * by_cell[cell, 0]
                for k in range(j + 1):
                    information[j, k] += value * by_cell[cell, 1] * basis[cell, k]
                for k in range(rank, len(score)):
                    information[k, j] += value * by_cell[cell, 2 + k - rank]
