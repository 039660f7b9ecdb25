"""Named columns, with one row a sample."""

import difflib
import hashlib
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from twolocus.engine.data.chromosomes import with_named_chromosomes
from twolocus.engine.data.codings import with_shared_coding
from twolocus.engine.data.description import DatasetDetails, DatasetOverview, describe, read_labels
from twolocus.engine.data.joining import Samples, join
from twolocus.engine.data.request import UploadOptions
from twolocus.engine.data.table import Column, Table, examples
from twolocus.engine.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


class Columns(ABC):
    """What an analysis needs of a dataset, whether that is in memory or in a store."""

    content_hash: str
    names: list[str]
    id_columns: list[str]
    samples: Samples

    @abstractmethod
    def column_at(self, position: int) -> Column: ...

    def column(self, name: str, pointer: str) -> Column:
        return self.column_at(self.position(name, pointer))

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    def position(self, name: str, pointer: str) -> int:
        """The exact name, or else the only one that differs from it in case or spacing alone."""
        if name in self._positions:
            return self._positions[name]
        wanted = " ".join(name.casefold().split())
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
        joined = join(list(map(with_shared_coding, tables)), options)
        self._joined = replace(joined, columns=with_named_chromosomes(joined.columns, options.species))
        self._tables = tables
        columns, content = self._joined.columns, hashlib.sha256()
        for column in columns:
            content.update(msgspec.msgpack.encode({**vars(column), "codes": column.codes.tobytes()}))
        content.update(repr([source.decimal_mark for source in joined.samples.sources]).encode())
        content.update(joined.samples.duplicated.tobytes())
        self.content_hash, self.samples = content.hexdigest(), self._joined.samples
        self.id, self.names = self.content_hash[:24], [column.name for column in columns]
        self.id_columns = list(filter(None, self._joined.id_columns))
        self.overview = DatasetOverview(
            name=options.name,
            format=max(tables, key=lambda table: len(table.columns)).format,
            sample_count=len(self.samples.duplicated),
            column_count=len(columns),
            content_hash=self.content_hash,
        )

    def column_at(self, position: int) -> Column:
        return self._joined.columns[position]

    @cached_property
    def details(self) -> DatasetDetails:
        return describe(self._tables, self._joined)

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

        return pd.DataFrame({column.name: values(column) for column in self._joined.columns})

    def __repr__(self) -> str:
        size = f"{self.overview.sample_count:,} samples and {len(self.names):,} columns"
        lines = [f"A dataset of {size}, read as {self.overview.format}: {examples(self.names)}"]
        return "\n".join([*lines, *(note.message for note in self.details.notes)])
