"""Putting each study's loci and alleles in one order, by their names."""

from dataclasses import dataclass, replace

import numpy as np

from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.errors import InputError
from twolocus.engine.pooling.request import StudyLocus, StudySpec

OTHER_STRAND = str.maketrans("ACGT", "TGCA")
CLEARLY_RARER = 0.4
"""Allele frequencies on either side of a half, and further from it than this, do not belong to one allele."""


@dataclass(frozen=True)
class Alignment:
    swapped: bool = False
    flipped: tuple[bool, bool] = (False, False)
    """Whether it counts the other allele, at each of the pooled loci."""
    unchecked: bool = False
    """Something had no name to go by."""

    @property
    def cells(self) -> Ints:
        """For each of the study's cells, the pooled one."""
        pooled = np.arange(9).reshape(3, 3)[:: 1 - 2 * self.flipped[0], :: 1 - 2 * self.flipped[1]]
        return (pooled.T if self.swapped else pooled).ravel()


@dataclass(frozen=True)
class Known:
    """A locus, as far as a study describes it."""

    name: str | None
    alleles: list[str] | None
    frequency: float | None
    """Of allele 2."""

    @classmethod
    def both(cls, study: StudySpec, joint: Floats | None) -> list["Known"]:
        loci = [study.a or StudyLocus(), study.b or StudyLocus()]
        frequencies = (
            [None, None] if joint is None else [float(joint.sum(axis=axis) @ [0, 0.5, 1]) for axis in (1, 0)]
        )
        return [cls(locus.name, locus.alleles, each) for locus, each in zip(loci, frequencies, strict=True)]

    @property
    def is_settled(self) -> bool:
        """An A/T or C/G marker reads the same on the other strand, so only its frequency tells which is which."""
        if not (self.name and self.alleles) or _are_codes(self.alleles):
            return False
        telling = self.frequency is not None and not CLEARLY_RARER <= self.frequency <= 1 - CLEARLY_RARER
        return telling or set(map(str.upper, self.alleles)) not in ({"A", "T"}, {"C", "G"})

    def is_named_like(self, other: "Known") -> bool:
        """A variant of a VCF may have several ids."""
        if not (self.name and other.name):
            return True
        return not set(self.name.casefold().split(";")).isdisjoint(other.name.casefold().split(";"))

    def filled_from(self, other: "Known", *, flipped: bool) -> "Known":
        frequency = other.frequency if other.frequency is None or not flipped else 1 - other.frequency
        alleles = self.alleles or (other.alleles and other.alleles[:: 1 - 2 * flipped])
        return Known(
            self.name or other.name, alleles, frequency if self.frequency is None else self.frequency
        )


def align(studies: list[list[Known]]) -> tuple[list[Known], list[Alignment]]:
    """The pooled loci, and how each study's stand to them."""
    pooled, alignments = studies[0], [Alignment()]
    for index, loci in enumerate(studies[1:], 1):
        orders = [order for order in (loci, loci[::-1]) if all(map(Known.is_named_like, order, pooled))]
        if not orders:
            theirs, ours = (" and ".join(repr(each.name) for each in both) for both in (loci, pooled))
            message = f"This study is of {theirs}, and the earlier ones of {ours}. If those are the same loci, give them one name in a and b."
            raise InputError(message, f"/studies/{index}")
        pointers = [f"/studies/{index}/{role}/alleles" for role in ("ab" if orders[0] is loci else "ba")]
        first, second = map(_is_flipped, orders[0], pooled, pointers)
        alignments.append(Alignment(orders[0] is not loci, (first, second)))
        pooled = [
            ours.filled_from(own, flipped=flip)
            for ours, own, flip in zip(pooled, orders[0], (first, second), strict=True)
        ]
    unchecked = (not all(each.is_settled for each in loci) for loci in studies)
    return pooled, [replace(each, unchecked=flag) for each, flag in zip(alignments, unchecked, strict=True)]


def _is_flipped(own: Known, pooled: Known, pointer: str) -> bool:
    if not (own.alleles and pooled.alleles):
        return False
    theirs, ours = ([allele.upper() for allele in each] for each in (own.alleles, pooled.alleles))
    other_strand = [allele.translate(OTHER_STRAND)[::-1] for allele in theirs]
    strands = [theirs, other_strand] if set("".join(theirs + ours)) <= set("ACGT") else [theirs]
    fitting = [
        flip for alleles in strands for flip in (False, True) if _match(alleles[:: 1 - 2 * flip], ours)
    ]
    where = f"{own.name or 'this locus'} has the alleles {'/'.join(own.alleles)}"
    if not fitting:
        message = f"Here {where}, and in the earlier studies {'/'.join(pooled.alleles)}. Give its alleles 1 and 2 the same names as there."
        raise InputError(message, pointer)
    if (
        (len(set(fitting)) > 1 or _are_codes(theirs))
        and own.frequency is not None
        and pooled.frequency is not None
    ):
        frequencies = abs(fitting[0] - own.frequency), pooled.frequency
        if min(frequencies) < CLEARLY_RARER < 1 - CLEARLY_RARER < max(frequencies):
            raise InputError(
                f"Here {where}, whose names do not settle which is which. By name, one allele would have a frequency of "
                f"{frequencies[0]:.2f} here and {frequencies[1]:.2f} earlier. If that is a change of strand or of coding, "
                "give its alleles in the other order; if it is real, give the alleles names of your own in every study.",
                pointer,
            )
    return fitting[0]


def _match(theirs: list[str], ours: list[str]) -> bool:
    """A file may name only the allele that it counts, as in "not T" and "T"."""
    return all(
        one == other
        or any(
            this.startswith("NOT ") and this[4:] != that and not that.startswith("NOT ")
            for this, that in ((one, other), (other, one))
        )
        for one, other in zip(theirs, ours, strict=True)
    ) and any(map(str.__eq__, theirs, ours))


def _are_codes(alleles: list[str]) -> bool:
    return all(map(str.isdecimal, alleles))
