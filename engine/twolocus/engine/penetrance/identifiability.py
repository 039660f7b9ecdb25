"""What a model can learn from a given set of occupied cells, whatever the counts in them."""

from functools import lru_cache

import numpy as np

from twolocus.engine.arrays import Flags, Floats
from twolocus.engine.models.expression import allelic_penetrances
from twolocus.engine.models.mechanisms import EXTERNAL, AllelicModel, ClassicalModel, PenetranceModel
from twolocus.engine.penetrance.counts import CELLS
from twolocus.engine.penetrance.fitting import classical_design, fit_tables
from twolocus.engine.resampling import generator

GENERAL_POSITION = np.array([0.43, 0.29, 0.61, 0.37, 0.17])
PROBE_SIZE = 50


def general_slots(model: AllelicModel, strata: int) -> Floats:
    """A point at which nothing cancels by accident."""
    slots = np.append(GENERAL_POSITION, GENERAL_POSITION[-1] + 0.031 * np.arange(1, strata))
    return np.asarray(np.clip(slots, *model.bounds(strata)))


def slopes_at(model: AllelicModel, slots: Floats) -> Floats:
    """Cells by slots. Central differences are exact, as no parameter enters beyond its square."""
    lower, upper = model.bounds(len(slots) - EXTERNAL)
    steps = 0.01 * np.diag(upper - lower)
    return np.column_stack(
        [
            allelic_penetrances(model, slots + step) - allelic_penetrances(model, slots - step)
            for step in steps
        ]
    )


@lru_cache(maxsize=4096)
def _identified(model: PenetranceModel, cells: bytes) -> tuple[int, list[bool]]:
    occupied = np.frombuffer(cells, np.bool_)
    if isinstance(model, ClassicalModel):
        jacobian = classical_design(model, occupied)[occupied]
    else:
        jacobian = slopes_at(model, general_slots(model, len(occupied) // CELLS))[occupied]
    _, sizes, directions = np.linalg.svd(jacobian, full_matrices=False)
    kept = sizes > 1e-11
    return int(kept.sum()), ((directions[kept] ** 2).sum(axis=0) > 1 - 1e-9).tolist()


def parameter_count(model: PenetranceModel, occupied: Flags) -> int:
    """The number of parameters, or combinations of them, that can be identified."""
    return _identified(model, occupied.tobytes())[0]


def is_identified(model: PenetranceModel, slot: int, occupied: Flags) -> bool:
    return _identified(model, occupied.tobytes())[1][slot]


@lru_cache(maxsize=4096)
def fingerprint(model: PenetranceModel, cells: bytes, count: int, *, swap_outcomes: bool) -> Floats:
    """Deviances on so many rough tables with these occupied cells. Models that allow the same penetrances agree on all."""
    rng = generator(0, "probe tables")
    total = np.tile(PROBE_SIZE * np.frombuffer(cells, np.bool_), (count, 1))
    affected = rng.binomial(total, rng.beta(0.6, 0.6, total.shape))
    events = total - affected if swap_outcomes else affected
    return fit_tables(model, events.astype(np.float64), total.astype(np.float64))[0]
