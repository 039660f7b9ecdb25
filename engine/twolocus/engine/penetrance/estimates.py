"""Estimates with profile-likelihood intervals."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import optimize, special

from twolocus.engine.penetrance.counts import Counts
from twolocus.engine.penetrance.fitting import STARTS, Optimum, classical_design, fit_allelic, fit_classical
from twolocus.engine.penetrance.identifiability import is_identified
from twolocus.engine.penetrance.models import AllelicModel, ClassicalModel, Model

Profile = Callable[[float], tuple[float, float]]
"""Maps a value to aim for to the value reached, and the deviance there in excess of the optimum's."""


@dataclass(frozen=True)
class Estimate:
    """`value` is None if other values fit just as well; a limit is None if there is none on that side."""

    name: str
    value: float | None
    lower: float | None = None
    upper: float | None = None
    fixed: bool = False


def estimates(model: Model, counts: Counts, optimum: Optimum, confidence: float) -> list[Estimate]:
    critical = float(special.chdtri(1, 1 - confidence))
    fixed = dict(model.fixed) if isinstance(model, AllelicModel) else {}
    in_design = classical_design(counts.occupied)[counts.occupied].sum(axis=0) > 0
    rounding = 1e-8 + 3e-12 * counts.total.sum()
    found = []
    for name, slot in model.slots.items():
        if isinstance(model, ClassicalModel) and not in_design[slot]:
            continue
        if name in fixed:
            found.append(Estimate(name, fixed[name], fixed=True))
            continue
        if not is_identified(model, slot, counts.occupied):
            found.append(Estimate(name, None))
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
        found.append(Estimate(name, None if flat else value, lower, upper))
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
