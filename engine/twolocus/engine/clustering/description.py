"""A finished clustering, on the trait's own scale, with notes on how to read it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.special import betaincc

from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.cells import MEAN, SIZE, SQUARES, pool, sample_sds
from twolocus.engine.clustering.mixture import Mixture
from twolocus.engine.clustering.request import GenotypeClusteringRequest
from twolocus.engine.clustering.result import (
    STABLE,
    ClusteredGenotype,
    ClusteringAccount,
    ClusteringStep,
    ClusterMembership,
    GenotypeCluster,
    GenotypeClusteringResult,
    TraitValue,
)
from twolocus.engine.clustering.summaries import variance_explained
from twolocus.engine.clustering.trait import NEGLIGIBLE, GroupedSamples, GroupedTrait
from twolocus.engine.reports.phrases import counted
from twolocus.engine.schema import ResultNote

BETWEEN_LOCI = " & "
MOST_VALUES = 50
FEWEST_FOR_OUTLIER = 5
OUTLIER_LEVEL = 0.001
FEWEST_TIED = 3
TIED_SHARE = 0.8


@dataclass(frozen=True)
class Grouping:
    """A request, with the trait of each joint genotype."""

    request: GenotypeClusteringRequest
    trait: GroupedTrait
    genotypes: list[list[str]]
    """Each group's genotype at each locus."""
    account: ClusteringAccount


def describe(
    grouping: Grouping,
    steps: list[ClusteringStep],
    labels: Ints,
    mixture: Mixture | None,
    stability: Floats | None,
) -> GenotypeClusteringResult:
    trait, names = grouping.trait, list(map(BETWEEN_LOCI.join, grouping.genotypes))
    count = int(labels.max()) + 1 if mixture is None else len(mixture.means)
    pooled = pool(trait.cells, labels, count)
    if mixture is None:
        means, sds, weights = pooled[MEAN], sample_sds(pooled, trait.scale), np.bincount(labels) / len(labels)
        memberships, likelihood = np.eye(count)[labels], None
    else:
        means, sds, weights = (
            mixture.means,
            (trait.scale * np.sqrt(mixture.variances)).tolist(),
            mixture.weights,
        )
        memberships = mixture.memberships(trait.cells)
        likelihood = mixture.penalized_log_likelihood - trait.sample_size * math.log(trait.scale)
    clusters = [
        GenotypeCluster(
            cluster=k + 1,
            mean=trait.centre + trait.scale * means[k],
            sd=sds[k],
            weight=weights[k],
            sample_size=int(pooled[SIZE, k]),
            sample_share=pooled[SIZE, k] / trait.sample_size,
            genotypes=[names[g] for g in np.flatnonzero(labels == k)],
        )
        for k in range(count)
    ]
    genotypes = [
        ClusteredGenotype(
            name=names[g],
            by_locus=grouping.genotypes[g],
            sample_size=int(trait.cells[SIZE, g]),
            mean=trait.centre + trait.scale * trait.cells[MEAN, g],
            sd=sd,
            cluster=int(labels[g]) + 1,
            memberships=[
                ClusterMembership(cluster=k, probability=p) for k, p in enumerate(memberships[g], 1)
            ],
            stability=None if stability is None else stability[g],
            values=_values(trait, g),
        )
        for g, sd in enumerate(sample_sds(trait.cells, trait.scale))
    ]
    deciding = [step for step in steps if step.accepted] or steps
    return GenotypeClusteringResult(
        **dict(grouping.account),
        cluster_count=count,
        p_value=deciding[-1].summed_p_value if steps else None,
        p_value_standard_error=math.hypot(*(step.p_value_standard_error for step in deciding))
        if steps
        else None,
        penalized_log_likelihood=likelihood,
        variance_explained=variance_explained(pooled) if len(set(labels)) > 1 else 0.0,
        variance_explained_by_genotypes=variance_explained(trait.cells),
        clusters=clusters,
        genotypes=genotypes,
        steps=steps,
        covariates=list(trait.slopes),
        notes=list(_notes(trait, grouping.request, steps, labels, pooled, stability)),
    )


def _values(trait: GroupedTrait, group: int) -> list[TraitValue]:
    if trait.samples is None:
        return []
    values = trait.samples.values[trait.samples.edges[group] : trait.samples.edges[group + 1]]
    quantiles = np.quantile(values, np.linspace(0, 1, min(len(values), MOST_VALUES)))
    return [TraitValue(value=value) for value in trait.centre + trait.scale * quantiles]


def _notes(
    trait: GroupedTrait,
    request: GenotypeClusteringRequest,
    steps: list[ClusteringStep],
    labels: Ints,
    pooled: Floats,
    stability: Floats | None,
) -> Iterator[ResultNote]:
    """`pooled` holds the clusters' cells."""
    yield from _test_notes(trait, request, steps, pooled.shape[1])
    yield from _cluster_notes(request, pooled, stability)
    yield from _cautions(trait, request, labels, pooled)


def _test_notes(
    trait: GroupedTrait, request: GenotypeClusteringRequest, steps: list[ClusteringStep], count: int
) -> Iterator[ResultNote]:
    if not steps:
        yield ResultNote("not_tested", "No test was run, so nothing here shows that the clusters are real.")
        return
    last = steps[-1]
    if request.calibration == "parametric":
        yield ResultNote(
            "normality_assumed",
            "These p-values hold only if the trait is normal within each genotype. With skew or heavy tails "
            "the mixture's are far too small.",
        )
    elif trait.sample_size == trait.group_count:
        yield ResultNote(
            "only_singletons", "Every genotype is seen once, so a permutation test can detect nothing."
        )
    if failures := sum(step.failed_replicates for step in steps):
        yield ResultNote(
            "failed_replicates",
            f"No statistic came of {counted(failures, 'replicate')}. Each such counts as an exceedance.",
        )
    if not last.accepted and last.p_value == 1 / (1 + request.replicates):
        yield ResultNote(
            "too_few_replicates",
            f"No replicate reached the statistic for {last.cluster_count + 1} clusters, but the least p-value that "
            f"{request.replicates} replicates allow took the sum past alpha. Run more replicates.",
        )
    if request.method == "mixture" and last.accepted and count < trait.group_count:
        yield ResultNote(
            "max_clusters_reached", f"The test stopped at max_clusters, {count}. There may be more."
        )
    if request.method == "rpm" and not last.accepted and count > 1:
        yield ResultNote(
            "not_significant", "Chance explains a partition as good as this one: do not rely on it."
        )
    if request.method == "rpm" and last.accepted and count > 2:
        yield ResultNote(
            "cluster_count_not_tested",
            f"The p-value says that genotype matters, not that there are {count} clusters. This method tends "
            "to keep too many; the mixture tests their number.",
        )


def _cluster_notes(
    request: GenotypeClusteringRequest, pooled: Floats, stability: Floats | None
) -> Iterator[ResultNote]:
    if empty := int((pooled[SIZE] == 0).sum()):
        yield ResultNote(
            "empty_cluster",
            f"{empty} of the components {'is' if empty == 1 else 'are'} no genotype's likeliest: the data hold fewer clusters.",
        )
    flat = (pooled[SIZE] > 0) & (pooled[SQUARES] < NEGLIGIBLE**2 * pooled[SIZE])
    if request.method == "mixture" and not request.common_variance and flat.any():
        yield ResultNote(
            "cluster_without_spread",
            "A cluster holds one sample or only tied values, so its SD comes from the penalty, not the data.",
        )
    if stability is not None and (unstable := int((stability < STABLE).sum())):
        yield ResultNote(
            "unstable_assignments",
            f"{unstable} of the {len(stability)} genotypes {'keeps its' if unstable == 1 else 'keep their'} cluster in under {STABLE:.0%} of "
            "resampled data sets. Do not rely on those assignments.",
        )


def _cautions(
    trait: GroupedTrait, request: GenotypeClusteringRequest, labels: Ints, pooled: Floats
) -> Iterator[ResultNote]:
    """On clusters that are not what they seem: groups of genotypes with different means."""
    if trait.samples is not None:
        clusters = labels[trait.samples.groups]
        for k in np.unique(labels):
            if _hangs_on_one_value(trait.samples.values[clusters == k]):
                yield ResultNote(
                    "outlier",
                    f"One value makes most of the variance of cluster {k + 1}. It may have set its genotype "
                    "apart, or hidden real clusters. Check it, or transform the trait.",
                )
    if request.method != "mixture" or request.common_variance:
        return
    for low, high in pairwise(np.flatnonzero(pooled[SIZE])):
        sizes, means, squares = pooled[:, [low, high]]
        if abs(means[1] - means[0]) < 2 * np.sqrt((squares / sizes**2).sum()):
            yield ResultNote(
                "similar_means",
                f"The means of clusters {low + 1} and {high + 1} are within two standard errors, so at most "
                "their spreads differ. To cluster by mean alone, set common_variance.",
            )
    if trait.samples is not None and (tied := _mostly_tied(trait.samples)):
        yield ResultNote(
            "tied_values",
            f"In {tied} of the genotypes nearly all values are tied, as at a limit of detection. That lack of "
            "spread can shape the clusters and hide real ones. Set common_variance to prevent it.",
        )


def _mostly_tied(samples: GroupedSamples) -> int:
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
