"""A request's loci as they were read, and then for the samples in use: with their sexes, and with the untyped."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from twolocus.engine.arrays import Flags, Ints
from twolocus.engine.data.crosses.meiosis import Chromosome, Masks, place_name
from twolocus.engine.data.crosses.partial_calls import masks_of
from twolocus.engine.data.crosses.reading import Cross
from twolocus.engine.data.loci import CodedLocus
from twolocus.engine.data.regions import bare_name
from twolocus.engine.data.request import Coding, Locus
from twolocus.engine.data.sex import SexGroups
from twolocus.engine.data.table import examples
from twolocus.engine.data.untyped import Untyped, from_calls, from_map
from twolocus.engine.data.variable import Variable
from twolocus.engine.errors import InputError

POSITION = re.compile(r"\s*(\S+?)\s*@\s*(-?\d+(?:[.,]\d+)?)\s*(?:cM)?\s*", re.IGNORECASE)
FURTHEST_OFF_END = 25
"""In cM."""


@dataclass(frozen=True)
class Located:
    locus: CodedLocus
    """For all samples, before any `coding`."""
    coding: Coding | None
    variable: Variable | None
    """None for a position between markers."""

    @classmethod
    def at_position(cls, locus: Locus, cross: Cross, pointer: str) -> "Located":
        found = POSITION.fullmatch(text := locus.column or "")
        assert found
        named = {bare_name(each.name): each for each in cross.chromosomes}
        if not (chromosome := named.get(bare_name(found[1]))):
            refusal = next((each for each in cross.refusals.values() if bare_name(found[1]) == "X"), None)
            cause = (
                refusal.faults[0].detail if refusal else f"The map has the chromosomes {examples(named, 30)}."
            )
            raise InputError(f"{text} cannot be used. {cause}", pointer)
        place, (first, last) = float(found[2].replace(",", ".")), chromosome.centimorgans[[0, -1]]
        if not first - FURTHEST_OFF_END <= place <= last + FURTHEST_OFF_END:
            message = f"The markers of chromosome {chromosome.name} lie from {first:g} to {last:g} cM."
            raise InputError(message, pointer)
        extended, [index] = chromosome.with_places(np.array([place]))
        return cls(named_as(extended.locus_at(index), locus), locus.coding, None)

    @property
    def of_cross_file(self) -> bool:
        return not self.variable or self.variable.column.biparental

    def coded(self, locus: CodedLocus) -> CodedLocus:
        return locus.in_two_classes(self.coding) if self.coding else locus

    def partial_calls(self, used: Flags) -> Masks | None:
        return masks_of(self.variable, self.locus)[used] if self.variable and self.locus.diallelic else None

    def chromosome_in(self, cross: Cross | None) -> Chromosome | None:
        """Its own, if the cross has its calls or its position."""
        chromosomes = cross.chromosomes if cross and len(self.locus.labels) <= 3 else []
        chromosome = next((each for each in chromosomes if each.name == self.locus.echo.chromosome), None)
        is_there = chromosome and self._name in (marker.name for marker in chromosome.markers)
        return chromosome if is_there or not self.variable else None

    def place_on(self, chromosome: Chromosome) -> int:
        return [marker.name for marker in chromosome.markers].index(self._name)

    @property
    def _name(self) -> str:
        echo = self.locus.echo
        return self.variable.column.name if self.variable else place_name(echo.chromosome, echo.centimorgans)


def named_as(coded: CodedLocus, locus: Locus) -> CodedLocus:
    names = locus.model_dump(include={"name", "alleles"}, exclude_none=True)
    return replace(coded, echo=coded.echo.model_copy(update=names))


def with_untyped(
    loci: Sequence[Located], cross: Cross | None, groups: SexGroups | None, used: Flags
) -> Untyped:
    rows: Ints = np.flatnonzero(used)
    called = [each.locus.taking(rows) for each in loci]
    chromosomes = [chromosome for each in loci if (chromosome := each.chromosome_in(cross))]
    if len(chromosomes) < len(loci):
        untyped = from_calls(
            called, [each.partial_calls(used) for each in loci], groups.codes[used] if groups else 0 * rows
        )
    else:
        extended = {}
        for name, chromosome in {each.name: each for each in chromosomes}.items():
            echoes = [each.locus.echo for each in loci if not each.variable]
            places = np.array([echo.centimorgans for echo in echoes if echo.chromosome == name])
            extended[name] = chromosome.among(rows).with_places(places)[0]
        on = [extended[chromosome.name] for chromosome in chromosomes]
        untyped = from_map(called, [(own, each.place_on(own)) for each, own in zip(loci, on, strict=True)])
    every = np.ones(untyped.chances.shape[1], np.bool_)
    cells = [each.coded(locus).among(every) for each, locus in zip(loci, untyped.cells, strict=True)]
    return replace(untyped, cells=cells)
