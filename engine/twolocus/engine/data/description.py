"""Telling the caller what was understood."""

from datetime import datetime
from functools import lru_cache

import numpy as np
import pyarrow.compute as pc
from natsort import natsorted

from twolocus.engine.arrays import Flags, Floats
from twolocus.engine.data.columns import Column
from twolocus.engine.data.joining import ABSENT, Joined
from twolocus.engine.data.labels import NO_CALL, as_texts, missing_labels, read_numbers
from twolocus.engine.data.table import Table
from twolocus.engine.schema import Position, ReplyModel, ResultNote

MOST_LABELS = 100
MOST_IDS = 1000
COLUMNS_ON_PAGE = 1000


class DatasetOverview(ReplyModel):
    name: str | None = None
    labels: dict[str, str] | None = None
    format: str
    """That of the file with the genotypes."""
    sample_count: int
    column_count: int
    content_hash: str


class DatasetSummary(DatasetOverview):
    id: str
    created_at: datetime
    stored_bytes: int
    """What it counts against your quota."""


class FileDescription(ReplyModel):
    name: str
    format: str
    sample_count: int
    id_column: str | None = None
    unmatched_count: int
    unmatched_ids: list[str]
    """Ids in this file that the files of some other column lack; the first 1,000."""


class ColumnDescription(ReplyModel):
    name: str
    missing_count: int
    label_count: int
    labels: list[str] | None = None
    """Present for up to 100 different labels."""
    minimum: float | None = None
    """Present, with the maximum, if every label is a number."""
    maximum: float | None = None
    chromosome: str | None = None
    position: Position | None = None
    centimorgans: float | None = None
    alleles: list[str] | None = None
    """Alleles 1 and 2, where the format fixes them."""


class ColumnPage(ReplyModel):
    columns: list[ColumnDescription]
    """In the dataset's order, which has the two-allele markers of PLINK and VCF files last."""
    next_cursor: str | None = None
    """If there are more, the `cursor` for `GET /v1/datasets/{id}/columns`."""


class DatasetDetails(ColumnPage):
    files: list[FileDescription]
    duplicate_count: int
    duplicate_ids: list[str]
    """Ids that stand more than once in one file; the first 1,000. Analyses take their rows as repeated measurements."""
    notes: list[ResultNote]


class DatasetDescription(DatasetDetails, DatasetSummary):
    """A dataset, as it was understood."""


def describe(tables: list[Table], joined: Joined, first: ColumnPage) -> DatasetDetails:
    samples = joined.samples
    # Batches of the same columns count as one file.
    columns = joined.columns + [column for block in joined.markers for column in block.of_each_source()]
    groups = {(column.source, *column.further_sources): column for column in columns}
    everywhere = ~np.any([samples.absent_from(column) for column in groups.values()], axis=0)
    files = []
    for table, source, id_column in zip(tables, samples.sources, joined.id_columns, strict=True):
        unmatched = np.flatnonzero((source.rows != ABSENT) & ~everywhere & ~samples.duplicated)
        files.append(
            FileDescription(
                name=table.file,
                format=table.format,
                sample_count=table.sample_count,
                id_column=id_column,
                unmatched_count=len(unmatched),
                unmatched_ids=[samples.name(sample) for sample in unmatched[:MOST_IDS]],
            )
        )
    duplicates = list(dict.fromkeys(map(samples.name, np.flatnonzero(samples.duplicated).tolist())))
    notes = [note for table in tables for note in table.notes] + joined.notes
    return DatasetDetails(
        files=files,
        duplicate_count=len(duplicates),
        duplicate_ids=duplicates[:MOST_IDS],
        notes=notes,
        **dict(first),
    )


def describe_column(column: Column, decimal_mark: str | None) -> ColumnDescription:
    read = _read_few_labels if len(column.labels) <= MOST_LABELS else read_labels
    missing, numbers = read(tuple(column.labels), decimal_mark)
    uses = np.bincount(column.codes, minlength=len(column.labels))
    present = np.flatnonzero((uses > 0) & ~missing)
    # A reader may spell two labels alike, but only among a marker's few.
    few = {column.labels[code] for code in present[: 10 * MOST_LABELS].tolist()}
    count = len(few) + len(present[10 * MOST_LABELS :])
    numeric = len(present) and not np.isnan(numbers[present]).any()
    return ColumnDescription(
        name=column.name,
        missing_count=int(uses[missing].sum()),
        label_count=count,
        labels=_in_natural_order(frozenset(few)) if count <= MOST_LABELS else None,
        minimum=numbers[present].min() if numeric else None,
        maximum=numbers[present].max() if numeric else None,
        chromosome=column.chromosome,
        position=column.position,
        centimorgans=column.centimorgans,
        alleles=column.alleles and list(column.alleles),
    )


def read_labels(labels: tuple[str, ...], decimal_mark: str | None) -> tuple[Flags, Floats]:
    texts = as_texts(labels)
    numbers, missing = read_numbers(texts, decimal_mark)[0], np.zeros(len(labels), np.bool_)
    words = texts.filter(np.isnan(numbers))
    no_calls = pc.match_substring_regex(words, f"^({NO_CALL.pattern})$", ignore_case=True)
    missing[np.isnan(numbers)] = missing_labels(words) | np.asarray(no_calls)
    return missing, numbers


# Thousands of markers share a handful of label sets.
_read_few_labels = lru_cache(maxsize=4096)(read_labels)


@lru_cache(maxsize=4096)
def _in_natural_order(labels: frozenset[str]) -> list[str]:
    return natsorted(sorted(labels))
