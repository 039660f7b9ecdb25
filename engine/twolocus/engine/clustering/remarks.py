"""Notes on how to read a clustering."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from twolocus.engine.arrays import Floats
from twolocus.engine.cells import SIZE, SQUARES
from twolocus.engine.clustering.request import GenotypeClusteringRequest
from twolocus.engine.clustering.result import STABLE, ClusteringStep
from twolocus.engine.clustering.trait import NEGLIGIBLE, GroupedTrait
from twolocus.engine.data.table import examples
from twolocus.engine.reports.phrases import counted
from twolocus.engine.schema import ResultNote

FEWEST_CENSORED = 3


def on_test(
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


def on_clusters(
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


def on_censoring(trait: GroupedTrait, names: list[str]) -> Iterator[ResultNote]:
    if (samples := trait.samples) is None:
        return
    censored, sizes = np.abs(np.bincount(samples.groups, np.sign(samples.depths))), trait.cells[SIZE]
    if unknown := [
        names[group] for group in np.flatnonzero((censored == sizes) & (sizes >= FEWEST_CENSORED))
    ]:
        yield ResultNote(
            "wholly_censored",
            f"Every value of {examples(unknown)} is beyond a limit. The truth may lie much further out than the cluster's.",
        )
