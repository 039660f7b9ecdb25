"""The occupied cells, and the covariates in a form that keeps every rank a matter of cells alone."""

from dataclasses import dataclass

import numpy as np

from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.effects import spans
from twolocus.engine.effects.interaction.inputs import Observations
from twolocus.engine.errors import NoAnswerError

LARGEST_VALUE = 1e60


@dataclass(frozen=True)
class Layout:
    shape: tuple[int, int]
    a: Ints
    b: Ints
    """Each occupied cell's genotypes."""
    counts: Floats
    cell_of_row: Ints
    varying: Floats
    """Rows by those combinations of the covariates that vary within cells, where they are uncorrelated."""
    confounded: Floats
    """Cells by the other combinations, which the genotypes determine. Every model includes them."""
    to_covariates: Floats
    """From the slopes of the confounded and then the varying combinations to those of the covariates."""

    @classmethod
    def of(cls, data: Observations) -> "Layout":
        _check(data)
        shape = len(data.a.labels), len(data.b.labels)
        flat = data.a.codes.astype(np.int64) * shape[1] + data.b.codes
        counts = np.bincount(flat, data.totals).astype(np.float64)
        occupied = np.flatnonzero(counts)
        # A row with a total of 0 adds nothing to any sum, so it may point to any cell.
        cell_of_row = np.maximum(np.cumsum(counts > 0) - 1, 0)[flat]
        covariates = np.empty((len(flat), 0)) if data.covariates is None else data.covariates
        parts = _split_covariates(covariates, cell_of_row, counts[occupied])
        return cls(shape, occupied // shape[1], occupied % shape[1], counts[occupied], cell_of_row, *parts)

    @property
    def reference(self) -> int:
        """The commonest cell."""
        return int(self.counts.argmax())

    def sums(self, values: Floats) -> Floats:
        return np.bincount(self.cell_of_row, values).astype(np.float64)

    def table(self, values: Floats, empty: float = 0.0) -> Floats:
        table = np.full(self.shape, empty)
        table[self.a, self.b] = values
        return table

    def span(self, *columns: Floats) -> Floats:
        return spans.span(np.column_stack([np.ones(len(self.a)), *columns, self.confounded]))


def _check(data: Observations) -> None:
    """Refuse, at little cost, data that no test can be made of."""
    counted = slice(None) if data.totals is None else data.totals > 0
    values = data.values[counted]
    if not len(values):
        raise NoAnswerError("There are no samples to analyse.")
    if data.binary:
        if values.sum() in (0, len(values) if data.totals is None else data.totals.sum()):
            raise NoAnswerError(
                "The samples are all affected or all unaffected, so there is nothing to test."
            )
        return
    spread = np.zeros(1) if data.sds is None else data.sds[counted]
    if max(np.abs(values).max(), spread.max()) > LARGEST_VALUE:
        raise NoAnswerError(f"The trait exceeds {LARGEST_VALUE:g} in size. Give it in larger units.")
    if max(np.ptp(values), spread.max()) < 1 / LARGEST_VALUE:
        raise NoAnswerError("Every sample has the same trait value, so there is nothing to test.")


def _split_covariates(covariates: Floats, cell_of_row: Ints, counts: Floats) -> tuple[Floats, Floats, Floats]:
    size, width = covariates.shape
    standard, cell_means, units = np.zeros((width, size)), np.zeros((width, len(counts))), np.ones(width)
    for index, column in enumerate(standard):
        column[:] = covariates[:, index]
        column -= column[0]
        if largest := np.abs(column).max():
            column /= largest
            column -= column.mean()
            sd = np.sqrt(column @ column / size)
            column /= sd
            units[index] = largest * sd
            cell_means[index] = np.bincount(cell_of_row, column) / counts
    within = (standard @ standard.T - (cell_means * counts) @ cell_means.T) / size
    variances, directions = np.linalg.eigh(within)
    flat = variances < 1e-11

    confounded = cell_means.T @ directions[:, flat]
    confounded[:, np.abs(confounded).max(axis=0) < 1e-5] = 0.0
    varying = directions[:, ~flat].T @ standard
    sizes = np.array([np.abs(column).max() for column in varying])
    varying /= sizes[:, None]
    to_covariates = np.hstack([directions[:, flat], directions[:, ~flat] / sizes]) / units[:, None]
    return np.ascontiguousarray(varying.T), confounded, to_covariates
