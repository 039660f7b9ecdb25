"""One step of a test: its null model, and its statistic on observed and on resampled data."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.cells import summarise
from twolocus.engine.clustering.mixture import Mixture, best_fit
from twolocus.engine.clustering.nulls import Draw, correlation_within, normal_draws, null_errors, permutations
from twolocus.engine.clustering.ranks import exchangeable_clusters
from twolocus.engine.clustering.request import GenotypeClusteringRequest
from twolocus.engine.clustering.result import ClusteringStep
from twolocus.engine.clustering.rpm import critical_series, partition_statistics, restricted_partition
from twolocus.engine.clustering.search import step_statistics
from twolocus.engine.clustering.summaries import variance_explained
from twolocus.engine.clustering.trait import GroupedTrait
from twolocus.engine.data.traits import rescaled
from twolocus.engine.mixed import INDEPENDENT, Correlation
from twolocus.engine.resampling import Tally, blocks, generator


@dataclass(frozen=True)
class ClusterHypothesis:
    """That there are only `count` clusters. The null model is `clusters` to permute within, or `mixture`."""

    count: int
    statistic: float
    clusters: Ints | None = None
    mixture: Mixture | None = None
    correlation: Correlation = INDEPENDENT


def pose(trait: GroupedTrait, request: GenotypeClusteringRequest, count: int) -> ClusterHypothesis:
    observed = float(statistics(trait, request, count, trait.cells[None])[0])
    samples = trait.samples
    if request.calibration == "permutation" and samples is not None:
        clusters = exchangeable_clusters(samples, count)
        return ClusterHypothesis(count, observed, clusters, None, correlation_within(samples, clusters))
    mixture = best_fit(trait.cells, count, request.common_variance)
    correlation = correlation_within(samples, mixture.labels(trait.cells)) if samples else INDEPENDENT
    return ClusterHypothesis(count, observed, None, mixture, correlation)


def statistics(trait: GroupedTrait, request: GenotypeClusteringRequest, count: int, tables: Floats) -> Floats:
    if request.method == "mixture":
        return step_statistics(tables, request.common_variance, count)
    return partition_statistics(tables, *rpm_arguments(trait, request))


def rpm_arguments(trait: GroupedTrait, request: GenotypeClusteringRequest) -> tuple[Floats, bool, int]:
    series = critical_series(trait.group_count, request.alpha)
    return series, request.comparison == "games_howell", len(trait.slopes)


def most_steps(trait: GroupedTrait, request: GenotypeClusteringRequest) -> int:
    return 1 if request.method == "rpm" else min(request.max_clusters, trait.group_count) - 1


def partition(
    trait: GroupedTrait, request: GenotypeClusteringRequest, count: int
) -> tuple[Ints, Mixture | None]:
    """Each group's cluster, as it is reported. Only the mixture is told their number."""
    if request.method == "rpm":
        return restricted_partition(trait.cells, *rpm_arguments(trait, request))[0], None
    mixture = best_fit(trait.cells, count, request.common_variance)
    return mixture.labels(trait.cells), mixture


def null_model(trait: GroupedTrait, hypothesis: ClusterHypothesis) -> Draw:
    if hypothesis.mixture is not None:
        return normal_draws(trait, hypothesis.mixture, hypothesis.correlation)
    assert trait.samples is not None
    assert hypothesis.clusters is not None
    return permutations(trait.samples, hypothesis.clusters, hypothesis.correlation)


def null_statistics(
    trait: GroupedTrait, request: GenotypeClusteringRequest, hypothesis: ClusterHypothesis, replicates: range
) -> Floats:
    draw = null_model(trait, hypothesis)
    runs = blocks(request.seed, f"clustering step {hypothesis.count}", replicates)
    return np.concatenate([statistics(trait, request, hypothesis.count, draw(*run)) for run in runs])


def conclude(
    hypothesis: ClusterHypothesis, tally: Tally, earlier: list[ClusteringStep], alpha: float
) -> ClusteringStep:
    # One division of whole numbers, so that a sum of exactly alpha is not lost to rounding.
    spent = round(earlier[-1].summed_p_value * (1 + tally.replicates)) if earlier else 0
    summed = min(1.0, (spent + 1 + tally.exceedances) / (1 + tally.replicates))
    return ClusteringStep(
        cluster_count=hypothesis.count,
        statistic=hypothesis.statistic,
        p_value=tally.p_value,
        p_value_standard_error=tally.standard_error,
        summed_p_value=summed,
        accepted=summed <= alpha,
        failed_replicates=tally.failures,
    )


def p_value_of_means(trait: GroupedTrait) -> float:
    """That the genotypes' means are all equal, with no floor: by F, on the normal scores of samples."""
    count, size, samples, cells = trait.group_count, trait.sample_size, trait.samples, trait.cells
    if samples is not None:
        one = np.zeros(count, np.int64)
        errors = null_errors(samples, one, correlation_within(samples, one))[2]
        # Ties are broken at random, since the scores of tied values would not be normal.
        ranks = np.lexsort((generator(0, "ties").random(size), errors)).argsort()
        cells = summarise(samples.groups, rescaled("rank_normal", ranks.astype(np.float64)))
    share = variance_explained(cells)
    return float(special.betaincc((count - 1) / 2, (size - count) / 2, share)) if size > count else 1.0


def replicate_seconds(request: GenotypeClusteringRequest, groups: int, values: float, clusters: int) -> float:
    """About what one replicate costs. `values` counts the samples that it permutes, and a quarter for each covariate's."""
    fitting = 3e-9 * groups**2 if request.method == "rpm" else 2e-7 * groups * clusters**2
    return 1e-5 + 1e-8 * values + fitting
