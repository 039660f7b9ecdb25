"""How long a scan takes, and its division into chunks."""

from dataclasses import dataclass

from scipy import special

from twolocus.engine.arrays import Floats
from twolocus.engine.scan.family_wise import passes_of, tiles_of
from twolocus.engine.scan.packed import MOST_BINS, Block, PackedScan
from twolocus.engine.scan.quantitative import is_screened
from twolocus.engine.scan.request import PairScanRequest
from twolocus.engine.scan.screen import FEWEST_TO_SHUFFLE, confounding_by_marker, confounding_of
from twolocus.engine.stages import Schedule

BLOCK_SECONDS = 1.0
"""Longer than a usual chunk, since each block must find good pairs before it can screen out poor ones."""
MOST_BLOCKS = 2000
"""Blocks grow larger rather than pass this, since each block's best pairs are stored until all are done."""

RARE_CASES = 14
TYPICAL_MARKERS = 200
MOST_OUTCOMES = 50
MOST_OUTCOME_VALUES = 5_000_000


@dataclass(frozen=True)
class ScanEffort:
    samples: int
    covariates: int
    binary: bool
    confounding: float

    @classmethod
    def of(cls, trait: Floats, covariates: Floats, *, binary: bool, by_marker: float = 0.0) -> "ScanEffort":
        """The covariates are whitened. A rare outcome loosens the screen much as confounding does."""
        size, width = covariates.shape
        rarity = binary * RARE_CASES / max(min(trait.sum(), size - trait.sum()), 1)
        return cls(size, width, binary, confounding_of(covariates) + 2 * by_marker + rarity if width else 0.0)

    def seconds(self, block: Block, request: PairScanRequest) -> float:
        """Of one core, for the whole scan."""
        return self.pass_seconds(block, 1, MOST_BINS**2 // 2) + self.resampling_seconds(block, request)

    def resampling_seconds(self, block: Block, request: PairScanRequest) -> float:
        if not (passes := passes_of(request, block)):
            return request.replicates * self.pass_seconds(block, self.batch, 1)
        return passes * sum(
            self.pass_seconds(tile, min(passes, self.batch), 1) for tile in tiles_of(block, self.samples)
        )

    @property
    def batch(self) -> int:
        """Replicates that are scanned together. A bound with covariates shares no work between them."""
        if self.binary and self.covariates:
            return 1
        return min(max(MOST_OUTCOME_VALUES // self.samples, 1), MOST_OUTCOMES)

    @property
    def outcome_seconds(self) -> float:
        """To draw one replicate, and to set out on it."""
        fitting = 2e-3 + 2e-6 * self.samples * self.covariates if self.binary and self.covariates else 0.0
        return 3e-4 + 2e-7 * self.samples + fitting

    def pass_seconds(self, block: Block, outcomes: int, bins: int) -> float:
        """For one of so many outcomes, whose best pair in so many bins is sought."""
        size, width, pairs = self.samples, self.covariates, block.pair_count
        markers = len(block.rows) + len(block.columns)
        if self.binary and not width:
            sorting = size / (10 if block.thickness < FEWEST_TO_SHUFFLE else 1)
            nanoseconds = pairs * (6 + size / 400) + markers * sorting + min(pairs, 8 * bins) * 2000
        elif self.binary or is_screened(block, outcomes):
            passing = min(
                pairs, 30 * bins + pairs * float(special.chdtrc(4, 24 * max(1 - self.confounding, 0) ** 2))
            )
            nanoseconds = pairs * (12 + size / 120) + markers * size + passing * self._test_nanoseconds
            # Only an exact logistic fit can tell the best pairs of a bin apart.
            nanoseconds += (
                self.binary * min(pairs, 10 * bins + passing / 10) * size * (40 + 8 * width + width**2)
            )
        else:
            nanoseconds = pairs * (self._test_nanoseconds / outcomes + 30 + size / 25 + width**2 / 10)
        return 1e-9 * nanoseconds + self.outcome_seconds

    @property
    def _test_nanoseconds(self) -> float:
        size, width = self.samples, self.covariates
        if self.binary:
            return 3000 + size * (2 + width / 4 + width**2 / 80) + width**3
        return 800 + size * (0.4 + width / 8 + width**2 / 200) + width**3 / 5


def effort_of(scan: PackedScan) -> ScanEffort:
    some = slice(None, None, 1 + len(scan.places) // TYPICAL_MARKERS)
    by_marker = confounding_by_marker(scan.counts[some], scan.marker_map.loadings[some]).clip(max=1)
    return ScanEffort.of(scan.trait, scan.covariates, binary=scan.binary, by_marker=float(by_marker.mean()))


def divide(scan: PackedScan, replicates: int | None = None) -> tuple[Schedule, list[Block]]:
    """For so many replicates, or else for the observed trait. The schedule's points are the blocks of pairs."""
    effort, pairs = effort_of(scan), scan.pairs.pair_count
    batch, bins = (min(effort.batch, replicates), 1) if replicates else (1, MOST_BINS**2 // 2)
    whole = max(effort.pass_seconds(scan.pairs, batch, bins) - effort.outcome_seconds, 1e-9)
    parts = scan.pairs.split(pairs * max(BLOCK_SECONDS / batch / whole, 1 / MOST_BLOCKS), effort.samples)
    each = whole / len(parts) + effort.outcome_seconds
    return Schedule.of(each, points=len(parts), replicates=replicates or 1, block=batch), parts


def divide_tiles(scan: PackedScan, passes: int) -> tuple[Schedule, list[Block]]:
    effort, tiles = effort_of(scan), tiles_of(scan.pairs, len(scan.trait))
    each = effort.resampling_seconds(scan.pairs, scan.request) / passes / len(tiles)
    return Schedule.of(each, points=len(tiles), replicates=passes, block=min(effort.batch, passes, 2)), tiles
