"""A penetrance fit from end to end: fit every candidate, bootstrap them all, go on with the doubtful, and compare them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from twolocus.engine.analysis import Analysis
from twolocus.engine.data.dataset import Columns
from twolocus.engine.data.kinship import deferred_for_kinship
from twolocus.engine.models.mechanisms import NO_EFFECT
from twolocus.engine.penetrance.bootstrap import (
    bootstrap,
    is_in_doubt,
    most_replicates,
    replicate_seconds,
    settled,
)
from twolocus.engine.penetrance.comparison import Fitting, compare
from twolocus.engine.penetrance.description import Solution, describe, solve
from twolocus.engine.penetrance.loading import load_study
from twolocus.engine.penetrance.loci import locus_test
from twolocus.engine.penetrance.presentation import present
from twolocus.engine.penetrance.request import LISTERIA, PenetranceFitRequest
from twolocus.engine.penetrance.result import ModelFit, PenetranceFitResult
from twolocus.engine.penetrance.study import Candidate, PenetranceStudy
from twolocus.engine.resampling import BLOCK, Tally, require_enough_replicates
from twolocus.engine.stages import Chunk, Schedule, Stage

DESCRIPTION_SECONDS = 0.003
FINER, SHORT_SECONDS = 4, 4
"""A short job would be over in a few usual chunks, so its chunks are this many times shorter, for all cores to share it."""


def prepare(request: PenetranceFitRequest, dataset: Columns | None) -> Stage:
    require_enough_replicates(request.replicates, request.alpha)
    study = load_study(request, dataset)
    seconds = DESCRIPTION_SECONDS * study.counts.strata**2 * (3 if study.unknowns else 1)
    schedule = Schedule.of(FINER * seconds, points=len(study.candidates))
    study.require_possible_genotypes()
    return FitModels(schedule, study)


@dataclass(frozen=True)
class FitModels(Stage):
    """The points are the candidates."""

    study: PenetranceStudy

    def run(self, chunk: Chunk) -> list[tuple[ModelFit, Solution]]:
        return [describe(self.study, self.study.candidates[point]) for point in chunk.points]

    def combine(self, parts: Iterator[list[tuple[ModelFit, Solution]]]) -> Stage | PenetranceFitResult:
        study, found = self.study, self.schedule.add_up(parts)
        solutions = [solution for _, solution in found] + [solve(study, Candidate(NO_EFFECT))[0]]
        tests = [locus_test(study, locus) for locus in range(study.counts.loci)]
        fitting = Fitting(study, [fit for fit, _ in found], solutions, tests)
        if not (replicates := study.request.replicates):
            return compare(fitting, None)
        seconds = sum(
            replicate_seconds(study, *pair) for pair in zip(fitting.candidates, solutions, strict=True)
        )
        seconds += sum(
            replicate_seconds(
                study,
                study.candidates[full],
                solutions[reduced],
                solutions[reduced].deviance - solutions[full].deviance,
            )
            for reduced, full in study.nested_pairs
        )
        seconds *= FINER if seconds * replicates < SHORT_SECONDS else 1
        return BootstrapModels(Schedule.of(seconds, replicates=replicates, block=BLOCK), fitting)


@dataclass(frozen=True)
class BootstrapModels(Stage):
    fitting: Fitting

    def run(self, chunk: Chunk) -> list[Tally]:
        fitting = self.fitting
        return bootstrap(
            fitting.study, fitting.candidates, fitting.solutions, fitting.study.nested_pairs, chunk.replicates
        )

    def combine(self, parts: Iterator[list[Tally]]) -> Stage | PenetranceFitResult:
        fitting, request = self.fitting, self.fitting.study.request
        tallies = [sum(of_one, Tally()) for of_one in zip(*parts, strict=True)]
        doubtful = [
            place
            for place, fit in enumerate(fitting.fits)
            if fit.df and is_in_doubt(tallies[place], request.alpha)
        ]
        if not doubtful or request.replicates >= (most := most_replicates(request.replicates)):
            return compare(fitting, tallies)
        each = max(
            replicate_seconds(fitting.study, fitting.candidates[place], fitting.solutions[place])
            for place in doubtful
        )
        return SettleVerdicts(
            Schedule.of(FINER * each * most / 2, points=len(doubtful)), fitting, tallies, doubtful
        )


@dataclass(frozen=True)
class SettleVerdicts(Stage):
    """The points are the doubtful candidates."""

    fitting: Fitting
    tallies: list[Tally]
    doubtful: list[int]

    def run(self, chunk: Chunk) -> list[Tally]:
        fitting, places = self.fitting, (self.doubtful[point] for point in chunk.points)
        return [
            settled(fitting.study, fitting.candidates[at], fitting.solutions[at], self.tallies[at])
            for at in places
        ]

    def combine(self, parts: Iterator[list[Tally]]) -> PenetranceFitResult:
        longer = dict(zip(self.doubtful, self.schedule.add_up(parts), strict=True))
        return compare(self.fitting, [longer.get(place, tally) for place, tally in enumerate(self.tallies)])


def _warm_up() -> None:
    fit_penetrance(**LISTERIA, models=["CAM3(a2/b1)", "additive"], replicates=0)


fit_penetrance = Analysis(
    name="fit_penetrance",
    kind="penetrance_fit",
    route="penetrance-fits",
    description="Fit, test and rank the genetic mechanisms that could explain a binary trait.",
    request_type=PenetranceFitRequest,
    result_type=PenetranceFitResult,
    prepare=prepare,
    deferred_bytes=partial(deferred_for_kinship, prepare),
    present=present,
    examples={"Deaths in a Listeria cross (Boyartchuk et al., 2001)": LISTERIA},
    warm_up=_warm_up,
)
