"""The notes that say why a figure is absent, or how to read it."""

from collections.abc import Iterator

from twolocus.engine.data.observations import Observations
from twolocus.engine.interaction.design import CellLayout, EffectColumns, Hypothesis, diallelic
from twolocus.engine.interaction.estimates import Coefficients
from twolocus.engine.interaction.request import InteractionTestRequest
from twolocus.engine.interaction.result import InteractionTestResult
from twolocus.engine.reports.phrases import counted
from twolocus.engine.schema import ResultNote


def on_guards(
    result: InteractionTestResult, request: InteractionTestRequest, *, covariate_terms: bool, tagged: bool
) -> Iterator[ResultNote]:
    a, b = result.wording.a, result.wording.b
    if covariate_terms:
        yield ResultNote(
            "covariate_by_locus",
            f"Something else, such as a covariate or ancestry, goes with {a} or {b}. So the model has further terms "
            "that let their effects change with it, which would otherwise pass for interaction.",
        )
    if tagged:
        yield ResultNote(
            "untyped_variant",
            f"{a} and {b} are near or associated, and could together tag one untyped variant. Their interaction "
            "is judged beyond what such a variant could explain. The estimates describe the genotypes as they are."
            + " If they lie on different chromosomes, a file with a map would say so."
            * (not result.a.chromosome),
        )
    if request.picked_from:
        yield ResultNote(
            "picked_pair",
            "The best of many pairs owes some of its effect to luck. So the estimates of what was searched for are "
            "shrunk, to nothing unless the pair is significant, and the intervals cover the unshrunk ones too.",
        )
    if result.censored_count:
        yield ResultNote(
            "censored_values",
            f"Of {counted(result.sample_size, 'value')}, {result.censored_count:,} lay beyond a limit. The fit uses no "
            "more of those than that they lay there, and takes the errors to be normal or, if they fit better, Gumbel.",
        )


def on_genotypes(data: Observations, layout: CellLayout) -> Iterator[ResultNote]:
    seen = len(set(layout.a.tolist())), len(set(layout.b.tolist()))
    for locus, count in zip(data.loci, seen, strict=True):
        if count == 1:
            yield ResultNote("monomorphic", f"{locus.echo.name} has one genotype only, so it has no effects.")
        elif count == 2 and diallelic(data):
            yield ResultNote(
                "two_genotypes",
                f"{locus.echo.name} shows two genotypes, so it has one effect, which stands for their difference. "
                "Its other, and the interactions of that, are absent.",
            )
    if empty := seen[0] * seen[1] - len(layout.counts):
        yield ResultNote(
            "empty_cells", f"Empty cells: {empty}. Degrees of freedom are counted over the occupied ones."
        )
    if unordered := [locus.echo.name for locus in data.loci if not locus.ordered]:
        yield ResultNote(
            "multi_allelic",
            f"The classes of {unordered[0]} have no order, so each effect compares a class with the reference, "
            "and there is no test of a trend in the interaction.",
        )


def on_estimates(
    result: InteractionTestResult,
    found: Coefficients,
    wanted: EffectColumns,
    fitted: EffectColumns,
    *,
    padded: bool,
) -> Iterator[ResultNote]:
    listing, pairs = result.wording.listing, list(zip(found.effects, found.identified, strict=True))
    if aliased := [name for name, column in wanted.items() if column.any() and not fitted[name].any()]:
        yield ResultNote(
            "taken_as_zero",
            f"Empty cells leave no room for these effects, so the others are estimated without them: {listing(aliased)}.",
        )
    if absent := [
        effect.name for effect, identified in pairs if not identified and fitted[effect.name].any()
    ]:
        yield ResultNote(
            "not_estimable", f"The occupied cells do not determine these effects: {listing(absent)}."
        )
    if padded:
        added = "of each outcome" if result.trait_type == "binary" else "at the limit"
        yield ResultNote(
            "separation",
            f"In some cell every sample has the same outcome. To keep the estimates finite, half a sample {added} "
            "was added to that cell. The tests use the data as they are.",
        )
    if infinite := [effect.name for effect, identified in pairs if identified and effect.estimate is None]:
        yield ResultNote(
            "separation",
            f"The covariates predict some samples perfectly, so these effects have no finite estimate: {listing(infinite)}.",
        )
    bare = [
        effect.name for effect in found.effects if effect.estimate is not None and not effect.standard_error
    ]
    if bare and result.trait_type == "binary":
        yield ResultNote(
            "boundary",
            f"A fitted penetrance lies at 0 or 1, so these effects have no meaningful standard error: {listing(bare)}.",
        )
    if dependent := [covariate.name for covariate in found.covariates if covariate.estimate is None]:
        yield ResultNote(
            "covariate_not_estimable",
            f"The tests are adjusted for {', '.join(dependent[:9])}, but there is no estimate for a covariate that is "
            "constant, follows from other covariates or the genotypes, or separates the outcomes.",
        )


def on_result(result: InteractionTestResult, request: InteractionTestRequest) -> Iterator[ResultNote]:
    listing = result.wording.listing
    if untestable := [test.name for test in result.tests if test.df == 0]:
        yield ResultNote(
            "no_degrees_of_freedom", f"These genotypes leave nothing to test in: {listing(untestable)}."
        )
    if exact := [test.name for test in result.tests if test.df and test.p_value is None]:
        yield ResultNote(
            "no_residual_variance", f"The model fits exactly, so there is no test of: {listing(exact)}."
        )
    if (p_value := result.association.p_value_asymptotic) is not None and p_value <= request.alpha:
        yield ResultNote(
            "loci_associated",
            f"{result.wording.a} and {result.wording.b} are associated. The tests allow for that, but the effects "
            "are not orthogonal, and variance that two effects share is divided between them.",
        )
    if any((group.odds_ratio.upper or 1) < 1 for group in (result.carriers or [])[1:3]):
        yield ResultNote(
            "protective_carriers",
            "Carriers have lower odds than the others. The relative excess risk, the attributable proportion and "
            "the synergy index are meant for factors that raise the risk, so consider counting the other allele.",
        )
    if result.trait_type == "binary" and not request.describes_population:
        yield ResultNote(
            "selected_sample",
            "The cases may have been selected, so only odds ratios are given, and the mean describes the sample "
            "alone. Penetrances, variance shares and scales of risk need the prevalence, or a design in which "
            "the sample is unselected.",
        )
    elif result.variance is None and not request.exposure:
        yield ResultNote(
            "no_variance", "The cells' means are not all determined, so neither is their variance."
        )
    elif any(size is not None and size < 0 for _, size in result.variance_components or ()):
        yield ResultNote(
            "negative_variance",
            "Each variance has had the share of sampling noise taken off, so one that is near zero may be negative.",
        )


def on_unsafe_level(result: InteractionTestResult, doubtful: list[Hypothesis]) -> Iterator[ResultNote]:
    if doubtful:
        names = result.wording.listing([each.name for each in doubtful])
        yield ResultNote(
            "asymptotic_unreliable",
            f"Resampling is off, but cells are too sparse to trust the p-value of: {names}.",
        )


def on_conclusion(result: InteractionTestResult, request: InteractionTestRequest) -> Iterator[ResultNote]:
    tests, listing = result.tests, result.wording.listing
    if own := [test.name for test in tests if test.p_value_method == "own_variances"]:
        yield ResultNote(
            "unequal_variances",
            "The errors may not be normal and alike in every cell. So, unlike the plain statistic, the p-values of "
            f"these tests give cells their own variances: {listing(own)}.",
        )
    if failed := [test.name for test in tests if test.failed_replicates]:
        yield ResultNote(
            "failed_replicates",
            f"Some replicates could not be fitted, and count against significance, in: {listing(failed)}.",
        )
    if request.replicates and not any(test.replicates for test in tests):
        yield ResultNote("not_resampled", "These data cannot be resampled, so no replicates were drawn.")
    trend = tests[1].p_value
    if result.scale_check.verdict == "no_interaction" and trend is not None and trend <= request.alpha:
        yield ResultNote(
            "additive_by_additive_only",
            "The verdict is that of the general test of interaction. The narrower test of a trend is significant.",
        )
