"""Whether the two loci of a test could tag one untyped variant, and what that could explain."""

import math
from itertools import product

import numpy as np
from scipy import special

from twolocus.engine import spans
from twolocus.engine.arrays import Floats
from twolocus.engine.data.alleles import split_alleles
from twolocus.engine.data.loci import CodedLocus
from twolocus.engine.data.observations import Observations
from twolocus.engine.data.traits import rescaled
from twolocus.engine.interaction.design import CellLayout
from twolocus.engine.interaction.request import InteractionTestRequest
from twolocus.engine.interaction.tagging import (
    ASSOCIATED_Z,
    haplotype_doses,
    may_share_variant,
    places_of,
    weaker,
)
from twolocus.engine.schema import CROSSES


def tagged_doses(data: Observations, layout: CellLayout, request: InteractionTestRequest) -> Floats | None:
    """As columns, what one untyped variant could add to the cells beyond the markers' own effects, if it could."""
    of_a, of_b = map(_allele_counts, data.loci)
    if of_a is None or of_b is None or request.exposure:
        return None
    sizes = np.ones(len(of_a)) if (given := layout.row_sizes(data)) is None else given
    one, other = places_of([data.a.echo, data.b.echo])
    # Most loci are plainly unlinked, which is quick to see.
    centred_a, centred_b = (counts - sizes @ counts / sizes.sum() for counts in (of_a, of_b))
    spreads = np.sqrt(np.outer(sizes @ centred_a**2, sizes @ centred_b**2)).clip(1e-9)
    if not may_share_variant(
        one, other, 2 * np.abs((centred_a.T * sizes) @ centred_b / spreads).max(), math.inf
    ):
        return None
    associations = [_association(data, layout, of_a, of_b, sizes)]
    if data.binary:
        controls = sizes - data.values * (sizes if layout.candidates else 1)
        associations.append(_association(data, layout, of_a, of_b, controls))
    elif (candidates := layout.candidates) and candidates.selective and candidates.terms is not None:
        # Fitted frequencies take skew for association, which the typed would show at any one value of the trait.
        ranks = rescaled("rank_normal", data.values)[:, None]
        associations.append(_association(data, layout, of_a, of_b, np.floor(candidates.chances), ranks))
    pairs = zip(associations[0], associations[-1], strict=True)
    if not any(may_share_variant(one, other, *weaker(*pair)) for pair in pairs):
        return None
    if of_a.shape[1] == of_b.shape[1] == 1:
        cells = (3 * of_a + of_b)[:, 0].astype(np.int64)
        crossed = request.design in CROSSES or (data.a.biparental and data.b.biparental)
        doses = haplotype_doses(np.bincount(cells, sizes, 9).astype(np.float64), crossed)[cells]
        return (
            (np.bincount(layout.cell_of_row, sizes * doses) / layout.counts)[:, None] if doses.any() else None
        )
    # Only a double heterozygote's haplotypes are in doubt, so each of those gets a value of its own.
    of_a, of_b = (
        np.column_stack([np.bincount(layout.cell_of_row, sizes * each) for each in counts.T])
        / layout.counts[:, None]
        for counts in (of_a, of_b)
    )
    in_doubt = np.isclose(of_a, 1).any(axis=1) & np.isclose(of_b, 1).any(axis=1)
    return np.hstack(
        [(of_a[:, :, None] * of_b[:, None]).reshape(len(of_a), -1), layout.saturated[:, in_doubt]]
    )


def _allele_counts(locus: CodedLocus) -> Floats | None:
    """Rows by all alleles but the first, unless the locus's classes are no genotypes."""
    if (copies := locus.codes if locus.diallelic else locus.copies) is not None:
        return copies[:, None].astype(np.float64)
    pairs = [split_alleles(label) or () for label in locus.labels]
    alleles = sorted({allele for pair in pairs for allele in pair})[1:]
    if not (all(pairs) and alleles):
        return None
    return np.array([[pair.count(allele) for allele in alleles] for pair in pairs], np.float64)[locus.codes]


def _association(
    data: Observations, layout: CellLayout, of_a: Floats, of_b: Floats, weights: Floats, *given: Floats
) -> list[tuple[float, float]]:
    """For each two alleles, their correlation given the covariates, and its z, which allows for relatives."""
    adjusted = layout.covariates.varying, layout.of_rows(data.relatedness.ancestry(layout.size))
    design, size = np.column_stack([np.ones(len(of_a)), *adjusted, *given]), weights.sum()
    if np.count_nonzero(weights) <= design.shape[1]:
        return [(0.0, 0.0) for _ in product(of_a.T, of_b.T)]
    fitted, found = spans.weighted_span(design, weights), list[tuple[float, float]]()
    ones, others = (np.sqrt(weights)[:, None] * counts for counts in (of_a, of_b))
    ones, others = ((each - fitted @ (fitted.T @ each)).T for each in (ones, others))
    # Among many pairs of alleles, one must stand out the more.
    among = special.ndtri(special.ndtr(-ASSOCIATED_Z) / len(ones) / len(others)) / -ASSOCIATED_Z
    for one, other in product(ones, others):
        spread = max(math.sqrt((one @ one) * (other @ other)), 1e-9)
        variance = spread**2 / size * data.relatedness.inflation
        for groups in map(layout.of_rows, data.relatedness.groupings):
            sums = np.bincount(groups, one * other)
            variance = max(variance, ((sums - np.bincount(groups, weights) / size * sums.sum()) ** 2).sum())
        found.append((float(one @ other / spread), float(one @ other / math.sqrt(variance) / among)))
    return found
