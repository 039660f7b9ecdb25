"""Tables with a row for each sample and marker, as GenomeStudio, KASP and TaqMan software export them."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa

from twolocus.engine.arrays import Ints
from twolocus.engine.data.alleles import split_alleles
from twolocus.engine.data.calls import is_no_call
from twolocus.engine.data.codings import STATUS
from twolocus.engine.data.columns import Codes, Column
from twolocus.engine.data.formats.grid import Grid
from twolocus.engine.data.formats.marker_rows import CHROMOSOME_NAMES, MARKER_NAMES, POSITION_NAMES
from twolocus.engine.data.ids import ID_NAMES, NO_ID
from twolocus.engine.data.labels import comparable, missing_labels
from twolocus.engine.data.pairing import paired
from twolocus.engine.data.request import UploadOptions
from twolocus.engine.data.table import Table, note_on, plain, require_size

OF_INSTRUMENTS = ["snpname", "snpid", "snpassayname", "assayname", "assayid", "assay"]
CALL_NAMES = ["genotype", "diplotype", "gt", "gtype", "genotypecall", "call", "result"]
STRANDS = ["top", "plus", "forward", "ab", "design", ""]
CONTROL_WELL = re.compile(r"ntc|blank|empty|water|h2o|(neg(ative)?|no template) ?control", re.IGNORECASE)
SECTION = r"^\[.+\]$"
OF_CALLS = r"(?i)^(\[(data|results)\]|data)$"


def data_section(grid: Grid) -> tuple[Grid, int] | None:
    """An instrument's file up to the end of its section of calls, and the row of that section's header."""
    lone = np.flatnonzero(~grid.cells[:, 1:3].any(axis=1))
    titles = replace(grid, cells=grid.cells[lone, :1])
    starts = lone[titles.first_cells_match(OF_CALLS)]
    if not len(starts) or not 0 < starts[-1] < len(grid.cells) - 1 or grid.cells.shape[1] < 3:
        return None
    ends = [row for row in lone[titles.first_cells_match(SECTION)] if row > starts[-1]]
    widths = np.count_nonzero(grid.cells[starts[-1] + 1 :][:10], axis=1)
    header = starts[-1] + 1 + np.argmax(widths >= min(3, widths.max()))
    return grid.rows(slice(min(ends, default=None))), int(grid.row_numbers[header])


def pivoted(table: Table, options: UploadOptions) -> Table | None:
    """With a row for each sample. Other columns stay if each sample has one value in them."""
    by_name = {plain(column.name): column for column in reversed(table.columns)}

    def find(*names: str) -> Column | None:
        return next((by_name[name] for name in names if name in by_name and any(by_name[name].labels)), None)

    ids, markers = (
        find(plain(options.id_column or ""), *ID_NAMES),
        find(*OF_INSTRUMENTS, *MARKER_NAMES, "gene"),
    )
    halves = [(find(f"allele1{strand}"), find(f"allele2{strand}")) for strand in STRANDS]
    # Call or Result may also say how sure a genotype is.
    named = [column for name in CALL_NAMES if (column := find(name))]
    call = next(filter(_holds_pairs, named), None)
    call = call or next((paired("", one, two) for one, two in halves if one and two), None)
    call = call or next((column for column in named if plain(column.name) != "result"), None)
    if not (ids and markers and call) or options.ignore_ids:
        return None
    real = ~np.array([i in NO_ID or bool(CONTROL_WELL.fullmatch(i)) for i in ids.labels])[ids.codes]
    rows = np.flatnonzero(real & ~missing_labels(markers.labels)[markers.codes])
    (sample_of, first_rows), (marker_of, marker_rows) = (
        _numbered(ids.codes[rows]),
        _numbered(markers.codes[rows]),
    )
    several = len(np.unique(sample_of * len(marker_rows) + marker_of)) > len(first_rows)
    if not len(rows) or not (several or plain(markers.name) in OF_INSTRUMENTS[:3]):
        return None
    require_size(table.file, len(first_rows), len(marker_rows))

    labels, cells, conflicts = _calls_by_sample(call, rows, sample_of, marker_of)
    grid = Grid(table.file, pa.array(labels), cells, first_rows, first_rows)
    names = markers.at(rows[marker_rows]).texts()
    chromosomes, positions = (
        found.at(rows[marker_rows]).texts() if found else [""] * len(names)
        for found in (find(*CHROMOSOME_NAMES), find(*POSITION_NAMES))
    )
    columns = [
        replace(grid.column(n, name), chromosome=chromosomes[n] or None).placed(positions[n])
        for n, name in enumerate(names)
    ]
    of_calls = re.compile(
        rf"allele[12].*|{'|'.join([plain(markers.name), plain(call.name), *CHROMOSOME_NAMES, *POSITION_NAMES])}"
    )
    others = [column for column in table.columns if not of_calls.fullmatch(plain(column.name))]
    kept = [each for column in others if (each := _of_samples(column, rows, sample_of))]
    left_out = sorted({column.name for column in others} - {column.name for column in kept})
    notes = note_on(table.file, "unused_columns", "columns that vary within a sample are left out", left_out)
    doubtful = [f"{ids.labels[ids.codes[row]]} at {markers.labels[markers.codes[row]]}" for row in conflicts]
    notes += note_on(table.file, "conflicting_calls", "repeated calls that disagree are ambiguous", doubtful)
    controls = ids.at(np.flatnonzero(~real)).texts()
    notes += note_on(
        table.file, "skipped_rows", "rows of control wells or without an id are skipped", controls
    )
    return replace(
        table,
        format="call_list",
        columns=kept + columns,
        rows=None,
        id_column=ids.name,
        notes=table.notes + notes,
    )


def _holds_pairs(column: Column) -> bool:
    return sum(bool(split_alleles(label)) for label in column.labels[:1000]) > 1


def _numbered(codes: Codes) -> tuple[Ints, Ints]:
    """Each entry's number among the distinct ones, and the first entry of each."""
    _, first, numbers = np.unique(codes, return_index=True, return_inverse=True)
    return numbers, first


def _calls_by_sample(
    call: Column, rows: Codes, sample_of: Codes, marker_of: Codes
) -> tuple[list[str], Codes, list[int]]:
    """Labels, their codes by sample and marker, and a row of each conflict. A call outweighs a no-call."""
    meanings = {"": 0}
    missing = missing_labels(call.labels)
    for_label = [
        ""
        if absent or is_no_call(x) or STATUS.fullmatch(x) or x == "-/-"
        else str(sorted(split_alleles(x) or [comparable(x)]))
        for x, absent in zip(call.labels, missing, strict=True)
    ]
    meaning = np.array([meanings.setdefault(each, len(meanings)) for each in for_label])[call.codes[rows]]
    labels = ["", *call.labels, "(calls disagree?)"]
    shape = (int(sample_of.max()) + 1, int(marker_of.max()) + 1)
    cells, meant = (
        np.zeros(shape, np.min_scalar_type(len(labels)), order="F"),
        np.zeros(shape, np.min_scalar_type(len(meanings))),
    )
    for chosen in (meaning == 0, meaning > 0):
        cells[sample_of[chosen], marker_of[chosen]] = 1 + call.codes[rows[chosen]].astype(np.int64)
        meant[sample_of[chosen], marker_of[chosen]] = meaning[chosen]
    conflicts = (meaning > 0) & (meaning != meant[sample_of, marker_of])
    cells[sample_of[conflicts], marker_of[conflicts]] = len(labels) - 1
    return labels, cells, rows[conflicts].tolist()


def _of_samples(column: Column, rows: Codes, sample_of: Codes) -> Column | None:
    """None if one sample has two values. A value may stand in just one of its sample's rows."""
    filled = np.array(list(map(bool, column.labels)))[column.codes[rows]]
    row_of = np.full(int(sample_of.max()) + 1, -1)
    row_of[sample_of[filled]] = rows[filled]
    same = column.codes[row_of[sample_of[filled]]] == column.codes[rows[filled]]
    return Column.of(column.name, column.at(row_of).texts()) if same.all() else None
