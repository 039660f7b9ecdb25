"""What a scan takes: its markers, packed, and their pairs, cut into rectangles."""

import math
from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace
from functools import cached_property

import numpy as np

from twolocus.engine.arrays import Flags, Floats, Ints, Words
from twolocus.engine.bitsets import UNCALLED, pack_flags
from twolocus.engine.covariates import CovariateBasis
from twolocus.engine.errors import InputError
from twolocus.engine.scan.genotypes import Genotypes
from twolocus.engine.scan.linked import MarkerMap
from twolocus.engine.scan.request import PairScanRequest
from twolocus.engine.scan.sums import plane_sums

MOST_BINS = 100
MOST_CALLS = 2**26
"""On each side of a block."""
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

    def split(self, pairs: float, samples: int) -> list["Block"]:
        """Into blocks of at most about so many pairs."""
        longest = max(MOST_CALLS // samples, TILE)
        height = min(max(math.isqrt(int(pairs)), 1), len(self.rows), longest)
        width = min(max(int(pairs / height), 1), longest)
        return [
            Block(row, min(row + height, self.row_stop), column, min(column + width, self.column_stop))
            for row in range(self.row_start, self.row_stop, height)
            for column in range(max(self.column_start, row + 1), self.column_stop, width)
        ]


@dataclass(frozen=True)
class PackedScan:
    genotypes: Genotypes
    """The markers of one set alone, then those of both, then those of the other set alone."""
    places: Ints
    bins: Ints
    counts: Ints
    """Where each of them stood in the input, its run of the input for the heat map, and the sizes of its planes."""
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
        genotypes: Genotypes,
        trait: Floats,
        *,
        binary: bool,
        covariates: Floats,
        strata: Ints | None,
        sets: tuple[Flags, Flags],
        map_places: Floats,
        crossed: bool,
    ) -> "PackedScan":
        """A pair has one marker of each set. The covariates have no loadings until `with_loadings`."""
        whitened = whiten(covariates)
        codes = np.unique(np.zeros(len(trait)) if strata is None else strata, return_inverse=True)[1]
        require_scannable(trait, whitened, codes, binary=binary, resampled=bool(request.replicates))
        trait = np.array(trait if binary else whiten(trait[:, None])[:, 0], np.float64)
        places, pairs = arrange(*sets)
        genotypes, count = genotypes.in_order(places), len(places)
        bins = np.argsort(np.argsort(places)) * min(count, MOST_BINS) // count
        controls = pack_flags((trait == 0) | (not binary))
        marker_map = MarkerMap(map_places[places], crossed, controls, np.zeros((count, whitened.shape[1])))
        return cls(
            genotypes,
            places,
            bins,
            genotypes.counts(),
            pairs,
            trait,
            binary,
            whitened,
            codes,
            request,
            marker_map,
        )

    def with_loadings(self) -> "PackedScan":
        if not self.covariates.shape[1]:
            return self
        sums, called = plane_sums(self.genotypes, self.covariates), self.counts[:, :UNCALLED]
        centred = np.arange(3) - (called @ np.arange(3) / called.sum(axis=1).clip(1))[:, None]
        loadings = np.einsum("mg,mgc->mc", centred, sums[:, :UNCALLED]) / len(self.trait)
        return replace(self, marker_map=replace(self.marker_map, loadings=loadings))

    def adjusted_for(self, columns: Floats) -> "PackedScan":
        """With these as further covariates."""
        return replace(self, covariates=whiten(np.hstack([self.covariates, columns]))).with_loadings()

    def of_units(self, units: Ints) -> "PackedScan":
        """With one row for each unit, whose samples share their genotypes."""
        _, firsts, sizes = np.unique(units, return_index=True, return_counts=True)
        if len(firsts) == len(units):
            return self
        sums, genotypes = np.zeros((len(firsts), self.covariates.shape[1])), self.genotypes.of_samples(firsts)
        np.add.at(sums, units, self.covariates)
        share = min(self.marker_map.independent_share * len(units) / len(firsts), 1.0)
        return replace(
            self,
            genotypes=genotypes,
            counts=genotypes.counts(),
            trait=self.trait[firsts],
            covariates=whiten(sums / sizes[:, None]),
            strata=self.strata[firsts],
            marker_map=replace(self.marker_map, controls=pack_flags(sizes > 0), independent_share=share),
        )

    def among(self, markers: Ints) -> "PackedScan":
        """All pairs of these, loaded, and numbered from 0."""
        known, count = self.marker_map, len(markers)
        return replace(
            self,
            genotypes=self.genotypes.among(markers),
            places=self.places[markers],
            bins=self.bins[markers],
            counts=self.counts[markers],
            pairs=Block(0, count, 0, count),
            marker_map=replace(known, places=known.places[markers], loadings=known.loadings[markers]),
        )

    def within(self, block: Block) -> "PackedScan":
        """This block's pairs alone."""
        markers = np.union1d(
            np.arange(block.row_start, block.row_stop), np.arange(block.column_start, block.column_stop)
        )
        edges = np.searchsorted(markers, astuple(block)).tolist()
        return replace(self.among(markers), pairs=Block(*edges))

    @cached_property
    def planes(self) -> Words:
        """Of all its markers, so only for a part of a large scan."""
        return self.genotypes.planes(np.arange(len(self.places)))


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


def arrange(one: Flags, other: Flags) -> tuple[Ints, Block]:
    """An order of the markers in which the pairs between two sets, each counted once, make up one block."""
    smaller, larger = sorted((one, other), key=np.count_nonzero)
    order = np.concatenate(
        [np.flatnonzero(each) for each in (smaller & ~larger, smaller & larger, larger & ~smaller)]
    )
    return order, Block(0, int(smaller.sum()), len(order) - int(larger.sum()), len(order))


def whiten(columns: Floats) -> Floats:
    """What is constant, or follows from the other columns, is dropped."""
    size = len(columns)
    varying = CovariateBasis.of(columns, np.zeros(size, dtype=np.int64), np.array([float(size)])).varying
    return np.asarray(varying / varying.std(axis=0))
