"""The markers that are still in a scan, and why the others are out."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from twolocus.engine.arrays import Flags, Ints, Texts
from twolocus.engine.bitsets import UNCALLED, call_counts, pack_flags, unpack_calls, unpack_flags
from twolocus.engine.data.blocks import MarkerBlock, Variants
from twolocus.engine.data.loci import LocusEcho, echo_of
from twolocus.engine.data.sex import SexGroups
from twolocus.engine.data.variable import Variable
from twolocus.engine.schema import ReplyModel

MOST_LISTED = 5000


class SkippedMarker(ReplyModel):
    name: str
    reason: str
    """monomorphic, no_calls, not_autosomal, unreadable, unmapped, too_dense or not_a_marker; or that of a filter:
    outside_regions, low_call_rate, rare_allele, hardy_weinberg or pruned."""
    detail: str | None = None


class SkippedCount(ReplyModel):
    reason: str
    count: int


def counts_of(skipped: list[SkippedMarker], unlisted: dict[str, int] | None = None) -> list[SkippedCount]:
    counts = Counter(marker.reason for marker in skipped) + Counter(unlisted)
    return [SkippedCount(reason=reason, count=count) for reason, count in counts.most_common()]


@dataclass(frozen=True)
class ScannedLoci:
    """By a marker's place in the scan."""

    variants: Variants
    echoes: dict[int, LocusEcho]
    """Of those that were read otherwise than a packed marker is."""

    def __getitem__(self, place: int) -> LocusEcho:
        return self.echoes.get(place) or echo_of(self.variants.at(place))


@dataclass
class Panel:
    """In the order of the dataset. Its blocks are replaced one by one, so the calls are never held twice."""

    samples: int
    blocks: list[MarkerBlock] = field(default_factory=list)
    positions: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    sexes: Texts = field(default_factory=lambda: np.empty(0, object))
    """The one sex that has a marker's calls, once it has been split."""
    echoes: dict[int, LocusEcho] = field(default_factory=dict)
    sex_linked: list[int] = field(default_factory=list)
    skipped: dict[int, SkippedMarker] = field(default_factory=dict)
    """These three go by position."""
    unlisted: Counter[str] = field(default_factory=Counter)
    of_files: dict[int, Variable] = field(default_factory=dict)
    """A column of each file that has markers."""
    biparental: bool = True
    _listed: Counter[str] = field(default_factory=Counter)

    def extend(self, positions: Ints, blocks: list[MarkerBlock]) -> None:
        self.blocks += filter(len, blocks)
        self.positions = np.append(self.positions, positions)
        self.sexes = np.broadcast_to(np.array(None), len(self.positions))

    def skip(self, position: int, name: str, reason: str, detail: str | None = None) -> None:
        self.skipped[position] = SkippedMarker(name=name, reason=reason, detail=detail)

    def skip_all(self, positions: Ints, names: Texts, reason: str) -> None:
        listed = min(MOST_LISTED - self._listed[reason], len(positions))
        for position, name in zip(positions[:listed].tolist(), names, strict=False):
            self.skip(position, name, reason)
        self._listed[reason] += listed
        self.unlisted[reason] += len(positions) - listed

    def skipped_in_order(self) -> list[SkippedMarker]:
        return [self.skipped[position] for position in sorted(self.skipped)]

    def drop(self, dropped: Flags, reason: str) -> None:
        """A marker that stays in for one sex is not listed."""
        if dropped.any():
            gone, firsts = np.unique(self.positions[dropped], return_index=True)
            wholly = ~np.isin(gone, self.positions[~dropped])
            names = np.concatenate([block.variants.names for block in self.blocks])
            self.skip_all(gone[wholly], names[dropped][firsts[wholly]], reason)
            self._repeat((~dropped).astype(np.int64))

    def _repeat(self, times: Ints) -> None:
        for index, own in self._by_blocks():
            if (times[own] != 1).any():
                self.blocks[index] = self.blocks[index].take(
                    np.repeat(np.arange(len(times[own])), times[own])
                )
        self.blocks = list(filter(len, self.blocks))
        self.positions, self.sexes = self.positions.repeat(times), self.sexes.repeat(times)

    def _by_blocks(self) -> Iterator[tuple[int, slice]]:
        edges = np.cumsum([0, *map(len, self.blocks)]).tolist()
        return enumerate(map(slice, edges[:-1], edges[1:]))

    @property
    def are_sex_linked(self) -> Flags:
        return np.isin(self.positions, self.sex_linked)

    def split_by_sex(self, groups: SexGroups) -> None:
        """A sex-linked marker becomes one for each sex, so that its pairs are tested within that sex."""
        if len(groups.sexes) == 1:
            return
        known = [group for group, sex in enumerate(groups.sexes) if sex]
        self._repeat(np.where(self.are_sex_linked, len(known), 1))
        ranks = np.arange(len(self.positions)) - np.searchsorted(self.positions, self.positions)
        for rank, group in enumerate(known):
            own = self.are_sex_linked & (ranks == rank)
            self.sexes[own] = groups.names[group]
            for index, part in self._by_blocks():
                if own[part].any():
                    self.blocks[index].calls[own[part]] |= pack_flags(groups.codes != group)

    def counts(self, samples: Flags) -> Ints:
        return np.concatenate(
            [np.empty((0, 4), np.int64), *(call_counts(each.calls, samples) for each in self.blocks)]
        )

    def copies(self, markers: Ints) -> list[Ints]:
        """Of these markers, in the panel's order, with -1 for no call."""
        wanted = np.isin(np.arange(len(self.positions)), markers)
        rows = (
            unpack_calls(self.blocks[index].calls[wanted[own]], self.samples)
            for index, own in self._by_blocks()
        )
        return [np.where(each == UNCALLED, -1, each.view(np.int8)) for block in rows for each in block]

    def spread_out(self, most: int) -> list[Ints]:
        """The calls of evenly spaced markers."""
        markers = np.arange(0, len(self.positions), -(-len(self.positions) // most))
        return [each.astype(np.int64) for each in self.copies(markers)]

    def uncalled(self) -> Flags:
        """The samples that have no call at any marker."""
        lacking = pack_flags(np.ones(self.samples, np.bool_))
        for block in self.blocks:
            lacking &= np.bitwise_and.reduce(block.calls.reshape(-1, len(lacking)))
        return unpack_flags(lacking, self.samples)

    def drop_invariant(self, samples: Flags) -> None:
        for reason, genotypes in (("no_calls", 0), ("monomorphic", 1)):
            self.drop(np.count_nonzero(self.counts(samples)[:, :UNCALLED], axis=1) == genotypes, reason)

    def restrict(self, used: Flags) -> None:
        """To these samples, and to the markers that vary among them."""
        self.drop_invariant(used)
        for index, block in enumerate(self.blocks):
            self.blocks[index] = block.of_samples(np.flatnonzero(used))
        self.samples = int(used.sum())

    def loci(self) -> ScannedLoci:
        special = np.flatnonzero(np.isin(self.positions, list(self.echoes))).tolist()
        echoes = {place: self.echoes[int(self.positions[place])] for place in special}
        return ScannedLoci(Variants.joined(block.variants for block in self.blocks), echoes)
