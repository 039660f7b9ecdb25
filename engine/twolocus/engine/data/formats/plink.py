"""PLINK's sets of files: .bed, .pgen and .ped, each with its variants and samples."""

import sys
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import replace
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from pgenlib import PgenReader

from twolocus.engine.bitsets import UNCALLED
from twolocus.engine.data.blocks import Variant
from twolocus.engine.data.columns import Column, map_numbers
from twolocus.engine.data.formats.archives import starts_with
from twolocus.engine.data.formats.delimited import SPACES, read_grid
from twolocus.engine.data.formats.grid import PADDING, Grid
from twolocus.engine.data.formats.keeping import Keeping
from twolocus.engine.data.formats.layout import TableLayout
from twolocus.engine.data.formats.markers import MarkerTable, called_column, marker_name, passes
from twolocus.engine.data.formats.plink_tables import FAMILY_COLUMNS, as_samples, require_width
from twolocus.engine.data.formats.text import read_lines
from twolocus.engine.data.pairing import paired
from twolocus.engine.data.table import Table, UploadedFile, note_on, require_calls
from twolocus.engine.errors import InputError

COMPANIONS: dict[str, list[tuple[str, ...]]] = {
    ".bed": [(".bim",), (".fam",)],
    ".pgen": [(".pvar", ".bim"), (".psam", ".fam")],
    ".ped": [(".map",)],
}
BED_MAGIC = b"\x6c\x1b\x01"
FIELDS = {6: "CHROM ID CM POS ALT REF", 5: "CHROM ID POS ALT REF", 4: "CHROM ID CM POS", 3: "CHROM ID POS"}
"""Those of a .bim or a .map file, by how many it has."""
WANTED = "CHROM", "ID", "POS", "CM", "REF", "ALT", "FILTER"


class Listed(NamedTuple):
    """A variant that is kept."""

    number: int
    """In its file, from 0."""
    variant: Variant
    further: list[str]
    """Its alleles after the second."""
    blanked: bool


def read_set(
    main: UploadedFile,
    variant_file: UploadedFile,
    sample_file: UploadedFile | None = None,
    *,
    keep_failed: bool,
    keeping: Keeping,
) -> Table:
    listed, allele_counts, excluded = list[Listed](), array("I"), list[str]()
    for number, (chromosome, identifier, position, genetic, first, others, filters) in enumerate(
        _variant_fields(variant_file)
    ):
        second, *further = others.split(",") if variant_file.suffix == ".pvar" else [others]
        allele_counts.append(2 + len(further))
        name, place = marker_name(identifier, chromosome, position), map_numbers(position, genetic)
        if position.startswith("-"):  # PLINK leaves these out.
            excluded.append(name)
        elif keeping.wants(name, chromosome, place[0]):
            variant = Variant(name, sys.intern(chromosome), *place, first, second)
            listed.append(Listed(number, variant, further, not (keep_failed or passes(filters))))
            require_calls(variant_file.name, 1, len(listed) + len(excluded))
    # PLINK writes 0 throughout where it has no genetic map.
    if not any(each.variant.centimorgans for each in listed):
        for index, each in enumerate(listed):
            listed[index] = each._replace(variant=each.variant._replace(centimorgans=None))
    if sample_file:
        table = _with_binary_markers(
            replace(_read_samples(sample_file), file=main.name), main, listed, allele_counts
        )
    else:
        count = len(allele_counts)
        grid = _fields(read_grid(main, SPACES, cells_per_value=2)[0], 6 + 2 * count, 6 + count)
        table = _family_table(grid)
        table.columns.extend(_ped_markers(grid, listed, apart=grid.widths[0] == 6 + 2 * count))
    notes = note_on(
        variant_file.name, "excluded_markers", "markers with a negative position are left out", excluded
    )
    notes += note_on(
        variant_file.name,
        "dropped_calls",
        "without keep_failed_calls, markers that fail FILTER have no calls",
        [each.variant.name for each in listed if each.blanked],
    )
    return replace(table, file=main.name, format=f"plink_{main.suffix[1:]}", notes=notes)


def _with_binary_markers(
    table: Table, file: UploadedFile, listed: list[Listed], allele_counts: Sequence[int]
) -> Table:
    samples, count, markers = table.sample_count, len(allele_counts), MarkerTable(table)
    require_calls(file.name, samples, len(listed))
    kind = "variant-major .bed" if file.suffix == ".bed" else ".pgen"
    mismatch = InputError(
        f"This is not a {kind} file of {samples} samples and {count} variants, as its set says.",
        file=file.name,
    )
    size = 3 + count * -(-samples // 4)
    if file.suffix == ".bed" and not (starts_with(file, BED_MAGIC) and file.path.stat().st_size == size):
        raise mismatch
    offsets = np.cumulative_sum(np.array(allele_counts, np.uintp), include_initial=True)
    copies, calls = np.empty(samples, np.int8), np.empty(2 * samples, np.int32)
    try:
        with PgenReader(bytes(file.path), samples, count, allele_idx_offsets=offsets) as reader:
            for number, variant, further, blanked in listed:
                if blanked:
                    markers.add(variant, np.full(samples, UNCALLED))
                elif further:
                    reader.read_alleles(number, calls)
                    alleles = [variant.first, variant.second, *further]
                    column = called_column(
                        variant.name, calls.clip(-1).reshape(-1, 2), alleles, variant.chromosome
                    )
                    markers.add_column(_placed(column, variant))
                else:
                    reader.read(number, copies)  # A missing call is -9.
                    markers.add(variant, copies)
    except (RuntimeError, ValueError):
        raise mismatch from None
    return markers.whole()


def _placed(column: Column, variant: Variant) -> Column:
    return replace(
        column, chromosome=variant.chromosome, position=variant.position, centimorgans=variant.centimorgans
    )


def _ped_markers(grid: Grid, listed: list[Listed], *, apart: bool) -> Iterator[Column]:
    in_use = np.zeros(len(grid.vocabulary), np.bool_)
    in_use[grid.cells[:, 6:].ravel("K")] = True
    symbols = set("".join(grid.texts(np.flatnonzero(in_use))))
    # `--recode 01` makes 0 an allele, and writes another sign for no call.
    no_calls = set("N.-9?X") if {"0", "1"} <= symbols <= set("01N.-9?X") else {"0"}
    for index, variant, *_ in listed:
        if apart:
            first, second = (grid.column(6 + 2 * index + half, variant.name) for half in (0, 1))
            column = paired(variant.name, first, second)
        else:
            column = grid.column(6 + index, variant.name)
            column = replace(column, labels=["/".join(label) for label in column.labels])
        called = column.blanking(lambda label: not no_calls.isdisjoint(label.split("/")))
        yield _placed(called, variant)


def _variant_fields(file: UploadedFile) -> Iterator[tuple[str, ...]]:
    """Each variant's WANTED fields."""
    names, pick = list[str](), None
    for number, line in enumerate(read_lines(file), 1):
        line = line.strip(PADDING)
        # The INFO of a .pvar file may hold spaces.
        fields = (
            [each.strip() for each in line.split("\t")]
            if file.suffix == ".pvar" and "\t" in line
            else line.split()
        )
        if line.startswith("#CHROM") and not names:
            names = [name.lstrip("#") for name in fields]
        if not line or line.startswith("#"):
            continue
        if not pick:
            widths = (4, 3) if file.suffix == ".map" else (6, 5)
            names = names or FIELDS[len(fields) if len(fields) in widths else widths[0]].split()
            if lacking := {"CHROM", "ID", "POS", *("REF", "ALT") * (file.suffix != ".map")} - set(names):
                raise InputError(f"The header lacks {min(lacking)}.", file=file.name)
            pick = itemgetter(*(names.index(name) if name in names else -1 for name in WANTED))
        if len(fields) != len(names):
            message = f"This row has {len(fields)} fields, where the format needs {len(names)}."
            raise InputError(message, file=file.name, row=number)
        yield pick([*fields, "."])
    if not pick:
        raise InputError("The file is empty, or every row is a comment.", file=file.name)


def _read_samples(file: UploadedFile) -> Table:
    grid, _ = read_grid(file, SPACES)
    headers = np.flatnonzero(grid.first_cells_match("^#[FI]ID$"))
    if not len(headers):
        return _family_table(_fields(grid, 6))
    names = [name.lstrip("#") for name in grid.texts(grid.cells[headers[-1]]) if name]
    body = _fields(grid, len(names))
    return as_samples(TableLayout(names, body, []).table(""))


def _fields(grid: Grid, *widths: int) -> Grid:
    require_width(grid := grid.rows(~grid.first_cells_match("^#")), *widths)
    return grid


def _family_table(grid: Grid) -> Table:
    columns = [grid.column(index, name) for index, name in enumerate(FAMILY_COLUMNS)]
    return as_samples(Table(grid.file, "", columns, grid.row_numbers))
