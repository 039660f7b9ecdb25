"""A scan as chunks. The first stage scans the observed trait and fits the null; the second scans the replicates."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from twolocus.engine.arrays import Floats
from twolocus.engine.scan.analysis import (
    Findings,
    best_scores,
    conclude,
    merge,
    observe,
    resample,
    scan_pairs,
)
from twolocus.engine.scan.effort import Runs
from twolocus.engine.scan.null import Null, fit_null
from twolocus.engine.scan.study import Options, Study
from twolocus.workers.analyses.definition import Analysis, Stage, require_enough_replicates
from twolocus.workers.analyses.scan.loading import Reading, load_study
from twolocus.workers.analyses.scan.request import EXAMPLE, PairScanRequest
from twolocus.workers.analyses.scan.result import PairScanResult, build_result
from twolocus.workers.tables.dataset import Dataset


@dataclass(frozen=True)
class Plan:
    request: PairScanRequest
    study: Study
    reading: Reading
    runs: Runs
    findings: Findings | None = None
    null: Null | None = None


@dataclass(frozen=True)
class Part:
    findings: Findings | None = None
    scores: Floats | None = None


def prepare(request: PairScanRequest, dataset: Dataset | None) -> Stage[Plan]:
    assert dataset, "The request cannot be made without one"
    require_enough_replicates(request.replicates, request.alpha)
    study, reading = load_study(request, dataset)
    runs = Runs.of(study, 0)
    return Stage(Plan(request, study, reading, runs), len(runs))


def run_chunk(plan: Plan, index: int) -> Part:
    block, replicates = plan.runs[index]
    if plan.null is None:
        return Part(findings=observe(plan.study, block))
    return Part(scores=resample(plan.study, plan.null, block, replicates))


def combine(plan: Plan, parts: Iterator[Part]) -> PairScanResult | Stage[Plan]:
    study = plan.study
    if plan.findings is not None:
        scores = best_scores(plan.runs, (part.scores for part in parts if part.scores is not None))
        return build_result(
            plan.request, study, plan.reading, conclude(study, plan.findings, plan.null, scores)
        )
    findings = merge(study, (part.findings for part in parts if part.findings))
    if not study.options.replicates:
        return build_result(plan.request, study, plan.reading, conclude(study, findings))
    runs = Runs.of(study, study.options.replicates)
    return Stage(replace(plan, runs=runs, findings=findings, null=fit_null(study)), len(runs))


def warm_up() -> None:
    random = np.random.default_rng(0)
    markers, trait, options = random.integers(0, 3, (2, 40)), np.arange(40.0) % 2, Options(replicates=0)
    for binary, width in ((True, 0), (True, 1), (False, 0)):
        scan_pairs(Study.of(markers, trait, options, binary=binary, covariates=random.random((40, width))))


PAIR_SCAN = Analysis(
    kind="pair_scan",
    route="pair-scans",
    description="Test every pair of a dataset's markers, with thresholds for the whole scan.",
    request_type=PairScanRequest,
    plan_type=Plan,
    part_type=Part,
    result_type=PairScanResult,
    prepare=prepare,
    run_chunk=run_chunk,
    combine=combine,
    examples={"All pairs of the example dataset, once it is uploaded": EXAMPLE},
    warm_up=warm_up,
)
