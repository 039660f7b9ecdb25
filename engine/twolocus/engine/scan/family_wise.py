"""From the replicates' best scores to p-values for the whole search.

A small scan is repeated whole for each replicate. A large one is cut into tiles, and each tile is scanned for a few
replicates of its own. Their high scores show how many clumps of pairs pass a level in one scan by chance, and that
number falls off exponentially. The tail is the predictive one, so it allows for the doubt about its own slope.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from twolocus.engine.arrays import Floats
from twolocus.engine.resampling import Tally
from twolocus.engine.scan.packed import Block
from twolocus.engine.scan.request import PairScanRequest

FEWEST_PAIRS, MOST_PAIRS_IN_FULL = 2000, 10_000_000
REPLICATES_PER_PASS = 100
TILES, MOST_PAIRS_IN_TILE = 250, 100_000_000
FITTED_PER_PASS = 25


def passes_of(request: PairScanRequest, pairs: Block) -> int:
    """How often each tile is scanned; or 0, if every replicate is a whole scan."""
    most = {"full": math.inf, "tail": FEWEST_PAIRS, None: MOST_PAIRS_IN_FULL}[request.resampling]
    in_full = pairs.pair_count <= most
    return 0 if in_full or not request.replicates else max(round(request.replicates / REPLICATES_PER_PASS), 2)


def tiles_of(pairs: Block, samples: int) -> list[Block]:
    return pairs.split(min(pairs.pair_count / TILES, MOST_PAIRS_IN_TILE), samples)


@dataclass(frozen=True)
class FamilyWise:
    scores: Floats
    """Each replicate's best or, with `passes`, each tile's in each pass."""
    replicates: int
    passes: int = 0

    @property
    def method(self) -> str:
        return "tail" if self.passes else "full"

    def p_value(self, score: float) -> tuple[float, float]:
        """With its standard error."""
        if not self.passes:
            tally = Tally.of(score, self.scores)
            return tally.p_value, tally.standard_error
        start, count, excess = self._tail
        beyond = max(score - start, 0) / excess
        expected = count * (1 + beyond) ** -count / self.passes
        error = expected * math.exp(-expected) * math.sqrt(1 / count + count * (beyond / (1 + beyond)) ** 2)
        # The tail is trusted no further than so many whole replicates could see.
        return max(-math.expm1(-expected), 1 / (self.replicates + 1)), error

    def threshold(self, alpha: float) -> float:
        if not self.passes:
            return float(np.sort(self.scores)[::-1][math.floor(alpha * (len(self.scores) + 1) + 1e-9) - 1])
        start, count, excess = self._tail
        return float(start + excess * ((count / self.passes / -math.log1p(-alpha)) ** (1 / count) - 1))

    @cached_property
    def _tail(self) -> tuple[float, int, float]:
        """Where it starts, how many scores lie in it, and the sum of their excesses."""
        falling = np.sort(self.scores)[::-1]
        count = min(FITTED_PER_PASS * self.passes, len(falling) - 1)
        return float(falling[count]), count, max(float((falling[:count] - falling[count]).sum()), 1e-9)
