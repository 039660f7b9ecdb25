"""Odds ratios, and how far the carriers' risks are from adding up."""

import math
from collections.abc import Callable

import numpy as np
from scipy import special

from twolocus.engine.arrays import Flags, Floats, Ints
from twolocus.engine.data.loci import CodedLocus
from twolocus.engine.data.observations import Observations
from twolocus.engine.interaction.design import CellLayout
from twolocus.engine.interaction.estimates import Fitted
from twolocus.engine.interaction.request import InteractionTestRequest
from twolocus.engine.interaction.result import AdditiveScale, CarrierGroup, Interval, Ratio

GROUPS = ("neither", "a_only", "b_only", "both")
LARGEST_LOG = 100


def through(function: Callable[[float], float], interval: Interval) -> Ratio:
    """The function must rise."""
    figures = interval.model_dump(include=set(Ratio.model_fields), exclude_none=True)
    return Ratio(**{name: function(value) for name, value in figures.items()})


def odds_ratio(log: Interval) -> Ratio:
    return through(lambda value: math.exp(min(value, LARGEST_LOG)), log)


def carrier_odds(
    data: Observations, layout: CellLayout, fit: Callable[[Floats], Fitted], request: InteractionTestRequest
) -> tuple[list[CarrierGroup] | None, AdditiveScale | None]:
    """`fit` gives the logit fit of a model."""
    (carries_a, names_a), (carries_b, names_b) = (
        _carriers(locus, codes, layout.counts) for locus, codes in ((data.a, layout.a), (data.b, layout.b))
    )
    groups = carries_a + 2 * carries_b
    if len(set(groups)) < len(GROUPS) or layout.covariates.confounded.any():
        return None, None
    fitted = fit(layout.span(1.0 * (groups[:, None] == np.arange(len(GROUPS)))))
    of_groups = np.eye(len(groups), len(fitted.parameters))[np.unique(groups, return_index=True)[1]]
    contrasts = of_groups - of_groups[0]
    logs = fitted.estimate(contrasts, request.confidence)
    totals, affected = (
        np.bincount(groups, each).round() for each in (layout.counts, layout.sums(data.values))
    )
    table = [
        CarrierGroup(
            name=name,
            a=names_a[group % 2],
            b=names_b[group // 2],
            total=totals[group],
            affected=affected[group],
            odds_ratio=odds_ratio(logs[group]),
        )
        for group, name in enumerate(GROUPS)
    ]
    if fitted.covariance is None or not all(0 < (each.standard_error or 0) < 20 for each in logs[1:]):
        return table, None
    z, of_risks, versions = special.ndtri((1 + request.confidence) / 2), request.describes_population, []
    for parameters in fitted.versions:
        levels, gradients = of_groups @ parameters, of_groups
        if of_risks:
            levels, gradients = special.log_expit(levels), special.expit(-levels)[:, None] * of_groups
        gradients = gradients[1:] - gradients[0]
        versions.append(_departures(levels[1:] - levels[0], gradients @ fitted.covariance @ gradients.T, z))
    measures = {name: _covering([each[name] for each in versions]) for name in versions[0]}
    return table, AdditiveScale(**measures, ratios="risk" if of_risks else "odds")


def _carriers(locus: CodedLocus, genotypes: Ints, counts: Floats) -> tuple[Flags, list[str]]:
    """Those of allele 2 or, at a locus of classes, of any but the reference."""
    reference = 0 if locus.diallelic else locus.reference
    reference = int(np.bincount(genotypes, counts).argmax()) if reference is None else reference
    others = [label for code, label in enumerate(locus.labels) if code != reference and code in genotypes]
    return genotypes != reference, [
        locus.labels[reference],
        " or ".join(others) if len(others) < 4 else "any other",
    ]


def _departures(logs: Floats, covariance: Floats, z: float) -> dict[str, Ratio]:
    """From the log ratios of A alone, B alone, and both."""
    over_both = np.array([[1, 0, -1], [0, 1, -1], [0, 0, -1]])
    signs = np.array([-1.0, -1.0, 1.0])
    only_a, only_b, both = np.exp(logs)
    together, apart = both - 1, only_a + only_b - 2
    synergy = Ratio(estimate=together / apart if abs(apart) > 1e-9 else None)
    if min(together, apart) > 1e-9:
        gradient = np.array([-only_a / apart, -only_b / apart, both / together])
        factor = math.exp(min(z * math.sqrt(gradient @ covariance @ gradient), LARGEST_LOG))
        synergy.lower, synergy.upper = together / apart / factor, together / apart * factor
    return {
        "reri": _one_plus_sum(signs, logs, covariance, z),
        "attributable_proportion": _one_plus_sum(
            signs, over_both @ logs, over_both @ covariance @ over_both.T, z
        ),
        "synergy_index": synergy,
    }


def _one_plus_sum(signs: Floats, logs: Floats, covariance: Floats, z: float) -> Ratio:
    """Of ratios with these signs. Its limits are recovered from theirs, so it keeps their skew (Zou, 2008)."""
    errors, ratios = np.sqrt(np.diag(covariance)), np.exp(logs)
    correlations, estimate = covariance / np.outer(errors, errors), 1 + signs @ ratios
    down, up = (signs * np.abs(ratios * np.expm1(side * signs * z * errors)) for side in (-1, 1))
    return Ratio(
        estimate=estimate,
        lower=estimate - math.sqrt(down @ correlations @ down),
        upper=estimate + math.sqrt(up @ correlations @ up),
    )


def _covering(ratios: list[Ratio]) -> Ratio:
    limits = [limit for ratio in ratios for limit in (ratio.lower, ratio.upper) if limit is not None]
    if len(limits) < 2 * len(ratios):
        return Ratio(estimate=ratios[0].estimate)
    return Ratio(estimate=ratios[0].estimate, lower=min(limits), upper=max(limits))
