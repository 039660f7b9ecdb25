"""The scales on which a binary trait's effects add up."""

import math
from typing import Literal

import numpy as np
from scipy import special

from twolocus.engine.arrays import Floats

Link = Literal["identity", "logit", "probit"]

Scale = Link | Literal["log", "log_complement"]
"""Loci add up on the last two if their risks multiply, or if they are independent causes."""

LINKS: tuple[Link, ...] = ("logit", "probit", "identity")

LATENT_VARIANCE = {"logit": math.pi**2 / 3, "probit": 1.0}
"""The residual variance of the liability that each link implies."""


def to_scale(link: Scale, penetrances: Floats) -> Floats:
    if link == "identity":
        return penetrances
    if link in ("log", "log_complement"):
        return np.log(penetrances) if link == "log" else np.log1p(-penetrances)
    return special.logit(penetrances) if link == "logit" else special.ndtri(penetrances)


def from_scale(link: Scale, predictors: Floats) -> Floats:
    if link == "identity":
        return predictors
    if link in ("log", "log_complement"):
        return np.exp(predictors) if link == "log" else -np.expm1(predictors)
    return special.expit(predictors) if link == "logit" else special.ndtr(predictors)


def change_scale(source: Link, target: Link, predictors: Floats) -> Floats:
    if source == target:
        return predictors
    if "identity" in (source, target):
        return to_scale(target, from_scale(source, predictors))
    # Both links are symmetric, and the lower tail keeps the digits that a penetrance near 1 loses.
    return -np.sign(predictors) * to_scale(target, from_scale(source, -np.abs(predictors)))


def slope(link: Scale, predictors: Floats) -> Floats:
    """The derivative of the penetrance by the predictor."""
    if link == "identity":
        return np.ones_like(predictors)
    if link in ("log", "log_complement"):
        return np.exp(predictors) * (1 if link == "log" else -1)
    if link == "logit":
        return special.expit(predictors) * special.expit(-predictors)
    return np.exp(-(predictors**2) / 2) / math.sqrt(2 * math.pi)
