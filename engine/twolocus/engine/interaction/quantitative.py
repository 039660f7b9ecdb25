"""F tests of a quantitative trait, and what stands in for them where the cells' variances may differ.

The samples are reduced once to independent weighted rows: each cell's mean, and each covariate's slope within
cells. After that no fit and no replicate costs more as the sample grows.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, special

from twolocus.engine import spans
from twolocus.engine.arrays import Floats
from twolocus.engine.cells import summarise
from twolocus.engine.data.loading import Observations
from twolocus.engine.interaction.design import CellLayout, Hypothesis
from twolocus.engine.interaction.estimates import Fitted
from twolocus.engine.interaction.result import EffectTest

FEWEST_SAMPLES = 30
"""A cell is rare if it has fewer samples than this for each d.f. of the test that rests on it."""

FEARED_VARIANCE = 9
"""That share is reckoned as if the cell had this many times the variance of the rest, as a rare one may."""

ENOUGH_IF_SYMMETRIC = 10
PER_SQUARED_SKEWNESS = 25
"""But no cell is rare that has the first of these, and the second for the errors' skew (Cochran's rule)."""

WORST_LEVEL = 0.055
"""F is given up when the cells' variances would take its level of 0.05 past this."""

PRIOR_DF = 1.0
"""The weight of the pooled variance in each cell's own."""

CAUTION = 4.0
"""A cell of n samples is simulated with 1 + CAUTION / n times its variance. Chosen by simulation."""

LARGEST_DRAWN_CELL = 100
"""The mean of a larger cell is as good as normal, and is drawn as such."""

RESIDUAL_POOL = range(20, 20_000)


@dataclass(frozen=True)
class QuantitativeTrait:
    weights: Floats
    values: Floats
    """Each cell's mean, less `centre`, and then each covariate's slope."""
    centre: float
    covariate_means: Floats
    """Cells by covariates."""
    squares: Floats
    dfs: Floats
    """Each cell's residual sum of squares and its d.f."""
    residuals: Floats
    """Standardised. Empty for summaries and tiny samples, whose errors are taken as normal."""

    @classmethod
    def of(cls, data: Observations, layout: CellLayout) -> "QuantitativeTrait":
        counts, cells = layout.counts, layout.cell_of_row
        centre = float(np.average(data.values, weights=data.sizes))
        _, means, squares = summarise(cells, data.values - centre, data.sizes, data.squares)
        deviations = data.values - centre - means[cells]

        width = layout.covariates.varying.shape[1]
        covariate_means, sizes, slopes = np.empty((len(counts), width)), np.empty(width), np.empty(width)
        dfs = counts - 1
        for index, covariate in enumerate(layout.covariates.varying.T):
            covariate_means[:, index] = layout.sums(covariate) / counts
            within = covariate - covariate_means[cells, index]
            sizes[index] = within @ within
            slopes[index] = within @ deviations / sizes[index]
            deviations -= slopes[index] * within
            dfs -= layout.sums(within**2) / sizes[index]

        if width:
            squares = layout.sums(deviations**2)
        rows = np.concatenate([counts, sizes]), np.concatenate([means, slopes])
        trait = cls(*rows, centre, covariate_means, squares, np.maximum(dfs, 0), np.empty(0))
        if data.sizes is not None or not trait.varies_within_cells:
            return trait
        spreads = np.sqrt(trait.variances()[: len(counts)] * trait.dfs / counts)
        usable = np.flatnonzero(trait.dfs[cells] > 0.5)
        if len(usable) < RESIDUAL_POOL.start:
            return trait
        # Sorting makes the pool, and so the p-value, independent of the order of the samples.
        pool = np.sort(deviations[usable] / spreads[cells[usable]])
        stride = -(-len(pool) // RESIDUAL_POOL.stop)
        pool = pool[stride // 2 :: stride]
        return replace(trait, residuals=(pool - pool.mean()) / (pool.std() or 1.0))

    @property
    def varies_within_cells(self) -> bool:
        return bool(self.dfs.sum() > 0.5 and self.squares.sum() > self._rounding)

    def variances(self) -> Floats:
        """Of one observation in each row: a cell's own, drawn a little towards the pooled one."""
        return self._moderated(self.squares)

    def residual_variance(self, basis: Floats) -> tuple[float | None, int]:
        """The mean square of a model, unless it fits exactly, and its d.f."""
        squares = self.squares.sum() + self._lack_of_fit(basis)
        df = round(self.dfs.sum()) + basis.shape[0] - basis.shape[1]
        return (float(squares / df) if df and squares > self._rounding else None), df

    def compare(self, hypothesis: Hypothesis) -> EffectTest:
        variance, residual_df = self.residual_variance(hypothesis.full)
        if hypothesis.df == 0 or variance is None:
            return EffectTest(name=hypothesis.name, df=hypothesis.df)
        statistic = self._gain(hypothesis) / hypothesis.df / variance
        test = EffectTest.asymptotic(hypothesis.name, hypothesis.df, statistic, residual_df)
        if (wald := self.resampled_statistic(hypothesis)) is None:
            return test
        test.statistic_robust = wald / hypothesis.df
        if self._unequal_variances_matter(hypothesis):
            test.p_value, test.p_value_method = self._welch_p_value(hypothesis, wald), "welch"
        return test

    def needs_resampling(self, hypothesis: Hypothesis) -> bool:
        """Whether the test leans on a cell so rare that its variance and its tails cannot be checked."""
        shares = np.diag(self._projection(hypothesis))[: len(self.dfs)]
        shares = FEARED_VARIANCE * shares / (1 + (FEARED_VARIANCE - 1) * shares)
        skewness = (self.residuals**3).mean() if len(self.residuals) else 0.0
        enough = np.minimum(FEWEST_SAMPLES * shares, ENOUGH_IF_SYMMETRIC + PER_SQUARED_SKEWNESS * skewness**2)
        return self.varies_within_cells and bool((self.dfs + 1 < enough).any())

    def _unequal_variances_matter(self, hypothesis: Hypothesis) -> bool:
        """Judged by Satterthwaite's approximation to F's numerator, at the cells' own variances."""
        variances = self.variances() * self.dfs.sum() / self.squares.sum()
        form = self._projection(hypothesis) * variances
        first, second = np.trace(form), (form * form.T).sum()
        level = special.chdtrc(first**2 / second, special.chdtri(hypothesis.df, 0.05) * first / second)
        return bool(level > WORST_LEVEL)

    def resampled_statistic(self, hypothesis: Hypothesis) -> float | None:
        """Wald's statistic for the very contrasts that F tests, with each cell's own variance.

        Refitting both models with those variances as weights will not do: unless the full model is saturated,
        the weights would change which contrasts are tested.
        """
        if not self.varies_within_cells:
            return None
        scaled = np.sqrt(self.weights) * self.values
        return float(self._wald(hypothesis, self.variances()[None], scaled[None])[0])

    def _welch_p_value(self, hypothesis: Hypothesis, wald: float) -> float:
        """Welch's test, in the general form of Johansen (1980)."""
        shares = spans.leverages(self._contrasts(hypothesis), self.variances())[: len(self.dfs)]
        noise, df = (shares**2 / (self.dfs + PRIOR_DF)).sum(), hypothesis.df
        statistic = wald / (df + 2 * noise - 6 * noise / (df + 2))
        return float(special.fdtrc(df, df * (df + 2) / (3 * max(noise, 1e-12)), statistic))

    def null(self, hypothesis: Hypothesis) -> Floats:
        """The variances to simulate from.

        A rare cell's variance is underestimated more often than not, and just then the test would reject
        too readily. So variances are taken about the reduced model, and raised where the cell is small.
        """
        design, count = self._design(hypothesis.reduced), len(self.dfs)
        misfit = spans.residuals(design, self.weights, self.values)[:count] ** 2
        freedom = 1 - spans.leverages(design, self.weights)[:count]
        variances = self.variances()
        # The trace of the cell's moderated variance settles a cell that the model fits whatever its mean.
        of_cells = (self.squares + misfit + 1e-3 * variances[:count]) / (self.dfs + freedom + 1e-3)
        variances[:count] = of_cells * (1 + CAUTION / (self.dfs + 1))
        return variances

    def simulate(
        self, hypothesis: Hypothesis, null: Floats, random: np.random.Generator, count: int
    ) -> Floats:
        """`resampled_statistic` of data sets in which the reduced model holds."""
        cells = len(self.dfs)
        sizes = np.rint(self.dfs).astype(np.int64) + 1
        errors = random.standard_normal((count, len(null)))
        squares = 2 * random.standard_gamma(self.dfs / 2, (count, cells))
        for cell in np.flatnonzero(sizes <= LARGEST_DRAWN_CELL) if len(self.residuals) else ():
            drawn = random.choice(self.residuals, (count, sizes[cell]))
            errors[:, cell] = drawn.mean(axis=1) * np.sqrt(sizes[cell])
            if sizes[cell] > 1:
                squares[:, cell] = drawn.var(axis=1, ddof=1) * self.dfs[cell]

        return self._wald(hypothesis, self._moderated(squares * null[:cells]), errors * np.sqrt(null))

    def fitted(self, basis: Floats) -> Fitted:
        root = np.sqrt(self.weights)
        free = linalg.block_diag(basis, np.eye(self.covariate_means.shape[1]))
        influence = free @ np.linalg.pinv(root[:, None] * self._design(basis))
        parameters = influence @ (root * self.values)
        parameters[: len(basis)] += self.centre
        variance, df = self.residual_variance(basis)
        return Fitted(
            parameters,
            None if variance is None else variance * influence @ influence.T,
            unbounded=np.empty((len(parameters), 0)),
            on_boundary=np.zeros(len(parameters), dtype=np.bool_),
            residual_df=df,
            robust_covariance=influence * self.variances() @ influence.T
            if self.varies_within_cells
            else None,
        )

    @property
    def _rounding(self) -> float:
        """The sum of squares that rounding alone may leave."""
        return float(1e-26 * (self.weights @ self.values**2 + self.dfs.sum() * self.centre**2))

    def _moderated(self, squares: Floats) -> Floats:
        pooled = np.maximum(squares.sum(axis=-1, keepdims=True), self._rounding) / self.dfs.sum()
        of_cells = (squares + PRIOR_DF * pooled) / (self.dfs + PRIOR_DF)
        return np.concatenate([of_cells, pooled.repeat(self.covariate_means.shape[1], axis=-1)], axis=-1)

    def _design(self, basis: Floats) -> Floats:
        design: Floats = linalg.block_diag(basis, np.eye(self.covariate_means.shape[1]))
        design[: len(basis), basis.shape[1] :] = self.covariate_means
        return design

    def _lack_of_fit(self, basis: Floats) -> float:
        return spans.lack_of_fit(self._design(basis), self.weights, self.values)

    def _gain(self, hypothesis: Hypothesis) -> float:
        return max(self._lack_of_fit(hypothesis.reduced) - self._lack_of_fit(hypothesis.full), 0.0)

    def _span(self, basis: Floats) -> Floats:
        return spans.weighted_span(self._design(basis), self.weights)

    def _projection(self, hypothesis: Hypothesis) -> Floats:
        """Onto the directions that the hypothesis tests."""
        reduced, full = self._span(hypothesis.reduced), self._span(hypothesis.full)
        return full @ full.T - reduced @ reduced.T

    def _contrasts(self, hypothesis: Hypothesis) -> Floats:
        """An orthonormal basis of those directions."""
        reduced, full = self._span(hypothesis.reduced), self._span(hypothesis.full)
        rotation = np.linalg.qr(full.T @ reduced, mode="complete")[0]
        return np.asarray(full @ rotation[:, reduced.shape[1] :])

    def _wald(self, hypothesis: Hypothesis, variances: Floats, rows: Floats) -> Floats:
        """For each replicate's variances, and its rows times the roots of their weights."""
        if hypothesis.full.shape[1] == len(hypothesis.full):
            # Against the saturated model it is the reduced one's misfit, which is a far smaller system.
            reduced = self._span(hypothesis.reduced)
            weighted = reduced.T / variances[:, None, :]
            fitted = np.linalg.solve(weighted @ reduced, weighted @ rows[..., None])[..., 0] @ reduced.T
            return np.asarray(((rows - fitted) ** 2 / variances).sum(axis=1))
        contrasts = self._contrasts(hypothesis)
        scores, covariances = rows @ contrasts, (contrasts.T * variances[:, None, :]) @ contrasts
        return np.asarray((scores * np.linalg.solve(covariances, scores[..., None])[..., 0]).sum(axis=1))
