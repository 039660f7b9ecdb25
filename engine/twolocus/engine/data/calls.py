"""What is made of a column's genotype labels, and which labels are never genotypes."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from natsort import natsort_keygen

from twolocus.engine.data.columns import SharedCoding
from twolocus.engine.data.labels import NO_CALL, level_of

natural = natsort_keygen()

Uses = dict[str, int]
"""How many samples have each label."""

MISSING_CODE = re.compile(r"-\d+|9+")


class UnreadableCallError(Exception):
    def __init__(self, labels: Iterable[str], cause: str) -> None:
        self.labels, self.cause = list(labels), cause


@dataclass(frozen=True)
class Calls:
    """A column's labels, understood. Labels in neither mapping are missing."""

    genotype_of: dict[str, str]
    """The one spelling of each label's genotype."""
    ambiguous: frozenset[str] = frozenset()
    diallelic: tuple[str, str, str] | None = None
    """The spellings of 1/1, 1/2 and 2/2, if there are at most two alleles and they have an order."""
    alleles: tuple[str, ...] = ()
    dominant: bool = False
    """There are two classes: one homozygote, and the carriers of the other allele."""


@dataclass(frozen=True)
class Hints:
    """What is known of a column besides its labels."""

    shared: SharedCoding | None = None
    vouched: frozenset[str] = frozenset()
    """Labels that the caller means as genotypes, however unlike the others they are."""


def is_no_call(label: str) -> bool:
    return bool(NO_CALL.fullmatch(label)) or label.lower() in ("unknown", "unk", "nc", "nd")


def share(labels: Iterable[str], uses: Uses) -> float:
    return sum(map(uses.__getitem__, labels)) / max(sum(uses.values()), 1)


def commonest_spellings(uses: Uses) -> dict[str, str]:
    return {level_of(text): text for text in sorted(sorted(uses, reverse=True), key=uses.__getitem__)}
