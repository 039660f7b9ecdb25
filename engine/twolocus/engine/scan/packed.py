"""What a scan takes: its markers, packed, and their pairs, cut into rectangles."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.covariates import CovariateBasis
from twolocus.engine.errors import InputError
from twolocus.engine.scan.bits import (
    MarkerCalls,
    Words,
    allele_counts,
    pack_flags,
    pack_markers,
    unpack_planes,
)
from twolocus.engine.scan.linked import MarkerMap
from twolocus.engine.scan.request import PairScanRequest

MOST_BINS = 100
TILE = 128
"""Markers that stay in the processor's cache while others pass by."""


@dataclass(frozen=True)
class Block:
    """The pairs of markers i < j with i among the rows and j among the columns."""

    row_start: int
    row_stop: int
    column_start: int
    column_stop: int

    @property
    def pair_count(self) -> int:
        firsts = np.arange(self.row_start + 1, self.row_stop + 1).clip(self.column_start)
        return int((self.column_stop - firsts).clip(0).sum())

    @property
    def rows(self) -> range:
        return range(self.row_start, self.row_stop)

    @property
    def columns(self) -> range:
        return range(self.column_start, self.column_stop)

    @property
    def thickness(self) -> int:
        return min(len(self.rows), len(self.columns))

    def tiles(self) -> Iterator[range]:
        for start in range(self.column_start, self.column_stop, TILE):
            yield range(start, min(start + TILE, self.column_stop))

    def split(self, pairs: float) -> list["Block"]:
        """Into blocks of at most about so many pairs."""
        height = min(max(math.isqrt(int(pairs)), 1), self.row_stop - self.row_start)
        width = max(int(pairs / height), 1)
        return [
            Block(row, min(row + height, self.row_stop), column, min(column + width, self.column_stop))
            for row in range(self.row_start, self.row_stop, height)
            for column in range(max(self.column_start, row + 1), self.column_stop, width)
        ]


@dataclass(frozen=True)
class PackedScan:
    planes: Words
    """The markers of one set alone, then those of both, then those of the other set alone."""
    places: Ints
    """Where each of them stood in the input."""
    pairs: Block
    trait: Floats
    binary: bool
    covariates: Floats
    """Centred and uncorrelated, with a variance of 1."""
    strata: Ints
    request: PairScanRequest
    marker_map: MarkerMap
    inflation: float = 1.0
    """What F would be on average without an effect, if the trait is not one of independent samples."""
    weights: Floats | None = None
    """Each sample's information, if the trait holds the scores of a binary one."""

    @classmethod
    def of(
        cls,
        request: PairScanRequest,
        markers: Sequence[MarkerCalls] | MarkerCalls,
        trait: Floats,
        *,
        binary: bool,
        covariates: Floats,
        strata: Ints | None,
        sets: tuple[Sequence[int], Sequence[int]],
        map_places: Floats,
        crossed: bool,
    ) -> "PackedScan":
        """A marker is each sample's copies of allele 2, negative where uncalled. A pair has one of each set."""
        whitened = whiten(covariates)
        codes = np.unique(np.zeros(len(trait)) if strata is None else strata, return_inverse=True)[1]
        require_scannable(trait, whitened, codes, binary=binary, resampled=bool(request.replicates))
        trait = trait if binary else whiten(trait[:, None])[:, 0]
        places, pairs = arrange(*sets)
        planes = pack_markers([markers[place] for place in places])
        controls = pack_flags((trait == 0) | (not binary))
        marker_map = MarkerMap(map_places[places], crossed, controls, covariances_with(planes, whitened))
        trait = np.array(trait, dtype=np.float64)
        return cls(planes, places, pairs, trait, binary, whitened, codes, request, marker_map)

    def adjusted_for(self, columns: Floats) -> "PackedScan":
        """With these as further covariates."""
        covariates = whiten(np.hstack([self.covariates, columns]))
        marker_map = replace(self.marker_map, loadings=covariances_with(self.planes, covariates))
        return replace(self, covariates=covariates, marker_map=marker_map)

    def of_units(self, units: Ints) -> "PackedScan":
        """With one row for each unit, whose samples share their genotypes."""
        _, firsts, sizes = np.unique(units, return_index=True, return_counts=True)
        if len(firsts) == len(units):
            return self
        planes = np.array(
            [pack_flags(unpack_planes(marker, len(units))[:, firsts]) for marker in self.planes]
        )
        sums = np.zeros((len(firsts), self.covariates.shape[1]))
        np.add.at(sums, units, self.covariates)
        share = min(self.marker_map.independent_share * len(units) / len(firsts), 1.0)
        return replace(
            self,
            planes=planes,
            trait=self.trait[firsts],
            covariates=whiten(sums / sizes[:, None]),
            strata=self.strata[firsts],
            marker_map=replace(self.marker_map, controls=pack_flags(sizes > 0), independent_share=share),
        )

    @property
    def bins(self) -> Ints:
        """Each marker's bin. Bins are runs of markers in the order of the input, as equal in length as can be."""
        count = len(self.places)
        return np.argsort(np.argsort(self.places)) * min(count, MOST_BINS) // count


def require_scannable(
    trait: Floats, whitened: Floats, strata: Ints, *, binary: bool, resampled: bool
) -> None:
    if np.ptp(trait) == 0:
        raise InputError("Every sample has the same trait value, so there is nothing to test.", "/trait")
    standard = whiten(trait[:, None])[:, 0]
    if not binary and np.var(standard - whitened @ (standard @ whitened) / len(trait)) < 1e-20:
        raise InputError("The covariates determine the trait, so there is nothing to test.", "/trait")
    if resampled and len(np.unique(np.column_stack([strata, trait]), axis=0)) == strata.max() + 1:
        raise InputError(
            "The trait is constant within every stratum, so there is nothing to resample.", "/trait"
        )


def arrange(one: Iterable[int], other: Iterable[int]) -> tuple[Ints, Block]:
    """An order of the markers in which the pairs between two sets, each counted once, make up one block."""
    smaller, larger = sorted((set(one), set(other)), key=len)
    order = [*sorted(smaller - larger), *sorted(smaller & larger), *sorted(larger - smaller)]
    return np.array(order, dtype=np.int64), Block(0, len(smaller), len(order) - len(larger), len(order))


def covariances_with(planes: Words, centred: Floats) -> Floats:
    """Markers by columns."""
    (size, width), step = centred.shape, max(2**20 // len(centred), 1)
    covariances = np.zeros((len(planes), width))
    for start in range(0, len(planes) if width else 0, step):
        covariances[start : start + step] = allele_counts(planes[start : start + step], size) @ centred / size
    return covariances


def whiten(columns: Floats) -> Floats:
    """What is constant, or follows from the other columns, is dropped."""
    size = len(columns)
    varying = CovariateBasis.of(columns, np.zeros(size, dtype=np.int64), np.array([float(size)])).varying
    return np.asarray(varying / varying.std(axis=0))
