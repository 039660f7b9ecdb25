"""Finding the table in a grid: under titles, between comments, and above footers."""

import re
from dataclasses import dataclass

import numpy as np

from twolocus.engine.arrays import Flags, Ints
from twolocus.engine.data.formats.grid import Grid
from twolocus.engine.data.labels import SPREADSHEET_ERRORS, decimal_mark, read_numbers
from twolocus.engine.data.table import Table
from twolocus.engine.errors import InputError
from twolocus.engine.schema import ResultNote

HEAD_ROWS, TITLE_ROWS = 300, 30
UNNAMED_FIRST_COLUMN = "row name"
SUBHEADING = re.compile(r"allele[ ._]?[12]", re.IGNORECASE)


@dataclass(frozen=True)
class TableLayout:
    names: list[str]
    body: Grid
    notes: list[ResultNote]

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
        mark = decimal_mark(
            body.vocabulary
            if len(body.vocabulary) <= 100_000
            else body.vocabulary.take(body.cells[: 1 + 100_000 // body.cells.shape[1]].ravel())
        )
        return Table(body.file, format_name, columns, rows, decimal_mark=mark, notes=self.notes)


def find_layout(grid: Grid, header_row: int | None = None, separator: str | None = None) -> TableLayout:
    comments = comment_rows(grid)
    if header_row is None:
        header = _subheadings(grid) or _header_index(grid, comments)
    elif header_row in grid.row_numbers:
        header = int(np.searchsorted(grid.row_numbers, header_row))
    else:
        raise InputError("The header_row is blank or past the end.", file=grid.file, row=header_row)

    names = [" ".join(name.split()) for name in grid.texts(grid.cells[header])]
    if header and header == _subheadings(grid):
        names = _under_headings(grid.texts(grid.cells[header - 1]), names)
    if len(names[0]) > 1 and names[0].upper() != "#IID":
        names[0] = names[0].lstrip("# ")
    below = (np.arange(len(comments)) > header) & ~_copies_of(grid, header)
    kept = below & ~_remarks(grid, header, comments & below) & ~_footer(grid, header)
    body = grid.rows(kept)
    width = int(grid.widths[header])
    notes = []
    if (
        separator in (" ", "\t")
        and len(names) > width
        and np.all(body.widths == width + 1)
        and body.cells[:, width].any()
    ):
        # R's write.table gives the column of row names no header.
        names, width = ["", *names[:-1]], width + 1
        notes.append(
            ResultNote(
                "row_names",
                f"{grid.file}: the header is one short, so the first column is taken as row names.",
            )
        )
    _require_alignment(body, width, padded=separator != " ")

    skipped = ~kept
    skipped[header] = False
    notes += row_note(
        grid,
        skipped,
        "skipped_rows",
        "was skipped as a title, comment, footer or repeated header",
        "were skipped as titles, comments, footers or repeated headers",
    )
    notes += row_note(
        body,
        body.widths < width,
        "short_rows",
        "ends early; its last columns are missing",
        "end early; their last columns are missing",
    )
    return TableLayout(names, body, notes)


def _subheadings(grid: Grid) -> int | None:
    rows = (grid.texts(row) for row in grid.cells[:TITLE_ROWS, :20])
    return next((n for n, row in enumerate(rows) if sum(map(bool, map(SUBHEADING.fullmatch, row))) > 2), None)


def _under_headings(headings: list[str], names: list[str]) -> list[str]:
    """A marker's name stands once above its two columns, Allele 1 and Allele 2."""
    above = list(headings)
    for index in range(1, len(above)):
        above[index] = above[index] or above[index - 1]
    return [
        f"{marker} {name}" if SUBHEADING.fullmatch(name) else name or heading
        for marker, heading, name in zip(above, headings, names, strict=True)
    ]


def comment_rows(grid: Grid) -> Flags:
    """Where most rows open with "#", or just a number follows it, it belongs to an id."""
    marked = grid.first_cells_match("^#")
    if not marked.any():
        return marked
    if (attached := grid.first_cells_match(r"^#\S") & grid.cells[:, 1:].any(axis=1)).mean() > 0.5:
        marked = marked & ~attached
    first_cells = grid.texts(grid.cells[marked, 0])
    is_id = [bool(re.fullmatch(r"#\d+", text)) or text.lower() in SPREADSHEET_ERRORS for text in first_cells]
    marked[marked] = np.logical_not(is_id)
    return marked


def _remarks(grid: Grid, header: int, comments: Flags) -> Flags:
    if not comments.any():
        return comments
    attached = np.flatnonzero(comments & grid.first_cells_match(r"^#\S"))[:HEAD_ROWS]
    if (doubtful := _resemble_samples(grid, header, attached)).any():
        message = "This row opens with # but looks like a sample. Remove the row, or the #."
        raise InputError(message, file=grid.file, row=int(grid.row_numbers[attached[doubtful.argmax()]]))
    return comments


def _resemble_samples(grid: Grid, header: int, rows: Ints) -> Flags:
    """Rows as full as the header, with some value that another row has in the same column."""
    head = grid.cells[header + 1 : header + HEAD_ROWS, 1:]
    full = np.count_nonzero(grid.cells[rows], axis=1) >= np.count_nonzero(grid.cells[header])
    full[full] = [np.any(((head == row).sum(axis=0) > 1) & (row != 0)) for row in grid.cells[rows[full], 1:]]
    return np.asarray(full)


def _header_index(grid: Grid, comments: Flags) -> int:
    """The first row that fills every column in common use; titles and notes are narrower, or stand apart."""
    candidates = np.flatnonzero(~comments)[:HEAD_ROWS]
    if not len(candidates):
        raise InputError("Every row is a comment.", file=grid.file)
    filled = grid.cells[candidates] != 0
    in_use = filled[len(filled) // 2 :].mean(axis=0) >= 0.5
    in_use[in_use.argmax()] = in_use.sum() < 3
    gaps = (in_use & ~filled).sum(axis=1)
    index, *later = candidates[gaps == gaps.min()][:TITLE_ROWS].tolist()
    for other in later:
        if _recurs(grid, other).any():
            break
        if grid.row_numbers[other] > grid.row_numbers[other - 1] + 1 and _heads_numbers_or_codes(grid, other):
            return int(other)

    named = grid.cells[index] != 0
    like_data = (_recurs(grid, index) | _is_numeric(grid, index))[named]
    # A header that opens with "#", or that leaves a column unnamed, was passed over for the first sample.
    if index and like_data.any():
        above = np.count_nonzero(grid.cells[index - 1])
        if (
            above >= named.sum()
            if comments[index - 1]
            else 2 * above >= named.sum() and like_data.mean() >= 0.5
        ):
            return _above_samples(grid, index - 1)
    if like_data.mean() > 0.5 and not np.any(
        _is_numeric(grid, index + 1) & ~_is_numeric(grid, index) & ~_recurs(grid, index) & named
    ):
        message = (
            "This row looks like data, and no header is above it. Add one, or give its row as header_row."
        )
        raise InputError(message, file=grid.file, row=int(grid.row_numbers[index]))
    return int(index)


def _above_samples(grid: Grid, index: int) -> int:
    """The first samples may have gaps of their own."""
    while index:
        like_data = (_recurs(grid, index) | _is_numeric(grid, index))[grid.cells[index] != 0]
        if like_data.mean() <= 0.5 or 2 * np.count_nonzero(grid.cells[index - 1]) < len(like_data):
            break
        index -= 1
    return index


def _recurs(grid: Grid, index: int) -> Flags:
    """Which of a row's cells stand again further down their column, copies of the whole row aside."""
    row, below = grid.cells[index], grid.cells[index + 1 : index + HEAD_ROWS]
    return np.asarray((below[(below != row).any(axis=1)] == row).any(axis=0) & (row != 0))


def _is_numeric(grid: Grid, index: int) -> Flags:
    return np.isfinite(read_numbers(grid.texts(grid.cells[min(index, len(grid.cells) - 1)]))[0])


def _heads_numbers_or_codes(grid: Grid, index: int) -> bool:
    if index + 1 == len(grid.cells) or _is_numeric(grid, index).any():
        return False
    return bool(np.any(_is_numeric(grid, index + 1) | _recurs(grid, index + 1)))


def _copies_of(grid: Grid, index: int) -> Flags:
    same = grid.cells[:, 0] == grid.cells[index, 0]
    same[same] = (grid.cells[same] == grid.cells[index]).all(axis=1)
    return np.asarray(same)


def _footer(grid: Grid, header: int) -> Flags:
    """Closing rows of totals, or of one cell that a blank row or the lack of separators sets apart."""
    tail = slice(-HEAD_ROWS, None)
    totals = grid.rows(tail).first_cells_match("(?i)^((grand )?total|sum|summe|mean|average|median|sd):?$")
    totals[totals] = ~_resemble_samples(grid, header, np.arange(len(grid.cells))[tail][totals])
    closing = np.logical_and.accumulate((totals | (np.count_nonzero(grid.cells[tail], axis=1) == 1))[::-1])[
        ::-1
    ]
    apart = (np.diff(grid.row_numbers[tail], prepend=0) > 1) | (grid.widths[tail] == 1)
    footer = np.zeros(len(grid.cells), dtype=np.bool_)
    footer[tail] = np.logical_or.accumulate(closing & (apart | totals)) & (grid.cells.shape[1] > 1)
    return footer


def _require_alignment(body: Grid, width: int, *, padded: bool) -> None:
    """`padded` says that a short row lacks only its last cells, which is not so where spaces separate."""
    misaligned = np.asarray(body.cells[:, width:].any(axis=1)) | ((body.widths < width) & (not padded))
    if misaligned.any():
        index = misaligned.argmax()
        message = (
            f"This row has {body.widths[index]} cells and the header has {width}, so its columns cannot be told "
            "apart. Quote any value that holds the separator, and write NA for a missing one."
        )
        raise InputError(message, file=body.file, row=int(body.row_numbers[index]))


def row_note(grid: Grid, which: Flags, code: str, of_one: str, of_several: str) -> list[ResultNote]:
    numbers = grid.row_numbers[which]
    listed = ", ".join(map(str, numbers[:20])) + f" and {len(numbers) - 20} more" * (len(numbers) > 20)
    message = f"row {listed} {of_one}" if len(numbers) == 1 else f"rows {listed} {of_several}"
    return [ResultNote(code, f"{grid.file}: {message}.")] if len(numbers) else []
