"""The K clusters within which a test of K against K + 1 permutes.

Permuting within the true clusters would be exact whatever the shape of the errors. The mixture's own
clusters will not do in their place: on skewed data they part the groups that drew an outlier from those
that did not. So the clusters are estimated from ranks, which outliers cannot sway.
"""

import math

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import ndtri

from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.clustering.mixture import normalised, quick_fit
from twolocus.engine.clustering.summaries import adjusted_cells, standardise
from twolocus.engine.clustering.trait import GroupedSamples

BINS_PER_ROOT_N = 2.5
MOST_BINS = 256
SMOOTHING_IN_BINS = 1.25
UNIFORM_SAMPLES = 0.5
"""Each cluster's density gets this many samples spread evenly, so that no rank is impossible."""
REFINEMENTS = 3
LARGEST_REFINED_GROUP = 10
"""A larger group's scores place it well, and the noise of a kernel density would add up over its samples."""


def exchangeable_clusters(samples: GroupedSamples, count: int) -> Ints:
    """Each group's cluster: by a mixture of normal scores, and for small groups by the density of ranks."""
    group_count, size = len(samples.edges) - 1, len(samples.values)
    if count == 1:
        return np.zeros(group_count, dtype=np.int64)
    _, distinct, ties = np.unique(samples.values, return_inverse=True, return_counts=True)
    quantiles = (np.cumsum(ties) - ties / 2)[distinct] / size
    scores = np.empty((3, group_count))
    adjusted_cells(ndtri(quantiles), samples.edges, np.empty((size, 0)), np.empty((group_count, 0)), scores)
    standardise(scores)
    memberships = quick_fit(scores, count).memberships(scores)

    bins = min(MOST_BINS, math.ceil(BINS_PER_ROOT_N * math.sqrt(size)))
    places = samples.groups * bins + (quantiles * bins).astype(np.int64)
    histograms = np.bincount(places, minlength=group_count * bins).reshape(group_count, bins).astype(float)
    smoother = gaussian_filter1d(np.eye(bins), SMOOTHING_IN_BINS)
    small = np.diff(samples.edges) <= LARGEST_REFINED_GROUP
    for _ in range(REFINEMENTS):
        memberships[small] = _refine(memberships, histograms, smoother)[small]
    return np.asarray(memberships.argmax(axis=1))


def _refine(memberships: Floats, histograms: Floats, smoother: Floats) -> Floats:
    """One EM step with a kernel density for each cluster, in which no sample vouches for itself."""
    log_odds = np.log(memberships.sum(axis=0) - memberships + 1)
    for k, share in enumerate(memberships.T):
        counts = share @ histograms @ smoother
        others = np.maximum(counts - share[:, None] * np.diag(smoother), 0) + UNIFORM_SAMPLES / len(smoother)
        density = others / (counts.sum() - share[:, None] + UNIFORM_SAMPLES)
        log_odds[:, k] += (histograms * np.log(density)).sum(axis=1)
    return normalised(log_odds)
