"""A genotype clustering from end to end: a stage for each step of the test, and one for stability."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np

from twolocus.engine import limits
from twolocus.engine.analysis import Analysis
from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.clustering.description import Grouping, describe
from twolocus.engine.clustering.hypotheses import (
    ClusterHypothesis,
    conclude,
    most_steps,
    null_statistics,
    partition,
    pose,
    replicate_seconds,
    rpm_arguments,
)
from twolocus.engine.clustering.mixture import Mixture, quick_fit
from twolocus.engine.clustering.presentation import present
from twolocus.engine.clustering.request import DIPLOTYPES, GenotypeClusteringRequest
from twolocus.engine.clustering.result import ClusteringAccount, ClusteringStep, GenotypeClusteringResult
from twolocus.engine.clustering.rpm import restricted_partition
from twolocus.engine.clustering.stability import count_agreements
from twolocus.engine.clustering.trait import from_samples, from_summaries
from twolocus.engine.data.dataset import Columns
from twolocus.engine.data.kinship import deferred_for_kinship
from twolocus.engine.data.loading import LOCUS_ROLES
from twolocus.engine.data.observations import load_observations
from twolocus.engine.errors import InputError
from twolocus.engine.resampling import BLOCK, Tally, blocks
from twolocus.engine.stages import NO_CHUNKS, Chunk, Schedule, Stage, require_time


def prepare(request: GenotypeClusteringRequest, dataset: Columns | None) -> Stage:
    grouping = _load(request, dataset)
    request.check(groups := grouping.trait.group_count)
    most = 2 if request.method == "rpm" else request.cluster_count or min(request.max_clusters, groups)
    steps = sum(_seconds(grouping, count) for count in range(2, most + 1) if request.tested)
    seconds = request.replicates * steps + request.stability_replicates * _seconds(grouping, most)
    require_time(
        seconds,
        limits.CLUSTERING_PROCESSOR_SECONDS,
        "This",
        "Lower replicates or max_clusters.",
        "/replicates",
    )
    return BeginClustering(NO_CHUNKS, grouping)


def _load(request: GenotypeClusteringRequest, dataset: Columns | None) -> Grouping:
    data = load_observations(request, dataset, trait_types=("quantitative",), diallelic=False).by_person()
    echoes = [locus.echo for locus in data.loci]
    joint, groups = np.unique([locus.codes for locus in data.loci], axis=1, return_inverse=True)
    if not 2 <= joint.shape[1] <= limits.CLUSTERED_GENOTYPES:
        message = f"Clustering takes 2 to {limits.CLUSTERED_GENOTYPES:,} genotypes, and these data have {joint.shape[1]:,}."
        raise InputError(message, "/a")
    if data.covariates.size > limits.CLUSTERING_COVARIATE_VALUES:
        message = f"Samples times covariate terms come to {data.covariates.size:,}; the limit is {limits.CLUSTERING_COVARIATE_VALUES:,}."
        raise InputError(message, "/covariates")
    if data.sizes is None or data.squares is None:
        trait = from_samples(
            groups.ravel(), data.values, data.covariates, data.covariate_names, data.relatedness
        )
    else:
        trait = from_summaries(groups.ravel(), data.sizes, data.values, data.squares)
    genotypes = [
        [echo.genotypes[code] for echo, code in zip(echoes, codes, strict=True)] for codes in joint.T
    ]
    account = ClusteringAccount(**dict(data.account) | dict(zip(LOCUS_ROLES, echoes, strict=False)))
    return Grouping(request.without_data(), trait, genotypes, account)


@dataclass(frozen=True)
class BeginClustering(Stage):
    """The first fit calls kernels, so it waits for a worker."""

    grouping: Grouping

    def combine(self, parts: Iterator[None]) -> Stage | GenotypeClusteringResult:
        return _next_step(self.grouping, []) if self.grouping.request.tested else _assign(self.grouping, [])


@dataclass(frozen=True)
class JudgeStep(Stage):
    grouping: Grouping
    earlier: list[ClusteringStep]
    hypothesis: ClusterHypothesis

    def run(self, chunk: Chunk) -> Tally:
        resampled = null_statistics(
            self.grouping.trait, self.grouping.request, self.hypothesis, chunk.replicates
        )
        return Tally.of(self.hypothesis.statistic, resampled)

    def combine(self, parts: Iterator[Tally]) -> Stage | GenotypeClusteringResult:
        grouping, request = self.grouping, self.grouping.request
        steps = [*self.earlier, conclude(self.hypothesis, sum(parts, Tally()), self.earlier, request.alpha)]
        more = steps[-1].accepted and len(steps) < most_steps(grouping.trait, request)
        return _next_step(grouping, steps) if more else _assign(grouping, steps)


@dataclass(frozen=True)
class MeasureStability(Stage):
    grouping: Grouping
    steps: list[ClusteringStep]
    labels: Ints
    mixture: Mixture | None

    def run(self, chunk: Chunk) -> Ints:
        runs = blocks(self.grouping.request.seed, "clustering stability", chunk.replicates)
        return count_agreements(self.grouping.trait, self.labels, self._partition, runs)

    def _partition(self, cells: Floats) -> Ints:
        if self.mixture is None:
            return restricted_partition(cells, *rpm_arguments(self.grouping.trait, self.grouping.request))[0]
        return quick_fit(cells, len(self.mixture.means), self.grouping.request.common_variance).labels(cells)

    def combine(self, parts: Iterator[Ints]) -> GenotypeClusteringResult:
        stability = reduce(add, parts) / self.schedule.replicates
        return describe(self.grouping, self.steps, self.labels, self.mixture, stability)


def _next_step(grouping: Grouping, steps: list[ClusteringStep]) -> Stage:
    count, request = len(steps) + 1, grouping.request
    schedule = Schedule.of(_seconds(grouping, count + 1), replicates=request.replicates, block=BLOCK)
    return JudgeStep(schedule, grouping, steps, pose(grouping.trait, request, count))


def _assign(grouping: Grouping, steps: list[ClusteringStep]) -> Stage | GenotypeClusteringResult:
    request = grouping.request
    labels, mixture = partition(
        grouping.trait, request, request.cluster_count or 1 + sum(step.accepted for step in steps)
    )
    if len(set(labels)) == 1 or not request.stability_replicates:
        return describe(grouping, steps, labels, mixture, None)
    schedule = Schedule.of(
        _seconds(grouping, int(labels.max()) + 1), replicates=request.stability_replicates, block=BLOCK
    )
    return MeasureStability(schedule, grouping, steps, labels, mixture)


def _seconds(grouping: Grouping, clusters: int) -> float:
    trait = grouping.trait
    values = 0 if trait.samples is None else trait.sample_size * (1 + len(trait.slopes) / 4)
    values *= 10 if trait.samples and trait.samples.relatedness else 1
    return replicate_seconds(grouping.request, trait.group_count, values, clusters)


def _warm_up() -> None:
    few: dict[str, Any] = DIPLOTYPES | {"replicates": 9, "alpha": 0.5, "max_clusters": 2}
    cluster_genotypes(**few, calibration="parametric")
    cluster_genotypes(**few, method="rpm")


cluster_genotypes = Analysis(
    name="cluster_genotypes",
    kind="genotype_clustering",
    route="genotype-clusterings",
    description="Find how many groups the genotypes form in a quantitative trait, and which belongs where.",
    request_type=GenotypeClusteringRequest,
    result_type=GenotypeClusteringResult,
    prepare=prepare,
    deferred_bytes=partial(deferred_for_kinship, prepare),
    present=present,
    examples={"A drug's clearance by CYP2D6 diplotype (made-up values)": DIPLOTYPES},
    warm_up=_warm_up,
)
