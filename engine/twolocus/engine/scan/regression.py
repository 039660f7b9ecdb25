"""Regressions with an intercept for each stratum, and the search for the marker that best explains what is left."""

import numpy as np
from scipy import special

from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.bitsets import UNCALLED
from twolocus.engine.scan.packed import PackedScan
from twolocus.engine.scan.sums import plane_sums


def fit_logistic(terms: Floats, affected: Floats, strata: Ints, penalties: Floats) -> Floats:
    """Each sample's log odds. Where a term separates the outcomes, they stop once the chance is as good as certain."""
    signs = 2 * affected - 1
    slopes, predictors, loss = np.zeros(terms.shape[1]), np.zeros(len(affected)), np.inf
    for _ in range(100):
        misfits = special.expit(-signs * predictors)
        weights = np.maximum(misfits * (1 - misfits), 1e-16)
        step, move = least_squares(terms, signs * misfits / weights, weights, strata, penalties, slopes)
        for length in 0.5 ** np.arange(30):
            reached = -2 * special.log_expit(signs * (predictors + length * move)).sum()
            reached += penalties @ (slopes + length * step) ** 2
            if reached <= loss:
                break
        slopes, predictors = slopes + length * step, predictors + length * move
        if loss - reached < 1e-10:
            break
        loss = reached
    return predictors


def least_squares(
    terms: Floats, values: Floats, weights: Floats, strata: Ints, penalties: Floats, slopes: Floats
) -> tuple[Floats, Floats]:
    """Weighted least squares with an intercept for each stratum: the step from `slopes`, and the fitted values."""
    totals = np.bincount(strata, weights)
    columns = np.vstack([terms.T, values])
    centred = columns - np.array([np.bincount(strata, weights * c) / totals for c in columns])[:, strata]
    products = (centred[:-1] * weights) @ centred.T
    matrix = products[:, :-1] + np.diag(penalties + 1e-15 * totals.sum())
    step = np.linalg.lstsq(matrix, products[:, -1] - penalties * slopes, rcond=1e-15)[0]
    return step, values - centred[-1] + step @ centred[:-1]


def strongest(scan: PackedScan, residuals: Floats, units: Ints, taken: list[int]) -> tuple[float, int]:
    """By a score test: how many markers would do as well by chance, and the best. A unit's samples count together."""
    variance = (np.bincount(units, residuals - residuals.mean()) ** 2).sum() / len(residuals)
    if variance < 1e-12:
        return np.inf, 0
    counts, sums = scan.counts[:, :UNCALLED], plane_sums(scan.genotypes, residuals[:, None])[:, :UNCALLED, 0]
    between = (sums**2 / np.maximum(counts, 1)).sum(axis=1)
    statistics = np.maximum(between - sums.sum(axis=1) ** 2 / np.maximum(counts.sum(axis=1), 1), 0) / variance
    statistics[taken] = 0
    dfs = np.maximum(np.count_nonzero(counts, axis=1) - 1, 1)
    leaders = [int(np.argmax(np.where(dfs == df, statistics, -1))) for df in np.unique(dfs)]
    p_value, _, best = min(
        (special.chdtrc(dfs[each], statistics[each]), -statistics[each], each) for each in leaders
    )
    return float(p_value) * len(counts), best


def tamed(residuals: Floats) -> Floats:
    """Winsorised, so that an outlier cannot earn its genotype an effect or a variance, and so leave the replicates."""
    clipped = np.clip(residuals, *np.quantile(residuals, [0.025, 0.975]))
    return np.asarray(clipped - clipped.mean())
