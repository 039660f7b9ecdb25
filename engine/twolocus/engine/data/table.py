"""What every reader produces."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from twolocus.engine import limits
from twolocus.engine.arrays import Ints
from twolocus.engine.errors import TooLargeError
from twolocus.engine.schema import ResultNote

Codes = NDArray[np.integer[Any]]
SharedCoding = Literal["cross", "ordinal", "counts"]
"""A, H and B; R/qtl's 1, 2 and 3; or 0, 1 and 2 with -1 for no call."""
MAP_POSITION = re.compile(r"-?\d{1,12}([.,]\d*)?([eE](-\d+|\+?0?\d))?")


@dataclass(frozen=True)
class UploadedFile:
    """`name` is the caller's and is only ever shown; `path` is ours."""

    name: str
    path: Path
    encoding: str | None = None
    folder: str = ""
    """Where the caller kept it, which tells files of one name apart."""

    @property
    def suffix(self) -> str:
        return Path(self.name).suffix.lower()

    @property
    def stem(self) -> str:
        return Path(self.name).stem.lower()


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
        pairs, genetic = (
            float(text.replace(",", ".")) if text and MAP_POSITION.fullmatch(text) else None
            for text in (position, centimorgans)
        )
        return replace(self, position=round(pairs) if pairs else None, centimorgans=genetic)

    def blanking(self, is_missing: Callable[[str], object]) -> "Column":
        return replace(self, labels=["" if is_missing(label) else label for label in self.labels])


@dataclass(frozen=True)
class Table:
    file: str
    format: str
    columns: list[Column]
    rows: Ints | None = None
    """Each sample's row in the file, if samples are rows there."""
    id_column: str | None = None
    """Where the format fixes it."""
    decimal_mark: str | None = None
    notes: list[ResultNote] = field(default_factory=list)

    @property
    def sample_count(self) -> int:
        return len(self.columns[0].codes)


NOT_CALLED = 3


def diallelic_column(name: str, copies: Codes, alleles: tuple[str, str], chromosome: str | None) -> Column:
    """`copies` counts the second allele, or is NOT_CALLED."""
    first, second = alleles if alleles[0] != alleles[1] else ("not 0", "0")
    genotypes = f"{first}/{first}", f"{first}/{second}", f"{second}/{second}"
    return Column(name, [*genotypes, ""], copies.astype(np.uint8), genotypes, (first, second), chromosome)


def require_size(name: str, rows: int, columns: int, cells_per_value: int = 1) -> None:
    for what, size, limit in (
        ("rows", rows, limits.ROWS),
        ("columns", columns // cells_per_value, limits.COLUMNS),
        ("values", rows * columns // cells_per_value, limits.VALUES),
    ):
        if size > limit:
            raise TooLargeError(f"{name} has at least {size:,} {what}; the limit is {limit:,}.")


def examples(labels: Iterable[str], most: int = 6) -> str:
    """A few labels, for a message."""
    shown = [repr(label[:60]) for label, _ in zip(labels, range(most + 1), strict=False)]
    return ", ".join(shown[:most]) + (", …" if len(shown) > most else "")


def plain(name: str) -> str:
    """A column's name without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def note_on(file: str, code: str, subject: str, found: Sequence[str]) -> list[ResultNote]:
    """A note that lists what was found in a file, if anything was."""
    return [ResultNote(code, f"{file}: {subject} ({len(found):,}): {examples(found)}.")] if found else []
