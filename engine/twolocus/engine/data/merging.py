"""Columns with one name: merged if they agree, and otherwise renamed so that none is picked unawares."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from twolocus.engine.arrays import Ints
from twolocus.engine.data.loci import copies_of
from twolocus.engine.data.table import NOT_CALLED, Column, Table, diallelic_column, examples
from twolocus.engine.schema import ResultNote


def with_distinct_names(
    tables: list[Table], positions: list[Ints], count: int
) -> tuple[list[Column], list[ResultNote]]:
    """Every table's columns, for all `count` samples. `positions` are the samples of each table's rows."""
    by_name = defaultdict(list)
    for index, table in enumerate(tables):
        for column in table.columns:
            by_name[column.name].append(replace(column, source=index))
    rows: list[Ints | None] = []
    for position in positions:
        rows.append(of_table := np.full(count, -1))
        of_table[position] = np.arange(len(position))
        rows[-1] = None if np.array_equal(of_table, np.arange(count)) else of_table

    def placed(column: Column) -> Column:
        return column if (of_table := rows[column.source]) is None else column.at(of_table)

    distinct, renamed, unoriented = [], [], list[str]()
    for name, namesakes in by_name.items():
        if len(namesakes) == 1:
            distinct.append(placed(namesakes[0]))
        elif (alike := _alike(namesakes, unoriented)) and (merged := _merged(alike, positions, count)):
            distinct.append(merged)
        else:
            distinct += [replace(placed(c), name=f"{name} ({n})") for n, c in enumerate(namesakes, 1)]
            renamed += [f"{c.name} in {tables[c.source].file}" for c in distinct[-len(namesakes) :]]
    notes = [
        ResultNote(
            "renamed_columns", f"Different columns have one name, and are now {examples(renamed, 20)}."
        )
    ] * bool(renamed)
    unknown = (
        f"A file does not say which allele all its samples have at {examples(unoriented)}, so their calls there are "
        "missing. Export it with PLINK's include-alt, or as a .bed file."
    )
    return distinct, notes + [ResultNote("unknown_allele", unknown)] * bool(unoriented)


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
    oriented = []
    for column, (one, two) in zip(namesakes, own, strict=True):
        copies = copies_of(column)
        if not (one or two) and (copies >= 0).any():
            copies = np.full_like(copies, -1)
            unoriented.append(column.name)
        counted = np.where(copies < 0, NOT_CALLED, 2 - copies if one == second or two == first else copies)
        oriented.append(
            replace(
                diallelic_column(column.name, counted, (first, second), column.chromosome),
                source=column.source,
            )
        )
    return oriented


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
    return replace(
        filled[0],
        labels=list(code_of),
        codes=codes.astype(np.min_scalar_type(len(code_of))),
        chromosome=next((column.chromosome for column in namesakes if column.chromosome), None),
        plink_status=all(column.plink_status for column in filled),
        coding=next((column.coding for column in namesakes if column.coding), None),
        further_sources=tuple(column.source for column in filled[1:]),
    )
