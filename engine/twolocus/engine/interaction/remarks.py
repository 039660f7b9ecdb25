"""The notes that say why a figure is absent, or how to read it."""

from collections.abc import Iterator

from twolocus.engine.data.loading import Observations
from twolocus.engine.interaction.design import CellLayout, EffectColumns, diallelic
from twolocus.engine.interaction.estimates import Coefficients
from twolocus.engine.interaction.request import InteractionTestRequest
from twolocus.engine.interaction.result import EffectEstimate, EffectTest, InteractionTestResult, ScaleVerdict
from twolocus.engine.schema import ResultNote


def on_genotypes(data: Observations, layout: CellLayout) -> Iterator[ResultNote]:
    seen = len(set(layout.a.tolist())), len(set(layout.b.tolist()))
    for name, count in zip("AB", seen, strict=True):
        if count == 1:
            yield ResultNote("monomorphic", f"Locus {name} has one genotype only, so it has no effects.")
        elif count == 2 and diallelic(data):
            yield ResultNote(
                "two_genotypes",
                f"Locus {name} shows two genotypes, so it has one effect, which stands for their difference. Its other, and the interactions of that, are absent.",
            )
    if empty := seen[0] * seen[1] - len(layout.counts):
        yield ResultNote(
            "empty_cells", f"Empty cells: {empty}. Degrees of freedom are counted over the occupied ones."
        )
    if not diallelic(data):
        yield ResultNote(
            "multi_allelic",
            "A locus is multi-allelic, so effects are indicators against each locus's commonest genotype, "
            "and there is no additive-by-additive test.",
        )


def on_estimates(found: Coefficients, columns: EffectColumns, binary: bool) -> Iterator[ResultNote]:
    pairs = list(zip(found.effects, found.identified, strict=True))
    if absent := [effect for effect, identified in pairs if not identified and columns[effect.name].any()]:
        yield ResultNote(
            "not_estimable",
            f"The occupied cells do not determine {_names(absent)}. Try a smaller `full_model`.",
        )
    if infinite := [effect for effect, identified in pairs if identified and effect.estimate is None]:
        yield ResultNote(
            "separation",
            f"Some samples are predicted perfectly, as in a cell with one outcome only, so there is no "
            f"finite estimate of {_names(infinite)}. The likelihood-ratio tests stand. A smaller "
            "`full_model`, or the `genotype` parameterisation, may give finite estimates.",
        )
    bare = [effect for effect in found.effects if effect.estimate is not None and not effect.standard_error]
    if bare and binary:
        yield ResultNote(
            "boundary",
            f"A fitted penetrance lies at 0 or 1, so there is no meaningful standard error for {_names(bare)}.",
        )
    if dependent := [covariate for covariate in found.covariates if covariate.estimate is None]:
        yield ResultNote(
            "covariate_not_estimable",
            f"The tests are adjusted for {_names(dependent)}, but there is no estimate for a covariate that is "
            "constant, follows from other covariates or the genotypes, or separates the outcomes.",
        )


def on_result(
    result: InteractionTestResult, binary: bool, request: InteractionTestRequest
) -> Iterator[ResultNote]:
    if untestable := [test for test in result.tests if test.df == 0]:
        yield ResultNote(
            "no_degrees_of_freedom", f"These genotypes leave nothing to test in {_names(untestable)}."
        )
    if exact := [test for test in result.tests if test.df and test.statistic is None]:
        yield ResultNote(
            "no_residual_variance", f"The model fits exactly, so there is no F for {_names(exact)}."
        )
    if (p_value := result.association.p_value_asymptotic) is not None and p_value <= request.alpha:
        yield ResultNote(
            "loci_associated",
            "The loci are associated. The tests allow for that, but the effects are not orthogonal, and "
            "variance that two effects share is divided between them.",
        )
    if binary and not request.describes_population:
        yield ResultNote(
            "selected_sample",
            "The cases may have been selected, so only odds ratios are given, and `mean` describes the "
            "sample alone. Penetrances, variance shares and other links need the `prevalence`, or a `design` "
            "that says the sample is unselected.",
        )
    elif result.variance is None:
        yield ResultNote(
            "no_variance", "The cells' means are not all determined, so neither is their variance."
        )
    elif binary and result.variance.scale != request.binary_link:
        yield ResultNote(
            "variance_scale",
            f"Some cell's {request.binary_link} is infinite, so the variance is given on the identity scale.",
        )


def on_resampling(tests: list[EffectTest]) -> Iterator[ResultNote]:
    if robust := [test for test in tests if test.replicates and test.statistic_robust is not None]:
        yield ResultNote(
            "robust_p_value",
            f"The `p_value` of {_names(robust)} is that of `statistic_robust`, which gives each cell its own "
            "variance, as `standard_error_robust` does. F, `p_value_asymptotic` and the intervals pool them.",
        )
    floored = [test for test in tests if test.replicates and test.p_value == 1 / (test.replicates + 1)]
    if floored:
        yield ResultNote(
            "p_value_at_floor",
            f"No replicate reached the statistic of {_names(floored)}, so the p-value is an upper bound. "
            "More `replicates` would lower it.",
        )
    if failed := [test for test in tests if test.failed_replicates]:
        yield ResultNote(
            "failed_replicates",
            f"Some replicates of {_names(failed)} could not be fitted, and count against significance.",
        )


def on_verdict(check: ScaleVerdict, product: EffectTest, alpha: float) -> Iterator[ResultNote]:
    """The verdict `no_interaction` is that of one test on one scale."""
    if check.verdict != "no_interaction":
        return
    if product.p_value is not None and product.p_value <= alpha:
        yield ResultNote(
            "additive_by_additive_only",
            "The verdict is that of the general interaction test. The narrower additive_by_additive test "
            "is significant.",
        )
    p_values = [scale.p_value for scale in check.scales if scale.p_value is not None]
    # Unresampled tests that all reject speak of sparse cells, not of the scale.
    if p_values and min(p_values) <= alpha < max(p_values):
        others = [scale for scale in check.scales if scale.p_value is not None and scale.p_value <= alpha]
        yield ResultNote(
            "interaction_on_other_scale",
            f"The verdict holds for the scale analysed. The loci appear to interact on another ({_names(others)}). "
            "Run the test on that scale for a p-value to report.",
        )


def on_unsafe_level(tests: list[EffectTest]) -> ResultNote:
    return ResultNote(
        "asymptotic_unreliable",
        f"Resampling is off, but cells are too sparse for the p-value of {_names(tests)} to be trusted.",
    )


def on_unequal_variances(tests: list[EffectTest]) -> ResultNote:
    return ResultNote(
        "unequal_variances",
        f"The cells' variances differ enough to mislead F in {_names(tests)}. `p_value` allows for that; "
        "among the estimates, `standard_error_robust` does.",
    )


def _names(items: list[EffectEstimate] | list[EffectTest], most: int = 9) -> str:
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(item.name for item in items[:most]) + more
