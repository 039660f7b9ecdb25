"""What every reader produces."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from twolocus.engine import limits
from twolocus.engine.arrays import Ints
from twolocus.engine.data.blocks import MarkerBlock
from twolocus.engine.data.columns import Column
from twolocus.engine.errors import TooLargeError
from twolocus.engine.schema import ResultNote


@dataclass(frozen=True)
class UploadedFile:
    """`name` is the caller's and is only ever shown; `path` is ours."""

    name: str
    path: Path
    encoding: str | None = None
    folder: str = ""
    """Where the caller kept it, which tells files of one name apart."""
    opener: Callable[..., IO[Any]] = open
    """Another, if the file is read while it is still compressed."""

    @cached_property
    def suffix(self) -> str:
        return Path(self.name).suffix.lower()

    @property
    def stem(self) -> str:
        return Path(self.name).stem.lower()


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
    markers: list[MarkerBlock] = field(default_factory=list)
    """Those with two alleles, from a format that fixes their genotypes. They are not among the `columns`."""
    markers_before: dict[int, int] = field(default_factory=dict)
    """For each column that stood among them in the file, how many came first."""

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns] + [
            name for block in self.markers for name in block.variants.names
        ]

    @property
    def sample_count(self) -> int:
        return len(self.columns[0].codes)


def require_size(name: str, rows: int, columns: int, cells_per_value: int = 1) -> None:
    _require_at_most(name, "rows", rows, limits.ROWS)
    _require_at_most(name, "columns", columns // cells_per_value, limits.COLUMNS)
    _require_at_most(name, "values", rows * columns // cells_per_value, limits.VALUES)


def require_calls(name: str, samples: int, markers: int) -> None:
    advice = " Keep some of them with the option markers or regions."
    _require_at_most(name, "markers", markers, limits.MARKERS, advice)
    _require_at_most(name, "calls", samples * markers, limits.CALLS, advice)


def _require_at_most(name: str, what: str, size: int, limit: int, advice: str = "") -> None:
    if size > limit:
        raise TooLargeError(f"{name} has at least {size:,} {what}; the limit is {limit:,}.{advice}")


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
