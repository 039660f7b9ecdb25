"""Seeded replicates and the p-values that come from them."""

import math
import zlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from twolocus.engine.arrays import Floats
from twolocus.engine.errors import InputError

BLOCK = 100
"""Replicates that share one generator. Chunks are cut at multiples of it."""

TIE_TOLERANCE = 1e-7


def generator(seed: int, stream: str, block: int = 0) -> np.random.Generator:
    """An independent generator for each (seed, stream, block)."""
    key = np.random.SeedSequence(seed, spawn_key=(zlib.crc32(stream.encode()), block))
    return np.random.Generator(np.random.PCG64(key))


def blocks(
    seed: int, stream: str, replicates: range, size: int = BLOCK
) -> Iterator[tuple[np.random.Generator, int]]:
    """Each block's generator and its number of replicates.

    Draw a block's replicates one after the other, and replicate i depends on (seed, stream, i) alone.
    """
    if replicates.start % size:
        raise ValueError(f"Replicates must start at a multiple of {size}, not at {replicates.start}")
    for start in replicates[::size]:
        yield generator(seed, stream, start // size), min(size, replicates.stop - start)


def fewest_replicates(alpha: float) -> int:
    """With fewer than this, a decision at alpha would hang on under five replicates."""
    return math.ceil(5 / alpha - 1 - 1e-9)


def is_at_floor(p_value: float, replicates: int) -> bool:
    """No replicate did as well, so the p-value is only an upper bound."""
    return p_value * (1 + replicates) < 1.5


def require_enough_replicates(replicates: int, alpha: float) -> None:
    if 0 < replicates < (fewest := fewest_replicates(alpha)):
        message = f"A decision at alpha {alpha:g} needs at least {fewest} replicates, or 0 for no resampling."
        raise InputError(message, "/replicates")


@dataclass(frozen=True)
class Tally:
    """How replicates compare with an observed statistic. The tallies of separate chunks add up."""

    replicates: int = 0
    exceedances: int = 0
    failures: int = 0

    @classmethod
    def of(cls, observed: float, resampled: Floats) -> "Tally":
        """Ties count as exceedances. So does a replicate that failed (NaN), which errs on the safe side."""
        failed = np.isnan(resampled)
        exceeds = resampled >= observed - TIE_TOLERANCE * max(1.0, abs(observed))
        return cls(len(resampled), int((exceeds | failed).sum()), int(failed.sum()))

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.replicates + other.replicates,
            self.exceedances + other.exceedances,
            self.failures + other.failures,
        )

    @property
    def p_value(self) -> float:
        return (1 + self.exceedances) / (1 + self.replicates)

    @property
    def standard_error(self) -> float:
        return math.sqrt(self.p_value * (1 - self.p_value) / self.replicates)
