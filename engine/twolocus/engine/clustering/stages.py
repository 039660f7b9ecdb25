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
from twolocus.engine.cells import MEAN, pool
from twolocus.engine.clustering.activity import named_allele
from twolocus.engine.clustering.alleles import Alleles
from twolocus.engine.clustering.description import Clustering
from twolocus.engine.clustering.grouping import Grouping, load, settled
from twolocus.engine.clustering.hypotheses import (
    ClusterHypothesis,
    conclude,
    most_steps,
    null_statistics,
    pose,
    replicate_seconds,
    rpm_arguments,
)
from twolocus.engine.clustering.mixture import quick_fit
from twolocus.engine.clustering.modelling import model_of
from twolocus.engine.clustering.partition import Partition
from twolocus.engine.clustering.presentation import present
from twolocus.engine.clustering.request import DIPLOTYPES, GenotypeClusteringRequest
from twolocus.engine.clustering.result import ClusteringStep, GenotypeClusteringResult
from twolocus.engine.clustering.rpm import restricted_partition
from twolocus.engine.clustering.screening import Screening
from twolocus.engine.clustering.stability import count_agreements
from twolocus.engine.data.dataset import Columns
from twolocus.engine.data.kinship import deferred_for_kinship
from twolocus.engine.errors import InputError
from twolocus.engine.resampling import BLOCK, Tally, blocks
from twolocus.engine.stages import NO_CHUNKS, Chunk, Schedule, Stage, require_time


def prepare(request: GenotypeClusteringRequest, dataset: Columns | None) -> Stage:
    grouping, screening, names = load(request, dataset)
    request.check(groups := grouping.trait.group_count)
    for field in ("reference_allele", "null_allele"):
        named_allele(Alleles.of(grouping.loci, grouping.genotypes), request, field)
    if (
        request.smallest_ratio
        and np.median(screening.data.values if screening else grouping.trait.centre) <= 0
    ):
        raise InputError("A ratio needs a positive trait. Give smallest_difference.", "/smallest_ratio")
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
    return BeginClustering(NO_CHUNKS, grouping, screening, names)


@dataclass(frozen=True)
class BeginClustering(Stage):
    """The first fits call kernels, so they wait for a worker."""

    grouping: Grouping
    screening: Screening | None
    names: dict[int, str]

    def combine(self, parts: Iterator[None]) -> Stage | GenotypeClusteringResult:
        grouping = settled(self.grouping, self.screening, self.names) if self.screening else self.grouping
        return _next_step(grouping, []) if grouping.request.tested else _assign(grouping, [])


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
    clustering: Clustering

    def run(self, chunk: Chunk) -> Ints:
        grouping = self.clustering.grouping
        runs = blocks(grouping.request.seed, "clustering stability", chunk.replicates)
        return count_agreements(grouping.trait, self.clustering.labels, self._partition, runs)

    def _partition(self, cells: Floats) -> Ints:
        grouping, found = self.clustering.grouping, self.clustering.partition
        if grouping.request.method == "rpm":
            labels = restricted_partition(cells, *rpm_arguments(grouping.trait, grouping.request))[0]
        else:
            labels = quick_fit(cells, len(found.mixture.means), grouping.request.common_variance).labels(
                cells
            )
        components = self.clustering.model.components
        if components[-1].cluster == len(components):
            return labels
        # Each of a replicate's components is merged as the nearest of the reported ones was.
        nearest = np.abs(pool(cells, labels)[MEAN, :, None] - found.mixture.means).argmin(axis=1)
        return np.array([components[each].cluster - 1 for each in nearest])[labels]

    def combine(self, parts: Iterator[Ints]) -> GenotypeClusteringResult:
        return self.clustering.result(reduce(add, parts) / self.schedule.replicates)


def _next_step(grouping: Grouping, steps: list[ClusteringStep]) -> Stage:
    count, request = len(steps) + 1, grouping.request
    schedule = Schedule.of(_seconds(grouping, count + 1), replicates=request.replicates, block=BLOCK)
    return JudgeStep(schedule, grouping, steps, pose(grouping.trait, request, count))


def _assign(grouping: Grouping, steps: list[ClusteringStep]) -> Stage | GenotypeClusteringResult:
    request = grouping.request
    count = request.cluster_count or 1 + sum(step.accepted for step in steps)
    found = Partition.of(grouping.trait, request, count)
    clustering = Clustering(grouping, steps, found, model_of(grouping, found))
    if len(set(clustering.labels)) == 1 or not request.stability_replicates:
        return clustering.result(None)
    each = _seconds(grouping, len(found.mixture.means))
    return MeasureStability(
        Schedule.of(each, replicates=request.stability_replicates, block=BLOCK), clustering
    )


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
