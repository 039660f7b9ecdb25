"""What calamine does not tell of a sheet: its hidden rows, and the merged cells of an OpenDocument one."""

import io
import re
import zipfile
from dataclasses import dataclass, field
from xml.etree import ElementTree

import xlrd

from twolocus.engine import limits
from twolocus.engine.data.table import UploadedFile

TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
HIDDEN_ROW = re.compile(rb"""<(?:\w+:)?row\b(?=[^>]*\bhidden=["'](?:1|true))[^>]*\br=["'](\d+)""")
Range = tuple[tuple[int, int], tuple[int, int]]


@dataclass(frozen=True)
class SheetMarks:
    hidden: list[int] = field(default_factory=list)
    """Rows, from 1."""
    merged: list[Range] | None = None


def sheet_marks(file: UploadedFile, sheet: str) -> SheetMarks:
    if not zipfile.is_zipfile(file.path):
        book = xlrd.open_workbook(file.path, formatting_info=True, on_demand=True, logfile=io.StringIO())
        return SheetMarks(
            [row + 1 for row, info in book.sheet_by_name(sheet).rowinfo_map.items() if info.hidden]
        )
    with zipfile.ZipFile(file.path) as archive:
        if "content.xml" in archive.namelist():
            return _of_open_document(archive, sheet)
        return _of_excel(archive, sheet) if "xl/workbook.xml" in archive.namelist() else SheetMarks()


def _of_excel(archive: zipfile.ZipFile, sheet: str) -> SheetMarks:
    book, links = (
        ElementTree.fromstring(archive.read(f"xl/{name}"))
        for name in ("workbook.xml", "_rels/workbook.xml.rels")
    )
    [entry] = [each for each in book.iterfind(".//{*}sheet") if each.get("name") == sheet]
    [link] = [value for name, value in entry.items() if name.endswith("}id")]
    [target] = [each.attrib["Target"] for each in links if each.get("Id") == link]
    content = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    return SheetMarks(list(map(int, HIDDEN_ROW.findall(content))))


def _of_open_document(archive: zipfile.ZipFile, sheet: str) -> SheetMarks:
    hidden, merged, row, wanted = list[int](), list[Range](), 0, False
    with archive.open("content.xml") as stream:
        for event, element in ElementTree.iterparse(stream, ("start", "end")):
            if event == "start" and element.tag == f"{TABLE}table":
                wanted = element.get(f"{TABLE}name") == sheet
            elif event == "end" and element.tag == f"{TABLE}table-row":
                if wanted:
                    count, column = int(element.get(f"{TABLE}number-rows-repeated", 1)), 0
                    if element.get(f"{TABLE}visibility") in ("collapse", "filter"):
                        hidden += range(row + 1, min(row + count, limits.ROWS) + 1)
                    for cell in element:
                        if (span := int(cell.get(f"{TABLE}number-rows-spanned", 1))) > 1:
                            merged.append(((row, column), (row + span - 1, column)))
                        column += int(cell.get(f"{TABLE}number-columns-repeated", 1))
                    row += count
                element.clear()
    return SheetMarks(hidden, merged)
