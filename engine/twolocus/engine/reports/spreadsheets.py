"""Tables as CSV and as a workbook, in which every label stays text."""

import csv
import io
import re
from typing import Any

import xlsxwriter

from twolocus.engine.data.codings import DATE
from twolocus.engine.reports.presentation import Sheet

SHEET_ROWS = 1_048_576

# A formula, or anything that a spreadsheet would turn into a date, a boolean or another number.
CONVERTIBLE = re.compile(
    r"\s*[=+\-@'\t\r].*|[\d\s.,:/%()eE+-]*\d[\d\s.,:/%()eE+-]*|true|false|[a-z]{3,9}\d{1,2}", re.I | re.S
)
HARMLESS = re.compile(r"0|[1-9]\d{0,10}|(?!jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]+\d+", re.I)


def as_csv_text(label: str) -> str:
    """CSV has no types, so such a label gets the apostrophe by which spreadsheets mark text."""
    at_risk = (CONVERTIBLE.fullmatch(label) or DATE.fullmatch(label)) and not HARMLESS.fullmatch(label)
    return f"'{label}" if at_risk else label


def write_csv(sheet: Sheet) -> bytes:
    text, columns = io.StringIO(), sheet.columns()
    writer = csv.writer(text)
    writer.writerow(columns)
    for row in sheet.rows():
        writer.writerow(
            as_csv_text(value) if isinstance(value, str) else value for value in map(row.get, columns)
        )
    # Excel needs the byte-order mark to read UTF-8, and other readers are spared it where it makes no difference.
    return text.getvalue().encode("ascii" if text.getvalue().isascii() else "utf-8-sig")


def write_workbook(sheets: dict[str, Sheet]) -> bytes:
    stream = io.BytesIO()
    options = {"strings_to_formulas": False, "strings_to_urls": False, "constant_memory": True}
    with xlsxwriter.Workbook(stream, options) as workbook:
        bold, text = workbook.add_format({"bold": True}), workbook.add_format({"num_format": "@"})
        for name, sheet in sheets.items():
            page, columns = workbook.add_worksheet(name), sheet.columns()
            page.freeze_panes(1, 0)
            page.set_column(0, max(len(columns) - 1, 0), 18)
            page.write_row(0, 0, columns, bold)
            for number, row in enumerate(sheet.rows(), 1):
                if number == SHEET_ROWS - 1:
                    page.write_string(number, 0, f"The sheet is full; {name}.csv has every row.")
                    break
                for column, value in enumerate(map(row.get, columns)):
                    _write_cell(page, number, column, value, text)
    return stream.getvalue()


def _write_cell(page: Any, row: int, column: int, value: object, text: Any) -> None:
    if isinstance(value, str):
        page.write_string(row, column, value, text)
    elif value is not None:
        page.write(row, column, value)
