"""Joining an upload's tables by sample id, never by position."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace

import numpy as np

from twolocus.engine.arrays import Flags, Ints
from twolocus.engine.data.request import UploadOptions
from twolocus.engine.data.table import Column, Table, examples, require_size
from twolocus.engine.errors import InputError
from twolocus.engine.schema import ResultNote

ID_NAMES = [
    *("iid", "sampleid", "id", "sample", "samplename", "individualid", "individual", "subjectid", "subject"),
    *("patientid", "patient", "participantid", "animalid", "animal", "mouseid", "mouse", "ind"),
]
NO_ID = {"NA", "N/A", "#N/A", "NaN", "nan", "null", "NULL", ".", "-", "?"}
ABSENT, UNNUMBERED = 0, -1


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
        return next((f"row {source.rows[sample]}" for source in self.sources if source.rows[sample] > 0), "")


@dataclass(frozen=True)
class Joined:
    samples: Samples
    columns: list[Column]
    id_columns: list[str | None]
    notes: list[ResultNote]


def join(tables: list[Table], options: UploadOptions) -> Joined:
    if len(tables) == 1 and options.ignore_ids:
        id_columns: list[Column | None] = [None]
    else:
        id_columns = [_id_column(table, tables, options.id_column) for table in tables]
    if options.id_column and not any(c and _plain(c.name) == _plain(options.id_column) for c in id_columns):
        raise InputError(f"No file has the id_column {options.id_column!r}.", "/id_column")
    ids, duplicated, positions = (
        None,
        np.zeros(tables[0].sample_count, np.bool_),
        [np.arange(tables[0].sample_count)],
    )
    if found := [column for column in id_columns if column]:
        ids, duplicated, positions = _match(tables, _ids(tables, found))
        if not options.id_column:
            _refuse_rival_ids(tables, found, positions)
    count = len(duplicated)
    require_size("The joined dataset", count, sum(len(table.columns) for table in tables) - 6 * len(tables))

    sources, columns = [], []
    for index, (table, position) in enumerate(zip(tables, positions, strict=True)):
        rows = np.full(count, ABSENT)
        rows[position] = UNNUMBERED if table.rows is None else table.rows
        sources.append(SourceFile(table.file, rows, table.decimal_mark))
        in_place = np.array_equal(position, np.arange(count))
        columns += [
            replace(c if in_place else _placed(c, position, count), source=index) for c in table.columns
        ]
    columns, notes = _with_distinct_names(columns, sources)
    return Joined(
        Samples(sources, ids, duplicated), columns, [c.name if c else None for c in id_columns], notes
    )


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _id_column(table: Table, tables: list[Table], wanted: str | None) -> Column | None:
    by_name = {_plain(column.name): column for column in reversed(table.columns)}
    shared = set(by_name).intersection(
        *({_plain(column.name) for column in other.columns} for other in tables)
    )
    for name in (table.id_column, wanted, *sorted(ID_NAMES, key=lambda name: name not in shared)):
        if name and _plain(name) in by_name:
            return by_name[_plain(name)]
    if len(tables) == 1:
        return None
    # A join on a column that only counts the rows would be a join by position.
    unique = [
        by_name[name] for name in shared if _is_unique(by_name[name]) and not _counts_rows(by_name[name])
    ]
    if len(unique) != 1:
        message = "Files join by sample id, and no column here is clearly that. Name it with id_column."
        raise InputError(
            f"{message} The columns are {examples(c.name for c in table.columns)}.", file=table.file
        )
    return unique[0]


def _is_unique(column: Column) -> bool:
    return len(column.labels) == len(column.codes) > 1 and not column.genotypes


def _counts_rows(column: Column) -> bool:
    return all(map(str.isdecimal, column.labels)) and bool(
        np.all(np.diff(list(map(int, column.texts()))) == 1)
    )


def _refuse_rival_ids(tables: list[Table], id_columns: list[Column], positions: list[Ints]) -> None:
    """Another column that names the same samples in two files must pair them in the same way."""
    seen: dict[str, dict[str, int]] = {}
    for table, id_column, position in zip(tables, id_columns, positions, strict=True):
        names = Counter(
            _plain(column.name) for other in tables if other is not table for column in other.columns
        )
        for column in table.columns:
            if (
                column is id_column
                or table.id_column
                or not names[_plain(column.name)]
                or not _is_unique(column)
            ):
                continue
            mine = dict(zip(column.texts(), position.tolist(), strict=True))
            theirs = seen.setdefault(_plain(column.name), mine)
            common = mine.keys() & theirs.keys()
            if 2 * len(common) > len(mine) and any(mine[label] != theirs[label] for label in common):
                message = f"{id_column.name} and {column.name} pair the files' samples differently. Choose with id_column."
                raise InputError(message, file=table.file, column=column.name)


def _ids(tables: list[Table], id_columns: list[Column]) -> list[list[str]]:
    """PLINK's individual ids need only be unique within a family."""
    ids = [column.blanking(NO_ID.__contains__).texts() for column in id_columns]
    if all(table.columns[0].name.upper() == "FID" for table in tables) and any(
        len(set(i)) < len(i) for i in ids
    ):
        families = [table.columns[0].texts() for table in tables]
        return [list(map(" ".join, zip(*pair, strict=True))) for pair in zip(families, ids, strict=True)]
    return ids


def _keys(ids: list[list[str]]) -> list[list[str]]:
    """Spreadsheets change case and drop leading zeros; forgive that unless it would merge two ids of a file."""
    if len(ids) == 1:
        return ids
    loose = [[i.lstrip("0") or "0" if i.isdecimal() else i.casefold() for i in of_table] for of_table in ids]
    return loose if all(len(set(a)) == len(set(b)) for a, b in zip(ids, loose, strict=True)) else ids


def _match(tables: list[Table], ids: list[list[str]]) -> tuple[list[str], Flags, list[Ints]]:
    """Every id of any file is a sample. A blank id matches nothing, nor does a second use of one."""
    keys = _keys(ids)
    repeated = {key for of_table in keys for key, uses in Counter(of_table).items() if uses > 1 and key}
    position_of: dict[str, int] = {}
    joined_ids: list[str] = []
    duplicated: list[bool] = []
    positions: list[Ints] = []
    for table, its_ids, its_keys in zip(tables, ids, keys, strict=True):
        if positions and position_of.keys().isdisjoint(its_keys):
            message = f"None of its ids ({examples(its_ids, 3)}) is among those of {tables[0].file} ({examples(ids[0], 3)})."
            raise InputError(message, file=table.file)
        position, used = [], set()
        for sample_id, key in zip(its_ids, its_keys, strict=True):
            place = (
                position_of.setdefault(key, len(joined_ids)) if key and key not in used else len(joined_ids)
            )
            if place == len(joined_ids):
                joined_ids.append(sample_id)
                duplicated.append(key in repeated)
            if key in repeated:
                used.add(key)
            position.append(place)
        positions.append(np.array(position))
    return joined_ids, np.array(duplicated), positions


def _placed(column: Column, position: Ints, count: int) -> Column:
    codes = np.full(count, len(column.labels), np.min_scalar_type(len(column.labels)))
    codes[position] = column.codes
    return replace(column, labels=[*column.labels, ""], codes=codes)


def _with_distinct_names(
    columns: list[Column], sources: list[SourceFile]
) -> tuple[list[Column], list[ResultNote]]:
    """Columns with one name become one if they agree, and are otherwise renamed so that none is picked unawares."""
    by_name = defaultdict(list)
    for column in columns:
        by_name[column.name].append(column)
    distinct, renamed = [], []
    for name, namesakes in by_name.items():
        if len(namesakes) == 1:
            distinct += namesakes
            continue
        if merged := _merged(namesakes):
            distinct.append(merged)
            continue
        for number, column in enumerate(namesakes, 1):
            distinct.append(replace(column, name=f"{name} ({number})"))
            renamed.append(f"{distinct[-1].name} in {sources[column.source].file}")
    message = f"Different columns have one name, and are now {examples(renamed, 20)}."
    return distinct, [ResultNote("renamed_columns", message)] if renamed else []


def _merged(namesakes: list[Column]) -> Column | None:
    """None if two of them give one sample different values."""
    merged, *others = [column for column in namesakes if any(column.labels)] or namesakes[:1]
    for other in others:
        mine, theirs = (np.array(column.labels, dtype=object)[column.codes] for column in (merged, other))
        if merged.genotypes != other.genotypes or np.any((mine != theirs) & (mine != "") & (theirs != "")):
            return None
        filled = Column.of(merged.name, np.where(mine == "", theirs, mine))
        merged = replace(merged, labels=filled.labels, codes=filled.codes)
    return merged
