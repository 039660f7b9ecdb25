"""One model's fit, before it is compared with others."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from twolocus.engine.arrays import Floats
from twolocus.engine.models.expression import allelic_penetrances, internal_penetrances
from twolocus.engine.models.mechanisms import EXTERNAL, AllelicModel, meaning
from twolocus.engine.penetrance.counts import Counts
from twolocus.engine.penetrance.fitting import Optimum, best_fit, deviances_at, fit_unknowns, penetrances
from twolocus.engine.penetrance.identifiability import general_slots, parameter_count
from twolocus.engine.penetrance.intervals import Estimate, estimates_of
from twolocus.engine.penetrance.result import (
    FittedCell,
    ModelFit,
    PenetranceParameters,
    ProfileInterval,
    StratumEstimate,
)
from twolocus.engine.penetrance.study import Candidate, PenetranceStudy
from twolocus.engine.schema import ResultNote

UNRANKED: dict[str, Any] = {"rank": 1, "delta_aic": 0, "aic_weight": 1, "close_to_best": True}
UNRANKED |= {"same_fit_as": [], "identical_to": []}
"""A model's standing until it is compared with others."""


@dataclass(frozen=True)
class Solution:
    deviance: float
    slots: list[float]
    risks: list[float]
    """Each cell's penetrance for being affected, whichever the model's phenotype; 0 where it has none."""


def solve(study: PenetranceStudy, candidate: Candidate) -> tuple[Solution, Counts, Optimum]:
    """With the table that its intervals come from, and its optimum on that."""
    model, counts = candidate.model, candidate.counts(study.counts)
    if unknowns := study.unknowns:
        own = replace(unknowns, affected=unknowns.affected ^ (candidate.phenotype != "affected"))
        slots, expected, height = fit_unknowns(model, own, counts)
        counts, deviance = expected.scaled(study.known_share), max(2 * (study.saturated - height), 0.0)
        shown = counts.shown(np.nan_to_num(penetrances(model, slots, counts.occupied))).clip(1e-14, 1 - 1e-14)
        optimum = Optimum(float(deviances_at(shown, counts.affected, counts.total)), slots)
    else:
        optimum = best_fit(model, counts)
        deviance = optimum.deviance
    if not np.isfinite(deviance):
        raise ArithmeticError(f"The fit of {model.name} did not converge.")
    risks = np.nan_to_num(candidate.events(penetrances(model, optimum.slots, counts.occupied)))
    return Solution(deviance, optimum.slots.tolist(), risks.tolist()), counts, optimum


def describe(study: PenetranceStudy, candidate: Candidate) -> tuple[ModelFit, Solution]:
    model, (solution, counts, optimum) = candidate.model, solve(study, candidate)
    found = estimates_of(model, counts, optimum, study.request.confidence)
    loose = [estimate for estimate in found if estimate.value is None]
    fitted, internal = penetrances(model, optimum.slots, counts.occupied), np.full(len(counts.total), np.nan)
    if isinstance(model, AllelicModel):
        # An empty cell has a prediction only if that stays put when the loose parameters move.
        moved, slots = optimum.slots.copy(), [estimate.slot for estimate in loose]
        moved[slots] = general_slots(model, counts.strata)[slots]
        fitted[~counts.occupied & (abs(allelic_penetrances(model, moved) - fitted) > 1e-9)] = np.nan
        if max(slots, default=0) < EXTERNAL and optimum.slots[EXTERNAL:].min() < 1:
            own = np.tile(internal_penetrances(model, optimum.slots).clip(0, 1), counts.strata)
            internal = np.where(np.isnan(fitted), np.nan, own)
    share = _internal_share(internal, fitted, study.design_frequencies) if counts.affected.any() else None
    size = parameter_count(model, study.counts.occupied)
    df = int(study.counts.occupied.sum()) - size

    notes = []
    if names := ", ".join(dict.fromkeys(estimate.name for estimate in loose)):
        message = (
            f"These data do not determine {names}: other values fit just as well, or the best is infinite."
        )
        notes.append(ResultNote("not_estimable", message))
    if share is None and isinstance(model, AllelicModel):
        notes.append(
            ResultNote("no_internal_share", "These data do not determine the share that is due to the loci.")
        )
    if df == 0:
        notes.append(
            ResultNote("no_df", "The model has a parameter for every occupied cell, so its fit has no test.")
        )
    saturated = study.saturated if study.unknowns else counts.saturated_log_likelihood()
    log_likelihood, shared = (
        saturated - solution.deviance / 2,
        [each for each in found if each.stratum is None],
    )
    return ModelFit(
        name=model.name,
        family=model.family,
        phenotype=candidate.phenotype,
        meaning=meaning(model, study.names, candidate.phenotype),
        deviance=solution.deviance,
        df=df,
        log_likelihood=log_likelihood,
        parameter_count=size,
        aic=2 * (size - log_likelihood),
        parameters=PenetranceParameters(**{estimate.name: estimate.value for estimate in shared}),
        fixed_parameters=[estimate.name for estimate in found if estimate.fixed],
        intervals=[ProfileInterval.model_validate(e) for e in shared if (e.lower, e.upper) != (None, None)],
        strata=_by_stratum(found, study.strata) if study.strata else None,
        internal_share=share,
        cells=[
            FittedCell(
                **genotype,
                penetrance=fitted[cell],
                internal_penetrance=None if np.isnan(internal[cell]) else internal[cell],
            )
            for cell, genotype in study.genotypes.items()
            if not np.isnan(fitted[cell])
        ],
        notes=notes,
        **UNRANKED,
    ), solution


def _by_stratum(found: list[Estimate], strata: list[str]) -> list[StratumEstimate]:
    return [
        StratumEstimate(
            stratum=strata[each.stratum],
            name=each.name,
            estimate=each.value,
            lower=each.lower,
            upper=each.upper,
        )
        for each in found
        if each.stratum is not None
    ]


def _internal_share(internal: Floats, fitted: Floats, frequencies: Floats) -> float | None:
    """The paper's IC, its equation 17."""
    weighed = frequencies > 0
    due_to_loci, overall = (float(table[weighed] @ frequencies[weighed]) for table in (internal, fitted))
    return min(1.0, due_to_loci / overall) if overall > 0 and not np.isnan(due_to_loci) else None
