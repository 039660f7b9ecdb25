"""An acceptance study, shown."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

from twolocus.engine.models.presentation import full_truth_of
from twolocus.engine.penetrance.presentation import PENETRANCE
from twolocus.engine.reports.phrases import counted, resampling_of
from twolocus.engine.reports.presentation import Chart, Options, Presentation, Row, Sheet, flat
from twolocus.engine.reports.style import WIDTH, Canvas, legend, series, with_interval
from twolocus.engine.studies.acceptance.result import (
    MOST_MODELS,
    AcceptancePoint,
    AcceptanceStudyResult,
    spelled,
)
from twolocus.engine.studies.shares import INTERVALS, with_limits

MOST_PANELS = 6


def present(result: AcceptanceStudyResult, options: Options) -> Presentation:
    def rows() -> Iterator[Row]:
        return (point.setting | flat(model) for point in result.points for model in point.models)

    last = result.points[-1]
    held = f", whose own fit kept {' and '.join(result.fixed_parameters)} fixed" * bool(
        result.fixed_parameters
    )
    remarks = INTERVALS + f" The {MOST_MODELS} leading models are drawn." * (len(last.models) > MOST_MODELS)
    remarks += f" The first {MOST_PANELS} panels are drawn." * (len(_panels(result)[1]) > MOST_PANELS)
    columns = f"{' '.join(last.setting)} name accepted accepted_lower accepted_upper ranked_first plausible"
    columns += " untested_count" * any(
        model.untested_count for point in result.points for model in point.models
    )
    swept = {each.name: each.name for each in last.swept}
    passes = Chart(
        f"How often each model passes its test of fit. {remarks}", partial(_draw_shares, result, "accepted")
    )
    first = Chart(
        f"How often each model has the best AIC. {remarks}", partial(_draw_shares, result, "ranked_first")
    )
    sheets = {"acceptance": Sheet("Shares of the data sets.", rows, columns, name="Model", **swept)}
    if last.told_apart is not None:
        sheets["told-apart"] = Sheet(
            "How often no wrong model is plausible.",
            lambda: (point.setting | flat(point) for point in result.points),
            f"{' '.join(last.setting)} told_apart told_apart_lower told_apart_upper",
            **swept,
        )
    return Presentation(
        "Which models do the data accept?",
        {"acceptance": passes, "ranked-first": first},
        sheets,
        f"At {'each of ' * (len(result.points) > 1)}{counted(len(result.points), 'setting')} we simulated {result.dataset_count:,} data sets from {full_truth_of(options)}{held}, "
        f"fitted {len(last.models)} penetrance models to each (Sepúlveda et al. 2007), ranked them by AIC, and tested their "
        f"deviances at the level {options['alpha']:g} {resampling_of(options, 'by a parametric bootstrap', 'against the χ² distribution')}.",
        [PENETRANCE],
    )


def _panels(
    result: AcceptanceStudyResult,
) -> tuple[list[str], dict[str, list[tuple[float, AcceptancePoint]]]]:
    """The setting with the most values runs along x, with those swept together with it. The others make panels."""
    settings = [point.setting for point in result.points]
    columns = {name: [setting[name] for setting in settings] for name in settings[0]}
    along = max(reversed(columns), key=lambda name: len(set(columns[name])))
    together = [name for name in columns if columns[name] == columns[along]]
    panels: dict[str, list[tuple[float, AcceptancePoint]]] = defaultdict(list)
    for setting, point in zip(settings, result.points, strict=True):
        panels[spelled({name: value for name, value in setting.items() if name not in together})].append(
            (setting[along], point)
        )
    return together, panels


def _draw_shares(result: AcceptanceStudyResult, share: str, figure: Canvas) -> None:
    together, panels = _panels(result)
    count = min(len(panels), MOST_PANELS)
    figure.set_size_inches(WIDTH, 0.8 + 2.6 * math.ceil(count / 2))
    handles = {}
    for number, (title, points) in enumerate(list(panels.items())[:count], 1):
        axes = figure.add_subplot(math.ceil(count / 2), min(count, 2), number)
        points.sort(key=lambda pair: pair[0])
        for index, place in enumerate(result.leading_models()):
            model = points[0][1].models[place]
            style: Any = series(index) | {"linestyle": "--" if model.control else "-"}
            xs = [x for x, _ in points] if len(points) > 1 else [index]
            shares = [with_limits(point.models[place], share) for _, point in points]
            handles[model.name + " (control)" * model.control] = with_interval(axes, xs, shares, **style)
        axes.set(ylim=(-0.03, 1.03), title=title, ylabel=f"Share {share.replace('_', ' ')}")
        if len(points) > 1:
            axes.set_xlabel(" = ".join(together).replace("sample_size", "Samples"))
        else:
            axes.set(xticks=[], xlabel=spelled(dict.fromkeys(together, points[0][0])))
    legend(figure, handles)
