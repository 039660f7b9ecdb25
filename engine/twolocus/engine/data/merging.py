"""Columns with one name: merged if they agree, and otherwise renamed so that none is picked unawares."""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import chain
from operator import itemgetter

import numpy as np

from twolocus.engine.arrays import Ints
from twolocus.engine.data.blocks import MarkerBlock, Packer
from twolocus.engine.data.codings import HARD_CALL_DISTANCE
from twolocus.engine.data.columns import Column
from twolocus.engine.data.labels import read_numbers, unmistakable
from twolocus.engine.data.table import Table, examples
from twolocus.engine.errors import InputError
from twolocus.engine.schema import ResultNote


def with_distinct_names(
    tables: list[Table], positions: list[Ints], count: int
) -> tuple[list[Column], list[MarkerBlock], list[ResultNote]]:
    """Every table's columns and markers, for all `count` samples. `positions` are the samples of each table's rows."""
    merger, plain = _Merger(tables, positions, count), defaultdict[str, list[tuple[float, Column]]](list)
    passed = 0
    for index, table in enumerate(tables):
        # Namesakes are numbered in the order of their files, and of their places there.
        for at, column in enumerate(table.columns):
            plain[column.name].append(
                (passed + table.markers_before.get(at, 0) - 0.5, replace(column, source=index))
            )
        passed += sum(map(len, table.markers))
    blocks = [
        (
            index,
            replace(
                block, variants=replace(block.variants, sources=np.array([str(index)] * len(block), object))
            ),
        )
        for index, table in enumerate(tables)
        for block in table.markers
    ]
    uses = Counter(chain(plain, *(block.variants.names for _, block in blocks)))
    shared = defaultdict[str, list[tuple[int, MarkerBlock, int]]](list)
    every = ((block, row, name) for _, block in blocks for row, name in enumerate(block.variants.names))
    for place, (block, row, name) in enumerate(every):
        if uses[name] > 1:
            shared[name].append((place, block, row))

    def namesakes(name: str) -> list[Column]:
        found = plain.get(name, []) + [
            (place, block.column(row)) for place, block, row in shared.pop(name, ())
        ]
        return [column for _, column in sorted(found, key=itemgetter(0))]

    columns = [column for name in plain for column in merger.distinct(namesakes(name))]
    plain.clear()
    markers = []
    for index, block in blocks:
        alone, packer, rows = np.array([uses[name] == 1 for name in block.variants.names]), Packer(count), []
        if alone.all():
            markers.append(block.of_samples(merger.rows[index]))
            continue
        for row in np.flatnonzero(~alone).tolist():
            for column in merger.distinct(namesakes(block.variants.names[row])):
                packer.add_column(column)
                rows.append(row)
        whole = MarkerBlock.joined([block.take(alone).of_samples(merger.rows[index]), *packer.blocks()])
        markers.append(whole.take(np.argsort(np.append(np.flatnonzero(alone), rows), kind="stable")))
    return columns, list(filter(len, markers)), merger.notes()


class _Merger:
    def __init__(self, tables: list[Table], positions: list[Ints], count: int) -> None:
        self._tables, self._positions, self._count = tables, positions, count
        self._renamed, self._unoriented = list[str](), list[str]()
        self.rows = [np.full(count, -1) for _ in positions]
        for rows, position in zip(self.rows, positions, strict=True):
            rows[position] = np.arange(len(position))
        self._in_place = [np.array_equal(rows, np.arange(count)) for rows in self.rows]

    def distinct(self, namesakes: list[Column]) -> list[Column]:
        if len(namesakes) <= 1:
            return list(map(self._placed, namesakes))
        marks = {self._tables[column.source].decimal_mark for column in namesakes}
        if len(marks) > 1 and "." in marks and any("," in label for c in namesakes for label in c.labels):
            namesakes = [_with_points(column, self._tables[column.source]) for column in namesakes]
        alike = _alike(namesakes, self._unoriented)
        if alike and (merged := _merged(alike, self._positions, self._count)):
            return [merged]
        apart = [replace(self._placed(c), name=f"{c.name} ({n})") for n, c in enumerate(namesakes, 1)]
        self._renamed += [f"{column.name} in {self._tables[column.source].file}" for column in apart]
        return apart

    def notes(self) -> list[ResultNote]:
        renamed = f"Different columns have one name, and are now {examples(self._renamed, 20)}."
        unknown = (
            f"A file does not say which allele all its samples have at {examples(self._unoriented)}, so their calls "
            "there are missing. Export it with PLINK's include-alt, or as a .bed file."
        )
        notes = [ResultNote("renamed_columns", renamed)] * bool(self._renamed)
        return notes + [ResultNote("unknown_allele", unknown)] * bool(self._unoriented)

    def _placed(self, column: Column) -> Column:
        return column if self._in_place[column.source] else column.at(self.rows[column.source])


def _alike(namesakes: list[Column], unoriented: list[str]) -> list[Column] | None:
    """The columns in one coding, or None if they are different markers."""
    markers = [column for column in namesakes if column.genotypes or column.chromosome]
    chromosomes = {column.chromosome.lower().removeprefix("chr") for column in markers if column.chromosome}
    if len({column.source for column in markers}) < len(markers) or len(chromosomes - {"0"}) > 1:
        return None
    if len({(column.genotypes, column.alleles) for column in namesakes if any(column.labels)}) <= 1:
        return namesakes
    if not all(column.alleles and column.genotypes for column in namesakes):
        return None
    # PLINK counts whichever allele is the rarer in each batch, and does not name one that it never saw.
    own = [
        [None if a == "0" or a == "." or a.startswith("not ") else a for a in c.alleles or ()]
        for c in namesakes
    ]
    named = sorted({allele for pair in own for allele in pair if allele})
    if not 0 < len(named) <= 2:
        return None
    first, second = [f"not {named[0]}", *named][-2:]
    if any(one == second or two == first for one, two in own) and not any(
        one == first or two == second for one, two in own
    ):
        first, second = second, first
    spelt = f"{first}/{first}", f"{first}/{second}", f"{second}/{second}"
    oriented = []
    for column, (one, two) in zip(namesakes, own, strict=True):
        unoriented += [column.name] * (not (one or two) and any(column.labels))
        order = spelt[::-1] if one == second or two == first else spelt
        labels = [_respelt(label, column, order) if one or two else "" for label in column.labels]
        oriented.append(replace(column, labels=labels, genotypes=spelt, alleles=(first, second)))
    return oriented


def _respelt(label: str, column: Column, genotypes: tuple[str, ...]) -> str:
    """A label that is no genotype stays, for an analysis to refuse."""
    if column.genotypes and label in column.genotypes:
        return genotypes[column.genotypes.index(label)]
    if not re.fullmatch(r"[01](\.\d*)?|2(\.0*)?", label):
        return label
    return (
        genotypes[round(float(label))]
        if abs(float(label) - round(float(label))) <= HARD_CALL_DISTANCE
        else ""
    )


def _with_points(column: Column, table: Table) -> Column:
    """Its numbers with decimal points, like those of the file that it is merged with."""
    values, ambiguous = read_numbers(column.labels, table.decimal_mark)
    if ambiguous.any():
        message = f"{column.labels[ambiguous.argmax()]!r} could hold a decimal mark or a thousands separator, and another file has decimal points. Save both in one notation."
        raise InputError(message, file=table.file, column=column.name)
    numbers = zip(column.labels, values.tolist(), strict=True)
    return replace(
        column,
        labels=[unmistakable(str(v)) if re.search("[.,]", x) and np.isfinite(v) else x for x, v in numbers],
    )


def _merged(namesakes: list[Column], positions: list[Ints], count: int) -> Column | None:
    """None if two of them give one sample different values."""
    filled = [column for column in namesakes if any(column.labels)] or namesakes
    code_of = {"": 0}
    codes = np.zeros(count, np.int64)
    for column in filled:
        theirs = np.array([code_of.setdefault(label, len(code_of)) for label in column.labels])[column.codes]
        mine = codes[positions[column.source]]
        if np.any((mine != theirs) & (mine > 0) & (theirs > 0)):
            return None
        codes[positions[column.source]] = np.maximum(mine, theirs)
    mapped = next((column for column in namesakes if column.chromosome), filled[0])
    return replace(
        filled[0],
        labels=list(code_of),
        codes=codes.astype(np.min_scalar_type(len(code_of))),
        chromosome=mapped.chromosome,
        position=mapped.position,
        centimorgans=mapped.centimorgans,
        plink_status=all(column.plink_status for column in filled),
        coding=next((column.coding for column in namesakes if column.coding), None),
        further_sources=tuple(column.source for column in filled[1:]),
    )
