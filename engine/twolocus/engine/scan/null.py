"""A model without interaction: what a scan takes out of the trait, and what its replicates keep."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from twolocus.engine import spans
from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.cells import MEAN, summarise
from twolocus.engine.data.traits import rescaled
from twolocus.engine.mixed import INDEPENDENT, Correlation, Relatedness
from twolocus.engine.resampling import generator
from twolocus.engine.scan.family_wise import passes_of
from twolocus.engine.scan.genotypes import allele_counts
from twolocus.engine.scan.main_effects import Means, Spreads, fit_means, fit_spreads, marker_axes
from twolocus.engine.scan.packed import PackedScan, whiten

TYPICAL_PAIRS = 50
OUTLYING = 4.5
"""In SDs."""
GROSS = 2
"""A value that is so many times the range of the others beyond them would spoil even the fit of the covariates."""

LEAST_SPREAD = 0.3
"""Of the mean, for a binary trait. Otherwise one unlikely case would outweigh all the other samples."""


@dataclass(frozen=True)
class Whitening:
    """For errors that are related or unequal. The scan then tests what the model leaves, weighed by their covariance."""

    correlation: Correlation
    fitted: Floats
    """An orthonormal basis of the model, once whitened."""
    units: Ints
    spreads: Floats
    """From the scaled residuals to the scores of a binary trait. The least is 1, so no F lacks a residual."""

    def to_units(self, whitened: Floats) -> Floats:
        """One exchangeable error for each unit."""
        return np.bincount(self.units, self._left(whitened)) / np.sqrt(np.bincount(self.units))

    def to_trait(self, errors: Floats) -> Floats:
        """One value for each unit."""
        whitened = (errors / np.sqrt(np.bincount(self.units)))[self.units]
        return np.bincount(self.units, self.spreads * self.correlation.scores(self._left(whitened))).astype(
            np.float64
        )

    def _left(self, whitened: Floats) -> Floats:
        return whitened - self.fitted @ (whitened @ self.fitted)


@dataclass(frozen=True)
class Null:
    loci: list[int]
    modified: list[int]
    variance_loci: list[int]
    """The markers that change the mean, whose effects change with the covariates, and that change the spread."""
    predictors: Floats
    """Each sample's mean, or its log odds up to a constant in each stratum."""
    spreads: Floats
    residuals: Floats
    """Each sample's SD and its residual in that unit; or, with `whitening`, each unit's error."""
    whitening: Whitening | None = None
    chances: Floats | None = None
    """Each unit's chance of being affected, for a binary trait with `whitening`. `spreads` are then the units' too."""
    ranked: bool = False
    """Its residuals were too extreme for a fitted tail, and are normal scores."""

    def draw(self, scan: PackedScan, replicate: int) -> Floats:
        """With no effect to keep, this is a plain permutation within the strata."""
        random, strata = generator(scan.request.seed, "scan", replicate), scan.strata
        drawn = np.empty(len(strata))
        if self.whitening and self.chances is not None:
            # Permuted residuals would carry a real interaction's unlikely cases into every replicate.
            affected = random.random(len(strata)) < self.chances
            return self.whitening.to_trait((affected - self.chances) / self.spreads)
        if scan.binary:
            # Each stratum keeps its number of cases, and those of highest liability become them.
            liabilities = self.predictors + random.logistic(size=len(strata))
            drawn[np.lexsort((liabilities, strata))] = scan.trait[np.lexsort((scan.trait, strata))]
            return drawn
        shuffled = np.lexsort((random.random(len(strata)), strata))
        drawn[shuffled] = self.residuals[np.argsort(strata, kind="stable")]
        return self.whitening.to_trait(drawn) if self.whitening else self.predictors + self.spreads * drawn


def fit_null(scan: PackedScan, relatedness: Relatedness, units: Ints) -> tuple[Null, PackedScan]:
    """With the scan to run, which is the given one unless something in the data could pass for interaction."""
    ranked = (
        None if scan.binary or not passes_of(scan.request, scan.pairs) else _without_outliers(scan, units)
    )
    null, guarded = _fit_null(ranked or scan, relatedness, units)
    return replace(null, ranked=ranked is not None), guarded


def _without_outliers(scan: PackedScan, units: Ints) -> PackedScan | None:
    """With normal scores for residuals, if any is extreme. A few passes seldom see it fall in a tiny cell, and no tail foretells that."""
    low, high = np.quantile(scan.trait, [0.02, 0.98])
    reach = GROSS * (high - low) or np.inf
    tamed = replace(scan, trait=whiten(scan.trait.clip(low - reach, high + reach)[:, None])[:, 0])
    means = fit_means(
        tamed, scan.covariates[:, :0], INDEPENDENT, units, with_loci=scan.request.test != "overall"
    )
    if abs(means.residuals).max() <= OUTLYING * means.residuals.std():
        return None
    trait = means.predictors + means.residuals.std() * rescaled("rank_normal", means.residuals)
    return replace(scan, trait=whiten(trait[:, None])[:, 0])


def _fit_null(scan: PackedScan, relatedness: Relatedness, units: Ints) -> tuple[Null, PackedScan]:
    size, with_loci, strata = len(scan.trait), scan.request.test != "overall", int(scan.strata.max()) + 1
    if (ancestry := relatedness.ancestry(size)).size:
        scan = scan.adjusted_for(ancestry)
    axes, correlation = marker_axes(scan), INDEPENDENT
    if relatedness:
        correlation = _correlation(
            scan, relatedness, fit_means(scan, axes, correlation, units, with_loci=False), np.ones(size)
        )
    means = fit_means(scan, axes, correlation, units, with_loci=with_loci)
    spreads = Spreads([], np.ones(size), clear=False)
    if with_loci and not scan.binary:
        # Whitening would mix a person's visits, whose spread is mostly that between persons.
        errors = correlation.whiten(means.residuals) if units.max() + 1 == size else means.residuals
        spreads = fit_spreads(scan, axes, errors, units, means.loci[:1])
    if means.modified:
        scan = scan.adjusted_for(means.slopes)
    null = Null(
        means.loci, means.modified, spreads.loci, means.predictors, spreads.sds, means.residuals / spreads.sds
    )

    if correlation := _correlation(scan, relatedness, means, spreads.sds):
        return _whitened(scan, null, means, correlation, units)
    if spreads.clear:
        return _whitened(scan, null, means, correlation, np.arange(size))
    if scan.binary:
        # An intercept for each stratum inflates the log odds, to twice their size in matched pairs.
        return replace(null, predictors=null.predictors * (1 - (strata - 1) / size)), scan
    # Replicates keep each stratum's observed mean, so only the other terms' d.f. are made up for.
    lost = (size - strata) / max(size - strata - means.terms.shape[1], 1)
    return replace(null, residuals=null.residuals * np.sqrt(lost)), scan


def _linearised(scan: PackedScan, means: Means, sds: Floats) -> tuple[Floats, Floats]:
    """The model's terms and its residuals, both scaled so that the errors are equal."""
    design = np.column_stack([np.ones(len(sds)), means.terms])
    if not scan.binary:
        return design / sds[:, None], means.residuals / sds
    variances, sds = _binomial_spreads(means)
    return design * (variances / sds)[:, None], means.residuals / sds


def _binomial_spreads(means: Means) -> tuple[Floats, Floats]:
    """Each sample's variance, and its SD with a floor."""
    variances = special.expit(means.predictors) * special.expit(-means.predictors)
    return variances, np.sqrt(variances).clip(LEAST_SPREAD * np.sqrt(variances.mean()) + 1e-9)


def _correlation(scan: PackedScan, relatedness: Relatedness, means: Means, sds: Floats) -> Correlation:
    return Correlation.fit(relatedness, *_linearised(scan, means, sds)) if relatedness else INDEPENDENT


def _whitened(
    scan: PackedScan, null: Null, means: Means, correlation: Correlation, units: Ints
) -> tuple[Null, PackedScan]:
    design, residuals = map(correlation.whiten, _linearised(scan, means, null.spreads))
    sds = _binomial_spreads(means)[1] if scan.binary else np.ones(len(units))
    whitening = Whitening(correlation, spans.range_of(design), units, sds / sds.min())
    weights = summarise(units, whitening.spreads**2)[MEAN]
    errors = whitening.to_units(residuals)
    trait, inflation = whitening.to_trait(errors), 1.0
    if correlation:
        # As in GRAMMAR-Gamma (Svishcheva et al., 2012), one factor serves all pairs. It changes no adjusted p-value.
        markers = np.linspace(0, len(scan.places) - 1, 2 * TYPICAL_PAIRS).astype(np.int64)
        counts = allele_counts(scan.genotypes.planes(markers), len(units))
        products = counts * np.roll(counts, TYPICAL_PAIRS, axis=0)
        products -= products.mean(axis=1, keepdims=True)
        products *= whitening.spreads
        weighed = sum((whitening.to_units(each) ** 2).sum() for each in correlation.whiten(products.T).T)
        inflation = float(
            weighed
            / (products**2 / np.bincount(units)[units]).sum()
            * (errors**2).mean()
            * (weights @ weights)
            / (trait @ trait)
        )
    guarded = replace(
        scan.of_units(units),
        trait=trait,
        binary=False,
        weights=weights,
        inflation=inflation if inflation > 1e-6 else 1.0,
    )
    if not scan.binary or scan.strata.any():
        return replace(null, residuals=errors, whitening=whitening), guarded
    chances, spreads = (summarise(units, each)[MEAN] for each in (special.expit(means.predictors), sds))
    return replace(null, spreads=spreads, whitening=whitening, chances=chances), guarded
