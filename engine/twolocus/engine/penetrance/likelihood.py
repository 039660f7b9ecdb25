"""The binomial likelihood, for kernels."""

import math

from twolocus.engine.arrays import Floats
from twolocus.engine.compiled import inlined, inner


@inlined
def surprise(count: float, probability: float) -> float:
    """Minus the log-likelihood of `count` events of this probability."""
    if count == 0:
        return 0.0
    return -count * math.log(probability) if probability > 0 else math.inf


@inner
def deviance_of(loss: float, affected: Floats, total: Floats) -> float:
    """Twice the excess of a loss (minus the log-likelihood) over that of the saturated table."""
    for cell in range(9):
        healthy = total[cell] - affected[cell]
        loss -= surprise(affected[cell], affected[cell] / total[cell]) + surprise(
            healthy, healthy / total[cell]
        )
    return 0.0 if loss < 0 else 2 * loss
