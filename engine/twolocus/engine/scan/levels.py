"""The samples sorted into levels of the trait, so that a cell's sums follow from counting bits.

Every word of 32 bits holds samples of one level, which share a whole-numbered value and weight.
"""

from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from twolocus.engine.arrays import Floats, Ints, Words
from twolocus.engine.bitsets import pack_flags
from twolocus.engine.compiled import inner
from twolocus.engine.scan.bits import OVERRUN, list_shared, popcount
from twolocus.engine.scan.lanes import LANES

Halves = NDArray[np.uint32]
Wholes = NDArray[np.int32]
Number = TypeVar("Number", bound=np.generic)

SUMS = COUNT, VALUE, WEIGHT = range(3)
PLANES = 3
"""Genotypes 1 and 2, and the uncalled. Genotype 0 follows from the margins."""


class SortedMarkers(NamedTuple):
    words: Halves
    """Markers by words by PLANES; in tiles, with a last axis of lanes."""
    margins: Wholes
    """Markers by SUMS by the four planes of `bits`."""


@dataclass(frozen=True)
class Levels:
    of_samples: Ints
    values: Ints
    weights: Ints
    """Each level's."""

    @classmethod
    def of(cls, values: Floats, weights: Floats) -> "Levels":
        """From whole numbers."""
        keys = (values.astype(np.int64) << 24) + weights.astype(np.int64)
        distinct, of_samples = np.unique(keys, return_inverse=True)
        return cls(of_samples, distinct >> 24, distinct & (2**24 - 1))

    def sort(self, planes: Words, *, shuffle: bool = True) -> tuple[SortedMarkers, Wholes]:
        """With a row for each level: the end of its words, and how far its value and weight exceed the next one's.

        Without `shuffle` each level masks a copy of all the words, which is quicker to make and slower to count.
        """
        sizes = np.bincount(self.of_samples)
        if shuffle:
            ends = np.cumsum(-(-sizes // 32))
            slots = np.empty(len(self.of_samples), np.int64)
            padding = 32 * np.append(0, ends[:-1]) - (np.cumsum(sizes) - sizes)
            slots[np.argsort(self.of_samples, kind="stable")] = np.arange(len(slots)) + np.repeat(
                padding, sizes
            )
            words = np.zeros((len(planes), ends[-1], PLANES), np.uint32)
            _shuffle(planes, slots, np.empty(len(slots) + OVERRUN, np.int64), words)
        else:
            masks = pack_flags(self.of_samples == np.arange(len(sizes))[:, None]).view(np.uint32)
            masked = planes[:, None, 1:].view(np.uint32).swapaxes(2, 3) & masks[..., None]
            words = np.ascontiguousarray(masked).reshape(len(planes), -1, PLANES)
            ends = masks.shape[1] * (1 + np.arange(len(sizes)))
        summed = np.array([np.ones_like(sizes), self.values, self.weights])
        margins = np.zeros((len(planes), len(SUMS), 4), np.int64)
        _add_margins(words, ends, summed, margins)
        margins[..., 0] = summed @ sizes - margins.sum(axis=2)
        table = np.column_stack([ends, *-np.diff(summed[1:], append=0)])
        return SortedMarkers(words, margins.astype(np.int32)), np.ascontiguousarray(table, np.int32)


def in_tiles(array: NDArray[Number]) -> NDArray[Number]:
    """The markers along a last axis, LANES to a tile, with zeros after the last."""
    padded = np.zeros((len(array) + -len(array) % LANES, *array.shape[1:]), array.dtype)
    padded[: len(array)] = array
    return np.ascontiguousarray(np.moveaxis(padded.reshape(-1, LANES, *array.shape[1:]), 1, -1))


@inner
def _shuffle(planes: Words, slots: Ints, samples: Ints, words: Halves) -> None:
    for marker in range(len(planes)):
        for plane in range(PLANES):
            members = planes[marker, 1 + plane]
            for index in range(list_shared(members, members, samples)):
                slot = slots[np.uint64(samples[index])]
                words[marker, np.uint64(slot >> 5), plane] |= np.uint32(1 << (slot & 31))


@inner
def _add_margins(words: Halves, ends: Ints, summed: Ints, margins: Ints) -> None:
    for marker in range(len(words)):
        for plane in range(PLANES):
            word = counts = values = weights = 0
            for level in range(len(ends)):
                count = 0
                while word < ends[level]:
                    count += popcount(np.uint64(words[marker, word, plane]))
                    word += 1
                counts += count
                values += count * summed[VALUE, level]
                weights += count * summed[WEIGHT, level]
            margins[marker, COUNT, 1 + plane], margins[marker, VALUE, 1 + plane] = counts, values
            margins[marker, WEIGHT, 1 + plane] = weights
