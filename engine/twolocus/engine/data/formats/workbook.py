"""Excel and OpenDocument workbooks."""

import datetime
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from twolocus.engine.data.formats.grid import Grid, build_grid
from twolocus.engine.data.labels import unmistakable
from twolocus.engine.data.table import UploadedFile, examples, require_size
from twolocus.engine.errors import InputError

MAGICS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_sheet(file: UploadedFile, wanted: str | None) -> Grid:
    try:
        with file.path.open("rb") as stream:
            sheet = _choose_sheet(file, CalamineWorkbook.from_filelike(stream), wanted)
            require_size(file.name, sheet.total_height, sheet.total_width)
            rows = sheet.to_python(skip_empty_area=False)
    except CalamineError as error:
        raise InputError(f"The workbook cannot be read: {error}", file=file.name) from None
    # A genotype merged down over its samples is stored in the top cell alone.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or []:
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return build_grid(file.name, ((number, list(map(_text, row))) for number, row in enumerate(rows, 1)))


def _choose_sheet(file: UploadedFile, workbook: CalamineWorkbook, wanted: str | None) -> Any:
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    if wanted is not None:
        choices = {str(number): name for number, name in enumerate(names, 1)} | {
            n.casefold(): n for n in names
        }
        if wanted.casefold() not in choices:
            raise InputError(
                f"There is no sheet {wanted!r}, only {examples(names, 20)}.", "/sheet", file=file.name
            )
        return workbook.get_sheet_by_name(choices[wanted.casefold()], load_merged_cells=True)
    visible = (
        workbook.get_sheet_by_name(s.name, load_merged_cells=True)
        for s in sheets
        if s.visible == SheetVisibleEnum.Visible
    )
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
