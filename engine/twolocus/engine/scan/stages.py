"""A scan from end to end: every pair for the observed trait, then for each replicate, and last the leading pairs' verdicts."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from twolocus.engine.analysis import Analysis
from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.data.blocks import Variants
from twolocus.engine.data.columns import Column
from twolocus.engine.data.dataset import Columns, Dataset
from twolocus.engine.data.kinship import kinship_bytes, reading_seconds
from twolocus.engine.data.request import UploadOptions
from twolocus.engine.data.table import Table
from twolocus.engine.errors import InputError
from twolocus.engine.scan.description import Draft, describe, plain_figures
from twolocus.engine.scan.effort import divide, divide_tiles, effort_of
from twolocus.engine.scan.family_wise import FamilyWise, passes_of
from twolocus.engine.scan.loading import Groundwork, Reading, load_scan, require_feasible
from twolocus.engine.scan.mapping.loading import load_genome, markers_of_cross, markers_without_map
from twolocus.engine.scan.mapping.stages import first_stage
from twolocus.engine.scan.null import Null, fit_null
from twolocus.engine.scan.packed import Block, PackedScan
from twolocus.engine.scan.panel import ScannedLoci
from twolocus.engine.scan.passes import Findings, merge, observe, observe_pair, resample
from twolocus.engine.scan.presentation import present
from twolocus.engine.scan.request import EXAMPLE, PairScanRequest
from twolocus.engine.scan.result import PairScanResult, ScannedPair
from twolocus.engine.scan.verdicts import leading_among, verdict_on
from twolocus.engine.stages import LONGEST_LOADING_SECONDS, NO_CHUNKS, Apart, Chunk, Schedule, Stage


def deferred_bytes(request: PairScanRequest, dataset: Columns | None) -> int:
    work = Groundwork.of(request, dataset)
    positions, samples = work.choice.positions, len(work.measured.values)
    plain, of_kinship = (
        np.searchsorted(positions, len(work.dataset.plain_names)),
        reading_seconds(work.dataset) * request.kinship,
    )
    blocks = len(np.unique(np.searchsorted(work.dataset.block_starts, positions, "right")))
    seconds = plain * (1.5e-4 + 2e-8 * samples) + 0.1 * blocks + of_kinship
    if seconds <= LONGEST_LOADING_SECONDS and not (request.max_r2 or request.min_hardy_weinberg_p):
        return 0
    size = len(positions) * (40 + samples // 4) + 8 * samples * (2 + len(work.covariates))
    return size + kinship_bytes(samples) * bool(of_kinship)


def prepare(request: PairScanRequest, dataset: Columns | None) -> Stage:
    work = Groundwork.of(request, dataset)
    if not (markers := markers_of_cross(request, work)):
        if request.step:
            raise InputError(
                "A step needs the map of a cross: an R/qtl or qtl2 file, or a design that is a cross.",
                "/step",
            )
        panel = work.panel(request)
        if not (markers := markers_without_map(work, panel)):
            scan, reading = load_scan(request, work, panel)
            return FitNull(NO_CHUNKS, scan, Apart.of(reading))
    return first_stage(*load_genome(request, work, markers))


@dataclass(frozen=True)
class FitNull(Stage):
    scan: PackedScan
    reading: Apart[Reading]

    @property
    def combining_seconds(self) -> float:
        return 1e-8 * len(self.scan.places) * len(self.scan.trait)

    def combine(self, parts: Iterator[None]) -> Stage:
        scan, reading = self.scan.with_loadings(), self.reading.get()
        null, guarded = fit_null(scan, reading.relatedness, reading.units)
        # Only now is it known what the covariates explain, and what the null model adds to them.
        require_feasible(guarded)
        search = Search(guarded, None if guarded is scan else Apart.of(scan), self.reading, Apart.of(null))
        return ScanObserved(*divide(guarded), search)


@dataclass(frozen=True)
class Search:
    scan: PackedScan
    """The one that is run."""
    plain: Apart[PackedScan] | None
    """What the request asked for, if the null model has changed that."""
    reading: Apart[Reading]
    null: Apart[Null]

    def examine(self, findings: Findings, family: FamilyWise | None = None) -> Stage:
        plain, reading = self.plain.get() if self.plain else self.scan, self.reading.get()
        draft = describe(plain, reading, findings, self.null.get(), family)
        leading = leading_among(draft.result.pairs)
        ranks = list(range(len(draft.markers))) if self.plain else leading
        distinct, markers = np.unique(draft.markers[ranks], return_inverse=True)
        part = plain.among(distinct)
        loci = ScannedLoci(Variants.of([]), {place: reading.loci[place] for place in part.places.tolist()})
        schedule = Schedule.of(effort_of(plain).outcome_seconds, points=len(ranks)) if ranks else NO_CHUNKS
        reading = replace(reading, loci=loci, skipped=[], sexes={})
        pairs = [draft.result.pairs[rank] for rank in ranks]
        return ExaminePairs(
            schedule,
            part,
            reading,
            Apart.of(draft),
            pairs,
            ranks,
            markers,
            leading,
            refit=self.plain is not None,
        )


@dataclass(frozen=True)
class ScanObserved(Stage):
    blocks: list[Block]
    search: Search

    @property
    def later_share(self) -> float:
        scan = self.search.scan
        later = (effort := effort_of(scan)).resampling_seconds(scan.pairs, scan.request)
        return later / (effort.seconds(scan.pairs, scan.request) - later)

    def run(self, chunk: Chunk) -> Findings:
        scan = self.search.scan
        return merge(scan, (observe(scan, self.blocks[point]) for point in chunk.points))

    def combine(self, parts: Iterator[Findings]) -> Stage:
        scan = self.search.scan
        findings, replicates = merge(scan, parts), scan.request.replicates
        if not replicates:
            return self.search.examine(findings)
        if passes := passes_of(scan.request, scan.pairs):
            return ScanTiles(*divide_tiles(scan, passes), self.search, Apart.of(findings))
        return ScanReplicates(*divide(scan, replicates), self.search, Apart.of(findings))


@dataclass(frozen=True)
class ScanReplicates(Stage):
    blocks: list[Block]
    search: Search
    findings: Apart[Findings]

    def run(self, chunk: Chunk) -> Floats:
        """Each replicate's best score in the chunk's blocks."""
        scan, null = self.search.scan, self.search.null.get()
        return reduce(
            np.maximum, (resample(scan, null, self.blocks[point], chunk.replicates) for point in chunk.points)
        )

    def combine(self, parts: Iterator[Floats]) -> Stage:
        best = np.zeros(self.schedule.replicates)
        for chunk, scores in zip(self.schedule, parts, strict=True):
            best[chunk.replicates] = np.maximum(best[chunk.replicates], scores)
        return self.search.examine(self.findings.get(), FamilyWise(best, len(best)))


@dataclass(frozen=True)
class ScanTiles(Stage):
    """Each tile has replicates of its own."""

    tiles: list[Block]
    search: Search
    findings: Apart[Findings]

    def run(self, chunk: Chunk) -> Floats:
        scan, null, own = self.search.scan, self.search.null.get(), chunk.replicates
        firsts = {point: point * self.schedule.replicates for point in chunk.points}
        return np.concatenate(
            [
                resample(scan, null, self.tiles[point], range(first + own.start, first + own.stop))
                for point, first in firsts.items()
            ]
        )

    def combine(self, parts: Iterator[Floats]) -> Stage:
        family = FamilyWise(
            np.concatenate(list(parts)), self.search.scan.request.replicates, self.schedule.replicates
        )
        return self.search.examine(self.findings.get(), family)


@dataclass(frozen=True)
class ExaminePairs(Stage):
    """The points are some of the draft's pairs. The `leading` ranks get a verdict and, with `refit`, all get the plain statistic."""

    scan: PackedScan
    reading: Reading
    draft: Apart[Draft]
    pairs: list[ScannedPair]
    ranks: list[int]
    markers: Ints
    leading: list[int]
    refit: bool

    def run(self, chunk: Chunk) -> list[ScannedPair]:
        pairs = []
        for point in chunk.points:
            pair, markers = self.pairs[point].model_copy(), self.markers[point].tolist()
            for record in observe_pair(self.scan, *markers).tolist() if self.refit else ():
                pair = pair.model_copy(update=plain_figures(record))
            if self.ranks[point] in self.leading:
                pair.verdict, pair.p_value_follow_up = verdict_on(self.scan, self.reading, pair, markers)
            pairs.append(pair)
        return pairs

    def combine(self, parts: Iterator[list[ScannedPair]]) -> PairScanResult:
        draft, examined = self.draft.get(), dict(zip(self.ranks, self.schedule.add_up(parts), strict=True))
        return draft.finished(
            [examined.get(rank, pair) for rank, pair in enumerate(draft.result.pairs)], self.scan.request.top
        )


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
    scan_pairs(
        data,
        trait={"column": "y", "affected": 1},
        markers=list("ab"),
        replicates=0,
        max_r2=0.9,
        min_hardy_weinberg_p=1e-99,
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
