"""The clusters as they are fitted, by either method, and how well each genotype's mean is known."""

from dataclasses import dataclass, replace

import numpy as np

from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.cells import SIZE, pool
from twolocus.engine.clustering.hypotheses import partition
from twolocus.engine.clustering.mixture import Mixture, normalised
from twolocus.engine.clustering.nulls import correlation_within
from twolocus.engine.clustering.refinement import refined
from twolocus.engine.clustering.request import GenotypeClusteringRequest
from twolocus.engine.clustering.stability import noise_variances
from twolocus.engine.clustering.trait import NEGLIGIBLE, GroupedSamples, GroupedTrait, weighted_cells

GROUPS_AT_ONCE = 16


@dataclass(frozen=True)
class Partition:
    """Its components are the clusters, unless the request merges some."""

    trait: GroupedTrait
    mixture: Mixture
    """For `rpm`, the plain figures of its clusters."""
    log_densities: Floats
    memberships: Floats
    labels: Ints
    precisions: Floats
    """As how many independent samples of the usual spread each genotype counts."""
    mean_variances: Floats

    @classmethod
    def of(cls, trait: GroupedTrait, request: GenotypeClusteringRequest, count: int) -> "Partition":
        labels, mixture = partition(trait, request, count)
        if mixture is None:
            sizes, means, squares = pool(trait.cells, labels)
            variances = (squares + noise_variances(trait.cells, 0 * labels)[0] * (sizes < 2)) / sizes
            mixture = Mixture(np.bincount(labels) / len(labels), means, variances.clip(NEGLIGIBLE), 0.0)
            log_densities, memberships = mixture.log_densities(trait.cells), np.eye(len(means))[labels]
        else:
            fit = refined(trait, mixture, request.common_variance)
            trait, mixture, log_densities = fit.trait, fit.mixture, fit.log_densities
            memberships = normalised(np.log(mixture.weights) + log_densities)
            labels = mixture.likeliest(memberships)
        precisions = _precisions(trait, labels)
        noise = noise_variances(trait.cells, labels).clip(NEGLIGIBLE)
        if trait.samples and trait.samples.blur:
            trait, mixture = _sharpened(trait, trait.samples, mixture)
        return cls(trait, mixture, log_densities, memberships, labels, precisions, noise / precisions)


def _sharpened(
    trait: GroupedTrait, samples: GroupedSamples, mixture: Mixture
) -> tuple[GroupedTrait, Mixture]:
    """Without the variance that was added for rounding."""
    cells = weighted_cells(samples.groups, samples.values, samples.weights)
    variances = (mixture.variances - samples.blur).clip(NEGLIGIBLE)
    return replace(trait, cells=cells), replace(mixture, variances=variances)


def _precisions(trait: GroupedTrait, labels: Ints) -> Floats:
    if (samples := trait.samples) is None:
        return np.asarray(trait.cells[SIZE])
    totals = np.bincount(samples.groups, samples.weights)
    if not (correlation := correlation_within(samples, labels)):
        return totals.astype(np.float64)
    variances, own_share = [], 1 - correlation.shared_variance(trait.sample_size)
    for first in range(0, len(totals), GROUPS_AT_ONCE):
        members = samples.groups[:, None] == np.arange(first, min(first + GROUPS_AT_ONCE, len(totals)))
        pulls = members * np.sqrt(samples.weights)[:, None]
        variances.append(own_share * (pulls * correlation.covary(pulls)).sum(axis=0))
    return np.asarray(totals**2 / np.concatenate(variances))
