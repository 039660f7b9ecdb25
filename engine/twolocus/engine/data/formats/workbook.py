"""Excel and OpenDocument workbooks."""

import datetime
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)
from xlrd import XLRDError

from twolocus.engine.data.formats.grid import Grid, blocks_of, build_grid
from twolocus.engine.data.formats.layout import row_note
from twolocus.engine.data.formats.sheet_marks import sheet_marks
from twolocus.engine.data.labels import unmistakable
from twolocus.engine.data.request import UploadOptions
from twolocus.engine.data.table import UploadedFile, examples, require_size
from twolocus.engine.errors import InputError
from twolocus.engine.schema import ResultNote

MAGICS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_sheet(file: UploadedFile, options: UploadOptions) -> tuple[Grid, list[ResultNote]]:
    try:
        with file.path.open("rb") as stream:
            sheet = _choose_sheet(file, CalamineWorkbook.from_filelike(stream), options.sheet)
            require_size(file.name, sheet.total_height, sheet.total_width)
            rows = sheet.to_python(skip_empty_area=False)
        marks = sheet_marks(file, sheet.name)
    except (CalamineError, XLRDError, ParseError, KeyError) as error:
        raise InputError(f"The workbook cannot be read: {error}", file=file.name) from None
    # A genotype merged down over its samples is stored in the top cell alone.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if marks.merged is None else marks.merged:
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    grid = build_grid(
        file.name, blocks_of((number, list(map(_text, row))) for number, row in enumerate(rows, 1))
    )
    hidden = np.isin(grid.row_numbers, marks.hidden)
    skip = options.skip_hidden_rows and not hidden.all()
    fate = "left out" if skip else "used all the same (see skip_hidden_rows)"
    notes = row_note(grid, hidden, "hidden_rows", f"is hidden, and is {fate}", f"are hidden, and are {fate}")
    return grid.rows(~hidden) if skip else grid, notes


def _choose_sheet(file: UploadedFile, workbook: CalamineWorkbook, wanted: str | None) -> Any:
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]

    def load(name: str) -> Any:
        try:
            return workbook.get_sheet_by_name(name, load_merged_cells=True)
        except MergedCellsNotSupported:
            return workbook.get_sheet_by_name(name, load_merged_cells=False)

    if wanted is not None:
        choices = {str(number): name for number, name in enumerate(names, 1)} | {
            n.casefold(): n for n in names
        }
        if wanted.casefold() not in choices:
            raise InputError(
                f"There is no sheet {wanted!r}, only {examples(names, 20)}.", "/sheet", file=file.name
            )
        return load(choices[wanted.casefold()])
    visible = (load(s.name) for s in sheets if s.visible == SheetVisibleEnum.Visible)
    tables = [sheet for sheet in visible if sheet.height > 1 and sheet.width > 1]
    if len(tables) == 1:
        return tables[0]
    found = (
        f"The sheets {examples((sheet.name for sheet in tables), 20)} each hold"
        if tables
        else "No sheet holds"
    )
    raise InputError(f"{found} a table. Name one with `sheet`.", "/sheet", file=file.name)


def _text(value: object) -> str:
    if isinstance(value, float):
        return unmistakable(f"{value:.15g}")  # The digits that the spreadsheet shows.
    return value.isoformat() if isinstance(value, datetime.date) else str(value)
