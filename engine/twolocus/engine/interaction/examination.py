"""Everything that an interaction test learns from the data themselves, and how it is concluded."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from twolocus.engine.arrays import Floats
from twolocus.engine.data.observations import Observations
from twolocus.engine.interaction import picking, remarks
from twolocus.engine.interaction.binary import BinaryFits
from twolocus.engine.interaction.bootstrap import Resampling, Round
from twolocus.engine.interaction.candidates import as_candidates
from twolocus.engine.interaction.components import sample_variance
from twolocus.engine.interaction.covariate_terms import going_with_loci, with_covariate_terms, with_sex_terms
from twolocus.engine.interaction.description import (
    association_in,
    cell_table,
    exposure_gradient,
    population_cells,
)
from twolocus.engine.interaction.design import (
    CellLayout,
    Hypothesis,
    diallelic,
    effect_columns,
    estimable,
    hypotheses,
    product_model,
)
from twolocus.engine.interaction.estimates import Fitted, coefficients
from twolocus.engine.interaction.fitting import Fits, Fitter
from twolocus.engine.interaction.likelihood import LikelihoodFits
from twolocus.engine.interaction.odds import carrier_odds
from twolocus.engine.interaction.quantitative import QuantitativeTrait
from twolocus.engine.interaction.request import InteractionTestRequest
from twolocus.engine.interaction.result import EffectTest, GenotypeFrequency, InteractionTestResult, Interval
from twolocus.engine.interaction.scales import judged, scale_check
from twolocus.engine.interaction.untyped_binary import UntypedBinaryFits
from twolocus.engine.interaction.untyped_variant import tagged_doses
from twolocus.engine.models.optimism import adjusted_p_value, share_to_keep
from twolocus.engine.models.replies import covariances

PLAIN_FIGURES = {"df", "residual_df", "statistic", "lod", "p_value_asymptotic"}


class Examination:
    """Each test is made twice: plainly, for figures that any program can check, and with every guard."""

    def __init__(self, data: Observations, request: InteractionTestRequest) -> None:
        data, layout = _laid_out(data, request)
        self._data, self._request = data, request
        self._joint = layout.table(population_cells(data, layout, request)[0])
        self._effects = effect_columns(data, layout, self._joint, request)
        self._plain_questions = hypotheses(data, layout, self._effects, request)
        plain = fitter = Fitter.of(data, layout, request)
        if (guarded := with_covariate_terms(data, layout)) is not data:
            fitter = Fitter.of(guarded, CellLayout.of(guarded, layout.candidates), request)
        self._tagged = tagged_doses(data, layout, request)
        self._questions = hypotheses(data, fitter.layout, self._effects, request, self._tagged)
        self._fitter = fitter = fitter.for_relatives(self._questions[0].reduced)
        self._layout, self._plain_fits = fitter.layout, plain.fits()
        self._fits = self._plain_fits if fitter is plain else fitter.fits()
        self._logit = (
            fitter.on_link("logit") if data.binary and request.binary_link != "logit" else self._fits
        )
        self._tests = list(map(self._test, self._plain_questions, self._questions))

    def _test(self, plainly: Hypothesis, question: Hypothesis) -> EffectTest:
        plain = self._plain_fits.compare(plainly)
        if self._data.crossed and plain.statistic is not None:
            plain.lod = lod_of(plain.statistic, plain.df, plain.residual_df, self._data.account.sample_size)
        if plain.p_value is None or (self._fits is self._plain_fits and self._tagged is None):
            return plain
        test = self._fits.compare(question)
        if question.df == 0:
            test.p_value, test.p_value_method = 1.0, "not_separable"
        elif self._fitter.correlation and test.p_value is not None:
            test.p_value_method = "mixed_model"
        return test.model_copy(update=plain.model_dump(include=PLAIN_FIGURES))

    def result(self) -> InteractionTestResult:
        """All but its resampled p-values and its verdict."""
        data, layout, request = self._data, self._layout, self._request
        fit, fit_logit = map(self._estimator, (self._fits, self._logit))
        saturated = fit(layout.saturated)
        log_odds = saturated if self._logit is self._fits else fit_logit(layout.saturated)
        effects = estimable(self._effects) if request.full_model is None else self._effects
        fitted = saturated if request.full_model is None else fit(layout.span(*effects.values()))
        found = coefficients(fitted, effects, layout, data.covariate_names, request.confidence)
        if self._plain_questions[1].df:
            product = product_model(layout, data.gradient.high - data.gradient.low if data.gradient else 1.0)
            trend = coefficients(fit(layout.span(*product.values())), product, layout, [], request.confidence)
            self._tests[1].coefficient = Interval(**trend.effects[-1].model_dump(exclude={"name"}))
        between_loci = association_in(data, layout, request)
        regular = [effect.name for effect in found.effects if effect.standard_error]
        carriers, additive_scale = (
            carrier_odds(data, layout, fit_logit, request) if data.binary else (None, None)
        )
        as_fitted = replace(log_odds, parameters=log_odds.versions[-1], unshrunk=None)
        result = InteractionTestResult(
            **self._account(),
            **sample_variance(data, layout, saturated, between_loci, self._residual_variance(), request),
            trait_type="binary" if data.binary else "quantitative",
            link=request.binary_link if data.binary else "identity",
            parameterization=request.parameterization if diallelic(data) else "indicator",
            tests=self._tests,
            effects=found.effects,
            covariance=covariances(regular, found.covariance) if regular and diallelic(data) else None,
            covariates=found.covariates,
            cells=cell_table(data, layout, saturated, log_odds, request),
            genotype_frequencies=[
                GenotypeFrequency(locus=role, genotype=genotype, frequency=frequency)
                for role, locus, axis in (("a", data.a, 1), ("b", data.b, 0))
                for genotype, frequency in zip(locus.labels, self._joint.sum(axis=axis), strict=True)
            ],
            association=between_loci,
            scale_check=scale_check(self._fitter, self._logit, as_fitted, self._questions[0]),
            carriers=carriers,
            additive_scale=additive_scale,
            exposure_gradient=exposure_gradient(data, layout, saturated, request.confidence),
            censored_count=None
            if data.censoring is None
            else np.count_nonzero(layout.of_samples(data.censoring)),
            notes=[],
        )
        adjusted_by_terms = self._fitter.data is not data
        tagged = self._questions[0].df < self._plain_questions[0].df
        result.notes = [
            *remarks.on_guards(result, request, covariate_terms=adjusted_by_terms, tagged=tagged),
            *remarks.on_genotypes(data, layout),
            *remarks.on_estimates(
                result, found, self._effects, effects, padded=fitted.padded or saturated.padded
            ),
            *remarks.on_result(result, request),
            *remarks.on_unsafe_level(result, [] if request.replicates != 0 else self._doubtful(self._fits)),
        ]
        return result

    def rounds(self) -> list[Round]:
        """The resampling that is left to do."""
        request, rounds = self._request, list[Round]()
        for link, fits in {"logit": self._logit, request.binary_link: self._fits}.items():
            if request.replicates == 0 or not isinstance(fits, BinaryFits | QuantitativeTrait):
                continue
            of_scale = fits is not self._fits
            doubtful = [each for each in self._doubtful(fits) if each.name == "interaction" or not of_scale]
            plan = Resampling.of(self._fitter.data, self._layout, request.model_copy(update={"link": link}))
            rounds += [replace(Round.of(fits, doubtful, plan), of_scale=of_scale)] if doubtful else []
        return [each for each in rounds if each.bootstraps]

    def _doubtful(self, fits: Fits) -> list[Hypothesis]:
        return [
            question
            for question, test in zip(self._questions, self._tests, strict=True)
            if question.df and test.p_value is not None
            if self._request.replicates or (isinstance(fits, BinaryFits) and fits.needs_resampling(question))
        ]

    def _estimator(self, fits: Fits) -> Callable[[Floats], Fitted]:
        if not (picked := self._request.picked_from):
            return fits.fitted
        place = [test.name for test in self._tests].index(picked.test)
        share = share_to_keep(
            self._tests[place].p_value, self._questions[place].df, picked, self._request.alpha
        )
        return lambda basis: picking.shrunk(
            fits.fitted(basis), self._layout, self._plain_questions[place], share
        )

    def _account(self) -> dict[str, Any]:
        account, size = dict(self._data.account), self._layout.size
        if relatives := self._data.account.relatives:
            shared = self._fitter.correlation.shared_variance(size)
            account["relatives"] = relatives.model_copy(update={"shared_variance": shared})
        return account

    def _residual_variance(self) -> float | None:
        """That of one sample, with whatever its relatives share."""
        fits = self._plain_fits
        if isinstance(fits, QuantitativeTrait):
            return fits.rows.residual_variance(self._layout.saturated)[0]
        return fits.residual_variance if isinstance(fits, LikelihoodFits) else None


def _laid_out(data: Observations, request: InteractionTestRequest) -> tuple[Observations, CellLayout]:
    """The rows of the plain model. Those of unknown genotypes are weighed as the saturated model has it."""
    candidates = None
    if data.untyped:
        going_with = going_with_loci(data) if data.untyped.free_frequencies else data.covariates[:, :0]
        data, candidates = as_candidates(data, going_with)
    layout = CellLayout.of(data, candidates)
    if (by_sex := with_sex_terms(data, layout)) is not data:
        data, layout = by_sex, CellLayout.of(by_sex, candidates)
    if candidates:
        fitter = Fitter.of(data, layout, request)
        fits = fitter.on_link("logit") if data.binary else fitter.fits()
        assert isinstance(fits, UntypedBinaryFits | LikelihoodFits)
        layout = CellLayout.of(data, replace(candidates, weights=fits.posterior()[0].clip(1e-12)))
    return data, layout


def lod_of(statistic: float, df: int, residual_df: int | None, size: int) -> float:
    """From F or, without residual d.f., from a likelihood ratio."""
    ratio = size * math.log1p(statistic * df / residual_df) if residual_df else statistic
    return ratio / (2 * math.log(10))


def concluded(result: InteractionTestResult, request: InteractionTestRequest) -> InteractionTestResult:
    """Once every p-value has been resampled that needs it."""
    tests, check = result.tests, result.scale_check
    binary, interaction = result.trait_type == "binary", tests[0]
    usual = "logit" if binary else (request.trait and request.trait.rescaling) or "raw"
    if not binary or result.link == "logit":
        own = interaction.model_copy(update={"name": usual, "lod": None})
        scales = [
            own if scale.name == usual and (own.replicates or not binary) else scale for scale in check.scales
        ]
        check = check.model_copy(update={"scales": scales})
    if picked := request.picked_from:
        tests = [picking.adjusted(test, picked) for test in tests]
        crossover = check.crossover_p_value
        check = check.model_copy(
            update={
                "scales": [picking.adjusted(scale, picked, "interaction") for scale in check.scales],
                "crossover_p_value": crossover and adjusted_p_value(crossover, picked, searched=False),
            }
        )
    result = result.model_copy(
        update={"tests": tests, "scale_check": judged(check, tests[0], usual, request.alpha)}
    )
    result.notes = [*result.notes, *remarks.on_conclusion(result, request)]
    return result
