"""Testing the fitted models, and ranking them."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from scipy import special

from twolocus.engine.arrays import Floats
from twolocus.engine.cells import exact_interval
from twolocus.engine.penetrance.bootstrap import Tallies, no_effect_deviance, replicate_deviances
from twolocus.engine.penetrance.identifiability import fingerprint
from twolocus.engine.penetrance.result import (
    CLOSE_AIC,
    BootstrapDistribution,
    DominanceTest,
    HistogramBin,
    ModelFit,
    NoEffectTest,
    ObservedCell,
    PenetranceFitResult,
)
from twolocus.engine.penetrance.study import Candidate, PenetranceStudy
from twolocus.engine.resampling import TIE_TOLERANCE, Tally
from twolocus.engine.schema import ResultNote

MOST_DRAWN_REPLICATES = 5000


def compare(study: PenetranceStudy, fits: list[ModelFit], tallies: Tallies | None) -> PenetranceFitResult:
    """`fits` are in the order of the study's candidates."""
    candidates, counts = study.candidates(), study.counts
    tested = [_tested(study, fit, tallies.fits[index] if tallies else None) for index, fit in enumerate(fits)]
    ranked = sorted(
        zip(_ranked(study, candidates, tested), candidates, strict=True), key=lambda pair: pair[0].rank
    )
    deviances = {candidate: fit.deviance for candidate, fit in zip(candidates, fits, strict=True)}
    no_effect = float(no_effect_deviance(counts.affected, counts.total))
    verdicts = {model.fits for model in tested}
    return PenetranceFitResult(
        **dict(study.account),
        any_model_fits=True if True in verdicts else None if None in verdicts else False,
        no_effect_test=NoEffectTest(
            statistic=no_effect,
            **_chi_squared(no_effect, int(counts.occupied.sum()) - 1, tallies.no_effect if tallies else None),
        ),
        cells=[
            _observed(study, cell, genotype)
            for cell, genotype in study.genotypes().items()
            if counts.total[cell]
        ],
        models=[model for model, _ in ranked],
        nested_tests=[
            _dominance_test(
                reduced,
                full,
                deviances[reduced] - deviances[full],
                tallies.nested[index] if tallies else None,
            )
            for index, (reduced, full) in enumerate(study.nested_pairs())
        ],
        bootstrap_distribution=_distribution(study, *ranked[0]) if tallies and ranked[0][0].df else None,
        notes=_design_notes(study),
    )


def _p_values(df: int, asymptotic: float, tally: Tally | None) -> dict[str, Any]:
    """The fields of a `BootstrapTest`."""
    return {
        "df": df,
        "p_value": tally.p_value if tally else asymptotic,
        "p_value_asymptotic": asymptotic,
        "p_value_standard_error": tally and tally.standard_error,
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


def _dominance_test(
    reduced: Candidate, full: Candidate, statistic: float, tally: Tally | None
) -> DominanceTest:
    """q = 0 is the edge of its range, so half the null distribution lies at 0 (Self and Liang, 1987)."""
    statistic = 0.0 if statistic < TIE_TOLERANCE else statistic
    asymptotic = float(special.chdtrc(1, statistic)) / 2 if statistic else 1.0
    names = {"reduced": reduced.model.name, "full": full.model.name, "phenotype": full.phenotype}
    return DominanceTest(statistic=statistic, **names | _p_values(1, asymptotic, tally))


def _ranked(study: PenetranceStudy, candidates: list[Candidate], fits: list[ModelFit]) -> Iterator[ModelFit]:
    same_fit, identical = _twins(study, candidates, fits)
    delta = np.array([fit.aic for fit in fits])
    delta -= delta.min()
    # Identical models share one weight, so that listing a model twice takes nothing from the others.
    weights = np.exp(-delta / 2) / [1 + len(twins) for twins in identical]
    for index, fit in enumerate(fits):
        standing = {
            "rank": 1 + int((delta[index] > delta + 1e-6).sum()),
            "delta_aic": float(delta[index]),
            "aic_weight": float(weights[index] / weights.sum()),
            "close_to_best": bool(delta[index] <= CLOSE_AIC),
            "same_fit_as": [fits[other].label for other in same_fit[index]],
            "identical_to": [fits[other].label for other in identical[index]],
        }
        yield fit.model_copy(update=standing)


def _twins(
    study: PenetranceStudy, candidates: list[Candidate], fits: list[ModelFit]
) -> tuple[list[list[int]], list[list[int]]]:
    """For each candidate, the others with the same fitted table, and those of them that are identical."""
    occupied = study.counts.occupied
    seen = [(each["a"], each["b"]) for cell, each in study.genotypes().items() if occupied[cell]]
    fitted = np.array([[cell.penetrance for cell in fit.cells if (cell.a, cell.b) in seen] for fit in fits])
    risks = np.array([c.events(row, np.ones_like(row)) for c, row in zip(candidates, fitted, strict=True)])
    # On the arcsine scale a distance means the same at any penetrance: here, a hundredth of a standard error.
    scaled = 2 * np.sqrt(study.counts.total[occupied]) * np.arcsin(np.sqrt(np.clip(risks, 0, 1)))
    agree = np.all(abs(scaled[:, None] - scaled) < 0.01, axis=2) & ~np.eye(len(fits), dtype=np.bool_)

    @cache
    def probes(i: int) -> Floats:
        return fingerprint(candidates[i].model, occupied, swap_outcomes=candidates[i].phenotype != "affected")

    def are_identical(i: int, j: int) -> bool:
        return fits[i].parameter_count == fits[j].parameter_count and np.allclose(
            probes(i), probes(j), atol=1e-5
        )

    twins = [np.flatnonzero(row).tolist() for row in agree]
    return twins, [[j for j in others if are_identical(i, j)] for i, others in enumerate(twins)]


def _distribution(study: PenetranceStudy, best: ModelFit, candidate: Candidate) -> BootstrapDistribution:
    deviances = replicate_deviances(
        study, candidate, range(min(study.request.replicates, MOST_DRAWN_REPLICATES))
    )
    counts, edges = np.histogram(deviances, 30, (0, max(np.nanmax(deviances), 1)))
    bins = [HistogramBin(lower=edges[i], upper=edges[i + 1], count=count) for i, count in enumerate(counts)]
    return BootstrapDistribution(model=best.label, observed=best.deviance, bins=bins)


def _observed(study: PenetranceStudy, cell: int, genotype: dict[str, Any]) -> ObservedCell:
    affected, total = int(study.counts.affected[cell]), int(study.counts.total[cell])
    lower, upper = exact_interval(affected, total, study.request.confidence)
    return ObservedCell(
        **genotype, affected=affected, total=total, penetrance=affected / total, lower=lower, upper=upper
    )


def _design_notes(study: PenetranceStudy) -> list[ResultNote]:
    total = study.counts.total
    expected = total.sum() * study.design_frequencies()
    misfit = 2 * special.kl_div(total, expected).sum()
    if study.request.design == "population" or special.chdtrc((expected > 0).sum() - 1, misfit) > 0.001:
        return []
    message = (
        f"The genotype counts are far from Mendelian for the design {study.request.design} with unlinked loci "
        "(p < 0.001). Only the internal shares rest on that; design population uses the observed frequencies."
    )
    return [ResultNote("not_mendelian", message)]
