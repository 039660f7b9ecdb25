"""A scan from end to end: `observe` each block, `resample` each run, and `conclude`."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.resampling import Tally, fewest_replicates
from twolocus.engine.scan.adjusted import scan_adjusted
from twolocus.engine.scan.binary import scan_tables
from twolocus.engine.scan.bits import UNCALLED, Words, pack_flags, set_sizes
from twolocus.engine.scan.blocks import Block
from twolocus.engine.scan.effort import Effort, Runs
from twolocus.engine.scan.models import models
from twolocus.engine.scan.null import Null, fit_null
from twolocus.engine.scan.quantitative import scan_means
from twolocus.engine.scan.records import Records, best_of, observed_records, replicate_records
from twolocus.engine.scan.study import Study

USUAL_ALPHAS = (0.1, 0.05, 0.01)


@dataclass(frozen=True)
class Findings:
    """Of some blocks of pairs, for the observed trait. A score is minus the natural log of a p-value."""

    top: Floats
    grid: Floats
    """The best score in each pair of bins, in the upper triangle; negative where no pair was tested."""
    untestable: int


@dataclass(frozen=True)
class Pair:
    a: int
    b: int
    """Places in the input; `a` is the earlier."""
    statistic: float
    """The likelihood ratio for a binary trait, and F for a quantitative one."""
    df: int
    residual_df: int | None
    score: float
    totals: Ints
    affected: Ints | None
    """By the genotypes of a and b."""
    adjusted: Tally | None
    """How the replicates' best scores compare with this one."""

    @property
    def smallest_cell(self) -> int:
        return int(self.totals[self.totals > 0].min())


@dataclass(frozen=True)
class ScanResult:
    pairs: list[Pair]
    pair_count: int
    untestable_count: int
    grid: Floats
    thresholds: dict[float, float]
    """For each alpha, the score that a pair must exceed."""
    null_loci: list[int]
    """The places of the markers whose main effects the replicates keep."""


def scan_pairs(study: Study) -> ScanResult:
    findings = merge(study, (observe(study, block) for block in Runs.of(study, 0).blocks))
    if not study.options.replicates:
        return conclude(study, findings)
    null, runs = fit_null(study), Runs.of(study, study.options.replicates)
    scores = (resample(study, null, *runs[index]) for index in range(len(runs)))
    return conclude(study, findings, null, best_scores(runs, scores))


def observe(study: Study, block: Block) -> Findings:
    records = observed_records(study.places, study.bins, study.options.top)
    scan_block(study, study.trait[None], block, records)
    grid = np.maximum(records.best[0], records.best[0].T)
    grid[np.tril_indices_from(grid, -1)] = -1.0
    return Findings(best_of(records.top, study.options.top), grid, int(records.untestable[0]))


def merge(study: Study, parts: Iterable[Findings]) -> Findings:
    parts = iter(parts)
    whole = next(parts)
    for part in parts:
        top = best_of(np.vstack([whole.top, part.top]), study.options.top)
        whole = Findings(top, np.maximum(whole.grid, part.grid), whole.untestable + part.untestable)
    return whole


def resample(study: Study, null: Null, block: Block, replicates: range) -> Floats:
    """Each replicate's best score in the block."""
    batch, scores = Effort.of(study).batch, []
    for start in range(0, len(replicates), batch):
        outcomes = np.array([null.draw(study, index) for index in replicates[start : start + batch]])
        records = replicate_records(study.places, len(outcomes))
        scan_block(study, outcomes, block, records)
        scores.append(records.best.ravel())
    return np.concatenate(scores)


def best_scores(runs: Runs, scores: Iterable[Floats]) -> Floats:
    """Each replicate's best over all blocks, from the scores of the runs in order."""
    best = np.zeros(runs.replicates)
    for index, found in enumerate(scores):
        replicates = runs[index][1]
        best[replicates] = np.maximum(best[replicates], found)
    return best


def conclude(
    study: Study, findings: Findings, null: Null | None = None, scores: Floats | None = None
) -> ScanResult:
    index_of = {place: index for index, place in enumerate(study.places.tolist())}
    cases = pack_flags(study.trait > 0)
    pairs = []
    for score, a, b, statistic, df, residual_df in findings.top.tolist():
        cells: Words = study.planes[index_of[a], :UNCALLED, None] & study.planes[index_of[b], :UNCALLED]
        affected = set_sizes(cells & cases) if study.binary else None
        test = statistic, int(df), int(residual_df) or None, score
        adjusted = None if scores is None else Tally.of(score, scores)
        pairs.append(Pair(int(a), int(b), *test, set_sizes(cells), affected, adjusted))
    thresholds = {} if scores is None else _thresholds(scores, study.options.alpha)
    loci = study.places[null.loci].tolist() if null else []
    return ScanResult(pairs, study.pairs.pair_count, findings.untestable, findings.grid, thresholds, loci)


def _thresholds(scores: Floats, chosen: float) -> dict[float, float]:
    falling = np.sort(scores)[::-1]
    return {
        alpha: float(falling[math.floor(alpha * (len(scores) + 1) + 1e-9) - 1])
        for alpha in sorted({chosen, *USUAL_ALPHAS}, reverse=True)
        if len(scores) >= fewest_replicates(alpha)
    }


def scan_block(study: Study, outcomes: Floats, block: Block, records: Records) -> None:
    """Update the records with each pair of the block, for each row of `outcomes` as the trait."""
    compared = models(study.options.test)
    if not study.binary:
        scan_means(study.planes, outcomes, study.covariates, block, compared, records)
    elif study.covariates.shape[1]:
        scan_adjusted(study.planes, outcomes, study.covariates, block, compared, records)
    else:
        scan_tables(study.planes, outcomes, block, compared, records)
