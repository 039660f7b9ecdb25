"""Linear models as the spaces they span, so that degrees of freedom are ranks."""

import numpy as np

from twolocus.engine.arrays import Floats

RANK_TOLERANCE = 1e-9


def span(columns: Floats) -> Floats:
    """An orthonormal basis. That of a saturated model is the identity, which the fits take faster."""
    basis = range_of(columns)
    return np.eye(len(basis)) if basis.shape[1] == len(basis) else basis


def range_of(columns: Floats) -> Floats:
    vectors, lengths, _ = np.linalg.svd(columns / column_sizes(columns), full_matrices=False)
    return np.ascontiguousarray(vectors[:, lengths > RANK_TOLERANCE * lengths[0]])


def contains(columns: Floats, column: Floats) -> bool:
    basis = range_of(columns)
    return bool(np.linalg.norm(column - basis @ (column @ basis)) <= 1e-7 * np.linalg.norm(column))


def column_sizes(columns: Floats) -> Floats:
    sizes = np.abs(columns).max(axis=0)
    return np.where(sizes > 0, sizes, 1.0)


def leverages(basis: Floats, weights: Floats) -> Floats:
    """The diagonal of the hat matrix of weighted least squares."""
    return np.asarray((weighted_span(basis, weights) ** 2).sum(axis=1))


def weighted_span(basis: Floats, weights: Floats) -> Floats:
    return np.asarray(np.linalg.qr(np.sqrt(weights)[:, None] * basis)[0])


def residuals(basis: Floats, weights: Floats, values: Floats) -> Floats:
    """Those of weighted least squares, each times the root of its weight."""
    if basis.shape[1] == len(basis):
        return np.zeros_like(values)
    directions, scaled = weighted_span(basis, weights), np.sqrt(weights) * values
    return scaled - directions @ (directions.T @ scaled)


def lack_of_fit(basis: Floats, weights: Floats, values: Floats) -> float:
    return float((residuals(basis, weights, values) ** 2).sum())


def with_free_columns(basis: Floats, count: int) -> Floats:
    """A model, extended by so many parameters that it does not constrain."""
    rows, rank = basis.shape
    extended = np.zeros((rows + count, rank + count))
    extended[:rows, :rank], extended[rows:, rank:] = basis, np.eye(count)
    return extended
