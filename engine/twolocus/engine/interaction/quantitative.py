"""Tests of a quantitative trait: F where the errors look normal and alike, and else with each cell's own variance."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from twolocus.engine.arrays import Flags, Floats
from twolocus.engine.interaction.design import Hypothesis
from twolocus.engine.interaction.estimates import Fitted, RowNoise
from twolocus.engine.interaction.result import EffectTest
from twolocus.engine.interaction.rows import LinearRows
from twolocus.engine.models.own_variances import PRIOR_DF, CellErrors, Contrasts

LARGEST_DRAWN_CELL = 100
"""The mean of a larger cell is as good as normal, and is drawn as such."""

RESIDUAL_POOL = range(20, 20_000)
NOT_NORMAL = 0.01
"""The p-value of the errors' skewness and kurtosis below which F is given up."""


@dataclass(frozen=True)
class QuantitativeTrait:
    rows: LinearRows
    has_gradient: bool = False
    """The spread may then follow the exposure, which no comparison of cells would show."""

    def compare(self, hypothesis: Hypothesis) -> EffectTest:
        rows = self.rows
        variance, residual_df = rows.residual_variance(hypothesis.full)
        if hypothesis.df == 0 or variance is None:
            return EffectTest(name=hypothesis.name, df=hypothesis.df)
        statistic = rows.gain(hypothesis) / hypothesis.df / variance
        test = EffectTest.asymptotic(hypothesis.name, hypothesis.df, statistic, residual_df)
        if not rows.varies:
            return test
        contrasts, observed = self._contrasts(hypothesis), self._observed()
        misfits = contrasts.misfits(rows.values[None], rows.variances()[None])
        test.statistic_robust = float((misfits**2 / rows.variances()).sum()) / hypothesis.df
        own = observed.unsafe_to_pool(contrasts, rows.cell_count) | self.has_gradient | self._is_not_normal
        if own.any():
            test.p_value = float(special.chdtrc(hypothesis.df, observed.statistics(contrasts, own)[0]))
            test.p_value_method = "own_variances"
        return test

    def resampled_statistic(self, hypothesis: Hypothesis) -> float | None:
        if not self.rows.varies:
            return None
        return float(self._observed().statistics(self._contrasts(hypothesis), self._all_rows)[0])

    def null(self, hypothesis: Hypothesis) -> Floats:
        """The variances to simulate from."""
        return self.rows.variances()

    @property
    def residuals(self) -> Floats:
        """To draw errors from. Sorting makes them, and so the p-value, independent of the order of the samples."""
        if len(pool := np.sort(self.rows.errors)) < RESIDUAL_POOL.start:
            return pool[:0]
        stride = -(-len(pool) // RESIDUAL_POOL.stop)
        pool = pool[stride // 2 :: stride]
        return np.asarray((pool - pool.mean()) / (pool.std() or 1.0))

    def simulate(
        self, hypothesis: Hypothesis, null: Floats, random: np.random.Generator, count: int
    ) -> Floats:
        """`resampled_statistic` of data sets in which the reduced model holds."""
        rows, residuals, cells = self.rows, self.residuals, slice(self.rows.cell_count)
        sizes = np.rint(rows.dfs).astype(np.int64) + 1
        errors = random.standard_normal((count, len(null)))
        squares = 2 * random.standard_gamma(rows.dfs / 2, (count, len(null)))
        for cell in np.flatnonzero(sizes[cells] <= LARGEST_DRAWN_CELL) if len(residuals) else ():
            drawn = random.choice(residuals, (count, sizes[cell]))
            errors[:, cell] = drawn.mean(axis=1) * np.sqrt(sizes[cell])
            if sizes[cell] > 1:
                squares[:, cell] = drawn.var(axis=1, ddof=1) * rows.dfs[cell]
        squares *= null
        pooled = np.maximum(squares[:, cells].sum(axis=1), rows.rounding) / rows.dfs[cells].sum()
        replicates = self._errors(errors * np.sqrt(null), squares, pooled)
        return replicates.statistics(self._contrasts(hypothesis), self._all_rows)

    def fitted(self, basis: Floats) -> Fitted:
        rows = self.rows
        parameters, influence = rows.solve(basis)
        variance, df = rows.residual_variance(basis)
        if not rows.varies:
            covariance = None if variance is None else variance * influence @ influence.T
            return Fitted.regular(
                parameters, covariance, RowNoise(influence, np.ones(len(rows.dfs)), None, df)
            )
        variances = rows.variances()
        noise = RowNoise(influence, variances, np.maximum(rows.dfs, PRIOR_DF), df)
        return Fitted.regular(parameters, influence * variances @ influence.T, noise)

    @property
    def _all_rows(self) -> Flags:
        return np.ones((1, len(self.rows.values)), np.bool_)

    def _contrasts(self, hypothesis: Hypothesis) -> Contrasts:
        rows, saturated = self.rows, hypothesis.full.shape[1] == len(hypothesis.full)
        return Contrasts(rows.contrasts(hypothesis), rows.span(hypothesis.reduced) if saturated else None)

    def _observed(self) -> CellErrors:
        rows = self.rows
        return self._errors(
            rows.values[None], rows.squares[None], np.array([rows.pooled_squares / rows.pooled_df])
        )

    def _errors(self, values: Floats, squares: Floats, pooled: Floats) -> CellErrors:
        rows = self.rows
        # A slope weighs samples by either sign, so their skew cancels.
        is_mean = (np.arange(len(rows.sizes)) < rows.cell_count) & (not self.has_gradient)
        skews = is_mean * self._shape[0] / np.sqrt(rows.sizes) if self._is_not_normal else 0.0
        return CellErrors(values, squares, rows.dfs, pooled[:, None], rows.pooled_df, skews)

    @cached_property
    def _shape(self) -> tuple[float, float]:
        """The errors' skewness and excess kurtosis."""
        errors = self.rows.errors
        squares = errors * errors
        if len(errors) < RESIDUAL_POOL.start or not (variance := squares.mean()):
            return 0.0, 0.0
        return squares @ errors / len(errors) / variance**1.5, squares @ squares / len(
            errors
        ) / variance**2 - 3

    @cached_property
    def _is_not_normal(self) -> bool:
        """By Jarque and Bera's test. Light tails do F no harm."""
        skewness, kurtosis = self._shape
        statistic = len(self.rows.errors) * (skewness**2 / 6 + max(kurtosis, 0) ** 2 / 24)
        return bool(special.chdtrc(2, statistic) < NOT_NORMAL)
