"""`POST /v1/acceptance-studies`: simulate from one model, and see which models the data accept."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Literal

from pydantic import Field

from twolocus.engine.arrays import Floats
from twolocus.engine.penetrance.fitting import starts_for
from twolocus.engine.penetrance.models import CLASSICAL_NAMES, AllelicModel, Model, model_named
from twolocus.engine.studies.acceptance import ACCEPTED, RANKED_FIRST, UNTESTED, count_acceptances
from twolocus.engine.studies.sampling import Sampling
from twolocus.workers import limits
from twolocus.workers.analyses.definition import Analysis, Stage, require_enough_replicates
from twolocus.workers.analyses.studies.request import Alpha, DatasetCount, SampleSize, StudyRequest
from twolocus.workers.analyses.studies.schedule import Schedule, Sums, proportion
from twolocus.workers.errors import InputError, blaming
from twolocus.workers.schema import Label, Probability, Replicates, ReplyModel, RequestModel, ResultNote
from twolocus.workers.specs.model import AllelicParameters
from twolocus.workers.specs.population import population_for
from twolocus.workers.tables.dataset import Dataset

ParameterName = Literal["p_a1", "p_a2", "p_b1", "p_b2", "p_ext"]


class Sweep(RequestModel):
    """These parameters of an allelic model take each value together."""

    parameters: list[ParameterName] = Field(min_length=1, max_length=5)
    values: list[Probability] = Field(min_length=1, max_length=limits.STUDY_POINTS)


class AcceptanceStudyRequest(StudyRequest):
    sample_size: SampleSize | None = None
    sample_sizes: list[SampleSize] | None = Field(None, min_length=1, max_length=limits.STUDY_POINTS)
    """In place of `sample_size`, to see how many it takes to tell models apart."""
    sweep: list[Sweep] | None = Field(None, min_length=1, max_length=5)
    """Several sweeps make a grid."""
    dataset_count: DatasetCount = 1000
    """At each point."""
    models: list[Label] = Field(list(CLASSICAL_NAMES), min_length=1, max_length=100)
    """Those to fit. An allelic truth is always fitted too, as the control."""
    fixed_parameters: list[ParameterName] | None = Field(None, max_length=5)
    """Those that the control keeps at their true values; by default, masking alleles' that are 1 and not swept."""
    full_masking: bool = False
    """Fix the masking allele's penetrance at 1 in the other recessive models, as a backcross always does."""
    alpha: Alpha = 0.05
    replicates: Replicates = 0
    """0 is the paper's χ² test of fit; more bootstraps each data set."""


class SweptValue(ReplyModel):
    name: str
    value: float


class ModelAcceptance(ReplyModel):
    """Shares of the data sets, each with its 95% Monte Carlo interval."""

    name: str
    control: bool
    accepted: float
    accepted_lower: float
    accepted_upper: float
    ranked_first: float
    """By AIC, among the models fitted here. Models that tie share a data set."""
    ranked_first_lower: float
    ranked_first_upper: float
    untested_count: int
    """Data sets that left the model no degrees of freedom. They count as accepted."""


class AcceptancePoint(ReplyModel):
    sample_size: int
    swept: list[SweptValue]
    models: list[ModelAcceptance]


class AcceptanceStudyResult(ReplyModel):
    dataset_count: int
    fixed_parameters: list[str]
    points: list[AcceptancePoint]
    notes: list[ResultNote]


@dataclass(frozen=True)
class Point:
    sampling: Sampling
    swept: dict[str, float]
    fixed: dict[str, float]


@dataclass(frozen=True)
class Plan:
    request: AcceptanceStudyRequest
    points: list[Point]
    schedule: Schedule


def prepare(request: AcceptanceStudyRequest, _: Dataset | None) -> Stage[Plan]:
    request.refuse_case_control()
    require_enough_replicates(request.replicates, request.alpha)
    if (request.sample_size is None) == (request.sample_sizes is None):
        raise InputError("Give either sample_size or sample_sizes.", "/sample_size")
    for index, name in enumerate(request.models):
        with blaming(f"/models/{index}"):
            model_named(name)
    points = list(_points(request))
    models = _models(request, points[0])
    descents = sum(len(starts_for(model)) if isinstance(model, AllelicModel) else 0.5 for model in models)
    seconds = 7e-6 * descents * (1 + request.replicates)
    schedule = Schedule.of(len(points), request.dataset_count, seconds, 3e-4 * len(models))
    return Stage(Plan(request, points, schedule), schedule.chunk_count)


def _points(request: AcceptanceStudyRequest) -> Iterator[Point]:
    spec, sweeps = request.model, request.sweep or []
    sizes = request.sample_sizes or [request.sample_size or 0]
    if (count := len(sizes) * math.prod(len(sweep.values) for sweep in sweeps)) > limits.STUDY_POINTS:
        raise InputError(
            f"The grid has {count:,} points, and the limit is {limits.STUDY_POINTS:,}.", "/sweep"
        )
    names = [name for sweep in sweeps for name in sweep.parameters]
    if len(set(names)) < len(names):
        raise InputError("A parameter can be in one sweep only.", "/sweep")
    if (sweeps or request.fixed_parameters) and spec.parameters is None:
        raise InputError(
            "Only an allelic model has these parameters.", "/sweep" if sweeps else "/fixed_parameters"
        )
    population = population_for(request.population, request.design)
    for values in product(*(sweep.values for sweep in sweeps)):
        swept: dict[str, float] = {
            n: value for sweep, value in zip(sweeps, values, strict=True) for n in sweep.parameters
        }
        given = spec.parameters.model_dump(exclude_none=True) | swept if spec.parameters else {}
        truth = (spec.model_copy(update={"parameters": AllelicParameters(**given)}) if swept else spec).build(
            population
        )
        if truth.link is None:
            raise InputError("Penetrance models need a binary trait, so give the model a link.", "/model")
        if strays := set(request.fixed_parameters or ()) - given.keys():
            raise InputError(f"{spec.name} has no parameter {min(strays)}.", "/fixed_parameters")
        fixed = {name: given[name] for name in _fixed_names(request, given, swept)}
        yield from (Point(Sampling(truth, population, size), swept, fixed) for size in sizes)


def _control(request: AcceptanceStudyRequest) -> AllelicModel | None:
    model = model_named(request.model.name or "") if request.model.form == "allelic" else None
    return model if isinstance(model, AllelicModel) else None


def _fixed_names(
    request: AcceptanceStudyRequest, given: dict[str, float], swept: dict[str, float]
) -> list[str]:
    if (control := _control(request)) is None or request.fixed_parameters is not None:
        return list(request.fixed_parameters or ())
    masking = control.masking_parameters().values()
    return [
        name for name in masking if name not in swept and (given[name] == 1 or request.cross == "backcross")
    ]


def _models(request: AcceptanceStudyRequest, point: Point) -> list[Model]:
    """The control first, if there is one."""
    models = {name: model_named(name) for name in request.models}
    for name, model in models.items():
        if isinstance(model, AllelicModel) and (request.full_masking or request.cross == "backcross"):
            models[name] = model.fixing(dict.fromkeys(model.masking_parameters().values(), 1.0))
    if control := _control(request):
        models.pop(control.name, None)
        return [control.fixing(point.fixed), *models.values()]
    return list(models.values())


def run_chunk(plan: Plan, index: int) -> Sums:
    options = plan.request.model_dump(include={"alpha", "replicates", "seed"})

    def measure(point: int, datasets: range) -> Floats:
        return count_acceptances(
            plan.points[point].sampling, _models(plan.request, plan.points[point]), datasets, **options
        )

    return plan.schedule.run(index, measure)


def combine(plan: Plan, parts: Iterator[Sums]) -> AcceptanceStudyResult:
    request, count, first = plan.request, plan.request.dataset_count, plan.points[0]
    points = [
        AcceptancePoint(
            sample_size=point.sampling.sample_size,
            swept=[SweptValue(name=name, value=value) for name, value in point.swept.items()],
            models=[
                ModelAcceptance(
                    name=model.name,
                    control=model.name == request.model.name,
                    untested_count=round(of_model[UNTESTED]),
                    **proportion("accepted", of_model[ACCEPTED], count),
                    **proportion("ranked_first", of_model[RANKED_FIRST], count),
                )
                for model, of_model in zip(_models(request, point), sums.T, strict=True)
            ],
        )
        for point, sums in zip(plan.points, plan.schedule.add_up(parts), strict=True)
    ]
    notes = request.model.assumptions(first.sampling.model, first.sampling.population)
    if any(model.untested_count for point in points for model in point.models):
        message = "Some data sets left a model no degrees of freedom. It could not be tested there, and counts as accepted."
        notes.append(ResultNote(code="untested_datasets", message=message))
    return AcceptanceStudyResult(
        dataset_count=count, fixed_parameters=list(first.fixed), points=points, notes=notes
    )


EXAMPLE = {
    "model": {
        "form": "allelic",
        "name": "CAM3(a2/b2)",
        "parameters": {"p_a2": 0.7, "p_b2": 0.7, "p_ext": 0.1},
    },
    "design": "f2",
    "sample_sizes": [125, 250, 500, 1000],
    "seed": 1,
}

ACCEPTANCE_STUDY = Analysis(
    kind="acceptance_study",
    route="acceptance-studies",
    description="Simulate from one model, and count how often each penetrance model is accepted and ranks first.",
    request_type=AcceptanceStudyRequest,
    plan_type=Plan,
    part_type=Sums,
    result_type=AcceptanceStudyResult,
    prepare=prepare,
    run_chunk=run_chunk,
    combine=combine,
    examples={"How many mice tell cumulative action from the classical models?": EXAMPLE},
)
