"""Kernels on cells, the sufficient statistics that both methods work on.

Cells are *standardised* when all N values together have mean 0 and variance 1. *Tables* are a stack of cells.
"""

import math

import numpy as np

from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.cells import MEAN, SIZE, SQUARES
from twolocus.engine.compiled import kernel


@kernel
def adjusted_cells(
    values: Floats, edges: Ints, within: Floats, between: Floats, weights: Floats, cells: Floats
) -> None:
    """Fill the cells from values in group order, less what the covariates explain within groups.

    `within` holds the covariates' orthonormal deviations from their group means, and `between` those means.
    """
    slopes, adjusted = np.zeros(within.shape[1]), values.copy() if within.size else values
    for i in range(len(values)):
        for c in range(len(slopes)):
            slopes[c] += within[i, c] * values[i]
    for g in range(len(edges) - 1):
        total = weight = squares = 0.0
        for i in range(edges[g], edges[g + 1]):
            for c in range(len(slopes)):
                adjusted[i] -= within[i, c] * slopes[c]
            total += weights[i] * adjusted[i]
            weight += weights[i]
        mean = total / weight
        for i in range(edges[g], edges[g + 1]):
            squares += weights[i] * (adjusted[i] - mean) ** 2
        for c in range(len(slopes)):
            mean -= between[g, c] * slopes[c]
        cells[SIZE, g], cells[MEAN, g], cells[SQUARES, g] = edges[g + 1] - edges[g], mean, squares


@kernel
def standardise(cells: Floats) -> bool:
    """Shift and scale the cells in place to mean 0 and variance 1. False if their values are all equal."""
    samples = total = squares = 0.0
    for g in range(cells.shape[1]):
        samples += cells[SIZE, g]
        total += cells[SIZE, g] * cells[MEAN, g]
    for g in range(cells.shape[1]):
        cells[MEAN, g] -= total / samples
        squares += cells[SQUARES, g] + cells[SIZE, g] * cells[MEAN, g] ** 2
    variance = squares / samples
    for g in range(cells.shape[1]):
        cells[MEAN, g] /= math.sqrt(variance)
        cells[SQUARES, g] /= variance
    return variance > 0


@kernel
def falling_order(values: Floats) -> Ints:
    """An insertion sort: the lists are short, and numba takes seconds to compile its `argsort`."""
    order = np.empty(len(values), np.int64)
    for index in range(len(values)):
        place = index
        while place > 0 and values[order[place - 1]] < values[index]:
            order[place] = order[place - 1]
            place -= 1
        order[place] = index
    return order


def variance_explained(cells: Floats) -> float:
    between = cells[SIZE] @ (cells[MEAN] - np.average(cells[MEAN], weights=cells[SIZE])) ** 2
    return float(between / (between + cells[SQUARES].sum()))
