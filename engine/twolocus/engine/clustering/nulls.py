"""Data sets with no more than K clusters: by permutation, or from the fitted normal mixture."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.cells import MEAN, SIZE, SQUARES, summarise
from twolocus.engine.clustering.mixture import Mixture
from twolocus.engine.clustering.summaries import adjusted_cells
from twolocus.engine.clustering.trait import GroupedSamples, GroupedTrait
from twolocus.engine.compiled import kernel
from twolocus.engine.mixed import INDEPENDENT, Correlation

Draw = Callable[[Generator, int], Floats]
"""Gives the tables of so many replicates, drawn one after the other."""


def correlation_within(samples: GroupedSamples, clusters: Ints) -> Correlation:
    """That of related samples' errors, if these are the groups' clusters."""
    if not samples.relatedness:
        return INDEPENDENT
    members = clusters[samples.groups, None] == np.unique(clusters)
    design = np.hstack([members, samples.within + samples.between[samples.groups]])
    return Correlation.fit(samples.relatedness, design, samples.values)


def permutations(samples: GroupedSamples, clusters: Ints, correlation: Correlation = INDEPENDENT) -> Draw:
    """Permute within clusters, and within strata of the categorical covariates.

    What moves is the trait less the covariates' effects under the null model, and every replicate estimates
    its slopes afresh (Freedman and Lane, 1983), so the test allows for their error. Relatives' errors are
    made independent before they move, and related again after.
    """
    labels = clusters[samples.groups]
    values = samples.values
    if samples.within.size:
        covariates = samples.within + samples.between[samples.groups]
        centred = covariates.copy()
        for label in np.unique(clusters):
            centred[labels == label] -= covariates[labels == label].mean(axis=0)
        values = values - covariates @ np.linalg.lstsq(centred, values)[0]
    strata = samples.strata * len(clusters) + labels
    slots = np.argsort(strata, kind="stable")
    if correlation:
        means = summarise(labels, values)[MEAN][labels]
        errors = correlation.whiten(values - means)[slots]

        def draw_related(random: Generator, count: int) -> Floats:
            shuffled = np.empty((len(values), count))
            for replicate in shuffled.T:
                replicate[np.lexsort((random.random(len(values)), strata))] = errors
            return np.array([samples.cells_of(means + each) for each in correlation.colour(shuffled).T])

        return draw_related
    firsts = np.searchsorted(strata[slots], strata[slots])
    return lambda random, count: _permuted_tables(
        random, count, values, slots, firsts, samples.edges, samples.within, samples.between
    )


@kernel
def _permuted_tables(
    random: Generator,
    count: int,
    values: Floats,
    slots: Ints,
    firsts: Ints,
    edges: Ints,
    within: Floats,
    between: Floats,
) -> Floats:
    """`slots` lists the samples stratum by stratum, and `firsts` says where each one's stratum begins."""
    tables = np.empty((count, 3, len(edges) - 1))
    shuffled = np.empty(len(values))
    for replicate in range(count):
        for i in range(len(slots)):
            here, there = slots[i], slots[firsts[i] + int(random.random() * (i - firsts[i] + 1))]
            shuffled[here] = shuffled[there]
            shuffled[there] = values[here]
        adjusted_cells(shuffled, edges, within, between, tables[replicate])
    return tables


def normal_draws(trait: GroupedTrait, mixture: Mixture, correlation: Correlation = INDEPENDENT) -> Draw:
    """The paper's bootstrap: each group draws its component, then its values."""
    thresholds, sds = np.cumsum(mixture.weights)[:-1], np.sqrt(mixture.variances)
    samples = trait.samples
    if samples is None or not (trait.slopes or correlation):
        return lambda random, count: _normal_tables(
            random, count, trait.cells[SIZE], thresholds, mixture.means, sds
        )

    sds = sds * np.sqrt(1 - correlation.shared_variance(trait.sample_size))

    def draw_samples(random: Generator) -> Floats:
        components = np.searchsorted(thresholds, random.random(trait.group_count))[samples.groups]
        errors = correlation.colour(random.standard_normal(len(components)))
        return samples.cells_of(mixture.means[components] + sds[components] * errors)

    return lambda random, count: np.array([draw_samples(random) for _ in range(count)])


@kernel
def _normal_tables(
    random: Generator, count: int, sizes: Floats, thresholds: Floats, means: Floats, sds: Floats
) -> Floats:
    """A normal sample's mean and sum of squares can be drawn without drawing the sample."""
    tables = np.empty((count, 3, len(sizes)))
    for cells in tables:
        for g, size in enumerate(sizes):
            uniform, k = random.random(), 0
            while k < len(thresholds) and uniform > thresholds[k]:
                k += 1
            mean = means[k] + sds[k] * random.standard_normal() / np.sqrt(size)
            squares = sds[k] ** 2 * 2 * random.standard_gamma((size - 1) / 2)
            cells[SIZE, g], cells[MEAN, g], cells[SQUARES, g] = size, mean, squares
    return tables
