"""A dataset as named blocks of bytes, and reading single columns back from them."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import zstandard

from twolocus.engine.data.dataset import Columns, Dataset
from twolocus.engine.data.description import DatasetOverview
from twolocus.engine.data.joining import Samples
from twolocus.engine.data.table import Column
from twolocus.workers.packing import pack, unpack

BLOCK_VALUES = 500_000


@dataclass(frozen=True)
class PackedDataset:
    overview: DatasetOverview
    blocks: dict[str, bytes]

    @classmethod
    def of(cls, dataset: Dataset) -> "PackedDataset":
        step, count = min(1000, max(1, BLOCK_VALUES // dataset.overview.sample_count)), len(dataset.names)
        with ThreadPoolExecutor(1) as meanwhile:
            details = meanwhile.submit(lambda: dataset.details)
            blocks = {
                str(start // step): pack(list(map(dataset.column_at, range(count)[start : start + step])))
                for start in range(0, count, step)
            }
            blocks["samples"] = pack(dataset.samples)
        blocks["index"] = pack(BlockIndex(dataset.names, step, dataset.id_columns))
        blocks["details"] = zstandard.compress(details.result().to_json())
        return cls(dataset.overview, blocks)


@dataclass(frozen=True)
class BlockIndex:
    names: list[str]
    columns_per_block: int
    id_columns: list[str]


class StoredDataset(Columns):
    def __init__(self, content_hash: str, load_block: Callable[[str], bytes]) -> None:
        self.content_hash, self._load_block = content_hash, load_block
        index, self.samples = unpack(load_block("index"), BlockIndex), unpack(load_block("samples"), Samples)
        self.names, self.id_columns, self._step = index.names, index.id_columns, index.columns_per_block
        self._last_block: tuple[int, list[Column]] = (-1, [])

    def column_at(self, position: int) -> Column:
        block, offset = divmod(position, self._step)
        if self._last_block[0] != block:
            self._last_block = block, unpack(self._load_block(str(block)), list[Column])
        return self._last_block[1][offset]
