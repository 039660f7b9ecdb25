"""Traits without an interaction, for the replicates. They keep the covariates' and the strongest loci's effects."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.resampling import generator
from twolocus.engine.scan.bits import UNCALLED, Words, unpack_planes
from twolocus.engine.scan.packed import PackedScan
from twolocus.engine.scan.sums import margins, summands

MOST_LOCI = 20
SAMPLES_PER_LOCUS = 20

EXPECTED_FALSE_LOCI = 0.5
"""A locus is kept if its p-value is under this over the number of markers."""

ODDS_PENALTY = 0.25
"""A prior SD of 2 on a genotype's log odds, so that a rare one is not simulated as certain of its outcome."""

MEAN_PENALTY = 5.0
"""In samples. Without it a rare genotype would absorb an outlier, and the replicates' tails would be too light."""

PRIOR_DF = 10
"""The weight of the pooled variance in that of each genotype of the strongest locus."""


@dataclass(frozen=True)
class Null:
    loci: list[int]
    """The markers whose main effects are kept, strongest first."""
    predictors: Floats
    """Each sample's mean, or its log odds up to a constant in each stratum."""
    spreads: Floats
    residuals: Floats
    """For a quantitative trait, each sample's SD and its residual in that unit."""

    def draw(self, scan: PackedScan, replicate: int) -> Floats:
        """With no effect to keep, this is a plain permutation within the strata."""
        random, strata = generator(scan.request.seed, "scan", replicate), scan.strata
        drawn = np.empty(len(strata))
        if scan.binary:
            # Each stratum keeps its number of cases, and those of highest liability become them.
            liabilities = self.predictors + random.logistic(size=len(strata))
            drawn[np.lexsort((liabilities, strata))] = scan.trait[np.lexsort((scan.trait, strata))]
            return drawn
        shuffled = np.lexsort((random.random(len(strata)), strata))
        drawn[shuffled] = self.residuals[np.argsort(strata, kind="stable")]
        return self.predictors + self.spreads * drawn


def fit_null(scan: PackedScan) -> Null:
    """Loci enter as factors, one at a time, each the strongest given those before it."""
    size, width = scan.covariates.shape
    most = 0 if scan.request.test == "overall" else min(MOST_LOCI, max(size // SAMPLES_PER_LOCUS, 1))
    terms, loci = scan.covariates, list[int]()
    while True:
        of_loci = np.arange(terms.shape[1]) >= width
        if scan.binary:
            predictors = fit_logistic(terms, scan.trait, scan.strata, ODDS_PENALTY * of_loci)
            residuals = scan.trait - special.expit(predictors)
        else:
            start = np.zeros(terms.shape[1])
            predictors = _solve(terms, scan.trait, np.ones(size), scan.strata, MEAN_PENALTY * of_loci, start)[
                1
            ]
            residuals = scan.trait - predictors
        evidence = residuals if scan.binary else _tamed(residuals)
        if len(loci) == most or (locus := _strongest(scan.planes, evidence, loci)) is None:
            break
        loci.append(locus)
        terms = np.hstack([terms, _indicators(scan.planes[locus], size)])

    strata = int(scan.strata.max()) + 1
    if scan.binary:
        # An intercept for each stratum inflates the log odds, to twice their size in matched pairs.
        return Null(loci, predictors * (1 - (strata - 1) / size), np.empty(0), np.empty(0))
    # Replicates keep each stratum's observed mean, so only the other terms' d.f. are made up for.
    residuals *= np.sqrt((size - strata) / max(size - strata - terms.shape[1], 1))
    spreads = np.ones(size)
    if loci and (pooled := _tamed(residuals).var()) > 0:
        for members in filter(np.any, unpack_planes(scan.planes[loci[0]], size)):
            own = _tamed(residuals[members])
            spreads[members] = np.sqrt((own @ own + PRIOR_DF * pooled) / (len(own) + PRIOR_DF))
    return Null(loci, predictors, spreads, residuals / spreads)


def _tamed(residuals: Floats) -> Floats:
    """Winsorised, so that an outlier cannot earn its genotype an effect or a variance, and so leave the replicates."""
    tamed = np.clip(residuals, *np.quantile(residuals, [0.025, 0.975]))
    return np.asarray(tamed - tamed.mean())


def fit_logistic(terms: Floats, affected: Floats, strata: Ints, penalties: Floats) -> Floats:
    """Each sample's log odds. Where a term separates the outcomes, they stop once the chance is as good as certain."""
    signs = 2 * affected - 1
    slopes, predictors, loss = np.zeros(terms.shape[1]), np.zeros(len(affected)), np.inf
    for _ in range(100):
        misfits = special.expit(-signs * predictors)
        weights = np.maximum(misfits * (1 - misfits), 1e-16)
        step, move = _solve(terms, signs * misfits / weights, weights, strata, penalties, slopes)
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


def _solve(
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


def _strongest(planes: Words, residuals: Floats, taken: list[int]) -> int | None:
    """The marker that best explains the residuals by a score test, if it stands out among so many."""
    size, variance = len(residuals), residuals.var()
    if variance < 1e-12:
        return None
    data = summands(planes, np.ones(size), np.empty((size, 0)), residuals[None])
    counts, sums = margins(planes, range(len(planes)), data).sums[:, :UNCALLED].transpose(2, 0, 1)
    between = (sums**2 / np.maximum(counts, 1)).sum(axis=1)
    statistics = np.maximum(between - sums.sum(axis=1) ** 2 / np.maximum(counts.sum(axis=1), 1), 0) / variance
    statistics[taken] = 0
    p_values = special.chdtrc(np.maximum(np.count_nonzero(counts, axis=1) - 1, 1), statistics)
    best = int(np.lexsort((-statistics, p_values))[0])
    return best if p_values[best] < EXPECTED_FALSE_LOCI / len(planes) else None


def _indicators(marker: Words, size: int) -> Floats:
    """Of the genotypes but the commonest. A sample without a call gets their frequencies."""
    members = unpack_planes(marker, size)
    counts = members[:UNCALLED].sum(axis=1)
    others = [genotype for genotype in np.flatnonzero(counts) if genotype != counts.argmax()]
    return np.asarray(np.where(members[UNCALLED], counts[others, None] / counts.sum(), members[others]).T)
