"""Joining an upload's tables by sample id, never by position."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from twolocus.engine.arrays import Flags, Ints
from twolocus.engine.data.blocks import MarkerBlock
from twolocus.engine.data.columns import Column
from twolocus.engine.data.ids import (
    BLANK,
    have_same_columns,
    id_columns_of,
    keys_of,
    loose,
    refuse_rival_ids,
    sample_ids,
)
from twolocus.engine.data.merging import with_distinct_names
from twolocus.engine.data.request import UploadOptions
from twolocus.engine.data.table import Table, examples, plain, require_calls, require_size
from twolocus.engine.errors import InputError
from twolocus.engine.schema import ResultNote

ABSENT, UNNUMBERED = 0, -1
FAMILY_NAMES = {"fid", "iid", "pat", "mat", "sex", "phenotype"}


@dataclass(frozen=True)
class SourceFile:
    file: str
    rows: Ints
    """Each sample's row in this file, or ABSENT, or UNNUMBERED where samples are not rows."""
    decimal_mark: str | None = None


@dataclass(frozen=True)
class Samples:
    sources: list[SourceFile]
    ids: list[str] | None
    duplicated: Flags
    """Samples whose id stands more than once in one file."""

    def name(self, sample: int) -> str:
        if self.ids and self.ids[sample]:
            return self.ids[sample]
        source = next((source for source in self.sources if source.rows[sample] > 0), None)
        stacked = self.ids is None and len(self.sources) > 1
        return f"{source.file}, " * stacked + f"row {source.rows[sample]}" if source else ""

    def persons(self) -> Ints | None:
        """Samples with one id share a number, that of the first. None if no id repeats."""
        if not self.ids or not self.duplicated.any():
            return None
        numbers, first = np.arange(len(self.ids)), dict[str, int]()
        spelt = loose if len(self.sources) > 1 else str
        repeated = np.flatnonzero(self.duplicated).tolist()
        numbers[repeated] = [first.setdefault(spelt(self.ids[sample]), sample) for sample in repeated]
        return numbers

    def sources_of(self, column: Column) -> list[SourceFile]:
        return [self.sources[index] for index in (column.source, *column.further_sources)]

    def absent_from(self, column: Column) -> Flags:
        return np.asarray(np.all([source.rows == ABSENT for source in self.sources_of(column)], axis=0))


@dataclass(frozen=True)
class Repeats:
    """The rows of persons who were measured more than once."""

    persons: Ints
    unpairable: Flags

    @classmethod
    def of(cls, samples: Samples, persons: Ints) -> "Repeats":
        repeating = sum(np.bincount(persons, source.rows != ABSENT) > 1 for source in samples.sources)
        return cls(persons, np.asarray(repeating)[persons] > 1)

    def rows_for(self, absent: Flags) -> Ints:
        """For a sample that some file lacks, its person's first; for the others, themselves."""
        return np.where(absent, self.persons, np.arange(len(absent)))


@dataclass(frozen=True)
class Joined:
    samples: Samples
    columns: list[Column]
    markers: list[MarkerBlock]
    id_columns: list[str | None]
    notes: list[ResultNote]


def join(tables: list[Table], options: UploadOptions) -> Joined:
    stacked = options.ignore_ids and have_same_columns(tables)
    id_columns = [None for _ in tables] if stacked else id_columns_of(tables, options.id_column)
    if options.id_column and not any(c and plain(c.name) == plain(options.id_column) for c in id_columns):
        raise InputError(f"No file has the id_column {options.id_column!r}.", "/id_column")
    if found := [column for column in id_columns if column]:
        ids, duplicated, positions = _match(tables, sample_ids(tables, found))
        if not options.id_column:
            refuse_rival_ids(tables, found, positions)
    else:
        ends = np.cumsum([table.sample_count for table in tables])
        ids, duplicated, positions = (
            None,
            np.zeros(ends[-1], np.bool_),
            np.split(np.arange(ends[-1]), ends[:-1]),
        )
        tables = _as_parts(tables)
    count = len(duplicated)
    width = len({column.name for table in tables for column in table.columns})
    require_size("The joined dataset", count, width - len(FAMILY_NAMES))
    markers = set[str]().union(*(block.variants.names for table in tables for block in table.markers))
    require_calls("The joined dataset", count, len(markers))

    sources = []
    for table, position in zip(tables, positions, strict=True):
        rows = np.full(count, ABSENT)
        rows[position] = UNNUMBERED if table.rows is None else table.rows
        sources.append(SourceFile(table.file, rows, table.decimal_mark))
    columns, blocks, notes = with_distinct_names(tables, positions, count)
    named = [column.name if column else None for column in id_columns]
    return Joined(Samples(sources, ids, duplicated), columns, blocks, named, notes)


def _as_parts(tables: list[Table]) -> list[Table]:
    """Under one spelling of their column names, and with a column that names each one's file."""
    if len(tables) == 1:
        return tables
    spelling = {plain(column.name): column.name for column in tables[0].columns}
    name = "source file" if "file" in spelling else "file"
    distinct = len({table.file for table in tables}) == len(tables)
    parts = []
    for number, table in enumerate(tables, 1):
        own = {column.name for column in tables[0].columns}
        columns = [c if c.name in own else replace(c, name=spelling[plain(c.name)]) for c in table.columns]
        label = table.file if distinct else f"{table.file} ({number})"
        parts.append(
            replace(table, columns=[*columns, Column(name, [label], np.zeros(table.sample_count, np.uint8))])
        )
    return parts


def _match(tables: list[Table], ids: list[Column]) -> tuple[list[str], Flags, list[Ints]]:
    """Every id of any file is a sample. A blank id matches nothing, nor does a second use of one."""
    keys = keys_of(ids)
    _require_connected(tables, ids, keys)
    # The last place of each array serves BLANK.
    size = 2 + max(int(of_table.max()) for of_table in keys)
    place_of, repeated = np.full(size, -1), np.zeros(size, np.bool_)
    positions, names, of_samples, count = [], [], [], 0
    for column, of_table in zip(ids, keys, strict=True):
        first_row = np.empty(size, np.int64)
        first_row[of_table[::-1]] = np.arange(len(of_table))[::-1]
        matchable = (first_row[of_table] == np.arange(len(of_table))) & (of_table != BLANK)
        repeated[of_table[~matchable]] = True
        position = np.where(matchable, place_of[of_table], -1)
        new = position < 0
        position[new] = count + np.arange(new.sum())
        place_of[of_table[matchable]] = position[matchable]
        count += int(new.sum())
        positions.append(position)
        of_samples.append(of_table[new])
        names += replace(
            column,
            labels=[*column.labels, ""],
            codes=np.where(of_table == BLANK, -1, column.codes.astype(np.int64))[new],
        ).texts()
    repeated[BLANK] = False
    return names, repeated[np.concatenate(of_samples)], positions


def _require_connected(tables: list[Table], ids: list[Column], keys: list[Ints]) -> None:
    """Files belong together if they share samples, or are batches of the same columns."""

    @cache
    def names(index: int) -> set[str]:
        return set(map(plain, tables[index].names)) - FAMILY_NAMES - {plain(ids[index].name)}

    def are_batches(one: int, other: int) -> bool:
        return 2 * len(names(one) & names(other)) > min(len(names(one)), len(names(other)))

    reached, waiting = [0], set(range(1, len(tables)))
    for one in reached:
        for other in sorted(waiting):
            if np.isin(keys[other][keys[other] != BLANK], keys[one]).any() or are_batches(one, other):
                reached.append(other)
                waiting.remove(other)
    if waiting:
        stray = min(waiting)
        own, first = (examples(ids[index].texts(), 3) for index in (stray, 0))
        by_family = " PLINK names a sample by its FID and IID together." * ids[0].name.startswith("FID and ")
        message = f"None of its ids ({own}) is among those of {tables[0].file} ({first}).{by_family}"
        raise InputError(message, file=tables[stray].file)
