"""A dataset as named blocks of bytes, and reading single columns back from them."""

import difflib
import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import zstandard

from twolocus.workers.errors import InputError
from twolocus.workers.packing import pack, unpack
from twolocus.workers.tables.description import DatasetOverview, describe
from twolocus.workers.tables.joining import Samples, join
from twolocus.workers.tables.options import UploadOptions
from twolocus.workers.tables.table import Column, Table, examples

BLOCK_VALUES = 500_000


@dataclass(frozen=True)
class PackedDataset:
    overview: DatasetOverview
    blocks: dict[str, bytes]


@dataclass(frozen=True)
class Index:
    names: list[str]
    columns_per_block: int
    id_columns: list[str]


def pack_dataset(tables: list[Table], options: UploadOptions) -> PackedDataset:
    joined = join(tables, options)
    columns, sample_count = joined.columns, len(joined.samples.duplicated)
    step = min(1000, max(1, BLOCK_VALUES // sample_count))
    blocks = {
        str(start // step): pack(columns[start : start + step]) for start in range(0, len(columns), step)
    }
    content = hashlib.sha256()
    for column in columns:
        for piece in (repr((column.name, column.labels, column.genotypes)).encode(), column.codes.tobytes()):
            content.update(piece)
    blocks["samples"] = pack(joined.samples)
    blocks["index"] = pack(
        Index([c.name for c in columns], step, [name for name in joined.id_columns if name])
    )
    blocks["details"] = zstandard.compress(
        describe(tables, joined).model_dump_json(exclude_none=True).encode()
    )
    overview = DatasetOverview(
        name=options.name,
        format=max(tables, key=lambda table: len(table.columns)).format,
        sample_count=sample_count,
        column_count=len(columns),
        content_hash=content.hexdigest(),
    )
    return PackedDataset(overview, blocks)


class Dataset:
    def __init__(self, content_hash: str, load_block: Callable[[str], bytes]) -> None:
        self.content_hash, self._load_block = content_hash, load_block
        self._last_block: tuple[int, list[Column]] = (-1, [])

    @cached_property
    def index(self) -> Index:
        return unpack(self._load_block("index"), Index)

    @cached_property
    def samples(self) -> Samples:
        return unpack(self._load_block("samples"), Samples)

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.index.names)}

    def column(self, name: str, pointer: str) -> Column:
        block, offset = divmod(self.position(name, pointer), self.index.columns_per_block)
        if self._last_block[0] != block:
            self._last_block = block, unpack(self._load_block(str(block)), list[Column])
        return self._last_block[1][offset]

    def position(self, name: str, pointer: str) -> int:
        """The exact name, or else the only one that differs from it in case or spacing alone."""
        if name in self._positions:
            return self._positions[name]
        wanted = " ".join(name.casefold().split())
        alike = [other for other in self._positions if other.casefold() == wanted]
        if len(alike) == 1:
            return self._positions[alike[0]]
        if alike := alike or [other for other in self._positions if other.startswith(f"{name} (")]:
            raise InputError(f"{name!r} could be any of the columns {examples(alike)}.", pointer)
        close = difflib.get_close_matches(name, self.index.names[:5000])
        hint = f"Did you mean {examples(close)}?" if close else f"It has {examples(self._positions, 12)}."
        raise InputError(f"The dataset has no column {name!r}. {hint}", pointer)
