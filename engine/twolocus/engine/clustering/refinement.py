"""The mixture's exact fit where cells do not suffice: with censored values, or a spread that follows covariates.

It maximises the same penalised likelihood, from the fit that the cells gave.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse, special

from twolocus.engine.arrays import Floats
from twolocus.engine.cells import summarise
from twolocus.engine.clustering.censoring import TOO_FEW_EXACT, beyond, drawn_beyond
from twolocus.engine.clustering.em import LOG_2_PI
from twolocus.engine.clustering.mixture import Mixture
from twolocus.engine.clustering.trait import GroupedTrait, weighted_cells
from twolocus.engine.errors import InputError

MOST_STEPS = 1000
RUNAWAY = 1e6
"""A variance, on the standard scale."""
ENOUGH_EXACT = 5
"""A cluster with fewer exact values would sink without end, so it borrows its SD and half a value at its limit."""


@dataclass(frozen=True)
class MixtureFit:
    trait: GroupedTrait
    """Its censored values are filled in from their own clusters."""
    mixture: Mixture
    log_densities: Floats
    """Of each group under each component."""


def refined(
    trait: GroupedTrait, mixture: Mixture, common_variance: bool = False, tolerance: float = 1e-8
) -> MixtureFit:
    samples = trait.samples
    if samples is None or not (samples.depths.any() or np.ptp(samples.weights)):
        return MixtureFit(trait, mixture, mixture.log_densities(trait.cells))
    groups, count, censored = samples.groups, trait.group_count, samples.depths != 0
    exact, owners, covariates = ~censored, groups[censored], samples.covariates
    sides, precisions = np.sign(samples.depths[censored, None]), samples.weights[censored, None]
    adding = sparse.csr_array((np.ones(len(owners)), (owners, np.arange(len(owners)))), (count, len(owners)))
    exact_sizes, strength = np.bincount(groups[exact], minlength=count), 2 / len(groups)
    constant = (np.log(samples.weights[exact]) - LOG_2_PI).sum() / 2
    weights, means, variances = mixture.weights, mixture.means, mixture.variances
    effects, height = np.zeros(covariates.shape[1]), -math.inf
    for _ in range(MOST_STEPS):
        values = samples.values - samples.depths - covariates @ effects
        totals, centres, squares = summarise(
            groups[exact], values[exact], samples.weights[exact], count=count
        )
        squares += samples.blur * exact_sizes
        sds, limits = np.sqrt(variances / precisions), values[censored, None]
        logs, reaches, unknown = beyond(sides * (limits - means) / sds)
        scatter = squares[:, None] + totals[:, None] * (centres[:, None] - means) ** 2
        log_densities = adding @ logs - (exact_sizes[:, None] * np.log(variances) + scatter / variances) / 2
        marginal = special.logsumexp(np.log(weights) + log_densities, axis=1)
        memberships = np.exp(np.log(weights) + log_densities - marginal[:, None]) + 1e-300
        penalty = np.log(len(weights) * weights) - strength / 2 * (1 / variances + np.log(variances) - 1)
        before, height = height, float(marginal.sum() + penalty.sum() + constant)
        if abs(height - before) < tolerance:
            break
        if not variances.max() < RUNAWAY:
            raise InputError(TOO_FEW_EXACT, "/trait")

        shares, offsets = memberships[owners], sides * sds * reaches
        lacking = (1 - exact_sizes @ memberships / ENOUGH_EXACT).clip(0) * shares.sum(axis=0).clip(max=1)
        at_limits = (shares * (limits - means)).sum(axis=0) / (shares.sum(axis=0) + 1e-300)
        total = totals @ memberships + (shares * precisions).sum(axis=0) + lacking / 2
        pull = (memberships * totals[:, None] * (centres[:, None] - means)).sum(axis=0)
        shifts = (pull + (shares * precisions * offsets).sum(axis=0) + lacking / 2 * at_limits) / total
        of_censored = (shares * variances * (reaches**2 + unknown)).sum(axis=0)
        sums = ((memberships * scatter).sum(axis=0) + of_censored - total * shifts**2).clip(0) + strength
        sizes = np.bincount(groups) @ memberships + strength
        pooled, borrowed = (
            np.average(sums / sizes, weights=sizes * (1 - lacking) + 1e-9),
            ENOUGH_EXACT * lacking,
        )
        values[censored] = (shares * (means + offsets)).sum(axis=1)
        effects, means = effects + values @ samples.within, means + shifts
        variances = (sums + borrowed * pooled) / (sizes + borrowed)
        variances = np.full(len(means), sums.sum() / sizes.sum()) if common_variance else variances
        weights = (memberships.sum(axis=0) + 1) / (count + len(weights))

    own = np.arange(len(owners)), memberships.argmax(axis=1)[owners]
    depths = np.zeros(len(groups))
    depths[censored] = (sides * sds)[own] * drawn_beyond((sides * (limits - means) / sds)[own])
    values = samples.values - samples.depths - covariates @ effects + depths
    terms = tuple(
        term.model_copy(
            update={
                "estimate": term.estimate + change,
                "standard_error": term.standard_error / math.sqrt(exact.mean()),
            }
        )
        for term, change in zip(
            trait.slopes, (trait.scale * samples.to_slopes @ effects).tolist(), strict=True
        )
    )
    filled = replace(
        trait,
        cells=samples.blurred(weighted_cells(groups, values, samples.weights)),
        samples=replace(samples, values=values, depths=depths),
        slopes=terms,
    )
    order = np.lexsort((variances, means))
    return MixtureFit(
        filled, Mixture(weights[order], means[order], variances[order], height), log_densities[:, order]
    )
