"""Binary and censored traits of related samples, by a mixed model on the linearised likelihood.

Tests are score tests. Effects are those in the population, as in the plain model, and not within a family.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from twolocus.engine import spans
from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.interaction.binary import BinaryFits
from twolocus.engine.interaction.design import Hypothesis
from twolocus.engine.interaction.estimates import Fitted, RowNoise, Working
from twolocus.engine.interaction.likelihood import LikelihoodFits
from twolocus.engine.interaction.result import EffectTest
from twolocus.engine.interaction.rows import LinearRows, Reduction
from twolocus.engine.interaction.untyped_binary import UntypedBinaryFits
from twolocus.engine.mixed import Correlation


@dataclass(frozen=True)
class RelatedFits:
    independent: BinaryFits | LikelihoodFits
    values: Floats
    correlation: Correlation
    units: Ints

    def compare(self, hypothesis: Hypothesis) -> EffectTest:
        if hypothesis.df == 0:
            return EffectTest(name=hypothesis.name, df=0)
        working = self.independent.working(hypothesis.reduced, self.values)
        rows, dispersion = self._rows(working, hypothesis.reduced)
        contrasts = rows.contrasts(hypothesis)
        misfits = contrasts @ (rows.values @ contrasts) / np.sqrt(dispersion)
        statistic = min(float(misfits @ misfits), self._deviance(working, rows, misfits))
        return EffectTest.asymptotic(hypothesis.name, hypothesis.df, statistic)

    def fitted(self, basis: Floats) -> Fitted:
        """One step from the fit of independent samples, which is already consistent."""
        start = self.independent.fitted(basis)
        rows, dispersion = self._rows(self.independent.working(basis, self.values), basis)
        parameters, influence = rows.solve(basis)
        noise = RowNoise(influence, np.ones(len(rows.values)), None, rows.residual_variance(basis)[1])
        return replace(
            start, parameters=parameters, covariance=dispersion * influence @ influence.T, noise=noise
        )

    def _rows(self, working: Working, basis: Floats) -> tuple[LinearRows, float]:
        """With the variance of a row. Pearson's residuals have a variance of 1, so only whitening can change it."""
        reduction = Reduction(self.independent.layout, self.correlation, self.units, working.weights)
        rows = reduction.rows(working.predictors + working.steps)
        pearson = (
            working.weights
            @ working.steps**2
            / max(len(self.values) - self.independent.layout.with_slopes(basis).shape[1], 1)
        )
        return rows, max((rows.residual_variance(basis)[0] or 0.0) / max(float(pearson), 1e-300), 1e-9)

    def _deviance(self, working: Working, rows: LinearRows, misfits: Floats) -> float:
        """The score overstates a rare outcome in a small cell, so each cell's misfit is also read as a binomial one."""
        layout = self.independent.layout
        if working.chances is None or layout.blend is not None:
            return np.inf
        of_cells, of_slopes = np.split(misfits, [rows.cell_count])
        sizes, expected = rows.sizes[: rows.cell_count], layout.sums(working.chances) / layout.counts
        observed = (expected + of_cells * np.sqrt(expected * (1 - expected) / sizes)).clip(0, 1)
        divergences = special.rel_entr(observed, expected) + special.rel_entr(1 - observed, 1 - expected)
        return float(2 * sizes @ divergences + of_slopes @ of_slopes)


@dataclass(frozen=True)
class RelatedUntypedFits:
    """With unknown genotypes, the fits are those of independent samples. Their covariance is then a sandwich."""

    independent: UntypedBinaryFits | LikelihoodFits
    correlation: Correlation

    def compare(self, hypothesis: Hypothesis) -> EffectTest:
        """The χ² is divided by the mean design effect of what is tested (Rao and Scott, 1981)."""
        test, layout = self.independent.compare(hypothesis), self.independent.layout
        if test.p_value is None or (plain := self.independent.fitted(hypothesis.full).covariance) is None:
            return test
        reduced, full = (
            spans.weighted_span(basis, layout.counts) for basis in (hypothesis.reduced, hypothesis.full)
        )
        tested = np.linalg.svd(full - reduced @ (reduced.T @ full))[0][:, : hypothesis.df].T * np.sqrt(
            layout.counts
        )
        contrasts = np.pad(tested, ((0, 0), (0, len(plain) - len(full))))
        assumed, true = (contrasts @ each @ contrasts.T for each in (plain, self._sandwich(plain)))
        effect = max(np.trace(np.linalg.pinv(assumed, hermitian=True) @ true) / hypothesis.df, 1.0)
        test.p_value = float(
            special.chdtrc(hypothesis.df, special.chdtri(hypothesis.df, max(test.p_value, 1e-300)) / effect)
        )
        return test

    def fitted(self, basis: Floats) -> Fitted:
        fitted = self.independent.fitted(basis)
        return (
            fitted
            if fitted.covariance is None
            else replace(fitted, covariance=self._sandwich(fitted.covariance))
        )

    def _sandwich(self, covariance: Floats) -> Floats:
        """Two samples' scores covary as their errors do, times their expected rows of the design."""
        layout = self.independent.layout
        assert layout.candidates
        weights, scores = self.independent.posterior()
        errors = layout.candidates.sums(weights * scores)
        moving = layout.candidates.sums(layout.design() * weights[:, None]) * errors.std()
        influences, own = moving @ covariance, 1 - self.correlation.shared_variance(len(errors))
        shared = self.correlation.covary(influences) * own - influences
        amounts, directions = np.linalg.eigh(influences.T @ shared)
        return np.asarray(covariance + (directions * amounts.clip(0)) @ directions.T)
