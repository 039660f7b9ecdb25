"""Small symmetric systems inside kernels, by Cholesky's method on the lower triangle."""

import math

from twolocus.engine.arrays import Floats
from twolocus.engine.compiled import inner


@inner
def factor(matrix: Floats, size: int, negligible: float, floored: bool = False) -> bool:
    """The factor in place, with its diagonal inverted. False if a pivot is negative beyond rounding.

    A column whose pivot is negligible adds nothing new, and gets zeros. If `floored`, it gets the least pivot
    instead, so that a direction which separation has drained of information still takes a finite step.
    """
    definite = True
    for row in range(size):
        first, pivot = 0, matrix[row, row]
        least = negligible + 1e-13 * pivot
        # The rows of a saturated model begin with hundreds of zeros, which the factor keeps.
        while first < row and matrix[row, first] == 0:
            first += 1
        for column in range(first, row):
            left = matrix[row, column]
            for earlier in range(first, column):
                left -= matrix[row, earlier] * matrix[column, earlier]
            matrix[row, column] = left * matrix[column, column]
            pivot -= matrix[row, column] * matrix[row, column]
        definite &= pivot >= -1e-9 * abs(matrix[row, row])
        matrix[row, row] = 1 / math.sqrt(max(pivot, least)) if floored or pivot > least else 0.0
    return definite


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
