"""A penetrance fit as chunks: one describes the fits, and the others each run some replicates of all of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from twolocus.engine.penetrance.bootstrap import Tallies, bootstrap, searches_per_replicate
from twolocus.engine.penetrance.comparison import rank
from twolocus.engine.penetrance.counts import CELLS, Counts
from twolocus.engine.penetrance.description import Fit, describe
from twolocus.engine.penetrance.models import model_named
from twolocus.engine.penetrance.study import Study
from twolocus.engine.resampling import split
from twolocus.workers.analyses.definition import Analysis, Stage, require_enough_replicates
from twolocus.workers.analyses.penetrance.request import LISTERIA, PenetranceFitRequest
from twolocus.workers.analyses.penetrance.result import PenetranceFitResult, build_result
from twolocus.workers.errors import InputError, blaming
from twolocus.workers.observations.accounting import Account
from twolocus.workers.observations.loading import load_observations
from twolocus.workers.tables.dataset import Dataset

SEARCHES_PER_CHUNK = 70_000


@dataclass(frozen=True)
class Plan:
    study: Study
    account: Account
    replicates_per_chunk: int

    def runs(self) -> list[range]:
        return split(self.study.replicates, self.replicates_per_chunk)


@dataclass(frozen=True)
class Part:
    fits: list[Fit]
    tallies: Tallies | None = None


def prepare(request: PenetranceFitRequest, dataset: Dataset | None) -> Stage[Plan]:
    if request.design == "case_control":
        message = (
            "Penetrances cannot be read off case-control counts. Use POST /v1/interaction-tests instead."
        )
        raise InputError(message, "/design")
    require_enough_replicates(request.replicates, request.alpha)
    data = load_observations(request, dataset, trait_types=("binary",), diallelic=True)
    for index, name in enumerate(request.models or []):
        with blaming(f"/models/{index}"):
            model_named(name, len(data.loci))
    cell = sum(step * locus.codes for step, locus in zip((3, 1), data.loci, strict=False))
    affected, total = (
        np.bincount(cell, weights, CELLS).astype(np.float64) for weights in (data.affected, data.sizes)
    )
    with blaming("/design"):
        study = Study(
            Counts(affected, total, len(data.loci)),
            tuple(request.models or ()),
            ("affected", "unaffected") if request.phenotype == "both" else (request.phenotype,),
            request.design,
            **request.model_dump(include={"full_masking", "replicates", "alpha", "confidence", "seed"}),
        )
    plan = Plan(study, data.account, SEARCHES_PER_CHUNK // searches_per_replicate(study))
    return Stage(plan, 1 + len(plan.runs()))


def run_chunk(plan: Plan, index: int) -> Part:
    if index == 0:
        return Part([describe(plan.study, candidate) for candidate in plan.study.candidates()])
    return Part([], bootstrap(plan.study, plan.runs()[index - 1]))


def combine(plan: Plan, parts: Iterator[Part]) -> PenetranceFitResult:
    fits = next(parts).fits
    tallies = reduce(add, (part.tallies for part in parts if part.tallies)) if plan.study.replicates else None
    return build_result(plan.study, rank(plan.study, fits, tallies), plan.account)


def warm_up() -> None:
    PENETRANCE_FIT.run_here(LISTERIA | {"models": ["CAM3(a2/b1)", "additive"], "replicates": 99})


PENETRANCE_FIT = Analysis(
    kind="penetrance_fit",
    route="penetrance-fits",
    description="Fit, test and rank the genetic mechanisms that could explain a binary trait.",
    request_type=PenetranceFitRequest,
    plan_type=Plan,
    part_type=Part,
    result_type=PenetranceFitResult,
    prepare=prepare,
    run_chunk=run_chunk,
    combine=combine,
    examples={"Deaths in a Listeria cross (Boyartchuk et al., 2001)": LISTERIA},
    warm_up=warm_up,
)
