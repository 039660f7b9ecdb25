"""R/qtl2: a control file, and the tables that it names."""

import json
import ntpath
import re
from collections import Counter
from dataclasses import replace
from pathlib import PureWindowsPath
from typing import Annotated, Any

import numpy as np
import yaml
from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError

from twolocus.engine.data.columns import Column
from twolocus.engine.data.formats.delimited import read_grid
from twolocus.engine.data.formats.layout import find_layout
from twolocus.engine.data.formats.text import read_text
from twolocus.engine.data.labels import comparable
from twolocus.engine.data.sex import DIRECTION_COLUMN, SEX_COLUMN
from twolocus.engine.data.table import Table, UploadedFile, examples, note_on
from twolocus.engine.errors import InputError, TooLargeError
from twolocus.engine.schema import INBRED_LINES

CONTROL_BYTES = 2**20
DESIGNS = {"f2": "f2", "bc": "backcross", "riself": "riself", "risib": "risib", "dh": "dh", "haploid": "dh"}

CROSS_TYPES = re.compile(
    r"bc|f2|haploid|(riself|risib|dh|ail|genril|genail|magic)\d*|(do|hs)(f1|pk)?|(f2|ail3?)pk"
)

FileNames = str | list[str]


class Control(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    crosstype: Annotated[str, StringConstraints(to_lower=True)]
    geno: FileNames = Field(min_length=1)
    pheno: FileNames = []
    covar: FileNames = []
    gmap: FileNames = []
    pmap: FileNames = []
    geno_transposed: bool = False
    pheno_transposed: bool = False
    covar_transposed: bool = False
    gmap_transposed: bool = False
    pmap_transposed: bool = False
    genotypes: dict[str, int] = dict(zip("AHBDC12345", 2 * [1, 2, 3, 4, 5], strict=True))
    alleles: list[str] = []
    x_chr: FileNames = []
    sex: dict[str, str] | str = {}
    cross_info: dict[str, Any] | str = {}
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
    if not CROSS_TYPES.fullmatch(control.crosstype):
        raise InputError(f"qtl2 has no crosstype {control.crosstype!r}.", file=control_file.name)

    def tables(names: FileNames, transposed: bool) -> list[Table]:
        found = [_find(name, files, control_file) for name in dict.fromkeys(_listed(names))]
        if len(set(found)) < len(found):
            message = "It names files that differ only in their folders. Upload them as a zip that keeps the folders."
            raise InputError(message, file=control_file.name)
        return [_read_table(file, control, transposed) for file in found]

    genetic, uploaded = (
        tables(control.gmap, control.gmap_transposed),
        {file.name.casefold() for file in files},
    )
    # Beside a genetic map, the physical one may be left out of the upload.
    physical = tables(
        [
            name
            for name in _listed(control.pmap)
            if not genetic or PureWindowsPath(name.removesuffix(".gz")).name.casefold() in uploaded
        ],
        control.pmap_transposed,
    )
    maps = genetic or physical
    chromosome_of = {
        marker: "X" if chromosome in _listed(control.x_chr) else chromosome
        for marker, chromosome in _by_marker(maps, 1).items()
    }
    places = _by_marker(physical, 2), _by_marker(genetic, 2)
    genotypes = [
        _placed(_with_markers(table, control, chromosome_of), *places)
        for table in tables(control.geno, control.geno_transposed)
    ]
    if maps and not any(column.chromosome for table in genotypes for column in table.columns):
        names = examples(column.name for column in genotypes[0].columns[1:])
        message = f"None of its markers ({examples(maps[0].columns[0].labels)}) has genotypes ({names})."
        raise InputError(message, file=maps[0].file)
    traits = tables(control.pheno, control.pheno_transposed) + tables(control.covar, control.covar_transposed)
    described = [("sex", SEX_COLUMN, control.sex), ("pgm", DIRECTION_COLUMN, control.cross_info)]
    for name, usual, given in described if control.crosstype in ("f2", "bc") else ():
        given = {"file": given} if isinstance(given, str) else given
        own = tables(str(given["file"]), False) if "file" in given else []
        traits = _with_usual_name(traits, name, usual, str(given.get("covar")), own)
    mentioned = read_text(control_file).casefold()
    return genotypes + traits, [
        f
        for f in files
        if f != control_file and not re.search(rf"(?<![\w.-]){re.escape(f.name.casefold())}", mentioned)
    ]


def _with_usual_name(
    traits: list[Table], name: str, usual: re.Pattern[str], covariate: str, own: list[Table]
) -> list[Table]:
    """Analyses know the sexes and the directions by their names. They come as a covariate, or in a file of their own."""
    if any(usual.fullmatch(column.name) for table in traits for column in table.columns):
        return traits
    alone = [
        replace(table, columns=[table.columns[0], replace(table.columns[1], name=name)]) for table in own
    ]
    return alone + [
        replace(
            table,
            columns=table.columns + [replace(c, name=name) for c in table.columns if c.name == covariate],
        )
        for table in traits
    ]


def _by_marker(maps: list[Table], field: int) -> dict[str, str]:
    return {
        marker.casefold(): value
        for table in maps
        for column in table.columns[field:][:1]
        for marker, value in zip(table.columns[0].texts(), column.texts(), strict=True)
    }


def _placed(table: Table, megabases: dict[str, str], centimorgans: dict[str, str]) -> Table:
    def placed(marker: Column) -> Column:
        name = marker.name.casefold()
        return marker.placed(f"{megabases.get(name)}e6", centimorgans.get(name))

    return replace(table, columns=[table.columns[0], *map(placed, table.columns[1:])])


def _find(name: str, files: list[UploadedFile], control_file: UploadedFile) -> UploadedFile:
    """Names are looked up among the uploaded files, so a control file cannot lead anywhere else."""
    wanted = PureWindowsPath(ntpath.normpath(ntpath.join(control_file.folder, name.removesuffix(".gz"))))
    found = [file for file in files if file.name.casefold() == wanted.name.casefold()]
    if len(found) > 1:
        found = [file for file in found if PureWindowsPath(file.folder) == wanted.parent] or found
    if len(found) != 1:
        fault = (
            "could be any of several files. Upload a zip that keeps the folders"
            if found
            else "is not in the upload"
        )
        raise InputError(f"It names {name!r}, which {fault}.", file=control_file.name)
    return found[0]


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


def _with_markers(table: Table, control: Control, chromosome_of: dict[str, str]) -> Table:
    """As in qtl2, a label that the control file does not declare is missing."""
    code_of = {comparable(label): code for label, code in control.genotypes.items()}
    # Unless the letter case is the allele, it does not matter.
    spelt, code_of = (
        (comparable, code_of) if len(code_of) == len(control.genotypes) else (str, control.genotypes)
    )
    markers, undeclared, declared = [], Counter[str](), 0
    for column in table.columns[1:]:
        codes = [code_of.get(spelt(label)) for label in column.labels]
        for label, code, count in zip(column.labels, codes, np.bincount(column.codes).tolist(), strict=True):
            undeclared[label] += count * bool(label and not code)
            declared += count * bool(code)
        column = replace(
            column,
            chromosome=chromosome_of.get(column.name.casefold()),
            biparental=control.crosstype in DESIGNS,
            cross=DESIGNS.get(control.crosstype),
        )
        _refuse_impossible(column, codes, table, control)
        markers.append(_marker(column, codes, control))
    strays = [label for label, count in undeclared.most_common() if count]
    if undeclared.total() > declared:
        message = f"The control file declares the genotypes {examples(control.genotypes)}, but most calls are {examples(strays)}."
        raise InputError(message, file=table.file)
    subject = (
        f"{undeclared.total():,} calls are missing, since the control file does not declare their labels"
    )
    unmapped = [marker.name for marker in markers if chromosome_of and not marker.chromosome]
    notes = note_on(table.file, "dropped_calls", subject, strays)
    notes += note_on(table.file, "unmapped_markers", "some markers are not in the map", unmapped)
    return replace(table, columns=[table.columns[0], *markers], notes=table.notes + notes)


def _refuse_impossible(column: Column, codes: list[int | None], table: Table, control: Control) -> None:
    """On X, the males of a backcross may have code 3."""
    two_kinds = DESIGNS.get(control.crosstype) in INBRED_LINES or (
        control.crosstype == "bc" and column.chromosome != "X"
    )
    possible = (1, 2) if two_kinds else (1, 2, 3, 4, 5)
    if wrong := {
        label: code for label, code in zip(column.labels, codes, strict=True) if code and code not in possible
    }:
        label, code = next(iter(wrong.items()))
        message = (
            f"{label!r} has the code {code}, but a cross of the type {control.crosstype} has only the codes 1 to "
            f"{possible[-1]}. Mend the control file's crosstype or its genotypes."
        )
        row = None if table.rows is None else int(table.rows[column.texts().index(label)])
        raise InputError(message, file=table.file, row=row, column=column.name)


def _marker(column: Column, codes: list[int | None], control: Control) -> Column:
    """Codes 1, 2 and 3 are the genotypes in order, but in inbred lines 2 is a homozygote.

    4 rules out code 3, and 5 rules out code 1. Alone with that homozygote, each makes a dominant marker.
    """
    copies = {1: 0, 2: 2} if DESIGNS.get(control.crosstype) in INBRED_LINES else {1: 0, 2: 1, 3: 2}
    genotypes = ["(1/1)", "(1/2)", "(2/2)"]
    for label, code in reversed(control.genotypes.items()):
        if code in copies:
            genotypes[copies[code]] = label
    label_of = {code: genotypes[count] for code, count in copies.items()}
    label_of |= {5: f"not {genotypes[0]}", 4: f"not {genotypes[2]}"}
    column = replace(column, labels=[label_of.get(code or 0, "") for code in codes])
    if set(filter(None, codes)) in ({1, 5}, {3, 4}):
        return column
    return replace(
        column,
        genotypes=(genotypes[0], genotypes[1], genotypes[2]),
        alleles=(control.alleles[0], control.alleles[1]) if len(control.alleles) == 2 else None,
    )
