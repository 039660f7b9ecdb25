"""R/qtl2: a control file, and the tables that it names."""

import json
import re
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np
import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from twolocus.engine.data.formats.delimited import read_grid, read_text
from twolocus.engine.data.formats.layout import find_layout
from twolocus.engine.data.table import Column, Table, UploadedFile, examples
from twolocus.engine.errors import InputError, TooLargeError

CONTROL_BYTES = 2**20
INBRED_CROSSES = {"riself", "risib", "dh", "haploid"}

FileNames = str | list[str]


class Control(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    crosstype: str
    geno: FileNames = Field(min_length=1)
    pheno: FileNames = []
    covar: FileNames = []
    gmap: FileNames = []
    pmap: FileNames = []
    geno_transposed: bool = False
    pheno_transposed: bool = False
    covar_transposed: bool = False
    genotypes: dict[str, int] = {"1": 1, "2": 2, "3": 3, "4": 4, "5": 5}
    alleles: list[str] = []
    x_chr: FileNames = []
    missing: FileNames = Field(["-", "NA"], alias="na.strings")
    comment: str = Field("#", alias="comment.char", max_length=1)


def is_control_file(file: UploadedFile) -> bool:
    if file.suffix != ".json":
        return file.suffix in (".yaml", ".yml")
    return file.path.stat().st_size < CONTROL_BYTES and '"crosstype"' in read_text(file)


def read_cross(
    control_file: UploadedFile, files: list[UploadedFile]
) -> tuple[list[Table], list[UploadedFile]]:
    """Its tables, and the files that the control file does not mention."""
    control = _read_control(control_file)
    # Names are looked up among the uploaded files, so a control file cannot lead anywhere else.
    by_name = {file.name.casefold(): file for file in files}

    def tables(names: FileNames, transposed: bool = False) -> list[Table]:
        found = []
        for name in dict.fromkeys(_listed(names)):
            if (file := by_name.get(PurePosixPath(name).name.casefold().removesuffix(".gz"))) is None:
                raise InputError(f"It names {name!r}, which is not in the upload.", file=control_file.name)
            found.append(_read_table(file, control, transposed))
        return found

    chromosome_of = {}
    for table in tables(control.gmap or control.pmap):
        for marker, chromosome in zip(*(column.texts() for column in table.columns[:2]), strict=False):
            chromosome_of[marker] = "X" if chromosome in _listed(control.x_chr) else chromosome
    genotypes = tables(control.geno, control.geno_transposed)
    for table in genotypes:
        table.columns[1:] = [_marker(column, table, control, chromosome_of) for column in table.columns[1:]]
    traits = tables(control.pheno, control.pheno_transposed) + tables(control.covar, control.covar_transposed)
    mentioned = read_text(control_file).casefold()
    return genotypes + traits, [
        f
        for f in files
        if f != control_file and not re.search(rf"(?<![\w.-]){re.escape(f.name.casefold())}", mentioned)
    ]


def _listed(names: FileNames) -> list[str]:
    return [names] if isinstance(names, str) else names


def _read_control(file: UploadedFile) -> Control:
    if file.path.stat().st_size > CONTROL_BYTES:
        raise TooLargeError(f"{file.name} is over {CONTROL_BYTES:,} bytes, the limit for a control file.")
    text = read_text(file)
    try:
        # The base loader keeps every scalar as text, so that an allele N or Y is not a boolean.
        return Control.model_validate(
            json.loads(text) if file.suffix == ".json" else yaml.load(text, yaml.BaseLoader)
        )
    except ValidationError as error:
        fault = error.errors()[0]
        cause = f"{'.'.join(map(str, fault['loc'][:1]))}: {fault['msg']}"
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        cause = str(error)
    raise InputError(f"This is not a valid qtl2 control file. {cause}", file=file.name)


def _read_table(file: UploadedFile, control: Control, transposed: bool) -> Table:
    grid, separator = read_grid(file)
    if control.comment:
        grid = grid.rows(~grid.first_cells_match(rf"^\x{{{ord(control.comment):x}}}"))
    if len(grid.cells) < 2 or grid.cells.shape[1] < 2:
        raise InputError("There is no table of ids and values here.", file=file.name)
    if transposed:
        grid = grid.rows(np.count_nonzero(grid.cells, axis=1) > 1).transposed()
    layout = find_layout(grid, int(grid.row_numbers[0]) if transposed else None, separator)
    table = replace(layout, names=["id", *layout.names[1:]]).table("qtl2", samples_are_rows=not transposed)
    missing = set(_listed(control.missing))
    table.columns[1:] = [column.blanking(missing.__contains__) for column in table.columns[1:]]
    return replace(table, id_column="id")


def _marker(column: Column, table: Table, control: Control, chromosome_of: dict[str, str]) -> Column:
    """Codes 1, 2 and 3 are the genotypes in order, but in inbred lines 2 is a homozygote. 4 and 5 are partial."""
    copies = {1: 0, 2: 2} if control.crosstype in INBRED_CROSSES else {1: 0, 2: 1, 3: 2}
    code_of = {label.upper(): code for label, code in control.genotypes.items()}
    if len(code_of) == len(control.genotypes):  # Unless case is the allele, it does not matter.
        column = replace(column, labels=[label.upper() for label in column.labels])
    else:
        code_of = control.genotypes
    if unknown := [label for label in column.labels if label and label not in code_of]:
        row = None if table.rows is None else int(table.rows[column.texts().index(unknown[0])])
        message = (
            f"The control file declares the genotypes {examples(control.genotypes)}, not {unknown[0]!r}."
        )
        raise InputError(message, file=table.file, row=row, column=column.name)
    genotypes = ["(1/1)", "(1/2)", "(2/2)"]
    for label, code in reversed(control.genotypes.items()):
        if code in copies:
            genotypes[copies[code]] = label
    codes = [code_of.get(label) for label in column.labels]
    return replace(
        column,
        labels=[genotypes[copies[code]] if code in copies else "" for code in codes],
        genotypes=(genotypes[0], genotypes[1], genotypes[2]),
        alleles=(control.alleles[0], control.alleles[1]) if len(control.alleles) == 2 else None,
        chromosome=chromosome_of.get(column.name),
    )
