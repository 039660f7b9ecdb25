"""Reading an upload: each file goes to its format's reader, and the tables are joined."""

import os
import resource
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from twolocus.workers import limits
from twolocus.workers.errors import InputError, Problem, RefusalError, TooLargeError
from twolocus.workers.tables.archives import Unpacker, starts_with
from twolocus.workers.tables.dataset import PackedDataset, pack_dataset
from twolocus.workers.tables.formats import delimited, plink, qtl2, records, rqtl, vcf, workbook
from twolocus.workers.tables.layout import find_layout
from twolocus.workers.tables.options import UploadOptions
from twolocus.workers.tables.table import Table, UploadedFile

BY_PRODUCTS = {".log", ".nosex", ".tbi", ".csi", ".md"}
OUT_OF_MEMORY = TooLargeError(
    f"Reading this upload needs over {limits.READER_MEMORY_BYTES >> 30} GiB, the limit."
)


def read_in_own_process(
    files: list[UploadedFile], options: UploadOptions, scratch: Path
) -> PackedDataset | Problem:
    """The entry point of a reader process, whose memory it caps for good."""
    # Nobody reads this process's errors, so htslib's warnings would fill the pipe and block it.
    with Path(os.devnull).open("w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    with suppress(ValueError):  # A lower cap is already in force.
        resource.setrlimit(resource.RLIMIT_DATA, (limits.READER_MEMORY_BYTES, limits.READER_MEMORY_BYTES))
    try:
        return read_upload(files, options, scratch)
    except MemoryError:
        return OUT_OF_MEMORY.problem()
    except RefusalError as error:
        return error.problem()


def read_upload(files: list[UploadedFile], options: UploadOptions, scratch: Path) -> PackedDataset:
    unpacker = Unpacker(scratch)
    files = [replace(inside, encoding=options.encoding) for file in files for inside in unpacker.unpack(file)]
    if not (files := [file for file in files if file.suffix not in BY_PRODUCTS and file.stem != "readme"]):
        raise InputError("The upload holds no data files.", "/files")
    controls = list(filter(qtl2.is_control_file, files))
    if len(controls) > 1:
        raise InputError("A dataset has one qtl2 control file, and this is a second.", file=controls[1].name)
    tables, others = qtl2.read_cross(controls[0], files) if controls else ([], files)
    return pack_dataset(tables + _read_files(others, options), options)


def _read_files(files: list[UploadedFile], options: UploadOptions) -> list[Table]:
    tables, unread = [], list(files)
    for main in (file for file in files if file.suffix in plink.COMPANIONS):
        companions = [_companion(main, suffix, files) for suffix in plink.COMPANIONS[main.suffix]]
        tables.append((plink.read_bed if main.suffix == ".bed" else plink.read_ped)(main, *companions))
        unread = [file for file in unread if file != main and file not in companions]
    return tables + [_read_file(file, options) for file in unread]


def _companion(main: UploadedFile, suffix: str, files: list[UploadedFile]) -> UploadedFile:
    candidates = [file for file in files if file.suffix == suffix]
    found = [file for file in candidates if file.stem == main.stem] or candidates
    if len(found) != 1:
        raise InputError(f"Upload its {suffix} file with it, under the same name.", file=main.name)
    return found[0]


def _read_file(file: UploadedFile, options: UploadOptions) -> Table:
    if file.suffix in (".bim", ".fam", ".map"):
        raise InputError(
            f"Upload its {'.ped' if file.suffix == '.map' else '.bed'} file with it.", file=file.name
        )
    if file.suffix == ".vcf" or starts_with(file, vcf.MAGIC):
        return vcf.read_vcf(file)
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
