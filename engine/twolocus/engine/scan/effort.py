"""How long a scan takes, and its division into chunks. The constants were fitted to timings of forty settings."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from twolocus.engine.arrays import Floats
from twolocus.engine.data.request import ScanTest
from twolocus.engine.scan.family_wise import passes_of, tiles_of
from twolocus.engine.scan.packed import MOST_BINS, Block, PackedScan
from twolocus.engine.scan.quantitative import is_screened
from twolocus.engine.scan.regression import fit_logistic
from twolocus.engine.scan.request import PairScanRequest
from twolocus.engine.scan.screen import FEWEST_TO_SHUFFLE, WEIGHT_STEPS, confounding_by_marker, confounding_of
from twolocus.engine.stages import Schedule

BLOCK_SECONDS = 1.0
"""Longer than a usual chunk, since each block must find good pairs before it can screen out poor ones."""
MOST_BLOCKS = 2000
"""Blocks grow larger rather than pass this, since each block's best pairs are stored until all are done."""

USUAL_BLOCK = 3e7
TYPICAL_MARKERS = 200
MOST_OUTCOMES = 50
MOST_OUTCOME_VALUES = 5_000_000


@dataclass(frozen=True)
class ScanEffort:
    samples: int
    covariates: int
    binary: bool
    confounding: float
    information: float
    """The sum of the weights of a binary trait's logistic fit. The less there is, the looser are the bounds."""
    test: ScanTest
    top: int

    @classmethod
    def of(
        cls,
        request: PairScanRequest,
        trait: Floats,
        covariates: Floats,
        *,
        binary: bool,
        by_marker: float = 0.0,
    ) -> "ScanEffort":
        """The covariates are whitened."""
        (size, width), information = covariates.shape, math.inf
        if binary and width:
            predictors = fit_logistic(covariates, trait, np.zeros(size, np.int64), np.ones(width))
            weights = special.expit(predictors) * special.expit(-predictors)
            information = size / np.mean(1 / weights.clip(weights.mean() / WEIGHT_STEPS + 1e-12))
        confounding = confounding_of(covariates) * bool(width) + 2 * by_marker * bool(width or not binary)
        return cls(size, width, binary, confounding, information, request.test, request.top)

    def seconds(self, block: Block, request: PairScanRequest) -> float:
        """Of one core, for the whole scan."""
        return self.pass_seconds(block, 1, self.records(block)) + self.resampling_seconds(block, request)

    def records(self, block: Block) -> float:
        """The best pairs that the observed trait's scan has to find: for the heat map, and for each block's list."""
        return max(MOST_BINS**2 / 2, self.top * min(block.pair_count / USUAL_BLOCK, MOST_BLOCKS))

    def resampling_seconds(self, block: Block, request: PairScanRequest) -> float:
        if not (passes := passes_of(request, block)):
            return request.replicates * self.pass_seconds(block, self.batch, 1)
        return passes * sum(
            self.pass_seconds(tile, min(passes, self.batch), 1) for tile in tiles_of(block, self.samples)
        )

    @property
    def batch(self) -> int:
        return batch_of(self.samples, self.covariates, binary=self.binary)

    @property
    def outcome_seconds(self) -> float:
        """To draw one replicate, and to set out on it."""
        fitting = (
            5e-4 + 1e-7 * self.samples * (2 + self.covariates) if self.binary and self.covariates else 0.0
        )
        return 2e-4 + 2e-7 * self.samples + fitting

    def pass_seconds(self, block: Block, outcomes: int, records: float) -> float:
        """For one of so many outcomes, of which so many best pairs are sought."""
        size, width, pairs = self.samples, self.covariates, block.pair_count
        markers, each = len(block.rows) + len(block.columns), max(pairs / records, 1)
        breaking = min(pairs, records * (1 + math.log(each)))
        if self.binary and not width:
            sorting = size * (0.1 if block.thickness < FEWEST_TO_SHUFFLE else 0.7)
            fits = min(pairs, breaking + pairs * self._passing(each, 0))
            nanoseconds = pairs * (5 + size / 300) + markers * sorting + fits * (2200 + size / 10)
        elif self.binary or is_screened(block, outcomes):
            passing = min(pairs, breaking + pairs * self._passing(each, 0.4))
            nanoseconds = pairs * (13 + size / 120) + markers * size * 1.7 + passing * self._test_nanoseconds
            fits = min(pairs, breaking * 1.6 + passing * 1.5 / math.sqrt(self.information))
            nanoseconds += self.binary * fits * (size + 50) * (15 + 5 * width)
        else:
            nanoseconds = pairs * (self._test_nanoseconds / outcomes + 13 + size / 80 + width**2 / 10)
        return 1e-9 * nanoseconds + self.outcome_seconds

    def _passing(self, pairs: float, rounding: float) -> float:
        """The share of so many pairs that pass the screen, while the best of them is being sought."""
        bounded, tested = {"interaction": (4, 4), "additive_by_additive": (4, 1), "overall": (8, 8)}[
            self.test
        ]
        best = special.chdtri(tested, min(5 / pairs, 1)) * max(1 - self.confounding, 0) ** 1.4
        looseness = 1 + 2 / math.sqrt(self.information)
        return float(special.chdtrc(bounded, max(math.sqrt(best / looseness) - rounding, 0) ** 2))

    @property
    def _test_nanoseconds(self) -> float:
        return 1700 + self.samples * (0.23 + self.covariates * 0.016) + 5 * self.covariates**2


def batch_of(samples: int, covariates: int, *, binary: bool) -> int:
    """Replicates that are scanned together. A bound with covariates shares no work between them."""
    return 1 if binary and covariates else min(max(MOST_OUTCOME_VALUES // samples, 1), MOST_OUTCOMES)


def effort_of(scan: PackedScan) -> ScanEffort:
    some = slice(None, None, 1 + len(scan.places) // TYPICAL_MARKERS)
    by_marker = confounding_by_marker(scan.counts[some], scan.marker_map.loadings[some]).clip(max=1)
    return ScanEffort.of(
        scan.request, scan.trait, scan.covariates, binary=scan.binary, by_marker=float(by_marker.mean())
    )


def divide(scan: PackedScan, replicates: int | None = None) -> tuple[Schedule, list[Block]]:
    """For so many replicates, or else for the observed trait. The schedule's points are the blocks of pairs."""
    effort, pairs = effort_of(scan), scan.pairs.pair_count
    batch, bins = (min(effort.batch, replicates), 1) if replicates else (1, effort.records(scan.pairs))
    whole = max(effort.pass_seconds(scan.pairs, batch, bins) - effort.outcome_seconds, 1e-9)
    parts = scan.pairs.split(pairs * max(BLOCK_SECONDS / batch / whole, 1 / MOST_BLOCKS), effort.samples)
    each = whole / len(parts) + effort.outcome_seconds
    return Schedule.of(each, points=len(parts), replicates=replicates or 1, block=batch), parts


def divide_tiles(scan: PackedScan, passes: int) -> tuple[Schedule, list[Block]]:
    effort, tiles = effort_of(scan), tiles_of(scan.pairs, len(scan.trait))
    each = effort.resampling_seconds(scan.pairs, scan.request) / passes / len(tiles)
    return Schedule.of(each, points=len(tiles), replicates=passes, block=min(effort.batch, passes, 2)), tiles
