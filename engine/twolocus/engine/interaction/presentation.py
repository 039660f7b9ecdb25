"""An interaction test, shown."""

from functools import partial

from twolocus.engine.cells import exact_interval, mean_interval
from twolocus.engine.interaction.result import GenotypeCell, InteractionTestResult
from twolocus.engine.models.presentation import EPI2LOC, variance_sheet
from twolocus.engine.reports.phrases import adjustment_of, percent, status_of
from twolocus.engine.reports.presentation import Chart, Options, Presentation, Sheet
from twolocus.engine.reports.style import COLOURS, WIDTH, Canvas, draw_cells, legend, short

P_VALUE_METHODS = {
    "asymptotic": "the large-sample distribution",
    "welch": "a Welch correction for unequal variances",
    "parametric_bootstrap": "a parametric bootstrap",
    "residual_bootstrap": "a bootstrap of residuals",
}


def present(result: InteractionTestResult, options: Options) -> Presentation:
    assert result.b
    loci, level = f"{result.a.name} and {result.b.name}", percent(options["confidence"])
    binary = result.trait_type == "binary"
    measure = "Share affected in the sample" if binary else f"Mean of {result.trait_name}"

    def draw_interaction(figure: Canvas) -> None:
        points = {(cell.a, cell.b): _with_limits(cell, options["confidence"]) for cell in result.cells}
        draw_cells(
            points,
            [(locus.name, locus.genotypes) for locus in (result.a, result.b) if locus],
            measure,
            figure,
        )

    caption = f"{measure} by genotype, with {level} intervals" + (
        ", not adjusted for covariates." if result.covariates else "."
    )
    charts = {"interaction": Chart(caption, draw_interaction)}
    tests = {"name": "Test", "statistic": "Likelihood ratio" if binary else "F"}
    tests |= {"p_value_method": "By", "statistic_robust": "Robust F"}
    sheets = {
        "tests": Sheet(
            "The tests.", result.tests, "name statistic df p_value p_value_method statistic_robust", **tests
        ),
        "effects": Sheet(
            f"Effects in the {result.parameterization} parameterisation on the {result.link} scale, with {level} intervals.",
            [*result.effects, *result.covariates],
            "name estimate standard_error lower upper",
            name="Term",
        ),
        "cells": Sheet(
            "The genotypes. A contrast is against the commonest.",
            result.cells,
            "a b total affected penetrance mean sd contrast_estimate contrast_lower contrast_upper",
            a=result.a.name,
            b=result.b.name,
            contrast_estimate="Contrast",
        ),
    }
    if result.variance and result.variance_shares:
        caption = f"Each effect's share of the trait's variance, on the {result.variance.scale} scale."
        charts["variance"] = Chart(caption, partial(_draw_variance, result))
        sheets["variance"] = variance_sheet(result, caption)
    test = result.tests[0]
    adjusted = adjustment_of(options)
    methods = (
        f"{status_of(options)}Interaction between {loci} was tested in {result.sample_size:,} samples by comparing a model with a term for "
        f"every occupied genotype cell against one with both loci as factors{adjusted}, using "
        f"{f'binomial regression with the {result.link} link and a likelihood ratio' if binary else 'linear regression and an F statistic'}. "
    )
    if test.p_value_method:
        replicates = f" ({test.replicates:,} replicates)" if test.replicates else ""
        methods += f"Its p-value came from {P_VALUE_METHODS.get(test.p_value_method, test.p_value_method)}{replicates}. "
    methods += (
        f"Effects are given in the {result.parameterization} parameterisation (see Walters et al. 2014)."
    )
    return Presentation(f"Interaction of {loci}", charts, sheets, methods, [EPI2LOC], result.exclusions)


def _with_limits(cell: GenotypeCell, confidence: float) -> tuple[float, float, float]:
    if cell.affected is not None:
        return cell.affected / cell.total, *exact_interval(cell.affected, cell.total, confidence)
    mean = cell.mean or 0.0
    return mean, *(mean_interval(cell.total, mean, cell.sd, confidence) if cell.sd else (mean, mean))


def _draw_variance(result: InteractionTestResult, figure: Canvas) -> None:
    assert result.b
    a, b = short(result.a.name, 18), short(result.b.name, 18)
    main = {
        "add_a": f"{a}, additive",
        "dom_a": f"{a}, dominance",
        "add_b": f"{b}, additive",
        "dom_b": f"{b}, dominance",
        "locus_a": a,
        "locus_b": b,
    }
    shares = {name: share for name, share in result.variance_shares or () if share is not None}
    figure.set_size_inches(WIDTH, 1 + 0.24 * len(shares))
    axes, handles = figure.subplots(), {}
    for place, (name, share) in enumerate(shares.items()):
        bars = axes.barh(
            place,
            100 * share,
            color=COLOURS[name not in main],
            hatch=None if name in main else "////",
            edgecolor="white",
        )
        axes.bar_label(bars, [f"{100 * share:.2g}"], padding=3)
        handles["One locus" if name in main else "Interaction"] = bars
    spelled = [
        main.get(name) or name.replace("add", "additive").replace("dom", "dominance").replace("_", " × ")
        for name in shares
    ]
    axes.set_yticks(range(len(shares)), spelled)
    axes.set(xlabel="Share of the variance (%)", ylim=(len(shares) - 0.4, -0.6))
    axes.margins(x=0.12)
    legend(figure, handles)
