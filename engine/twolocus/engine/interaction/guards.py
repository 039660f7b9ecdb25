"""Terms that keep something else from passing for an interaction. The trait has no say in which are used."""

import math
from dataclasses import replace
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

GOES_WITH = 0.05
"""A covariate goes with a locus below this p-value. Short of it, it can add only a trace to a test's χ²."""

FEWEST_FOR_SLOPE = 20
MOST_SLOPES = 4


def with_covariate_terms(data: Observations, layout: CellLayout) -> Observations:
    """If a covariate goes with one locus and changes the effect of the other, the loci seem to interact.

    So each locus is multiplied by the combinations of covariates that go with the other (after Keller, 2014).
    Axes of ancestry that the markers show count as covariates.
    """
    axes = data.relatedness.ancestry(len(data.values))
    covariates = np.hstack([layout.covariates.varying, axes])
    if data.sizes is not None or not (covariates.size or data.gradient):
        return data
    of_a = _scores(data.a)
    of_b = _centred(data.gradient.shares[:, None]) if data.gradient else _scores(data.b)
    with_a, with_b = (_going_with(covariates, scores) for scores in (of_a, of_b))
    pairs = [(with_b, of_a), (with_a, of_b), (with_a[:, :1], with_b[:, :1])]
    terms = [*axes.T, *(one * other for ones, others in pairs for one in ones.T for other in others.T)]
    if data.gradient and _going_with(of_b, of_a).size:
        terms += list(_bends(of_b[:, 0]).T)
    confounded = layout.covariates.confounded.shape[1]
    while terms:
        guarded = replace(data, covariates=np.column_stack([data.covariates, *terms]))
        # A term that the cells determine would take a degree of freedom from the interaction itself.
        if CellLayout.of(guarded).covariates.confounded.shape[1] == confounded:
            return guarded
        terms.pop()
    return data


def _bends(exposure: Floats) -> Floats:
    """Curves in an exposure of length 1. Genotypes that lie along one curve would else seem to differ in slope."""
    scores = rescaled("rank_normal", exposure)
    curves = _centred(
        np.column_stack([exposure**2 * len(exposure), scores, scores**2, scores**3, np.abs(scores) ** 3])
    )
    vectors, lengths, _ = np.linalg.svd(curves - np.outer(exposure, exposure @ curves), full_matrices=False)
    return np.asarray(vectors[:, lengths > 1e-4])


def _scores(locus: CodedLocus) -> Floats:
    """An orthonormal basis of what sets the locus's commoner genotypes apart."""
    counts = np.bincount(locus.codes)
    common = np.argsort(-counts, kind="stable")[: MOST_SLOPES + 1]
    common = common[counts[common] >= FEWEST_FOR_SLOPE]
    if locus.ordered and len(common) < 3:
        return _centred(locus.codes[:, None].astype(np.float64))
    return _centred((locus.codes[:, None] == common).astype(np.float64))


def _centred(columns: Floats) -> Floats:
    columns = columns - columns.mean(axis=0)
    variances, directions = np.linalg.eigh(columns.T @ columns)
    kept = variances > 1e-9 * variances.max(initial=0)
    return np.asarray(columns @ (directions[:, kept] / np.sqrt(variances[kept])))


def _going_with(covariates: Floats, scores: Floats) -> Floats:
    """The significant canonical variates, by Pillai's trace."""
    covariates = _centred(covariates)
    directions, correlations, _ = np.linalg.svd(covariates.T @ scores, full_matrices=False)
    count = 0
    while count < len(correlations):
        df = (covariates.shape[1] - count) * (scores.shape[1] - count)
        if special.chdtrc(df, len(scores) * (correlations[count:] ** 2).sum()) > GOES_WITH:
            break
        count += 1
    return np.asarray(covariates @ directions[:, :count])


def tagged_doses(data: Observations, layout: CellLayout, request: InteractionTestRequest) -> Floats | None:
    """As columns, what one untyped variant could add to the cells beyond the markers' own effects, if it could."""
    of_a, of_b = map(_allele_counts, data.loci)
    if of_a is None or of_b is None or request.exposure:
        return None
    sizes = np.ones(len(of_a)) if data.sizes is None else data.sizes
    associations = [_association(data, layout, of_a, of_b, sizes)]
    associations += [_association(data, layout, of_a, of_b, sizes - data.values)] if data.binary else []
    one, other = places_of([data.a.echo, data.b.echo])
    pairs = zip(associations[0], associations[-1], strict=True)
    if not any(may_share_variant(one, other, *weaker(*pair)) for pair in pairs):
        return None
    if of_a.shape[1] == of_b.shape[1] == 1:
        cells = (3 * of_a + of_b)[:, 0].astype(np.int64)
        crossed = request.design in CROSSES or (data.a.biparental and data.b.biparental)
        doses = haplotype_doses(np.bincount(cells, sizes, 9).astype(np.float64), crossed)[cells]
        return (layout.sums(sizes * doses) / layout.counts)[:, None] if doses.any() else None
    # Only a double heterozygote's haplotypes are in doubt, so each of those gets a value of its own.
    of_a, of_b = (
        np.column_stack([layout.sums(sizes * each) for each in counts.T]) / layout.counts[:, None]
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
    data: Observations, layout: CellLayout, of_a: Floats, of_b: Floats, weights: Floats
) -> list[tuple[float, float]]:
    """For each two alleles, their correlation given the covariates, and its z, which allows for relatives."""
    design, size = np.column_stack([np.ones(len(of_a)), layout.covariates.varying]), weights.sum()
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
        for groups in data.relatedness.groupings:
            sums = np.bincount(groups, one * other)
            variance = max(variance, ((sums - np.bincount(groups, weights) / size * sums.sum()) ** 2).sum())
        found.append((float(one @ other / spread), float(one @ other / math.sqrt(variance) / among)))
    return found
