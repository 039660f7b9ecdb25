"""A scan's markers in pages, so that a chunk loads only its own."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from twolocus.engine.arrays import Floats, Ints, Words
from twolocus.engine.bitsets import UNCALLED, calls_at, pack_flags, planes_of, set_sizes, unpack_flags
from twolocus.engine.stages import Apart


@dataclass(frozen=True)
class Genotypes:
    pages: list[Apart[Words]]
    """Packed calls."""
    starts: Ints
    samples: int

    @classmethod
    def of(cls, pages: Iterable[Words], samples: int) -> "Genotypes":
        filled = list(filter(len, pages))
        return cls(list(map(Apart.of, filled)), np.cumsum([0, *map(len, filled)]), samples)

    def __len__(self) -> int:
        return int(self.starts[-1])

    def planes(self, markers: Ints | Sequence[int]) -> Words:
        return self._as_planes(self._calls(markers))

    def by_pages(self) -> Iterator[Words]:
        """The planes of all the markers."""
        return (self._as_planes(page.get()) for page in self.pages)

    def among(self, markers: Ints) -> "Genotypes":
        return Genotypes.of([self._calls(markers)], self.samples)

    def in_order(self, markers: Ints) -> "Genotypes":
        if np.array_equal(markers, np.arange(len(self))):
            return self
        edges = np.flatnonzero(np.diff(np.searchsorted(self.starts, markers, "right"))) + 1
        return Genotypes.of(map(self._calls, np.split(markers, edges)), self.samples)

    def counts(self) -> Ints:
        return np.concatenate(list(map(set_sizes, self.by_pages())))

    def of_samples(self, rows: Ints) -> "Genotypes":
        return Genotypes.of((calls_at(page.get(), self.samples, rows) for page in self.pages), len(rows))

    def _calls(self, markers: Ints | Sequence[int]) -> Words:
        wanted, words = np.asarray(markers, np.int64), len(self._everyone)
        calls, pages = (
            np.empty((len(wanted), 2, words), np.uint64),
            np.searchsorted(self.starts, wanted, "right") - 1,
        )
        for page in np.unique(pages).tolist():
            own = np.flatnonzero(pages == page)
            calls[own] = self.pages[page].get()[wanted[own] - self.starts[page]]
        return calls

    @property
    def _everyone(self) -> Words:
        return pack_flags(np.ones(self.samples, np.bool_))

    def _as_planes(self, calls: Words) -> Words:
        return planes_of(calls, self._everyone)


def allele_counts(planes: Words, size: int) -> Floats:
    """Markers by samples, less each marker's mean, and 0 where there is no call."""
    members, counts = unpack_flags(planes, size), set_sizes(planes)[:, :UNCALLED]
    means = counts @ np.arange(3) / counts.sum(axis=1).clip(1)
    copies = members[:, 1].view(np.uint8) + 2 * members[:, 2].view(np.uint8)
    return np.where(members[:, UNCALLED], 0.0, copies - means[:, None])


def allele_variances(counts: Ints) -> Floats:
    """Of `allele_counts`, from each marker's counts."""
    shares = counts / counts.sum(axis=1, keepdims=True)
    return np.asarray(
        shares @ [0, 1, 4, 0] - (shares @ [0, 1, 2, 0]) ** 2 / (1 - shares[:, UNCALLED]).clip(1e-12)
    )
