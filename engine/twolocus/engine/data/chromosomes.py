"""Which of a dataset's chromosomes are not autosomes, although numbers or accessions stand for their names."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from twolocus.engine.arrays import Flags
from twolocus.engine.data.blocks import MarkerBlock
from twolocus.engine.data.columns import Codes, Column
from twolocus.engine.data.joining import Joined
from twolocus.engine.data.loci import code_locus
from twolocus.engine.data.regions import bare_name
from twolocus.engine.data.request import Locus, Species
from twolocus.engine.data.sex import SEX_COLUMN, in_one_sex, read_sexes
from twolocus.engine.data.variable import Variable
from twolocus.engine.errors import InputError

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


def with_named_chromosomes(joined: Joined, species: Species | None) -> Joined:
    spellings = {column.chromosome for column in joined.columns}.union(
        *(b.variants.chromosomes for b in joined.markers)
    )
    on = {bare_name(spelling) for spelling in spellings if spelling}
    names = {chromosome: OF_ACCESSION[chromosome] for chromosome in on if chromosome in OF_ACCESSION}
    numbers = sorted(int(chromosome) for chromosome in on if chromosome.isdecimal() and int(chromosome) <= 60)
    if "X" in on and {"IX", "XI"} & on:
        names["X"] = "X (10)"
    elif species:
        names |= _numbered_from(AUTOSOMES.get(species))
    elif numbers and (23 <= numbers[-1] <= 26 or not {"X", "Z"} & {*on, *names.values()}):
        sex = next((column for column in joined.columns if SEX_COLUMN.fullmatch(column.name)), None)
        calls = cache(
            lambda number: Heterozygosity.of(
                _some_on(joined, {s for s in spellings if s and bare_name(s) == str(number)})
            )
        )
        names |= _judged(numbers, calls, read_sexes(sex) if sex else None)
    if not (new := {each: names[bare_name(each)] for each in spellings if each and bare_name(each) in names}):
        return joined

    def renamed(block: MarkerBlock) -> MarkerBlock:
        chromosomes = np.array([new.get(each, each) for each in block.variants.chromosomes], object)
        return replace(block, variants=replace(block.variants, chromosomes=chromosomes))

    columns = [replace(c, chromosome=new[c.chromosome]) if c.chromosome in new else c for c in joined.columns]
    return replace(joined, columns=columns, markers=list(map(renamed, joined.markers)))


def likely_name(chromosome: str, species: Species | None) -> str:
    """From its number or accession alone, before any call is read."""
    bare = bare_name(chromosome)
    return OF_ACCESSION.get(bare) or _numbered_from(AUTOSOMES.get(species or "human")).get(bare, bare)


def name_among(present: set[str], bare: str) -> str:
    """What a dataset with these chromosomes has renamed this number or accession to."""
    if bare in present:
        return bare
    last = max((int(each) for each in present if each.isdecimal()), default=None)
    found = [likely_name(bare, None), _numbered_from(last).get(bare)]
    return next((each for each in found if each and each in present), bare)


def _some_on(joined: Joined, spellings: set[str]) -> list[Column]:
    plain = [column for column in joined.columns if column.chromosome in spellings]
    packed = [
        (b, row)
        for b in joined.markers
        for row, each in enumerate(b.variants.chromosomes)
        if each in spellings
    ]
    step = 1 + (len(plain) + len(packed)) // MOST_MARKERS
    return plain[::step] + [block.column(row) for block, row in packed[::step]]


def _numbered_from(autosomes: int | None) -> dict[str, str]:
    return (
        {str(number): name for number, name in enumerate(AFTER_AUTOSOMES, autosomes + 1)} if autosomes else {}
    )


@dataclass(frozen=True)
class Heterozygosity:
    """Of a sample of one chromosome's markers."""

    markers: int
    called: Flags
    carriers: Flags
    """The samples that are heterozygous more often than errors would make them."""
    ratio: float
    """The heterozygous calls, over those that the allele frequencies lead one to expect."""

    @classmethod
    def of(cls, markers: list[Column]) -> "Heterozygosity":
        called = mixed = np.zeros(len(markers[0].codes))
        expected = 0.0
        for column in markers:
            with suppress(InputError):
                variable = Variable(column, "", lambda message, _: InputError(message))
                copies = code_locus(variable, Locus(autosomal=True), "diallelic").codes
                called, mixed = called + (copies >= 0), mixed + (copies == 1)
                count = int(copies[copies > 0].sum())
                expected += count * (1 - count / max(2 * (copies >= 0).sum(), 1))
        return cls(len(markers), called > 0, mixed > 0.02 * called, mixed.sum() / max(expected, 1))


def _judged(
    numbers: list[int], calls: Callable[[int], Heterozygosity], sexes: Codes | None
) -> dict[str, str]:
    """The map suggests a species, and the calls have the last word."""
    autosomes = _likely_autosomes(numbers, calls)
    suspects, names = _numbered_from(autosomes), {}
    for number in numbers[-len(AFTER_AUTOSOMES) :]:
        if suspected := suspects.get(str(number)):
            # Most such maps are human, so a marker or two do not overturn that.
            too_few = autosomes == AUTOSOMES["human"] and calls(number).markers < 5
            if too_few or not _is_autosome(calls(number), calls(numbers[0]), suspected, sexes):
                names[str(number)] = suspected
        elif sexes is not None and number >= 19 and _shows_x(calls(number), sexes):
            names[str(number)] = "X"
    return names


def _likely_autosomes(numbers: list[int], calls: Callable[[int], Heterozygosity]) -> int | None:
    """Of the species whose X would end the map, or be followed there only by what has no heterozygotes."""
    for last in (AUTOSOMES[species] for species in ("mouse", "sheep", "cattle", "horse")):
        haploid = [number for number in numbers if number in (last + 2, last + 4)]
        fits = {last, last + 1} <= set(numbers) and numbers[-1] <= last + (4 if haploid else 1)
        if fits and all(calls(number).ratio < 0.05 < calls(numbers[0]).ratio for number in haploid):
            return last
    return next((AUTOSOMES[x] for x in ("human", "dog") if 0 < numbers[-1] - AUTOSOMES[x] <= 4), None)


def _shows_x(calls: Heterozygosity, sexes: Codes) -> bool:
    return in_one_sex(calls.carriers[calls.called], sexes[calls.called])


def _is_autosome(calls: Heterozygosity, first: Heterozygosity, suspected: str, sexes: Codes | None) -> bool:
    """`first` is the map's first chromosome, which shows how inbred the samples are."""
    if not calls.carriers.any():
        # In inbred lines nothing is miscounted, but Y and MT look like this in any sample.
        return suspected == "X" and (calls.markers >= 5 or not first.carriers.any())
    share = calls.carriers[calls.called].mean()
    if suspected != "X":
        return bool(share > 0.2)
    if sexes is not None:
        of_sex = [calls.carriers[calls.called & (sexes == sex)] for sex in (0, 1)]
        if min(map(len, of_sex)) >= 10:
            return all(each.mean() > 0.3 * share for each in of_sex)
    return bool(share > 0.9 or calls.ratio > 0.75 * (min(first.ratio, 1) if first is not calls else 1))
