"""PLINK 1: .bed/.bim/.fam, .ped/.map, .raw, and phenotype files."""

import re
from dataclasses import replace

import numpy as np
from bed_reader import open_bed

from twolocus.engine.data.formats.delimited import SPACES, read_grid
from twolocus.engine.data.formats.grid import Grid
from twolocus.engine.data.formats.layout import TableLayout
from twolocus.engine.data.formats.markers import NO_CALL, diallelic_column, marker_name, named_chromosomes
from twolocus.engine.data.table import Column, Table, UploadedFile, require_size
from twolocus.engine.errors import InputError

COMPANIONS = {".bed": (".bim", ".fam"), ".ped": (".map",)}
PHENOTYPE_SUFFIXES = {".phe", ".pheno", ".cov", ".covar"}
FAMILY_COLUMNS = ["FID", "IID", "PAT", "MAT", "SEX", "PHENOTYPE"]
BED_MAGIC = b"\x6c\x1b\x01"


def read_bed(bed: UploadedFile, bim: UploadedFile, fam: UploadedFile) -> Table:
    table = _family_table(_read_fields(fam, 6), "plink_bed")
    variants = _read_fields(bim, 6)
    samples, count = table.sample_count, len(variants.cells)
    require_size(bed.name, samples, count)
    with bed.path.open("rb") as stream:
        magic = stream.read(3)
    if magic != BED_MAGIC or bed.path.stat().st_size != 3 + count * -(-samples // 4):
        message = f"This is not a variant-major .bed file of {samples} samples and {count} variants, as its set says."
        raise InputError(message, file=bed.name)
    # Counts the allele in column 5 of the .bim; a missing call is -127.
    copies = open_bed(bed.path, iid_count=samples, sid_count=count, num_threads=1).read(
        dtype="int8", order="F"
    )
    alleles = zip(variants.texts(variants.cells[:, 5]), variants.texts(variants.cells[:, 4]), strict=True)
    for calls, (name, chromosome), pair in zip(copies.T, _markers(variants), alleles, strict=True):
        table.columns.append(diallelic_column(name, np.where(calls < 0, NO_CALL, calls), pair, chromosome))
    return replace(table, file=bed.name)


def read_ped(ped: UploadedFile, map_file: UploadedFile) -> Table:
    markers = _markers(_read_fields(map_file, 4, 3))
    grid = _read_fields(ped, 6 + 2 * len(markers), 6 + len(markers))
    table = _family_table(grid, "plink_ped")
    paired = grid.widths[0] == 6 + 2 * len(markers)
    for index, (name, chromosome) in enumerate(markers):
        if paired:
            first, second = grid.column(6 + 2 * index, name), grid.column(7 + 2 * index, name)
            if max(len(first.labels), len(second.labels)) > 15:
                raise InputError("This marker has over 15 alleles.", file=ped.name, column=name)
            labels = [f"{one}/{other}" for one in first.labels for other in second.labels]
            column = Column(name, labels, first.codes * len(second.labels) + second.codes)
        else:
            column = grid.column(6 + index, name)
            column = replace(column, labels=["/".join(label) for label in column.labels])
        called = column.blanking(lambda label: "0" in label.split("/"))
        table.columns.append(replace(called, chromosome=chromosome))
    return table


def is_plink_table(names: list[str]) -> bool:
    return [name.upper() for name in names[:2]] == ["FID", "IID"]


def as_plink_table(table: Table) -> Table:
    """A .raw file, or a phenotype or covariate file with PLINK's header."""
    columns = table.columns
    if [column.name.upper() for column in columns[:6]] != FAMILY_COLUMNS:
        columns = [*columns[:2], *map(_phenotype, columns[2:])]
        return replace(table, format="plink_phenotypes", columns=columns, id_column=columns[1].name)
    markers = [_raw_marker(column) for column in columns[6:] if not column.name.endswith("_HET")]
    return replace(
        table, format="plink_raw", columns=_family_columns(columns[:6]) + markers, id_column=columns[1].name
    )


def read_headerless_phenotypes(file: UploadedFile) -> Table | None:
    """Columns get the names that PLINK 2 gives them. None if there is a header after all."""
    grid, _ = read_grid(file, SPACES)
    if {"FID", "#FID", "IID", "#IID"} & {text.upper() for text in grid.texts(grid.cells[0, :2])}:
        return None
    _require_width(grid, max(3, int(grid.widths[0])))
    prefix = "COVAR" if file.suffix.startswith(".cov") else "PHENO"
    names = ["FID", "IID", *(f"{prefix}{number}" for number in range(1, grid.widths[0] - 1))]
    return as_plink_table(TableLayout(names, grid, []).table(""))


def _read_fields(file: UploadedFile, *widths: int) -> Grid:
    grid, _ = read_grid(file, SPACES, cells_per_value=2 if file.suffix == ".ped" else 1)
    grid = grid.rows(~grid.first_cells_match("^#"))
    _require_width(grid, int(grid.widths[0]) if len(grid.widths) and grid.widths[0] in widths else widths[0])
    return grid


def _require_width(grid: Grid, width: int) -> None:
    if not len(grid.cells):
        raise InputError("Every row is a comment.", file=grid.file)
    if (wrong := grid.widths != width).any():
        message = f"This row has {grid.widths[wrong.argmax()]} fields, where the format needs {width}."
        raise InputError(message, file=grid.file, row=int(grid.row_numbers[wrong.argmax()]))


def _markers(variants: Grid) -> list[tuple[str, str]]:
    """The name and the chromosome of each variant in a .bim or .map file."""
    chromosomes, identifiers, positions = (
        variants.texts(variants.cells[:, index]) for index in (0, 1, min(3, variants.widths[0] - 1))
    )
    names = map(marker_name, identifiers, chromosomes, positions)
    return list(zip(names, named_chromosomes(chromosomes), strict=True))


def _family_table(grid: Grid, format_name: str) -> Table:
    columns = _family_columns([grid.column(index, name) for index, name in enumerate(FAMILY_COLUMNS)])
    return Table(grid.file, format_name, columns, grid.row_numbers, id_column="IID")


def _family_columns(columns: list[Column]) -> list[Column]:
    status = _phenotype(columns[5])
    if status.plink_status and "2" in status.labels:
        status = status.blanking("0".__eq__)
    return [*columns[:4], columns[4].blanking(lambda sex: sex in ("0", "-9")), status]


def _phenotype(column: Column) -> Column:
    column = column.blanking(re.compile(r"-9(\.0*)?|NA|nan").fullmatch)
    return replace(
        column, plink_status={label.removesuffix(".0") for label in column.labels} <= {"", "0", "1", "2"}
    )


def _raw_marker(column: Column) -> Column:
    """`snp1_T` counts allele T of snp1, and `snp1_T(/C)` also names the other allele."""
    if not (named := re.fullmatch(r"(.+)_([^_(]+)(?:\(/(.+)\))?", column.name)):
        return _phenotype(column)
    name, counted, other = named.groups()
    called = column.blanking(lambda label: label in ("NA", "-9"))
    return replace(called, name=name, genotypes=("0", "1", "2"), alleles=(other or f"not {counted}", counted))
