"""Maximum likelihood for any allelic model: damped Newton steps in the unit box, from several starts.

Cells here are ordered by copies of the acting alleles, and `theta` is (p_A, q_A, p_B, q_B), and then p_ext for each
stratum of nine cells. With cases oversampled τ times, a penetrance f shows as τf / (τf + 1 - f).
The paper's EM reaches the same optima, but crawls on the boundaries, where most estimates lie.
"""

import math

import numpy as np

from twolocus.engine import cholesky
from twolocus.engine.arrays import Floats
from twolocus.engine.binomial_terms import saturated_loss
from twolocus.engine.compiled import inner, kernel, summing
from twolocus.engine.elementary import log
from twolocus.engine.models.expression import dot, expressed, through

TOLERANCE = 1e-10
MOST_STEPS = 200
MOST_TURNS = 6
SAME_BASIN = 0.01
"""A search that comes this near the best optimum so far, in every slot and relative to its size, would end there."""
IMPOSSIBLE = 1e-290

Table = tuple[Floats, Floats, float]
"""The affected and the total in each cell, and the oversampling of cases."""


@inner
def _loss(rule: Floats, theta: Floats, table: Table, terms: Floats) -> float:
    """`terms` holds counts, and under them goes the chance of each."""
    cells, oversampling = len(table[0]), table[2]
    for i in range(3):
        a = through(rule, expressed(i, theta[0], theta[1])[0])
        for j in range(3):
            internal = dot(a, expressed(j, theta[2], theta[3])[0])
            for stratum in range(len(theta) - 4):
                cell, external = 9 * stratum + 3 * i + j, theta[4 + stratum]
                terms[1, cell] = penetrance = external + (1 - external) * internal
                terms[1, cells + cell] = (1 - external) * (1 - internal)
                if oversampling != 1:
                    terms[1, 2 * cells + cell] = 1 + (oversampling - 1) * penetrance
    return _surprise(terms)


@summing
def _surprise(terms: Floats) -> float:
    loss = impossible = 0.0
    for term in range(terms.shape[1]):
        count, chance = terms[0, term], terms[1, term]
        loss -= count * log(chance if chance > IMPOSSIBLE else 1.0)
        impossible += 0.0 if chance > IMPOSSIBLE else count
    return math.inf if impossible > 0 else loss


@inner
def _differentiate(rule: Floats, theta: Floats, table: Table, out: Floats) -> None:
    """`out` gets the loss's Hessian, then its gradient, and then a positive scale for damping."""
    affected, total, oversampling = table
    size = len(theta)
    for k in range(size + 2):
        for m in range(size):
            out[k, m] = 0.0
    for i in range(3):
        chances, by_p, by_q, by_pp, by_pq = expressed(i, theta[0], theta[1])
        a, a_p, a_q = through(rule, chances), through(rule, by_p), through(rule, by_q)
        a_pp, a_pq = through(rule, by_pp), through(rule, by_pq)
        for j in range(3):
            b, b_p, b_q, b_pp, b_pq = expressed(j, theta[2], theta[3])
            internal, inner = dot(a, b), (dot(a_p, b), dot(a_q, b), dot(a, b_p), dot(a, b_q))
            # The loss's first two derivatives by the internal penetrance, and a scale for the second.
            slopes = bends = scales = sizes = 0.0
            for own in range(4, size):
                cell, rest, spared = 9 * (own - 4) + 3 * i + j, 1 - theta[own], 1 - internal
                sick, healthy, penetrance = (
                    affected[cell],
                    total[cell] - affected[cell],
                    theta[own] + rest * internal,
                )
                over_p = 1 / penetrance if sick else 0.0
                over_q = 1 / (rest * spared) if healthy else 0.0
                slope = healthy * over_q - sick * over_p
                bend = scale = healthy * over_q * over_q + sick * over_p * over_p
                if oversampling != 1:
                    selected = (oversampling - 1) / (1 + (oversampling - 1) * penetrance)
                    slope, bend = slope + total[cell] * selected, bend - total[cell] * selected * selected
                    scale = max(abs(bend), 1e-3 * scale)
                scale += abs(slope)
                out[size, own] += slope * spared
                out[size + 1, own] += scale * spared * spared + 1e-3 * abs(slope)
                out[own, own] += bend * spared * spared
                for k in range(4):
                    out[own, k] += (bend * rest * spared - slope) * inner[k]
                slopes, bends = slopes + slope * rest, bends + bend * rest * rest
                scales, sizes = scales + scale * rest * rest, sizes + 1e-3 * abs(slope)
            for k in range(4):
                out[size, k] += slopes * inner[k]
                out[size + 1, k] += scales * inner[k] * inner[k] + sizes
                for m in range(k + 1):
                    out[k, m] += bends * inner[k] * inner[m]
            out[0, 0] += slopes * dot(a_pp, b)
            out[1, 0] += slopes * dot(a_pq, b)
            out[2, 0] += slopes * dot(a_p, b_p)
            out[2, 1] += slopes * dot(a_q, b_p)
            out[2, 2] += slopes * dot(a, b_pp)
            out[3, 0] += slopes * dot(a_p, b_q)
            out[3, 1] += slopes * dot(a_q, b_q)
            out[3, 2] += slopes * dot(a, b_pq)
    for k in range(size):
        for m in range(k):
            out[m, k] = out[k, m]


@inner
def _propose(
    theta: Floats, bounds: Floats, slopes: Floats, damping: float, work: Floats, trial: Floats
) -> bool:
    """A damped Newton step into `trial`. A slot that would leave the box stays on its wall."""
    held, size = 0, len(theta)
    for k in range(size):
        trial[k] = theta[k]
        if (theta[k] <= bounds[0, k] and slopes[size, k] >= 0) or (
            theta[k] >= bounds[1, k] and slopes[size, k] <= 0
        ):
            held |= 1 << k
    step = work[size]
    while True:
        for k in range(size):
            step[k] = -slopes[size, k]
            for m in range(size):
                step[k] -= slopes[k, m] * (trial[m] - theta[m])
                work[k, m] = 0.0 if held & (1 << k | 1 << m) else slopes[k, m]
            if not held & 1 << k:
                work[k, k] += damping * slopes[size + 1, k]
        if not cholesky.factor(work, size, 0.0):
            return False
        cholesky.solve(work, size, step)
        first, reach = -1, 1.0
        for k in range(size):
            room = bounds[int(step[k] > 0), k] - theta[k]
            if abs(room) < reach * abs(step[k]):
                first, reach = k, room / step[k]
        if first < 0:
            for k in range(size):
                trial[k] += step[k]
            return True
        held |= 1 << first
        trial[first] = bounds[int(step[first] > 0), first]


@inner
def _turn_idle_slots(theta: Floats, bounds: Floats, slopes: Floats) -> bool:
    """Where p is 0 other slots have no effect, yet they decide whether raising p pays. Turn them so it may."""
    size = len(theta)
    for p in (0, 2):
        for k in range(4):
            idle = k != p and slopes[size, k] == 0 and slopes[k, k] == 0
            wall = bounds[int(slopes[p, k] < 0), k]
            if theta[p] == 0 and idle and slopes[p, k] != 0 and theta[k] != wall:
                theta[k] = wall
                return True
    return False


@inner
def _has_joined(theta: Floats, best: Floats) -> bool:
    for k in range(len(theta)):  # noqa: SIM110 (numba has no generators)
        if not abs(theta[k] - best[k]) <= SAME_BASIN * min(best[k], 1 - best[k]):
            return False
    return True


@inner
def _descend(
    rule: Floats,
    bounds: Floats,
    table: Table,
    theta: Floats,
    best: Floats,
    enough: float,
    work: Floats,
    terms: Floats,
) -> float:
    """Move `theta` to a local optimum, or until its loss is below `enough`, and return that loss."""
    size = len(theta)
    slopes, trial = work[size + 1 : 2 * size + 3], work[2 * size + 3]
    loss = _loss(rule, theta, table, terms)
    if loss == math.inf or loss < enough:
        return loss
    damping, turns = 0.1, 0
    _differentiate(rule, theta, table, slopes)
    for _ in range(MOST_STEPS):
        if _propose(theta, bounds, slopes, damping, work, trial):
            gain = 0.0
            for k in range(size):
                gain += abs(slopes[size, k] * (theta[k] - trial[k]))
            if gain < TOLERANCE + 1e-14 * abs(loss):
                turns += 1
                if turns > MOST_TURNS or not _turn_idle_slots(theta, bounds, slopes):
                    break
                _differentiate(rule, theta, table, slopes)
                continue
            trial_loss = _loss(rule, trial, table, terms)
            if trial_loss < loss:
                loss = trial_loss
                for k in range(size):
                    theta[k] = trial[k]
                if loss < enough or _has_joined(theta, best):
                    break
                damping *= 0.1
                _differentiate(rule, theta, table, slopes)
                continue
        damping = max(8 * damping, 1e-6)
    return loss


@kernel
def fit_tables(
    rule: Floats,
    bounds: Floats,
    starts: Floats,
    affected: Floats,
    total: Floats,
    oversampling: float,
    firsts: Floats,
    enough: Floats,
) -> tuple[Floats, Floats]:
    """The least deviance of each table (a row), and where it lies.

    A table's search begins at its row of `firsts`, if there are any, and ends once its deviance is below `enough`.
    In the other `starts`, p_ext is a share of the stratum's mean.
    """
    (count, cells), size = affected.shape, bounds.shape[1]
    deviances, optima = np.empty(count), np.full((count, size), np.nan)
    theta, means, work = np.empty(size), np.ones(size), np.empty((2 * size + 4, size))
    terms = np.ones((2, -(-cells * (2 + (oversampling != 1)) // 8) * 8))
    terms[0] = 0.0
    for row in range(count):
        table = affected[row], total[row], oversampling
        for cell in range(cells):
            terms[0, cell], terms[0, cells + cell] = (
                affected[row, cell],
                total[row, cell] - affected[row, cell],
            )
            if oversampling != 1:
                terms[0, 2 * cells + cell] = -total[row, cell]
        for own in range(4, size):
            cases = affected[row, 9 * (own - 4) : 9 * (own - 3)].sum()
            samples = total[row, 9 * (own - 4) : 9 * (own - 3)].sum()
            means[own] = (cases + 0.5) / (cases + 0.5 + oversampling * (samples - cases + 0.5))
        floor = saturated_loss(affected[row], total[row]) + math.log(oversampling) * affected[row].sum()
        least, sought = math.inf, floor + enough[row] / 2
        for start in range(-min(len(firsts), 1), len(starts)):
            for k in range(size):
                value = firsts[row, k] if start < 0 else starts[start, min(k, 4)] * means[k]
                theta[k] = min(max(value, bounds[0, k]), bounds[1, k])
            loss = _descend(rule, bounds, table, theta, optima[row], sought, work, terms)
            if loss < least:
                least, optima[row] = loss, theta
            if least < sought:
                break
        deviances[row] = 2 * max(least - floor, 0.0)
    return deviances, optima
