"""Which of a dataset's chromosomes are not autosomes, although numbers or accessions stand for their names."""

import re
from collections import defaultdict
from dataclasses import replace

import numpy as np

from twolocus.engine.data.loci import copies_of
from twolocus.engine.data.request import Species
from twolocus.engine.data.sex import SEX_COLUMN, in_one_sex, read_sexes
from twolocus.engine.data.table import Codes, Column

AUTOSOMES = {"human": 22, "mouse": 19, "rat": 20, "cattle": 29, "goat": 29, "sheep": 26, "horse": 31}
AUTOSOMES |= {"dog": 38, "pig": 18, "cat": 18}
AFTER_AUTOSOMES = ("X", "Y", "XY", "MT")
"""As PLINK numbers them. XY is the pseudoautosomal region."""
ACCESSIONS = {
    "X": "NC_000023 CM000685 NC_060947 NC_000086 CM001013 NC_005120 NC_051356 NC_037357 AC_000187 NC_006621 "
    "NC_051843 NC_010461 NC_009175 NC_056080 NC_004354 NC_003284",
    "Y": "NC_000024 CM000686 NC_060948 NC_000087 CM001014 NC_051357 NC_010462",
    "Z": "NC_006127",
    "W": "NC_006126",
    "MT": "NC_012920 J01415 NC_005089 NC_001665 NC_006853 NC_002008 NC_000845 NC_001640 NC_001941",
}
"""Those of the common assemblies of humans, model animals and livestock."""
OF_ACCESSION = {
    accession: name for name, accessions in ACCESSIONS.items() for accession in accessions.split()
}
MOST_MARKERS = 200


def with_named_chromosomes(columns: list[Column], species: Species | None) -> list[Column]:
    on = defaultdict(list)
    for column in columns:
        if column.chromosome:
            on[_bare(column.chromosome)].append(column)
    names = {chromosome: OF_ACCESSION[chromosome] for chromosome in on if chromosome in OF_ACCESSION}
    numbers = sorted(int(chromosome) for chromosome in on if chromosome.isdecimal() and len(chromosome) < 4)
    if "X" in on and {"IX", "XI"} & on.keys():
        names["X"] = "X (10)"
    elif species:
        names |= _numbered_from(AUTOSOMES.get(species))
    elif numbers and not {"X", "Z"} & {*on, *names.values()}:
        sex = next((column for column in columns if SEX_COLUMN.fullmatch(column.name)), None)
        names |= _judged(numbers, on, read_sexes(sex) if sex else None)
    return [
        replace(column, chromosome=names[bare])
        if column.chromosome and (bare := _bare(column.chromosome)) in names
        else column
        for column in columns
    ]


def _bare(chromosome: str) -> str:
    return re.sub(r"^(CHR(OM(OSOME)?)?)?[ ._]?0*(?=\w)|\.\d+$", "", chromosome.upper())


def _numbered_from(autosomes: int | None) -> dict[str, str]:
    return (
        {str(number): name for number, name in enumerate(AFTER_AUTOSOMES, autosomes + 1)} if autosomes else {}
    )


def _judged(numbers: list[int], on: dict[str, list[Column]], sexes: Codes | None) -> dict[str, str]:
    """The map suggests a species, and the calls have the last word."""
    top = numbers[-1]
    human = 23 <= top <= 26
    ends_in_x = top in (20, 27, 30, 32) and top - 1 in numbers
    suspects = _numbered_from(22 if human else 38 if 39 <= top <= 42 else top - 1 if ends_in_x else None)
    names = {}
    for number in map(str, numbers[-len(AFTER_AUTOSOMES) :]):
        if number not in suspects and (sexes is None or int(number) < 19):
            continue
        markers = on[number][:: 1 + len(on[number]) // MOST_MARKERS]
        is_autosome = _is_autosome(markers, suspects.get(number), sexes)
        # Most such maps are human, so a marker or two do not overturn that.
        if number in suspects and (not is_autosome or (human and len(markers) < 5)):
            names[number] = suspects[number]
        elif is_autosome is False:
            names[number] = "X"
    return names


def _is_autosome(markers: list[Column], suspected: str | None, sexes: Codes | None) -> bool | None:
    """None if the calls do not tell."""
    called = mixed = np.zeros(len(markers[0].codes))
    for copies in map(copies_of, markers):
        called, mixed = called + (copies >= 0), mixed + (copies == 1)
    heterozygous = (mixed > 0.02 * called)[called > 0]
    if sexes is not None and in_one_sex(heterozygous, sexes[called > 0]):
        return False
    if not heterozygous.any():
        # In inbred lines nothing is miscounted, but Y and MT look like this in any sample.
        return True if suspected == "X" and len(markers) >= 5 else None
    if suspected in ("Y", "MT"):
        return True if heterozygous.mean() > 0.2 else None
    if sexes is not None:
        of_sex = [heterozygous[sexes[called > 0] == sex] for sex in (0, 1)]
        if all(len(each) and each.mean() > 0.3 * heterozygous.mean() and each.sum() > 2 for each in of_sex):
            return True
    return True if heterozygous.mean() > 0.9 else None
