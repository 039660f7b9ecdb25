"""The penalised normal mixture of genotype groups, and the wide search behind every reported fit."""

from dataclasses import dataclass

import numpy as np

from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.cells import MEAN, SIZE, SQUARES
from twolocus.engine.clustering.em import climb
from twolocus.engine.clustering.search import grown_starts, quick_search
from twolocus.engine.resampling import generator

RANDOM_STARTS = 256
SEEDS_PER_ROUND = 160
MOST_ROUNDS = 5
COINCIDENT = 1e-3
"""Components whose means and SDs are this close, in SDs, are one and the same."""


@dataclass(frozen=True)
class Mixture:
    """Components by rising mean, on the scale of the standardised cells."""

    weights: Floats
    means: Floats
    variances: Floats
    penalized_log_likelihood: float

    @classmethod
    def of(cls, parameters: Floats, penalized_log_likelihood: float) -> "Mixture":
        rows = parameters.reshape(3, -1)
        weights, means, variances = np.ascontiguousarray(rows[:, np.lexsort((rows[2], rows[1]))])
        return cls(weights, means, variances, float(penalized_log_likelihood))

    def log_densities(self, cells: Floats) -> Floats:
        """Of each group's values under each component, but for a constant."""
        size, mean, squares = cells[SIZE, :, None], cells[MEAN, :, None], cells[SQUARES, :, None]
        scatter = squares + size * (mean - self.means) ** 2
        return np.asarray(-(size * np.log(self.variances) + scatter / self.variances) / 2)

    def memberships(self, cells: Floats) -> Floats:
        """The (G, K) probabilities that each group belongs to each component."""
        return normalised(np.log(self.weights) + self.log_densities(cells))

    def labels(self, cells: Floats) -> Ints:
        return self.likeliest(self.memberships(cells))

    def likeliest(self, memberships: Floats) -> Ints:
        """Each group's component. Of several that coincide it is the first, lest rounding choose."""
        sds = np.sqrt(self.variances)
        gaps = np.hypot(self.means[:, None] - self.means, sds[:, None] - sds)
        firsts = (gaps <= COINCIDENT * sds).argmax(axis=1)
        return np.asarray(firsts[memberships.argmax(axis=1)])


def normalised(log_odds: Floats) -> Floats:
    """Each row as probabilities."""
    odds = np.exp(log_odds - log_odds.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def quick_fit(cells: Floats, count: int, common_variance: bool = False) -> Mixture:
    """The fit that test statistics and resampled data get."""
    reached, parameters = quick_search(cells, common_variance, count)
    return Mixture.of(parameters, reached[-1])


def best_fit(cells: Floats, count: int, common_variance: bool = False) -> Mixture:
    """The fit to report: the best of the quick fit, random starts, and moving one component at a time.

    Its starts have a seed of their own, so that an estimate does not depend on the analysis's seed.
    """
    reached, quick = quick_search(cells, common_variance, count)
    if count == 1:
        return Mixture.of(quick, reached[0])

    def best_of(starts: Floats, cycles: int = 200, tolerance: float = 1e-7) -> tuple[Floats, float]:
        heights = climb(cells, common_variance, starts, cycles, tolerance, 300.0)
        return starts[heights.argmax()], float(heights.max())

    best, height = best_of(np.vstack([quick, _random_starts(cells, count, common_variance)]))
    for _ in range(MOST_ROUNDS):
        smaller = (_without(best, k) for k in range(count))
        starts = [grown_starts(cells, common_variance, rest, SEEDS_PER_ROUND // count) for rest in smaller]
        moved, new_height = best_of(np.vstack(starts))
        if new_height < height + 1e-5:
            break
        best, height = moved, new_height
    return Mixture.of(*best_of(best[None].copy(), cycles=2000, tolerance=1e-13))


def _random_starts(cells: Floats, count: int, common_variance: bool) -> Floats:
    random = generator(0, "mixture starts")
    means = random.permuted(np.tile(cells[MEAN], (RANDOM_STARTS, 1)), axis=1)[:, :count]
    variances = np.exp(random.uniform(-4, 0.5, (RANDOM_STARTS, 1 if common_variance else count)))
    variances[::2] = 1
    return np.hstack([np.full_like(means, 1 / count), means, np.broadcast_to(variances, means.shape)])


def _without(parameters: Floats, component: int) -> Floats:
    rows = np.delete(parameters.reshape(3, -1), component, axis=1)
    rows[0] /= rows[0].sum()
    return rows.ravel()
