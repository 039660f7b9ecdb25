"""One row's share of a binomial likelihood, under each link, for every kernel that fits one."""

import math

from twolocus.engine.arrays import Floats
from twolocus.engine.compiled import inlined, inner

Terms = tuple[float, float, float]
"""Minus the log likelihood (the loss), the score, and the curvature."""
Curve = tuple[float, float, float, float]
"""The chances p and 1 − p, the derivative of p by the predictor, and the second derivative over the first."""


@inlined
def logit_terms(predictor: float, odds: float, affected: float, total: float) -> Terms:
    """`odds` are those of the less likely outcome. The caller adds total × log(1 + odds) to the loss."""
    lesser = odds / (1 + odds)
    side = math.copysign(1.0, predictor)
    unlikely = affected if side < 0 else total - affected
    loss = unlikely * abs(predictor)
    return loss, (total * lesser - unlikely) * side, total * lesser * (1 - lesser)


@inlined
def probit_curve(predictor: float) -> Curve:
    tail = 0.5 * math.erfc(abs(predictor) / math.sqrt(2))
    p, q = (tail, 1 - tail) if predictor < 0 else (1 - tail, tail)
    return p, q, math.exp(-predictor * predictor / 2) / math.sqrt(2 * math.pi), -predictor


@inlined
def identity_curve(predictor: float) -> Curve:
    return predictor, 1 - predictor, 1.0, 0.0


@inlined
def log_curve(predictor: float, complement: bool) -> Curve:
    power, rest = math.exp(predictor), -math.expm1(predictor)
    return (rest, power, -power, 1.0) if complement else (power, rest, power, 1.0)


@inlined
def curve_terms(curve: Curve, affected: float, total: float) -> Terms:
    p, q, slope, bend = curve
    unaffected = total - affected
    up, down = slope / p if affected else 0.0, slope / q if unaffected else 0.0
    score = affected * up - unaffected * down
    weight = affected * up * up + unaffected * down * down - score * bend
    return surprise(affected, p) + surprise(unaffected, q), score, weight


@inlined
def surprise(count: float, probability: float) -> float:
    """Minus the log-likelihood of `count` events of this probability."""
    if count == 0:
        return 0.0
    return -count * math.log(probability) if probability > 0 else math.inf


@inner
def saturated_loss(affected: Floats, totals: Floats) -> float:
    loss = 0.0
    for row in range(len(totals)):
        unaffected = totals[row] - affected[row]
        loss += surprise(affected[row], affected[row] / totals[row]) + surprise(
            unaffected, unaffected / totals[row]
        )
    return loss


@inner
def deviance_of(loss: float, affected: Floats, totals: Floats) -> float:
    excess = loss - saturated_loss(affected, totals)
    return 0.0 if excess < 0 else 2 * excess
