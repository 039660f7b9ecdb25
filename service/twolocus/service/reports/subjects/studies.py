"""Simulations, acceptance studies and clustering studies, shown."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from twolocus.service.reports import references
from twolocus.service.reports.phrases import (
    full_truth_of,
    resampling_of,
    truth_of,
)
from twolocus.service.reports.presentation import (
    Chart,
    Options,
    Presentation,
    Row,
    Sheet,
    flat,
    rows_of,
)
from twolocus.service.reports.style import WIDTH, legend, series, with_interval
from twolocus.service.reports.subjects.cell_plot import draw_cells
from twolocus.workers.analyses.studies.acceptance import AcceptancePoint, AcceptanceStudyResult
from twolocus.workers.analyses.studies.clustering import ClusteringStudyResult
from twolocus.workers.analyses.studies.simulation import SimulationResult

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_PANELS, MOST_MODELS = 6, 8
METHODS = {"mixture": "the mixture", "rpm": "RPM"}
INTERVALS = "Intervals are 95% Monte Carlo intervals."


def with_limits(figures: object, name: str) -> tuple[float, float, float]:
    value = getattr(figures, name)
    lower, upper = (getattr(figures, f"{name}_{side}") for side in ("lower", "upper"))
    return value, value if lower is None else lower, value if upper is None else upper


def present_simulation(result: SimulationResult, options: Options) -> Presentation:
    measure = "Share affected" if result.trait_type == "binary" else "Mean"
    points = {(cell.a, cell.b): with_limits(cell, "mean") for cell in result.cells}
    loci = [(f"Copies of allele 2 at {locus}", list("012")) for locus in "AB"]
    sets = f"{result.dataset_count:,} data set{'s' * (result.dataset_count > 1)} of {result.sample_size:,} samples"
    sets += (
        f" ({options['cases']:,} cases and {options['controls']:,} controls)" if "cases" in options else ""
    )
    errors = f" and {options['errors']} errors" * (result.trait_type != "binary")
    headings = {
        "a": "A",
        "b": "B",
        "total": "Samples",
        "frequency": "Frequency",
        "model_mean": "Model",
        "mean": measure,
    }
    return Presentation(
        "Simulated data",
        f"Drew {sets} from {truth_of(options)}. They are in data.csv.",
        {
            "cells": Chart(
                f"{measure} by genotype over all the data sets. {INTERVALS}",
                partial(draw_cells, points, loci, measure),
            )
        },
        {
            "cells": Sheet(
                "All the data sets together.",
                rows_of(result.cells),
                headings | {"mean_lower": "Lower", "mean_upper": "Upper"},
            )
        },
        f"We simulated {sets} with a {result.trait_type} trait{errors} (see Walters et al. 2014) from {full_truth_of(options)}, with "
        f"{result.noise_markers:,} unlinked markers of no effect, and calls missing at random at the rate {options['missing_rate']:g}.",
        [references.EPI2LOC],
        result.notes,
        result.exclusions if result.a else None,
    )


def present_acceptance(result: AcceptanceStudyResult, options: Options) -> Presentation:
    def rows() -> Iterator[Row]:
        return (_setting(point) | flat(model) for point in result.points for model in point.models)

    last = result.points[-1]
    best = max(last.models, key=lambda model: model.ranked_first)
    leading = [last.models[index] for index in _leading_models(result)]
    accepted = ", ".join(
        f"{m.name} in {m.accepted:.0%}" + " (not always tested)" * bool(m.untested_count) for m in leading
    )
    held = f", whose own fit kept {' and '.join(result.fixed_parameters)} fixed" * bool(
        result.fixed_parameters
    )
    remarks = INTERVALS + f" The {MOST_MODELS} leading models are drawn." * (len(leading) < len(last.models))
    remarks += f" The first {MOST_PANELS} panels are drawn." * (len(_panels(result)[1]) > MOST_PANELS)
    finding = (
        f"With data from {truth_of(options)} at {_spelled(_setting(last))}, the test of fit accepts {accepted} of the data "
        f"sets. {best.name} ranks first most often, in {best.ranked_first:.0%}."
    )
    headings = {name: name.replace("sample_size", "Samples") for name in _setting(last)} | {
        "name": "Model",
        "accepted": "Accepted",
    }
    headings |= {"accepted_lower": "Lower", "accepted_upper": "Upper", "ranked_first": "Ranked first"}
    if any(model.untested_count for point in result.points for model in point.models):
        headings["untested_count"] = "Untested"
    return Presentation(
        "Which models do the data accept?",
        finding,
        {
            "acceptance": Chart(
                f"How often each model passes its test of fit. {remarks}",
                partial(_draw_shares, result, "accepted"),
            ),
            "ranked-first": Chart(
                f"How often each model has the best AIC. {remarks}",
                partial(_draw_shares, result, "ranked_first"),
            ),
        },
        {"acceptance": Sheet("Shares of the data sets.", rows, headings)},
        f"At each of {len(result.points):,} settings we simulated {result.dataset_count:,} data sets from {full_truth_of(options)}{held}, "
        f"fitted {len(last.models)} penetrance models to each (Sepúlveda et al. 2007), ranked them by AIC, and tested their "
        f"deviances at the level {options['alpha']:g} {resampling_of(options, 'by a parametric bootstrap', 'against the χ² distribution')}.",
        [references.PENETRANCE],
        result.notes,
    )


def _setting(point: AcceptancePoint) -> Row:
    return {value.name: value.value for value in point.swept} | {"sample_size": point.sample_size}


def _spelled(setting: Row) -> str:
    return ", ".join(
        f"{value:,} samples" if name == "sample_size" else f"{name} = {value:g}"
        for name, value in setting.items()
    )


def _leading_models(result: AcceptanceStudyResult) -> list[int]:
    """The control, and the models that most often rank first or pass."""

    def standing(index: int) -> tuple[bool, float, float]:
        fits = [point.models[index] for point in result.points]
        return fits[0].control, max(fit.ranked_first for fit in fits), sum(fit.accepted for fit in fits)

    return sorted(sorted(range(len(result.points[0].models)), key=standing, reverse=True)[:MOST_MODELS])


def _panels(
    result: AcceptanceStudyResult,
) -> tuple[list[str], dict[str, list[tuple[float, AcceptancePoint]]]]:
    """The setting with the most values runs along x, with those swept together with it. The others make panels."""
    settings = list(map(_setting, result.points))
    columns = {name: [setting[name] for setting in settings] for name in settings[0]}
    along = max(reversed(columns), key=lambda name: len(set(columns[name])))
    together = [name for name in columns if columns[name] == columns[along]]
    panels: dict[str, list[tuple[float, AcceptancePoint]]] = defaultdict(list)
    for setting, point in zip(settings, result.points, strict=True):
        panels[_spelled({name: value for name, value in setting.items() if name not in together})].append(
            (setting[along], point)
        )
    return together, panels


def _draw_shares(result: AcceptanceStudyResult, share: str, figure: "Figure") -> None:
    together, panels = _panels(result)
    count = min(len(panels), MOST_PANELS)
    figure.set_size_inches(WIDTH, 0.8 + 2.6 * math.ceil(count / 2))
    handles = {}
    for number, (title, points) in enumerate(list(panels.items())[:count], 1):
        axes = figure.add_subplot(math.ceil(count / 2), min(count, 2), number)
        points.sort(key=lambda pair: pair[0])
        for index, place in enumerate(_leading_models(result)):
            model = points[0][1].models[place]
            style: Any = series(index) | {"linestyle": "--" if model.control else "-"}
            xs = [x for x, _ in points] if len(points) > 1 else [index]
            shares = [with_limits(point.models[place], share) for _, point in points]
            handles[model.name + " (control)" * model.control] = with_interval(axes, xs, shares, **style)
        axes.set(ylim=(-0.03, 1.03), title=title, ylabel=f"Share {share.replace('_', ' ')}")
        if len(points) > 1:
            axes.set_xlabel(" = ".join(together).replace("sample_size", "Samples"))
        else:
            axes.set(xticks=[], xlabel=_spelled(dict.fromkeys(together, points[0][0])))
    legend(figure, handles)


def present_recovery(result: ClusteringStudyResult, options: Options) -> Presentation:
    measures = {
        "power": "Power",
        "recovery": "Exact recovery",
        "recovery_without_test": "Recovery without the test",
        "adjusted_rand_index": "Adjusted Rand index",
    }

    def draw(figure: "Figure") -> None:
        figure.set_size_inches(WIDTH, 2.8)
        axes, handles = figure.subplots(), {}
        for index, method in enumerate(result.methods):
            places = [place + 0.16 * index - 0.08 for place in range(len(measures))]
            handles[method.name] = with_interval(
                axes, places, [with_limits(method, name) for name in measures], linestyle="", **series(index)
            )
        axes.set_xticks(
            range(len(measures)),
            [heading.replace(" the test", "\nthe test") for heading in measures.values()],
        )
        axes.set(ylim=(min(-0.03, axes.get_ylim()[0]), 1.03), xlim=(-0.5, len(measures) - 0.5))
        legend(figure, handles)

    findings = (
        f"{METHODS[m.name]} finds an effect in {m.power:.0%} of data sets, and the exact partition in {m.recovery:.0%}"
        for m in result.methods
    )
    choices = f" The mixture's calibration was {options['calibration']}." * ("mixture" in options["methods"])
    if "rpm" in options["methods"]:
        choices += f" RPM was tested by permutation, and merged cells by {options['comparison']} at {options.get('comparison_alpha', options['alpha']):g}."
    pooled = ", with first steps judged against replicates pooled across data sets" * options["pooled_null"]
    return Presentation(
        "Power and recovery of genotype clustering",
        f"With {result.sample_size:,} samples from {truth_of(options)}, {'; '.join(findings)}.",
        {"recovery": Chart(f"How each method fares. {INTERVALS}", draw)},
        {
            "recovery": Sheet(
                "Shares of the data sets, and the mean index.",
                rows_of(result.methods),
                {"name": "Method"} | measures,
            ),
            "cells": Sheet(
                "The truth.",
                rows_of(result.cells),
                {"a": "A", "b": "B", "mean": "Mean", "sd": "SD", "cluster": "Cluster"},
            ),
        },
        f"We simulated {result.dataset_count:,} data sets of {result.sample_size:,} samples from {full_truth_of(options)}, with "
        f"{options['errors']} errors, following Li et al. (2010). Each was clustered at the level {options['alpha']:g} with "
        f"{result.replicates:,} replicates a test{pooled}, and the partition found was compared with the true one.{choices}",
        [references.MIXTURE, *[references.RPM] * ("rpm" in options["methods"])],
        result.notes,
    )
