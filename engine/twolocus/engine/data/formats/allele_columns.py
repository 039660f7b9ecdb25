"""Finding from the header that two neighbouring columns hold one allele each."""

import re
from dataclasses import replace
from itertools import pairwise

import numpy as np

from twolocus.engine.data.labels import missing_labels
from twolocus.engine.data.pairing import paired
from twolocus.engine.data.table import Column, Table, note_on, plain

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
    names = {plain(column.name) for column in table.columns}
    columns, found, taken = list(table.columns), list[Column](), -1
    for index, (first, second) in enumerate(pairwise(table.columns)):
        name = _marker_name(first.name, second.name, names)
        if index > taken and name and _are_alleles(first, second):
            halves = [
                replace(half, name=f"{name} ({n})") if half.name == name else half
                for n, half in ((1, first), (2, second))
            ]
            columns[index : index + 2] = [replace(half, part_of=name) for half in halves]
            found.append(paired(name, first, second))
            taken = index + 1
    notes = note_on(
        table.file, "allele_columns", "markers are read from two columns each", [c.name for c in found]
    )
    return replace(table, columns=columns + found, notes=table.notes + notes)


def _marker_name(first: str, second: str, names: set[str]) -> str | None:
    if second in (first, f"{first}.1") or UNNAMED.fullmatch(second):
        return None if UNNAMED.fullmatch(first) else first
    for pattern in HALVES:
        one, two = pattern.fullmatch(first), pattern.fullmatch(second)
        if one and two and one["stem"] == two["stem"] and (one["half"] + two["half"]).lower() in ("12", "ab"):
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
    copied = first.name == second.name and bool((one == two).all())
    numeric = all(map(str.isdecimal, alleles))
    return not (
        alleles & heterozygotes or whole or counts or copied or (numeric and np.mean(one == two) < 0.08)
    )
