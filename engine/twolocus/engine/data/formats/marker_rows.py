"""Tables with a row for each marker and a column for each sample: HapMap, .traw, `bcftools query` and the like."""

import re
from dataclasses import replace

import numpy as np

from twolocus.engine.data.columns import Column
from twolocus.engine.data.formats.grid import Grid
from twolocus.engine.data.formats.layout import HEAD_ROWS, find_layout
from twolocus.engine.data.formats.markers import NO_ALLELE, called_column, marker_name
from twolocus.engine.data.ids import ID_NAMES
from twolocus.engine.data.table import Table, plain, require_size
from twolocus.engine.errors import InputError

MARKER_NAMES = ["rs", "rsid", "snp", "snpid", "snpname", "marker", "markerid", "markername", "probesetid"]
MARKER_NAMES += ["variant", "variantid", "locus"]
CHROMOSOME_NAMES = ["chrom", "chr", "chromosome"]
POSITION_NAMES = ["pos", "position", "bp"]
HAPMAP_NAMES = [
    "alleles",
    "strand",
    "assembly",
    "center",
    "protlsid",
    "assaylsid",
    "panellsid",
    "panel",
    "qccode",
]
ANNOTATIONS = {*MARKER_NAMES, *CHROMOSOME_NAMES, *POSITION_NAMES, *HAPMAP_NAMES}
ANNOTATIONS |= {
    "id",
    "name",
    "cm",
    "ref",
    "alt",
    "counted",
    "qual",
    "filter",
    "info",
    "gene",
    "allele1",
    "allele2",
}
DECORATION = re.compile(r"^#? ?\[\d+\]|[:.]((T|IUPAC)?GT|GType)$")
CALL = re.compile(
    r"[^\s\d]{0,3}|-?[0-3]([.,]\d+)?|[0-4]{2}|\S+ ?[/|:] ?\S+|no ?call|uncallable", re.IGNORECASE
)
INDICES = re.compile(r"[|/]?([\d.]+(?:[|/][\d.]+)*)")


def read_marker_rows(
    grid: Grid, header_row: int | None, separator: str | None, *, known: bool
) -> Table | None:
    """None unless the header opens with what describes a marker, and calls follow. `known` skips that test."""
    # An older bcftools puts a space after the # of its header.
    if separator == " " and " ".join(grid.texts(grid.cells[0, :2])).startswith("# [1]"):
        grid.cells[0], grid.widths[0] = np.append(grid.cells[0, 1:], 0), grid.widths[0] - 1
    firsts = [plain(DECORATION.sub("", text)) for text in grid.texts(grid.cells[:HEAD_ROWS, 0])]
    wide = np.count_nonzero(grid.cells[:HEAD_ROWS], axis=1) > 2
    rows = [row for row, first in enumerate(firsts) if first in ANNOTATIONS and wide[row]]
    if not (rows or known):
        _refuse_headerless(grid)
        return None
    header_row = header_row or int(grid.row_numbers[rows[0] if rows else np.argmax(wide)])
    if header_row not in grid.row_numbers:
        return None
    header = int(np.searchsorted(grid.row_numbers, header_row))
    names = [DECORATION.sub("", text) for text in grid.texts(grid.cells[header])]
    described = next((n for n, name in enumerate(names) if plain(name) not in ANNOTATIONS), len(names)) or 1
    marked = [
        index for index, text in enumerate(grid.texts(grid.cells[header])) if re.search(r":\w*GT$", text)
    ]
    described, known = (max(marked[0], 1), True) if marked else (described, known)
    roles = {plain(name): index for index, name in enumerate(names[:described])}
    if not (known or _has_marker_rows(grid.rows(slice(header + 1, header + HEAD_ROWS)), names, roles)):
        return None
    layout = find_layout(grid, header_row, separator)
    body = layout.body

    def field(*options: str) -> list[str] | None:
        return next((body.texts(body.cells[:, roles[name]]) for name in options if name in roles), None)

    chromosomes, positions = field(*CHROMOSOME_NAMES), field(*POSITION_NAMES)
    references, others, counted = field("ref"), field("alt"), field("counted")
    ids = field(*MARKER_NAMES, "id", "name") or (None if positions else body.texts(body.cells[:, 0]))
    samples = marked or [index for index in range(described, len(names)) if names[index]]
    if not samples or not len(body.cells):
        raise InputError("There are no calls beside the markers' names.", file=grid.file)
    require_size(grid.file, len(samples), len(body.cells))
    calls = replace(body, cells=np.asfortranarray(body.cells[:, samples].T))
    columns = [Column.of("id", (names[index] for index in samples))]
    for row in range(len(body.cells)):
        chromosome = chromosomes[row] if chromosomes else None
        name = marker_name(
            ids[row] if ids else None, chromosome or "", positions[row] if positions else row + 1
        )
        column = replace(calls.column(row, name), chromosome=chromosome or None)
        # GenomeStudio may follow each call with its score.
        column = replace(
            column, labels=[re.sub(r"(?<=^\D\D)\|[\d.]+$", "", label) for label in column.labels]
        )
        if counted and others:
            column = replace(column, genotypes=("0", "1", "2"), alleles=(others[row], counted[row]))
        elif references and others:
            column = _by_index(column, [references[row], *others[row].split(",")], marked=bool(marked))
        columns.append(column.placed(positions[row] if positions else None))
    kind = "plink_traw" if counted else "hapmap" if "strand" in roles else "marker_rows"
    return Table(grid.file, kind, columns, id_column="id", notes=layout.notes)


def _has_marker_rows(head: Grid, names: list[str], roles: dict[str, int]) -> bool:
    named = [roles[name] for name in MARKER_NAMES if name in roles]
    placed = not roles.keys().isdisjoint(CHROMOSOME_NAMES) and not roles.keys().isdisjoint(POSITION_NAMES)
    samples = names[max(roles.values()) + 1 :]
    if (
        not (named or placed)
        or len(samples) < 2
        or not len(head.cells)
        or set(map(plain, samples)) & set(ID_NAMES)
    ):
        return False
    # A table of samples may open with a locus that is called snp, whose genotypes then repeat.
    distinct = placed or len(np.unique(head.cells[:, named[0]])) > 0.9 * len(head.cells)
    texts = head.texts(head.cells[:, -len(samples) :][:, :HEAD_ROWS].ravel())
    return bool(
        distinct
        and (placed or len(samples) > 4)
        and np.mean([bool(CALL.fullmatch(text)) for text in texts]) > 0.9
    )


def _refuse_headerless(grid: Grid) -> None:
    texts = grid.texts(grid.cells[0, :50])
    calls = sum(bool(re.fullmatch(r"[\d.][|/][\d.]", text)) for text in texts)
    if len(texts) > 8 and calls > len(texts) - 6 and texts[1].isdecimal():
        message = (
            "This looks like the output of bcftools query, but no header names its samples. Run it with -H."
        )
        raise InputError(message, file=grid.file)


def _by_index(column: Column, alleles: list[str], *, marked: bool) -> Column:
    """Calls such as 0/1, by the names of their alleles. A bare number is a haploid call only under GT."""
    found = [INDICES.fullmatch(label or ".") for label in column.labels]
    if not all(found) or not (marked or any(re.search("[|/]", label) for label in column.labels)):
        return column
    indices = [[int(i) if i.isdecimal() else -1 for i in re.split("[|/]", each[1])] for each in found if each]
    if max(map(max, indices)) >= len(alleles):
        return column
    ploidy = max(map(len, indices))
    calls = np.array([call + [NO_ALLELE] * (ploidy - len(call)) for call in indices])[column.codes]
    return called_column(column.name, calls, alleles, column.chromosome)
