"""Covariates in a basis that parts what varies within genotypes from what the genotypes determine."""

from dataclasses import dataclass

import numpy as np

from twolocus.engine.arrays import Floats, Ints

FLAT = 1e-11
"""A combination of standardised covariates with less variance than this is constant but for rounding."""


@dataclass(frozen=True)
class CovariateBasis:
    varying: Floats
    """Rows by the combinations that vary within cells. They are centred, within ±1, and uncorrelated there."""
    confounded: Floats
    """Cells by the other combinations."""
    to_covariates: Floats
    """From the slopes of the confounded and then the varying combinations to those of the covariates."""
    first_dependent: int | None
    """The first covariate that follows from the cells and the covariates before it."""

    @classmethod
    def of(
        cls, covariates: Floats, cell_of_row: Ints, counts: Floats, weights: Floats | None = None
    ) -> "CovariateBasis":
        """`counts` are the cells' rows. `weights` only say where the covariates' average lies."""
        size, width = covariates.shape
        standard, cell_means, units = np.zeros((width, size)), np.zeros((width, len(counts))), np.ones(width)
        for index, column in enumerate(standard):
            column[:] = covariates[:, index]
            column -= column[0]
            if largest := np.abs(column).max():
                column /= largest
                column -= np.average(column, weights=weights)
                sd = np.sqrt(column @ column / size)
                column /= sd
                units[index] = largest * sd
                cell_means[index] = np.bincount(cell_of_row, column) / counts
        within = (standard @ standard.T - (cell_means * counts) @ cell_means.T) / size
        variances, directions = np.linalg.eigh(within)
        flat = variances < FLAT
        confounded = cell_means.T @ directions[:, flat]
        confounded[:, np.abs(confounded).max(axis=0) < 1e-5] = 0.0
        varying = directions[:, ~flat].T @ standard
        sizes = np.array([np.abs(column).max() for column in varying])
        varying /= sizes[:, None]
        to_covariates = np.hstack([directions[:, flat], directions[:, ~flat] / sizes]) / units[:, None]
        dependent = (k - 1 for k in range(1, width) if np.linalg.eigvalsh(within[:k, :k])[0] < FLAT)
        first_dependent = next(dependent, width - 1) if flat.any() else None
        return cls(np.ascontiguousarray(varying.T), confounded, to_covariates, first_dependent)
