"""Maximum likelihood for the classical models, with every occupied cell's penetrance kept in [0, 1].

Unless cases were oversampled all are convex, so Newton's method finds the optimum from one start. On the identity and log scales the
likelihood itself repels a cell from the walls unless all its samples share one outcome. Those cells get a
shrinking barrier, with primal-dual weights (Nocedal and Wright, Numerical Optimization, chapter 19).

The unknowns are six levels, one for each genotype of either locus, and cell (a, b) has the linear predictor
level[a] - level[3 + b]. So the Hessian is the Laplacian of a graph whose edges are the cells.
"""

import math

import numpy as np

from twolocus.engine.arrays import Floats
from twolocus.engine.binomial_terms import (
    Terms,
    curve_terms,
    deviance_of,
    identity_curve,
    log_curve,
    logit_terms,
    probit_curve,
    surprise,
)
from twolocus.engine.compiled import inlined, inner, kernel

Pull = tuple[int, int, float]
NO_PULL = (0, 0, 0.0)

IDENTITY, LOG, LOGIT, PROBIT = range(4)
Scale = tuple[int, float]
"""The link, and the oversampling of cases."""

LEVELS = 6
TOLERANCE = 1e-10
LEAST_DEGREE = 1e-13
LONGEST_STEP = 10.0
MOST_STEPS = 300
TOWARDS_WALL = 0.995

# Rows of the per-cell workspace.
PREDICTOR, SLOPE, BEND, SIDE, DUAL, CHANGE = range(6)


@inlined
def _cell_terms(link: int, eta: float, sick: float, total: float) -> Terms:
    if link == LOGIT:
        odds = math.exp(-abs(eta))
        loss, score, weight = logit_terms(eta, odds, sick, total)
        return loss + total * math.log(1 + odds), score, weight
    if link != LOG:
        return curve_terms(identity_curve(eta) if link == IDENTITY else probit_curve(eta), sick, total)
    if sick == total:
        return -sick * eta, sick, 0.0
    p, healthy = math.exp(eta), total - sick
    odds = p / (1 - p)
    return surprise(healthy, 1 - p) - sick * eta, sick - healthy * odds, healthy * odds / (1 - p)


@inlined
def _selected(scale: Scale, eta: float, sick: float, total: float) -> Terms:
    """A penetrance f shows as τf / (τf + 1 - f). Where that bends the loss the wrong way, a part of the expected bend stands in."""
    link, oversampling = scale
    loss, score, bend = _cell_terms(link, eta, sick, total)
    if oversampling == 1:
        return loss, score, bend
    p, q, slope, turn = (
        identity_curve(eta)
        if link == IDENTITY
        else log_curve(eta, False)
        if link == LOG
        else probit_curve(eta)
    )
    share = 1 + (oversampling - 1) * p
    pull = total * (oversampling - 1) * slope / share
    expected = total * oversampling * (slope / share) ** 2 / (p * q) if 0 < sick < total else 0.0
    bend = max(bend + pull * (turn - pull / total), 0.2 * expected, 0.01 * pull * pull / total)
    return loss + total * math.log(share) - sick * math.log(oversampling), score - pull, bend


@inlined
def _slack(link: int, side: float, eta: float) -> float:
    """The distance to a cell's wall: side +1 is the wall at penetrance 0, side -1 the one at 1."""
    return side * eta + (link == IDENTITY and side < 0)


@inner
def _evaluate(
    scale: Scale, affected: Floats, total: Floats, cells: Floats, length: float
) -> tuple[float, float]:
    """The loss and the barrier at `length` along the present step; stores the derivatives there."""
    link, loss, slacks = scale[0], 0.0, 1.0
    for cell in range(9):
        if total[cell]:
            eta = cells[PREDICTOR, cell] + length * cells[CHANGE, cell]
            term, score, cells[BEND, cell] = _selected(scale, eta, affected[cell], total[cell])
            cells[SLOPE, cell] = -score
            loss += term
            if cells[SIDE, cell]:
                slacks *= _slack(link, cells[SIDE, cell], eta)
    return loss, -math.log(slacks)


@inlined
def _add_edge(graph: Floats, plus: int, minus: int, slope: float, bend: float) -> None:
    """Add a term in level[plus] - level[minus]. Below the weights, `graph` holds the downhill gradient."""
    graph[max(plus, minus), min(plus, minus)] += bend
    graph[LEVELS, plus] -= slope
    graph[LEVELS, minus] += slope


@inner
def _cell_graph(link: int, cells: Floats, barrier: float, graph: Floats) -> None:
    for k in range(LEVELS + 1):
        for m in range(LEVELS):
            graph[k, m] = 0.0
    for cell in range(9):
        slope, bend, side = cells[SLOPE, cell], cells[BEND, cell], cells[SIDE, cell]
        if side:
            slack = _slack(link, side, cells[PREDICTOR, cell])
            slope -= side * barrier / slack
            bend += cells[DUAL, cell] / slack
        _add_edge(graph, cell // 3, 3 + cell % 3, slope, bend)


@inner
def _solve_graph(graph: Floats) -> float:
    """Turn the gradient into the Newton step, and return their product.

    Eliminating a node only adds weights (the star-mesh transform), so nothing cancels, although a barrier's
    weight can be 1e25 times that of a cell on its way to 0%. The last node of each component stays put.
    """
    step, gain = graph[LEVELS], 0.0
    for k in range(LEVELS):
        degree = 0.0
        for m in range(k + 1, LEVELS):
            degree += graph[m, k]
        inverse = 1 / max(degree, LEAST_DEGREE) if degree else 0.0
        for m in range(k + 1, LEVELS):
            share = graph[m, k] * inverse
            step[m] += share * step[k]
            for other in range(m + 1, LEVELS):
                graph[other, m] += share * graph[other, k]
            graph[m, k] = share
        gain += step[k] * step[k] * inverse
        step[k] *= inverse
    for k in range(LEVELS - 1, -1, -1):
        for m in range(k + 1, LEVELS):
            step[k] += graph[m, k] * step[m]
    return gain


@inner
def _start(scale: Scale, affected: Floats, total: Floats, cells: Floats) -> tuple[float, float]:
    """Give every cell about the overall penetrance; returns that predictor and the number of samples."""
    link, sick, samples = scale[0], 0.0, 0.0
    for cell in range(9):
        sick += affected[cell]
        samples += total[cell]
    mean = (sick + 0.5) / (sick + 0.5 + scale[1] * (samples - sick + 0.5))
    log_odds = math.log(mean / (1 - mean))
    eta = (mean, math.log(mean), log_odds, math.copysign(math.sqrt(2 * abs(log_odds) + 4) - 2, log_odds))[
        link
    ]
    for cell in range(9):
        at_one = link <= LOG and 0 < total[cell] == affected[cell]
        at_zero = link == IDENTITY and total[cell] > 0 == affected[cell]
        cells[PREDICTOR, cell], cells[SIDE, cell] = eta, at_zero - at_one
        cells[DUAL, cell] = 0.5 / _slack(link, cells[SIDE, cell], eta) if cells[SIDE, cell] else 0.0
        cells[SLOPE, cell] = cells[BEND, cell] = cells[CHANGE, cell] = 0.0
    return eta, samples


@inner
def _fit(scale: Scale, affected: Floats, total: Floats, pull: Pull, levels: Floats, work: Floats) -> float:
    """Write the optimum to `levels` and return its loss, or NaN if the steps run out."""
    link, cells, graph = scale[0], work[:6], work[6:]
    step = graph[LEVELS]
    overall, samples = _start(scale, affected, total, cells)
    levels[0] = levels[1] = levels[2] = overall
    loss, walls = _evaluate(scale, affected, total, cells, 0.0)
    plus, minus, target = pull
    spring = samples * (max(scale[1], 1.0) ** 2 if link == IDENTITY else 1.0) if plus != minus else 0.0
    # Any lower, and a cell's distance to its wall would be lost in rounding.
    floor = 1e-13 * samples
    barrier = 0.5 if walls else floor
    for _ in range(MOST_STEPS):
        _cell_graph(link, cells, barrier, graph)
        stretch = levels[plus] - levels[minus] - target
        _add_edge(graph, plus, minus, spring * stretch, spring)
        gain, length = _solve_graph(graph), 1.0
        if gain < TOLERANCE + 10 * floor and barrier <= floor:
            return loss

        for cell in range(9):
            cells[CHANGE, cell] = change = step[cell // 3] - step[3 + cell % 3]
            length = min(length, LONGEST_STEP / abs(change))
            side = cells[SIDE, cell]
            if side * change < 0:
                length = min(length, TOWARDS_WALL * _slack(link, side, cells[PREDICTOR, cell]) / abs(change))
        while True:
            new_loss, new_walls = _evaluate(scale, affected, total, cells, length)
            move = length * (step[plus] - step[minus])
            rise = new_loss - loss + barrier * (new_walls - walls) + spring * move * (stretch + move / 2)
            if rise <= floor - 0.1 * length * gain:
                break
            length /= 2
            if length < 1e-30:
                return math.nan
        loss, walls = new_loss, new_walls

        for k in range(LEVELS):
            levels[k] += length * step[k]
        for cell in range(9):
            side, dual = cells[SIDE, cell], cells[DUAL, cell]
            if side:
                slack = _slack(link, side, cells[PREDICTOR, cell])
                cells[DUAL, cell] = max((barrier - dual * side * cells[CHANGE, cell]) / slack, 0.01 * dual)
            cells[PREDICTOR, cell] += length * cells[CHANGE, cell]
        barrier = max(floor, min(barrier, max(0.01 * gain, 0.001 * barrier)))
    return math.nan


@kernel
def fit_tables(scale: Scale, affected: Floats, total: Floats, pull: Pull) -> tuple[Floats, Floats]:
    """The least deviance of each table (a row), and its levels.

    `pull` is a spring that draws the difference of two levels towards a target. Wherever that comes to rest
    is a point of its profile likelihood, and no start inside the constraints has to be found for it.
    """
    deviances, optima = np.empty(len(affected)), np.zeros((len(affected), LEVELS))
    work = np.empty((6 + LEVELS + 1, 9))
    for table in range(len(affected)):
        loss = _fit(scale, affected[table], total[table], pull, optima[table], work)
        deviances[table] = deviance_of(loss, affected[table], total[table])
    return deviances, optima
