"""Allowing for a pair's having been picked as the best of many."""

from dataclasses import replace

import numpy as np
from scipy import linalg

from twolocus.engine import spans
from twolocus.engine.data.request import Picking
from twolocus.engine.interaction.design import CellLayout, Hypothesis
from twolocus.engine.interaction.estimates import Fitted
from twolocus.engine.interaction.result import EffectTest
from twolocus.engine.models.optimism import adjusted_p_value


def adjusted(test: EffectTest, picking: Picking, name: str | None = None) -> EffectTest:
    """`name` is the test that it repeats on another scale. A search for interaction is blind to main effects."""
    name = name or test.name
    if test.p_value is None or (name.startswith("main") and picking.test != "overall"):
        return test
    p_value = adjusted_p_value(test.p_value, picking, searched=name == picking.test)
    return test.model_copy(
        update={"p_value": p_value, "p_value_unadjusted": test.p_value, "p_value_standard_error": None}
    )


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
