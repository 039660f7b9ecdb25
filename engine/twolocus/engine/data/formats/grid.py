"""A file's cells before anything is known about them, held compactly."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from twolocus.engine import limits
from twolocus.engine.arrays import Flags, Ints
from twolocus.engine.data.columns import Codes, Column
from twolocus.engine.data.table import require_size
from twolocus.engine.errors import InputError, TooLargeError

BLOCK_CELLS, BATCH_CELLS = 500_000, 8_000_000
LONG_TABLE = 200_000
PADDING = " \t\r\n\u00a0\u2007\u202f\u200b\ufeff\u3000\x1a"

NumberedRow = tuple[int, Sequence[str]]


@dataclass(frozen=True)
class Grid:
    """Cells are indices into `vocabulary`: 0 for the empty text, and equal for equal texts of a column. Blank rows are gone."""

    file: str
    vocabulary: Any
    cells: Codes
    row_numbers: Ints
    widths: Ints
    """How many cells each row had in the file, empty ones included."""

    def texts(self, cells: Codes) -> list[str]:
        texts: list[str] = self.vocabulary.take(cells).to_pylist()
        return texts

    def rows(self, which: Flags | slice) -> "Grid":
        if not isinstance(which, slice) and which.all():
            return self
        # Taken along the transpose, so that columns stay contiguous.
        cells = self.cells[which] if isinstance(which, slice) else self.cells.T.compress(which, axis=1).T
        return replace(self, cells=cells, row_numbers=self.row_numbers[which], widths=self.widths[which])

    def transposed(self) -> "Grid":
        cells = np.asfortranarray(self.cells.T[self.cells.any(axis=0)])
        return replace(
            self, cells=cells, row_numbers=np.arange(len(cells)), widths=np.full(len(cells), cells.shape[1])
        )

    def column(self, index: int, name: str) -> Column:
        """Its labels are in the order in which they first occur."""
        cells, rows = self.cells[:, index], np.arange(len(self.cells), dtype=np.int32)
        lookup = np.empty(len(self.vocabulary), np.int32)
        lookup[cells[::-1]] = rows[::-1]
        words = cells[lookup.take(cells) == rows]
        lookup[words] = rows[: len(words)]
        return Column(name, self.texts(words), lookup.take(cells).astype(np.min_scalar_type(len(words))))

    def first_cells_match(self, pattern: str) -> Flags:
        return np.array(pc.match_substring_regex(self.vocabulary.take(self.cells[:, 0]), pattern))


def bytes_of(texts: Any) -> Codes:
    """Those of all the texts together, which are far quicker to search than each text in turn."""
    return np.frombuffer(texts.buffers()[2] or b"", np.uint8)


def tidied(texts: Any) -> Any:
    content = bytes_of(texts)
    if content.max(initial=0) > 127:
        return pc.utf8_normalize(pc.utf8_trim(texts, PADDING), "NFC")
    return texts if content.min(initial=127) > ord(" ") else pc.utf8_trim(texts, PADDING)


@dataclass(frozen=True)
class RowBlock:
    """Some rows of a file, whose cells follow one another row by row, or else column by column."""

    numbers: Ints
    widths: Ints
    texts: Any
    by_column: bool = False

    def column(self, index: int) -> Any:
        rows = len(self.numbers)
        if self.by_column and index < self.widths[0]:
            return self.texts[index * rows : (index + 1) * rows]
        places = pa.array(np.cumsum(self.widths) - self.widths + index, mask=self.widths <= index)
        return self.texts.take(places).fill_null("")


def blocks_of(rows: Iterable[NumberedRow]) -> Iterator[RowBlock]:
    numbers, widths, texts = list[int](), list[int](), list[str]()
    for number, row in chain(rows, [(0, ())]):
        if any(row):
            numbers.append(number)
            widths.append(len(row))
            texts.extend(row)
        if numbers and (len(texts) >= BLOCK_CELLS or not number):
            yield RowBlock(np.array(numbers), np.array(widths), pa.array(texts, pa.string()))
            numbers, widths, texts = [], [], []


def build_grid(file: str, blocks: Iterable[RowBlock], cells_per_value: int = 1) -> Grid:
    batches = list(_encoded(file, blocks, cells_per_value))
    if not batches:
        raise InputError("The file is empty.", file=file)
    vocabulary = batches[0][0]
    renumberings: list[Codes] = [np.arange(len(vocabulary), dtype=np.min_scalar_type(len(vocabulary)))]
    if len(batches) > 1:
        vocabulary, renumberings = _encode([words for words, _ in batches])
    numbers = np.sort(np.concatenate([block.numbers for _, batch in batches for block in batch]))
    widths = np.empty(len(numbers), np.int64)
    widest = max(int(block.widths.max()) for _, batch in batches for block in batch)
    cells = np.zeros((len(numbers), widest), np.min_scalar_type(len(vocabulary)), order="F")
    for renumbering in renumberings:
        for block in batches.pop(0)[1]:
            rows, codes = (
                np.searchsorted(numbers, block.numbers),
                renumbering.take(block.texts),
            )
            widths[rows] = block.widths
            if block.by_column:
                cells.T[: len(codes) // len(rows), rows] = codes.reshape(-1, len(rows))
            else:
                padded = np.zeros((len(rows), widest), cells.dtype)
                padded[np.arange(widest) < block.widths[:, None]] = codes
                cells[rows] = padded
    pa.default_memory_pool().release_unused()
    if not (filled := np.asarray(cells.any(axis=1))).any():
        raise InputError("The file is empty.", file=file)
    return Grid(file, vocabulary, cells, numbers, widths).rows(filled)


def _encoded(
    file: str, blocks: Iterable[RowBlock], cells_per_value: int
) -> Iterator[tuple[Any, list[RowBlock]]]:
    """Batches of blocks whose texts have become indices into the batch's words, of which the first is empty."""
    pending: list[RowBlock] = []
    rows = widest = distinct = cells = 0
    for block in chain(blocks, [None]):
        if block and len(block.numbers):
            rows, widest = rows + len(block.numbers), max(widest, int(block.widths.max()))
            require_size(file, rows, widest, cells_per_value)
            pending.append(replace(block, texts=tidied(block.texts)))
            cells += len(block.texts)
        if pending and (
            block is None or cells >= (BATCH_CELLS if widest * LONG_TABLE <= BATCH_CELLS else BLOCK_CELLS)
        ):
            words, batch = _by_columns(pending) or _together(pending)
            if (distinct := distinct + len(words)) > limits.DISTINCT_VALUES:
                raise TooLargeError(
                    f"{file} has over {limits.DISTINCT_VALUES:,} different values, which is the limit."
                )
            pending, cells = [], 0
            yield words, batch


def _encode(chunks: list[Any]) -> tuple[Any, list[Codes]]:
    """The distinct texts, of which the first is empty, and each chunk as indices into them."""
    encoded: Any = pa.chunked_array([pa.array([""]), *chunks]).dictionary_encode()
    words = encoded.chunks[-1].dictionary
    return words, [
        chunk.indices.to_numpy().astype(np.min_scalar_type(len(words))) for chunk in encoded.chunks[1:]
    ]


def _together(blocks: list[RowBlock]) -> tuple[Any, list[RowBlock]]:
    words, codes = _encode([block.texts for block in blocks])
    return words, [replace(block, texts=own) for block, own in zip(blocks, codes, strict=True)]


def _by_columns(blocks: list[RowBlock]) -> tuple[Any, list[RowBlock]] | None:
    """A long table's ids and measurements would make one huge hash table, so each column gets its own."""
    width, rows = (
        max(int(block.widths.max()) for block in blocks),
        sum(len(block.numbers) for block in blocks),
    )
    if rows < LONG_TABLE:
        return None
    with ThreadPoolExecutor(2) as pool:
        found = list(pool.map(_encode, ([block.column(index) for block in blocks] for index in range(width))))
    starts = np.cumsum([0, *(len(words) for words, _ in found)])
    kind = np.min_scalar_type(starts[-1])
    batch = [
        replace(
            block,
            texts=np.concatenate(
                [
                    (codes[n] > 0) * kind.type(start) + codes[n]
                    for start, (_, codes) in zip(starts, found, strict=False)
                ]
            ),
            by_column=True,
        )
        for n, block in enumerate(blocks)
    ]
    return pa.concat_arrays([words for words, _ in found]), batch
