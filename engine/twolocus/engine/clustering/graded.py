"""The graded model, in which each copy of an allele adds its effect, fitted to the genotypes' means."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from twolocus.engine import spans
from twolocus.engine.arrays import Floats
from twolocus.engine.cells import MEAN, SIZE, summarise
from twolocus.engine.clustering.censoring import beyond
from twolocus.engine.clustering.partition import Partition

STEPS = 40
POWERS = {"none": 1, "reciprocal": -1}
"""A clearance adds up in its own units and an exposure in their reciprocal, although their errors are those of logs."""
BETTER = 6.0
"""By how much the misfit, a χ², must fall for one of those to be taken."""


@dataclass(frozen=True)
class GradedModel:
    """Least squares of the samples on their allele counts. Where the model is not linear, `means` are its working ones."""

    counts: Floats
    """Genotypes by alleles."""
    basis: Floats
    sizes: Floats
    means: Floats
    precisions: Floats
    mean_variances: Floats
    within_df: int

    @classmethod
    def of(cls, found: Partition, counts: Floats) -> "GradedModel":
        trait = found.trait
        df = max(trait.sample_size - trait.group_count - len(trait.slopes), 1)
        model = cls(
            counts,
            spans.range_of(counts),
            trait.cells[SIZE],
            trait.cells[MEAN],
            found.precisions,
            found.mean_variances,
            df,
        )
        if (samples := trait.samples) is None or not samples.depths.any():
            return model
        # Values that were filled in from the clusters would favour those, so this is Newton's method for censored ones.
        groups, limits, sides = samples.groups, samples.values - samples.depths, np.sign(samples.depths)
        independence = found.precisions / np.bincount(groups, samples.weights)
        variance = float(np.average(found.mean_variances * found.precisions, weights=found.precisions))
        for _ in range(STEPS):
            fitted, sds = model.fitted[groups], np.sqrt(variance) * samples.spreads
            _, reaches, unknown = beyond((sides * (limits - fitted) / sds).clip(-6))
            errors, unknown = (
                np.where(sides, sides * reaches, (limits - fitted) / sds),
                unknown * np.abs(sides),
            )
            totals, means, _ = summarise(
                groups, fitted + sds * errors / (1 - unknown), samples.weights * (1 - unknown)
            )
            precisions = totals * independence
            model = replace(model, means=means, precisions=precisions, mean_variances=variance / precisions)
            variance *= (errors**2 + unknown).sum() / max(len(groups) - model.basis.shape[1], 1)
        return model

    def on_best_scale(self, unit: float) -> tuple[str, "GradedModel", Floats]:
        """For logs whose standard scale has this unit: the scale, the model on it, and its fit on the standard scale."""
        best, least = ("log", self, self.fitted), self.misfit - BETTER
        for name, power in POWERS.items() if self.df else ():
            logs = (power * unit * self.means).clip(-30, 30)
            fitted = np.exp(logs)
            for _ in range(STEPS):
                slopes = (unit * fitted) ** 2
                model = replace(
                    self,
                    means=fitted * (1 + logs - np.log(fitted)),
                    precisions=self.precisions / slopes,
                    mean_variances=self.mean_variances * slopes,
                )
                fitted = model.fitted.clip(fitted / 2, fitted * 2)
            on_standard = np.log(model.fitted.clip(1e-300)) / power / unit
            if (misfit := ((self.means - on_standard) ** 2 / self.mean_variances).sum()) < least:
                best, least = (name, model, on_standard), misfit
        return best

    @property
    def df(self) -> int:
        return int(len(self.counts) - self.basis.shape[1])

    @property
    def fitted(self) -> Floats:
        return np.asarray(
            self.means - spans.residuals(self.basis, self.precisions, self.means) / np.sqrt(self.precisions)
        )

    @property
    def misfit(self) -> float:
        return spans.lack_of_fit(self.basis, 1 / self.mean_variances, self.means)

    @property
    def p_value(self) -> float:
        """For lack of fit."""
        return float(special.fdtrc(self.df, self.within_df, self.misfit / self.df))

    @property
    def critical_value(self) -> float:
        return float(special.stdtrit(self.within_df, 0.975))

    def contrast(self, one: int, other: int) -> Floats | None:
        """The pull of each mean on the difference of two alleles, unless the genotypes that were seen leave it open."""
        pull = self._solver[one] - self._solver[other]
        reached = pull @ self.counts
        reached[one] -= 1
        reached[other] += 1
        return pull if np.abs(reached).max() < 1e-6 else None

    def estimate(self, pull: Floats) -> tuple[float, float]:
        """With its standard error."""
        return float(pull @ self.means), float(np.sqrt(pull**2 @ self.variances))

    @cached_property
    def variances(self) -> Floats:
        """Of the means. What the model misses beyond chance counts as noise in each sample."""
        by_chance = (1 - spans.leverages(self.basis, self.precisions)) @ (
            self.precisions * self.mean_variances
        )
        missed = max(spans.lack_of_fit(self.basis, self.precisions, self.means) - float(by_chance), 0.0)
        return np.asarray(
            self.mean_variances * (1 + missed / (self.sizes @ (self.precisions * self.mean_variances)))
        )

    @cached_property
    def _solver(self) -> Floats:
        roots = np.sqrt(self.precisions)
        return np.asarray(np.linalg.pinv(roots[:, None] * self.counts, spans.RANK_TOLERANCE) * roots)
