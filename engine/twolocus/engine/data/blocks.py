"""Markers with two alleles, in blocks at two bits a call."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from twolocus.engine.arrays import Flags, Floats, Ints, Octets, Texts, Words
from twolocus.engine.bitsets import UNCALLED, calls_at, pack_calls, unpack_calls
from twolocus.engine.data.columns import Codes, Column, diallelic_column

BLOCK_CALLS, MOST_IN_BLOCK = 2**22, 8192


class Variant(NamedTuple):
    name: str
    chromosome: str | None
    position: int | None
    centimorgans: float | None
    first: str = ""
    second: str = ""
    """Alleles 1 and 2."""
    sources: str = "0"
    """The numbers of the files that it came from, with spaces between them."""

    @classmethod
    def of(cls, column: Column) -> "Variant":
        first, second = column.alleles or ("", "")
        sources = " ".join(map(str, (column.source, *column.further_sources)))
        return cls(
            column.name, column.chromosome, column.position, column.centimorgans, first, second, sources
        )

    def column(self, copies: Octets) -> Column:
        source, *further = map(int, self.sources.split())
        return replace(
            diallelic_column(self.name, copies, (self.first, self.second), self.chromosome),
            position=self.position,
            centimorgans=self.centimorgans,
            source=source,
            further_sources=tuple(further),
        )


@dataclass(frozen=True)
class Variants:
    """The fields of `Variant`, for many. NaN is an unknown place."""

    names: Texts
    chromosomes: Texts
    positions: Floats
    centimorgans: Floats
    firsts: Texts
    seconds: Texts
    sources: Texts

    @classmethod
    def of(cls, variants: Sequence[Variant]) -> "Variants":
        kinds = (object, object, float, float, object, object, object)
        return cls(*(np.array([each[field] for each in variants], kind) for field, kind in enumerate(kinds)))

    @classmethod
    def joined(cls, parts: Iterable["Variants"]) -> "Variants":
        return cls(
            *map(np.concatenate, zip(*(vars(each).values() for each in (cls.of([]), *parts)), strict=True))
        )

    def __len__(self) -> int:
        return len(self.names)

    def take(self, which: Ints | Flags) -> "Variants":
        return Variants(*(field[which] for field in vars(self).values()))

    def at(self, row: int) -> Variant:
        name, chromosome, position, genetic, *rest = (field[row] for field in vars(self).values())
        placed = (
            None if math.isnan(position) else int(position),
            None if math.isnan(genetic) else float(genetic),
        )
        return Variant(name, chromosome, *placed, *rest)


@dataclass(frozen=True)
class MarkerBlock:
    variants: Variants
    calls: Words
    samples: int

    @classmethod
    def joined(cls, blocks: Sequence["MarkerBlock"]) -> "MarkerBlock":
        calls = np.concatenate([block.calls for block in blocks])
        return cls(Variants.joined(block.variants for block in blocks), calls, blocks[0].samples)

    def __len__(self) -> int:
        return len(self.calls)

    def take(self, which: Ints | Flags) -> "MarkerBlock":
        return MarkerBlock(self.variants.take(which), self.calls[which], self.samples)

    def of_samples(self, rows: Ints) -> "MarkerBlock":
        """With no calls for -1."""
        return MarkerBlock(self.variants, calls_at(self.calls, self.samples, rows), len(rows))

    def column(self, row: int) -> Column:
        return self.variants.at(row).column(unpack_calls(self.calls[row], self.samples))

    def of_each_source(self) -> list[Column]:
        """One marker for each file, or set of files, that they came from."""
        return list(map(self.column, {each: row for row, each in enumerate(self.variants.sources)}.values()))


class Packer:
    """Takes markers one at a time, and never holds more than one block of them unpacked."""

    def __init__(self, samples: int) -> None:
        self._copies = np.empty((min(max(BLOCK_CALLS // samples, 1), MOST_IN_BLOCK), samples), np.uint8)
        self._variants, self._blocks = list[Variant](), list[MarkerBlock]()
        self.count = 0

    def add(self, variant: Variant, copies: Codes) -> None:
        """`copies` counts allele 2. No call is -1 or 3, or any other number that ends in two set bits."""
        self._copies[len(self._variants)] = copies
        self._variants.append(variant)
        self.count += 1
        if len(self._variants) == len(self._copies):
            self.blocks()

    def add_column(self, column: Column) -> None:
        """One whose format fixes its genotypes, and that has no other labels but the blank."""
        copies_of = {label: copies for copies, label in enumerate(column.genotypes or ())}
        of_labels = np.array([copies_of.get(label, UNCALLED) for label in column.labels], np.uint8)
        self.add(Variant.of(column), of_labels.take(column.codes))

    def blocks(self) -> list[MarkerBlock]:
        if variants := self._variants:
            calls = pack_calls(self._copies[: len(variants)])
            self._blocks.append(MarkerBlock(Variants.of(variants), calls, self._copies.shape[1]))
            self._variants = []
        return self._blocks
