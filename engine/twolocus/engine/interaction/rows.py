"""Samples reduced to one independent row for each parameter, after which no fit costs more as the sample grows.

Without relatives, a row is a cell's mean, or a covariate's slope within cells, times the root of its information.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from twolocus.engine import spans
from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.cells import summarise
from twolocus.engine.interaction.design import CellLayout, Hypothesis
from twolocus.engine.mixed import Correlation
from twolocus.engine.models.own_variances import moderated


@dataclass(frozen=True)
class LinearRows:
    design: Floats
    """Rows by parameters: each cell's mean, less `centre`, and then each covariate's slope."""
    values: Floats
    centre: float
    cell_count: int
    sizes: Floats
    """How many independent samples each row in effect rests on."""
    squares: Floats
    dfs: Floats
    """Their residual sum of squares, and its d.f."""
    pooled_squares: float
    pooled_df: float
    errors: Floats = field(default_factory=lambda: np.empty(0))
    """The residuals, each in units of its cell's SD. Summaries have none."""

    @classmethod
    def of_summaries(
        cls, layout: CellLayout, means: Floats, sizes: Floats, squares: Floats | None
    ) -> "LinearRows":
        centre = float(np.average(means, weights=sizes))
        counts, means, squares = summarise(layout.cell_of_row, means - centre, sizes, squares)
        root, dfs = np.sqrt(counts), counts - 1
        return cls(
            np.diag(root), root * means, centre, len(counts), counts, squares, dfs, squares.sum(), dfs.sum()
        )

    @property
    def varies(self) -> bool:
        return self.pooled_df > 0.5 and self.pooled_squares > self.rounding

    @property
    def rounding(self) -> float:
        """The sum of squares that rounding alone may leave."""
        return float(1e-26 * (self.values @ self.values + self.pooled_df * self.centre**2))

    def variances(self) -> Floats:
        return moderated(self.squares, self.dfs, self.pooled_squares / self.pooled_df)

    def residual_variance(self, basis: Floats) -> tuple[float | None, int]:
        """The mean square of a model, unless it fits exactly, and its d.f."""
        squares = self.pooled_squares + self._lack_of_fit(basis)
        df = round(self.pooled_df) + basis.shape[0] - basis.shape[1]
        return (float(squares / df) if df and squares > self.rounding else None), df

    def gain(self, hypothesis: Hypothesis) -> float:
        return max(self._lack_of_fit(hypothesis.reduced) - self._lack_of_fit(hypothesis.full), 0.0)

    def contrasts(self, hypothesis: Hypothesis) -> Floats:
        """An orthonormal basis of the directions that the hypothesis tests."""
        reduced, full = self.span(hypothesis.reduced), self.span(hypothesis.full)
        rotation = np.linalg.qr(full.T @ reduced, mode="complete")[0]
        return np.asarray(full @ rotation[:, reduced.shape[1] :])

    def span(self, basis: Floats) -> Floats:
        if (key := basis.tobytes()) not in self._spans:
            self._spans[key] = np.linalg.qr(self.design @ self._free(basis))[0]
        return self._spans[key]

    @cached_property
    def _spans(self) -> dict[bytes, Floats]:
        return {}

    def solve(self, basis: Floats) -> tuple[Floats, Floats]:
        """The parameters of a model, and each row's influence on them."""
        influence = self._free(basis) @ np.linalg.pinv(self.design @ self._free(basis), rcond=1e-11)
        parameters = influence @ self.values
        parameters[: self.cell_count] += self.centre
        return parameters, influence

    def _free(self, basis: Floats) -> Floats:
        return spans.with_free_columns(basis, self.design.shape[1] - self.cell_count)

    def _lack_of_fit(self, basis: Floats) -> float:
        if basis.shape[1] == len(basis):
            return 0.0
        span = self.span(basis)
        return float(((self.values - span @ (self.values @ span)) ** 2).sum())


class Reduction:
    """The way from any trait of some samples to its rows."""

    def __init__(
        self,
        layout: CellLayout,
        correlation: Correlation,
        units: Ints | None = None,
        weights: Floats | None = None,
    ) -> None:
        """The samples of one of the `units` count as one when variances are estimated."""
        size, self._layout, self._correlation = len(layout.cell_of_row), layout, correlation
        self._root = np.ones(size) if weights is None else np.sqrt(weights)
        self._units = None if units is None or units.max() + 1 == size else _indicators(units)
        self._bases: list[Any] = []
        if correlation or weights is not None or layout.blend is not None:
            cells, covariates = np.split(self._whiten(layout.design()), [len(layout.counts)], axis=1)
            # A genotype's mean and its slope are uncorrelated whatever the spread, which its two cells are not.
            of_genotypes = cells @ (layout.a[:, None] == np.unique(layout.a))
            for columns in [cells] if layout.blend is None else [of_genotypes, cells[:, layout.b == 1]]:
                self._extend(columns)
        else:
            cells, covariates = _indicators(layout.cell_of_row).T, layout.covariates.varying
            self._bases.append(cells @ sparse.diags_array(layout.counts**-0.5))
        self._extend(covariates)
        self._design = np.vstack([np.hstack([_dense(q.T @ cells), q.T @ covariates]) for q in self._bases])

        self._unit_sizes = self._by_unit(np.ones(size))
        taken = sum((self._by_unit(basis) ** 2).sum(axis=1) for basis in self._bases) / self._unit_sizes
        self._freedom = np.maximum(1 - taken, 0)
        shares = [self._by_unit(basis**2) for basis in self._bases]
        self._sizes = 1 / np.concatenate([(each**2).sum(axis=0) for each in shares]).clip(1e-12)
        self._dfs = self._sizes * np.concatenate([each.T @ self._freedom for each in shares])

    def rows(self, trait: Floats) -> LinearRows:
        centre = float(np.average(trait, weights=self._root**2))
        residuals, values = self._whiten(trait - centre), []
        for basis in self._bases:
            values.append(basis.T @ residuals)
            residuals = residuals - basis @ values[-1]
        sums = (self._by_unit(basis * residuals[:, None]) for basis in self._bases)
        squares = self._sizes * np.concatenate([(each**2).sum(axis=0) for each in sums])
        of_units = self._by_unit(residuals) / np.sqrt(self._unit_sizes)
        pooled = float(of_units @ of_units), float(self._freedom.sum())
        arguments = self._sizes, squares, self._dfs, *pooled, self._standardised(of_units)
        return LinearRows(self._design, np.concatenate(values), centre, len(self._layout.counts), *arguments)

    def _standardised(self, of_units: Floats) -> Floats:
        cells = np.rint(self._by_unit(self._layout.cell_of_row) / self._unit_sizes).astype(np.int64)
        squares, dfs = (np.bincount(cells, each).astype(np.float64) for each in (of_units**2, self._freedom))
        variances = moderated(squares, dfs, squares.sum() / max(dfs.sum(), 1))
        usable = (self._freedom > 0.4) & (variances[cells] > 0)
        return np.asarray(of_units[usable] / np.sqrt((variances[cells] * self._freedom)[usable]))

    def _whiten(self, columns: Floats) -> Floats:
        return self._correlation.whiten((self._root * columns.T).T)

    def _extend(self, columns: Floats) -> None:
        """By the orthonormal columns that are most like these, once the earlier ones are taken out (Löwdin)."""
        for basis in self._bases:
            columns = columns - basis @ (basis.T @ columns)
        lengths = np.sqrt(np.einsum("ij,ij->j", columns, columns)).clip(1e-150)
        amounts, directions = np.linalg.eigh(columns.T @ columns / np.outer(lengths, lengths))
        kept = amounts > 1e-12
        turned = (directions[:, kept] / np.sqrt(amounts[kept])) @ directions[:, kept].T
        self._bases.append(columns @ (turned / lengths[:, None]))

    def _by_unit(self, values: Any) -> Any:
        return values if self._units is None else self._units @ values


def _indicators(groups: Ints) -> Any:
    """Groups by samples."""
    return sparse.csc_array((np.ones(len(groups)), groups, np.arange(len(groups) + 1)))


def _dense(matrix: Any) -> Floats:
    return np.asarray(matrix if isinstance(matrix, np.ndarray) else matrix.toarray())
