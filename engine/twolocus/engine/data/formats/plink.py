"""PLINK's sets of files: .bed, .pgen and .ped, each with its variants and samples."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from pgenlib import PgenReader

from twolocus.engine.data.formats.archives import starts_with
from twolocus.engine.data.formats.delimited import SPACES, read_grid
from twolocus.engine.data.formats.grid import Grid, blocks_of, build_grid
from twolocus.engine.data.formats.layout import TableLayout
from twolocus.engine.data.formats.markers import called_column, marker_name, passes
from twolocus.engine.data.formats.plink_tables import FAMILY_COLUMNS, as_samples, require_width
from twolocus.engine.data.formats.text import read_lines
from twolocus.engine.data.pairing import paired
from twolocus.engine.data.table import (
    NOT_CALLED,
    Column,
    Table,
    UploadedFile,
    diallelic_column,
    note_on,
    require_size,
)
from twolocus.engine.errors import InputError

COMPANIONS: dict[str, list[tuple[str, ...]]] = {
    ".bed": [(".bim",), (".fam",)],
    ".pgen": [(".pvar", ".bim"), (".psam", ".fam")],
    ".ped": [(".map",)],
}
BED_MAGIC = b"\x6c\x1b\x01"
FIELDS = {6: "CHROM ID CM POS ALT REF", 5: "CHROM ID POS ALT REF", 4: "CHROM ID CM POS", 3: "CHROM ID POS"}
"""Those of a .bim or a .map file, by how many it has."""


@dataclass(frozen=True)
class Variant:
    name: str
    chromosome: str
    position: str
    centimorgans: str
    alleles: list[str]
    failed: bool

    @property
    def excluded(self) -> bool:
        """PLINK leaves out a variant whose position is negative."""
        return self.position.startswith("-")


def read_set(
    main: UploadedFile,
    variant_file: UploadedFile,
    sample_file: UploadedFile | None = None,
    *,
    keep_failed: bool,
) -> Table:
    variants = _read_variants(variant_file)
    if sample_file:
        table = _read_samples(sample_file)
        markers = _binary_markers(main, variants, table.sample_count)
    else:
        grid = _fields(
            read_grid(main, SPACES, cells_per_value=2)[0], 6 + 2 * len(variants), 6 + len(variants)
        )
        table, markers = _family_table(grid), _ped_markers(grid, variants)
    failed = [variant.name for variant in variants if variant.failed and not keep_failed]
    table.columns.extend(
        (column.blanking(bool) if variant.failed and not keep_failed else column).placed(
            variant.position, variant.centimorgans
        )
        for column, variant in zip(markers, variants, strict=True)
        if not variant.excluded
    )
    excluded = [variant.name for variant in variants if variant.excluded]
    notes = note_on(
        variant_file.name, "excluded_markers", "markers with a negative position are left out", excluded
    )
    notes += note_on(
        variant_file.name,
        "dropped_calls",
        "without keep_failed_calls, markers that fail FILTER have no calls",
        failed,
    )
    return replace(table, file=main.name, format=f"plink_{main.suffix[1:]}", notes=notes)


def _binary_markers(file: UploadedFile, variants: list[Variant], samples: int) -> Iterator[Column]:
    require_size(file.name, samples, len(variants))
    kind = "variant-major .bed" if file.suffix == ".bed" else ".pgen"
    mismatch = InputError(
        f"This is not a {kind} file of {samples} samples and {len(variants)} variants, as its set says.",
        file=file.name,
    )
    size = 3 + len(variants) * -(-samples // 4)
    if file.suffix == ".bed" and not (starts_with(file, BED_MAGIC) and file.path.stat().st_size == size):
        raise mismatch
    offsets = np.cumsum([0, *(len(variant.alleles) for variant in variants)]).astype(np.uintp)
    copies, calls = np.empty(samples, np.int8), np.empty(2 * samples, np.int32)
    try:
        with PgenReader(bytes(file.path), samples, len(variants), allele_idx_offsets=offsets) as reader:
            for index, variant in enumerate(variants):
                first, second, *further = variant.alleles
                if further:
                    reader.read_alleles(index, calls)
                    yield called_column(
                        variant.name, calls.clip(-1).reshape(-1, 2), variant.alleles, variant.chromosome
                    )
                else:
                    reader.read(index, copies)  # A missing call is -9.
                    counts = np.minimum(copies.view(np.uint8), NOT_CALLED)
                    yield diallelic_column(variant.name, counts, (first, second), variant.chromosome)
    except (RuntimeError, ValueError):
        raise mismatch from None


def _ped_markers(grid: Grid, variants: list[Variant]) -> Iterator[Column]:
    apart = grid.widths[0] == 6 + 2 * len(variants)
    in_use = np.zeros(len(grid.vocabulary), np.bool_)
    in_use[grid.cells[:, 6:].ravel("K")] = True
    symbols = set("".join(grid.texts(np.flatnonzero(in_use))))
    # `--recode 01` makes 0 an allele, and writes another sign for no call.
    no_calls = set("N.-9?X") if {"0", "1"} <= symbols <= set("01N.-9?X") else {"0"}
    for index, variant in enumerate(variants):
        if apart:
            first, second = (grid.column(6 + 2 * index + half, variant.name) for half in (0, 1))
            column = paired(variant.name, first, second)
        else:
            column = grid.column(6 + index, variant.name)
            column = replace(column, labels=["/".join(label) for label in column.labels])
        called = column.blanking(lambda label: not no_calls.isdisjoint(label.split("/")))
        yield replace(called, chromosome=variant.chromosome)


def _read_variants(file: UploadedFile) -> list[Variant]:
    # The INFO of a .pvar file may hold spaces.
    lines = (
        (number, line.strip()) for number, line in enumerate(read_lines(file), 1) if not line.startswith("##")
    )
    by_tabs = file.suffix == ".pvar"
    grid = build_grid(
        file.name, blocks_of((n, x.split("\t" if by_tabs and "\t" in x else None)) for n, x in lines)
    )
    names = (
        [name.lstrip("#") for name in grid.texts(grid.cells[0])]
        if grid.first_cells_match("^#CHROM")[0]
        else []
    )
    grid = grid.rows(~grid.first_cells_match("^#"))
    require_width(grid, *([len(names)] if names else (4, 3) if file.suffix == ".map" else (6, 5)))
    fields = {
        name: grid.texts(grid.cells[:, index])
        for index, name in enumerate(names or FIELDS[grid.widths[0]].split())
    }
    if lacking := {"CHROM", "ID", "POS", *("REF", "ALT") * (file.suffix != ".map")} - fields.keys():
        raise InputError(f"The header lacks {min(lacking)}.", file=file.name)
    # PLINK writes 0 throughout where it has no genetic map.
    if not any(text.strip("0.") for text in fields.get("CM", [])):
        fields.pop("CM", None)
    columns = (
        fields.get(name, ["."] * len(grid.cells))
        for name in ("CHROM", "ID", "POS", "CM", "REF", "ALT", "FILTER")
    )
    return [
        Variant(
            marker_name(identifier, chromosome, position),
            chromosome,
            position,
            genetic,
            [reference, *(others.split(",") if by_tabs else [others])],
            not passes(filters),
        )
        for chromosome, identifier, position, genetic, reference, others, filters in zip(
            *columns, strict=True
        )
    ]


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
