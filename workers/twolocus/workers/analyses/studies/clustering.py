"""`POST /v1/clustering-studies`: the power of the clustering methods, and their recovery of the truth."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from pydantic import Field

from twolocus.engine.arrays import Floats
from twolocus.engine.clustering.options import Options
from twolocus.engine.resampling import BLOCK
from twolocus.engine.studies.recovery import MEASURES, measure_recovery, pooled_null, true_partition
from twolocus.engine.studies.sampling import Sampling
from twolocus.workers import limits
from twolocus.workers.analyses.definition import Analysis, Stage, require_enough_replicates
from twolocus.workers.analyses.studies.request import (
    Alpha,
    DatasetCount,
    SampleSize,
    StudyRequest,
    WithErrors,
)
from twolocus.workers.analyses.studies.schedule import Schedule, Sums, proportion
from twolocus.workers.errors import InputError, blaming
from twolocus.workers.schema import ReplyModel, ResultNote
from twolocus.workers.specs.population import population_for
from twolocus.workers.tables.dataset import Dataset

POOLED_EXCEEDANCES = 100
"""The pool is large enough for this many of its statistics to pass the critical value."""


class ClusteringStudyRequest(StudyRequest, WithErrors):
    sample_size: SampleSize
    dataset_count: DatasetCount = 1000
    methods: list[Literal["mixture", "rpm"]] = Field(["mixture", "rpm"], min_length=1, max_length=2)
    alpha: float = Field(0.05, ge=1e-4, le=0.5)
    replicates: int | None = Field(None, ge=1, le=limits.REPLICATES)
    """For each step of each test; by default 999, or the fewest that alpha allows if that is more."""
    calibration: Literal["permutation", "parametric"] = "permutation"
    """The mixture's. RPM is always tested by permutation."""
    pooled_null: bool = False
    """Judge each first step against replicates pooled across data sets, which is far quicker at a small alpha."""
    common_variance: bool = False
    comparison: Literal["tukey_kramer", "games_howell"] = "tukey_kramer"
    comparison_alpha: Alpha | None = None
    """The level of RPM's pairwise tests; by default `alpha`, as in a genotype clustering."""


class MethodRecovery(ReplyModel):
    """Shares of the data sets, and the mean index, each with its 95% Monte Carlo interval."""

    name: str
    power: float
    """The first test is significant."""
    power_lower: float
    power_upper: float
    recovery: float
    """The partition that the analysis reports is exactly the true one. With no significant test, it is one cluster."""
    recovery_lower: float
    recovery_upper: float
    recovery_without_test: float
    """The same for the mixture told the true number of clusters, and for RPM's partition, significant or not."""
    recovery_without_test_lower: float
    recovery_without_test_upper: float
    adjusted_rand_index: float
    """Between the reported and the true partition of the occupied cells."""
    adjusted_rand_index_lower: float | None = None
    adjusted_rand_index_upper: float | None = None
    mean_cluster_count: float


class TrueCell(ReplyModel):
    a: str
    b: str
    mean: float
    sd: float
    cluster: int


class ClusteringStudyResult(ReplyModel):
    sample_size: int
    dataset_count: int
    replicates: int
    methods: list[MethodRecovery]
    cells: list[TrueCell]
    notes: list[ResultNote]


@dataclass(frozen=True)
class Plan:
    """The schedule's points are the methods. With a pooled null, a stage that fills `pools` comes first."""

    request: ClusteringStudyRequest
    sampling: Sampling
    methods: list[Options]
    schedule: Schedule
    pooling: Schedule | None = None
    pools: list[Floats] | None = None


@dataclass(frozen=True)
class Part:
    sums: Sums | None = None
    nulls: dict[int, Floats] | None = None


def prepare(request: ClusteringStudyRequest, _: Dataset | None) -> Stage[Plan]:
    request.refuse_case_control()
    replicates = request.replicates or max(999, math.ceil(5 / request.alpha) - 1)
    require_enough_replicates(replicates, request.alpha)
    population = population_for(request.population, request.design)
    if (model := request.model.build(population)).link:
        raise InputError("Clustering needs a quantitative trait, so give the model no link.", "/model")
    with blaming("/model"):
        sampling = Sampling(model, population, request.sample_size, errors=request.scatter(model))
    shared = Options(alpha=request.alpha, replicates=replicates, seed=request.seed)
    of_method = {
        "mixture": replace(shared, calibration=request.calibration, common_variance=request.common_variance),
        "rpm": replace(
            shared,
            method="rpm",
            comparison=request.comparison,
            alpha=request.comparison_alpha or request.alpha,
        ),
    }
    methods = [of_method[name] for name in dict.fromkeys(request.methods)]

    replicate = 1e-5 + 1e-8 * request.sample_size
    full_steps = len(set(true_partition(sampling))) - 1 - request.pooled_null
    seconds = 5e-3 + replicate * (2 * BLOCK + replicates * max(full_steps, 0))
    plan = Plan(request, sampling, methods, Schedule.of(len(methods), request.dataset_count, seconds))
    if not request.pooled_null:
        return Stage(plan, plan.schedule.chunk_count)
    sources = math.ceil(max(POOLED_EXCEEDANCES / request.alpha, 20_000) / BLOCK)
    pooling = Schedule.of(len(methods), sources, 1e-3 + replicate * BLOCK)
    return Stage(replace(plan, pooling=pooling), pooling.chunk_count)


def run_chunk(plan: Plan, index: int) -> Part:
    if plan.pooling:
        pieces = plan.pooling.pieces(index)
        return Part(
            nulls={m: pooled_null(plan.sampling, plan.methods[m], datasets) for m, datasets in pieces}
        )

    def measure(method: int, datasets: range) -> Floats:
        pool = plan.pools[method] if plan.pools else None
        return measure_recovery(plan.sampling, plan.methods[method], datasets, plan.request.alpha, pool)

    return Part(plan.schedule.run(index, measure))


def combine(plan: Plan, parts: Iterator[Part]) -> ClusteringStudyResult | Stage[Plan]:
    if plan.pooling:
        nulls = [part.nulls or {} for part in parts]
        pools = [
            np.concatenate([found[m] for found in nulls if m in found]) for m in range(len(plan.methods))
        ]
        return Stage(replace(plan, pooling=None, pools=pools), plan.schedule.chunk_count)
    sampling, count = plan.sampling, plan.request.dataset_count
    totals = plan.schedule.add_up(part.sums for part in parts if part.sums)
    cells = enumerate(zip(sampling.means, sampling.sds, true_partition(sampling), strict=True))
    return ClusteringStudyResult(
        sample_size=sampling.sample_size,
        dataset_count=count,
        replicates=plan.methods[0].replicates,
        methods=[
            _recovery(o.method, dict(zip(MEASURES, sums, strict=True)), count)
            for o, sums in zip(plan.methods, totals, strict=True)
        ],
        cells=[
            TrueCell(a=str(cell // 3), b=str(cell % 3), mean=mean, sd=sd, cluster=cluster + 1)
            for cell, (mean, sd, cluster) in cells
            if sampling.frequencies[cell]
        ],
        notes=plan.request.model.assumptions(sampling.model, sampling.population),
    )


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


EXAMPLE = {
    "model": {"form": "pattern", "name": "checkerboard", "levels": {"low": 1, "high": 1.5}, "residual_sd": 1},
    "design": "f2",
    "sample_size": 300,
    "dataset_count": 50,
    "replicates": 199,
    "seed": 1,
}

CLUSTERING_STUDY = Analysis(
    kind="clustering_study",
    route="clustering-studies",
    description="Simulate from one model, and count how often each clustering method finds the effect and the partition.",
    request_type=ClusteringStudyRequest,
    plan_type=Plan,
    part_type=Part,
    result_type=ClusteringStudyResult,
    prepare=prepare,
    run_chunk=run_chunk,
    combine=combine,
    examples={"A checkerboard of half an SD": EXAMPLE},
)
