"""The instructions that work on sets of samples."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numba import extending, types

from twolocus.engine.arrays import Ints, Words
from twolocus.engine.compiled import inner

OVERRUN = 8
"""A list of samples needs this much room past its end."""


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
