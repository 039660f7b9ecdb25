"""Labels that leave two genotypes open, such as R/qtl's C and D."""

import re
from dataclasses import replace

import numpy as np

from twolocus.engine.data.alleles import split_alleles
from twolocus.engine.data.codings import CARRIER, NEGATION
from twolocus.engine.data.columns import Column
from twolocus.engine.data.crosses.meiosis import Masks
from twolocus.engine.data.labels import comparable
from twolocus.engine.data.loci import CodedLocus, LocusEcho, code_locus
from twolocus.engine.data.request import Locus
from twolocus.engine.data.variable import Variable

NOT_FIRST, NOT_LAST = 0b110, 0b011
BY_CODING = {
    ("A", "H", "B"): {"c": NOT_FIRST, "d": NOT_LAST},
    ("1", "2", "3"): {"5": NOT_FIRST, "4": NOT_LAST},
}
NOT = re.compile(rf"{NEGATION.pattern}|not (.+)", re.IGNORECASE)
EITHER = re.compile(r"(.+?) or (.+)", re.IGNORECASE)


def is_partial(label: str, column: Column) -> bool:
    lettered = {"cross": ("c", "d"), "ordinal": ("4", "5")}.get(column.coding or "", ())
    return bool(label.lower() in lettered or NOT.fullmatch(label) or CARRIER.fullmatch(label))


def read_masks(variable: Variable, genotypes: list[str] | None) -> tuple[Masks, LocusEcho]:
    """For each sample, a bit for each genotype that its call allows. A dominant marker has three genotypes too."""
    whole = variable.column.blanking(lambda label: is_partial(label, variable.column))
    coded = code_locus(
        replace(variable, column=whole), Locus(genotypes=genotypes, autosomal=True), "diallelic"
    )
    return masks_of(variable, coded), coded.echo


def masks_of(variable: Variable, locus: CodedLocus) -> Masks:
    """`locus` has two alleles, and the whole calls of the variable."""
    column = variable.column
    partial = np.array([_partial_mask(label, locus.labels) for label in column.labels], np.uint8)
    return np.where(locus.codes < 0, partial[column.codes], 1 << locus.codes.clip(0)).astype(np.uint8)


def _partial_mask(label: str, genotypes: list[str]) -> int:
    def bits(spelling: str) -> int:
        return sum(1 << code for code, each in enumerate(genotypes) if _alleles(each) == _alleles(spelling))

    if found := NOT.fullmatch(label):
        excluded = bits(found[1] or found[2] or found[4])
        return excluded and 0b111 - excluded
    if found := EITHER.fullmatch(label):
        return bits(found[1]) and bits(found[2]) and bits(found[1]) | bits(found[2])
    if found := CARRIER.fullmatch(label):
        return {0b001: NOT_LAST, 0b100: NOT_FIRST}.get(bits(f"{found[1]}/{found[1]}"), 0)
    return BY_CODING.get((genotypes[0], genotypes[1], genotypes[2]), {}).get(comparable(label), 0)


def _alleles(genotype: str) -> list[str]:
    return sorted(split_alleles(genotype) or [genotype])
