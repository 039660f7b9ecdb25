"""A quantitative trait: every pair's exact F, with one factorisation for all the outcomes."""

import numpy as np

from twolocus.engine.arrays import Floats
from twolocus.engine.cholesky import factor, rank
from twolocus.engine.compiled import inner
from twolocus.engine.scan.bits import Words
from twolocus.engine.scan.equations import RANK_TOLERANCE, ComparedModels, assemble
from twolocus.engine.scan.packed import Block
from twolocus.engine.scan.records import Records, could_matter, keep
from twolocus.engine.scan.sums import Margins, Summands, margins, sum_pair, summands
from twolocus.engine.scan.tails import f_score

EXACT_FIT = 1e-12
"""A residual sum of squares under this share of the whole is rounding, and leaves nothing to test against."""


def scan_means(
    planes: Words,
    outcomes: Floats,
    covariates: Floats,
    block: Block,
    models: ComparedModels,
    records: Records,
) -> None:
    """The covariates are centred and uncorrelated, with a variance of 1."""
    size, width = covariates.shape
    residuals = outcomes - outcomes.mean(axis=1, keepdims=True)
    residuals -= residuals @ covariates @ covariates.T / size
    data = summands(planes, np.ones(size), covariates, residuals)
    rows = margins(planes, range(block.row_start, block.row_stop), data)
    matrix, effects = np.empty((width + 9, width + 9)), np.empty((width + 9, len(outcomes)))
    for tile in block.tiles():
        _scan_tile(planes, rows, margins(planes, tile, data), data, matrix, effects, models, records)


@inner
def _scan_tile(
    planes: Words,
    rows: Margins,
    columns: Margins,
    data: Summands,
    matrix: Floats,
    effects: Floats,
    models: ComparedModels,
    records: Records,
) -> None:
    width = len(data.products)
    reduced, full = width + models.reduced, width + len(models.basis)
    for a in range(rows.first, rows.first + len(rows.sums)):
        for b in range(max(a + 1, columns.first), columns.first + len(columns.sums)):
            sum_pair(planes, a, b, rows, columns, data)
            assemble(matrix, data.products, data.cells, models.basis)
            factor(matrix, full, RANK_TOLERANCE * len(data.values))
            df = rank(matrix, full) - rank(matrix, reduced)
            residual_df = data.squares[0] - rank(matrix, full)
            if df == 0 or residual_df == 0:
                records.untestable[0] += 1
                continue
            _orthogonal_effects(matrix, models.basis, data, effects)
            for outcome in range(effects.shape[1]):
                gain, left = 0.0, data.squares[1 + width + outcome]
                for term in range(reduced):
                    left -= effects[term, outcome] ** 2
                for term in range(reduced, full):
                    gain += effects[term, outcome] ** 2
                left -= gain
                if left <= EXACT_FIT * data.whole_squares[1 + width + outcome]:
                    records.untestable[0] += 1
                # F's p-value is at least that of this χ², as the ratio of their densities shows.
                elif could_matter(records, outcome, a, b, df, (residual_df + df / 2) * gain / left):
                    statistic = gain / df / (left / residual_df)
                    score = f_score(statistic, df, residual_df)
                    keep(records, outcome, a, b, score, statistic, df, residual_df)


@inner
def _orthogonal_effects(factored: Floats, basis: Floats, data: Summands, effects: Floats) -> None:
    """Unknowns by outcomes: the root of the sum of squares that each adds to those before it."""
    width, outcomes = len(data.products), effects.shape[1]
    for row in range(width + len(basis)):
        effect = effects[row]
        for outcome in range(outcomes):
            effect[outcome] = data.products[row, width + outcome] if row < width else 0.0
        for cell in range(9 if row >= width else 0):
            value = basis[row - width, cell]
            if value != 0:
                sums = data.cells[cell, 1 + width :]
                for outcome in range(outcomes):
                    effect[outcome] += value * sums[outcome]
        for column in range(row):
            value, earlier = factored[row, column], effects[column]
            for outcome in range(outcomes):
                effect[outcome] -= value * earlier[outcome]
        for outcome in range(outcomes):
            effect[outcome] *= factored[row, row]
