"""The scales on which a binary trait's effects add up."""

import math
from typing import Literal

import numpy as np
from scipy import special

from twolocus.engine.arrays import Floats

Link = Literal["identity", "logit", "probit"]

LINKS: tuple[Link, ...] = ("logit", "probit", "identity")

LATENT_VARIANCE = {"logit": math.pi**2 / 3, "probit": 1.0}
"""The residual variance of the liability that each link implies."""


def to_scale(link: Link, penetrances: Floats) -> Floats:
    if link == "identity":
        return penetrances
    return special.logit(penetrances) if link == "logit" else special.ndtri(penetrances)


def from_scale(link: Link, predictors: Floats) -> Floats:
    if link == "identity":
        return predictors
    return special.expit(predictors) if link == "logit" else special.ndtr(predictors)


def change_scale(source: Link, target: Link, predictors: Floats) -> Floats:
    if source == target:
        return predictors
    if "identity" in (source, target):
        return to_scale(target, from_scale(source, predictors))
    # Both links are symmetric, and the lower tail keeps the digits that a penetrance near 1 loses.
    return -np.sign(predictors) * to_scale(target, from_scale(source, -np.abs(predictors)))


def slope(link: Link, predictors: Floats) -> Floats:
    """The derivative of the penetrance by the predictor."""
    if link == "identity":
        return np.ones_like(predictors)
    if link == "logit":
        return special.expit(predictors) * special.expit(-predictors)
    return np.exp(-(predictors**2) / 2) / math.sqrt(2 * math.pi)
