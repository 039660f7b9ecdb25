"""A sample's variance components, less what sampling noise adds to them, with intervals."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from twolocus.engine.arrays import Floats
from twolocus.engine.data.observations import Observations
from twolocus.engine.interaction.description import population_cells
from twolocus.engine.interaction.design import CellLayout, diallelic
from twolocus.engine.interaction.estimates import Fitted, against_reference
from twolocus.engine.interaction.request import InteractionTestRequest
from twolocus.engine.interaction.result import LocusAssociation, VarianceInterval
from twolocus.engine.models.parameterizations import INTERACTION_EFFECTS
from twolocus.engine.models.variance import component_maps, factor_maps, split_variance

TOTALS = {"additive": ("add_a", "add_b"), "dominance": ("dom_a", "dom_b"), "interaction": INTERACTION_EFFECTS}
NEARLY_NORMAL = 1e4
"""With a larger noncentrality, the length of the effects is as good as normal."""


def sample_variance(
    data: Observations,
    layout: CellLayout,
    saturated: Fitted,
    association: LocusAssociation,
    residual: float | None,
    request: InteractionTestRequest,
) -> dict[str, Any]:
    """A result's fields on variance. There are none if selection biases the cells' means, or leaves one open."""
    frequencies, means = population_cells(data, layout, request)
    joint, contrasts = layout.table(frequencies), against_reference(saturated, layout)
    a, b = joint.sum(axis=1), joint.sum(axis=0)
    if (
        min(np.count_nonzero(a), np.count_nonzero(b)) < 2
        or request.exposure
        or layout.covariates.confounded.any()
        or (data.binary and not request.describes_population)
        or not saturated.finite(contrasts).all()
    ):
        return {}
    # Independence can be assumed only if the data allow it and every cell that it implies has a mean.
    complete = len(frequencies) == np.count_nonzero(a) * np.count_nonzero(b)
    correlated = not complete or (association.p_value_asymptotic or 0.0) <= request.alpha
    maps = (component_maps if diallelic(data) else factor_maps)(joint if correlated else np.outer(a, b))
    maps = {name: matrix @ contrasts for name, matrix in maps.items()}
    if saturated.covariance is not None and not saturated.on_boundary.all():
        # A penetrance of 0 or 1 shows no sampling noise.
        free = ~saturated.on_boundary
        saturated = replace(saturated, covariance=saturated.covariance * np.outer(free, free))
    split = split_variance(
        {name: _without_noise(matrix, saturated) for name, matrix in maps.items()},
        correlated=correlated,
        link=request.binary_link if data.binary else None,
        prevalence=float(frequencies @ means),
        residual=residual,
    )
    assert split.variance
    if saturated.covariance is None or not split.variance.phenotypic:
        return dict(split)
    whole: float = split.variance.phenotypic
    totals = (TOTALS if diallelic(data) else {}) | {"genetic": tuple(maps)}
    intervals = []
    for name, parts in ({name: (name,) for name in maps} | totals).items():
        matrix = np.vstack([maps[part] for part in parts])
        limits: Floats = _limits(matrix, saturated, request.confidence)
        # On the identity scale the whole is K(1 - K), whatever the loci explain.
        rest = float(np.clip(whole - _without_noise(matrix, saturated), 1e-12 * whole, whole))
        shares = np.divide(limits, whole if split.variance.scale == "identity" else limits + rest)
        figures = zip(
            ("lower", "upper", "share_lower", "share_upper"), [*limits, *shares.clip(0, 1)], strict=True
        )
        intervals.append(VarianceInterval(name=name, **dict(figures)))
    return dict(split) | {"variance_intervals": intervals}


def _without_noise(matrix: Floats, fitted: Fitted) -> float:
    """It is right on average, and so it can be negative. Effects that were shrunk have less noise left in them."""
    effects, unshrunk = matrix @ fitted.parameters, matrix @ fitted.versions[-1]
    noise = 0.0 if fitted.covariance is None else (matrix @ fitted.covariance * matrix).sum()
    kept = (
        1.0
        if fitted.unshrunk is None
        else min(float(effects @ effects / (unshrunk @ unshrunk + 1e-300)), 1.0)
    )
    return float(effects @ effects - kept * noise)


def _limits(matrix: Floats, fitted: Fitted, confidence: float) -> Floats:
    """The squared length of the effects is taken as a scaled noncentral F, whose noncentrality is then bounded."""
    assert fitted.covariance is not None
    covariance = matrix @ fitted.covariance @ matrix.T
    if (noise := np.trace(covariance)) <= 0:
        return np.full(2, _without_noise(matrix, fitted))
    limits, tails = [], np.array([1 + confidence, 1 - confidence]) / 2
    for effects in (matrix @ parameters for parameters in fitted.versions):
        length = effects @ effects
        scale = ((covariance**2).sum() + max(effects @ covariance @ effects, 0)) / (noise + length)
        if length > NEARLY_NORMAL * scale:
            limits.append((np.sqrt(length) - special.ndtri(tails) * np.sqrt(scale)) ** 2)
            continue
        df = max(noise / scale, 1)
        residual_df = min(
            fitted.degrees_of_freedom(matrix).sum(), fitted.noise.residual_df if fitted.noise else 1e6
        )
        reached = special.fdtr(df, residual_df, ratio := length / scale / df) > tails
        found = special.ncfdtrinc(df, residual_df, tails, ratio)
        # Less than noise alone would give is luck, and no proof that the variance is nil.
        least = [0, special.ndtri(tails[0]) ** 2 / 2]
        limits.append(scale * np.maximum(np.where(reached & np.isfinite(found), found, 0), least))
    return np.array([np.min(limits), np.max(limits)])
