"""The interaction test from end to end: `examine` the data, `resample` where needed, and `conclude`."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from twolocus.engine.effects.interaction import remarks, scales
from twolocus.engine.effects.interaction.association import association
from twolocus.engine.effects.interaction.binary import BinaryFits, BinaryTrait
from twolocus.engine.effects.interaction.bootstrap import Bootstrap, Effort, Trait, resampled
from twolocus.engine.effects.interaction.description import cell_table, population_cells, sample_variance
from twolocus.engine.effects.interaction.estimates import Fitted, coefficients
from twolocus.engine.effects.interaction.hypotheses import (
    Hypothesis,
    diallelic,
    effect_columns,
    hypotheses,
    product_model,
)
from twolocus.engine.effects.interaction.inputs import Observations, Options, check_options
from twolocus.engine.effects.interaction.layout import Layout
from twolocus.engine.effects.interaction.quantitative import QuantitativeTrait
from twolocus.engine.effects.interaction.results import (
    Association,
    Comparison,
    InteractionResult,
    ScaleCheck,
)
from twolocus.engine.effects.links import LINKS
from twolocus.engine.resampling import Tally

Fits = BinaryFits | QuantitativeTrait


@dataclass(frozen=True)
class Run:
    """Some replicates of one bootstrap."""

    bootstrap: int
    start: int
    stop: int


@dataclass(frozen=True)
class Examination:
    """The result but for its resampled p-values, and all that these need."""

    result: InteractionResult
    options: Options
    bootstraps: list[Bootstrap]
    binary: BinaryTrait | None = None
    quantitative: QuantitativeTrait | None = None

    @property
    def trait(self) -> Trait:
        trait = self.binary or self.quantitative
        assert trait, "A trait is kept whenever there is something to resample"
        return trait

    def runs(self) -> list[Run]:
        return [
            Run(index, run.start, run.stop)
            for index, bootstrap in enumerate(self.bootstraps)
            for run in bootstrap.runs()
        ]


def analyse_interaction(data: Observations, options: Options | None = None) -> InteractionResult:
    examination = examine(data, options or Options())
    return conclude(examination, [resample(examination, run) for run in examination.runs()])


def examine(data: Observations, options: Options) -> Examination:
    check_options(data.binary, options)
    layout = Layout.of(data)
    joint = layout.table(population_cells(data, layout, options)[0])
    effects = effect_columns(data, layout, joint, options)
    questions = hypotheses(data, layout, effects, options)
    fits = BinaryFits.of(data, layout, options) if data.binary else QuantitativeTrait.of(data, layout)
    names = data.covariate_names or [f"covariate {index + 1}" for index in range(len(layout.to_covariates))]

    tests = [fits.compare(question) for question in questions]
    if questions[1].df:
        with_product = fits.fitted(questions[1].full)
        product = coefficients(with_product, product_model(layout), layout, names, options.confidence)
        tests[1] = replace(tests[1], coefficient=product.effects[-1])
    saturated = fits.fitted(questions[0].full)
    fitted = saturated if options.full_model is None else fits.fitted(layout.span(*effects.values()))
    found = coefficients(fitted, effects, layout, names, options.confidence)
    between_loci = _association(data, layout, options)
    residual = None if isinstance(fits, BinaryFits) else fits.residual_variance(questions[0].full)[0]

    result = InteractionResult(
        sample_size=int(layout.counts.sum()),
        parameterization=options.parameterization if diallelic(data) else "indicator",
        tests=tests,
        effects=found.effects,
        effect_covariance=found.covariance,
        covariates=found.covariates,
        cells=cell_table(data, layout, saturated, options),
        frequencies_a=joint.sum(axis=1),
        frequencies_b=joint.sum(axis=0),
        variance=sample_variance(data, layout, saturated, between_loci, residual, options),
        association=between_loci,
        scale_check=_scale_check(data, layout, fits, saturated, questions[0], options),
        notes=[*remarks.on_genotypes(data, layout), *remarks.on_estimates(found, effects, data.binary)],
    )
    result.notes.extend(remarks.on_result(result, data.binary, options))
    return _with_bootstraps(result, fits, questions, options, Effort.of(data, layout, options))


def resample(examination: Examination, run: Run) -> Tally:
    bootstrap = examination.bootstraps[run.bootstrap]
    return bootstrap.tally(examination.trait, examination.options.seed, range(run.start, run.stop))


def conclude(examination: Examination, tallies: Iterable[Tally]) -> InteractionResult:
    """`tallies` are those of the examination's runs, in order."""
    result, totals = examination.result, dict[str, Tally]()
    for run, tally in zip(examination.runs(), tallies, strict=True):
        name = examination.bootstraps[run.bootstrap].hypothesis.name
        totals[name] = totals.get(name, Tally()) + tally
    tests = [
        resampled(test, totals[test.name], examination.trait) if test.name in totals else test
        for test in result.tests
    ]
    alpha = examination.options.alpha
    check = scales.judged(result.scale_check, tests[0], alpha)
    notes = [*result.notes, *remarks.on_resampling(tests), *remarks.on_verdict(check, tests[1], alpha)]
    return replace(result, tests=tests, scale_check=check, notes=notes)


def _with_bootstraps(
    result: InteractionResult, fits: Fits, questions: list[Hypothesis], options: Options, effort: Effort
) -> Examination:
    pairs = [pair for pair in zip(questions, result.tests, strict=True) if pair[1].p_value is not None]
    if unequal := [test for _, test in pairs if test.p_value_method == "welch"]:
        result.notes.append(remarks.on_unequal_variances(unequal))
    if not options.replicates:
        pairs = [(question, test) for question, test in pairs if fits.needs_resampling(question)]
    if pairs and options.replicates == 0:
        result.notes.append(remarks.on_unsafe_level([test for _, test in pairs]))
    if not pairs or options.replicates == 0:
        return Examination(result, options, [])

    trait = fits.for_resampling() if isinstance(fits, BinaryFits) else fits
    bootstraps = [
        Bootstrap.of(trait, question, observed, effort)
        for question, _ in pairs
        if (observed := fits.resampled_statistic(question)) is not None
    ]
    if isinstance(trait, BinaryTrait):
        return Examination(result, options, bootstraps, binary=trait)
    return Examination(result, options, bootstraps, quantitative=trait)


def _association(data: Observations, layout: Layout, options: Options) -> Association:
    if data.binary and (options.design == "case_control" or options.prevalence is not None):
        # An interaction itself associates the loci among cases.
        controls = layout.counts - layout.sums(data.values)
        return association(layout.table(controls), diallelic(data), "controls")
    return association(layout.table(layout.counts), diallelic(data))


def _scale_check(
    data: Observations,
    layout: Layout,
    fits: Fits,
    saturated: Fitted,
    interaction: Hypothesis,
    options: Options,
) -> ScaleCheck:
    if interaction.df == 0:
        return ScaleCheck("undetermined", [], None)
    tests: list[Comparison] = []
    if isinstance(fits, BinaryFits):
        if saturated.unbounded.size or options.link != "logit":
            saturated = fits.smoothed()
        for link in LINKS if options.describes_population else ():
            if link == options.link or not layout.varying.size:
                tests.append(scales.refitted(fits, interaction, link))
            else:
                tests.append(scales.at_average_covariates(saturated, interaction, link))
    elif data.totals is None:
        measured = data.values if data.untransformed is None else data.untransformed
        for name, values in scales.rescalings(measured).items():
            rescaled = QuantitativeTrait.of(replace(data, values=values / np.abs(values).max()), layout)
            tests.append(rescaled.compare(replace(interaction, name=name)))
    crossover = None if layout.confounded.any() else scales.crossover_p_value(saturated, layout)
    return ScaleCheck("undetermined", tests, crossover)
