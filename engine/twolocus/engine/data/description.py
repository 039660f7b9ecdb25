"""Telling the caller what was understood."""

from datetime import datetime
from functools import lru_cache

import numpy as np
from natsort import natsorted

from twolocus.engine.arrays import Flags, Floats
from twolocus.engine.data.joining import ABSENT, Joined
from twolocus.engine.data.labels import NO_CALL, missing_labels, read_numbers
from twolocus.engine.data.table import Column, Table
from twolocus.engine.schema import ReplyModel, ResultNote

MOST_LABELS = 100
MOST_IDS = 1000


class DatasetOverview(ReplyModel):
    name: str | None = None
    format: str
    """That of the file with the genotypes."""
    sample_count: int
    column_count: int
    content_hash: str


class DatasetSummary(DatasetOverview):
    id: str
    created_at: datetime


class FileDescription(ReplyModel):
    name: str
    format: str
    sample_count: int
    id_column: str | None = None
    unmatched_count: int
    unmatched_ids: list[str]
    """Ids in this file that some other file lacks; the first 1,000."""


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
    alleles: list[str] | None = None
    """Alleles 1 and 2, where the format fixes them."""


class DatasetDetails(ReplyModel):
    files: list[FileDescription]
    duplicate_count: int
    duplicate_ids: list[str]
    """Ids that stand more than once in one file; the first 1,000. Analyses exclude these samples."""
    notes: list[ResultNote]
    columns: list[ColumnDescription]


class DatasetDescription(DatasetDetails, DatasetSummary):
    """A dataset, as it was understood."""


def describe(tables: list[Table], joined: Joined) -> DatasetDetails:
    samples = joined.samples
    everywhere = np.all([source.rows != ABSENT for source in samples.sources], axis=0)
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
        columns=[_describe_column(c, samples.sources[c.source].decimal_mark) for c in joined.columns],
    )


def _describe_column(column: Column, decimal_mark: str | None) -> ColumnDescription:
    read = _read_few_labels if len(column.labels) <= MOST_LABELS else read_labels
    missing, numbers = read(tuple(column.labels), decimal_mark)
    uses = np.bincount(column.codes, minlength=len(column.labels))
    present = np.flatnonzero((uses > 0) & ~missing)
    labels = {column.labels[code] for code in present.tolist()}
    numeric = len(present) and not np.isnan(numbers[present]).any()
    return ColumnDescription(
        name=column.name,
        missing_count=int(uses[missing].sum()),
        label_count=len(labels),
        labels=_in_natural_order(frozenset(labels)) if len(labels) <= MOST_LABELS else None,
        minimum=numbers[present].min() if numeric else None,
        maximum=numbers[present].max() if numeric else None,
        chromosome=column.chromosome,
        alleles=column.alleles and list(column.alleles),
    )


def read_labels(labels: tuple[str, ...], decimal_mark: str | None) -> tuple[Flags, Floats]:
    numbers, _ = read_numbers(labels, decimal_mark)
    missing = missing_labels(labels)
    for code in np.flatnonzero(np.isnan(numbers)).tolist():
        missing[code] |= bool(NO_CALL.fullmatch(labels[code]))
    return missing, numbers


# Thousands of markers share a handful of label sets.
_read_few_labels = lru_cache(maxsize=4096)(read_labels)


@lru_cache(maxsize=4096)
def _in_natural_order(labels: frozenset[str]) -> list[str]:
    return natsorted(sorted(labels))
