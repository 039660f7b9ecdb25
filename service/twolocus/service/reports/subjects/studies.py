"""Simulations, acceptance studies and clustering studies, shown."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from twolocus.service.reports import references
from twolocus.service.reports.presentation import (
    Chart,
    Options,
    Presentation,
    Row,
    Sheet,
    flat,
    resampling_of,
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


def truth_of(options: Options) -> str:
    model = options["model"]
    return (
        f"the {model['name']} model"
        if "name" in model
        else f"a model given as {model['form'].replace('_', ' ')}"
    )


def with_limits(figures: object, name: str) -> tuple[float, float, float]:
    value = getattr(figures, name)
    lower, upper = (getattr(figures, f"{name}_{side}") for side in ("lower", "upper"))
    return value, value if lower is None else lower, value if upper is None else upper


def present_simulation(result: SimulationResult, options: Options) -> Presentation:
    measure = "Share affected" if result.trait_type == "binary" else "Mean"
    points = {(cell.a, cell.b): with_limits(cell, "mean") for cell in result.cells}
    loci = [(f"Copies of allele 2 at {locus}", list("012")) for locus in "AB"]
    sets = f"{result.dataset_count:,} data set{'s' * (result.dataset_count > 1)} of {result.sample_size:,} samples"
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
        f"We simulated {sets} with a {result.trait_type} trait from {truth_of(options)} (see Walters et al. 2014), with "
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
    accepted = ", ".join(f"{model.name} in {model.accepted:.0%}" for model in last.models[:MOST_MODELS])
    finding = (
        f"With data from {truth_of(options)} at {_spelled(_setting(last))}, the test of fit accepts {accepted} of the data "
        f"sets. {best.name} ranks first most often, in {best.ranked_first:.0%}."
    )
    headings = {name: name.replace("sample_size", "Samples") for name in _setting(last)} | {
        "name": "Model",
        "accepted": "Accepted",
    }
    headings |= {"accepted_lower": "Lower", "accepted_upper": "Upper", "ranked_first": "Ranked first"}
    return Presentation(
        "Which models do the data accept?",
        finding,
        {
            "acceptance": Chart(
                f"How often each model passes its test of fit. {INTERVALS}",
                partial(_draw_shares, result, "accepted"),
            ),
            "ranked-first": Chart(
                f"How often each model has the best AIC. {INTERVALS}",
                partial(_draw_shares, result, "ranked_first"),
            ),
        },
        {"acceptance": Sheet("Shares of the data sets.", rows, headings)},
        f"At each of {len(result.points):,} settings we simulated {result.dataset_count:,} data sets from {truth_of(options)}, "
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


def _draw_shares(result: AcceptanceStudyResult, share: str, figure: "Figure") -> None:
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
    count = min(len(panels), MOST_PANELS)
    figure.set_size_inches(WIDTH, 0.8 + 2.6 * math.ceil(count / 2))
    handles = {}
    for number, (title, points) in enumerate(list(panels.items())[:count], 1):
        axes = figure.add_subplot(math.ceil(count / 2), min(count, 2), number)
        points.sort(key=lambda pair: pair[0])
        for index, model in enumerate(points[0][1].models[:MOST_MODELS]):
            style: Any = series(index) | {"linestyle": "--" if model.control else "-"}
            xs = [x for x, _ in points] if len(points) > 1 else [index]
            shares = [with_limits(point.models[index], share) for _, point in points]
            handles[model.name + " (control)" * model.control] = with_interval(axes, xs, shares, **style)
        axes.set(ylim=(-0.03, 1.03), title=title, ylabel=f"Share {share.replace('_', ' ')}")
        if len(points) > 1:
            axes.set_xlabel(" = ".join(together).replace("sample_size", "Samples"))
        else:
            axes.set(xticks=[], xlabel=_spelled({along: points[0][0]}))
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
        f"We simulated {result.dataset_count:,} data sets of {result.sample_size:,} samples from {truth_of(options)} with "
        f"{options['errors']} errors, following Li et al. (2010). Each was clustered at the level {options['alpha']:g} with "
        f"{result.replicates:,} replicates a test{pooled}, and the partition found was compared with the true one.",
        [references.MIXTURE, *[references.RPM] * ("rpm" in options["methods"])],
        result.notes,
    )
