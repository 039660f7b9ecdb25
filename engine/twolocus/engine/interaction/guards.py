"""Terms that keep something else from passing for an interaction. The trait has no say in which are used."""

import math
from dataclasses import replace

import numpy as np
from scipy import special

from twolocus.engine import spans
from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.data.loci import CodedLocus
from twolocus.engine.data.observations import Observations
from twolocus.engine.interaction.design import CellLayout
from twolocus.engine.interaction.request import InteractionTestRequest
from twolocus.engine.interaction.tagging import (
    CROSSES,
    haplotype_doses,
    may_share_variant,
    places_of,
    weaker,
)

GOES_WITH = 0.05
"""A covariate goes with a locus below this p-value. Short of it, it can add only a trace to a test's χ²."""

FEWEST_FOR_SLOPE = 20
MOST_SLOPES = 4


def with_covariate_terms(data: Observations, layout: CellLayout) -> Observations:
    """If a covariate goes with one locus and changes the effect of the other, the loci seem to interact.

    So each locus is multiplied by the combinations of covariates that go with the other (after Keller, 2014).
    """
    if data.sizes is not None or not (layout.covariates.varying.size or data.gradient):
        return data
    of_a = _scores(data.a)
    of_b = _centred(data.gradient.shares[:, None]) if data.gradient else _scores(data.b)
    with_a, with_b = (_going_with(layout.covariates.varying, scores) for scores in (of_a, of_b))
    pairs = [(with_b, of_a), (with_a, of_b), (with_a[:, :1], with_b[:, :1])]
    if data.gradient and _going_with(of_b, of_a).size:
        pairs.append((of_b, of_b))
    terms = [one * other for ones, others in pairs for one in ones.T for other in others.T]
    confounded = layout.covariates.confounded.shape[1]
    while terms:
        guarded = replace(data, covariates=np.column_stack([data.covariates, *terms]))
        # A term that the cells determine would take a degree of freedom from the interaction itself.
        if CellLayout.of(guarded).covariates.confounded.shape[1] == confounded:
            return guarded
        terms.pop()
    return data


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
    """What one untyped variant could add to each cell beyond the two markers' own effects, if it could."""
    a, b = (locus.codes if locus.diallelic else locus.copies for locus in data.loci)
    if a is None or b is None:
        return None
    sizes = np.ones(len(a)) if data.sizes is None else data.sizes
    crossed = request.design in CROSSES or (data.a.biparental and data.b.biparental)
    association = _association(data, layout, a, b, sizes)
    if data.binary:
        association = weaker(association, _association(data, layout, a, b, sizes - data.values))
    one, other = places_of([data.a.echo, data.b.echo])
    if not may_share_variant(one, other, *association):
        return None
    doses = haplotype_doses(np.bincount(3 * a + b, sizes, 9).astype(np.float64), crossed)
    return layout.sums(sizes * doses[3 * a + b]) / layout.counts if doses.any() else None


def _association(
    data: Observations, layout: CellLayout, a: Ints, b: Ints, weights: Floats
) -> tuple[float, float]:
    """The correlation of the allele counts given the covariates, and its z, which allows for related groups."""
    design = np.column_stack([np.ones(len(a)), layout.covariates.varying])
    if np.count_nonzero(weights) <= design.shape[1]:
        return 0.0, 0.0
    one, other = (spans.residuals(design, weights, codes.astype(np.float64)) for codes in (a, b))
    if (spread := math.sqrt((one @ one) * (other @ other))) < 1e-9:
        return 0.0, 0.0
    correlation = float(one @ other / spread)
    variance = spread**2 / weights.sum()
    for groups in data.relatedness.groupings:
        sums, shares = np.bincount(groups, one * other), np.bincount(groups, weights) / weights.sum()
        variance = max(variance, ((sums - shares * sums.sum()) ** 2).sum())
    return correlation, float(one @ other / math.sqrt(variance))
