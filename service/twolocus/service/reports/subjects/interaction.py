"""An interaction test, shown."""

import math
from functools import partial
from typing import TYPE_CHECKING

from scipy import special

from twolocus.engine.proportions import exact_interval
from twolocus.service.reports import references
from twolocus.service.reports.phrases import (
    adjustment_of,
    percent,
    status_of,
)
from twolocus.service.reports.presentation import Chart, Options, Presentation, Sheet, rows_of
from twolocus.service.reports.style import COLOURS, WIDTH, legend, short
from twolocus.service.reports.subjects.cell_plot import draw_cells
from twolocus.workers.analyses.effects.result import GenotypeCell, InteractionTestResult

if TYPE_CHECKING:
    from matplotlib.figure import Figure

VERDICTS = {
    "scale_dependent": " The evidence depends on the scale of the trait, so a change of scale may remove it.",
    "survives": " It survives a change of scale.",
}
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

    def draw_interaction(figure: "Figure") -> None:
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
    estimates = {
        "name": "Term",
        "estimate": "Estimate",
        "standard_error": "SE",
        "lower": "Lower",
        "upper": "Upper",
    }
    tests = {"name": "Test", "statistic": "Likelihood ratio" if binary else "F", "df": "d.f.", "p_value": "p"}
    cells = {
        "a": result.a.name,
        "b": result.b.name,
        "total": "Samples",
        "affected": "Affected",
        "penetrance": "Penetrance",
    }
    sheets = {
        "tests": Sheet(
            "The tests.",
            rows_of(result.tests),
            tests | {"p_value_method": "By", "statistic_robust": "Robust F"},
        ),
        "effects": Sheet(
            f"Effects in the {result.parameterization} parameterisation on the {result.link} scale, with {level} intervals.",
            rows_of([*result.effects, *result.covariates]),
            estimates,
        ),
        "cells": Sheet(
            "The genotypes. A contrast is against the commonest.",
            rows_of(result.cells),
            cells
            | {
                "mean": "Mean",
                "sd": "SD",
                "contrast_estimate": "Contrast",
                "contrast_lower": "Lower",
                "contrast_upper": "Upper",
            },
        ),
    }
    if result.variance and result.variance_components and (shares := result.variance_shares):
        caption = f"Each effect's share of the trait's variance, on the {result.variance.scale} scale."
        charts["variance"] = Chart(caption, partial(_draw_variance, result))
        rows = [
            {"effect": name, "variance": size, "share": getattr(shares, name)}
            for name, size in result.variance_components
            if size is not None
        ]
        sheets["variance"] = Sheet(
            caption, lambda: rows, {"effect": "Effect", "variance": "Variance", "share": "Share"}
        )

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
    finding = _finding(result, loci, options["alpha"])
    return Presentation(
        f"Interaction of {loci}",
        finding,
        charts,
        sheets,
        methods,
        [references.EPI2LOC],
        result.notes,
        result.exclusions,
    )


def _finding(result: InteractionTestResult, loci: str, alpha: float) -> str:
    p_values = {test.name: test.p_value for test in result.tests}
    interaction, overall = p_values.get("interaction"), p_values.get("overall")
    scale = (
        f"on the {result.link} scale"
        if result.trait_type == "binary"
        else f"in their effects on {result.trait_name}"
    )
    if interaction is None:
        finding = f"These data cannot test whether {loci} interact."
    elif interaction > alpha:
        finding = f"These data do not show that {loci} interact {scale} (p = {interaction:.2g})."
    else:
        evidence = f"p = {interaction:.2g}" if interaction else "p < 1e-300"
        finding = f"{loci} interact {scale} ({evidence}).{VERDICTS.get(result.scale_check.verdict, '')}"
    if overall is not None:
        evidence = f"p = {overall:.2g}" if overall else "p < 1e-300"
        finding += f" Taken together, they {'are' if overall <= alpha else 'are not shown to be'} associated with the trait ({evidence})."
    return finding


def _with_limits(cell: GenotypeCell, confidence: float) -> tuple[float, float, float]:
    if cell.affected is not None:
        return cell.affected / cell.total, *exact_interval(cell.affected, cell.total, confidence)
    mean = cell.mean or 0.0
    margin = (
        cell.sd * float(special.stdtrit(cell.total - 1, (1 + confidence) / 2)) / math.sqrt(cell.total)
        if cell.sd
        else 0.0
    )
    return mean, mean - margin, mean + margin


def _draw_variance(result: InteractionTestResult, figure: "Figure") -> None:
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
