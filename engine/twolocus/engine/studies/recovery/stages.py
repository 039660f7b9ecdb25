"""A clustering study from end to end."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from twolocus.engine.analysis import Analysis
from twolocus.engine.arrays import Floats
from twolocus.engine.clustering.hypotheses import replicate_seconds
from twolocus.engine.data.dataset import Columns
from twolocus.engine.errors import InputError
from twolocus.engine.models.population import population_for
from twolocus.engine.resampling import BLOCK, require_enough_replicates
from twolocus.engine.stages import Chunk, Stage
from twolocus.engine.studies.recovery.measures import MEASURES, measure_recovery, pooled_null, true_partition
from twolocus.engine.studies.recovery.presentation import present
from twolocus.engine.studies.recovery.request import EXAMPLE, ClusteringStudyRequest
from twolocus.engine.studies.recovery.result import ClusteringStudyResult, MethodRecovery, TrueCell
from twolocus.engine.studies.sampling import Sampling
from twolocus.engine.studies.shares import proportion, study_schedule

POOLED_EXCEEDANCES = 100
"""The pool is large enough for this many of its statistics to pass the critical value."""


def prepare(request: ClusteringStudyRequest, _: Columns | None) -> Stage:
    request.refuse_case_control()
    require_enough_replicates(request.step_replicates, request.alpha)
    population = population_for(request.population, request.design)
    if (model := request.model.build(population)).link:
        raise InputError("Clustering needs a quantitative trait, so give the model no link.", "/model")
    sampling, methods = (
        Sampling(model, population, request.sample_size, errors=request.scatter(model)),
        request.clusterings(),
    )
    replicate = max(replicate_seconds(method, 9, request.sample_size, 2) for method in methods)
    full_steps = len(set(true_partition(sampling))) - 1 - request.pooled_null
    seconds = 5e-3 + replicate * (2 * BLOCK + request.step_replicates * max(full_steps, 0))
    measuring = MeasureRecovery(
        study_schedule(len(methods), request.dataset_count, seconds), request, sampling
    )
    if not request.pooled_null:
        return measuring
    sources = math.ceil(max(POOLED_EXCEEDANCES / request.alpha, 20_000) / BLOCK)
    return PoolNulls(study_schedule(len(methods), sources, 1e-3 + replicate * BLOCK), measuring)


@dataclass(frozen=True)
class MeasureRecovery(Stage):
    """The points are the methods."""

    request: ClusteringStudyRequest
    sampling: Sampling
    pools: list[Floats] | None = None

    def run(self, chunk: Chunk) -> list[Floats]:
        methods, alpha = self.request.clusterings(), self.request.alpha
        return [
            measure_recovery(
                self.sampling, methods[m], chunk.replicates, alpha, self.pools[m] if self.pools else None
            )
            for m in chunk.points
        ]

    def combine(self, parts: Iterator[list[Floats]]) -> ClusteringStudyResult:
        request, sampling = self.request, self.sampling
        cells = enumerate(zip(sampling.means, sampling.sds, true_partition(sampling), strict=True))
        return ClusteringStudyResult(
            sample_size=sampling.sample_size,
            dataset_count=request.dataset_count,
            replicates=request.step_replicates,
            methods=[
                _recovery(each.method, dict(zip(MEASURES, sums, strict=True)), request.dataset_count)
                for each, sums in zip(request.clusterings(), self.schedule.add_up(parts), strict=True)
            ],
            cells=[
                TrueCell(a=str(cell // 3), b=str(cell % 3), mean=mean, sd=sd, cluster=cluster + 1)
                for cell, (mean, sd, cluster) in cells
                if sampling.frequencies[cell]
            ],
            notes=request.model.assumptions(sampling.model, sampling.population),
        )


@dataclass(frozen=True)
class PoolNulls(Stage):
    following: MeasureRecovery

    def run(self, chunk: Chunk) -> list[Floats]:
        methods = self.following.request.clusterings()
        return [pooled_null(self.following.sampling, methods[m], chunk.replicates) for m in chunk.points]

    def combine(self, parts: Iterator[list[Floats]]) -> Stage:
        return replace(self.following, pools=self.schedule.add_up(parts, np.append))


def _recovery(name: str, sums: dict[str, float], count: int) -> MethodRecovery:
    index = sums["rand"] / count
    fields = {"adjusted_rand_index": index, "mean_cluster_count": sums["cluster_count"] / count}
    if count > 1:
        margin = 1.96 * math.sqrt(max(sums["rand_squared"] / count - index**2, 0) / (count - 1))
        fields |= {
            "adjusted_rand_index_lower": index - margin,
            "adjusted_rand_index_upper": min(index + margin, 1),
        }
    for share in ("power", "recovery", "recovery_without_test"):
        fields |= proportion(share, sums[share], count)
    return MethodRecovery(name=name, **fields)


clustering_study = Analysis(
    name="clustering_study",
    kind="clustering_study",
    route="clustering-studies",
    description="Simulate from one model, and count how often each clustering method finds the effect and the partition.",
    request_type=ClusteringStudyRequest,
    result_type=ClusteringStudyResult,
    prepare=prepare,
    present=present,
    examples={"A checkerboard of half an SD": EXAMPLE},
)
