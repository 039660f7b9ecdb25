"""A column of genotype labels as integer codes."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from twolocus.engine.arrays import Ints
from twolocus.engine.data.calls import (
    Calls,
    UnreadableCallError,
    is_no_call,
    natural,
    read_calls,
    split_alleles,
)
from twolocus.engine.data.labels import comparable
from twolocus.engine.data.request import Locus
from twolocus.engine.data.table import Column, examples
from twolocus.engine.data.variable import Variable
from twolocus.engine.errors import InputError
from twolocus.engine.schema import ReplyModel

MISSING, AMBIGUOUS = -1, -2
MOST_GENOTYPES = 10_000

NOT_AUTOSOMAL = re.compile(r"(chr)?[ ._]?(x|y|z|w|m|mt)", re.IGNORECASE)
X_MARKER_NAME = re.compile(r"DX(Mit|Nds|Rat|M|S)\d+|(chr)?X[:_]\d+.*")


class Merge(ReplyModel):
    genotype: str
    spellings: list[str]


class LocusEcho(ReplyModel):
    """How a locus was read."""

    name: str
    genotypes: list[str]
    """With two alleles: 1/1, 1/2 and 2/2. Otherwise all that were seen, in natural order."""
    alleles: list[str] | None = None
    """Alleles 1 and 2; absent for a multi-allelic locus."""
    merges: list[Merge]
    """Every spelling in the input that was read as another."""


@dataclass(frozen=True)
class CodedLocus:
    codes: Ints
    """Each sample's index in `echo.genotypes`: for two alleles, its copies of allele 2. Negative if not called."""
    echo: LocusEcho

    @property
    def labels(self) -> list[str]:
        return self.echo.genotypes

    @property
    def diallelic(self) -> bool:
        return self.echo.alleles is not None


def sex_linkage(column: Column) -> str | None:
    """Why this marker is not autosomal, if it is not."""
    if column.chromosome is None:
        return "is named as a marker of chromosome X" if X_MARKER_NAME.fullmatch(column.name) else None
    return f"lies on chromosome {column.chromosome}" if NOT_AUTOSOMAL.fullmatch(column.chromosome) else None


def code_locus(variable: Variable, locus: Locus, *, diallelic: bool) -> CodedLocus:
    column = variable.column
    if (linkage := sex_linkage(column)) and not locus.autosomal:
        message = (
            f"{column.name} {linkage}. It is not autosomal: a hemizygote would be counted as a homozygote, and "
            "sex would pass for a genetic effect. For females alone, or in a pseudoautosomal region, set autosomal."
        )
        raise InputError(message, f"{variable.pointer}/column")
    uses: dict[str, int] = defaultdict(int)
    declared = (locus.genotypes and tuple(locus.genotypes)) or column.genotypes
    counts = np.bincount(column.codes, minlength=len(column.labels)).tolist()
    for label, count, missing in zip(column.labels, counts, variable.missing, strict=True):
        if count and label and (not missing or label in (declared or ())):
            uses[label] += count
    if len(uses) > MOST_GENOTYPES:
        raise InputError(
            f"{column.name} has over {MOST_GENOTYPES:,} labels, so it is no locus.", variable.pointer
        )
    try:
        calls = _declared_calls(tuple(uses), declared, variable.pointer) if declared else read_calls(uses)
        if diallelic and not calls.diallelic:
            raise _not_diallelic(calls, uses)
    except UnreadableCallError as error:
        raise variable.error(error.label, error.cause, "the genotype") from None

    genotypes = list(calls.diallelic or sorted(set(calls.genotype_of.values()), key=_genotype_order))
    code_of = {genotype: code for code, genotype in enumerate(genotypes)}
    code_of = dict.fromkeys(calls.ambiguous, AMBIGUOUS) | {
        label: code_of[g] for label, g in calls.genotype_of.items()
    }
    spellings = defaultdict(list)
    for label, genotype in sorted(calls.genotype_of.items()):
        spellings[genotype].append(label)
    echo = LocusEcho(
        name=locus.name or column.name,
        genotypes=genotypes,
        alleles=(locus.alleles or _allele_names(column, calls)) if calls.diallelic else None,
        merges=[Merge(genotype=g, spellings=spellings[g]) for g in genotypes if set(spellings[g]) - {g}],
    )
    return CodedLocus(np.array([code_of.get(label, MISSING) for label in column.labels])[column.codes], echo)


def _genotype_order(genotype: str) -> list[object]:
    return [natural(allele) for allele in genotype.split("/")]


def _allele_names(column: Column, calls: Calls) -> list[str]:
    """The format's names, turned round if the caller declared its genotypes in the other order."""
    if column.alleles and column.genotypes and calls.diallelic:
        homozygotes = [calls.genotype_of.get(genotype) for genotype in column.genotypes[::2]]
        if (
            calls.diallelic == column.genotypes
            or calls.diallelic[0] == homozygotes[0]
            or calls.diallelic[2] == homozygotes[1]
        ):
            return list(column.alleles)
        if calls.diallelic[0] == homozygotes[1] or calls.diallelic[2] == homozygotes[0]:
            return list(column.alleles[::-1])
    return list(calls.alleles)


@lru_cache(maxsize=1024)
def _declared_calls(labels: tuple[str, ...], declared: tuple[str, ...], pointer: str) -> Calls:
    """A label matches a declared one exactly or, where that leaves no doubt, in any case and allele order."""
    first, middle, last = declared
    if len(set(declared)) < 3:
        raise InputError("The three genotypes must differ.", f"{pointer}/genotypes")

    def unordered(label: str) -> object:
        return tuple(sorted(split_alleles(label) or [label]))

    genotype_of = {}
    for label in labels:
        for form in (str, unordered, comparable, lambda text: unordered(comparable(text))):
            if len(matches := [genotype for genotype in declared if form(genotype) == form(label)]) == 1:
                genotype_of[label] = matches[0]
                break
    if unplaced := [label for label in labels if label not in genotype_of and not is_no_call(label)]:
        # Other spellings and partial calls show themselves when read together with the declared labels.
        try:
            together = read_calls(dict.fromkeys([*declared, *unplaced], 1)).genotype_of
        except UnreadableCallError:
            together = {label: label for label in unplaced}
        meant = {together[genotype]: genotype for genotype in declared if genotype in together}
        for label in filter(together.__contains__, unplaced):
            if len(meant) < 3 or together[label] not in meant:
                raise UnreadableCallError(label, f"is none of the genotypes {examples(declared)}.")
            genotype_of[label] = meant[together[label]]
    ends = [split_alleles(first) or (first, first), split_alleles(last) or (last, last)]
    named = all(one == two and not one.isdigit() for one, two in ends)
    return Calls(
        genotype_of,
        diallelic=(first, middle, last),
        alleles=(ends[0][0], ends[1][0]) if named else ("1", "2"),
    )


def _not_diallelic(calls: Calls, uses: dict[str, int]) -> UnreadableCallError:
    if not calls.alleles:
        label = min(
            calls.genotype_of or uses, key=lambda label: (label.upper() in tuple("AHB012"), uses[label])
        )
        cause = (
            f"is one of {examples(sorted(uses))}, whose order is unknown: declare genotypes as 1/1, 1/2, 2/2."
        )
        return UnreadableCallError(label, cause)
    carried = {label: set(split_alleles(genotype) or ()) for label, genotype in calls.genotype_of.items()}
    common = sorted(
        calls.alleles, key=lambda allele: -sum(uses[label] for label in carried if allele in carried[label])
    )
    label = next(label for label in carried if carried[label] - set(common[:2]))
    return UnreadableCallError(
        label, f"has an allele besides {common[0]} and {common[1]}, and this analysis takes two."
    )
