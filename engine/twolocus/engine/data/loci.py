"""A column of genotype labels as integer codes."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

import numpy as np

from twolocus.engine.arrays import Flags, Floats, Ints
from twolocus.engine.data.alleles import split_alleles
from twolocus.engine.data.blocks import Variant, Variants
from twolocus.engine.data.calls import Calls, Hints, UnreadableCallError, Uses, is_no_call, natural
from twolocus.engine.data.codings import NUMBER, read_calls
from twolocus.engine.data.columns import Codes, Column, spelt
from twolocus.engine.data.labels import comparable
from twolocus.engine.data.request import Coding, Locus
from twolocus.engine.data.sex import (
    SexLinkedError,
    differs_by_sex,
    false_heterozygotes,
    is_hemizygous,
    is_x,
    named_linkage,
)
from twolocus.engine.data.table import examples
from twolocus.engine.data.variable import Variable
from twolocus.engine.errors import InputError
from twolocus.engine.schema import Position, ReplyModel

MISSING, AMBIGUOUS = -1, -2
NEAR_BASE_PAIRS, NEAR_CENTIMORGANS = 1_000_000, 1.0
UNPLACED = (None, "0", "un", "Un", "UN")
MOST_GENOTYPES = 10_000
MOST_SPELLINGS = 20
GENE_PRESENT = re.compile(r"present|positive|(non|not)[ -]?null|functional|active", re.IGNORECASE)
DOSAGE = re.compile(r"-?[0-2]?([.,]\d*)?|\d([.,]\d+)?[eE]-\d+|-9")
COUNTS_SOMETHING = re.compile(
    r"score|activity|cop(y|ies)|cnv|^(AS|CYP\d[A-Z]\d+|DPYD)([ _](AS|CN))?$", re.IGNORECASE
)
"""In a column so named, 0.5 is no dosage and 4 no partial call."""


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
    """The spellings in the input that were read as another; up to 20 for each genotype."""
    chromosome: str | None = None
    position: Position | None = None
    centimorgans: float | None = None


def map_place(marker: LocusEcho | Column) -> float:
    """Along its chromosome, in units within which two markers could be associated with one variant; or NaN."""
    if marker.position is not None:
        return marker.position / NEAR_BASE_PAIRS
    return math.nan if marker.centimorgans is None else marker.centimorgans / NEAR_CENTIMORGANS


def map_places(variants: Variants) -> Floats:
    return np.where(
        np.isnan(variants.positions),
        variants.centimorgans / NEAR_CENTIMORGANS,
        variants.positions / NEAR_BASE_PAIRS,
    )


def echo_of(variant: Variant) -> LocusEcho:
    """Of a packed marker that is read as its file has it."""
    alleles, genotypes = spelt(variant.first, variant.second)
    return LocusEcho(**variant._asdict(), genotypes=list(genotypes), alleles=list(alleles), merges=[])


@dataclass(frozen=True)
class CodedLocus:
    codes: Ints
    """Each sample's index in `echo.genotypes`: for two alleles, its copies of allele 2. Negative if not called."""
    echo: LocusEcho
    biparental: bool = False
    """Its file or its labels are those of a cross between two inbred lines."""
    copies: Ints | None = None
    """Each sample's copies of allele 2, where a dominant or recessive coding has joined two genotypes."""
    reference: int | None = None
    """The class that the others are compared with, if that is not the commonest."""
    sex_linked: bool = False
    """It has to be analysed within each sex."""

    @property
    def labels(self) -> list[str]:
        return self.echo.genotypes

    @property
    def diallelic(self) -> bool:
        return self.echo.alleles is not None

    @property
    def ordered(self) -> bool:
        """Whether its codes are doses."""
        return self.diallelic or len(self.labels) == 2

    def taking(self, rows: Ints) -> "CodedLocus":
        return replace(
            self, codes=self.codes[rows], copies=None if self.copies is None else self.copies[rows]
        )

    def among(self, used: Flags) -> "CodedLocus":
        """A locus of classes keeps only those that some remaining sample has."""
        copies = None if self.copies is None else self.copies[used]
        if self.diallelic:
            return replace(self, codes=self.codes[used])
        seen, codes = np.unique(self.codes[used], return_inverse=True)
        echo = self.echo.model_copy(update={"genotypes": [self.labels[code] for code in seen]})
        reference = seen.tolist().index(self.reference) if self.reference in seen else None
        return replace(self, codes=codes, echo=echo, copies=copies, reference=reference)

    def in_two_classes(self, coding: Coding) -> "CodedLocus":
        split = 1 if coding == "dominant" else 2
        labels = [" or ".join(self.labels[:split]), " or ".join(self.labels[split:])]
        echo = self.echo.model_copy(update={"genotypes": labels, "alleles": None})
        codes = np.where(self.codes < 0, self.codes, self.codes >= split)
        return replace(self, codes=codes, echo=echo, copies=self.codes, reference=0)


def joint_codes(genotypes: Sequence[Ints]) -> Ints:
    """A number from 0 for each combination that occurs."""
    joint = np.zeros(len(genotypes[0]), np.int64)
    for codes in genotypes:
        combined = joint * (int(codes.max()) - AMBIGUOUS + 1) + (codes - AMBIGUOUS)
        joint = np.unique(combined, return_inverse=True)[1]
    return joint


Wanted = Literal["diallelic", "scannable", "any"]
"""A scan takes a marker's two dominant classes too."""


def code_locus(
    variable: Variable, locus: Locus, wanted: Wanted, sexes: Codes | None = None, *, inbred: bool = False
) -> CodedLocus:
    """In `inbred` lines no one is heterozygous, so X is like any other chromosome."""
    column = variable.column
    of_x, linkage = is_x(column), named_linkage(column)
    if linkage and not locus.autosomal and not (of_x and (inbred or sexes is not None)):
        raise SexLinkedError(column.name, linkage, variable.pointer, with_sex=of_x)
    if column.part_of and not locus.genotypes:
        message = f"{column.name} holds just one allele of {column.part_of}. Name that column instead."
        raise InputError(message, variable.pointer)
    calls = _calls_of(variable, locus, wanted)
    genotypes = list(calls.diallelic or sorted(set(calls.genotype_of.values()), key=_genotype_order))
    code_of = {genotype: code for code, genotype in enumerate(genotypes)}
    code_of = dict.fromkeys(calls.ambiguous, AMBIGUOUS) | {
        label: code_of[g] for label, g in calls.genotype_of.items()
    }
    codes = np.array([code_of.get(label, MISSING) for label in column.labels])[column.codes]
    biparental, sex_linked = column.biparental or column.coding == "cross", False
    if sexes is not None and not inbred:
        copies = codes if calls.diallelic else np.where(codes < 0, codes, 0)
        sex_linked = of_x or is_hemizygous(copies, sexes)
        if sex_linked and locus.autosomal and differs_by_sex(copies, sexes, crossed=biparental):
            message = (
                f"{column.name} is sex-linked, and both sexes are in use, so sex would pass for its effect."
            )
            advice = "Leave autosomal out, and it is analysed within each sex."
            raise InputError(f"{message} {advice}", f"{variable.pointer}/autosomal")
        if sex_linked := sex_linked and not locus.autosomal:
            codes[false_heterozygotes(copies, sexes)] = MISSING
    spellings = defaultdict(list)
    for label, genotype in sorted(calls.genotype_of.items()):
        spellings[genotype].append(label)
    echo = LocusEcho(
        name=locus.name or column.name,
        genotypes=genotypes,
        alleles=(locus.alleles or _allele_names(column, calls)) if calls.diallelic else None,
        merges=[
            Merge(genotype=g, spellings=spellings[g][:MOST_SPELLINGS])
            for g in genotypes
            if set(spellings[g]) - {g}
        ],
        chromosome=column.chromosome,
        position=column.position,
        centimorgans=column.centimorgans,
    )
    return CodedLocus(codes, echo, biparental, sex_linked=sex_linked)


def _calls_of(variable: Variable, locus: Locus, wanted: Wanted) -> Calls:
    column = variable.column
    # A marker that PLINK found no call for has the alleles 0 and 0.
    of_format = column.genotypes if len(set(column.genotypes or ())) == 3 else None
    declared = (locus.genotypes and tuple(locus.genotypes)) or of_format
    uses: Uses = defaultdict(int)
    counts = np.bincount(column.codes, minlength=len(column.labels)).tolist()
    # A deleted gene, such as GSTM1, is called null.
    has_gene = any(GENE_PRESENT.fullmatch(label) for label in column.labels[:20])
    for label, count, missing in zip(column.labels, counts, variable.missing, strict=True):
        if (
            count
            and label
            and (not missing or label in (declared or ()) or (has_gene and label.lower() == "null"))
        ):
            uses[label] += count
    if len(uses) > MOST_GENOTYPES and sum(not DOSAGE.fullmatch(label) for label in uses) > MOST_GENOTYPES:
        raise InputError(
            f"{column.name} has over {MOST_GENOTYPES:,} labels, so it is no locus.", variable.pointer
        )
    numbers = filter(NUMBER.fullmatch, uses) if COUNTS_SOMETHING.search(column.name) else ()
    hints = Hints(column.coding, variable.declared.union(uses if variable.summarised else numbers))
    errors = list[InputError]()
    # Once some labels are set aside, others may show themselves, and one refusal should name them all.
    while len(errors) < 5:
        try:
            calls = (
                _declared_calls(tuple(uses), declared, variable.pointer)
                if declared
                else read_calls(uses, hints)
            )
        except UnreadableCallError as error:
            errors.append(variable.error(error.labels, error.cause, "the genotype"))
            uses = {label: uses[label] for label in sorted(uses.keys() - error.labels)}
            continue
        if errors:
            break
        if calls.diallelic or wanted == "any" or (calls.dominant and wanted == "scannable"):
            return calls
        unfit = _not_diallelic(calls, uses)
        raise variable.error(unfit.labels, unfit.cause, "the genotype")
    raise InputError.joined(errors)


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
    understood = {*genotype_of, f"not {first}", f"not {last}"}
    if unplaced := [label for label in labels if label not in understood and not is_no_call(label)]:
        # Other spellings and partial calls show themselves when read together with the declared labels.
        strays, uses = [], dict.fromkeys(declared, 10 * len(unplaced)) | dict.fromkeys(unplaced, 1)
        try:
            together = read_calls(uses, Hints()).genotype_of
        except UnreadableCallError as error:
            together, strays = {}, [label for label in error.labels if label in unplaced] or unplaced
        meant = {together[genotype]: genotype for genotype in declared if genotype in together}
        for label in filter(together.__contains__, unplaced):
            if len(meant) == 3 and together[label] in meant:
                genotype_of[label] = meant[together[label]]
            else:
                strays.append(label)
        if strays:
            raise UnreadableCallError(strays, f"is none of the genotypes {examples(declared)}.")
    ends = [split_alleles(first) or (first, first), split_alleles(last) or (last, last)]
    named = all(one == two and not one.isdigit() for one, two in ends)
    return Calls(
        genotype_of,
        diallelic=(first, middle, last),
        alleles=(ends[0][0], ends[1][0]) if named else ("1", "2"),
    )


def _not_diallelic(calls: Calls, uses: Uses) -> UnreadableCallError:
    if calls.dominant:
        return UnreadableCallError(
            calls.genotype_of, "is a dominant class, and this analysis needs genotypes."
        )
    if not calls.alleles:
        label = min(
            calls.genotype_of or uses, key=lambda label: (label.upper() in tuple("AHB012"), uses[label])
        )
        cause = (
            f"is one of {examples(sorted(uses))}, whose order is unknown: declare genotypes as 1/1, 1/2, 2/2."
        )
        return UnreadableCallError([label], cause)
    carried = {label: set(split_alleles(genotype) or ()) for label, genotype in calls.genotype_of.items()}
    common = sorted(
        calls.alleles, key=lambda allele: -sum(uses[label] for label in carried if allele in carried[label])
    )
    labels = [label for label in carried if carried[label] - set(common[:2])]
    return UnreadableCallError(
        labels, f"has an allele besides {common[0]} and {common[1]}, and this analysis takes two."
    )
