"""A scan from end to end: every pair for the observed trait, and then for each replicate."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np

from twolocus.engine.analysis import Analysis
from twolocus.engine.arrays import Floats
from twolocus.engine.data.dataset import Columns, Dataset
from twolocus.engine.data.request import UploadOptions
from twolocus.engine.data.table import Column, Table
from twolocus.engine.scan.description import describe
from twolocus.engine.scan.effort import divide
from twolocus.engine.scan.loading import Groundwork, Reading, load_scan
from twolocus.engine.scan.null import Null, fit_null
from twolocus.engine.scan.packed import Block, PackedScan
from twolocus.engine.scan.passes import Findings, merge, observe, resample
from twolocus.engine.scan.presentation import present
from twolocus.engine.scan.request import EXAMPLE, PairScanRequest
from twolocus.engine.scan.result import PairScanResult
from twolocus.engine.stages import Chunk, Stage

LONGEST_LOADING_SECONDS = 1


def deferred_bytes(request: PairScanRequest, dataset: Columns | None) -> int:
    work = Groundwork.of(request, dataset)
    markers, samples = len(work.choice.one | work.choice.other), len(work.measured.values)
    seconds = markers * (1.5e-4 + 2e-8 * samples)
    size = markers * (40 + samples * 3 // 8) + 8 * samples * (2 + len(work.covariates))
    return size if seconds > LONGEST_LOADING_SECONDS else 0


def prepare(request: PairScanRequest, dataset: Columns | None) -> Stage:
    scan, reading = load_scan(request, Groundwork.of(request, dataset))
    return ScanObserved(*divide(scan, 1), scan, reading)


@dataclass(frozen=True)
class ScanObserved(Stage):
    blocks: list[Block]
    scan: PackedScan
    reading: Reading

    def run(self, chunk: Chunk) -> Findings:
        return merge(self.scan, (observe(self.scan, self.blocks[point]) for point in chunk.points))

    def combine(self, parts: Iterator[Findings]) -> Stage | PairScanResult:
        scan, findings = self.scan, merge(self.scan, parts)
        if not scan.request.replicates:
            return describe(scan, self.reading, findings)
        return ScanReplicates(
            *divide(scan, scan.request.replicates), scan, self.reading, findings, fit_null(scan)
        )


@dataclass(frozen=True)
class ScanReplicates(Stage):
    blocks: list[Block]
    scan: PackedScan
    reading: Reading
    findings: Findings
    null: Null

    def run(self, chunk: Chunk) -> Floats:
        """Each replicate's best score in the chunk's blocks."""
        return reduce(
            np.maximum,
            (resample(self.scan, self.null, self.blocks[point], chunk.replicates) for point in chunk.points),
        )

    def combine(self, parts: Iterator[Floats]) -> PairScanResult:
        best = np.zeros(self.schedule.replicates)
        for chunk, scores in zip(self.schedule, parts, strict=True):
            best[chunk.replicates] = np.maximum(best[chunk.replicates], scores)
        return describe(self.scan, self.reading, self.findings, self.null, best)


def _warm_up() -> None:
    rows = range(40)
    columns = [
        Column.of(name, (str(row // step % count) for row in rows))
        for name, step, count in (("a", 1, 3), ("b", 3, 3), ("y", 1, 2), ("x", 1, 7))
    ]
    data = Dataset([Table("", "", columns)], UploadOptions())
    for trait, covariates in (
        ({"affected": 1}, []),
        ({"type": "quantitative"}, []),
        ({"affected": 1}, ["x"]),
    ):
        scan_pairs(
            data, trait={"column": "y", **trait}, markers=["a", "b"], covariates=covariates, replicates=0
        )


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
