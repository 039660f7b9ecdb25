"""How often each genotype stays in its cluster when the data are drawn again."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.random import Generator
from scipy.optimize import linear_sum_assignment

from twolocus.engine.arrays import Flags, Floats, Ints
from twolocus.engine.cells import MEAN, SIZE, SQUARES, pool
from twolocus.engine.clustering.summaries import standardise
from twolocus.engine.clustering.trait import GroupedTrait

BORROWED_DF = 4
"""How much of the pooled variance goes into a cluster's, in degrees of freedom."""


def count_agreements(
    trait: GroupedTrait,
    labels: Ints,
    partition: Callable[[Floats], Ints],
    blocks: Iterable[tuple[Generator, int]],
) -> Ints:
    """For each group, the replicates in which `partition` puts it in the counterpart of its cluster."""
    redraw = _bootstrap(trait, labels)
    agreements = np.zeros(trait.group_count, dtype=np.int64)
    for random, count in blocks:
        for _ in range(count):
            cells = redraw(random)
            if standardise(cells):
                agreements += agrees(labels, partition(cells), trait.cells[SIZE])
    return agreements


def agrees(labels: Ints, others: Ints, sizes: Floats) -> Flags:
    """Pair the clusters of two partitions so that they share the most samples; say which groups follow."""
    overlap = np.zeros((labels.max() + 1, others.max() + 1))
    np.add.at(overlap, (labels, others), sizes)
    paired = np.zeros(overlap.shape, dtype=bool)
    paired[linear_sum_assignment(overlap, maximize=True)] = True
    return paired[labels, others]


def _bootstrap(trait: GroupedTrait, labels: Ints) -> Callable[[Generator], Floats]:
    """Resample within groups, with a fresh normal value about the group's mean for one sample in n.

    A plain bootstrap would hand a singleton its own value every time, and call it perfectly stable.
    """
    sizes, means, squares = trait.cells[SIZE], trait.cells[MEAN], trait.cells[SQUARES]
    variances, samples = noise_variances(trait.cells, labels), trait.samples
    if samples is None:
        blended = (1 - 1 / sizes) * squares / sizes + variances / sizes
        errors = np.sqrt(blended / sizes)
        return lambda random: np.array(
            [sizes, random.normal(means, errors), blended * 2 * random.standard_gamma((sizes - 1) / 2)]
        )

    groups = samples.groups
    firsts, counts = samples.edges[groups], sizes[groups]
    centres, sds, spreads = means[groups], np.sqrt(variances)[groups], samples.spreads
    residuals = (samples.values - centres) / spreads

    def redraw(random: Generator) -> Floats:
        picks, novelty = (random.random((2, len(groups))) * counts).astype(np.int64)
        errors, fresh = residuals[firsts + picks], novelty == 0
        errors[fresh] = random.normal(0, sds[fresh])
        return samples.cells_of(centres + spreads * errors)

    return redraw


def noise_variances(cells: Floats, labels: Ints) -> Floats:
    """The variance within the genotypes of each group's cluster.

    The mixture's own variance will not do: singletons that happen to lie together make it tiny.
    """
    squares, df = np.bincount(labels, cells[SQUARES]), np.bincount(labels, cells[SIZE] - 1)
    if df.any():
        pooled = squares.sum() / df.sum()
    else:
        pooled = pool(cells, labels, len(df))[SQUARES].sum() / max(1, len(labels) - len(df))
    return np.asarray((squares + BORROWED_DF * pooled) / (df + BORROWED_DF))[labels]
