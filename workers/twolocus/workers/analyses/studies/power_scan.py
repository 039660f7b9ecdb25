"""`POST /v1/power-scans`: power curves over a grid, by theory, by simulation, or both."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from twolocus.engine.arrays import Floats
from twolocus.engine.effects.power import Study
from twolocus.engine.errors import NoAnswerError
from twolocus.engine.studies.rejection import simulated_p_values
from twolocus.workers import limits
from twolocus.workers.analyses.definition import Analysis, JobRequest, Stage
from twolocus.workers.analyses.effects.power import FEWEST_EXPECTED, PlannedStudy
from twolocus.workers.analyses.studies.request import Alpha, DatasetCount
from twolocus.workers.analyses.studies.schedule import Schedule, Sums, proportion
from twolocus.workers.errors import InputError, blaming
from twolocus.workers.schema import ReplyModel, ResultNote
from twolocus.workers.specs.population import PopulationSpec
from twolocus.workers.tables.dataset import Dataset

AXIS = Field(min_length=1, max_length=limits.STUDY_POINTS)


class PowerScanRequest(JobRequest, PlannedStudy):
    sample_sizes: Annotated[list[Annotated[int, Field(ge=2, le=limits.SAMPLES_IN_CELL)]], AXIS]
    effect_factors: Annotated[list[Annotated[float, Field(ge=0, le=1e6)]], AXIS] = Field([1])
    """Multiples of the tested effects, on the scale of the analysis. The other effects stay as they are."""
    frequencies: Annotated[list[Annotated[float, Field(ge=1e-6, le=1 - 1e-6)]], AXIS] | None = None
    """Of allele 2 at both loci, in place of `population`."""
    alphas: Annotated[list[Alpha], AXIS] = Field([0.05])
    case_fractions: Annotated[list[Annotated[float, Field(ge=1e-4, le=1 - 1e-4)]], AXIS] | None = None
    """In place of `case_fraction`."""
    mode: Literal["analytic", "simulated", "both"] = "analytic"
    dataset_count: DatasetCount = 1000
    """At each point that is simulated."""
    target_power: float = Field(0.8, gt=0, le=0.999999)


class PowerPoint(ReplyModel):
    sample_size: int
    power_analytic: float | None = None
    power_simulated: float | None = None
    """With its 95% Monte Carlo interval."""
    power_simulated_lower: float | None = None
    power_simulated_upper: float | None = None
    untested_count: int | None = None
    """Simulated data sets whose empty cells left the test no degrees of freedom. They count as not rejected."""
    sparse: bool
    """Some cell expects under 10 affected, unaffected or samples, so large-sample theory may be off."""


class PowerCurve(ReplyModel):
    effect_factor: float
    frequency: float | None = None
    case_fraction: float | None = None
    alpha: float
    df: int
    sample_size_for_target: int | None = None
    """The smallest whose analytic power reaches the target, on the grid or off it. Absent if none does."""
    sample_size_for_target_simulated: int | None = None
    """Interpolated between the two simulated points on either side of the target, if there are such."""
    points: list[PowerPoint]


class PowerScanResult(ReplyModel):
    trait_type: str
    test: list[str]
    target_power: float
    dataset_count: int | None = None
    curves: list[PowerCurve]
    notes: list[ResultNote]


@dataclass(frozen=True)
class Setting:
    study: Study
    effect_factor: float
    frequency: float | None


@dataclass(frozen=True)
class Plan:
    """The schedule's points run over the sample sizes within each setting. One simulation serves every alpha."""

    request: PowerScanRequest
    settings: list[Setting]
    sample_sizes: list[int]
    notes: list[ResultNote]
    schedule: Schedule | None


def prepare(request: PowerScanRequest, _: Dataset | None) -> Stage[Plan]:
    for axis, single in (("frequencies", "population"), ("case_fractions", "case_fraction")):
        if getattr(request, axis) and getattr(request, single):
            raise InputError(f"Give only one of {axis} and {single}.", f"/{axis}")
    sizes = sorted(set(request.sample_sizes))
    axes: list[Sequence[float | None]] = [
        request.frequencies or [None],
        request.case_fractions or [request.case_fraction],
    ]
    curves = math.prod(map(len, axes)) * len(request.effect_factors) * len(request.alphas)
    for what, count, limit in (
        ("curves", curves, limits.POWER_CURVES),
        ("points", curves * len(sizes), limits.POWER_POINTS),
    ):
        if count > limit:
            raise InputError(f"The grid has {count:,} {what}, and the limit is {limit:,}.", "/sample_sizes")

    settings = []
    for frequency, case_fraction in product(*axes):
        spec = frequency and PopulationSpec.model_validate(
            {locus: {"frequency": frequency} for locus in "ab"}
        )
        study = request.model_copy(
            update={"population": spec or request.population, "case_fraction": case_fraction}
        ).study()
        with blaming("/test"):
            smallest = study.smallest_sample
        if sizes[0] < smallest:
            raise InputError(f"The full model needs at least {smallest} samples.", "/sample_sizes")
        if study.model.link is None and study.model.residual_sd is None:
            raise InputError(
                "Power for a quantitative trait needs residual_sd; a binary one needs a link.", "/model"
            )
        with blaming("/effect_factors"):
            settings += [
                Setting(study if f == 1 else study.scaled(f), f, frequency) for f in request.effect_factors
            ]
    for study in (setting.study for setting in settings):
        with blaming("/model"):
            if study.fewest_expected(1) == 0 and study.method == "expected_information":
                raise NoAnswerError("The expected information is not defined where a penetrance is 0 or 1.")
    schedule = None
    if request.mode != "analytic":
        seconds = 1e-4 if study.model.link else 5e-6
        schedule = Schedule.of(len(settings) * len(sizes), request.dataset_count, seconds, 2e-3)
    notes = request.model.assumptions(study.model, study.population)
    return Stage(Plan(request, settings, sizes, notes, schedule), schedule.chunk_count if schedule else 0)


def run_chunk(plan: Plan, index: int) -> Sums:
    def rejections(point: int, datasets: range) -> Floats:
        """Those at each alpha, and then the data sets with no test."""
        setting, size = divmod(point, len(plan.sample_sizes))
        p_values = simulated_p_values(
            plan.settings[setting].study, plan.sample_sizes[size], datasets, plan.request.seed
        )
        return np.append((p_values[:, None] <= plan.request.alphas).sum(axis=0), np.isnan(p_values).sum())

    assert plan.schedule
    return plan.schedule.run(index, rejections)


def combine(plan: Plan, parts: Iterator[Sums]) -> PowerScanResult:
    request, first = plan.request, plan.settings[0].study
    shape = len(plan.settings), len(plan.sample_sizes), len(request.alphas) + 1
    rejections = plan.schedule.add_up(parts).reshape(shape) if plan.schedule else None
    curves = [
        _curve(plan, setting, alpha, None if rejections is None else rejections[row][:, [column, -1]])
        for row, setting in enumerate(plan.settings)
        for column, alpha in enumerate(request.alphas)
    ]
    return PowerScanResult(
        trait_type="binary" if first.model.link else "quantitative",
        test=list(first.tested),
        target_power=request.target_power,
        dataset_count=request.dataset_count if plan.schedule else None,
        curves=curves,
        notes=[*plan.notes, *_warnings([point for curve in curves for point in curve.points])],
    )


def _warnings(points: list[PowerPoint]) -> Iterator[ResultNote]:
    if any(point.untested_count for point in points):
        message = (
            "In some data sets, empty cells left the test no degrees of freedom, and they count as not rejected. "
            "A smaller full_model needs fewer cells."
        )
        yield ResultNote(code="untested_datasets", message=message)
    if any((point.power_analytic or 0) > (point.power_simulated_upper or 1) + 0.05 for point in points):
        message = "Simulated power is well below analytic power at some points, so the analytic sample size may be too small."
        yield ResultNote(code="simulation_disagrees", message=message)


def _curve(plan: Plan, setting: Setting, alpha: float, rejections: Floats | None) -> PowerCurve:
    request, study = plan.request, setting.study
    analytic, needed = request.mode != "simulated", None
    if analytic:
        with suppress(NoAnswerError):
            needed = study.sample_size(request.target_power, alpha)
    points = [
        PowerPoint(
            sample_size=size,
            power_analytic=study.power(size, alpha) if analytic else None,
            untested_count=None if rejections is None else round(rejections[index, 1]),
            sparse=study.fewest_expected(size) < FEWEST_EXPECTED,
            **(
                {}
                if rejections is None
                else proportion("power_simulated", rejections[index, 0], request.dataset_count)
            ),
        )
        for index, size in enumerate(plan.sample_sizes)
    ]
    return PowerCurve(
        effect_factor=setting.effect_factor,
        frequency=setting.frequency,
        case_fraction=study.case_fraction,
        alpha=alpha,
        df=study.df,
        sample_size_for_target=needed,
        sample_size_for_target_simulated=_crossing(points, request.target_power),
        points=points,
    )


def _crossing(points: list[PowerPoint], target: float) -> int | None:
    """The last one, so that noise below it does not flatter the curve."""
    simulated = [
        (point.sample_size, point.power_simulated) for point in points if point.power_simulated is not None
    ]
    for (fewer, less), (more, greater) in reversed(list(pairwise(simulated))):
        if less < target <= greater:
            return math.ceil(fewer + (more - fewer) * (target - less) / (greater - less))
    return None


EXAMPLE = {
    "model": {"form": "variance_shares", "shares": {"add_add": 0.0025}},
    "design": "f2",
    "test": ["add_add"],
    "sample_sizes": [2000, 5000, 10_000, 15_000, 20_000, 25_000],
    "alphas": [0.05, 1e-8],
    "mode": "both",
    "seed": 1,
}

POWER_SCAN = Analysis(
    kind="power_scan",
    route="power-scans",
    description="Power over a grid of sample sizes, effects, allele frequencies, alphas and case fractions.",
    request_type=PowerScanRequest,
    plan_type=Plan,
    part_type=Sums,
    result_type=PowerScanResult,
    prepare=prepare,
    run_chunk=run_chunk,
    combine=combine,
    examples={"An interaction that explains 0.25% of the variance": EXAMPLE},
)
