"""The penetrances of an allelic model, from the chances that copies of its alleles express."""

from functools import cache

import numpy as np

from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.compiled import inlined, kernel
from twolocus.engine.errors import InputError
from twolocus.engine.models.mechanisms import EXTERNAL, Action, AllelicModel, Family

Triple = tuple[float, float, float]


@inlined
def expressed(copies: int, p: float, q: float) -> tuple[Triple, Triple, Triple, Triple, Triple]:
    """The chances that 0, 1 or 2 copies express; then their derivatives by p, q, pp and pq."""
    zero = (0.0, 0.0, 0.0)
    if copies == 0:
        return (1.0, 0.0, 0.0), zero, zero, zero, zero
    if copies == 1:
        return (1 - p * (1 - q), p * (1 - q), 0.0), (q - 1, 1 - q, 0.0), (p, -p, 0.0), zero, (1.0, -1.0, 0.0)
    chances = ((1 - p) * (1 - p), 2 * p * (1 - p), p * p)
    return chances, (2 * p - 2, 2 - 4 * p, 2 * p), zero, (2.0, -4.0, 2.0), zero


@inlined
def dot(u: Triple, v: Triple) -> float:
    return u[0] * v[0] + u[1] * v[1] + u[2] * v[2]


@inlined
def through(rule: Floats, u: Triple) -> Triple:
    return (
        dot(u, (rule[0, 0], rule[1, 0], rule[2, 0])),
        dot(u, (rule[0, 1], rule[1, 1], rule[2, 1])),
        dot(u, (rule[0, 2], rule[1, 2], rule[2, 2])),
    )


@kernel
def _internal_penetrances(rule: Floats, theta: Floats) -> Floats:
    internal = np.empty(9)
    for i in range(3):
        a = through(rule, expressed(i, theta[0], theta[1])[0])
        for j in range(3):
            internal[3 * i + j] = dot(a, expressed(j, theta[2], theta[3])[0])
    return internal


@cache
def layout_of(family: Family, actions: tuple[Action, ...], threshold: int) -> tuple[Floats, Ints]:
    """A model's rule and the order of its cells."""
    model = AllelicModel(family, actions, threshold)
    return model.rule(), model.cell_order()


def internal_penetrances(model: AllelicModel, slots: Floats) -> Floats:
    """Rounding can leave one a hair above 1."""
    rule, order = layout_of(model.family, model.actions, model.threshold)
    return _internal_penetrances(rule, slots)[order]


def allelic_penetrances(model: AllelicModel, slots: Floats) -> Floats:
    """Nine for each stratum."""
    external = slots[EXTERNAL:, None]
    return np.asarray((external + (1 - external) * internal_penetrances(model, slots)).ravel())


def penetrance_table(model: AllelicModel, parameters: dict[str, float]) -> Floats:
    """The 3 × 3 penetrances that a full set of parameters gives."""
    fixed = model.fixing(parameters)
    if missing := [name for name in model.slots if name not in dict(fixed.fixed)]:
        raise InputError(f"{model.name} needs a value for {', '.join(missing)}.", "/model/parameters")
    return allelic_penetrances(model, fixed.bounds()[0]).clip(0, 1).reshape(3, 3)
