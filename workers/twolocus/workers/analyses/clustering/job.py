"""A genotype clustering as stages of chunks: one stage for each step of the test, and one for stability."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace

from twolocus.engine.clustering import analysis
from twolocus.engine.clustering.analysis import Counts, State
from twolocus.engine.clustering.options import OptionError, Options, check
from twolocus.workers import limits
from twolocus.workers.analyses.clustering.grouping import Grouping, load_grouping
from twolocus.workers.analyses.clustering.request import DIPLOTYPES, GenotypeClusteringRequest
from twolocus.workers.analyses.clustering.result import GenotypeClusteringResult, build_result
from twolocus.workers.analyses.definition import Analysis, Stage
from twolocus.workers.errors import InputError
from twolocus.workers.tables.dataset import Dataset


@dataclass(frozen=True)
class Plan:
    grouping: Grouping
    options: Options
    state: State | None = None
    """Absent until a worker has made the first fit."""


def prepare(request: GenotypeClusteringRequest, dataset: Dataset | None) -> Stage[Plan]:
    grouping = load_grouping(request, dataset)
    options = Options(**request.model_dump(include={field.name for field in fields(Options)}))
    try:
        check(options, grouping.trait)
    except OptionError as error:
        raise InputError(str(error), f"/{error.option}") from None
    if (seconds := analysis.most_seconds(grouping.trait, options)) > limits.CLUSTERING_PROCESSOR_SECONDS:
        message = (
            f"This could take {seconds:,.0f} seconds of processor time, and the limit is "
            f"{limits.CLUSTERING_PROCESSOR_SECONDS:,}. Lower replicates or max_clusters."
        )
        raise InputError(message, "/replicates")
    return Stage(Plan(grouping, options), 0)


def run_chunk(plan: Plan, index: int) -> Counts:
    assert plan.state is not None
    stage = plan.grouping.trait, plan.options, plan.state
    return analysis.run_chunk(*stage, analysis.chunks(*stage)[index])


def combine(plan: Plan, parts: Iterator[Counts]) -> GenotypeClusteringResult | Stage[Plan]:
    trait, options = plan.grouping.trait, plan.options
    if plan.state is None:
        state = analysis.begin(trait, options)
    else:
        state = analysis.advance(trait, options, plan.state, list(parts))
    if runs := analysis.chunks(trait, options, state):
        return Stage(replace(plan, state=state), len(runs))
    return build_result(analysis.finish(trait, options, state), plan.grouping)


def warm_up() -> None:
    few = DIPLOTYPES | {"replicates": 9, "alpha": 0.5, "max_clusters": 2}
    for choices in ({"calibration": "parametric"}, {"method": "rpm"}):
        GENOTYPE_CLUSTERING.run_here(few | choices)


GENOTYPE_CLUSTERING = Analysis(
    kind="genotype_clustering",
    route="genotype-clusterings",
    description="Find how many groups the genotypes form in a quantitative trait, and which belongs where.",
    request_type=GenotypeClusteringRequest,
    plan_type=Plan,
    part_type=Counts,
    result_type=GenotypeClusteringResult,
    prepare=prepare,
    run_chunk=run_chunk,
    combine=combine,
    examples={"A drug's clearance by CYP2D6 diplotype (made-up values)": DIPLOTYPES},
    warm_up=warm_up,
)
