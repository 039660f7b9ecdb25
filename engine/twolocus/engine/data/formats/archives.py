"""Opening compressed files and zip archives, within a budget and under names of our own."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import IO, Any

import zstandard

from twolocus.engine import limits
from twolocus.engine.data.table import UploadedFile
from twolocus.engine.errors import InputError, TooLargeError

WORKBOOK_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
MOST_LAYERS = 3
VCF_MAGIC = b"##fileformat=VCF"
OPENERS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh91AY": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": zstandard.open,
}
COMPRESSED = (".gz", ".bgz", ".bz2", ".xz", ".zst")
DAMAGE = (
    OSError,
    EOFError,
    zlib.error,
    zstandard.ZstdError,
    lzma.LZMAError,
    zipfile.BadZipFile,
    RuntimeError,
    NotImplementedError,
)


def damaged(file: UploadedFile, error: Exception) -> InputError:
    return InputError(f"The archive is damaged, cut short or encrypted: {error}", file=file.name)


def base_name(name: str) -> str:
    return PureWindowsPath(name).name[-200:] or "file"


def folder_of(name: str) -> str:
    return str(PureWindowsPath(name).parent)


def is_clutter(name: str) -> bool:
    """What an operating system leaves in a folder."""
    return name.startswith(".") or name == "Thumbs.db"


def starts_with(file: UploadedFile, magic: bytes) -> bool:
    with file.opener(file.path, "rb") as stream:
        return bool(stream.read(len(magic)) == magic)


class Unpacker:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._files = self._bytes = 0

    def unpack(self, file: UploadedFile, layers: int = 0) -> Iterator[UploadedFile]:
        if layers > MOST_LAYERS:
            raise TooLargeError(
                f"{file.name} lies inside more than {MOST_LAYERS} archives, which is the limit."
            )
        try:
            if opener := next((each for magic, each in OPENERS.items() if starts_with(file, magic)), None):
                name = file.name[: -len(file.suffix)] if file.suffix in COMPRESSED else file.name
                # As text, the calls of an array take many gigabytes.
                if starts_with(packed := replace(file, name=name, opener=opener), VCF_MAGIC):
                    yield packed
                    return
                with opener(file.path, "rb") as stream:
                    inside = self._copy(name, file.folder, stream)
                yield from self.unpack(inside, layers + 1)
            elif starts_with(file, b"PK\x03\x04") and file.suffix not in (".docx", ".numbers", ".eds"):
                with zipfile.ZipFile(file.path) as archive:
                    yield from self._unzip(file, archive, layers)
            else:
                yield file
        except DAMAGE as error:
            raise damaged(file, error) from None

    def _unzip(self, file: UploadedFile, archive: zipfile.ZipFile, layers: int) -> Iterator[UploadedFile]:
        self._require_room(file.name, sum(member.file_size for member in archive.infolist()))
        if WORKBOOK_MEMBERS & set(archive.namelist()):
            yield file
            return
        for member in archive.infolist():
            name = base_name(member.filename)
            if not (member.is_dir() or is_clutter(name)):
                with archive.open(member) as stream:
                    inside = self._copy(name, folder_of(member.filename), stream)
                yield from self.unpack(inside, layers + 1)

    def _copy(self, name: str, folder: str, stream: IO[bytes]) -> UploadedFile:
        self._files += 1
        if self._files > limits.FILES:
            raise TooLargeError(f"The upload unpacks to over {limits.FILES} files, which is the limit.")
        path = self._directory / f"unpacked-{self._files}"
        with path.open("wb") as target:
            while block := stream.read(2**22):
                self._require_room(name, len(block))
                self._bytes += target.write(block)
        return UploadedFile(name, path, folder=folder)

    def _require_room(self, name: str, size: int) -> None:
        if self._bytes + size > limits.UNPACKED_BYTES:
            raise TooLargeError(
                f"With {name} the upload unpacks to over {limits.UNPACKED_BYTES:,} bytes, the limit."
            )
