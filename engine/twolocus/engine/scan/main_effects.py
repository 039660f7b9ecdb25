"""What single loci and the covariates do to the trait's mean and to its spread."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from twolocus.engine.arrays import Floats, Ints, Words
from twolocus.engine.bitsets import UNCALLED, unpack_flags
from twolocus.engine.mixed import Correlation
from twolocus.engine.scan.genotypes import allele_variances
from twolocus.engine.scan.packed import PackedScan
from twolocus.engine.scan.regression import fit_logistic, least_squares, strongest, tamed

MOST_LOCI, MOST_VARIANCE_LOCI, MOST_AXES = 20, 5, 4
SAMPLES_PER_LOCUS = 20

EXPECTED_FALSE_LOCI = 0.5
"""A locus is kept if fewer markers than this would do as well by chance."""

CLEAR = 0.01
"""With fewer than this, it is sure enough to change how the pairs are ranked."""

ODDS_PENALTY = 0.25
"""A prior SD of 2 on a genotype's log odds, so that a rare one is not simulated as certain of its outcome."""

MEAN_PENALTY = 5.0
"""In samples. Without it a rare genotype would absorb an outlier, and the replicates' tails would be too light."""

PRIOR_DF = 10
"""The weight of the pooled variance in that of each genotype."""


@dataclass(frozen=True)
class Means:
    loci: list[int]
    """Strongest first."""
    terms: Floats
    """The covariates, and all that the loci add."""
    modified: list[int]
    slopes: Floats
    """The loci whose effects change with the covariates, and the terms for that."""
    predictors: Floats
    """Each sample's mean, or its log odds."""
    residuals: Floats


@dataclass(frozen=True)
class Spreads:
    loci: list[int]
    sds: Floats
    """Each sample's, up to a factor."""
    clear: bool


def marker_axes(scan: PackedScan) -> Floats:
    """The combinations of covariates that go with some marker, as ancestry does. Only those can fake an interaction."""
    size, width = scan.covariates.shape
    if not width:
        return scan.covariates
    sds = np.sqrt(allele_variances(scan.counts).clip(0))
    z = scan.marker_map.loadings / sds.clip(1e-9)[:, None] * np.sqrt(size)
    critical = special.chdtri(width, CLEAR / len(sds))
    _, lengths, directions = np.linalg.svd(z[(z**2).sum(axis=1) > critical], full_matrices=False)
    return np.asarray(scan.covariates @ directions[lengths**2 > critical][:MOST_AXES].T)


def fit_means(
    scan: PackedScan, axes: Floats, correlation: Correlation, units: Ints, *, with_loci: bool = True
) -> Means:
    """Loci enter as factors, alone or times an axis, one at a time, each the strongest given those before it."""
    size, width = scan.covariates.shape
    most = min(MOST_LOCI, max(size // SAMPLES_PER_LOCUS, 1)) * with_loci
    terms, slopes, multipliers = scan.covariates, np.empty((size, 0)), [np.ones(size), *axes.T]
    taken = [list[int]() for _ in multipliers]
    while True:
        of_loci = np.arange(terms.shape[1]) >= width
        if scan.binary:
            predictors = fit_logistic(terms, scan.trait, scan.strata, ODDS_PENALTY * of_loci)
            residuals = evidence = scan.trait - special.expit(predictors)
        else:
            penalties, start = MEAN_PENALTY * of_loci, np.zeros(terms.shape[1])
            predictors = least_squares(terms, scan.trait, np.ones(size), scan.strata, penalties, start)[1]
            evidence = tamed(residuals := scan.trait - predictors)
        evidence = correlation.scores(correlation.whiten(evidence))
        found = [
            (*strongest(scan, multiplier * evidence, units, loci), kind)
            for kind, (multiplier, loci) in enumerate(zip(multipliers, taken, strict=True))
            if (len(loci) if kind == 0 else sum(map(len, taken[1:]))) < most
        ]
        by_chance, locus, kind = min(found, default=(np.inf, 0, 0))
        if by_chance >= EXPECTED_FALSE_LOCI:
            modified = list(dict.fromkeys(locus for loci in taken[1:] for locus in loci))
            return Means(taken[0], terms, modified, slopes, predictors, residuals)
        taken[kind].append(locus)
        new = _indicators(scan.genotypes.planes([locus])[0], size)
        if kind:
            slopes = np.hstack([slopes, new := multipliers[kind][:, None] * (new - new.mean(axis=0))])
        terms = np.hstack([terms, new])


def fit_spreads(
    scan: PackedScan, axes: Floats, residuals: Floats, units: Ints, strongest_mean: list[int]
) -> Spreads:
    """The axes and the loci multiply a sample's SD. The locus of the strongest mean effect always does."""
    size, loci = len(residuals), list[int]()
    sds, sizes = np.ones(size), np.abs(tamed(residuals))
    if not sizes.any():
        return Spreads(loci, sds, clear=False)
    slopes = (sizes - sizes.mean()) @ axes / size
    if clear := bool(
        slopes.size and special.chdtrc(len(slopes), size * slopes @ slopes / sizes.var()) < CLEAR
    ):
        sds = (1 + axes @ slopes / sizes.mean()).clip(0.3)
    while len(loci) < MOST_VARIANCE_LOCI:
        by_chance, locus = strongest(scan, tamed(np.abs(residuals / sds)), units, loci)
        if by_chance >= EXPECTED_FALSE_LOCI:
            break
        loci.append(locus)
        sds, clear = (
            sds * _genotype_sds(scan.genotypes.planes([locus])[0], residuals / sds),
            clear or by_chance < CLEAR,
        )
    for locus in set(strongest_mean) - set(loci):
        sds = sds * _genotype_sds(scan.genotypes.planes([locus])[0], residuals / sds)
    return Spreads(loci, sds, clear)


def _genotype_sds(marker: Words, residuals: Floats) -> Floats:
    sds, pooled = np.ones(len(residuals)), tamed(residuals).var()
    for members in filter(np.any, unpack_flags(marker, len(residuals))):
        own = tamed(residuals[members])
        sds[members] = np.sqrt((own @ own / pooled + PRIOR_DF) / (len(own) + PRIOR_DF))
    return sds


def _indicators(marker: Words, size: int) -> Floats:
    """Of the genotypes but the commonest. A sample without a call gets their frequencies."""
    members = unpack_flags(marker, size)
    counts = members[:UNCALLED].sum(axis=1)
    others = [genotype for genotype in np.flatnonzero(counts) if genotype != counts.argmax()]
    return np.asarray(np.where(members[UNCALLED], counts[others, None] / counts.sum(), members[others]).T)
