"""Terms that keep a covariate's effects from passing for an interaction. The trait has no say in which are used."""

from dataclasses import replace

import numpy as np
from scipy import special

from twolocus.engine import spans
from twolocus.engine.arrays import Floats, Ints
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
    axes = layout.of_rows(data.relatedness.ancestry(layout.size))
    covariates = np.hstack([layout.covariates.varying, axes])
    if data.sex_groups is not None:
        covariates = _within(
            data.sex_groups, np.hstack([data.covariates[:, : len(data.covariate_names)], axes])
        )
    if data.sizes is not None or not (covariates.size or data.gradient):
        return data
    of_a = _scores(data.a, layout)
    of_b = _centred(data.gradient.shares[:, None]) if data.gradient else _scores(data.b, layout)
    with_a, with_b = (_going_with(covariates, scores, layout) for scores in (of_a, of_b))
    pairs = [(with_b, of_a), (with_a, of_b), (with_a[:, :1], with_b[:, :1])]
    terms = [*axes.T, *(one * other for ones, others in pairs for one in ones.T for other in others.T)]
    if data.gradient and _going_with(of_b, of_a, layout).size:
        terms += list(_bends(of_b[:, 0]).T)
    if data.sex_groups is not None:
        terms = _beyond(_separate_effects(data), terms)
    confounded = layout.covariates.confounded.shape[1]
    while terms:
        guarded = replace(data, covariates=np.column_stack([data.covariates, *terms]))
        # A term that the cells determine would take a degree of freedom from the interaction itself.
        if CellLayout.of(guarded).covariates.confounded.shape[1] == confounded:
            return guarded
        terms.pop()
    return data


def with_sex_terms(data: Observations, layout: CellLayout) -> Observations:
    """Each sex has its own genotypes on X. So each locus gets an effect of its own in each sex, whatever it costs."""
    if data.sex_groups is None:
        return data
    weights = layout.row_sizes(data)
    groups, of_a, of_b = (_indicators(codes) for codes in (data.sex_groups, data.a.codes, data.b.codes))
    of_b = data.gradient.shares[:, None] if data.gradient else of_b
    groups, loci = (each - np.average(each, 0, weights) for each in (groups, np.hstack([of_a, of_b])))
    terms = _beyond(_separate_effects(data), [group * genotype for group in groups.T for genotype in loci.T])
    return replace(data, covariates=np.column_stack([data.covariates, *terms]))


def going_with_loci(data: Observations) -> Floats:
    """The combinations of covariates that go with either locus among the samples that are called."""
    assert data.untyped
    covariates = np.hstack([data.covariates, data.relatedness.ancestry(len(data.values))])
    covariates = _centred(covariates / spans.column_sizes(covariates))
    called = data.untyped.chances.max(axis=1) == 1
    scores = _centred(np.hstack([_indicators(locus.codes[called]) for locus in data.untyped.likeliest()]))
    variates = _canonical(covariates[called], scores)
    return np.asarray(
        covariates @ np.linalg.lstsq(covariates[called] - covariates[called].mean(axis=0), variates)[0]
    )


def _within(groups: Ints, covariates: Floats) -> Floats:
    """What is left of them once the groups' means are taken out."""
    standard, basis = _centred(covariates / spans.column_sizes(covariates)), _centred(_indicators(groups))
    left = standard - basis @ (basis.T @ standard)
    return np.asarray(left[:, np.linalg.norm(left, axis=0) > 1e-6])


def _indicators(codes: Ints) -> Floats:
    return np.asarray(codes[:, None] == np.unique(codes)[1:], np.float64)


def _separate_effects(data: Observations) -> Floats:
    second = data.gradient.shares if data.gradient else _indicators(data.b.codes)
    return np.column_stack([np.ones(len(data.values)), _indicators(data.a.codes), second, data.covariates])


def _beyond(model: Floats, terms: list[Floats]) -> list[Floats]:
    """Those that add something to it."""
    kept: list[Floats] = []
    for term in terms:
        kept += [] if spans.contains(np.column_stack([model, *kept]), term) else [term]
    return kept


def _bends(exposure: Floats) -> Floats:
    """Curves in an exposure of length 1. Genotypes that lie along one curve would otherwise seem to differ in slope."""
    scores = rescaled("rank_normal", exposure)
    curves = _centred(
        np.column_stack([exposure**2 * len(exposure), scores, scores**2, scores**3, np.abs(scores) ** 3])
    )
    vectors, lengths, _ = np.linalg.svd(curves - np.outer(exposure, exposure @ curves), full_matrices=False)
    return np.asarray(vectors[:, lengths > 1e-4])


def _scores(locus: CodedLocus, layout: CellLayout) -> Floats:
    """An orthonormal basis of what sets the locus's commoner genotypes apart."""
    counts = np.bincount(locus.codes, layout.candidates.weights if layout.candidates else None)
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


def _going_with(covariates: Floats, scores: Floats, layout: CellLayout) -> Floats:
    if not (candidates := layout.candidates):
        return _canonical(covariates, scores)
    expected = _centred(candidates.sums(candidates.weights[:, None] * scores))
    return layout.of_rows(_canonical(layout.of_samples(covariates), expected))


def _canonical(covariates: Floats, scores: Floats) -> Floats:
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
