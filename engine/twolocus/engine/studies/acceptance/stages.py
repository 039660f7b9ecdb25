"""An acceptance study from end to end."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from scipy import optimize

from twolocus.engine import limits
from twolocus.engine.analysis import Analysis
from twolocus.engine.arrays import Flags, Floats
from twolocus.engine.data.dataset import Columns
from twolocus.engine.errors import InputError
from twolocus.engine.models.mechanisms import AllelicModel, PenetranceModel, model_named
from twolocus.engine.models.population import population_for
from twolocus.engine.models.spec import AllelicParameters
from twolocus.engine.penetrance.fitting import fit_seconds
from twolocus.engine.resampling import require_enough_replicates
from twolocus.engine.schema import ResultNote
from twolocus.engine.stages import Chunk, Stage
from twolocus.engine.studies.acceptance.counting import (
    ACCEPTED,
    PLAUSIBLE,
    RANKED_FIRST,
    TOLD_APART,
    UNTESTED,
    Contest,
)
from twolocus.engine.studies.acceptance.presentation import present
from twolocus.engine.studies.acceptance.request import EXAMPLE, AcceptanceStudyRequest
from twolocus.engine.studies.acceptance.result import (
    AcceptancePoint,
    AcceptanceStudyResult,
    ModelAcceptance,
    SweptValue,
)
from twolocus.engine.studies.sampling import Sampling, cases_among
from twolocus.engine.studies.shares import proportion, study_schedule

RUNGS = 2.0 ** np.array([-1.5, -1, -0.5, 0, 0.5, 1, 2, 3, 5])
DECISIVE = 20
"""The sizes that are searched are these multiples of the one at which the closest rival's misfit is this large."""
SEARCH_DATASETS = 400


@dataclass(frozen=True)
class Truth:
    sampling: Sampling
    swept: dict[str, float]
    fixed: dict[str, float]


def prepare(request: AcceptanceStudyRequest, _: Columns | None) -> Stage:
    require_enough_replicates(request.replicates, request.alpha)
    if (request.sample_size is None) == (request.sample_sizes is None):
        raise InputError("Give either sample_size or sample_sizes.", "/sample_size")
    if request.case_fraction and request.design not in (None, "case_control"):
        raise InputError(f"The design {request.design} does not select cases.", "/case_fraction")
    for index, name in enumerate(request.models):
        model_named(name, pointer=f"/models/{index}")
    points = list(_points(request))
    models = _models(request, points[0])
    seconds = sum(map(fit_seconds, models)) * (1 + request.replicates / 2)
    seconds += 1e-4 * bool(request.estimated_from) + 3e-4 * len(models) * bool(request.replicates)
    searched = 0 if request.sweep else len(RUNGS)
    schedule = study_schedule(len(points) + searched, request.dataset_count, seconds, 2e-3 * len(models))
    return CountAcceptances(schedule, request, points)


@dataclass(frozen=True)
class CountAcceptances(Stage):
    """After the request's own points come the rungs of the search for a sample size, which have fewer data sets."""

    request: AcceptanceStudyRequest
    points: list[Truth]

    def run(self, chunk: Chunk) -> list[Floats]:
        request, counted = self.request, []
        for point in chunk.points:
            contest, rivals = self._contest(point)
            own = point < len(self.points)
            datasets = (
                chunk.replicates
                if own
                else range(chunk.replicates.start, min(chunk.replicates.stop, SEARCH_DATASETS))
            )
            choices: dict[str, Any] = {
                "alpha": request.alpha,
                "replicates": request.replicates * own,
                "seed": request.seed,
            }
            counted.append(
                contest.count(datasets, rivals, **choices)
                if datasets and (own or rivals.any())
                else np.zeros((TOLD_APART + 1, len(rivals)))
            )
        return counted

    def _contest(self, point: int) -> tuple[Contest, Flags]:
        """With the models that are rivals."""
        truth = self.points[point] if point < len(self.points) else self.points[0]
        contest = Contest(truth.sampling, _models(self.request, truth), self.request.estimated_from)
        if (key := tuple(truth.swept.values())) not in self._misfits:
            self._misfits[key] = contest.misfits()
        misfits = self._misfits[key]
        if point >= len(self.points):
            size = RUNGS[point - len(self.points)] * DECISIVE / misfits[misfits > 0].min(initial=1)
            contest = replace(
                contest, sampling=truth.sampling.of_size(round(min(max(size, 10), limits.SIMULATED_SAMPLES)))
            )
        return contest, misfits > 0

    @cached_property
    def _misfits(self) -> dict[tuple[float, ...], Floats]:
        return {}

    @property
    def combining_seconds(self) -> float:
        return 1e-3 * len(self.request.models) * len(self.points)

    def combine(self, parts: Iterator[list[Floats]]) -> AcceptanceStudyResult:
        request, count, first = self.request, self.request.dataset_count, self.points[0]
        totals, points = self.schedule.add_up(parts), []
        for index, (point, sums) in enumerate(zip(self.points, totals, strict=False)):
            contest, rivals = self._contest(index)
            models = [
                ModelAcceptance(
                    name=model.name,
                    control=model.name == request.model.name,
                    untested_count=round(of_model[UNTESTED]),
                    plausible=of_model[PLAUSIBLE] / count,
                    **proportion("accepted", of_model[ACCEPTED], count),
                    **proportion("ranked_first", of_model[RANKED_FIRST], count),
                )
                for model, of_model in zip(contest.models, sums.T, strict=True)
            ]
            points.append(
                AcceptancePoint(
                    sample_size=point.sampling.sample_size,
                    swept=[SweptValue(name=name, value=value) for name, value in point.swept.items()],
                    models=models,
                    rivals=[model.name for model, is_rival in zip(models, rivals, strict=True) if is_rival],
                    **proportion("told_apart", sums[TOLD_APART, 0], count),
                )
            )
        notes = request.model.assumptions(first.sampling.model, first.sampling.population)
        if any(model.untested_count for point in points for model in point.models):
            message = "Some data sets left a model no degrees of freedom. It could not be tested there, and counts as accepted."
            notes.append(ResultNote(code="untested_datasets", message=message))
        needed = self._size_needed(totals) if points[0].rivals and not request.sweep else None
        return AcceptanceStudyResult(
            dataset_count=count,
            fixed_parameters=list(first.fixed),
            points=points,
            sample_size_needed=needed,
            notes=notes,
        )

    def _size_needed(self, totals: list[Floats]) -> int | None:
        """Where the shares, made to rise, cross the target. It is rounded to two digits."""
        count, indices = self.request.dataset_count, np.arange(len(totals))
        sizes = np.array([self._contest(index)[0].sampling.sample_size for index in indices.tolist()])
        trials = np.where(indices < len(self.points), count, min(count, SEARCH_DATASETS))
        order, told = np.argsort(sizes), np.array([sums[TOLD_APART, 0] for sums in totals])
        shares = optimize.isotonic_regression((told / trials)[order], weights=trials[order]).x
        if not (reached := shares >= self.request.target).any():
            return None
        about = slice(max(reached.argmax() - 1, 0), reached.argmax() + 1)
        return round(
            float(f"{np.exp(np.interp(self.request.target, shares[about], np.log(sizes[order][about]))):.2g}")
        )


def _points(request: AcceptanceStudyRequest) -> Iterator[Truth]:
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
    share = request.case_fraction or 0.5 * (request.design == "case_control")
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
        yield from (
            Truth(
                Sampling(truth, population, size, cases_among(size, share) if share else None), swept, fixed
            )
            for size in sizes
        )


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


def _models(request: AcceptanceStudyRequest, point: Truth) -> list[PenetranceModel]:
    """The control first, if there is one."""
    models = {name: model_named(name) for name in request.models}
    for name, model in models.items():
        if isinstance(model, AllelicModel) and (request.full_masking or request.cross == "backcross"):
            models[name] = model.fully_masked()
    if control := _control(request):
        models.pop(control.name, None)
        return [control.fixing(point.fixed), *models.values()]
    return list(models.values())


acceptance_study = Analysis(
    name="acceptance_study",
    kind="acceptance_study",
    route="acceptance-studies",
    description="Simulate from one model, and count how often each penetrance model is accepted and ranks first.",
    request_type=AcceptanceStudyRequest,
    result_type=AcceptanceStudyResult,
    prepare=prepare,
    present=present,
    examples={"How many mice tell cumulative action from the classical models?": EXAMPLE},
)
