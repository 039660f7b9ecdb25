"""The two models that a test compares, and their normal equations for one pair.

Cell 3a + b has genotypes a and b. The unknowns are the covariates' slopes, and then a model's terms.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.cholesky import solve
from twolocus.engine.compiled import inner
from twolocus.engine.data.request import ScanTest

RANK_TOLERANCE = 1e-10


class ComparedModels(NamedTuple):
    basis: Floats
    """Terms by cells, for the full model."""
    reduced: int
    """The reduced model has this many of the first terms."""
    ranks: Ints
    dfs: Ints
    """The full model's rank and the test's d.f., by the occupied cells: cell c is bit c of the index."""


@cache
def models(test: ScanTest) -> ComparedModels:
    a, b = np.divmod(np.arange(9), 3)
    both = [np.ones(9), a == 1, a == 2, b == 1, b == 2]
    products = [a * b] if test == "additive_by_additive" else [x * y for x in both[1:3] for y in both[3:]]
    basis = np.array([*both, *products], dtype=np.float64)
    reduced = 1 if test == "overall" else len(both)
    seen = basis * (np.arange(512)[:, None, None] >> np.arange(9) & 1)
    ranks = np.linalg.matrix_rank(seen).astype(np.int64)
    return ComparedModels(basis, reduced, ranks, ranks - np.linalg.matrix_rank(seen[:, :reduced]))


@inner
def assemble(matrix: Floats, products: Floats, cells: Floats, basis: Floats) -> None:
    """The lower triangle, from the covariates' weighted `products` and each cell's sums of w and then of wz."""
    width = len(products)
    for row in range(width):
        for column in range(row + 1):
            matrix[row, column] = products[row, column]
    for term in range(len(basis)):
        for column in range(width + term + 1):
            matrix[width + term, column] = 0.0
        for cell in range(9):
            value = basis[term, cell]
            if value != 0:
                for column in range(width):
                    matrix[width + term, column] += value * cells[cell, 1 + column]
                for other in range(term + 1):
                    matrix[width + term, width + other] += value * cells[cell, 0] * basis[other, cell]


@inner
def newton_step(
    factored: Floats, basis: Floats, width: int, cells: Floats, step: Floats, shifts: Floats
) -> tuple[float, float]:
    """The gain in deviance that the quadratic model promises, and the score that it leaves unmet; with each cell's move in `shifts`.

    The last column of `cells` holds their scores. `step` starts with the covariates' scores, and ends with
    the moves of their slopes in that place.
    """
    for term in range(len(basis)):
        step[width + term] = 0.0
        for cell in range(9):
            step[width + term] += basis[term, cell] * cells[cell, 1 + width]
    gain, unmet = solve(factored, width + len(basis), step)
    for cell in range(9):
        shifts[cell] = 0.0
        for term in range(len(basis)):
            shifts[cell] += basis[term, cell] * step[width + term]
    return gain, unmet
