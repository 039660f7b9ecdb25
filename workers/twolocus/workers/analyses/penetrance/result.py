"""The result of a penetrance fit."""

import math
from typing import Any

import numpy as np

from twolocus.engine.penetrance.bootstrap import replicate_deviances
from twolocus.engine.penetrance.comparison import CLOSE_AIC, Comparison, RankedModel, Significance
from twolocus.engine.penetrance.meaning import LocusNames, label, meaning, summary
from twolocus.engine.penetrance.study import Study
from twolocus.engine.proportions import exact_interval
from twolocus.workers.observations.accounting import Account
from twolocus.workers.schema import ReplyModel, ResultNote


class PenetranceParameters(ReplyModel):
    """An allelic model has the p_ fields; a classical one has the others, on its own scale."""

    p_a1: float | None = None
    p_a2: float | None = None
    p_b1: float | None = None
    p_b2: float | None = None
    p_ext: float | None = None
    baseline: float | None = None
    a_het: float | None = None
    a_hom2: float | None = None
    b_het: float | None = None
    b_hom2: float | None = None


class ProfileInterval(ReplyModel):
    """A limit is absent where the data set none."""

    name: str
    lower: float | None = None
    upper: float | None = None


class ObservedCell(ReplyModel):
    a: str
    b: str | None = None
    affected: int
    total: int
    penetrance: float
    lower: float
    """With `upper`, the exact (Clopper-Pearson) interval."""
    upper: float


class FittedCell(ReplyModel):
    a: str
    b: str | None = None
    penetrance: float
    """The probability of the model's phenotype."""
    internal_penetrance: float | None = None


class BootstrapTest(ReplyModel):
    df: int
    p_value: float | None = None
    """The one to report: bootstrapped, unless replicates was 0. Absent with no degrees of freedom."""
    p_value_standard_error: float | None = None
    p_value_asymptotic: float | None = None
    failed_replicates: int | None = None
    """Replicates whose fit failed; each counts as an exceedance."""


class ModelFit(BootstrapTest):
    name: str
    family: str
    phenotype: str
    meaning: str
    rank: int
    fits: bool | None = None
    """Whether `p_value` is above alpha. With no d.f. it is absent, or false if the deviance is plainly too large."""
    deviance: float
    log_likelihood: float
    parameter_count: int
    aic: float
    delta_aic: float
    aic_weight: float
    close_to_best: bool
    """Its AIC is within 2 of the best, so these data cannot tell the two apart."""
    same_fit_as: list[str]
    """Models with the same fitted penetrances on these data."""
    identical_to: list[str]
    """Those of them that would agree on any counts in these cells. They share one weight equally."""
    parameters: PenetranceParameters
    fixed_parameters: list[str]
    intervals: list[ProfileInterval]
    internal_share: float | None = None
    cells: list[FittedCell]
    notes: list[ResultNote]


class DominanceTest(BootstrapTest):
    """A dominant model against the recessive one that contains it. A small p-value favours the recessive."""

    reduced: str
    full: str
    phenotype: str
    statistic: float


class NoEffectTest(BootstrapTest):
    """One penetrance for every genotype. A small p-value says that genotype matters."""

    statistic: float


class HistogramBin(ReplyModel):
    lower: float
    upper: float
    count: int


class BootstrapDistribution(ReplyModel):
    """The best model's deviance on its replicates, or on the first 5,000 of them."""

    model: str
    observed: float
    bins: list[HistogramBin]


class PenetranceFitResult(Account):
    summary: str
    any_model_fits: bool | None = None
    """Absent if none was found to fit but some could not be tested."""
    no_effect_test: NoEffectTest
    cells: list[ObservedCell]
    models: list[ModelFit]
    """In order of rising AIC."""
    nested_tests: list[DominanceTest]
    bootstrap_distribution: BootstrapDistribution | None = None
    notes: list[ResultNote]


def build_result(study: Study, comparison: Comparison, account: Account) -> PenetranceFitResult:
    loci = [locus for locus in (account.a, account.b) if locus]
    names = tuple(
        LocusNames(locus.name, (alleles[0], alleles[1])) for locus in loci if (alleles := locus.alleles)
    )
    labels = [
        {"a": a, "b": b} for a in account.a.genotypes for b in (account.b.genotypes if account.b else [None])
    ]
    genotypes = dict(zip(range(0, 9, 1 if account.b else 3), labels, strict=True))
    verdicts = {model.fits for model in comparison.models}
    return PenetranceFitResult(
        **dict(account),
        summary=summary(comparison, study.alpha, names),
        any_model_fits=True if True in verdicts else None if None in verdicts else False,
        no_effect_test=NoEffectTest(statistic=comparison.no_effect.statistic, **_test(comparison.no_effect)),
        cells=[
            _observed(study, cell, genotype)
            for cell, genotype in genotypes.items()
            if study.counts.total[cell]
        ],
        models=[_model_fit(model, names, genotypes) for model in comparison.models],
        nested_tests=[
            DominanceTest(
                reduced=test.reduced.model.name,
                full=test.full.model.name,
                phenotype=test.full.phenotype,
                statistic=test.significance.statistic,
                **_test(test.significance),
            )
            for test in comparison.nested_tests
        ],
        bootstrap_distribution=_distribution(study, comparison.models[0]),
        notes=list(map(ResultNote.model_validate, comparison.notes)),
    )


def _test(significance: Significance) -> dict[str, Any]:
    tally = significance.tally
    return {
        "df": significance.df,
        "p_value": significance.p_value,
        "p_value_asymptotic": significance.p_value_asymptotic,
        "p_value_standard_error": tally and tally.standard_error,
        "failed_replicates": tally and tally.failures,
    }


def _distribution(study: Study, best: RankedModel) -> BootstrapDistribution | None:
    if not best.goodness.tally:
        return None
    deviances = replicate_deviances(study, best.candidate, range(min(study.replicates, 5000)))
    counts, edges = np.histogram(deviances, 30, (0, max(np.nanmax(deviances), 1)))
    bins = [HistogramBin(lower=edges[i], upper=edges[i + 1], count=count) for i, count in enumerate(counts)]
    return BootstrapDistribution(model=label(best.candidate), observed=best.fit.deviance, bins=bins)


def _observed(study: Study, cell: int, genotype: dict[str, Any]) -> ObservedCell:
    affected, total = int(study.counts.affected[cell]), int(study.counts.total[cell])
    lower, upper = exact_interval(affected, total, study.confidence)
    return ObservedCell(
        **genotype, affected=affected, total=total, penetrance=affected / total, lower=lower, upper=upper
    )


def _model_fit(
    ranked: RankedModel, names: tuple[LocusNames, ...], genotypes: dict[int, dict[str, Any]]
) -> ModelFit:
    model, fit = ranked.candidate.model, ranked.fit
    internal = [None if math.isnan(value) else value for value in fit.internal_penetrances]
    return ModelFit(
        name=model.name,
        family=model.family,
        phenotype=ranked.candidate.phenotype,
        meaning=meaning(model, names, ranked.candidate.phenotype),
        rank=ranked.rank,
        fits=ranked.fits,
        deviance=fit.deviance,
        log_likelihood=fit.log_likelihood,
        parameter_count=fit.parameter_count,
        aic=fit.aic,
        delta_aic=ranked.delta_aic,
        aic_weight=ranked.aic_weight,
        close_to_best=ranked.delta_aic <= CLOSE_AIC,
        same_fit_as=list(map(label, ranked.same_fit)),
        identical_to=list(map(label, ranked.identical)),
        parameters=PenetranceParameters(**{estimate.name: estimate.value for estimate in fit.estimates}),
        fixed_parameters=[estimate.name for estimate in fit.estimates if estimate.fixed],
        intervals=[
            ProfileInterval.model_validate(e) for e in fit.estimates if (e.lower, e.upper) != (None, None)
        ],
        internal_share=fit.internal_share,
        cells=[
            FittedCell(**genotype, penetrance=fit.penetrances[cell], internal_penetrance=internal[cell])
            for cell, genotype in genotypes.items()
            if not math.isnan(fit.penetrances[cell])
        ],
        notes=list(map(ResultNote.model_validate, fit.notes)),
        **_test(ranked.goodness),
    )
