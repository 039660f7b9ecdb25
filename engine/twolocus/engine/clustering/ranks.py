"""The K clusters within which a test of K against K + 1 permutes.

Permuting within the true clusters would be exact whatever the shape of the errors. The mixture's own
clusters will not do in their place: on skewed data they part the groups that drew an outlier from those
that did not. So the clusters are estimated from ranks, which outliers cannot sway.
"""

import math

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import ndtri

from twolocus.engine.arrays import Flags, Floats, Ints
from twolocus.engine.cells import SQUARES, summarise
from twolocus.engine.clustering.mixture import normalised, quick_fit
from twolocus.engine.clustering.outliers import GROSS, UNLIKELY_SLIP
from twolocus.engine.clustering.summaries import standardise
from twolocus.engine.clustering.trait import GroupedSamples, weighted_cells

BINS_PER_ROOT_N = 2.5
MOST_BINS = 256
SMOOTHING_IN_BINS = 1.25
UNIFORM_SAMPLES = 0.5
"""Each cluster's density gets this many samples spread evenly, so that no rank is impossible."""
RARE = 0.1
"""A share of the samples."""
REFINEMENTS = 3
LARGEST_REFINED_GROUP = 10
"""A larger group's scores place it well, and the noise of a kernel density would add up over its samples."""


def exchangeable_clusters(samples: GroupedSamples, count: int) -> Ints:
    """Each group's cluster. A few groups far out at one end get their own, since ranks would not show how far."""
    clusters, rest = np.zeros(len(samples.edges) - 1, np.int64), np.ones(len(samples.edges) - 1, np.bool_)
    for apart in _far_ends(samples)[: count - 1]:
        count -= 1
        clusters[apart], rest = count, rest & ~apart
    if count > 1:
        kept = rest[samples.groups]
        groups = np.unique(samples.groups[kept], return_inverse=True)[1]
        clusters[rest] = _by_ranks(groups, samples.values[kept], samples.weights[kept], count)
    return clusters


def _far_ends(samples: GroupedSamples) -> list[Flags]:
    """At each end, the groups whose every value lies beyond a wide gap. The wider gap comes first."""
    size, sizes = len(samples.values), np.diff(samples.edges)
    if size == len(sizes):
        return []
    sd, found = math.sqrt(summarise(samples.groups, samples.values)[SQUARES].sum() / (size - len(sizes))), []
    may_be_alone = np.count_nonzero(sizes == 1) <= UNLIKELY_SLIP * size
    for side in (-1, 1):
        order = np.argsort(-side * samples.values, kind="stable")[: int(RARE * size) + 1]
        groups, gaps = samples.groups[order[:-1]], np.abs(np.diff(samples.values[order]))
        whole = (
            np.cumsum(1 / sizes[groups])
            > np.cumsum(np.isin(np.arange(len(groups)), np.unique(groups, return_index=True)[1])) - 1e-9
        )
        least = np.where(np.maximum.accumulate(sizes[groups]) > 1, 1, GROSS if may_be_alone else np.inf)
        if (gaps := gaps * (whole & (gaps / least > sd))).any():
            found.append((-gaps.max(), side, np.isin(np.arange(len(sizes)), groups[: gaps.argmax() + 1])))
    return [apart for *_, apart in sorted(found)]


def _by_ranks(groups: Ints, values: Floats, weights: Floats, count: int) -> Ints:
    """By a mixture of normal scores, and for small groups by the density of ranks."""
    group_count, size = int(groups.max()) + 1, len(values)
    _, distinct, ties = np.unique(values, return_inverse=True, return_counts=True)
    quantiles = (np.cumsum(ties) - ties / 2)[distinct] / size
    if not standardise(scores := weighted_cells(groups, ndtri(quantiles), weights)):
        return np.zeros(group_count, np.int64)
    memberships = quick_fit(scores, count).memberships(scores)

    bins = min(MOST_BINS, math.ceil(BINS_PER_ROOT_N * math.sqrt(size)))
    places = groups * bins + (quantiles * bins).astype(np.int64)
    histograms = np.bincount(places, minlength=group_count * bins).reshape(group_count, bins).astype(float)
    smoother = gaussian_filter1d(np.eye(bins), SMOOTHING_IN_BINS)
    small = np.bincount(groups) <= LARGEST_REFINED_GROUP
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
