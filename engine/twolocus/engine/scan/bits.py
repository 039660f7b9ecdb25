"""Genotypes as sets of samples, one bit a sample, and the instructions that work on them."""

from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
from numba import extending, types
from numpy.typing import NDArray

from twolocus.engine.arrays import Flags, Floats, Ints
from twolocus.engine.compiled import inner

Words = NDArray[np.uint64]
MarkerCalls = NDArray[np.integer[Any]]

UNCALLED = 3
"""A marker has four planes: the samples with 0, 1 and 2 copies of allele 2, and those without a call."""

WORD_GROUP = 4
"""A plane is padded to a multiple of this many words, which the counting loop takes at once."""

OVERRUN = 8
"""A list of samples needs this much room past its end."""


def pack_flags(flags: Flags) -> Words:
    """Along the last axis."""
    octets = np.packbits(flags, axis=-1, bitorder="little")
    padded = np.zeros((*octets.shape[:-1], octets.shape[-1] + -octets.shape[-1] % (8 * WORD_GROUP)), np.uint8)
    padded[..., : octets.shape[-1]] = octets
    return padded.view("<u8")


def pack_markers(markers: Sequence[MarkerCalls] | MarkerCalls) -> Words:
    """Markers by planes by words. A negative call is a missing one."""
    planes = np.empty((len(markers), 4, len(pack_flags(markers[0] < 0))), np.uint64)
    step = max(2**20 // len(markers[0]), 1)
    for start in range(0, len(markers), step):
        calls = np.array(markers[start : start + step])
        planes[start : start + step] = pack_flags(
            np.stack([calls == 0, calls == 1, calls == 2, calls < 0], axis=1)
        )
    return planes


def unpack_planes(planes: Words, size: int) -> Flags:
    octets = np.ascontiguousarray(planes).view(np.uint8)
    return np.unpackbits(octets, axis=-1, count=size, bitorder="little").view(np.bool_)


def allele_counts(planes: Words, size: int) -> Floats:
    """Markers by samples, less each marker's mean, and 0 where there is no call."""
    members, counts = unpack_planes(planes, size), set_sizes(planes)[:, :UNCALLED]
    means = counts @ np.arange(3) / counts.sum(axis=1).clip(1)
    copies = members[:, 1].view(np.uint8) + 2 * members[:, 2].view(np.uint8)
    return np.where(members[:, UNCALLED], 0.0, copies - means[:, None])


def set_sizes(words: Words) -> Ints:
    return np.asarray(np.bitwise_count(words).sum(axis=-1, dtype=np.int64))


def _popcount(_context: Any, _word: Any) -> Any:
    return types.int64(types.uint64), lambda _c, builder, _s, words: builder.ctpop(*words)


def _loose_sum(_context: Any, _total: Any, _term: Any) -> Any:
    signature = types.float64(types.float64, types.float64)
    return signature, lambda _c, builder, _s, terms: builder.fadd(*terms, flags=("reassoc", "contract"))


# LLVM turns these into the widest instructions that the processor has.
popcount = cast(Callable[[Any], int], extending.intrinsic(_popcount))
loose_sum = cast(Callable[[float, float], float], extending.intrinsic(_loose_sum))
"""An addition whose order is free, so that a loop of them can be vectorised."""


@inner
def list_shared(one: Words, other: Words, samples: Ints) -> int:
    """List the samples that are in both sets, and return their number."""
    count = 0
    for index in range(len(one)):
        word = one[index] & other[index]
        place, count = count, count + popcount(word)
        # A few writes too many cost less than a branch on each bit, which the processor cannot predict.
        while word:
            for _ in range(OVERRUN):
                below = word - np.uint64(1)
                samples[np.uint64(place)] = 64 * index + popcount(below & ~word)
                word &= below
                place += 1
    return count
