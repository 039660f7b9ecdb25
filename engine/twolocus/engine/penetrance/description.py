"""One model's fit, with its estimates and their profile-likelihood intervals, before it is compared with others."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy import optimize, special

from twolocus.engine.arrays import Floats
from twolocus.engine.models.expression import allelic_penetrances, internal_penetrances
from twolocus.engine.models.mechanisms import (
    EXTERNAL,
    AllelicModel,
    ClassicalModel,
    LocusNames,
    PenetranceModel,
    meaning,
)
from twolocus.engine.penetrance.fitting import (
    STARTS,
    Counts,
    Optimum,
    best_fit,
    classical_design,
    fit_allelic,
    fit_classical,
    penetrances,
)
from twolocus.engine.penetrance.identifiability import general_slots, is_identified, parameter_count
from twolocus.engine.penetrance.result import FittedCell, ModelFit, PenetranceParameters, ProfileInterval
from twolocus.engine.penetrance.study import Candidate, PenetranceStudy
from twolocus.engine.schema import ResultNote

ALONE: dict[str, Any] = {"rank": 1, "delta_aic": 0, "aic_weight": 1, "close_to_best": True}
ALONE |= {"same_fit_as": [], "identical_to": []}
"""A model's standing until it is compared with others."""


Profile = Callable[[float], tuple[float, float]]
"""Maps a value to aim for to the value reached, and the deviance there in excess of the optimum's."""


@dataclass(frozen=True)
class _Estimate:
    """`value` is None if other values fit just as well; a limit is None if there is none on that side."""

    name: str
    value: float | None
    lower: float | None = None
    upper: float | None = None
    fixed: bool = False


def describe(study: PenetranceStudy, candidate: Candidate) -> ModelFit:
    model, counts = candidate.model, candidate.counts(study.counts)
    optimum = best_fit(model, counts)
    if not np.isfinite(optimum.deviance):
        raise ArithmeticError(f"The fit of {model.name} did not converge.")
    found = _estimates(model, counts, optimum, study.request.confidence)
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
        notes.append(ResultNote("not_estimable", message))
    if share is None and isinstance(model, AllelicModel):
        notes.append(
            ResultNote("no_internal_share", "These data do not determine the share that is due to the loci.")
        )
    if df == 0:
        notes.append(
            ResultNote("no_df", "The model has a parameter for every occupied cell, so its fit has no test.")
        )
    log_likelihood = counts.saturated_log_likelihood() - optimum.deviance / 2
    loci = (study.account.a, study.account.b)
    names = tuple(LocusNames(locus.name, locus.alleles) for locus in loci if locus and locus.alleles)
    return ModelFit(
        name=model.name,
        family=model.family,
        phenotype=candidate.phenotype,
        meaning=meaning(model, names, candidate.phenotype),
        deviance=optimum.deviance,
        df=df,
        log_likelihood=log_likelihood,
        parameter_count=size,
        aic=2 * (size - log_likelihood),
        parameters=PenetranceParameters(**{estimate.name: estimate.value for estimate in found}),
        fixed_parameters=[estimate.name for estimate in found if estimate.fixed],
        intervals=[ProfileInterval.model_validate(e) for e in found if (e.lower, e.upper) != (None, None)],
        internal_share=share,
        cells=[
            FittedCell(
                **genotype,
                penetrance=fitted[cell],
                internal_penetrance=None if np.isnan(internal[cell]) else internal[cell],
            )
            for cell, genotype in study.genotypes().items()
            if not np.isnan(fitted[cell])
        ],
        notes=notes,
        **ALONE,
    )


def _internal_share(internal: Floats, fitted: Floats, frequencies: Floats) -> float | None:
    """The paper's IC, its equation 17."""
    weighed = frequencies > 0
    due_to_loci, overall = (float(table[weighed] @ frequencies[weighed]) for table in (internal, fitted))
    return min(1.0, due_to_loci / overall) if overall > 0 and not np.isnan(due_to_loci) else None


def _estimates(
    model: PenetranceModel, counts: Counts, optimum: Optimum, confidence: float
) -> list[_Estimate]:
    critical = float(special.chdtri(1, 1 - confidence))
    fixed = dict(model.fixed) if isinstance(model, AllelicModel) else {}
    in_design = classical_design(counts.occupied)[counts.occupied].sum(axis=0) > 0
    rounding = 1e-8 + 3e-12 * counts.total.sum()
    found = []
    for name, slot in model.slots.items():
        if isinstance(model, ClassicalModel) and not in_design[slot]:
            continue
        if name in fixed:
            found.append(_Estimate(name, fixed[name], fixed=True))
            continue
        if not is_identified(model, slot, counts.occupied):
            found.append(_Estimate(name, None))
            continue
        value = float(optimum.slots[slot])
        if isinstance(model, AllelicModel):
            profile, nudge = _allelic_profile(model, counts, optimum, slot), 0.01
            lower, upper = (_limit_in_unit_range(profile, value, wall, critical) for wall in (0.0, 1.0))
        else:
            profile, nudge = _classical_profile(model, counts, optimum, slot), 0.1
            lower, upper = (_limit_on_real_line(profile, value, step, critical) for step in (-nudge, nudge))
        nudged = (profile(value + step) for step in (-nudge, nudge))
        flat = any(abs(reached - value) > nudge / 10 and excess < rounding for reached, excess in nudged)
        found.append(_Estimate(name, None if flat else value, lower, upper))
    return found


def _allelic_profile(model: AllelicModel, counts: Counts, optimum: Optimum, slot: int) -> Profile:
    bounds = model.bounds()
    at_optimum = optimum.slots.copy()
    at_optimum[-1] /= (counts.affected.sum() + 0.5) / (counts.total.sum() + 1)
    starts = np.vstack([at_optimum, STARTS])

    @cache
    def profile(value: float) -> tuple[float, float]:
        bounds[:, slot] = value = min(max(value, 0.0), 1.0)
        deviance = fit_allelic(model, bounds, starts, counts.affected[None], counts.total[None])[0][0]
        return value, float(deviance - optimum.deviance)

    return profile


def _classical_profile(model: ClassicalModel, counts: Counts, optimum: Optimum, slot: int) -> Profile:
    @cache
    def profile(target: float) -> tuple[float, float]:
        deviances, slots = fit_classical(model, counts.affected[None], counts.total[None], (slot, target))
        return float(slots[0, slot]), float(deviances[0] - optimum.deviance)

    return profile


def _limit_in_unit_range(profile: Profile, estimate: float, wall: float, critical: float) -> float | None:
    """Walk in from the wall, so that the interval also spans a second mode of the likelihood."""
    outside = None
    for value in np.linspace(wall, estimate, 9).tolist():
        if value == estimate or profile(value)[1] <= critical:
            return wall if outside is None else _crossing(profile, value, outside, critical)
        outside = value
    return estimate


def _limit_on_real_line(profile: Profile, estimate: float, step: float, critical: float) -> float | None:
    """Walk out in doubling steps, until the fit is too poor, a constraint holds, or it is plainly endless."""
    inside = estimate
    while abs(step) < 100:
        target = estimate + step
        reached, excess = profile(target)
        if not excess <= critical:
            return _crossing(profile, inside, target, critical)
        inside, step = target, 2 * step
    return reached if abs(reached - inside) > 10 else None


def _crossing(profile: Profile, inside: float, outside: float, critical: float) -> float:
    def signed_root(value: float) -> float:
        # The root of the excess is nearly linear, so few steps are needed; the cap tames an infinite one.
        return float(np.sqrt(np.fmin(max(profile(value)[1], 0), 1e6)) - np.sqrt(critical))

    return profile(optimize.brentq(signed_root, inside, outside, xtol=1e-12, rtol=1e-7))[0]
