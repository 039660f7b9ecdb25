"""JSON records: an array of flat objects, such an array inside an object, or one object a line."""

from collections.abc import Iterator
from typing import Any

import msgspec

from twolocus.engine.data.formats.grid import NumberedRow, blocks_of, build_grid
from twolocus.engine.data.formats.layout import TableLayout
from twolocus.engine.data.formats.text import read_lines, read_text
from twolocus.engine.data.labels import unmistakable
from twolocus.engine.data.table import Table, UploadedFile, require_size
from twolocus.engine.errors import InputError

SUFFIXES = {".json", ".jsonl", ".ndjson"}

Record = dict[str, str | int | float | bool | None]


class Envelope(msgspec.Struct, forbid_unknown_fields=True):
    records: list[msgspec.Raw]


def read_records(file: UploadedFile) -> Table:
    names: dict[str, int] = {}
    decoder = msgspec.json.Decoder(Record)

    def rows() -> Iterator[NumberedRow]:
        for number, text in enumerate(_record_texts(file), 1):
            try:
                record = decoder.decode(text)
            except msgspec.DecodeError as error:
                raise InputError(f"A record is a flat object: {error}", file=file.name, row=number) from None
            columns = [names.setdefault(name.strip(), len(names)) for name in record]
            require_size(file.name, number, len(names))
            row = [""] * len(names)
            for column, value in zip(columns, record.values(), strict=True):
                row[column] = _text(value)
            yield number, row

    grid = build_grid(file.name, blocks_of(rows()))
    return TableLayout(list(names)[: grid.cells.shape[1]], grid, []).table("json")


def _text(value: str | float | None) -> str:
    if isinstance(value, float):
        return unmistakable(str(value))
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _record_texts(file: UploadedFile) -> list[Any]:
    if file.suffix != ".json":
        return [line for line in read_lines(file) if line.strip()]
    try:
        found = msgspec.json.decode(read_text(file), type=list[msgspec.Raw] | Envelope)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(
            f'Send a JSON array of records, or {{"records": [...]}}: {error}', file=file.name
        ) from None
    return list(found.records if isinstance(found, Envelope) else found)
