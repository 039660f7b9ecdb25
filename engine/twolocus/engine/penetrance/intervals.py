"""A fit's estimates, with their profile-likelihood intervals."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from scipy import optimize, special

from twolocus.engine import links
from twolocus.engine.arrays import Floats
from twolocus.engine.binomial import BinomialRows
from twolocus.engine.models.mechanisms import EXTERNAL, AllelicModel, ClassicalModel, PenetranceModel
from twolocus.engine.penetrance.counts import Counts
from twolocus.engine.penetrance.fitting import (
    SCALES,
    AllelicSearch,
    Optimum,
    classical_design,
    fit_classical,
    starts_for,
)
from twolocus.engine.penetrance.identifiability import is_identified

Profile = Callable[[float], tuple[float, float]]
"""Maps a value to aim for to the value reached, and the deviance there in excess of the optimum's."""

WALKED = 4
"""Steps from a wall to the estimate, at each of which a second mode of the likelihood is looked for."""
MOST_MODES = 4
AT_A_WALL = 1e-6


@dataclass(frozen=True)
class Estimate:
    """`value` is None if other values fit just as well; a limit is None if there is none on that side."""

    name: str
    slot: int
    value: float | None
    lower: float | None = None
    upper: float | None = None
    fixed: bool = False
    stratum: int | None = None


def estimates_of(
    model: PenetranceModel, counts: Counts, optimum: Optimum, confidence: float
) -> list[Estimate]:
    critical, found = float(special.chdtri(1, 1 - confidence)), []
    allelic = isinstance(model, AllelicModel)
    fixed = dict(model.fixed) if isinstance(model, AllelicModel) else {}
    own = "p_ext" if allelic else "baseline"
    slots = [
        (name, slot, 0 if name == own and counts.strata > 1 else None) for name, slot in model.slots.items()
    ]
    slots += [(own, EXTERNAL + stratum, stratum) for stratum in range(1, counts.strata)]
    for name, slot, stratum in slots:
        if (
            isinstance(model, ClassicalModel)
            and not classical_design(model, counts.occupied)[counts.occupied, slot].any()
        ):
            continue
        figures: tuple[float | None, ...] = (fixed.get(name), None, None)
        if name not in fixed and is_identified(model, slot, counts.occupied):
            if isinstance(model, AllelicModel):
                figures = _of_allelic(model, counts, optimum, slot, critical)
            else:
                figures = (_of_classical if counts.strata == 1 else _by_curvature)(
                    model, counts, optimum, slot, critical
                )
        found.append(Estimate(name, slot, figures[0], figures[1], figures[2], name in fixed, stratum))
    return found


def _rounding(counts: Counts) -> float:
    return 1e-8 + 3e-12 * float(counts.total.sum())


def _of_allelic(
    model: AllelicModel, counts: Counts, optimum: Optimum, slot: int, critical: float
) -> tuple[float | None, float, float]:
    search = AllelicSearch(model, counts.affected[None], counts.total[None], counts.oversampling)
    starts, estimate = starts_for(model, counts.oversampling), float(optimum.slots[slot])

    def excess(value: float, near: Floats, enough: float, *, widely: bool) -> tuple[float, Floats]:
        search.bounds[:, slot] = value
        deviances, slots = search.run(starts if widely else starts[:0], near, optimum.deviance + enough)
        return (float(deviances[0]) - optimum.deviance, slots) if deviances[0] < np.inf else (np.inf, near)

    def along(near: Floats, value: float) -> tuple[float, float]:
        return value, excess(value, near, -np.inf, widely=False)[0]

    def limit(wall: float) -> float:
        """Walk in from the wall, so that the interval also spans a second mode of the likelihood."""
        outside, inside, near = wall, estimate, optimum.slots[None]
        for step in range(WALKED * (wall != estimate)):
            found, slots = excess(
                value := wall + (estimate - wall) * step / WALKED, near, critical, widely=True
            )
            if found < critical:
                inside, near = value, slots
                break
            outside = value
        # The search follows one mode outwards. If another is better where that ends, it goes on along that one.
        for _ in range(MOST_MODES * (inside != outside)):
            inside = _crossing(partial(along, near), inside, outside, critical)
            found, near = excess(inside, near, critical - 1e-3, widely=True)
            if not found < critical - 1e-3 or abs(inside - outside) < 1e-9:
                break
        return inside

    lower, upper = limit(0.0), limit(1.0)
    # A flat stretch of the likelihood lies within the interval.
    nudged = (
        value for value in (estimate - 0.01, estimate + 0.01) if lower - 0.009 <= value <= upper + 0.009
    )
    flat = any(
        abs(value - estimate) > 1e-3
        and excess(value, optimum.slots[None], _rounding(counts), widely=False)[0] < _rounding(counts)
        for value in np.clip(list(nudged), 0, 1).tolist()
    )
    return None if flat else estimate, lower, upper


def _of_classical(
    model: ClassicalModel, counts: Counts, optimum: Optimum, slot: int, critical: float
) -> tuple[float | None, float | None, float | None]:
    @cache
    def profile(target: float) -> tuple[float, float]:
        deviances, slots = fit_classical(
            model, counts.affected[None], counts.total[None], counts.oversampling, (slot, target)
        )
        return float(slots[0, slot]), float(deviances[0] - optimum.deviance)

    # Where the trait is rare, so are the effects on a scale of risks.
    rare = model.name in ("additive", "heterogeneity")
    value, nudge = float(optimum.slots[slot]), 0.1 / (max(counts.oversampling, 1.0) if rare else 1.0)
    lower, upper = (_limit_on_real_line(profile, value, step, critical) for step in (-nudge, nudge))
    nudged = (profile(value + step) for step in (-nudge, nudge))
    flat = any(abs(reached - value) > nudge / 10 and excess < _rounding(counts) for reached, excess in nudged)
    return None if flat else value, lower, upper


def _by_curvature(
    model: ClassicalModel, counts: Counts, optimum: Optimum, slot: int, critical: float
) -> tuple[float | None, float | None, float | None]:
    """Wald's limits, unless a fitted penetrance is 0 or 1."""
    seen, scale = counts.occupied, SCALES.get(model.name, "logit")
    design = classical_design(model, seen)[seen]
    rows = BinomialRows.of_table(counts.affected[seen], counts.total[seen], scale, counts.oversampling)
    value, shown = float(optimum.slots[slot]), counts.shown(links.from_scale(scale, design @ optimum.slots))
    if (np.minimum(shown, 1 - shown) < AT_A_WALL).any():
        return value if np.abs(optimum.slots).max() < (5 if scale == "probit" else 12) else None, None, None
    information = (design.T * rows.weights(design @ optimum.slots)[0]) @ design
    margin = float(np.sqrt(critical * np.linalg.pinv(information, hermitian=True)[slot, slot]))
    return value, value - margin, value + margin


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
    profile = cache(profile)

    def signed_root(value: float) -> float:
        # The root of the excess is nearly linear, so few steps are needed; the cap tames an infinite one.
        excess = profile(value)[1]
        return float((max(excess, 0) if excess < 1e6 else 1e6) ** 0.5 - critical**0.5)

    if signed_root(inside) * signed_root(outside) > 0:
        return profile(inside if signed_root(inside) > 0 else outside)[0]
    return profile(optimize.brentq(signed_root, inside, outside, xtol=1e-14, rtol=1e-6))[0]
