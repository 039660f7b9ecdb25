"""What a model can learn from a given set of occupied cells, whatever the counts in them."""

from functools import lru_cache

import numpy as np

from twolocus.engine.arrays import Flags, Floats
from twolocus.engine.models.expression import allelic_penetrances
from twolocus.engine.models.mechanisms import AllelicModel, ClassicalModel, PenetranceModel
from twolocus.engine.penetrance.fitting import CELLS, classical_design, fit_tables
from twolocus.engine.resampling import generator

GENERAL_POSITION = np.array([0.43, 0.29, 0.61, 0.37, 0.17])
PROBE_COUNT = 100
PROBE_SIZE = 50


def general_slots(model: AllelicModel) -> Floats:
    """A point at which nothing cancels by accident."""
    return np.asarray(np.clip(GENERAL_POSITION, *model.bounds()))


@lru_cache(maxsize=1024)
def _allelic_jacobian(model: AllelicModel) -> Floats:
    lower, upper = model.bounds()
    centre = general_slots(model)
    # Central differences are exact, as no parameter enters beyond its square.
    steps = 0.1 * np.diag(upper - lower)
    return np.column_stack(
        [
            allelic_penetrances(model, centre + step) - allelic_penetrances(model, centre - step)
            for step in steps
        ]
    )


def _jacobian(model: PenetranceModel, occupied: Flags) -> Floats:
    return (classical_design(occupied) if isinstance(model, ClassicalModel) else _allelic_jacobian(model))[
        occupied
    ]


def _rank(matrix: Floats) -> int:
    return int(np.linalg.matrix_rank(matrix, tol=1e-10))


def parameter_count(model: PenetranceModel, occupied: Flags) -> int:
    """The number of parameters, or combinations of them, that can be identified."""
    return _rank(_jacobian(model, occupied))


def is_identified(model: PenetranceModel, slot: int, occupied: Flags) -> bool:
    jacobian = _jacobian(model, occupied)
    return _rank(np.delete(jacobian, slot, axis=1)) < _rank(jacobian)


def fingerprint(model: PenetranceModel, occupied: Flags, *, swap_outcomes: bool) -> Floats:
    """Deviances on a fixed set of rough tables. Models that allow the same penetrances agree on them all."""
    rng = generator(0, "probe tables")
    total = np.tile(PROBE_SIZE * occupied, (PROBE_COUNT, 1))
    affected = rng.binomial(total, rng.beta(0.6, 0.6, (PROBE_COUNT, CELLS)))
    events = total - affected if swap_outcomes else affected
    return fit_tables(model, events.astype(np.float64), total.astype(np.float64))[0]
