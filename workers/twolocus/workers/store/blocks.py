"""A dataset as named blocks of bytes, and reading single columns back from them."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache

import zstandard

from twolocus.engine.arrays import Words
from twolocus.engine.data.blocks import MarkerBlock, Variants
from twolocus.engine.data.columns import Column
from twolocus.engine.data.dataset import Columns, Dataset
from twolocus.engine.data.joining import Samples
from twolocus.engine.data.spread import MOST_MARKERS
from twolocus.workers.packing import pack, unpack

BLOCK_VALUES = 500_000
NAMES_IN_BUCKET = 4000


@dataclass(frozen=True)
class BlockIndex:
    names: list[str]
    """Of the plain columns."""
    columns_per_block: int
    id_columns: list[str]
    marker_starts: list[int] = field(default_factory=list)
    buckets: int = 0
    """The markers' names are spread over so many blocks, so that one is found without loading them all."""
    has_spread: bool = False

    def bucket_of(self, name: str) -> int:
        return zlib.crc32(name.encode(errors="replace")) % self.buckets


def blocks_of(dataset: Dataset) -> Iterator[tuple[str, bytes]]:
    """One at a time, so that the reader need not hold the calls twice."""
    step, plain = min(1000, max(1, BLOCK_VALUES // dataset.overview.sample_count)), len(dataset.plain_names)
    markers = dataset.column_count - plain
    index = BlockIndex(
        dataset.plain_names,
        step,
        dataset.id_columns,
        dataset.block_starts,
        -(-markers // NAMES_IN_BUCKET),
        markers > 10 * MOST_MARKERS,
    )
    # These take longest, and an upload's blocks expire if the next is long in coming.
    details, spread = dataset.details, dataset.spread_markers if index.has_spread else None
    buckets = [dict[str, int]() for _ in range(index.buckets)]
    for position, name in enumerate(dataset.names[plain:], plain):
        buckets[index.bucket_of(name)][name] = position
    yield from (("index", pack(index)), ("samples", pack(dataset.samples)))
    yield "details", zstandard.compress(details.to_json())
    yield from [("spread", pack(spread))] * index.has_spread
    yield from ((f"names-{number}", pack(bucket)) for number, bucket in enumerate(buckets))
    for start in range(0, plain, step):
        yield str(start // step), pack(list(map(dataset.plain_column, range(plain)[start : start + step])))
    for number in dataset.blocks:
        yield f"variants-{number}", pack(dataset.variants(number))
        yield f"calls-{number}", pack(dataset.block(number).calls)


class StoredDataset(Columns):
    def __init__(self, content_hash: str, load: Callable[[str], bytes]) -> None:
        self.content_hash, self._load = content_hash, load
        self._index, self.samples = unpack(load("index"), BlockIndex), unpack(load("samples"), Samples)
        self.plain_names, self.id_columns = self._index.names, self._index.id_columns
        self.block_starts = self._index.marker_starts or [len(self.plain_names)]
        self._plain_positions = {name: position for position, name in enumerate(self.plain_names)}
        self._bucket = cache(lambda number: unpack(load(f"names-{number}"), dict[str, int]))
        self._plain = lru_cache(1)(lambda number: unpack(load(str(number)), list[Column]))
        self._last_block: tuple[int, MarkerBlock] | None = None

    def plain_column(self, position: int) -> Column:
        number, offset = divmod(position, self._index.columns_per_block)
        return self._plain(number)[offset]

    def variants(self, index: int) -> Variants:
        return unpack(self._load(f"variants-{index}"), Variants)

    def block(self, index: int) -> MarkerBlock:
        if not self._last_block or self._last_block[0] != index:
            calls = unpack(self._load(f"calls-{index}"), Words)
            self._last_block = index, MarkerBlock(self.variants(index), calls, len(self.samples.duplicated))
        return self._last_block[1]

    def exact_position(self, name: str) -> int | None:
        if name in self._plain_positions or not self._index.buckets:
            return self._plain_positions.get(name)
        return self._bucket(self._index.bucket_of(name)).get(name)

    @cached_property
    def spread_markers(self) -> MarkerBlock | None:
        return unpack(self._load("spread"), MarkerBlock) if self._index.has_spread else super().spread_markers
