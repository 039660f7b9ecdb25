"""Data sets with no more than K clusters: by permutation, or from the fitted normal mixture."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.cells import MEAN, SIZE, SQUARES, summarise
from twolocus.engine.clustering.mixture import Mixture
from twolocus.engine.clustering.spread import relative_sds, spread_slopes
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
    design = np.hstack([members, samples.covariates])
    roots = np.sqrt(samples.weights)
    return Correlation.fit(samples.relatedness, roots[:, None] * design, roots * samples.values)


def null_errors(
    samples: GroupedSamples, clusters: Ints, correlation: Correlation
) -> tuple[Floats, Floats, Floats]:
    """Each sample's mean under the null model, less the covariates' effects; its relative SD; and its error.

    The SDs are fitted within these clusters. Fitted within genotypes, their error would pass for a genotype's spread.
    """
    labels, values, weights = clusters[samples.groups], samples.values, samples.weights
    if samples.within.size:
        covariates = samples.covariates
        centred = (
            covariates - np.column_stack([summarise(labels, c, weights)[MEAN] for c in covariates.T])[labels]
        )
        roots = np.sqrt(weights)
        values = values - covariates @ np.linalg.lstsq(roots[:, None] * centred, roots * values)[0]
    means = summarise(labels, values, weights)[MEAN][labels]
    spreads = relative_sds(
        samples.spread_terms, spread_slopes(labels, values - means, samples.spread_terms, every=True)
    )
    return means, spreads, correlation.whiten((values - means) / spreads)


def permutations(samples: GroupedSamples, clusters: Ints, correlation: Correlation = INDEPENDENT) -> Draw:
    """Permute the null model's errors within clusters, and within strata of the categorical covariates.

    Every replicate estimates its slopes afresh (Freedman and Lane, 1983), so the test allows for their error.
    """
    means, spreads, errors = model = null_errors(samples, clusters, correlation)
    strata = samples.strata * len(clusters) + clusters[samples.groups]
    slots = np.argsort(strata, kind="stable")
    if correlation:

        def draw_related(random: Generator, count: int) -> Floats:
            shuffled = np.empty((len(errors), count))
            for replicate in shuffled.T:
                replicate[np.lexsort((random.random(len(errors)), strata))] = errors[slots]
            return np.array(
                [samples.cells_of(means + spreads * each) for each in correlation.colour(shuffled).T]
            )

        return draw_related
    firsts = np.searchsorted(strata[slots], strata[slots])
    layout = samples.edges, samples.within, samples.between, samples.weights
    return lambda random, count: samples.blurred(
        _permuted_tables(random, count, model, slots, firsts, layout)
    )


@kernel
def _permuted_tables(
    random: Generator,
    count: int,
    model: tuple[Floats, Floats, Floats],
    slots: Ints,
    firsts: Ints,
    layout: tuple[Ints, Floats, Floats, Floats],
) -> Floats:
    """`slots` lists the samples stratum by stratum, and `firsts` says where each one's stratum begins."""
    (means, spreads, errors), (edges, within, between, weights) = model, layout
    tables = np.empty((count, 3, len(edges) - 1))
    shuffled = np.empty(len(errors))
    for replicate in range(count):
        for i in range(len(slots)):
            here, there = slots[i], slots[firsts[i] + int(random.random() * (i - firsts[i] + 1))]
            shuffled[here] = shuffled[there]
            shuffled[there] = errors[here]
        for i in range(len(errors)):
            shuffled[i] = means[i] + spreads[i] * shuffled[i]
        adjusted_cells(shuffled, edges, within, between, weights, tables[replicate])
    return tables


def normal_draws(trait: GroupedTrait, mixture: Mixture, correlation: Correlation = INDEPENDENT) -> Draw:
    """The paper's bootstrap: each group draws its component, then its values."""
    thresholds, sds = np.cumsum(mixture.weights)[:-1], np.sqrt(mixture.variances)
    samples = trait.samples
    if samples is None or not (trait.slopes or correlation or samples.blur):
        return lambda random, count: _normal_tables(
            random, count, trait.cells[SIZE], thresholds, mixture.means, sds
        )

    sds = np.sqrt((sds**2 - samples.blur).clip(0) * (1 - correlation.shared_variance(trait.sample_size)))

    def draw_samples(random: Generator) -> Floats:
        components = np.searchsorted(thresholds, random.random(trait.group_count))[samples.groups]
        errors = correlation.colour(random.standard_normal(len(components)))
        return samples.cells_of(mixture.means[components] + sds[components] * samples.spreads * errors)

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
