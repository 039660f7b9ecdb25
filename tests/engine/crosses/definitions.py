"""Likelihoods summed over unknown genotypes, by a general optimiser."""

import numpy as np
from scipy import optimize, special, stats

from tests.crosses import cross_of

A, B = np.divmod(np.arange(9), 3)
ADDITIVE, SATURATED = np.column_stack([A * 0 + 1, A == 1, A == 2, B == 1, B == 2]), np.eye(9)


def chances_of(dataset, a, b):
    """Samples by the nine cells, for two markers of an F2's different chromosomes."""
    of_markers = {
        marker.name: chances
        for chromosome in cross_of(dataset).chromosomes
        for marker, chances in zip(chromosome.markers, chromosome.chain().chances, strict=True)
    }
    return (of_markers[a][:, None] * of_markers[b]).reshape(9, -1).T


def best_height(chances, y, design, covariate=None, *, binary=False, free=False):
    """The largest log likelihood, with the cells' means. With `free`, `chances` only say which cells are possible."""
    width, covariate = design.shape[1], np.zeros(len(y)) if covariate is None else covariate

    def loss(point):
        means = design @ point[:width] + point[width] * covariate[:, None]
        densities = (
            stats.bernoulli.pmf(y[:, None], special.expit(means))
            if binary
            else stats.norm.pdf(y[:, None], means, np.exp(point[width + 1]))
        )
        priors = (chances > 0) * special.softmax(point[-9:]) if free else chances
        return -np.log((priors * densities).sum(axis=1)).sum()

    start = np.linalg.lstsq(design, np.full(9, 0 if binary else y.mean()))[0]
    best = optimize.minimize(loss, np.append(start, np.zeros(2 + 9 * free)), jac="3-point")
    return -best.fun, design @ best.x[:width]
