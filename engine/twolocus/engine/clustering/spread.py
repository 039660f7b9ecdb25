"""A spread that follows the covariates: the log of the SD is linear in them."""

import numpy as np
from scipy import special

from twolocus.engine.arrays import Flags, Floats, Ints
from twolocus.engine.cells import MEAN, summarise
from twolocus.engine.clustering.summaries import variance_explained

BY_CHANCE = 0.05
"""The chance that any covariate is taken to change a spread that is constant."""
CONFOUNDED = 0.01
FEWEST_DF = 20
REACH = 3.0
"""In SDs of a covariate. Beyond that the spread stays as it is there."""
LARGEST_RESIDUAL = 6.0
"""In mean absolute residuals, so that no one sample decides."""
MOST_STEPS, TOLERANCE = 50, 1e-4


def relative_sds(standardised: Floats, slopes: Floats) -> Floats:
    """For rows of covariates, each in SDs from its mean."""
    return np.asarray(np.exp(standardised.clip(-REACH, REACH) @ slopes))


def going_with_genotype(groups: Ints, standardised: Floats) -> Flags:
    """The continuous covariates that differ among genotypes. Even a spread too faint to show would pass for theirs."""
    count, size = int(groups.max()) + 1, len(groups)
    shares = [
        variance_explained(summarise(groups, each)) * (len(np.unique(each)) > 2) for each in standardised.T
    ]
    return np.asarray(special.betaincc((count - 1) / 2, (size - count) / 2, shares) < CONFOUNDED)


def spread_slopes(groups: Ints, residuals: Floats, standardised: Floats, *, every: bool = False) -> Floats:
    """Unless `every` one is wanted, covariates enter while they go with the residuals' size within groups.

    So a group's own spread is not put down to a covariate that goes with it. The others' slopes are 0.
    """
    slopes, sizes = np.zeros(standardised.shape[1]), np.bincount(groups)
    told = sizes[groups] > 1
    if not len(slopes) or len(groups) - len(sizes) - len(slopes) < FEWEST_DF or not residuals[told].any():
        return slopes
    groups, residuals, standardised = groups[told], residuals[told], standardised[told]
    limited = standardised.clip(-REACH, REACH)
    within = limited - np.column_stack([summarise(groups, each)[MEAN] for each in limited.T])[groups]
    lengths, shares = np.linalg.norm(within, axis=0).clip(1e-9), 1 / sizes[groups]

    def excess() -> Floats:
        variances = relative_sds(standardised, slopes) ** 2
        # A residual holds some of the errors of its genotype's other samples.
        expected = variances * (1 - 2 * shares) + summarise(groups, variances)[MEAN][groups] * shares
        errors = residuals / np.sqrt(expected)
        errors = (errors / np.abs(errors).mean()).clip(-LARGEST_RESIDUAL, LARGEST_RESIDUAL)
        # With skew, an error in the mean would pass for one in the spread (Machado and Santos Silva, 2000).
        sizes = np.abs(errors) - np.sign(errors).mean() * errors
        return np.asarray(sizes / sizes.mean() - 1)

    chosen = np.zeros(len(slopes), np.bool_)
    while not chosen.all():
        misfit = excess()
        misfit -= summarise(groups, misfit)[MEAN][groups]
        spread = float(np.sqrt(misfit @ misfit / (len(groups) - np.count_nonzero(sizes > 1))))
        evidence = np.abs(misfit @ within) / lengths * ~chosen
        if every:
            chosen[:] = True
        elif evidence.max() > -special.ndtri(BY_CHANCE / 2 / len(slopes)) * max(spread, 1e-6):
            chosen[evidence.argmax()] = True
        else:
            break
        solver = np.linalg.pinv(within[:, chosen])
        for _ in range(MOST_STEPS):
            slopes[chosen] = (slopes[chosen] + (step := (solver @ excess()).clip(-0.3, 0.3))).clip(-1, 1)
            if np.abs(step).max() < TOLERANCE:
                break
    return slopes
