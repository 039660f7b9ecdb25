"""Delimited text, with any common separator."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, groupby, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from twolocus.engine.data.formats.grid import Grid, NumberedRow, RowBlock, blocks_of, build_grid, bytes_of
from twolocus.engine.data.formats.text import read_lines, with_encoding
from twolocus.engine.data.request import SEPARATORS
from twolocus.engine.data.table import UploadedFile
from twolocus.engine.errors import InputError

SPACES = SEPARATORS["space"]
SAMPLE_LINES, WIDE, BLOCK_BYTES = 200, 1000, 2**20
OPEN_QUOTE = "A quote opens here and is not closed."


def read_grid(file: UploadedFile, separator: str | None = None, cells_per_value: int = 1) -> tuple[Grid, str]:
    """The grid, and the separator that was used."""
    file = with_encoding(file)
    head = list(islice(read_lines(file), SAMPLE_LINES))
    excel_hint = re.fullmatch(r'"?sep=(.)"?\s*', head[0]) if head else None
    separator = separator or (excel_hint[1] if excel_hint else _find_separator(file, head))
    width, grid = _agreement(_widths(file, head, separator))[2], None
    # Arrow's CSV reader has no runs of spaces, takes a quote after a space for text, and is slow for many columns.
    by_lines = separator == SPACES or width > WIDE or any(f'{separator} "' in line for line in head)
    blocks = (
        _split_blocks(file, separator)
        if by_lines or not separator.isascii()
        else _csv_blocks(file, separator, width)
    )
    with suppress(pa.ArrowInvalid, UnicodeError):
        grid = build_grid(file.name, blocks, cells_per_value)
    # A cell that spans lines may be a quote left open. Python's reader can tell, and say where.
    if grid is None or any((bytes_of(grid.vocabulary) == byte).any() for byte in b"\0\r\n"):
        grid = build_grid(file.name, blocks_of(_rows(file, read_lines(file), separator)), cells_per_value)
    if excel_hint and not len((grid := grid.rows(grid.row_numbers > 1)).cells):
        raise InputError("The file is empty.", file=file.name)
    return grid, separator


def _find_separator(file: UploadedFile, head: list[str]) -> str:
    """That under which most rows agree with a header. Spaces must part the lines both more evenly and more finely."""
    lines = [
        re.sub(r"^# \[1\]", "[1]", line) for line in head
    ]  # The header of an older bcftools is no comment.
    lines = [line for line in lines if line.strip() and not line.startswith("# ")]
    lines = lines if len(lines) > 1 else head
    scores = {separator: _agreement(_widths(file, lines, separator)) for separator in SEPARATORS.values()}
    _, *by_spaces = scores.pop(SPACES)
    best = max(scores, key=lambda each: (*scores[each][:2], each == "\t", scores[each][2]))
    return (
        SPACES
        if all(spaces > other for spaces, other in zip(by_spaces, scores[best][1:], strict=True))
        else best
    )


def _widths(file: UploadedFile, lines: list[str], separator: str) -> list[int]:
    try:
        return [len(row) for _, row in _rows(file, lines, separator)]
    except InputError:
        return [line.count(separator) + 1 for line in lines]


def _agreement(widths: list[int]) -> tuple[int, int, int]:
    """The most rows in one stretch that fit under its header; how many have the commonest width; and that width.

    A separator that only occurs inside cells leaves the header whole, and so makes a stretch that is one short.
    """
    width, evenly = max(
        Counter(w for w in widths if w > 1).items(), key=lambda pair: pair[::-1], default=(1, 0)
    )
    fitting = 0
    for parted, group in groupby(widths, lambda w: w > 1):
        stretch = list(group)
        header = next((index for index, w in enumerate(stretch) if parted and w >= width), len(stretch))
        fitting = max(fitting, sum(w <= stretch[header] for w in stretch[header:]))
    return fitting, evenly, width


def _csv_blocks(file: UploadedFile, separator: str, width: int) -> Iterator[RowBlock]:
    """Arrow reads the rows of the commonest width, and hands over the others: titles, comments and faults."""
    names, others = list(map(str, range(width))), dict[int, str]()

    def set_aside(row: Any) -> str:
        others[row.number] = row.text
        return "skip"

    reading = arrow_csv.ReadOptions(
        use_threads=False, block_size=BLOCK_BYTES, column_names=names, encoding=file.encoding
    )
    parsing = arrow_csv.ParseOptions(
        delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
    )
    converting = arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
    last = 0
    with pa.OSFile(str(file.path)) as stream:
        for batch in filter(len, arrow_csv.open_csv(stream, reading, parsing, converting)):
            ahead = np.fromiter(others, np.int64)
            numbers = np.setdiff1d(last + 1 + np.arange(len(batch) + len(ahead)), ahead, assume_unique=True)[
                : len(batch)
            ]
            last = int(numbers[-1])
            yield RowBlock(
                numbers, np.full(len(batch), width), pa.concat_arrays(batch.columns), by_column=True
            )
            yield from _parsed(
                file, {number: others.pop(number) for number in ahead[ahead < last].tolist()}, separator
            )
    yield from _parsed(file, others, separator)


def _split_blocks(file: UploadedFile, separator: str) -> Iterator[RowBlock]:
    """Lines without quotes need only be split."""
    pending, size = dict[int, str](), 0
    for number, line in chain(enumerate(read_lines(file), 1), [(0, "")]):
        if line.strip():
            pending[number], size = line.rstrip("\r\n"), size + len(line)
        if size > BLOCK_BYTES or not number:
            yield from _parsed(
                file, {n: pending.pop(n) for n in list(pending) if '"' in pending[n]}, separator
            )
            lines = pa.array(pending.values(), pa.string())
            rows = (
                pc.utf8_split_whitespace(pc.utf8_trim_whitespace(lines))
                if separator == SPACES
                else pc.split_pattern(lines, separator)
            )
            yield RowBlock(np.fromiter(pending, np.int64), np.asarray(rows.value_lengths()), rows.flatten())
            pending, size = {}, 0


def _parsed(file: UploadedFile, lines: dict[int, str], separator: str) -> Iterator[RowBlock]:
    if separator != SPACES and any(
        "\n" in line or "\r" in line or line.count('"') % 2 for line in lines.values()
    ):
        raise pa.ArrowInvalid(OPEN_QUOTE)
    return blocks_of(
        (number, row) for number, line in lines.items() for _, row in _rows(file, [line], separator)
    )


def _rows(file: UploadedFile, lines: Iterable[str], separator: str) -> Iterator[NumberedRow]:
    number = 0
    try:
        if separator == SPACES:
            for number, line in enumerate(lines, 1):
                yield number, _split_quoted(line) if '"' in line else line.split()
            return
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        for row in reader:
            if reader.line_num > number + 1 and _swallowed_rows(row, separator):
                raise csv.Error
            yield number + 1, row
            number = reader.line_num
    except csv.Error:
        raise InputError(OPEN_QUOTE, file=file.name, row=number + 1) from None


def _split_quoted(line: str) -> list[str]:
    return [quoted or bare for quoted, bare in re.findall(r'"([^"]*)"|(\S+)', line)]


def _swallowed_rows(row: list[str], separator: str) -> bool:
    """A cell may span lines, but then they do not each look like a row of the table."""
    later_lines = [line for cell in row for line in cell.splitlines()[1:]]
    return any(line.count(separator) >= max(2, len(row) - 1) for line in later_lines) or row[-1].endswith(
        "\n"
    )
