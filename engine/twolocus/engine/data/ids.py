"""Finding each table's sample ids, and spelling them so that one sample has one key in every file."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from twolocus.engine.arrays import Ints
from twolocus.engine.data.columns import Column
from twolocus.engine.data.labels import as_texts
from twolocus.engine.data.table import Table, examples, plain
from twolocus.engine.errors import InputError

ID_NAMES = [
    *("iid", "sampleid", "id", "sample", "samplename", "individualid", "individual", "subjectid", "subject"),
    *("patientid", "patient", "participantid", "animalid", "animal", "mouseid", "mouse", "ind"),
]
NO_ID = {"", "NA", "N/A", "#N/A", "NaN", "nan", "null", "NULL", ".", "-", "?"}
BLANK = -1


def id_columns_of(tables: list[Table], wanted: str | None) -> list[Column | None]:
    """None for all, if the tables are parts of one table that has no ids."""
    named = [_by_name(table, tables, wanted) for table in tables]
    if len(tables) == 1 or all(named) or (not any(named) and _are_parts(tables)):
        return named
    known = {key for column in named if column for key in map(loose, column.labels)}
    known |= {key[place + 1 :] for key in known for place, sign in enumerate(key) if sign == "_"}
    return [column or _by_content(table, tables, known) for table, column in zip(tables, named, strict=True)]


def have_same_columns(tables: list[Table]) -> bool:
    return len({frozenset(map(plain, table.names)) for table in tables}) == 1


def _shared_names(tables: list[Table]) -> set[str]:
    return set.intersection(*({plain(column.name) for column in table.columns} for table in tables))


def _by_name(table: Table, tables: list[Table], wanted: str | None) -> Column | None:
    by_name = {plain(column.name): column for column in reversed(table.columns)}
    shared = _shared_names(tables) if len(tables) > 1 else set()
    names = (table.id_column, wanted, *sorted(ID_NAMES, key=lambda name: name not in shared))
    return next((by_name[plain(name)] for name in names if name and plain(name) in by_name), None)


def _are_parts(tables: list[Table]) -> bool:
    """They have the same columns, and none of these names the same samples in two of them."""
    uses = Counter(
        (plain(column.name), label)
        for table in tables
        for column in table.columns
        if _is_unique(column)
        and not _counts_rows(column)
        and not any("." in label for label in column.labels)
        for label in column.labels
    )
    return have_same_columns(tables) and 4 * sum(count > 1 for count in uses.values()) <= len(uses)


def _by_content(table: Table, tables: list[Table], known: set[str]) -> Column:
    """A join on a column that only counts the rows would be a join by position."""
    unique = [column for column in table.columns if _is_unique(column) and not _counts_rows(column)]
    shared = _shared_names(tables)
    found = [column for column in unique if plain(column.name) in shared] or [
        column
        for column in unique
        if (column is table.columns[0] or not all(map(str.isdecimal, column.labels)))
        and 2 * len(known.intersection(map(loose, column.labels))) > min(len(column.labels), len(known))
    ]
    if len(found) != 1:
        message = "Files join by sample id, and no column here is clearly that. Name it with id_column."
        raise InputError(
            f"{message} The columns are {examples(c.name for c in table.columns)}.", file=table.file
        )
    return found[0]


def _is_unique(column: Column) -> bool:
    return len(column.labels) == len(column.codes) > 1 and not column.genotypes


def _counts_rows(column: Column) -> bool:
    return all(map(str.isdecimal, column.labels)) and bool(
        np.all(np.diff(list(map(int, column.texts()))) == 1)
    )


def refuse_rival_ids(tables: list[Table], id_columns: list[Column], positions: list[Ints]) -> None:
    """Another column that names the same samples in two files must pair them in the same way."""
    seen: dict[str, dict[str, int]] = {}
    for table, id_column, position in zip(tables, id_columns, positions, strict=True):
        names = Counter(
            plain(column.name) for other in tables if other is not table for column in other.columns
        )
        for column in table.columns:
            if (
                column is id_column
                or table.id_column
                or not names[plain(column.name)]
                or not _is_unique(column)
            ):
                continue
            mine = dict(zip(column.texts(), position.tolist(), strict=True))
            theirs = seen.setdefault(plain(column.name), mine)
            common = mine.keys() & theirs.keys()
            if 2 * len(common) > len(mine) and any(mine[label] != theirs[label] for label in common):
                message = f"{id_column.name} and {column.name} pair the files' samples differently. Choose with id_column."
                raise InputError(message, file=table.file, column=column.name)


def sample_ids(tables: list[Table], id_columns: list[Column]) -> list[Column]:
    """PLINK names a sample by its family and its own id together, so one id may be several samples."""
    if len(tables) == 1 and (_families(tables[0]) is None or _is_unique(id_columns[0])):
        return id_columns
    ids, families = [column.texts() for column in id_columns], list(map(_families, tables))
    for index, table in enumerate(tables):
        if table.format in ("vcf", "bcf", "plink_traw"):
            others = {loose(each) for other in ids if other is not ids[index] for each in other}
            ids[index], families[index] = _parted(ids[index], others) or (ids[index], None)
    members = [
        set(zip(map(loose, f or ()), map(loose, i), strict=False)) for f, i in zip(families, ids, strict=True)
    ]
    families_of = defaultdict(set)
    for index, own in enumerate(members):
        # A file converted from another format has 0, or the id again, in place of a family.
        unshared = all(own.isdisjoint(other) for other in members if other is not own)
        if {family for family, _ in own} <= {"0", ""} or (families[index] == ids[index] and unshared):
            families[index] = None
        for family, individual in own if families[index] else ():
            families_of[individual].add(family)
    if not (contested := {each for each, found in families_of.items() if len(found) > 1}):
        return [Column.of(c.name, i) for c, i in zip(id_columns, ids, strict=True)]
    contested = (set(families_of) if all(families) else contested) - NO_ID
    return [
        Column.of(
            f"FID and {column.name}",
            (f"{f} {i}" if loose(i) in contested else i for f, i in zip(its_families, its_ids, strict=True))
            if its_families
            else its_ids,
        )
        for column, its_families, its_ids in zip(id_columns, families, ids, strict=True)
    ]


def _families(table: Table) -> list[str] | None:
    return table.columns[0].texts() if table.columns[0].name.upper() == "FID" else None


def _parted(ids: list[str], known: set[str]) -> tuple[list[str], list[str]] | None:
    """PLINK exports a sample as FID_IID. Gives the ids and the families, if only so do they match other files."""
    if not known.isdisjoint(map(loose, ids)):
        return None
    ends = [next((n for n, c in enumerate(i) if c == "_" and loose(i[n + 1 :]) in known), -1) for i in ids]
    if max(ends) < 0:
        return None
    return [i[end + 1 :] for i, end in zip(ids, ends, strict=True)], [
        i[: max(end, 0)] for i, end in zip(ids, ends, strict=True)
    ]


def loose(sample_id: str) -> str:
    return sample_id.lstrip("0") or "0" if sample_id.isdecimal() else sample_id.casefold()


def keys_of(ids: list[Column]) -> list[Ints]:
    """A number for each row, equal for one sample, or BLANK.

    Spreadsheets change case and drop leading zeros; that is forgiven unless it would merge two ids of a file.
    """
    exact = [column.labels for column in ids]
    of_labels = [np.arange(len(exact[0]))]
    if len(ids) > 1:
        loosened = [list(map(loose, labels)) for labels in exact]
        forgiven = all(len(set(a)) == len(set(b)) for a, b in zip(exact, loosened, strict=True))
        encoded: Any = pa.chunked_array(loosened if forgiven else exact, pa.string()).dictionary_encode()
        of_labels = [chunk.indices.to_numpy() for chunk in encoded.chunks]
    return [
        np.where(pc.is_in(as_texts(column.labels), pa.array(NO_ID)), BLANK, keys)[column.codes]
        for column, keys in zip(ids, of_labels, strict=True)
    ]
