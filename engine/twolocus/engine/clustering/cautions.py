"""Notes on clusters that are not what they seem: groups of genotypes with different means."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy.special import betaincc

from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.clustering.cells import SIZE
from twolocus.engine.clustering.options import Options
from twolocus.engine.clustering.trait import NEGLIGIBLE, GroupedTrait, Samples
from twolocus.engine.notes import Note

FEWEST_FOR_OUTLIER = 5
OUTLIER_LEVEL = 0.001
FEWEST_TIED = 3
TIED_SHARE = 0.8


def cautions(trait: GroupedTrait, options: Options, labels: Ints, pooled: Floats) -> Iterator[Note]:
    """`pooled` holds the clusters' cells."""
    if trait.samples is not None:
        clusters = labels[trait.samples.groups]
        for k in np.unique(labels):
            if _hangs_on_one_value(trait.samples.values[clusters == k]):
                yield Note(
                    "outlier",
                    f"One value makes most of the variance of cluster {k + 1}. It may have set its genotype "
                    "apart, or hidden real clusters. Check it, or transform the trait.",
                )
    if options.method != "mixture" or options.common_variance:
        return
    for low, high in pairwise(np.flatnonzero(pooled[SIZE])):
        sizes, means, squares = pooled[:, [low, high]]
        if abs(means[1] - means[0]) < 2 * np.sqrt((squares / sizes**2).sum()):
            yield Note(
                "similar_means",
                f"The means of clusters {low + 1} and {high + 1} are within two standard errors, so at most "
                "their spreads differ. To cluster by mean alone, set common_variance.",
            )
    if trait.samples is not None and (tied := _mostly_tied(trait.samples)):
        yield Note(
            "tied_values",
            f"In {tied} of the genotypes nearly all values are tied, as at a limit of detection. That lack of "
            "spread can shape the clusters and hide real ones. Set common_variance to prevent it.",
        )


def _mostly_tied(samples: Samples) -> int:
    """How many groups have one value in most of their samples."""
    count = len(samples.edges) - 1
    distinct = np.unique(samples.values, return_inverse=True)[1]
    pairs, ties = np.unique(distinct * count + samples.groups, return_counts=True)
    sizes = np.diff(samples.edges)[pairs % count]
    return int(((ties >= FEWEST_TIED) & (ties >= TIED_SHARE * sizes)).sum())


def _hangs_on_one_value(values: Floats) -> bool:
    """Whether the furthest value makes over half the sum of squares, and fails Grubbs's test."""
    size, squares = len(values), (values - values.mean()) ** 2
    if size < FEWEST_FOR_OUTLIER or squares.mean() < NEGLIGIBLE**2:
        return False
    share = min(squares.max() / squares.sum() * size / (size - 1), 1.0)
    return bool(share > 0.5 and size * betaincc(0.5, size / 2 - 1, share) < OUTLIER_LEVEL)
