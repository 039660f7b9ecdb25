"""A quantitative trait: the exact F of each pair that passes the screen, or of every pair for many outcomes at once."""

from typing import NamedTuple

import numpy as np

from twolocus.engine.arrays import Floats, Words
from twolocus.engine.cholesky import factor, rank
from twolocus.engine.compiled import inner
from twolocus.engine.scan.equations import RANK_TOLERANCE, ComparedModels, assemble
from twolocus.engine.scan.linked import UNLINKED, Linkage, linked_df
from twolocus.engine.scan.packed import Block
from twolocus.engine.scan.records import Records, could_matter, keep
from twolocus.engine.scan.screen import ONE, OTHER, Screen, advance, screen_of_means
from twolocus.engine.scan.sums import Margins, Summands, margins, sum_pair, summands
from twolocus.engine.scan.tails import f_score

EXACT_FIT = 1e-12
"""A residual sum of squares under this share of the whole is rounding, and leaves nothing to test against."""
MARKERS_PER_OUTCOME = 2
"""In a thinner block, sorting the samples for each outcome would cost more than the screen saves."""


class Tests(NamedTuple):
    planes: Words
    rows: Margins
    columns: Margins
    data: Summands
    matrix: Floats
    effects: Floats
    first: int
    """The place of the first of the outcomes in `data`."""
    inflation: float


def is_screened(block: Block, outcomes: int) -> bool:
    return block.thickness > MARKERS_PER_OUTCOME * outcomes


def scan_means(
    planes: Words,
    outcomes: Floats,
    covariates: Floats,
    block: Block,
    models: ComparedModels,
    linkage: Linkage,
    records: Records,
    inflation: float,
    weights: Floats | None,
) -> None:
    """The covariates are centred and uncorrelated, with a variance of 1. Each F is divided by `inflation`."""
    size, width = covariates.shape
    residuals = outcomes - outcomes.mean(axis=1, keepdims=True)
    residuals -= residuals @ covariates @ covariates.T / size
    weights = np.ones(size) if weights is None else weights
    screened = is_screened(block, len(outcomes))
    for first, own in enumerate(residuals[:, None] if screened else residuals[None]):
        data = summands(planes, weights, covariates, own)
        room = np.empty((width + 9, width + 9)), np.empty((2, width + 9, len(own)))
        of_rows = margins(block.rows, data)
        if screened:
            of_columns = margins(block.columns, data)
            screen = screen_of_means(
                planes, own[0], weights, covariates, linkage.loadings, block, models, inflation
            )
            _test_screened(
                screen,
                Tests(planes, of_rows, of_columns, data, *room, first, inflation),
                models,
                linkage,
                records,
            )
        for tile in () if screened else block.tiles():
            _test_all(
                Tests(planes, of_rows, margins(tile, data), data, *room, first, inflation),
                models,
                linkage,
                records,
            )


@inner
def _test_screened(
    screen: Screen, tests: Tests, models: ComparedModels, linkage: Linkage, records: Records
) -> None:
    while advance(screen, records, tests.first):
        _test(screen.cursor[ONE], screen.cursor[OTHER], tests, models, linkage, records)


@inner
def _test_all(tests: Tests, models: ComparedModels, linkage: Linkage, records: Records) -> None:
    rows, columns = tests.rows, tests.columns
    for a in range(rows.first, rows.first + len(rows.sums)):
        for b in range(max(a + 1, columns.first), columns.first + len(columns.sums)):
            _test(a, b, tests, models, linkage, records)


@inner
def _test(a: int, b: int, tests: Tests, models: ComparedModels, linkage: Linkage, records: Records) -> None:
    planes, rows, columns, data, matrix, effects, first, inflation = tests
    plain, beyond, width = effects[0], effects[1], len(data.products)
    terms = width + models.reduced, width + len(models.basis)
    linked_terms = width + linkage.models.reduced, width + len(linkage.models.basis)
    squares, whole_squares = data.squares[1 + width :], data.whole_squares[1 + width :]
    sum_pair(planes, a, b, rows, columns, data)
    df, residual_df = _fit(matrix, models, data, plain)
    if df == 0 or residual_df == 0:
        records.untestable[0] += 1
        return
    examined, left_df, left_residual_df = False, UNLINKED, 0.0
    for outcome in range(len(squares)):
        gain, rest = _split(plain, outcome, terms, squares[outcome])
        if rest <= EXACT_FIT * whole_squares[outcome]:
            records.untestable[0] += 1
            continue
        # F's p-value is at least that of this χ², as the ratio of their densities shows.
        if not could_matter(
            records, first + outcome, a, b, df, (residual_df + df / 2) * gain / (rest * inflation)
        ):
            continue
        if not examined:
            examined, left_df = True, linked_df(planes, a, b, linkage)
            if left_df > 0:
                left_df, left_residual_df = _fit(matrix, linkage.models, data, beyond)
        statistic = gain / df / (inflation * rest / residual_df)
        score = f_score(statistic, df, residual_df) if left_df else 0.0
        if left_df > 0:
            gain, rest = _split(beyond, outcome, linked_terms, squares[outcome])
            left = gain / left_df / (inflation * rest / left_residual_df)
            score = min(score, f_score(left, left_df, left_residual_df))
        keep(records, first + outcome, a, b, score, statistic, df, residual_df)


@inner
def _fit(matrix: Floats, models: ComparedModels, data: Summands, effects: Floats) -> tuple[int, float]:
    """Fills in the effects, and gives the test's d.f. and the residual d.f."""
    reduced, full = len(data.products) + models.reduced, len(data.products) + len(models.basis)
    assemble(matrix, data.products, data.cells, models.basis)
    factor(matrix, full, RANK_TOLERANCE * len(data.values))
    _orthogonal_effects(matrix, models.basis, data, effects)
    return rank(matrix, full) - rank(matrix, reduced), data.squares[0] - rank(matrix, full)


@inner
def _split(effects: Floats, outcome: int, terms: tuple[int, int], squares: float) -> tuple[float, float]:
    """The tested sum of squares and the residual one. `terms` counts those of the reduced and the full model."""
    gain = 0.0
    for term in range(terms[0]):
        squares -= effects[term, outcome] ** 2
    for term in range(terms[0], terms[1]):
        gain += effects[term, outcome] ** 2
    return gain, squares - gain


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
