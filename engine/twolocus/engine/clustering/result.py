"""A finished clustering, on the trait's own scale, with notes on how to read it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.clustering.cautions import cautions
from twolocus.engine.clustering.cells import MEAN, SIZE, SQUARES, pool, variance_explained
from twolocus.engine.clustering.hypotheses import Step
from twolocus.engine.clustering.mixture import Mixture
from twolocus.engine.clustering.options import Options
from twolocus.engine.clustering.trait import NEGLIGIBLE, GroupedTrait, Slope
from twolocus.engine.notes import Note

STABLE = 0.8
"""An assignment that holds in fewer replicates than this is not to be trusted."""


@dataclass(frozen=True)
class Cluster:
    """A mixture's component. In a restricted partition, the plain mean, SD and share of the groups."""

    mean: float
    sd: float | None
    weight: float
    sample_size: int
    groups: list[int]


@dataclass(frozen=True)
class Group:
    sample_size: int
    mean: float
    sd: float | None
    cluster: int
    memberships: list[float]
    stability: float | None


@dataclass(frozen=True)
class Clustering:
    """Means, SDs and variances are those of the trait after adjusting for any covariates."""

    clusters: list[Cluster]
    groups: list[Group]
    steps: list[Step]
    p_value: float | None
    p_value_standard_error: float | None
    penalized_log_likelihood: float | None
    variance_explained: float
    variance_explained_by_genotypes: float
    slopes: list[Slope]
    notes: list[Note]


def describe(
    trait: GroupedTrait,
    options: Options,
    steps: list[Step],
    labels: Ints,
    mixture: Mixture | None,
    stability: Floats | None,
) -> Clustering:
    count = int(labels.max()) + 1 if mixture is None else len(mixture.means)
    pooled = pool(trait.cells, labels, count)
    if mixture is None:
        means, sds, weights = (
            pooled[MEAN],
            _sample_sds(pooled, trait.scale),
            np.bincount(labels) / len(labels),
        )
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
        Cluster(
            mean=trait.centre + trait.scale * float(means[k]),
            sd=sds[k],
            weight=float(weights[k]),
            sample_size=int(pooled[SIZE, k]),
            groups=np.flatnonzero(labels == k).tolist(),
        )
        for k in range(count)
    ]
    groups = [
        Group(
            sample_size=int(trait.cells[SIZE, g]),
            mean=trait.centre + trait.scale * float(trait.cells[MEAN, g]),
            sd=sd,
            cluster=int(labels[g]),
            memberships=memberships[g].tolist(),
            stability=None if stability is None else float(stability[g]),
        )
        for g, sd in enumerate(_sample_sds(trait.cells, trait.scale))
    ]
    counted = [step for step in steps if step.accepted] or steps
    return Clustering(
        clusters=clusters,
        groups=groups,
        steps=steps,
        p_value=counted[-1].summed_p_value if steps else None,
        p_value_standard_error=math.hypot(*(step.tally.standard_error for step in counted))
        if steps
        else None,
        penalized_log_likelihood=likelihood,
        variance_explained=variance_explained(pooled) if len(set(labels)) > 1 else 0.0,
        variance_explained_by_genotypes=variance_explained(trait.cells),
        slopes=list(trait.slopes),
        notes=[
            *_test_notes(trait, options, steps, count),
            *_cluster_notes(options, pooled, stability),
            *cautions(trait, options, labels, pooled),
        ],
    )


def _sample_sds(cells: Floats, scale: float) -> list[float | None]:
    pairs = zip(cells[SIZE], cells[SQUARES], strict=True)
    return [scale * math.sqrt(squares / (size - 1)) if size > 1 else None for size, squares in pairs]


def _test_notes(trait: GroupedTrait, options: Options, steps: list[Step], count: int) -> Iterator[Note]:
    if not steps:
        yield Note("not_tested", "No test was run, so nothing here shows that the clusters are real.")
        return
    last = steps[-1]
    if options.calibration == "parametric":
        yield Note(
            "normality_assumed",
            "These p-values hold only if the trait is normal within each genotype. With skew or heavy tails "
            "the mixture's are far too small.",
        )
    elif trait.sample_size == trait.group_count:
        yield Note(
            "only_singletons", "Every genotype is seen once, so a permutation test can detect nothing."
        )
    if failures := sum(step.tally.failures for step in steps):
        yield Note("failed_replicates", f"{failures} replicates had no statistic, and count as exceedances.")
    if not last.accepted and not last.tally.exceedances:
        yield Note(
            "too_few_replicates",
            f"No replicate reached the statistic for {last.count + 1} clusters, but the least p-value that "
            f"{options.replicates} replicates allow took the sum past alpha. Run more replicates.",
        )
    if options.method == "mixture" and last.accepted and count < trait.group_count:
        yield Note("max_clusters_reached", f"The test stopped at max_clusters, {count}. There may be more.")
    if options.method == "rpm" and not last.accepted and count > 1:
        yield Note("not_significant", "Chance explains a partition as good as this one: do not rely on it.")
    if options.method == "rpm" and last.accepted and count > 2:
        yield Note(
            "cluster_count_not_tested",
            f"The p-value says that genotype matters, not that there are {count} clusters. This method tends "
            "to keep too many; the mixture tests their number.",
        )


def _cluster_notes(options: Options, pooled: Floats, stability: Floats | None) -> Iterator[Note]:
    if empty := int((pooled[SIZE] == 0).sum()):
        yield Note(
            "empty_cluster",
            f"{empty} of the components are no genotype's likeliest: the data hold fewer clusters.",
        )
    flat = (pooled[SIZE] > 0) & (pooled[SQUARES] < NEGLIGIBLE**2 * pooled[SIZE])
    if options.method == "mixture" and not options.common_variance and flat.any():
        yield Note(
            "cluster_without_spread",
            "A cluster holds one sample or only tied values, so its SD comes from the penalty, not the data.",
        )
    if stability is not None and (unstable := int((stability < STABLE).sum())):
        yield Note(
            "unstable_assignments",
            f"{unstable} of the {len(stability)} genotypes keep their cluster in under {STABLE:.0%} of "
            "resampled data sets. Do not rely on those assignments.",
        )
