"""A penetrance fit from end to end: fit every candidate, bootstrap them all, and compare them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial, reduce
from operator import add

import numpy as np

from twolocus.engine.analysis import Analysis
from twolocus.engine.arrays import Ints
from twolocus.engine.data.dataset import Columns
from twolocus.engine.data.kinship import deferred_for_kinship
from twolocus.engine.data.observations import Observations, load_observations
from twolocus.engine.errors import InputError
from twolocus.engine.mixed import Correlation
from twolocus.engine.penetrance.bootstrap import Tallies, bootstrap, replicate_seconds
from twolocus.engine.penetrance.comparison import compare
from twolocus.engine.penetrance.description import describe
from twolocus.engine.penetrance.fitting import CELLS, Counts
from twolocus.engine.penetrance.presentation import present
from twolocus.engine.penetrance.request import LISTERIA, PenetranceFitRequest
from twolocus.engine.penetrance.result import ModelFit, PenetranceFitResult
from twolocus.engine.penetrance.study import PenetranceStudy
from twolocus.engine.reports.phrases import joined
from twolocus.engine.resampling import BLOCK, require_enough_replicates
from twolocus.engine.stages import Chunk, Schedule, Stage

DESCRIPTION_SECONDS = 0.01
ALIKE = 5.41
"""The likelihood ratio at which a variance is above 0 with p = 0.01."""


def prepare(request: PenetranceFitRequest, dataset: Columns | None) -> Stage:
    if request.design == "case_control":
        raise InputError(
            "Penetrances cannot be read off case-control counts. Use an interaction test instead (interaction_test, or /v1/interaction-tests).",
            "/design",
        )
    require_enough_replicates(request.replicates, request.alpha)
    data = load_observations(request, dataset, trait_types=("binary",), diallelic=True).by_person()
    cell = sum(step * locus.codes for step, locus in zip((3, 1), data.loci, strict=False))
    _require_independent(data, np.asarray(cell))
    affected, total = (
        np.bincount(cell, weights, CELLS).astype(np.float64) for weights in (data.values, data.sizes)
    )
    study = PenetranceStudy(Counts(affected, total, len(data.loci)), request.without_data(), data.account)
    schedule = Schedule.of(DESCRIPTION_SECONDS, points=len(study.candidates()))
    study.design_frequencies()
    return FitModels(schedule, study)


def _require_independent(data: Observations, cells: Ints) -> None:
    """A person's rows count once if they agree. Relatives count apart unless they are seen to be alike."""
    if not (relatives := data.account.relatives):
        return
    advice = "The models need independent samples. Choose one of each with where, or use an interaction test."
    if (data.values % 1).any():
        raise InputError(
            f"Some individuals or lines have several rows, with different statuses. {advice}", "/related_by"
        )
    genotypes = 1.0 * (cells[:, None] == np.unique(cells))
    if Correlation.fit(data.relatedness, genotypes, data.values).likelihood_ratio > ALIKE:
        known = joined(relatives.in_words())
        raise InputError(
            f"Relatives are more alike than their genotypes explain, given {known}. {advice}", "/related_by"
        )


@dataclass(frozen=True)
class FitModels(Stage):
    """The points are the candidates."""

    study: PenetranceStudy

    def run(self, chunk: Chunk) -> list[ModelFit]:
        candidates = self.study.candidates()
        return [describe(self.study, candidates[point]) for point in chunk.points]

    def combine(self, parts: Iterator[list[ModelFit]]) -> Stage | PenetranceFitResult:
        study, fits = self.study, self.schedule.add_up(parts)
        if not (replicates := study.request.replicates):
            return compare(study, fits, None)
        return BootstrapModels(
            Schedule.of(replicate_seconds(study), replicates=replicates, block=BLOCK), study, fits
        )


@dataclass(frozen=True)
class BootstrapModels(Stage):
    study: PenetranceStudy
    fits: list[ModelFit]

    def run(self, chunk: Chunk) -> Tallies:
        return bootstrap(self.study, chunk.replicates)

    def combine(self, parts: Iterator[Tallies]) -> PenetranceFitResult:
        return compare(self.study, self.fits, reduce(add, parts))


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
