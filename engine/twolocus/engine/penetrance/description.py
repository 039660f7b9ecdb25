"""Everything that one model's fit says, before it is compared with the others."""

from dataclasses import dataclass

import numpy as np

from twolocus.engine.arrays import Floats
from twolocus.engine.notes import Note
from twolocus.engine.penetrance.estimates import Estimate, estimates
from twolocus.engine.penetrance.fitting import (
    allelic_penetrances,
    best_fit,
    internal_penetrances,
    penetrances,
)
from twolocus.engine.penetrance.identifiability import general_slots, parameter_count
from twolocus.engine.penetrance.models import EXTERNAL, AllelicModel
from twolocus.engine.penetrance.study import Candidate, Study


@dataclass(frozen=True)
class Fit:
    """Penetrances are those of the candidate's phenotype, and NaN where the data do not settle them."""

    deviance: float
    parameter_count: int
    df: int
    log_likelihood: float
    estimates: list[Estimate]
    penetrances: Floats
    internal_penetrances: Floats
    internal_share: float | None
    notes: list[Note]

    @property
    def aic(self) -> float:
        return 2 * (self.parameter_count - self.log_likelihood)


def describe(study: Study, candidate: Candidate) -> Fit:
    model, counts = candidate.model, candidate.counts(study.counts)
    optimum = best_fit(model, counts)
    if not np.isfinite(optimum.deviance):
        raise ArithmeticError(f"The fit of {model.name} did not converge.")
    found = estimates(model, counts, optimum, study.confidence)
    loose = [estimate.name for estimate in found if estimate.value is None]
    fitted, internal = penetrances(model, optimum.slots, counts.occupied), np.full(9, np.nan)
    if isinstance(model, AllelicModel):
        # An empty cell has a prediction only if that stays put when the loose parameters move.
        moved, slots = optimum.slots.copy(), [model.slots[name] for name in loose]
        moved[slots] = general_slots(model)[slots]
        fitted[~counts.occupied & (abs(allelic_penetrances(model, moved) - fitted) > 1e-9)] = np.nan
        if "p_ext" not in loose and optimum.slots[EXTERNAL] < 1:
            internal = np.where(np.isnan(fitted), np.nan, internal_penetrances(model, optimum.slots))
    share = _internal_share(internal, fitted, study.design_frequencies()) if counts.affected.any() else None
    size = parameter_count(model, counts.occupied)
    df = int(counts.occupied.sum()) - size

    notes = []
    if loose:
        message = f"These data do not determine {', '.join(loose)}: other values fit just as well, or the best is infinite."
        notes.append(Note("not_estimable", message))
    if share is None and isinstance(model, AllelicModel):
        notes.append(
            Note("no_internal_share", "These data do not determine the share that is due to the loci.")
        )
    if df == 0:
        notes.append(
            Note("no_df", "The model has a parameter for every occupied cell, so its fit has no test.")
        )
    log_likelihood = counts.saturated_log_likelihood() - optimum.deviance / 2
    return Fit(optimum.deviance, size, df, log_likelihood, found, fitted, internal, share, notes)


def _internal_share(internal: Floats, fitted: Floats, frequencies: Floats) -> float | None:
    """The paper's IC, its equation 17."""
    weighed = frequencies > 0
    due_to_loci, overall = (float(table[weighed] @ frequencies[weighed]) for table in (internal, fitted))
    return min(1.0, due_to_loci / overall) if overall > 0 and not np.isnan(due_to_loci) else None
