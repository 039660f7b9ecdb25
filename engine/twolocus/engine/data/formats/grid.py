"""A file's cells before anything is known about them, held compactly."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from twolocus.engine import limits
from twolocus.engine.arrays import Flags, Ints
from twolocus.engine.data.table import Codes, Column, require_size
from twolocus.engine.errors import InputError, TooLargeError

BATCH_CELLS = 500_000
PADDING = " \t\r\n\u00a0\u2007\u202f\u200b\ufeff\u3000\x1a"

NumberedRow = tuple[int, Sequence[str]]


@dataclass(frozen=True)
class Grid:
    """Cells are indices into `vocabulary`, and 0 is the empty text. Blank rows are gone."""

    file: str
    vocabulary: Any
    cells: Codes
    row_numbers: Ints
    widths: Ints
    """How many cells each row had in the file, empty ones included."""

    def texts(self, cells: Codes) -> list[str]:
        return list(self.vocabulary.take(cells).to_pylist())

    def rows(self, which: Flags | slice) -> "Grid":
        if not isinstance(which, slice) and which.all():
            return self
        # Taken along the transpose, so that columns stay contiguous.
        cells = self.cells[which] if isinstance(which, slice) else self.cells.T.compress(which, axis=1).T
        return replace(self, cells=cells, row_numbers=self.row_numbers[which], widths=self.widths[which])

    def transposed(self) -> "Grid":
        cells = self.cells.T[self.cells.any(axis=0)]
        return replace(
            self, cells=cells, row_numbers=np.arange(len(cells)), widths=np.full(len(cells), cells.shape[1])
        )

    def column(self, index: int, name: str) -> Column:
        encoded: Any = pa.array(self.cells[:, index]).dictionary_encode()
        labels = self.texts(encoded.dictionary)
        return Column(name, labels, encoded.indices.to_numpy().astype(np.min_scalar_type(len(labels))))

    def first_cells_match(self, pattern: str) -> Flags:
        return np.asarray(pc.match_substring_regex(self.vocabulary.take(self.cells[:, 0]), pattern))


def tidied(texts: Any) -> Any:
    return pc.utf8_normalize(pc.utf8_trim(texts, PADDING), "NFC")


def build_grid(file: str, rows: Iterable[NumberedRow], cells_per_value: int = 1) -> Grid:
    batches: list[tuple[Any, Codes]] = []
    numbers: list[int] = []
    widths: list[int] = []
    pending: list[str] = []
    widest = distinct = 0

    def close_batch() -> None:
        nonlocal distinct
        require_size(file, len(numbers), widest, cells_per_value)
        encoded: Any = pa.array(pending, pa.string()).dictionary_encode()
        words = tidied(encoded.dictionary)
        batches.append((words, encoded.indices.to_numpy().astype(np.min_scalar_type(len(words)))))
        pending.clear()
        if (distinct := distinct + len(words)) > limits.DISTINCT_VALUES:
            raise TooLargeError(
                f"{file} has over {limits.DISTINCT_VALUES:,} different values, which is the limit."
            )

    for number, row in rows:
        if any(row):
            numbers.append(number)
            widths.append(len(row))
            widest = max(widest, len(row))
            pending.extend(row)
            if len(pending) >= BATCH_CELLS:
                close_batch()
    close_batch()

    merged: Any = pa.concat_arrays([pa.array([""]), *(words for words, _ in batches)]).dictionary_encode()
    renumbering = merged.indices.to_numpy()[1:].astype(np.min_scalar_type(len(merged.dictionary)))
    cells = np.zeros((len(numbers), widest), renumbering.dtype, order="F")
    row_widths = np.array(widths, dtype=np.int64)
    row_ends = np.cumsum(row_widths)
    first = cells_done = 0
    while batches:
        words, codes = batches.pop(0)
        cells_done += len(codes)
        last = int(np.searchsorted(row_ends, cells_done, side="right"))
        cells[first:last][np.arange(widest) < row_widths[first:last, None]] = renumbering[codes]
        first, renumbering = last, renumbering[len(words) :]
    if not cells.any():
        raise InputError("The file is empty.", file=file)
    grid = Grid(file, merged.dictionary, cells, np.array(numbers, dtype=np.int64), row_widths)
    return grid.rows(np.asarray(cells.any(axis=1)))
