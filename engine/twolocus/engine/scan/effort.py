"""How long a scan takes, and its division into runs. Times are reckoned from sizes, so no machine changes them."""

import math
from dataclasses import dataclass

from twolocus.engine.scan.blocks import Block
from twolocus.engine.scan.study import Study

RUN_SECONDS = 1.0
MOST_BLOCKS = 2000
"""Runs grow longer rather than pass this, since each block's best pairs are stored until all are done."""

MOST_OUTCOMES = 50
MOST_OUTCOME_VALUES = 5_000_000


@dataclass(frozen=True)
class Effort:
    samples: int
    covariates: int
    binary: bool

    @classmethod
    def of(cls, study: Study) -> "Effort":
        return cls(len(study.trait), study.covariates.shape[1], study.binary)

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


@dataclass(frozen=True)
class Runs:
    """Every block with every span of replicates, as a sequence that is never written out."""

    blocks: list[Block]
    replicates: int
    span: int

    @classmethod
    def of(cls, study: Study, replicates: int) -> "Runs":
        """With no replicates, the runs of the observed trait."""
        effort, pairs = Effort.of(study), study.pairs.pair_count
        span = min(effort.batch, max(replicates, 1))
        seconds = effort.pair_seconds(span)
        blocks = study.pairs.split(max(RUN_SECONDS / seconds, pairs / MOST_BLOCKS))
        span *= max(int(RUN_SECONDS / (pairs * seconds + span * effort.outcome_seconds)), 1)
        return cls(blocks, replicates, span)

    def __len__(self) -> int:
        return len(self.blocks) * max(math.ceil(self.replicates / self.span), 1)

    def __getitem__(self, index: int) -> tuple[Block, range]:
        row, block = divmod(index, len(self.blocks))
        return self.blocks[block], range(row * self.span, min((row + 1) * self.span, self.replicates))
