"""Maximum likelihood for any allelic model: damped Newton steps in the unit box, from several starts.

Cells here are ordered by copies of the acting alleles, and `theta` is (p_A, q_A, p_B, q_B, p_ext).
The paper's EM reaches the same optima, but crawls on the boundaries, where most estimates lie.
"""

import math

import numpy as np

from twolocus.engine import cholesky
from twolocus.engine.arrays import Floats
from twolocus.engine.binomial_terms import deviance_of, surprise
from twolocus.engine.compiled import inner, kernel
from twolocus.engine.models.expression import dot, expressed, through

SIZE = 5
TOLERANCE = 1e-11
MOST_STEPS = 200
MOST_TURNS = 6


@inner
def _loss(rule: Floats, theta: Floats, affected: Floats, total: Floats) -> float:
    loss, external = 0.0, theta[4]
    for i in range(3):
        a = through(rule, expressed(i, theta[0], theta[1])[0])
        for j in range(3):
            cell = 3 * i + j
            internal = dot(a, expressed(j, theta[2], theta[3])[0])
            loss += surprise(affected[cell], external + (1 - external) * internal)
            loss += surprise(total[cell] - affected[cell], (1 - external) * (1 - internal))
    return loss


@inner
def _differentiate(rule: Floats, theta: Floats, affected: Floats, total: Floats, out: Floats) -> None:
    """Rows 0-4 of `out` get the loss's Hessian, row 5 its gradient, row 6 a positive scale for damping."""
    for k in range(7):
        for m in range(SIZE):
            out[k, m] = 0.0
    external = theta[4]
    rest = 1 - external
    for i in range(3):
        chances, by_p, by_q, by_pp, by_pq = expressed(i, theta[0], theta[1])
        a, a_p, a_q = through(rule, chances), through(rule, by_p), through(rule, by_q)
        a_pp, a_pq = through(rule, by_pp), through(rule, by_pq)
        for j in range(3):
            b, b_p, b_q, b_pp, b_pq = expressed(j, theta[2], theta[3])
            internal = dot(a, b)
            sick, healthy = affected[3 * i + j], total[3 * i + j] - affected[3 * i + j]
            over_p = 1 / (external + rest * internal) if sick else 0.0
            over_q = 1 / (rest * (1 - internal)) if healthy else 0.0
            slope = healthy * over_q - sick * over_p
            bend = healthy * over_q * over_q + sick * over_p * over_p

            inner = (dot(a_p, b), dot(a_q, b), dot(a, b_p), dot(a, b_q))
            outer = (rest * inner[0], rest * inner[1], rest * inner[2], rest * inner[3], 1 - internal)
            for k in range(SIZE):
                out[5, k] += slope * outer[k]
                out[6, k] += (bend + abs(slope)) * outer[k] * outer[k] + 1e-3 * abs(slope)
                for m in range(k + 1):
                    out[k, m] += bend * outer[k] * outer[m]
            for k in range(4):
                out[4, k] -= slope * inner[k]
            slope *= rest
            out[0, 0] += slope * dot(a_pp, b)
            out[1, 0] += slope * dot(a_pq, b)
            out[2, 0] += slope * dot(a_p, b_p)
            out[2, 1] += slope * dot(a_q, b_p)
            out[2, 2] += slope * dot(a, b_pp)
            out[3, 0] += slope * dot(a_p, b_q)
            out[3, 1] += slope * dot(a_q, b_q)
            out[3, 2] += slope * dot(a, b_pq)
    for k in range(SIZE):
        for m in range(k):
            out[m, k] = out[k, m]


@inner
def _propose(
    theta: Floats, bounds: Floats, slopes: Floats, damping: float, work: Floats, trial: Floats
) -> bool:
    """A damped Newton step into `trial`. A slot that would leave the box stays on its wall."""
    held = 0
    for k in range(SIZE):
        trial[k] = theta[k]
        if (theta[k] <= bounds[0, k] and slopes[5, k] >= 0) or (
            theta[k] >= bounds[1, k] and slopes[5, k] <= 0
        ):
            held |= 1 << k
    step = work[5]
    while True:
        for k in range(SIZE):
            step[k] = -slopes[5, k]
            for m in range(SIZE):
                step[k] -= slopes[k, m] * (trial[m] - theta[m])
                work[k, m] = 0.0 if held & (1 << k | 1 << m) else slopes[k, m]
            if not held & 1 << k:
                work[k, k] += damping * slopes[6, k]
        if not cholesky.factor(work, SIZE, 0.0):
            return False
        cholesky.solve(work, SIZE, step)
        first, reach = -1, 1.0
        for k in range(SIZE):
            room = bounds[int(step[k] > 0), k] - theta[k]
            if abs(room) < reach * abs(step[k]):
                first, reach = k, room / step[k]
        if first < 0:
            for k in range(SIZE):
                trial[k] += step[k]
            return True
        held |= 1 << first
        trial[first] = bounds[int(step[first] > 0), first]


@inner
def _turn_idle_slots(theta: Floats, bounds: Floats, slopes: Floats) -> bool:
    """Where p is 0 other slots have no effect, yet they decide whether raising p pays. Turn them so it may."""
    for p in (0, 2):
        for k in range(4):
            idle = k != p and slopes[5, k] == 0 and slopes[k, k] == 0
            wall = bounds[int(slopes[p, k] < 0), k]
            if theta[p] == 0 and idle and slopes[p, k] != 0 and theta[k] != wall:
                theta[k] = wall
                return True
    return False


@inner
def _descend(
    rule: Floats, bounds: Floats, affected: Floats, total: Floats, theta: Floats, work: Floats
) -> float:
    """Move `theta` to a local optimum, and return its loss."""
    slopes, trial = work[6:13], work[13]
    loss = _loss(rule, theta, affected, total)
    if loss == math.inf:
        return loss
    damping, turns = 0.1, 0
    _differentiate(rule, theta, affected, total, slopes)
    for _ in range(MOST_STEPS):
        if _propose(theta, bounds, slopes, damping, work, trial):
            gain = 0.0
            for k in range(SIZE):
                gain += abs(slopes[5, k] * (theta[k] - trial[k]))
            if gain < TOLERANCE + 1e-15 * loss:
                turns += 1
                if turns > MOST_TURNS or not _turn_idle_slots(theta, bounds, slopes):
                    break
                _differentiate(rule, theta, affected, total, slopes)
                continue
            trial_loss = _loss(rule, trial, affected, total)
            if trial_loss < loss:
                loss = trial_loss
                for k in range(SIZE):
                    theta[k] = trial[k]
                damping *= 0.1
                _differentiate(rule, theta, affected, total, slopes)
                continue
        damping = max(8 * damping, 1e-6)
    return loss


@kernel
def fit_tables(
    rule: Floats, bounds: Floats, starts: Floats, affected: Floats, total: Floats
) -> tuple[Floats, Floats]:
    """The least deviance of each table (a row), and where it lies. A start's p_ext is a share of the mean."""
    deviances, optima = np.empty(len(affected)), np.zeros((len(affected), SIZE))
    theta, work = np.empty(SIZE), np.empty((14, SIZE))
    for table in range(len(affected)):
        mean = (affected[table].sum() + 0.5) / (total[table].sum() + 1)
        least = math.inf
        for start in starts:
            for k in range(SIZE):
                theta[k] = min(max(start[k] * (mean if k == 4 else 1.0), bounds[0, k]), bounds[1, k])
            loss = _descend(rule, bounds, affected[table], total[table], theta, work)
            if loss < least:
                least = loss
                for k in range(SIZE):
                    optima[table, k] = theta[k]
        deviances[table] = deviance_of(least, affected[table], total[table])
    return deviances, optima
