"""What a caller can say about an upload, where the files alone leave a doubt."""

from typing import Literal

from pydantic import Field

from twolocus.workers.schema import Label, RequestModel


class UploadOptions(RequestModel):
    name: Label | None = None
    """Your own name for the dataset."""
    sheet: Label | None = None
    """The sheet of a workbook, by name or by number from 1. Needed if several sheets hold tables."""
    id_column: Label | None = None
    """The column of sample ids, if its name is not a usual one such as id, IID or sample."""
    ignore_ids: bool = False
    """Treat each row of a single table as its own sample, although ids repeat."""
    header_row: int | None = Field(None, ge=1)
    """The row that names the columns, counted from 1."""
    encoding: (
        Literal["utf-8", "cp1250", "cp1251", "cp1252", "cp932", "cp949", "big5", "gb18030", "mac-roman"]
        | None
    ) = None
    """Unicode and Windows-1252 are recognised; name any other."""
    separator: Literal["comma", "semicolon", "tab", "pipe", "space"] | None = None
