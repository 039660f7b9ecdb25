"""Finding from the header that two neighbouring columns hold one allele each."""

import re
from dataclasses import replace
from itertools import pairwise

import numpy as np

from twolocus.engine.data.columns import Column
from twolocus.engine.data.labels import missing_labels
from twolocus.engine.data.pairing import paired
from twolocus.engine.data.table import Table, note_on, plain
from twolocus.engine.errors import InputError

UNNAMED = re.compile(r"column \d+|Unnamed: \d+|X(\.\d+)?|\.\.\.\d+")
"""What this reader, pandas and R call a column without a heading."""
HALVES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(?P<stem>.*?)[ ._:(-]*(allele|al|(?<=[ ._-])a)[ ._-]?(?P<half>[12ab])\)?",
        r"(?P<stem>.+?)[ ._-]+\(?(?P<half>[123abc])\)?",
        r"(?P<stem>.*\d)(?P<half>[abc])",
    )
]
GENERIC = re.compile(r"snp|marker|locus|gene|m|rs|pc|g|v|x|variant|qtl|chr\w*")
"""Columns called snp_1 and snp_2 are two markers."""
ALLELE = re.compile(
    r"[ACGT]+|[A-Z]|\d{1,3}|\*?\d+[\w.+*×]*\D\d*|\*\d.*|[-+]|ins|del|wt|mut|e[234]", re.IGNORECASE
)
MOST_ALLELES = 100


def with_allele_pairs(table: Table) -> Table:
    """Each such marker becomes a column of its own. Its halves stay, marked as such."""
    names, columns = {plain(column.name) for column in table.columns}, list(table.columns)
    found: dict[int, str] = {}
    for index, (first, second) in enumerate(pairwise(columns)):
        name = _marker_name(first.name, second.name, names)
        if index - 1 not in found and name and _are_alleles(first, second):
            before = columns[max(index - 1, 0)]
            if UNNAMED.fullmatch(before.name) and index - 2 not in found and _are_alleles(before, first):
                message = "Columns without a heading stand on both sides of this one. Name those that hold its alleles."
                raise InputError(message, file=table.file, column=first.name)
            found[index] = name
    # One pair alone may well be two loci, such as IL1A and IL1B.
    if len(found) == 1 and not _says_alleles(*columns[min(found) :][:2]):
        return table
    markers = [paired(name, *columns[index : index + 2]) for index, name in found.items()]
    for index, name in found.items():
        for number, half in enumerate(columns[index : index + 2], 1):
            own = f"{name} ({number})" if half.name == name else half.name
            columns[index + number - 1] = replace(half, name=own, part_of=name)
    notes = note_on(
        table.file, "allele_columns", "markers are read from two columns each", list(found.values())
    )
    return replace(table, columns=columns + markers, notes=table.notes + notes)


def _says_alleles(first: Column, second: Column) -> bool:
    return bool(
        re.search(r"(?i)allele|^rs\d", first.name)
        or UNNAMED.fullmatch(second.name)
        or first.name == second.name
    )


def _marker_name(first: str, second: str, names: set[str]) -> str | None:
    if second in (first, f"{first}.1") or UNNAMED.fullmatch(second):
        return None if UNNAMED.fullmatch(first) else first
    for pattern in HALVES:
        one, two = pattern.fullmatch(first), pattern.fullmatch(second)
        if (
            one
            and two
            and one["stem"] == two["stem"]
            and (one["half"] + two["half"]).lower() in ("12", "21", "ab", "ba")
        ):
            stem = one["stem"] or "genotype"
            has_third = bool({plain(stem) + "3", plain(stem) + "c"} & names) and pattern is not HALVES[0]
            generic = pattern is not HALVES[0] and GENERIC.fullmatch(plain(stem))
            return None if has_third or generic or plain(stem) in names else stem
    return None


def _are_alleles(first: Column, second: Column) -> bool:
    if max(len(first.labels), len(second.labels)) > MOST_ALLELES:
        return False
    one, two = (
        np.where(missing_labels(c.labels), "", [x.upper() for x in c.labels])[c.codes]
        for c in (first, second)
    )
    of_first, of_second = set(one.tolist()) - {""}, set(two.tolist()) - {""}
    alleles = of_first | of_second
    if not of_first & of_second or 2 * sum(not ALLELE.fullmatch(each) for each in alleles) >= len(alleles):
        return False
    # Two whole markers have heterozygotes of their own, and two counts are not 0 for the same samples.
    heterozygotes = {"H", "R", "Y", "S", "W", "K", "M"} if alleles & set("ACGT") else set()
    whole = any(len(each) == 2 and each.isalpha() and each[0] * 2 in alleles for each in alleles)
    counts = {"0", "1", "2"} <= alleles and np.mean((one == "0") != (two == "0")) > 0.05
    counts |= alleles == {"1", "2", "3"} and "allele" not in first.name.lower()
    copied = first.name == second.name and bool((one == two).all())
    numeric = all(map(str.isdecimal, alleles))
    return not (
        alleles & heterozygotes or whole or counts or copied or (numeric and np.mean(one == two) < 0.08)
    )
