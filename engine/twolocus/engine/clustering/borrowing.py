"""What a genotype's alleles say of its cluster, judged by the other genotypes that carry them.

A genotype's true mean is a sum of random allele effects, and a misfit of its own. Both variances are fitted.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, optimize

from twolocus.engine.arrays import Floats
from twolocus.engine.clustering.mixture import normalised

VAGUE = 100.0
"""The prior variance of the overall mean, on the standard scale."""
ALLELES_MATTER = 1.0
"""The least likelihood ratio for their variance. It can be low, since a small variance lends little."""
EXCEPTIONS = 0.02
"""The prior chance that a genotype is nothing like its alleles."""
LEAST_MISFIT = 1e-4


@dataclass(frozen=True)
class Borrowing:
    counts: Floats
    """Genotypes by alleles."""
    means: Floats
    variances: Floats
    """Of those means."""
    allele_variance: float
    """0 if the alleles say nothing."""
    misfit_variance: float

    @classmethod
    def fit(cls, counts: Floats, means: Floats, variances: Floats) -> "Borrowing":
        shared = counts @ counts.T

        def deviance(logs: Floats) -> float:
            allele_variance, misfit_variance = np.exp(logs)
            covariance = allele_variance * shared + VAGUE + np.diag(variances + misfit_variance)
            root = linalg.cholesky(covariance, lower=True)
            whitened = linalg.solve_triangular(root, means, lower=True)
            return float(2 * np.log(np.diag(root)).sum() + whitened @ whitened)

        bounds, start = (math.log(LEAST_MISFIT), math.log(1e6)), math.log(max(float(means.var()), 0.01)) - 1
        alone = optimize.minimize_scalar(
            lambda log: deviance(np.array([-np.inf, log])), bounds=bounds, options={"xatol": 0.01}
        )
        both = optimize.minimize(
            deviance, np.full(2, start), bounds=[bounds] * 2, options={"eps": 1e-5, "ftol": 1e-7}
        )
        found = np.exp(both.x) if alone.fun - both.fun > ALLELES_MATTER else (0.0, np.exp(alone.x))
        return cls(counts, means, variances, *map(float, found))

    def priors(self, weights: Floats, centres: Floats, expected: tuple[Floats, Floats]) -> Floats:
        """The components' chances for genotypes whose true means have these means and variances."""
        (means, variances), (of_all, doubts) = expected, self.left_out
        anyone = of_all.var() + doubts.mean()
        own = (centres - means[:, None]) ** 2 / variances.clip(max=anyone)[:, None]
        # The weights hold what is true of any genotype already, so only the alleles' news may multiply them.
        news = (centres - of_all.mean()) ** 2 / anyone - own
        return np.asarray((1 - EXCEPTIONS) * normalised(np.log(weights) + news / 2) + EXCEPTIONS * weights)

    def _covariance(self, counts: Floats) -> Floats:
        return np.asarray(self.allele_variance * counts @ self.counts.T + VAGUE)

    @cached_property
    def _precision(self) -> Floats:
        return np.asarray(
            linalg.inv(self._covariance(self.counts) + np.diag(self.variances + self.misfit_variance)),
            np.float64,
        )

    @cached_property
    def left_out(self) -> tuple[Floats, Floats]:
        """What all the others predict of each genotype's true mean, and the variance of that."""
        variances = 1 / np.diag(self._precision)
        return self.means - variances * (self._precision @ self.means), (variances - self.variances).clip(
            LEAST_MISFIT
        )

    def predicted(self, counts: Floats) -> tuple[Floats, Floats]:
        """The same for new genotypes."""
        across = self._covariance(counts)
        own = self.allele_variance * (counts**2).sum(axis=1) + VAGUE + self.misfit_variance
        return across @ (self._precision @ self.means), (
            own - (across @ self._precision * across).sum(axis=1)
        ).clip(LEAST_MISFIT)
