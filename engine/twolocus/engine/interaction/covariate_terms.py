"""Terms that keep a covariate's effects from passing for an interaction. The trait has no say in which are used."""

from dataclasses import replace

import numpy as np
from scipy import special

from twolocus.engine.arrays import Floats
from twolocus.engine.data.loci import CodedLocus
from twolocus.engine.data.observations import Observations
from twolocus.engine.data.traits import rescaled
from twolocus.engine.interaction.design import CellLayout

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
    """Curves in an exposure of length 1. Genotypes that lie along one curve would otherwise seem to differ in slope."""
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
