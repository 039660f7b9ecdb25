"""Reading files: each goes to its format's reader."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from twolocus.engine.data.formats import (
    call_list,
    delimited,
    plink,
    plink_tables,
    qtl2,
    records,
    rqtl,
    vcf,
    workbook,
)
from twolocus.engine.data.formats.allele_columns import with_allele_pairs
from twolocus.engine.data.formats.archives import VCF_MAGIC, Unpacker, starts_with
from twolocus.engine.data.formats.grid import Grid
from twolocus.engine.data.formats.keeping import Keeping
from twolocus.engine.data.formats.layout import find_layout
from twolocus.engine.data.formats.marker_rows import read_marker_rows
from twolocus.engine.data.formats.unread import refuse_if_unread
from twolocus.engine.data.request import SEPARATORS, UploadOptions
from twolocus.engine.data.table import Table, UploadedFile
from twolocus.engine.errors import InputError
from twolocus.engine.schema import ResultNote

BY_PRODUCTS = {".log", ".nosex", ".hh", ".tbi", ".csi", ".md"}
MAIN_OF = {".bim": ".bed", ".fam": ".bed", ".map": ".ped", ".pvar": ".pgen", ".psam": ".pgen"}


@dataclass(frozen=True)
class Cells:
    """A file's cells, before their layout is known."""

    grid: Grid
    format: str
    separator: str | None
    notes: list[ResultNote]


def read_files(
    files: list[UploadedFile], options: UploadOptions, scratch: Path, frames: Sequence[Table] = ()
) -> list[Table]:
    """The files themselves are only read; whatever has to be written goes to `scratch`."""
    keeping = Keeping(options)
    return keeping.applied_to(
        [*(_tables_of(files, options, scratch, keeping) if files or not frames else ()), *frames]
    )


def _tables_of(
    files: list[UploadedFile], options: UploadOptions, scratch: Path, keeping: Keeping
) -> list[Table]:
    unpacker = Unpacker(scratch)
    files = [replace(inside, encoding=options.encoding) for file in files for inside in unpacker.unpack(file)]
    if not (files := [file for file in files if file.suffix not in BY_PRODUCTS and file.stem != "readme"]):
        raise InputError("The upload holds no data files.", "/files")
    controls = list(filter(qtl2.is_control_file, files))
    if len(controls) > 1:
        raise InputError("A dataset has one qtl2 control file, and this is a second.", file=controls[1].name)
    tables, files = qtl2.read_cross(controls[0], files) if controls else ([], files)
    for file in files:
        refuse_if_unread(file)
    unread = list(files)
    for main in (file for file in files if file.suffix in plink.COMPANIONS):
        companions = [_companion(main, suffixes, files) for suffixes in plink.COMPANIONS[main.suffix]]
        tables.append(
            plink.read_set(main, *companions, keep_failed=options.keep_failed_calls, keeping=keeping)
        )
        unread = [file for file in unread if file != main and file not in companions]
    found = [_read_file(file, options, scratch, keeping) for file in unread]
    rotated = next((each for each in found if isinstance(each, Table) and each.format == "rqtl_csvr"), None)
    widest = max((each.grid.cells.shape[1] for each in found if isinstance(each, Cells)), default=0)
    while found:
        if isinstance(each := found.pop(0), Cells):
            turned = options.markers_in_rows and each.grid.cells.shape[1] == widest
            each = _table_in(each, options, rotated, turned=turned)
        tables.append(each)
    return tables


def reshaped(table: Table, options: UploadOptions) -> Table:
    """A plain table with one row a sample and one column a marker, whatever its header says that it has."""
    if plink_tables.is_plink_table(table):
        table = plink_tables.as_plink_table(table)
    return call_list.pivoted(table, options) or with_allele_pairs(table)


def _companion(main: UploadedFile, suffixes: tuple[str, ...], files: list[UploadedFile]) -> UploadedFile:
    found = next(filter(None, ([file for file in files if file.suffix == suffix] for suffix in suffixes)), [])
    found = [file for file in found if file.stem == main.stem] or found
    found = [file for file in found if file.folder == main.folder] or found
    if len(found) != 1:
        raise InputError(f"Upload its {suffixes[0]} file with it, under the same name.", file=main.name)
    return found[0]


def _read_file(file: UploadedFile, options: UploadOptions, scratch: Path, keeping: Keeping) -> Table | Cells:
    if file.suffix in MAIN_OF:
        raise InputError(f"Upload its {MAIN_OF[file.suffix]} file with it.", file=file.name)
    if file.suffix in (".vcf", ".bcf") or starts_with(file, VCF_MAGIC) or starts_with(file, vcf.BINARY_MAGIC):
        return vcf.read_vcf(file, scratch, keep_failed=options.keep_failed_calls, keeping=keeping)
    if file.suffix in records.SUFFIXES:
        return reshaped(records.read_records(file), options)
    # By content, as LIMS exports named .xls are often plain text.
    if any(starts_with(file, magic) for magic in workbook.MAGICS):
        grid, notes = workbook.read_sheet(file, options)
        return rqtl.read_rotated(grid) or Cells(grid, "workbook", None, notes)
    grid, separator = delimited.read_grid(file, SEPARATORS.get(options.separator or ""))
    if file.suffix in plink_tables.PHENOTYPE_SUFFIXES and (
        table := plink_tables.read_headerless_phenotypes(grid, file.suffix)
    ):
        return table
    return rqtl.read_rotated(grid) or Cells(grid, "delimited", separator, [])


def _table_in(cells: Cells, options: UploadOptions, rotated: Table | None, *, turned: bool) -> Table:
    grid, header_row = cells.grid, options.header_row
    if not header_row and (section := call_list.data_section(grid)):
        grid, header_row = section
        # GenomeStudio's matrix has no heading above its markers.
        turned |= not grid.cells[grid.row_numbers == header_row, 0].any()
    table = rotated and rqtl.read_rotated_phenotypes(grid, rotated)
    table = table or read_marker_rows(grid, header_row, cells.separator, known=turned)
    if not table:
        layout = find_layout(grid, header_row, cells.separator)
        table = rqtl.read_cross(layout) or reshaped(layout.table(cells.format), options)
    return replace(table, notes=cells.notes + table.notes)
