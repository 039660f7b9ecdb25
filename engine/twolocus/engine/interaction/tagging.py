"""Two markers can together tag one untyped variant that neither tags alone, and then seem to interact.

The rule and the doses are kernels, so that a scan applies the very ones that a test does.
"""

from collections.abc import Sequence

import numpy as np

from twolocus.engine.arrays import Floats
from twolocus.engine.compiled import inner, kernel
from twolocus.engine.data.loci import UNPLACED, LocusEcho, map_place

ASSOCIATED_Z = 3.29
"""A p-value of 0.001."""

LEAST_CORRELATION = 0.1
"""In a large sample, a trace of population structure is a likelier cause of less than this."""

MISPLACED_CORRELATION = 0.5
"""Markers that go together more closely than this may be linked, whatever the map says."""


def places_of(markers: Sequence[LocusEcho]) -> Floats:
    return places_on([marker.chromosome for marker in markers], np.array(list(map(map_place, markers))))


def places_on(chromosomes: Sequence[str | None], along: Floats) -> Floats:
    """A row for each: a number for its chromosome, and its place on that. NaN stands for what is not known."""
    numbers = {
        name: np.nan if name in UNPLACED else number for number, name in enumerate(dict.fromkeys(chromosomes))
    }
    return np.column_stack([list(map(numbers.__getitem__, chromosomes)), along])


@inner
def weaker(in_all: tuple[float, float], in_controls: tuple[float, float]) -> tuple[float, float]:
    """Of two associations, each a correlation and its z.

    An interaction itself associates the loci in a sample that is rich in cases, or among the controls of a common
    trait. Only linkage does so in both, and in the same direction.
    """
    if in_all[1] * in_controls[1] <= 0:
        return 0.0, 0.0
    return in_all if abs(in_all[1]) < abs(in_controls[1]) else in_controls


@inner
def may_share_variant(one: Floats, other: Floats, correlation: float, z: float) -> bool:
    """From the two markers' places and their association."""
    if one[0] == other[0] and abs(one[1] - other[1]) <= 1:
        return True
    apart = abs(one[0] - other[0]) > 0
    return abs(z) > ASSOCIATED_Z and abs(correlation) > (
        MISPLACED_CORRELATION if apart else LEAST_CORRELATION
    )


@kernel
def haplotype_doses(counts: Floats, crossed: bool) -> Floats:
    """For the nine cells, with these counts."""
    doses = np.empty(9)
    fill_doses(counts, crossed, doses)
    return doses


@inner
def fill_doses(counts: Floats, crossed: bool, doses: Floats) -> None:
    """Each cell's expected number of haplotypes with allele 2 at both markers.

    An additive variant adds up over haplotypes, so this is all that it can add to the markers' own effects. In a
    cross it adds nothing. There only its dominance can, which pairs an allele with one on the other haplotype.
    """
    neither = 2 * counts[0] + counts[1] + counts[3]
    only_b = 2 * counts[2] + counts[1] + counts[5]
    only_a = 2 * counts[6] + counts[3] + counts[7]
    both = 2 * counts[8] + counts[5] + counts[7]
    coupled = 0.5
    for _ in range(200):
        together, apart = coupled * counts[4], (1 - coupled) * counts[4]
        coupling, repulsion = (neither + together) * (both + together), (only_a + apart) * (only_b + apart)
        before, coupled = coupled, coupling / (coupling + repulsion) if coupling + repulsion else 0.5
        if abs(coupled - before) < 1e-9:
            break
    has_dominance = True
    for genotype in range(3):
        has_dominance &= counts[3 * genotype] + counts[3 * genotype + 1] + counts[3 * genotype + 2] > 0
    for cell in range(9):
        doses[cell] = (cell // 3) * (cell % 3) / 2 if has_dominance or not crossed else 0.0
    doses[4] = (1 - coupled) * has_dominance if crossed else coupled
