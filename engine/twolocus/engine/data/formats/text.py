"""A file as text, in any common encoding."""

from collections.abc import Iterator
from dataclasses import replace

import chardet

from twolocus.engine import limits
from twolocus.engine.data.formats.archives import DAMAGE, damaged
from twolocus.engine.data.table import UploadedFile
from twolocus.engine.errors import InputError, TooLargeError

# A few accents cannot tell one legacy code page from another, so the others are read only when named.
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
NOT_TEXT = (
    "This is neither a format that twolocus reads nor text in Unicode or Windows-1252. Name its encoding."
)


def with_encoding(file: UploadedFile, most_bytes: int = -1) -> UploadedFile:
    if file.encoding:
        return file
    try:
        with file.opener(file.path, "rb") as stream:
            content = stream.read(most_bytes)
    except DAMAGE as error:
        raise damaged(file, error) from None
    found = chardet.detect(content, max_bytes=1 + len(content), include_encodings=ENCODINGS)["encoding"]
    return replace(file, encoding=found or "utf-8")


def read_lines(file: UploadedFile) -> Iterator[str]:
    try:
        with file.opener(file.path, "rt", encoding=with_encoding(file).encoding, newline="") as stream:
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
    except DAMAGE as error:
        raise damaged(file, error) from None


def read_text(file: UploadedFile) -> str:
    return "".join(read_lines(file))
