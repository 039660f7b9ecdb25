"""Delimited text, in any common encoding and with any common separator."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import chardet

from twolocus.engine import limits
from twolocus.engine.data.formats.grid import Grid, NumberedRow, build_grid
from twolocus.engine.data.table import UploadedFile
from twolocus.engine.errors import InputError, TooLargeError

SPACES = " "
SEPARATORS = {"tab": "\t", "semicolon": ";", "comma": ",", "pipe": "|", "space": SPACES}
SAMPLE_LINES = 200
# A few accents cannot tell one legacy code page from another, so the others are read only when named.
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
NOT_TEXT = (
    "This is neither a format that twolocus reads nor text in Unicode or Windows-1252. Name its encoding."
)


def read_lines(file: UploadedFile) -> Iterator[str]:
    size = 1 + file.path.stat().st_size
    encoding = (
        file.encoding
        or chardet.detect(file.path.read_bytes(), max_bytes=size, include_encodings=ENCODINGS)["encoding"]
    )
    try:
        with file.path.open(encoding=encoding or "utf-8", newline="") as stream:
            for number, line in enumerate(iter(lambda: stream.readline(limits.LINE_CHARACTERS), ""), 1):
                if len(line) == limits.LINE_CHARACTERS and file.suffix != ".json":
                    raise TooLargeError(
                        f"{file.name} has a line of over {limits.LINE_CHARACTERS:,} characters."
                    )
                if "\0" in line:
                    raise InputError(NOT_TEXT, file=file.name, row=number)
                yield line.removeprefix("\ufeff")
    except UnicodeError:
        raise InputError(NOT_TEXT, file=file.name) from None


def read_text(file: UploadedFile) -> str:
    return "".join(read_lines(file))


def read_grid(file: UploadedFile, separator: str | None = None, cells_per_value: int = 1) -> tuple[Grid, str]:
    """The grid, and the separator that was used."""
    lines = read_lines(file)
    head = list(islice(lines, SAMPLE_LINES))
    if head and (excel_hint := re.fullmatch(r'"?sep=(.)"?\s*', head[0])):
        separator, head[0] = separator or excel_hint[1], ""
    separator = separator or _find_separator(file, head)
    return build_grid(file.name, _rows(file, chain(head, lines), separator), cells_per_value), separator


def _find_separator(file: UploadedFile, head: list[str]) -> str:
    """The first that parts nearly as many lines as any other does, unless spaces part them more evenly."""
    lines = [line for line in head if line.strip() and not line.startswith("#")]
    lines = lines[len(lines) // 4 :] if len(lines) > 40 else lines
    widths = {}
    for separator in SEPARATORS.values():
        try:
            widths[separator] = [len(row) for _, row in _rows(file, lines, separator) if len(row) > 1]
        except InputError:
            widths[separator] = [line.count(separator) + 1 for line in lines if separator in line]
    by_spaces = widths.pop(SPACES)
    most = max(map(len, widths.values()))
    best = next(separator for separator, found in widths.items() if len(found) >= 0.8 * most)
    (width, evenly), (width_by_spaces, evenly_by_spaces) = (
        max(Counter(found).items(), key=lambda pair: pair[::-1], default=(1, 0))
        for found in (widths[best], by_spaces)
    )
    return SPACES if evenly_by_spaces > evenly and width_by_spaces > width else best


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
        raise InputError("A quote opens here and is not closed.", file=file.name, row=number + 1) from None


def _split_quoted(line: str) -> list[str]:
    return [quoted or bare for quoted, bare in re.findall(r'"([^"]*)"|(\S+)', line)]


def _swallowed_rows(row: list[str], separator: str) -> bool:
    """A cell may span lines, but then they do not each look like a row of the table."""
    later_lines = [line for cell in row for line in cell.splitlines()[1:]]
    return any(line.count(separator) >= max(2, len(row) - 1) for line in later_lines) or row[-1].endswith(
        "\n"
    )
