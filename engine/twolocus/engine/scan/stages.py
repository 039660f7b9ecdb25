"""A scan from end to end: every pair for the observed trait, then for each replicate, and last the leading pairs' verdicts."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import cast

import numpy as np

from twolocus.engine.analysis import Analysis
from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.data.dataset import Columns, Dataset
from twolocus.engine.data.kinship import kinship_bytes, reading_seconds
from twolocus.engine.data.request import UploadOptions
from twolocus.engine.data.sources import DatasetSource
from twolocus.engine.data.table import Column, Table
from twolocus.engine.errors import InputError
from twolocus.engine.scan.description import describe, plain_figures
from twolocus.engine.scan.effort import divide, effort_of
from twolocus.engine.scan.loading import Groundwork, Reading, load_scan
from twolocus.engine.scan.mapping.loading import load_genome, markers_of_cross, markers_without_map
from twolocus.engine.scan.mapping.stages import first_stage
from twolocus.engine.scan.markers import Panel
from twolocus.engine.scan.null import Null, fit_null
from twolocus.engine.scan.packed import Block, PackedScan
from twolocus.engine.scan.passes import Findings, merge, observe, observe_pair, resample
from twolocus.engine.scan.presentation import present
from twolocus.engine.scan.records import EARLIER, LATER
from twolocus.engine.scan.request import EXAMPLE, PairScanRequest
from twolocus.engine.scan.result import PairScanResult, ScannedPair
from twolocus.engine.scan.verdicts import MOST_VERDICTS, is_leading, verdict_on
from twolocus.engine.stages import LONGEST_LOADING_SECONDS, NO_CHUNKS, Chunk, Schedule, Stage


def deferred_bytes(request: PairScanRequest, dataset: Columns | None) -> int:
    work = Groundwork.of(request, dataset)
    markers, samples = len(work.choice.one | work.choice.other), len(work.measured.values)
    of_kinship = reading_seconds(len(work.dataset.names), samples) * request.kinship
    size = markers * (40 + samples * 3 // 8) + 8 * samples * (2 + len(work.covariates))
    if markers * (1.5e-4 + 2e-8 * samples) + of_kinship <= LONGEST_LOADING_SECONDS:
        return 0
    return size + kinship_bytes(samples) * bool(of_kinship)


def prepare(request: PairScanRequest, dataset: Columns | None) -> Stage:
    work = Groundwork.of(request, dataset)
    if not (markers := markers_of_cross(request, work)):
        if request.step:
            raise InputError(
                "A step needs the map of a cross: an R/qtl or qtl2 file, or a design that is a cross.",
                "/step",
            )
        panel = Panel.read(request, work.dataset, cast(DatasetSource, work.loader.source), work.choice)
        if not (markers := markers_without_map(work, panel)):
            return FitNull(NO_CHUNKS, *load_scan(request, work, panel))
    return first_stage(*load_genome(request, work, markers))


@dataclass(frozen=True)
class FitNull(Stage):
    scan: PackedScan
    reading: Reading

    @property
    def combining_seconds(self) -> float:
        return 3e-8 * len(self.scan.planes) * len(self.scan.trait)

    def combine(self, parts: Iterator[None]) -> Stage:
        null, guarded = fit_null(self.scan, self.reading.relatedness, self.reading.units)
        search = Search(guarded, None if guarded is self.scan else self.scan, self.reading, null)
        return ScanObserved(*divide(guarded), search)


@dataclass(frozen=True)
class Search:
    scan: PackedScan
    """The one that is run."""
    plain: PackedScan | None
    """What the request asked for, if the null model has changed that."""
    reading: Reading
    null: Null

    def examine(self, findings: Findings, scores: Floats | None = None) -> Stage:
        plain = self.plain or self.scan
        result, effort = describe(plain, self.reading, findings, self.null, scores), effort_of(plain)
        order = np.zeros(len(self.reading.loci), np.int64)
        order[plain.places] = np.arange(len(plain.places))
        markers = order[findings.top[:, [EARLIER, LATER]].astype(np.int64)]
        count = len(markers) if self.plain else min(len(markers), MOST_VERDICTS)
        schedule = Schedule.of(effort.outcome_seconds, points=count) if count else NO_CHUNKS
        return ExaminePairs(schedule, plain, self.reading, result, markers, refit=self.plain is not None)


@dataclass(frozen=True)
class ScanObserved(Stage):
    blocks: list[Block]
    search: Search

    def run(self, chunk: Chunk) -> Findings:
        scan = self.search.scan
        return merge(scan, (observe(scan, self.blocks[point]) for point in chunk.points))

    def combine(self, parts: Iterator[Findings]) -> Stage:
        scan = self.search.scan
        findings, replicates = merge(scan, parts), scan.request.replicates
        return (
            ScanReplicates(*divide(scan, replicates), self.search, findings)
            if replicates
            else self.search.examine(findings)
        )


@dataclass(frozen=True)
class ScanReplicates(Stage):
    blocks: list[Block]
    search: Search
    findings: Findings

    def run(self, chunk: Chunk) -> Floats:
        """Each replicate's best score in the chunk's blocks."""
        scan, null = self.search.scan, self.search.null
        return reduce(
            np.maximum, (resample(scan, null, self.blocks[point], chunk.replicates) for point in chunk.points)
        )

    def combine(self, parts: Iterator[Floats]) -> Stage:
        best = np.zeros(self.schedule.replicates)
        for chunk, scores in zip(self.schedule, parts, strict=True):
            best[chunk.replicates] = np.maximum(best[chunk.replicates], scores)
        return self.search.examine(self.findings, best)


@dataclass(frozen=True)
class ExaminePairs(Stage):
    """The points are the best pairs. The leading ones get a verdict and, with `refit`, all get the plain statistic."""

    scan: PackedScan
    reading: Reading
    result: PairScanResult
    markers: Ints
    refit: bool

    def run(self, chunk: Chunk) -> list[ScannedPair]:
        pairs = []
        for rank in chunk.points:
            pair, markers = self.result.pairs[rank].model_copy(), self.markers[rank].tolist()
            for record in observe_pair(self.scan, *markers).tolist() if self.refit else ():
                pair = pair.model_copy(update=plain_figures(record))
            if is_leading(rank, pair):
                pair.verdict = verdict_on(self.scan, self.reading, pair, markers)
            pairs.append(pair)
        return pairs

    def combine(self, parts: Iterator[list[ScannedPair]]) -> PairScanResult:
        examined = self.schedule.add_up(parts)
        return self.result.model_copy(update={"pairs": examined + self.result.pairs[len(examined) :]})


def _warm_up() -> None:
    rows = range(40)
    columns = [
        Column.of(name, (str(row // step % count) for row in rows))
        for name, step, count in (
            ("a", 1, 3),
            ("b", 3, 3),
            ("y", 1, 2),
            ("x", 1, 7),
            ("c", 5, 3),
            ("d", 7, 3),
        )
    ]
    data = Dataset([Table("", "", columns)], UploadOptions())
    for trait, covariates, markers in (
        ({"affected": 1}, [], "ab"),
        ({"type": "quantitative"}, [], "ab"),
        ({"type": "quantitative"}, [], "abcd"),
        ({"affected": 1}, ["x"], "ab"),
    ):
        scan_pairs(
            data, trait={"column": "y", **trait}, markers=list(markers), covariates=covariates, replicates=0
        )
    on_map = [replace(column, chromosome=column.name, centimorgans=0.0) for column in columns[:2]]
    cross = Dataset([Table("", "", on_map + columns[2:4])], UploadOptions())
    scan_pairs(cross, trait={"column": "y", "affected": 1}, design="f2", replicates=19, alpha=0.25)


scan_pairs = Analysis(
    name="scan_pairs",
    kind="pair_scan",
    route="pair-scans",
    description="Test every pair of a dataset's markers, with thresholds for the whole scan.",
    request_type=PairScanRequest,
    result_type=PairScanResult,
    prepare=prepare,
    deferred_bytes=deferred_bytes,
    present=present,
    examples={"All pairs of the built-in example dataset": EXAMPLE},
    warm_up=_warm_up,
)
