"""Reading files: each goes to its format's reader."""

from dataclasses import replace
from pathlib import Path

from twolocus.engine.data.formats import delimited, plink, qtl2, records, rqtl, vcf, workbook
from twolocus.engine.data.formats.archives import Unpacker, starts_with
from twolocus.engine.data.formats.layout import find_layout
from twolocus.engine.data.request import UploadOptions
from twolocus.engine.data.table import Table, UploadedFile
from twolocus.engine.errors import InputError

BY_PRODUCTS = {".log", ".nosex", ".tbi", ".csi", ".md"}


def read_files(files: list[UploadedFile], options: UploadOptions, scratch: Path) -> list[Table]:
    """The files themselves are only read; whatever has to be written goes to `scratch`."""
    unpacker = Unpacker(scratch)
    files = [replace(inside, encoding=options.encoding) for file in files for inside in unpacker.unpack(file)]
    if not (files := [file for file in files if file.suffix not in BY_PRODUCTS and file.stem != "readme"]):
        raise InputError("The upload holds no data files.", "/files")
    controls = list(filter(qtl2.is_control_file, files))
    if len(controls) > 1:
        raise InputError("A dataset has one qtl2 control file, and this is a second.", file=controls[1].name)
    tables, others = qtl2.read_cross(controls[0], files) if controls else ([], files)
    return tables + _read_others(others, options, scratch)


def _read_others(files: list[UploadedFile], options: UploadOptions, scratch: Path) -> list[Table]:
    tables, unread = [], list(files)
    for main in (file for file in files if file.suffix in plink.COMPANIONS):
        companions = [_companion(main, suffix, files) for suffix in plink.COMPANIONS[main.suffix]]
        tables.append((plink.read_bed if main.suffix == ".bed" else plink.read_ped)(main, *companions))
        unread = [file for file in unread if file != main and file not in companions]
    return tables + [_read_file(file, options, scratch) for file in unread]


def _companion(main: UploadedFile, suffix: str, files: list[UploadedFile]) -> UploadedFile:
    candidates = [file for file in files if file.suffix == suffix]
    found = [file for file in candidates if file.stem == main.stem] or candidates
    if len(found) != 1:
        raise InputError(f"Upload its {suffix} file with it, under the same name.", file=main.name)
    return found[0]


def _read_file(file: UploadedFile, options: UploadOptions, scratch: Path) -> Table:
    if file.suffix in (".bim", ".fam", ".map"):
        raise InputError(
            f"Upload its {'.ped' if file.suffix == '.map' else '.bed'} file with it.", file=file.name
        )
    if file.suffix == ".vcf" or starts_with(file, vcf.MAGIC):
        return vcf.read_vcf(file, scratch)
    if file.suffix in records.SUFFIXES:
        return records.read_records(file)
    if file.suffix in plink.PHENOTYPE_SUFFIXES and (table := plink.read_headerless_phenotypes(file)):
        return table
    # By content, as LIMS exports named .xls are often plain text.
    if any(starts_with(file, magic) for magic in workbook.MAGICS):
        grid, plain_format, separator = workbook.read_sheet(file, options.sheet), "workbook", None
    else:
        grid, separator = delimited.read_grid(file, delimited.SEPARATORS.get(options.separator or ""))
        plain_format = "delimited"
    if rotated := rqtl.read_rotated(grid):
        return rotated
    layout = find_layout(grid, options.header_row, separator)
    del grid
    table = rqtl.read_cross(layout) or layout.table(plain_format)
    return plink.as_plink_table(table) if plink.is_plink_table(layout.names) else table
