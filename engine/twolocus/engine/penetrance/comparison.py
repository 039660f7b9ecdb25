"""Testing the fitted models, and ranking them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from twolocus.engine import limits
from twolocus.engine.cells import exact_interval
from twolocus.engine.models.mechanisms import NO_EFFECT, AllelicModel
from twolocus.engine.models.replies import request_cells
from twolocus.engine.penetrance.bootstrap import replicas_of
from twolocus.engine.penetrance.description import Solution
from twolocus.engine.penetrance.identifiability import fingerprint, parameter_count
from twolocus.engine.penetrance.loci import allowing_for_search, loci_needed
from twolocus.engine.penetrance.plausible import agreement_of, averaged, is_plausible
from twolocus.engine.penetrance.result import (
    CLOSE_AIC,
    BootstrapDistribution,
    DominanceTest,
    HistogramBin,
    LocusTest,
    ModelFit,
    NoEffectTest,
    ObservedCell,
    PenetranceFitResult,
)
from twolocus.engine.penetrance.study import Candidate, PenetranceStudy
from twolocus.engine.resampling import TIE_TOLERANCE, Tally
from twolocus.engine.schema import ResultNote

MOST_DRAWN_REPLICATES = 1000
FEW_PROBES, MANY_PROBES = 4, 60


@dataclass(frozen=True)
class Fitting:
    """Every fit of a study."""

    study: PenetranceStudy
    fits: list[ModelFit]
    """In the order of the study's candidates."""
    solutions: list[Solution]
    """Theirs, and last that of no effect."""
    locus_tests: list[LocusTest]

    @property
    def candidates(self) -> list[Candidate]:
        return [*self.study.candidates, Candidate(NO_EFFECT)]


def compare(fitting: Fitting, tallies: list[Tally] | None) -> PenetranceFitResult:
    """The `tallies` are those of the solutions, and then of the nested pairs."""
    study, solutions, count = fitting.study, fitting.solutions, len(fitting.fits)
    tested = [
        _tested(study, fit, tallies[index] if tallies else None) for index, fit in enumerate(fitting.fits)
    ]
    fits = list(_ranked(study, tested, solutions))
    order = sorted(range(count), key=lambda index: fits[index].rank)
    members = [index for index in order if fits[index].plausible]
    of_pairs = dict(zip(study.nested_pairs, tallies[count + 1 :], strict=True)) if tallies else {}
    df = int(study.counts.occupied.sum()) - parameter_count(NO_EFFECT, study.counts.occupied)
    no_effect = NoEffectTest(
        statistic=solutions[-1].deviance,
        **_chi_squared(solutions[-1].deviance, df, tallies[count] if tallies else None),
    )
    locus_tests, verdicts = allowing_for_search(study, fitting.locus_tests), {model.fits for model in tested}
    pairs_searched = study.request.picked_from.pair_count if study.request.picked_from else 1
    overall = (
        no_effect.p_value if pairs_searched == 1 else pairs_searched * (no_effect.p_value_asymptotic or 1)
    )
    candidates, best = study.candidates, order[0]
    needed = loci_needed(locus_tests, study.counts, overall, study.request.alpha)
    return PenetranceFitResult(
        **dict(study.account),
        loci_needed=needed,
        locus_tests=locus_tests,
        agreement=agreement_of(
            study,
            [(candidates[i], solutions[i], fits[i].parameter_count) for i in members],
            [fits[i].label for i in members],
            both_matter=needed == "both",
        )
        if members
        else None,
        any_model_fits=True if True in verdicts else None if None in verdicts else False,
        no_effect_test=no_effect,
        cells=_observed(study, [(candidates[i], solutions[i], fits[i].aic_weight) for i in members]),
        models=[fits[index] for index in order],
        nested_tests=[
            _dominance_test(fits[reduced], fits[full], of_pairs.get((reduced, full)))
            for reduced, full in study.nested_pairs
        ],
        bootstrap_distribution=_distribution(study, fits[best], candidates[best], solutions[best])
        if tallies and fits[best].df
        else None,
        follow_up=_follow_up(study, members, solutions) if needed == "both" else None,
        notes=_design_notes(study),
    )


def _p_values(df: int, asymptotic: float, tally: Tally | None) -> dict[str, Any]:
    """The fields of a `BootstrapTest`."""
    return {
        "df": df,
        "p_value": tally.p_value if tally else asymptotic,
        "p_value_asymptotic": asymptotic,
        "p_value_standard_error": tally and tally.standard_error,
        "replicates": tally and tally.replicates,
        "failed_replicates": tally and tally.failures,
    }


def _chi_squared(statistic: float, df: int, tally: Tally | None) -> dict[str, Any]:
    return _p_values(df, float(special.chdtrc(df, statistic)), tally) if df else {"df": 0}


def _tested(study: PenetranceStudy, fit: ModelFit, tally: Tally | None) -> ModelFit:
    goodness, alpha = _chi_squared(fit.deviance, fit.df, tally), study.request.alpha
    if fit.df:
        return fit.model_copy(update=goodness | {"fits": goodness["p_value"] > alpha})
    # With no d.f. a model can still misfit, held back by its bounds. Even one parameter would do no worse than this.
    most_df = max(study.counts.occupied.sum() - 1, 1)
    return fit.model_copy(update={"fits": False}) if special.chdtrc(most_df, fit.deviance) <= alpha else fit


def _dominance_test(reduced: ModelFit, full: ModelFit, tally: Tally | None) -> DominanceTest:
    """q = 0 is the edge of its range, so half the null distribution lies at 0 (Self and Liang, 1987)."""
    statistic = reduced.deviance - full.deviance
    statistic = 0.0 if statistic < TIE_TOLERANCE else statistic
    asymptotic = float(special.chdtrc(1, statistic)) / 2 if statistic else 1.0
    names = {"reduced": reduced.name, "full": full.name, "phenotype": full.phenotype}
    return DominanceTest(statistic=statistic, **names | _p_values(1, asymptotic, tally))


def _ranked(study: PenetranceStudy, fits: list[ModelFit], solutions: list[Solution]) -> Iterator[ModelFit]:
    same_fit, identical = _twins(study, fits, solutions)
    deviances, sizes = np.array([(fit.deviance, fit.parameter_count) for fit in fits]).T
    plausible = is_plausible(deviances, sizes, int(study.counts.occupied.sum())).tolist()
    delta = np.array([fit.aic for fit in fits])
    delta -= delta.min()
    # Identical models share one weight, so that listing a model twice takes nothing from the others.
    weights = np.exp(-delta / 2) / [1 + len(twins) for twins in identical]
    for index, fit in enumerate(fits):
        standing = {
            "rank": 1 + int((delta[index] > delta + 1e-6).sum()),
            "delta_aic": float(delta[index]),
            "aic_weight": float(weights[index] / weights.sum()),
            "plausible": plausible[index],
            "close_to_best": bool(delta[index] <= CLOSE_AIC),
            "same_fit_as": [fits[other].label for other in same_fit[index]],
            "identical_to": [fits[other].label for other in identical[index]],
        }
        yield fit.model_copy(update=standing)


def _twins(
    study: PenetranceStudy, fits: list[ModelFit], solutions: list[Solution]
) -> tuple[list[list[int]], list[list[int]]]:
    """For each candidate, the others with the same fitted table, and those of them that are identical."""
    counts, seen = study.counts, study.counts.occupied
    shown = counts.shown(np.array([solution.risks for solution in solutions[: len(fits)]])[:, seen])
    # On the arcsine scale a distance means the same at any penetrance: here, a hundredth of a standard error.
    scaled = 2 * np.sqrt(counts.total[seen]) * np.arcsin(np.sqrt(np.clip(shown, 0, 1)))
    agree = np.all(abs(scaled[:, None] - scaled) < 0.01, axis=2) & ~np.eye(len(fits), dtype=np.bool_)
    sizes = np.array([fit.parameter_count for fit in fits])
    identical = agree & (sizes[:, None] == sizes)
    for count in (FEW_PROBES, MANY_PROBES):
        probes = np.zeros((len(fits), count))
        for index in np.flatnonzero(identical.any(axis=1)):
            candidate = study.candidates[index]
            probes[index] = fingerprint(
                candidate.model, seen.tobytes(), count, swap_outcomes=candidate.phenotype != "affected"
            )
        identical &= (abs(probes[:, None] - probes) < 1e-5).all(axis=2)
    return [np.flatnonzero(row).tolist() for row in agree], [
        np.flatnonzero(row).tolist() for row in identical
    ]


def _distribution(
    study: PenetranceStudy, best: ModelFit, candidate: Candidate, solution: Solution
) -> BootstrapDistribution:
    replicas = replicas_of(study, solution, range(min(study.request.replicates, MOST_DRAWN_REPLICATES)))
    deviances = replicas.deviances(candidate, study.as_called, np.array(solution.slots), -1.0, near=True)[0]
    counts, edges = np.histogram(deviances, 30, (0, max(np.nanmax(deviances), 1)))
    bins = [HistogramBin(lower=edges[i], upper=edges[i + 1], count=count) for i, count in enumerate(counts)]
    return BootstrapDistribution(model=best.label, observed=best.deviance, bins=bins)


def _observed(study: PenetranceStudy, members: list[tuple[Candidate, Solution, float]]) -> list[ObservedCell]:
    counts, share, cells = study.counts, study.known_share, []
    for cell in np.flatnonzero(counts.occupied).tolist():
        affected, total = counts.affected[cell], counts.total[cell]
        shown = np.array(
            [affected / total, *exact_interval(share * affected, share * total, study.request.confidence)]
        )
        figures = zip(("penetrance", "lower", "upper"), counts.behind(shown), strict=True)
        cells.append(
            ObservedCell(
                **study.genotypes[cell], affected=round(affected), total=round(total), **dict(figures)
            )
        )
    for each, *average in zip(cells, *averaged(study, members), strict=True) if members else ():
        each.averaged, each.averaged_lower, each.averaged_upper = map(float, average)
    return cells


def _follow_up(
    study: PenetranceStudy, members: list[int], solutions: list[Solution]
) -> dict[str, Any] | None:
    """With the best member as the truth, where a study of that can be simulated."""
    request, counts, candidates = study.request, study.counts, [study.candidates[index] for index in members]
    if len(members) < 2 or counts.strata > 1 or any(each.phenotype != "affected" for each in candidates):
        return None
    model, solution = candidates[0].model, solutions[members[0]]

    truth: dict[str, Any] = {"form": "penetrance", "cells": request_cells(np.array(solution.risks))}
    if isinstance(model, AllelicModel):
        truth = {
            "form": "allelic",
            "name": model.name,
            "parameters": {name: solution.slots[slot] for name, slot in model.slots.items()},
        }
    size = max(round(study.as_called.total.sum()), 2)
    body = {
        "model": truth,
        "population": {"joint": request_cells(study.design_frequencies)},
        "models": [each.model.name for each in candidates],
        "full_masking": request.full_masking,
        "sample_size": min(size, limits.SIMULATED_SAMPLES),
        "estimated_from": min(size, limits.SIMULATED_SAMPLES),
    }
    selected = {"design": "case_control", "case_fraction": float(counts.affected.sum() / counts.total.sum())}
    return body | (selected if request.prevalence else {})


def _design_notes(study: PenetranceStudy) -> list[ResultNote]:
    total = study.counts.total
    expected = total.sum() * study.design_frequencies
    misfit = 2 * special.kl_div(total, expected).sum()
    if not study.is_mendelian or special.chdtrc((expected > 0).sum() - 1, misfit) > 0.001:
        return []
    message = (
        f"The genotype counts are far from Mendelian for the design {study.request.design} with unlinked loci "
        "(p < 0.001). Only the internal shares rest on that; design population uses the observed frequencies."
    )
    return [ResultNote("not_mendelian", message)]
