"""PLINK's tables with a row for each sample: phenotypes, covariates and .raw files."""

import re
from dataclasses import replace
from pathlib import PurePath

from twolocus.engine.data.columns import Column
from twolocus.engine.data.formats.grid import Grid
from twolocus.engine.data.formats.layout import TableLayout
from twolocus.engine.data.loci import DOSAGE
from twolocus.engine.data.table import Table
from twolocus.engine.errors import InputError

PHENOTYPE_SUFFIXES = {".phe", ".pheno", ".cov", ".covar"}
FAMILY_COLUMNS = ["FID", "IID", "PAT", "MAT", "SEX", "PHENOTYPE"]
MISSING = re.compile(r"-9(\.0*)?|NONE|(?i:na|nan)")
COUNTED = re.compile(r"(.+)_([ACGTN]+|[BDIR\d.*-]|<.+>)(?:\(/(.+)\))?", re.IGNORECASE)
"""`snp1_T` counts allele T of snp1, and `snp1_T(/C)` also names the other allele."""


def is_plink_table(table: Table) -> bool:
    names = [column.name.upper().lstrip("#") for column in table.columns[:2]]
    marked = (
        table.columns[0].name.startswith("#") or PurePath(table.file).suffix.lower() in PHENOTYPE_SUFFIXES
    )
    return names == ["FID", "IID"] or (names[0] == "IID" and marked)


def as_plink_table(table: Table) -> Table:
    columns = [column for column in table.columns if not column.name.endswith("_HET")]
    markers = list(map(_raw_marker, columns[6:]))
    # A covariate file may have the same first columns, and then names such as PC_1.
    if (
        [column.name.upper().lstrip("#") for column in columns[:6]] != FAMILY_COLUMNS
        or PurePath(table.file).suffix.lower() in PHENOTYPE_SUFFIXES
        or 2 * markers.count(None) >= len(markers)
    ):
        return replace(as_samples(table), format="plink_phenotypes")
    samples = as_samples(replace(table, columns=columns[:6]))
    others = [marker or _phenotype(column) for marker, column in zip(markers, columns[6:], strict=True)]
    return replace(samples, format="plink_raw", columns=samples.columns + others)


def as_samples(table: Table) -> Table:
    """With PLINK's codes for missing values blanked."""
    columns = []
    for column in table.columns:
        name = column.name.upper().lstrip("#")
        if name in ("FID", "IID", "SID", "PAT", "MAT"):
            columns.append(replace(column, name=column.name.lstrip("#")))
        # Outside PLINK's own columns, a sex may be coded 0 and 1.
        elif name == "SEX" and ("2" in column.labels or columns[-1].name.upper() == "MAT"):
            columns.append(_phenotype(column.blanking("0".__eq__)))
        else:
            columns.append(_phenotype(column))
    return replace(table, columns=columns, id_column="IID")


def read_headerless_phenotypes(grid: Grid, suffix: str) -> Table | None:
    """Columns get the names that PLINK 2 gives them. None if there is a header after all."""
    if grid.first_cells_match("(?i)^#?[FI]ID$").any():
        return None
    require_width(grid, max(3, int(grid.widths[0])))
    prefix = "COVAR" if suffix.startswith(".cov") else "PHENO"
    names = ["FID", "IID", *(f"{prefix}{number}" for number in range(1, grid.widths[0] - 1))]
    return as_plink_table(TableLayout(names, grid, []).table(""))


def require_width(grid: Grid, *allowed: int) -> None:
    """All rows must have the same one."""
    if not len(grid.cells):
        raise InputError("Every row is a comment.", file=grid.file)
    width = grid.widths[0] if grid.widths[0] in allowed else allowed[0]
    if (wrong := grid.widths != width).any():
        message = f"This row has {grid.widths[wrong.argmax()]} fields, where the format needs {width}."
        raise InputError(message, file=grid.file, row=int(grid.row_numbers[wrong.argmax()]))


def _phenotype(column: Column) -> Column:
    column = column.blanking(MISSING.fullmatch)
    return replace(
        column, plink_status={label.removesuffix(".0") for label in column.labels} <= {"", "0", "1", "2"}
    )


def _raw_marker(column: Column) -> Column | None:
    called = column.blanking(MISSING.fullmatch)
    if not (named := COUNTED.fullmatch(column.name)) or not all(map(DOSAGE.fullmatch, called.labels)):
        return None
    name, counted, other = named.groups()
    return replace(called, name=name, genotypes=("0", "1", "2"), alleles=(other or f"not {counted}", counted))
