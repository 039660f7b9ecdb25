"""How much of a fitted effect to believe, given its noise and any search that picked it."""

import numpy as np
from scipy import special, stats
from scipy.optimize import brentq

from twolocus.engine.data.request import Picking
from twolocus.engine.resampling import is_at_floor

ASSURANCE = 0.9
"""The chance that the true effects are at least as large as those planned for."""
SMALLEST_P_VALUE = 1e-100
"""A pair with less would have been picked whatever its luck."""


def adjusted_p_value(p_value: float, picking: Picking, *, searched: bool) -> float:
    """By the scan's replicates for the test that it `searched` with, and else by Bonferroni's rule."""
    adjusted, unadjusted = picking.p_value_adjusted, picking.p_value_unadjusted
    if not searched or adjusted is None:
        return min(picking.pair_count * p_value, 1.0)
    least = 0.0 if is_at_floor(adjusted, picking.replicates) else adjusted
    factor = min(picking.pair_count, adjusted / unadjusted) if unadjusted else picking.pair_count
    return min(max(max(factor, 1) * p_value, least), 1.0)


def share_to_keep(p_value: float | None, df: int, picking: Picking, alpha: float) -> float:
    """Of the effects that were searched for.

    It is 0 unless the pair is significant. If it is, it is the share that the mean of their length's likelihood
    keeps once that is conditioned on passing the threshold (after Ghosh, Zou and Wright, 2008).
    """
    if p_value is None or p_value < SMALLEST_P_VALUE or not df:
        return 1.0
    if (adjusted := adjusted_p_value(p_value, picking, searched=True)) > alpha:
        return 0.0
    observed, threshold = special.chdtri(df, [p_value, p_value * alpha / adjusted])
    lengths = np.linspace(0, np.sqrt(observed) + 6, 200)
    plain = stats.ncx2.pdf(observed, df, lengths**2)
    given_passing = plain / stats.ncx2.sf(threshold, df, lengths**2)
    return float(np.average(lengths, weights=given_passing) / np.average(lengths, weights=plain))


def assured_share(statistic: float, df: int) -> float:
    """Of effects with this χ²: the lower confidence limit of their length, over the fitted one."""
    if statistic > special.chdtri(df, SMALLEST_P_VALUE):
        return 1 - float(special.ndtri(ASSURANCE) / np.sqrt(statistic))
    if special.chdtr(df, statistic) <= ASSURANCE:
        return 0.0
    return float(brentq(lambda share: special.chndtr(statistic, df, share**2 * statistic) - ASSURANCE, 0, 1))
