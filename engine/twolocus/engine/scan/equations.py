"""The normal equations of one pair. The unknowns are the covariates' slopes, and then a model's terms."""

import math

from twolocus.engine.arrays import Floats
from twolocus.engine.compiled import inner

RANK_TOLERANCE = 1e-10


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
def factor(matrix: Floats, size: int, negligible: float) -> None:
    """Cholesky's factor in place, with its diagonal inverted. A column that adds nothing new gets zeros."""
    for row in range(size):
        for column in range(row + 1):
            left = matrix[row, column]
            for earlier in range(column):
                left -= matrix[row, earlier] * matrix[column, earlier]
            if column < row:
                matrix[row, column] = left * matrix[column, column]
            else:
                matrix[row, row] = 1 / math.sqrt(left) if left > negligible else 0.0


@inner
def rank(factored: Floats, size: int) -> int:
    """That of the first `size` columns."""
    count = 0
    for row in range(size):
        count += factored[row, row] > 0
    return count


@inner
def solve(factored: Floats, size: int, vector: Floats) -> tuple[float, float]:
    """Solve in place. Returns the sum of squares explained, and the most by which an equation is left unmet."""
    explained = unmet = 0.0
    for row in range(size):
        left = vector[row]
        for column in range(row):
            left -= factored[row, column] * vector[column]
        if factored[row, row] == 0:
            unmet = max(unmet, abs(left))
        vector[row] = left * factored[row, row]
        explained += vector[row] * vector[row]
    for row in range(size - 1, -1, -1):
        vector[row] *= factored[row, row]
        for column in range(row):
            vector[column] -= factored[row, column] * vector[row]
    return explained, unmet


@inner
def newton_step(
    factored: Floats, basis: Floats, width: int, cells: Floats, step: Floats, shifts: Floats
) -> float:
    """The gain in deviance that the quadratic model promises, with each cell's move in `shifts`.

    The last column of `cells` holds their scores. `step` starts with the covariates' scores, and ends with
    the moves of their slopes in that place.
    """
    for term in range(len(basis)):
        step[width + term] = 0.0
        for cell in range(9):
            step[width + term] += basis[term, cell] * cells[cell, 1 + width]
    gain = solve(factored, width + len(basis), step)[0]
    for cell in range(9):
        shifts[cell] = 0.0
        for term in range(len(basis)):
            shifts[cell] += basis[term, cell] * step[width + term]
    return gain
