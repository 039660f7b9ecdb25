"""An interaction test from end to end: examine the data and, where a p-value needs it, resample."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from twolocus.engine import limits
from twolocus.engine.analysis import Analysis
from twolocus.engine.data.dataset import Columns
from twolocus.engine.data.loading import Observations, load_observations
from twolocus.engine.errors import InputError
from twolocus.engine.interaction import remarks
from twolocus.engine.interaction.binary import BinaryFits, BinaryTrait
from twolocus.engine.interaction.bootstrap import Bootstrap, Resampling, examining_seconds, resampled
from twolocus.engine.interaction.description import (
    association_in,
    cell_table,
    population_cells,
    sample_variance,
)
from twolocus.engine.interaction.design import (
    CellLayout,
    Hypothesis,
    diallelic,
    effect_columns,
    hypotheses,
    product_model,
    require_variation,
)
from twolocus.engine.interaction.estimates import coefficients
from twolocus.engine.interaction.presentation import present
from twolocus.engine.interaction.quantitative import QuantitativeTrait
from twolocus.engine.interaction.request import InteractionTestRequest
from twolocus.engine.interaction.result import EffectTest, GenotypeFrequency, InteractionTestResult, Interval
from twolocus.engine.interaction.scales import judged, scale_check
from twolocus.engine.models.replies import covariances
from twolocus.engine.penetrance.request import LISTERIA
from twolocus.engine.resampling import Tally, require_enough_replicates
from twolocus.engine.stages import NO_CHUNKS, Chunk, Schedule, Stage, require_time

MOST_TESTS = 6


def prepare(request: InteractionTestRequest, dataset: Columns | None) -> Stage:
    require_enough_replicates(request.replicates or 0, request.alpha)
    data = load_observations(request, dataset, trait_types=("binary", "quantitative"), diallelic=False)
    if len(data.loci) < 2:
        raise InputError("An interaction needs a second locus.", "/b")
    request.check(binary=data.binary)
    for pointer, locus in (("/a", data.a), ("/b", data.b)):
        if (count := len(locus.labels)) > limits.INTERACTION_GENOTYPES:
            raise InputError(
                f"The locus has {count} genotypes, and the limit is {limits.INTERACTION_GENOTYPES}.", pointer
            )
    source = "/" + next(iter(request.data_fields), "dataset_id")
    require_variation(data, source)
    layout = CellLayout.of(replace(data, covariates=data.covariates[:, :0]))
    if (count := len(layout.counts)) > limits.INTERACTION_CELLS:
        raise InputError(f"{count} cells are occupied, and the limit is {limits.INTERACTION_CELLS}.", source)
    effect_columns(data, layout, layout.table(layout.counts / layout.counts.sum()), request)
    seconds, advice = examining_seconds(data, layout, request), "Use fewer covariates, or the logit link."
    require_time(seconds, limits.INTERACTION_FITTING_SECONDS, "Fitting these data", advice, "/covariates")
    if request.replicates != 0:
        resampling, limit = Resampling.of(data, layout, request), limits.INTERACTION_RESAMPLING_SECONDS
        each, work = MOST_TESTS * resampling.seconds_each, f"{resampling.replicates:,} replicates"
        advice = (
            f"For data this large the limit is {int(limit / each):,} replicates. Ask for fewer, or for 0."
        )
        require_time(each * resampling.replicates, limit, work, advice, "/replicates")
    return ExamineData(NO_CHUNKS, request.without_data(), data, seconds)


@dataclass(frozen=True)
class ExamineData(Stage):
    request: InteractionTestRequest
    data: Observations
    seconds: float

    @property
    def combining_seconds(self) -> float:
        return self.seconds

    def combine(self, parts: Iterator[None]) -> Stage | InteractionTestResult:
        request, data, layout = self.request, self.data, CellLayout.of(self.data)
        fits = BinaryFits.of(data, layout, request) if data.binary else QuantitativeTrait.of(data, layout)
        result, questions = _examine(data, layout, fits, request)
        tested = {test.name: test for test in result.tests if test.p_value is not None}
        doubtful = [
            each
            for each in questions
            if each.name in tested and (request.replicates or fits.needs_resampling(each))
        ]
        if unequal := [test for test in tested.values() if test.p_value_method == "welch"]:
            result.notes.append(remarks.on_unequal_variances(unequal))
        if doubtful and request.replicates == 0:
            result.notes.append(remarks.on_unsafe_level([tested[each.name] for each in doubtful]))
        if not doubtful or request.replicates == 0:
            return _concluded(result, result.tests, request.alpha)
        trait = fits.for_resampling() if isinstance(fits, BinaryFits) else fits
        bootstraps = [
            Bootstrap(each, observed, trait.null(each))
            for each in doubtful
            if (observed := fits.resampled_statistic(each)) is not None
        ]
        plan = Resampling.of(data, layout, request)
        schedule = Schedule.of(
            plan.seconds_each, points=len(bootstraps), replicates=plan.replicates, block=plan.block
        )
        traits = (trait, None) if isinstance(trait, BinaryTrait) else (None, trait)
        return ResampleTests(schedule, request, result, bootstraps, plan.block, *traits)


@dataclass(frozen=True)
class ResampleTests(Stage):
    """The points are the bootstraps."""

    request: InteractionTestRequest
    result: InteractionTestResult
    bootstraps: list[Bootstrap]
    block: int
    binary: BinaryTrait | None
    quantitative: QuantitativeTrait | None

    @property
    def _trait(self) -> BinaryTrait | QuantitativeTrait:
        trait = self.binary or self.quantitative
        assert trait
        return trait

    def run(self, chunk: Chunk) -> list[Tally]:
        return [
            self.bootstraps[point].tally(self._trait, self.request.seed, chunk.replicates, self.block)
            for point in chunk.points
        ]

    def combine(self, parts: Iterator[list[Tally]]) -> InteractionTestResult:
        names = (bootstrap.hypothesis.name for bootstrap in self.bootstraps)
        tallies = dict(zip(names, self.schedule.add_up(parts), strict=True))
        tests = [
            resampled(test, tallies[test.name], self._trait) if test.name in tallies else test
            for test in self.result.tests
        ]
        return _concluded(self.result, tests, self.request.alpha)


def _examine(
    data: Observations,
    layout: CellLayout,
    fits: BinaryFits | QuantitativeTrait,
    request: InteractionTestRequest,
) -> tuple[InteractionTestResult, list[Hypothesis]]:
    """The result but for its resampled p-values and its verdict, and the hypothesis of each test."""
    joint = layout.table(population_cells(data, layout, request)[0])
    effects = effect_columns(data, layout, joint, request)
    questions, names = hypotheses(data, layout, effects, request), data.covariate_names
    tests = [fits.compare(question) for question in questions]
    if questions[1].df:
        product = coefficients(
            fits.fitted(questions[1].full), product_model(layout), layout, names, request.confidence
        )
        tests[1].coefficient = Interval(**product.effects[-1].model_dump(exclude={"name"}))
    saturated = fits.fitted(questions[0].full)
    fitted = saturated if request.full_model is None else fits.fitted(layout.span(*effects.values()))
    found = coefficients(fitted, effects, layout, names, request.confidence)
    between_loci = association_in(data, layout, request)
    residual = None if isinstance(fits, BinaryFits) else fits.residual_variance(questions[0].full)[0]
    regular = [effect.name for effect in found.effects if effect.standard_error]
    result = InteractionTestResult(
        **dict(data.account),
        **dict(sample_variance(data, layout, saturated, between_loci, residual, request)),
        trait_type="binary" if data.binary else "quantitative",
        link=request.binary_link if data.binary else "identity",
        parameterization=request.parameterization if diallelic(data) else "indicator",
        tests=tests,
        effects=found.effects,
        covariance=covariances(regular, found.covariance) if regular and diallelic(data) else None,
        covariates=found.covariates,
        cells=cell_table(data, layout, saturated, request),
        genotype_frequencies=[
            GenotypeFrequency(locus=role, genotype=genotype, frequency=frequency)
            for role, locus, margin in (("a", data.a, joint.sum(axis=1)), ("b", data.b, joint.sum(axis=0)))
            for genotype, frequency in zip(locus.labels, margin, strict=True)
        ],
        association=between_loci,
        scale_check=scale_check(data, layout, fits, saturated, questions[0], request),
        notes=[*remarks.on_genotypes(data, layout), *remarks.on_estimates(found, effects, data.binary)],
    )
    result.notes.extend(remarks.on_result(result, data.binary, request))
    return result, questions


def _concluded(result: InteractionTestResult, tests: list[EffectTest], alpha: float) -> InteractionTestResult:
    check = judged(result.scale_check, tests[0], alpha)
    notes = [*result.notes, *remarks.on_resampling(tests), *remarks.on_verdict(check, tests[1], alpha)]
    return result.model_copy(update={"tests": tests, "scale_check": check, "notes": notes})


def _warm_up() -> None:
    interaction_test(**LISTERIA, replicates=99)


interaction_test = Analysis(
    name="interaction_test",
    kind="interaction_test",
    route="interaction-tests",
    description="Test and estimate the main effects and the interaction of two loci.",
    request_type=InteractionTestRequest,
    result_type=InteractionTestResult,
    prepare=prepare,
    present=present,
    examples={"Deaths in a Listeria cross (Boyartchuk et al., 2001)": LISTERIA},
    warm_up=_warm_up,
)
