"""The whole analysis: fit every candidate, test it, and rank them."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import special

from twolocus.engine.arrays import Floats
from twolocus.engine.notes import Note
from twolocus.engine.penetrance.bootstrap import Tallies, bootstrap, no_effect_deviance
from twolocus.engine.penetrance.description import Fit, describe
from twolocus.engine.penetrance.identifiability import fingerprint
from twolocus.engine.penetrance.study import Candidate, Study
from twolocus.engine.resampling import TIE_TOLERANCE, Tally

CLOSE_AIC = 2.0
"""Models this near the best have substantial support too (Burnham and Anderson, 2002)."""


@dataclass(frozen=True)
class Significance:
    statistic: float
    df: int
    p_value_asymptotic: float | None
    tally: Tally | None

    @property
    def p_value(self) -> float | None:
        return self.tally.p_value if self.tally else self.p_value_asymptotic


@dataclass(frozen=True)
class RankedModel:
    """`same_fit` is about these counts; `identical` holds for any counts in the same cells."""

    candidate: Candidate
    fit: Fit
    goodness: Significance
    fits: bool | None
    """None if it could not be tested."""
    rank: int
    delta_aic: float
    aic_weight: float
    same_fit: list[Candidate]
    identical: list[Candidate]


@dataclass(frozen=True)
class NestedTest:
    reduced: Candidate
    full: Candidate
    significance: Significance


@dataclass(frozen=True)
class Comparison:
    models: list[RankedModel]
    nested_tests: list[NestedTest]
    no_effect: Significance
    notes: list[Note]


def compare_models(study: Study) -> Comparison:
    """Run a study from start to end in this process."""
    fits = [describe(study, candidate) for candidate in study.candidates()]
    return rank(study, fits, bootstrap(study, range(study.replicates)) if study.replicates else None)


def rank(study: Study, fits: list[Fit], tallies: Tallies | None) -> Comparison:
    candidates, counts = study.candidates(), study.counts
    same_fit, identical = _twins(study, candidates, fits)
    aic = np.array([fit.aic for fit in fits])
    delta = aic - aic.min()
    # Identical models share one weight, so that listing a model twice takes nothing from the others.
    weights = np.exp(-delta / 2) / [1 + len(twins) for twins in identical]
    ranks = 1 + (delta[:, None] > delta + 1e-6).sum(axis=1)
    models = [
        RankedModel(
            candidates[i],
            fits[i],
            goodness := _chi_squared(fits[i].deviance, fits[i].df, tallies.fits[i] if tallies else None),
            _verdict(goodness, study),
            int(ranks[i]),
            float(delta[i]),
            float(weights[i] / weights.sum()),
            same_fit[i],
            identical[i],
        )
        for i in np.argsort(ranks, kind="stable")
    ]
    deviance = {candidate: fit.deviance for candidate, fit in zip(candidates, fits, strict=True)}
    nested = [
        NestedTest(
            reduced,
            full,
            _on_boundary(deviance[reduced] - deviance[full], tallies.nested[i] if tallies else None),
        )
        for i, (reduced, full) in enumerate(study.nested_pairs())
    ]
    no_effect = _chi_squared(
        float(no_effect_deviance(counts.affected, counts.total)),
        int(counts.occupied.sum()) - 1,
        tallies.no_effect if tallies else None,
    )
    return Comparison(models, nested, no_effect, _design_notes(study))


def _chi_squared(statistic: float, df: int, tally: Tally | None) -> Significance:
    if df == 0:
        return Significance(statistic, df, None, None)
    return Significance(statistic, df, float(special.chdtrc(df, statistic)), tally)


def _verdict(goodness: Significance, study: Study) -> bool | None:
    """With no d.f. a model can still misfit, held back by its bounds. Even one parameter would do no worse than this."""
    if goodness.p_value is not None:
        return goodness.p_value > study.alpha
    most_df = max(study.counts.occupied.sum() - 1, 1)
    return False if special.chdtrc(most_df, goodness.statistic) <= study.alpha else None


def _on_boundary(statistic: float, tally: Tally | None) -> Significance:
    """q = 0 is the edge of its range, so half the null distribution lies at 0 (Self and Liang, 1987)."""
    if statistic < TIE_TOLERANCE:
        return Significance(0.0, 1, 1.0, tally)
    return Significance(statistic, 1, float(special.chdtrc(1, statistic)) / 2, tally)


def _twins(
    study: Study, candidates: list[Candidate], fits: list[Fit]
) -> tuple[list[list[Candidate]], list[list[Candidate]]]:
    """For each candidate, the others with the same fitted table, and those of them that are identical."""
    occupied = study.counts.occupied
    risks = np.array([c.events(fit.penetrances, np.ones(9)) for c, fit in zip(candidates, fits, strict=True)])
    # On the arcsine scale a distance means the same at any penetrance: here, a hundredth of a standard error.
    scaled = (2 * np.sqrt(study.counts.total) * np.arcsin(np.sqrt(np.clip(risks, 0, 1))))[:, occupied]
    agree = np.all(abs(scaled[:, None] - scaled) < 0.01, axis=2) & ~np.eye(len(fits), dtype=np.bool_)

    @cache
    def probes(i: int) -> Floats:
        return fingerprint(candidates[i].model, occupied, swap_outcomes=candidates[i].phenotype != "affected")

    def are_identical(i: int, j: int) -> bool:
        return fits[i].parameter_count == fits[j].parameter_count and np.allclose(
            probes(i), probes(j), atol=1e-5
        )

    twins = [np.flatnonzero(row).tolist() for row in agree]
    return (
        [[candidates[j] for j in others] for others in twins],
        [[candidates[j] for j in others if are_identical(i, j)] for i, others in enumerate(twins)],
    )


def _design_notes(study: Study) -> list[Note]:
    total = study.counts.total
    expected = total.sum() * study.design_frequencies()
    misfit = 2 * special.kl_div(total, expected).sum()
    if study.design == "population" or special.chdtrc((expected > 0).sum() - 1, misfit) > 0.001:
        return []
    message = (
        f"The genotype counts are far from Mendelian for the design {study.design} with unlinked loci "
        "(p < 0.001). Only the internal shares rest on that; design population uses the observed frequencies."
    )
    return [Note("not_mendelian", message)]
