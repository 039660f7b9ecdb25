"""An acceptance study from end to end."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import special

from twolocus.engine import limits
from twolocus.engine.analysis import Analysis
from twolocus.engine.arrays import Floats
from twolocus.engine.cells import by_occupancy
from twolocus.engine.data.dataset import Columns
from twolocus.engine.errors import InputError
from twolocus.engine.models.mechanisms import AllelicModel, PenetranceModel, model_named
from twolocus.engine.models.population import population_for
from twolocus.engine.models.spec import AllelicParameters
from twolocus.engine.penetrance.fitting import fit_seconds, fit_tables, penetrances
from twolocus.engine.penetrance.identifiability import parameter_count
from twolocus.engine.resampling import Tally, generator, require_enough_replicates
from twolocus.engine.schema import ResultNote
from twolocus.engine.stages import Chunk, Stage
from twolocus.engine.studies.acceptance.presentation import present
from twolocus.engine.studies.acceptance.request import EXAMPLE, AcceptanceStudyRequest
from twolocus.engine.studies.acceptance.result import (
    AcceptancePoint,
    AcceptanceStudyResult,
    ModelAcceptance,
    SweptValue,
)
from twolocus.engine.studies.sampling import Sampling
from twolocus.engine.studies.shares import proportion, study_schedule

ACCEPTED, RANKED_FIRST, UNTESTED = range(3)


@dataclass(frozen=True)
class Truth:
    sampling: Sampling
    swept: dict[str, float]
    fixed: dict[str, float]


def prepare(request: AcceptanceStudyRequest, _: Columns | None) -> Stage:
    request.refuse_case_control()
    require_enough_replicates(request.replicates, request.alpha)
    if (request.sample_size is None) == (request.sample_sizes is None):
        raise InputError("Give either sample_size or sample_sizes.", "/sample_size")
    for index, name in enumerate(request.models):
        model_named(name, pointer=f"/models/{index}")
    points = list(_points(request))
    models = _models(request, points[0])
    seconds = sum(map(fit_seconds, models)) * (1 + request.replicates)
    return CountAcceptances(
        study_schedule(len(points), request.dataset_count, seconds, 3e-4 * len(models)), request, points
    )


@dataclass(frozen=True)
class CountAcceptances(Stage):
    request: AcceptanceStudyRequest
    points: list[Truth]

    def run(self, chunk: Chunk) -> list[Floats]:
        choices = self.request.model_dump(include={"alpha", "replicates", "seed"})
        truths = (self.points[point] for point in chunk.points)
        return [
            count_acceptances(each.sampling, _models(self.request, each), chunk.replicates, **choices)
            for each in truths
        ]

    def combine(self, parts: Iterator[list[Floats]]) -> AcceptanceStudyResult:
        request, count, first = self.request, self.request.dataset_count, self.points[0]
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
            for point, sums in zip(self.points, self.schedule.add_up(parts), strict=True)
        ]
        notes = request.model.assumptions(first.sampling.model, first.sampling.population)
        if any(model.untested_count for point in points for model in point.models):
            message = "Some data sets left a model no degrees of freedom. It could not be tested there, and counts as accepted."
            notes.append(ResultNote(code="untested_datasets", message=message))
        return AcceptanceStudyResult(
            dataset_count=count, fixed_parameters=list(first.fixed), points=points, notes=notes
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
        yield from (Truth(Sampling(truth, population, size), swept, fixed) for size in sizes)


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
            models[name] = model.fixing(dict.fromkeys(model.masking_parameters().values(), 1.0))
    if control := _control(request):
        models.pop(control.name, None)
        return [control.fixing(point.fixed), *models.values()]
    return list(models.values())


def count_acceptances(
    sampling: Sampling,
    models: list[PenetranceModel],
    datasets: range,
    *,
    alpha: float = 0.05,
    replicates: int = 0,
    seed: int = 0,
) -> Floats:
    """Rows ACCEPTED, RANKED_FIRST and UNTESTED count data sets for each model. No replicates means the χ² test.

    A model with no degrees of freedom left cannot be rejected. Models that tie for first share the data set.
    """
    affected, total = sampling.counts(seed, datasets)
    p_values, aic = np.empty((2, len(models), len(datasets)))
    for occupied, members in by_occupancy(total):
        tables = affected[members], total[members]
        for index, model in enumerate(models):
            deviances, slots = fit_tables(model, *tables)
            if not np.isfinite(deviances).all():
                raise ArithmeticError(f"A fit of {model.name} did not converge.")
            size = parameter_count(model, occupied)
            aic[index, members] = deviances + 2 * size
            if (df := occupied.sum() - size) == 0:
                p_values[index, members] = np.nan
            elif replicates:
                numbers = np.array(datasets)[members].tolist()
                fits = zip(deviances, slots, tables[1], numbers, strict=True)
                p_values[index, members] = [_bootstrap(model, *fit, replicates, seed) for fit in fits]
            else:
                p_values[index, members] = special.chdtrc(df, deviances)
    first = aic < aic.min(axis=0) + 1e-6
    return np.asarray(np.sum([~(p_values <= alpha), first / first.sum(axis=0), np.isnan(p_values)], axis=2))


def _bootstrap(
    model: PenetranceModel,
    deviance: float,
    slots: Floats,
    total: Floats,
    number: int,
    replicates: int,
    seed: int,
) -> float:
    risks = np.nan_to_num(penetrances(model, slots, total > 0))
    affected = generator(seed, "bootstrap of a data set", number).binomial(
        total.astype(np.int64), risks, (replicates, 9)
    )
    return Tally.of(
        deviance, fit_tables(model, affected.astype(np.float64), np.tile(total, (replicates, 1)))[0]
    ).p_value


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
