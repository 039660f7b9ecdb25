"""A binary trait with covariates. An exact fit passes over every sample many times, so the pairs that
pass the screen get a bound first.

Both models' gains in deviance are measured from the fit of the covariates alone, whose chances are m and
whose weights are w = m(1 - m). The likelihood ratio is at most an upper bound on the full model's gain, less a
lower bound on the reduced model's.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from twolocus.engine.arrays import Floats, Ints, Words
from twolocus.engine.cholesky import factor, rank, solve
from twolocus.engine.compiled import inner
from twolocus.engine.scan.bits import list_shared
from twolocus.engine.scan.equations import RANK_TOLERANCE, ComparedModels, assemble, newton_step
from twolocus.engine.scan.linked import Linkage
from twolocus.engine.scan.logistic import (
    AFFECTED,
    COVARIATES,
    LONGEST_MOVE,
    OFFSET,
    PREDICTOR,
    WEIGHT,
    Regression,
    add_step,
    evaluate,
    factor_information,
    guarded_score,
    likelihood_ratio,
    regression,
    settle_cells,
)
from twolocus.engine.scan.packed import Block
from twolocus.engine.scan.records import Records, could_matter, keep, threshold_level
from twolocus.engine.scan.regression import fit_logistic
from twolocus.engine.scan.screen import ONE, OTHER, Screen, advance, screen_of_means
from twolocus.engine.scan.sums import Margins, Summands, margins, sum_pair, summands

LIGHT_CELL = 5.0
"""In a cell of less weight, a Newton step could well carry a chance past 0 or 1."""

SHORT_MOVE = 0.3
TRIAL_STEPS = 3

SETTLED = 1e-9
"""A sample that the covariates predict this well adds nothing to either deviance."""


class Baseline(NamedTuple):
    affected: Floats
    predictors: Floats
    chances: Floats
    all_covariates: Floats
    covariates: Floats
    reach: float
    covariate_rank: int
    moves: Floats
    """Of the samples that are not settled: covariates by samples, their greatest length and rank, and room."""


def scan_adjusted(
    planes: Words,
    outcomes: Floats,
    covariates: Floats,
    block: Block,
    models: ComparedModels,
    linkage: Linkage,
    records: Records,
) -> None:
    size, width = covariates.shape
    fit = regression(size, width)
    for outcome, affected in enumerate(outcomes):
        predictors = fit_logistic(covariates, affected, np.zeros(size, dtype=np.int64), np.zeros(width))
        chances = special.expit(predictors)
        open_ = np.abs(affected - chances) > SETTLED
        weights = open_ * chances * special.expit(-predictors)
        data = summands(planes, weights, covariates, open_ * (affected - chances)[None])
        of_open = np.ascontiguousarray(covariates[open_].T)
        reach, moves = float(np.linalg.norm(of_open, axis=0).max(initial=0.0)), np.ones(of_open.shape[1])
        covariate_rank = int(np.linalg.matrix_rank(np.vstack([moves, of_open]))) - 1 if len(moves) else 0
        baseline = Baseline(
            affected, predictors, chances, covariates.T.copy(), of_open, reach, covariate_rank, moves
        )
        rows = margins(block.rows, data)
        columns = margins(block.columns, data)
        screen = screen_of_means(
            planes, data.values[:, -1], weights, covariates, linkage.loadings, block, models, None
        )
        _fit_screened(screen, planes, rows, columns, data, baseline, outcome, fit, models, linkage, records)


@inner
def _fit_screened(
    screen: Screen,
    planes: Words,
    rows: Margins,
    columns: Margins,
    data: Summands,
    baseline: Baseline,
    outcome: int,
    fit: Regression,
    models: ComparedModels,
    linkage: Linkage,
    records: Records,
) -> None:
    width = len(data.products)
    reduced, full = width + models.reduced, width + len(models.basis)
    while advance(screen, records, outcome):
        a, b = screen.cursor[ONE], screen.cursor[OTHER]
        sum_pair(planes, a, b, rows, columns, data)
        assemble(fit.matrix, data.products, data.cells, models.basis)
        factor(fit.matrix, full, RANK_TOLERANCE * len(data.values))
        occupied = _occupied(planes[a], planes[b])
        df = models.dfs[occupied]
        confounded = rank(fit.matrix, full) != baseline.covariate_rank + models.ranks[occupied]
        bound = -_least_gain(data, baseline, fit, models.basis[: models.reduced], occupied)
        bound += _greatest_gain(planes[a], planes[b], data, baseline, fit)
        if confounded:
            _arrange(planes[a], planes[b], data, baseline, fit)
            factor_information(fit, models.basis, RANK_TOLERANCE)
            df = rank(fit.matrix, full) - rank(fit.matrix, reduced)
        if df == 0:
            records.untestable[0] += 1
        elif could_matter(records, outcome, a, b, df, bound):
            _arrange(planes[a], planes[b], data, baseline, fit)
            needed = records.critical[threshold_level(records, outcome, a, b), df]
            if needed > 0 and _falls_short(needed, occupied, data, baseline, fit, models):
                continue
            statistic = likelihood_ratio(fit, models)
            score = guarded_score(fit, statistic, df, planes, a, b, linkage)
            keep(records, outcome, a, b, score, statistic, df, 0.0)


@inner
def _falls_short(
    needed: float, occupied: int, data: Summands, baseline: Baseline, fit: Regression, models: ComparedModels
) -> bool:
    """Whether the likelihood ratio is surely below that. After a step, the bound of `_greatest_gain` is close."""
    width, size = len(data.products), fit.starts[9]
    assemble(fit.matrix, data.products, data.cells, models.basis)
    factor(fit.matrix, width + len(models.basis), RANK_TOLERANCE * len(data.values))
    _first_step(data, fit, models.basis[: models.reduced])
    add_step(fit, OFFSET, PREDICTOR)
    reduced = evaluate(fit.rows, size)
    _first_step(data, fit, models.basis)
    add_step(fit, OFFSET, PREDICTOR)
    if len(models.basis) == 9:
        settle_cells(fit)
    for _ in range(TRIAL_STEPS):
        reached = reduced - evaluate(fit.rows, size)
        if reached >= needed:
            return False
        factor_information(fit, models.basis, 1e-13)
        promised, unmet = newton_step(fit.matrix, models.basis, width, fit.cells, fit.step, fit.shifts)
        # A step that overshoots leaves a cell with a score and no weight, and then there is no bound.
        longest = _longest_move(baseline, fit, occupied) if unmet < 1e-9 else math.inf
        if longest <= 1 and reached + promised * (3 - longest) / (3 - 2 * longest) < needed:
            return True
        if longest > LONGEST_MOVE:
            return False
        add_step(fit, PREDICTOR, PREDICTOR)
    return False


@inner
def _longest_move(baseline: Baseline, fit: Regression, cells: int) -> float:
    """Of any sample in these cells, in Newton's step."""
    (lowest, highest), longest = _range_of_moves(baseline, fit.step), 0.0
    for cell in range(9):
        if cells >> cell & 1:
            longest = max(longest, fit.shifts[cell] + highest, -fit.shifts[cell] - lowest)
    return longest


@inner
def _occupied(one: Words, other: Words) -> int:
    occupied = 0
    for cell in range(9):
        for word in range(one.shape[1]):
            if one[cell // 3, word] & other[cell % 3, word]:
                occupied |= 1 << cell
                break
    return occupied


@inner
def _arrange(one: Words, other: Words, data: Summands, baseline: Baseline, fit: Regression) -> None:
    """Copy the pair's samples into the regression, cell by cell, each with a weight of 1."""
    for cell in range(9):
        start = fit.starts[cell]
        fit.starts[cell + 1] = start + list_shared(one[cell // 3], other[cell % 3], data.samples[start:])
    samples = data.samples[: fit.starts[9]]
    _gather(baseline.affected, samples, fit.rows[AFFECTED])
    _gather(baseline.predictors, samples, fit.rows[OFFSET])
    for covariate in range(len(fit.products)):
        _gather(baseline.all_covariates[covariate], samples, fit.rows[COVARIATES + covariate])
    for row in range(len(samples)):
        fit.rows[WEIGHT, row] = 1.0


@inner
def _gather(values: Floats, samples: Ints, gathered: Floats) -> None:
    for row in range(len(samples)):
        gathered[row] = values[np.uint64(samples[row])]


@inner
def _least_gain(data: Summands, baseline: Baseline, fit: Regression, basis: Floats, occupied: int) -> float:
    """A move of t in the log odds changes a weight by a factor of at most exp|t|.

    So if Newton's step promises Q and moves no sample by more than T, a part of it gains Q / (1 + T/3).
    """
    promised = _first_step(data, fit, basis)
    return promised / (1 + _longest_move(baseline, fit, occupied) / 3)


@inner
def _first_step(data: Summands, fit: Regression, basis: Floats) -> float:
    """Newton's, from the baseline, for which the pair's sums are enough. Gives the gain that it promises."""
    width = len(data.products)
    for covariate in range(width):
        fit.step[covariate] = data.products[covariate, width]
    return newton_step(fit.matrix, basis, width, data.cells, fit.step, fit.shifts)[0]


@inner
def _greatest_gain(one: Words, other: Words, data: Summands, baseline: Baseline, fit: Regression) -> float:
    """By duality, any chances that match the saturated model's sufficient statistics bound its gain.

    The bound is twice their Kullback-Leibler divergence from m. In a heavy cell they are m + wt, with t
    Newton's step, and each adds at most wt²(3 - |t|)/(3 - 2|t|) as long as |t| <= 1.
    """
    width, cells, within, slopes = len(data.products), data.cells, fit.matrix, fit.step
    for row in range(width):
        slopes[row] = data.products[row, width]
        for column in range(row + 1):
            within[row, column] = data.products[row, column]
    bound = 0.0
    for cell in range(9):
        weight, score = cells[cell, 0], cells[cell, 1 + width]
        if weight < LIGHT_CELL:
            count = list_shared(one[cell // 3], other[cell % 3], data.samples)
            bound += _light_cell(count, score, data, baseline.chances, within, slopes)
            continue
        for row in range(width):
            mean = cells[cell, 1 + row] / weight
            slopes[row] -= score * mean
            for column in range(row + 1):
                within[row, column] -= mean * cells[cell, 1 + column]
    factor(within, width, RANK_TOLERANCE * len(data.values))
    of_slopes, unmet = solve(within, width, slopes)
    if unmet > 1e-9:
        return math.inf
    lowest, highest = _range_of_moves(baseline, slopes)
    for cell in range(9):
        weight, score = cells[cell, 0], cells[cell, 1 + width]
        if weight >= LIGHT_CELL:
            shift = score
            for row in range(width):
                shift -= cells[cell, 1 + row] * slopes[row]
            longest = max(shift / weight + highest, -shift / weight - lowest)
            if longest > 1:
                return math.inf
            bound += score * score / weight * (3 - longest) / (3 - 2 * longest)
    return bound + 2 * of_slopes


@inner
def _light_cell(
    count: int, score: float, data: Summands, chances: Floats, within: Floats, slopes: Floats
) -> float:
    """Each listed sample moves the same share of its way to 1, or to 0, and leaves the slopes' equations."""
    room = bound = 0.0
    for index in range(count):
        sample = data.samples[index]
        if data.values[sample, 0] > 0:
            room += 1 - chances[sample] if score > 0 else chances[sample]
    for index in range(count):
        sample = data.samples[index]
        if data.values[sample, 0] > 0:
            away = 1 - chances[sample] if score > 0 else chances[sample]
            share, near = abs(score) / room, 1 - away
            move = share * away
            bound += move * share * (3 - share) / (3 - 2 * share)
            bound += move * move * (3 * near + move) / (near * (3 * near + 2 * move))
            for row in range(len(data.products)):
                value = data.covariates[sample, row]
                slopes[row] -= math.copysign(move, score) * value
                for column in range(row + 1):
                    within[row, column] -= value * data.values[sample, 1 + column]
    return bound


@inner
def _range_of_moves(baseline: Baseline, slopes: Floats) -> tuple[float, float]:
    """Limits on how far these slopes move any sample. Only loose limits are worth a pass over the samples."""
    squares, moves = 0.0, baseline.moves
    for covariate in range(len(baseline.covariates)):
        squares += slopes[covariate] * slopes[covariate]
    longest = baseline.reach * math.sqrt(squares)
    if longest < SHORT_MOVE:
        return -longest, longest
    for sample in range(len(moves)):
        moves[sample] = 0.0
    for covariate in range(len(baseline.covariates)):
        slope, values = slopes[covariate], baseline.covariates[covariate]
        for sample in range(len(moves)):
            moves[sample] += slope * values[sample]
    lowest, highest = longest, -longest
    for sample in range(len(moves)):
        lowest, highest = min(lowest, moves[sample]), max(highest, moves[sample])
    return lowest, highest
