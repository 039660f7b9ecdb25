"""Named columns, with one row a sample."""

import difflib
import hashlib
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterable, Iterator
from copy import copy
from dataclasses import replace
from functools import cached_property
from itertools import accumulate, islice
from typing import TYPE_CHECKING, Any, Self, TypeVar

import msgspec
import numpy as np

from twolocus.engine.data.blocks import MarkerBlock, Variants
from twolocus.engine.data.chromosomes import name_among, with_named_chromosomes
from twolocus.engine.data.codings import with_shared_coding
from twolocus.engine.data.columns import Column
from twolocus.engine.data.description import (
    COLUMNS_ON_PAGE,
    ColumnPage,
    DatasetDetails,
    DatasetOverview,
    describe,
    describe_column,
    read_labels,
)
from twolocus.engine.data.joining import Samples, join
from twolocus.engine.data.regions import Regions, bare_name
from twolocus.engine.data.request import UploadOptions
from twolocus.engine.data.spread import spread_over
from twolocus.engine.data.table import Table, examples
from twolocus.engine.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

MOST_REMEMBERED = 4

Value = TypeVar("Value")


class Columns(ABC):
    """What an analysis needs of a dataset, whether that is in memory or in a store.

    The plain columns come first, and then the packed markers. There may be millions of those, so all their
    `names` are for work that reads them all anyway.
    """

    content_hash: str
    plain_names: list[str]
    block_starts: list[int]
    """The position of each block's first marker, and last the number of columns."""
    id_columns: list[str]
    samples: Samples
    known_traits: frozenset[str] = frozenset()
    _memory: dict[Hashable, Any] | None = None

    @abstractmethod
    def plain_column(self, position: int) -> Column: ...

    @abstractmethod
    def block(self, index: int) -> MarkerBlock: ...

    def variants(self, index: int) -> Variants:
        return self.block(index).variants

    @property
    def column_count(self) -> int:
        return self.block_starts[-1]

    @property
    def blocks(self) -> range:
        return range(len(self.block_starts) - 1)

    @cached_property
    def names(self) -> list[str]:
        return [*self.plain_names, *(name for index in self.blocks for name in self.variants(index).names)]

    @cached_property
    def spread_markers(self) -> MarkerBlock | None:
        """Those that kinship is judged by."""
        return spread_over(self.block, self.blocks)

    def remembering(self, traits: Iterable[str]) -> Self:
        """The same, for several analyses that can share some of their work."""
        shared = copy(self)
        shared._memory, shared.known_traits = {}, frozenset(traits)
        return shared

    def remembered(
        self, key: Hashable, work: Callable[[], Value], copied: Callable[[Value], Value] = lambda each: each
    ) -> Value:
        """`copied` is for what its user will change."""
        if (memory := self._memory) is None:
            return work()
        # Threads may share it, and at worst do the work twice.
        [found] = memory[key] = memory.pop(key, None) or [work()]
        for oldest in list(memory)[:-MOST_REMEMBERED]:
            memory.pop(oldest, None)
        return copied(found)

    def column_at(self, position: int) -> Column:
        if (index := bisect_right(self.block_starts, position) - 1) < 0:
            return self.plain_column(position)
        return self.block(index).column(position - self.block_starts[index])

    def column(self, name: str, pointer: str) -> Column:
        return self.column_at(self.position(name, pointer))

    def columns(
        self,
        search: str | None = None,
        region: str | None = None,
        cursor: str | None = None,
        limit: int = COLUMNS_ON_PAGE,
    ) -> ColumnPage:
        """Describe the columns whose names hold `search`, in any letter case, and that lie in `region`."""
        found = list(islice(self._matching((search or "").casefold(), region, int(cursor or 0)), limit + 1))
        described = [
            describe_column(column, self.samples.sources[column.source].decimal_mark)
            for column in map(self.column_at, found[:limit])
        ]
        return ColumnPage(columns=described, next_cursor=str(found[-1]) if found[limit:] else None)

    @cached_property
    def chromosomes(self) -> set[str]:
        plain = (self.plain_column(position).chromosome for position in range(len(self.plain_names)))
        spellings = set(plain).union(*(self.variants(index).chromosomes for index in self.blocks))
        return {bare_name(each) for each in spellings if each}

    def regions(self, regions: Iterable[str]) -> Regions:
        """They may name a chromosome by the number that it had in its file."""
        return Regions(regions, lambda name: name_among(self.chromosomes, name))

    def _matching(self, text: str, region: str | None, start: int) -> Iterator[int]:
        regions = self.regions([region]) if region else None
        for position, name in islice(enumerate(self.plain_names), min(start, self.column_count), None):
            column = self.plain_column(position) if regions else None
            if text in name.casefold() and (
                not (regions and column) or regions.hold(column.chromosome, column.position)
            ):
                yield position
        for index in self.blocks[max(bisect_right(self.block_starts, start) - 1, 0) :]:
            each = self.variants(index)
            places = zip(each.names, each.chromosomes, each.positions.tolist(), strict=True)
            for position, (name, *place) in enumerate(places, self.block_starts[index]):
                if position >= start and text in name.casefold() and (not regions or regions.hold(*place)):
                    yield position

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    def exact_position(self, name: str) -> int | None:
        return self._positions.get(name)

    def position(self, name: str, pointer: str) -> int:
        """The exact name, or else the only one that differs from it in case or spacing alone."""
        if (position := self.exact_position(name)) is not None:
            return position
        wanted = " ".join(name.casefold().split())
        plain = [position for position, other in enumerate(self.plain_names) if other.casefold() == wanted]
        if len(plain) == 1:
            return plain[0]
        alike = [other for other in self._positions if other.casefold() == wanted]
        # A variant of a VCF may have several ids.
        alike = alike or [other for other in self._positions if name in other.split(";")]
        if len(alike) == 1:
            return self._positions[alike[0]]
        if alike := alike or [other for other in self._positions if other.startswith(f"{name} (")]:
            raise InputError(f"{name!r} could be any of the columns {examples(alike)}.", pointer)
        close = difflib.get_close_matches(name, self.names[:5000])
        hint = f"Did you mean {examples(close)}?" if close else f"It has {examples(self._positions, 12)}."
        raise InputError(f"The dataset has no column {name!r}. {hint}", pointer)


class Dataset(Columns):
    """Tables, joined by sample id."""

    def __init__(self, tables: list[Table], options: UploadOptions) -> None:
        joined = with_named_chromosomes(join(list(map(with_shared_coding, tables)), options), options.species)
        self._joined, self._tables = joined, [replace(table, markers=[]) for table in tables]
        columns, content = joined.columns, hashlib.sha256()
        for block in joined.markers:
            content.update(
                msgspec.msgpack.encode([field.tolist() for field in vars(block.variants).values()])
            )
            content.update(np.ascontiguousarray(block.calls).data)
        for column in columns:
            content.update(msgspec.msgpack.encode({**vars(column), "codes": column.codes.tobytes()}))
        content.update(repr([source.decimal_mark for source in joined.samples.sources]).encode())
        content.update(joined.samples.duplicated.tobytes())
        self.content_hash, self.samples = content.hexdigest(), self._joined.samples
        self.id, self.plain_names = self.content_hash[:24], [column.name for column in columns]
        self.block_starts = list(accumulate(map(len, joined.markers), initial=len(columns)))
        self.id_columns = list(filter(None, self._joined.id_columns))
        self.overview = DatasetOverview(
            name=options.name,
            labels=options.labels,
            format=max(tables, key=lambda table: (bool(table.markers), len(table.names))).format,
            sample_count=len(self.samples.duplicated),
            column_count=self.column_count,
            content_hash=self.content_hash,
        )

    def plain_column(self, position: int) -> Column:
        return self._joined.columns[position]

    def block(self, index: int) -> MarkerBlock:
        return self._joined.markers[index]

    @cached_property
    def details(self) -> DatasetDetails:
        return describe(self._tables, self._joined, self.columns())

    def to_dict(self) -> dict[str, Any]:
        """What was understood, as the reply to an upload gives it."""
        return self.overview.to_dict() | self.details.to_dict()

    def to_frame(self) -> "pd.DataFrame":
        """A column holds numbers if all its values are such, and else text."""
        import pandas as pd

        def values(column: Column) -> Any:
            missing, numbers = read_labels(
                tuple(column.labels), self.samples.sources[column.source].decimal_mark
            )
            numeric = column.name not in self.id_columns and not np.isnan(numbers[~missing]).any()
            return np.where(missing, np.nan, numbers if numeric else np.array(column.labels, object))[
                column.codes
            ]

        return pd.DataFrame(
            {column.name: values(column) for column in map(self.column_at, range(self.column_count))}
        )

    def __repr__(self) -> str:
        size = f"{self.overview.sample_count:,} samples and {self.column_count:,} columns"
        lines = [f"A dataset of {size}, read as {self.overview.format}: {examples(self.names)}"]
        return "\n".join([*lines, *(note.message for note in self.details.notes)])
