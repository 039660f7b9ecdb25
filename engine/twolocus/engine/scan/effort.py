"""How long a scan takes, and its division into chunks."""

from dataclasses import dataclass

from twolocus.engine.scan.packed import Block, PackedScan
from twolocus.engine.stages import Schedule

BLOCK_SECONDS = 1.0
"""Longer than a usual chunk, since each block must find good pairs before it can screen out poor ones."""
MOST_BLOCKS = 2000
"""Blocks grow larger rather than pass this, since each block's best pairs are stored until all are done."""

MOST_OUTCOMES = 50
MOST_OUTCOME_VALUES = 5_000_000


@dataclass(frozen=True)
class ScanEffort:
    samples: int
    covariates: int
    binary: bool

    @classmethod
    def of(cls, scan: PackedScan) -> "ScanEffort":
        return cls(len(scan.trait), scan.covariates.shape[1], scan.binary)

    def seconds(self, pairs: int, replicates: int) -> float:
        """Of one core, for the whole scan."""
        of_pairs = pairs * (self.pair_seconds(1) + replicates * self.pair_seconds(self.batch) / self.batch)
        return of_pairs + replicates * self.outcome_seconds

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
        return 2e-4 + 2e-7 * self.samples + fitting

    def pair_seconds(self, outcomes: int) -> float:
        size, width = self.samples, self.covariates
        if self.binary and not width:
            nanoseconds = (1 + outcomes) * (25 + size / 70)
        elif self.binary:
            nanoseconds = outcomes * (3000 + size * (2 + width / 4 + width**2 / 80) + width**3)
        else:
            nanoseconds = 800 + size * (0.4 + width / 8 + width**2 / 200) + width**3 / 5
            nanoseconds += outcomes * (30 + size / 25 + width**2 / 10)
        return 1e-9 * nanoseconds


def divide(scan: PackedScan, replicates: int) -> tuple[Schedule, list[Block]]:
    """The schedule's points are the blocks of pairs."""
    effort, pairs = ScanEffort.of(scan), scan.pairs.pair_count
    batch = min(effort.batch, replicates)
    seconds = effort.pair_seconds(batch)
    parts = scan.pairs.split(max(BLOCK_SECONDS / seconds, pairs / MOST_BLOCKS))
    each = pairs / len(parts) * seconds / batch + effort.outcome_seconds
    return Schedule.of(each, points=len(parts), replicates=replicates, block=batch), parts
