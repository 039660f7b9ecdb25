"""A column of a dataset, as text."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Codes = NDArray[np.integer[Any]]
SharedCoding = Literal["cross", "ordinal", "counts"]
"""A, H and B; R/qtl's 1, 2 and 3; or 0, 1 and 2 with -1 for no call."""
MAP_POSITION = re.compile(r"-?\d{1,12}([.,]\d*)?([eE](-\d+|\+?0?\d))?")


@dataclass(frozen=True)
class Column:
    """Sample i has the text `labels[codes[i]]`. What that text means is decided by each analysis."""

    name: str
    labels: list[str]
    codes: Codes
    genotypes: tuple[str, str, str] | None = None
    """The labels of 1/1, 1/2 and 2/2, where the format fixes them."""
    alleles: tuple[str, str] | None = None
    chromosome: str | None = None
    plink_status: bool = False
    """As a binary trait, 2 is affected, 1 unaffected and 0 missing."""
    source: int = 0
    categorical: bool = False
    """Its numbers are known to be codes of categories."""
    further_sources: tuple[int, ...] = ()
    """Where it was merged from several files."""
    coding: SharedCoding | None = None
    """That of the markers in its file."""
    part_of: str | None = None
    """The marker of which it holds one allele."""
    position: int | None = None
    """In base pairs."""
    centimorgans: float | None = None
    biparental: bool = False
    """Its file is that of a cross between two inbred lines."""
    cross: str | None = None
    """The `design` of that cross, if the file declares it."""

    @classmethod
    def of(cls, name: str, texts: Iterable[str]) -> "Column":
        code_of: dict[str, int] = {}
        codes = np.array([code_of.setdefault(text, len(code_of)) for text in texts], dtype=np.int64)
        return cls(name, list(code_of), codes.astype(np.min_scalar_type(len(code_of))))

    def texts(self) -> list[str]:
        return list(np.array(self.labels, dtype=object)[self.codes].tolist())

    def at(self, rows: Codes) -> "Column":
        """These samples' values, and a blank for -1."""
        blank = np.array(len(self.labels), np.min_scalar_type(len(self.labels)))
        return replace(self, labels=[*self.labels, ""], codes=np.where(rows < 0, blank, self.codes[rows]))

    def placed(self, position: str | None = None, centimorgans: str | None = None) -> "Column":
        """With those of these map positions that are numbers."""
        pairs, genetic = map_numbers(position, centimorgans)
        return replace(self, position=pairs, centimorgans=genetic)

    def blanking(self, is_missing: Callable[[str], object]) -> "Column":
        return replace(self, labels=["" if is_missing(label) else label for label in self.labels])


def diallelic_column(name: str, copies: Codes, alleles: tuple[str, str], chromosome: str | None) -> Column:
    """`copies` counts the second allele, or is 3 for no call."""
    alleles, genotypes = spelt(*alleles)
    return Column(name, [*genotypes, ""], copies.astype(np.uint8), genotypes, alleles, chromosome)


def spelt(first: str, second: str) -> tuple[tuple[str, str], tuple[str, str, str]]:
    """The alleles and the genotypes. PLINK writes 0 for both alleles of a marker that has no calls."""
    first, second = (first, second) if first != second else ("not 0", "0")
    return (first, second), (f"{first}/{first}", f"{first}/{second}", f"{second}/{second}")


def map_numbers(position: str | None, centimorgans: str | None) -> tuple[int | None, float | None]:
    pairs, genetic = (
        float(text.replace(",", ".")) if text and MAP_POSITION.fullmatch(text) else None
        for text in (position, centimorgans)
    )
    return round(pairs) if pairs else None, genetic
