"""Finding the table in a grid: under titles, between comments, and above footers."""

import re
from dataclasses import dataclass, replace

import numpy as np

from twolocus.engine.arrays import Flags
from twolocus.engine.notes import Note
from twolocus.workers.errors import InputError
from twolocus.workers.tables.grid import Grid
from twolocus.workers.tables.missing import SPREADSHEET_ERRORS
from twolocus.workers.tables.numbers import decimal_mark, read_numbers
from twolocus.workers.tables.table import Table

HEAD_ROWS = 300
UNNAMED_FIRST_COLUMN = "row name"


@dataclass(frozen=True)
class Layout:
    names: list[str]
    body: Grid
    notes: list[Note]

    def table(self, format_name: str, *, samples_are_rows: bool = True) -> Table:
        body = self.body
        if not len(body.cells):
            raise InputError("There are no samples below the header.", file=body.file)
        columns = [
            body.column(index, name or (f"column {index + 1}" if index else UNNAMED_FIRST_COLUMN))
            for index, name in enumerate(self.names)
            if name or body.cells[:, index].any()
        ]
        rows = body.row_numbers if samples_are_rows else None
        mark = decimal_mark(body.vocabulary[:100_000])
        return Table(body.file, format_name, columns, rows, decimal_mark=mark, notes=self.notes)


def find_layout(grid: Grid, header_row: int | None = None, *, padded: bool = True) -> Layout:
    """`padded` says that a short row may lack only trailing cells, which is not so where spaces separate."""
    comments = comment_rows(grid)
    if header_row is None:
        header = _header_index(grid, comments)
    elif header_row in grid.row_numbers:
        header = int(np.searchsorted(grid.row_numbers, header_row))
    else:
        raise InputError("The header_row is blank or past the end.", file=grid.file, row=header_row)

    names = [" ".join(name.split()) for name in grid.texts(grid.cells[header])]
    if len(names[0]) > 1:
        names[0] = names[0].lstrip("# ")
    kept = (np.arange(len(comments)) > header) & ~comments & ~_footer(grid) & ~_copies_of(grid, header)
    body = grid.rows(kept)
    width = int(grid.widths[header])
    if len(names) > width and np.all(body.widths == width + 1) and body.cells[:, width].any():
        # R's write.table gives the column of row names no header.
        names, width = ["", *names[:-1]], width + 1
    _require_alignment(body, width, padded)

    skipped = ~kept
    skipped[header] = False
    notes = _row_note(
        grid, skipped, "skipped_rows", "were skipped as titles, comments, footers or repeated headers"
    )
    notes += _row_note(body, body.widths < width, "short_rows", "end early; their last columns are missing")
    return Layout(names, body, notes)


def comment_rows(grid: Grid) -> Flags:
    marked = grid.first_cells_match("^#")
    first_cells = grid.texts(grid.cells[marked, 0])
    is_id = np.array(
        [re.fullmatch(r"#\d+", text) or text.lower() in SPREADSHEET_ERRORS for text in first_cells], bool
    )
    marked[marked] = ~is_id
    return marked


def _header_index(grid: Grid, comments: Flags) -> int:
    """The first row that fills every column in common use; titles and notes are narrower."""
    candidates = np.flatnonzero(~comments)[:HEAD_ROWS]
    filled = grid.cells[candidates] != 0
    if not len(candidates):
        raise InputError("Every row is a comment.", file=grid.file)
    in_use = filled[len(filled) // 2 :].mean(axis=0) >= 0.5
    in_use[in_use.argmax()] = in_use.sum() < 3
    gaps = (in_use & ~filled).sum(axis=1)
    index = int(candidates[gaps.argmin()])

    below = grid.cells[index + 1 : index + HEAD_ROWS]
    row = grid.cells[index]
    recurs = (below[(below != row).any(axis=1)] == row).any(axis=0)
    like_data = (recurs | np.isfinite(read_numbers(grid.texts(row))[0]))[row != 0]
    # A header that opens with "#", or that leaves a column unnamed, was passed over for the first sample.
    if index and like_data.any():
        named = np.count_nonzero(grid.cells[index - 1])
        if (
            named >= len(like_data)
            if comments[index - 1]
            else named >= len(like_data) / 2 and like_data.mean() >= 0.5
        ):
            return index - 1
    if like_data.mean() > 0.5:
        message = (
            "This row looks like data, and no header is above it. Add one, or give its row as header_row."
        )
        raise InputError(message, file=grid.file, row=int(grid.row_numbers[index]))
    return index


def _copies_of(grid: Grid, index: int) -> Flags:
    same = grid.cells[:, 0] == grid.cells[index, 0]
    same[same] = (grid.cells[same] == grid.cells[index]).all(axis=1)
    return np.asarray(same)


def _footer(grid: Grid) -> Flags:
    """Closing rows of totals, or of one cell that a blank row or the lack of separators sets apart."""
    tail = slice(-HEAD_ROWS, None)
    totals = grid.rows(tail).first_cells_match("(?i)^((grand )?total|sum|summe|mean|average|median|sd):?$")
    closing = np.logical_and.accumulate((totals | (np.count_nonzero(grid.cells[tail], axis=1) == 1))[::-1])[
        ::-1
    ]
    apart = (np.diff(grid.row_numbers[tail], prepend=0) > 1) | (grid.widths[tail] == 1)
    footer = np.zeros(len(grid.cells), dtype=np.bool_)
    footer[tail] = np.logical_or.accumulate(closing & (apart | totals)) & (grid.cells.shape[1] > 1)
    return footer


def _require_alignment(body: Grid, width: int, padded: bool) -> None:
    misaligned = np.asarray(body.cells[:, width:].any(axis=1)) | ((body.widths < width) & (not padded))
    if misaligned.any():
        index = misaligned.argmax()
        message = (
            f"This row has {body.widths[index]} cells and the header has {width}, so its columns cannot be told "
            "apart. Quote any value that holds the separator, and write NA for a missing one."
        )
        raise InputError(message, file=body.file, row=int(body.row_numbers[index]))


def _row_note(grid: Grid, which: Flags, code: str, what: str) -> list[Note]:
    numbers = grid.row_numbers[which]
    listed = ", ".join(map(str, numbers[:20])) + (
        f" and {len(numbers) - 20} more" if len(numbers) > 20 else ""
    )
    return [Note(code, f"{grid.file}: rows {listed} {what}.")] if len(numbers) else []


def without_first_rows(layout: Layout, count: int) -> Layout:
    return replace(layout, body=layout.body.rows(slice(count, None)))
