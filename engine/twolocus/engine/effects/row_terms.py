"""For each link, one row's share of minus the log likelihood, of the score and of the curvature."""

import math

from twolocus.engine.compiled import inlined, inner


@inlined
def logit_row(predictor: float, odds: float, affected: float, total: float) -> tuple[float, float, float]:
    """`odds` are those of the less likely outcome. The caller adds total × log(1 + odds) to the loss."""
    lesser = odds / (1 + odds)
    unlikely = affected if predictor < 0 else total - affected
    loss = unlikely * abs(predictor)
    return loss, (total * lesser - unlikely) * math.copysign(1.0, predictor), total * lesser * (1 - lesser)


@inlined
def probit_row(
    predictor: float, affected: float, total: float, oversampling: float
) -> tuple[float, float, float]:
    tail = 0.5 * math.erfc(abs(predictor) / math.sqrt(2))
    p, q = (tail, 1 - tail) if predictor < 0 else (1 - tail, tail)
    density = math.exp(-predictor * predictor / 2) / math.sqrt(2 * math.pi)
    return _any_link(p, q, density, -predictor, affected, total, oversampling)


@inlined
def identity_row(
    predictor: float, affected: float, total: float, oversampling: float
) -> tuple[float, float, float]:
    return _any_link(predictor, 1 - predictor, 1.0, 0.0, affected, total, oversampling)


@inner
def _any_link(
    p: float, q: float, slope: float, bend: float, affected: float, total: float, oversampling: float
) -> tuple[float, float, float]:
    """p and q are the chances of each outcome in the population.

    The first derivative of p is `slope`, and the second is `slope × bend`.
    """
    sampled = oversampling * p + q
    pull = (oversampling - 1) * slope / sampled
    loss, score, weight = 0.0, -total * pull, total * pull * (bend - pull)
    if affected > 0:
        loss -= affected * math.log(oversampling * p / sampled)
        score += affected * slope / p
        weight += affected * slope / p * (slope / p - bend)
    if affected < total:
        loss -= (total - affected) * math.log(q / sampled)
        score -= (total - affected) * slope / q
        weight += (total - affected) * slope / q * (slope / q + bend)
    # Oversampling can bend a row's loss the wrong way; the floor keeps every step downhill.
    return loss, score, max(weight, 1e-3 * total * slope * slope * oversampling / (sampled * sampled))
