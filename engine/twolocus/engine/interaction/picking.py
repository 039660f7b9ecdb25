"""Allowing for a pair's having been picked as the best of many."""

from dataclasses import replace

import numpy as np
from scipy import linalg, special, stats

from twolocus.engine import spans
from twolocus.engine.data.request import Picking
from twolocus.engine.interaction.design import CellLayout, Hypothesis
from twolocus.engine.interaction.estimates import Fitted
from twolocus.engine.interaction.result import EffectTest

SMALLEST_P_VALUE = 1e-100
"""A pair with less would have been picked whatever its luck."""


def adjusted_p_value(p_value: float, picking: Picking, *, searched: bool) -> float:
    """By the scan's replicates for the test that it `searched` with, and else by Bonferroni's rule."""
    adjusted, unadjusted = picking.p_value_adjusted, picking.p_value_unadjusted
    if not searched or adjusted is None:
        return min(picking.pair_count * p_value, 1.0)
    # If no replicate did as well, the scan's p-value is only an upper bound.
    least = 0.0 if adjusted * (picking.replicates + 1) < 1.5 else adjusted
    factor = min(picking.pair_count, adjusted / unadjusted) if unadjusted else picking.pair_count
    return min(max(max(factor, 1) * p_value, least), 1.0)


def adjusted(test: EffectTest, picking: Picking, name: str | None = None) -> EffectTest:
    """`name` is the test that it repeats on another scale. A search for interaction is blind to main effects."""
    name = name or test.name
    if test.p_value is None or (name.startswith("main") and picking.test != "overall"):
        return test
    p_value = adjusted_p_value(test.p_value, picking, searched=name == picking.test)
    return test.model_copy(
        update={"p_value": p_value, "p_value_unadjusted": test.p_value, "p_value_standard_error": None}
    )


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


def shrunk(fitted: Fitted, layout: CellLayout, searched: Hypothesis, share: float) -> Fitted:
    """The searched effects shrink, and whatever is correlated with them follows."""
    if share == 1 or fitted.covariance is None or not searched.df:
        return fitted
    reduced, full = (spans.weighted_span(basis, layout.counts) for basis in (searched.reduced, searched.full))
    contrasts = np.zeros((len(layout.counts), len(fitted.parameters)))
    contrasts[:, : len(layout.counts)] = (full @ full.T - reduced @ reduced.T) * np.sqrt(layout.counts)
    pulls = fitted.covariance @ contrasts.T
    typical = np.diag(fitted.covariance)[: len(layout.counts)] @ layout.counts / len(layout.counts)
    inverse = linalg.pinvh(contrasts @ pulls, atol=1e-9 * float(typical))
    excess = (1 - share) * pulls @ inverse @ contrasts @ fitted.parameters
    return replace(fitted, parameters=fitted.parameters - excess, unshrunk=fitted.parameters)
