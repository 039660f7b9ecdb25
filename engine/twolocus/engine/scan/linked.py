"""Pairs that could tag one untyped variant, and the models that judge them beyond it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from twolocus.engine.arrays import Floats, Words
from twolocus.engine.cholesky import factor, rank
from twolocus.engine.compiled import inner
from twolocus.engine.interaction.tagging import fill_doses, may_share_variant, weaker
from twolocus.engine.scan.bits import popcount
from twolocus.engine.scan.equations import ComparedModels, assemble

MAIN_TERMS = 5
UNLINKED = -1


@dataclass(frozen=True)
class MarkerMap:
    places: Floats
    crossed: bool
    controls: Words
    """All samples, for a quantitative trait."""
    loadings: Floats
    """Markers by covariates: the covariances, which are no sign of linkage."""
    independent_share: float = 1.0
    """What a sample is worth as evidence of association, given its relatives."""


class Linkage(NamedTuple):
    places: Floats
    crossed: bool
    controls: Words
    loadings: Floats
    independent_share: float
    models: ComparedModels
    """The term after the main effects is the current pair's haplotype dose. `reduced` is 0 if none is wanted."""
    counts: Floats
    matrix: Floats


def linkage_for(marker_map: MarkerMap, models: ComparedModels) -> Linkage:
    # In a saturated model the dose takes the place of the last product.
    basis = np.insert(models.basis, MAIN_TERMS, 0.0, axis=0)[:9]
    beyond = models._replace(basis=basis, reduced=(MAIN_TERMS + 1) * (models.reduced == MAIN_TERMS))
    fields = marker_map.places, marker_map.crossed, marker_map.controls, marker_map.loadings
    return Linkage(*fields, marker_map.independent_share, beyond, np.empty((9, 2)), np.empty((9, 9)))


@inner
def linked_df(planes: Words, a: int, b: int, linkage: Linkage) -> int:
    """UNLINKED, or the d.f. that are left beyond one variant. In that case the models are set up for this pair."""
    counts, models = linkage.counts, linkage.models
    if not models.reduced:
        return UNLINKED
    for cell in range(9):
        everyone = controls = 0
        one, other = planes[a, cell // 3], planes[b, cell % 3]
        for word in range(len(one)):
            everyone += popcount(one[word] & other[word])
            controls += popcount(one[word] & other[word] & linkage.controls[word])
        counts[cell, 0], counts[cell, 1] = everyone, controls
    loadings = linkage.loadings[a], linkage.loadings[b]
    correlation, z = weaker(_association(counts[:, 0], *loadings), _association(counts[:, 1], *loadings))
    if not may_share_variant(
        linkage.places[a], linkage.places[b], correlation, z * math.sqrt(linkage.independent_share)
    ):
        return UNLINKED
    doses = models.basis[MAIN_TERMS]
    fill_doses(counts[:, 0], linkage.crossed, doses)
    if doses[8] == 0:
        return UNLINKED
    assemble(linkage.matrix, linkage.matrix[:0], counts, models.basis)
    factor(linkage.matrix, len(models.basis), 1e-7)
    return rank(linkage.matrix, len(models.basis)) - rank(linkage.matrix, models.reduced)


@inner
def _association(counts: Floats, loadings_a: Floats, loadings_b: Floats) -> tuple[float, float]:
    """The correlation of the allele counts given the covariates, and its z."""
    size = sum_a = sum_b = squares_a = squares_b = products = 0.0
    for cell in range(9):
        x, y, count = cell // 3, cell % 3, counts[cell]
        size, sum_a, sum_b = size + count, sum_a + count * x, sum_b + count * y
        squares_a, squares_b, products = (
            squares_a + count * x * x,
            squares_b + count * y * y,
            products + count * x * y,
        )
    of_a, of_b = squares_a / size - (sum_a / size) ** 2, squares_b / size - (sum_b / size) ** 2
    shared = products / size - sum_a * sum_b / size**2
    for covariate in range(len(loadings_a)):
        with_a, with_b = loadings_a[covariate], loadings_b[covariate]
        of_a, of_b, shared = of_a - with_a**2, of_b - with_b**2, shared - with_a * with_b
    correlation = shared / math.sqrt(of_a * of_b) if of_a > 1e-9 and of_b > 1e-9 else 0.0
    return correlation, correlation * math.sqrt(size)


@inner
def correlation_of(one: Words, other: Words) -> tuple[float, float]:
    """Of two markers' allele counts where both are called, and its z."""
    size = sum_a = sum_b = twos_a = twos_b = products = 0
    for word in range(one.shape[1]):
        called_a, called_b = one[0, word] | one[1, word] | one[2, word], ~other[3, word]
        a1, a2 = one[1, word] & called_b, one[2, word] & called_b
        b1, b2 = other[1, word] & called_a, other[2, word] & called_a
        size += popcount(called_a & called_b)
        sum_a, sum_b, twos_a, twos_b = (
            sum_a + popcount(a1),
            sum_b + popcount(b1),
            twos_a + popcount(a2),
            twos_b + popcount(b2),
        )
        products += popcount(a1 & b1) + 2 * popcount(a1 & b2 | a2 & b1) + 4 * popcount(a2 & b2)
    sum_a, sum_b = sum_a + 2 * twos_a, sum_b + 2 * twos_b
    spreads = float(size * (sum_a + 2 * twos_a) - sum_a**2) * (size * (sum_b + 2 * twos_b) - sum_b**2)
    correlation = (size * products - sum_a * sum_b) / math.sqrt(spreads) if spreads else 0.0
    return correlation, correlation * math.sqrt(size)
