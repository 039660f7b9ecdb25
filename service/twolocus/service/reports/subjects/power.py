"""A power scan, shown."""

from functools import partial
from typing import TYPE_CHECKING

from twolocus.engine.effects.parameterizations import INTERACTION_EFFECTS
from twolocus.service.reports import references
from twolocus.service.reports.phrases import (
    full_truth_of,
    listed,
    percent,
)
from twolocus.service.reports.presentation import Chart, Options, Presentation, Sheet, flat, rows_of
from twolocus.service.reports.style import GREY, WIDTH, legend, series, with_interval
from twolocus.service.reports.subjects.studies import INTERVALS, with_limits
from twolocus.workers.analyses.studies.power_scan import PowerCurve, PowerScanResult

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_CURVES = 12
AXES = {
    "effect_factor": "effect ×",
    "frequency": "frequency",
    "case_fraction": "case fraction",
    "alpha": "alpha",
}


def present(result: PowerScanResult, options: Options) -> Presentation:
    target = f"{percent(result.target_power)} power"
    fractions = [curve.case_fraction for curve in result.curves if curve.case_fraction]
    sampling = (
        f"cases and controls, at a case fraction of {listed(fractions)},"
        if fractions
        else "unselected samples"
    )
    finding = _finding(result, f"{_test_name(result)} at alpha {listed(options['alphas'])}")
    setting = {name: heading.capitalize() for name, heading in AXES.items()}
    needs = {
        "df": "d.f.",
        "sample_size_for_target": "Samples needed",
        "sample_size_for_target_simulated": "By simulation",
    }
    powers = {"sample_size": "Samples", "power_analytic": "Analytic", "power_simulated": "Simulated"}
    powers |= {"power_simulated_lower": "Lower", "power_simulated_upper": "Upper", "sparse": "Sparse"}
    if any(point.untested_count for curve in result.curves for point in curve.points):
        powers["untested_count"] = "Untested"
    test = "likelihood-ratio test" if result.trait_type == "binary" else "variance-ratio (F) test"
    ways = ["from its noncentral distribution (see Walters et al. 2014)"] * (options["mode"] != "simulated")
    ways += (
        [f"as the share of {result.dataset_count:,} simulated data sets in which it rejected"]
        if result.dataset_count
        else []
    )
    caption = {"analytic": "Power by sample size.", "simulated": f"Simulated power. {INTERVALS}"}.get(
        options["mode"], f"Analytic power (lines) and simulated power (points). {INTERVALS}"
    )
    caption += f" The first {MOST_CURVES} curves are drawn." * (len(result.curves) > MOST_CURVES)
    return Presentation(
        "Power and sample size",
        finding,
        {"power": Chart(caption, partial(_draw_curves, result))},
        {
            "sample-sizes": Sheet(f"The sample size for {target}.", rows_of(result.curves), setting | needs),
            "power": Sheet(
                "Power at each point.",
                lambda: (
                    {name: getattr(c, name) for name in AXES} | flat(point)
                    for c in result.curves
                    for point in c.points
                ),
                setting | powers,
            ),
        },
        f"We planned for {sampling} under {full_truth_of(options)}. The power of the {_test_name(result)}, a {test} with effects in the "
        f"{options['parameterization']} parameterisation, at alpha {listed(options['alphas'])}, was found {' and '.join(ways)}.",
        [references.EPI2LOC],
        result.notes,
    )


def _test_name(result: PowerScanResult) -> str:
    what = "interaction" if tuple(result.test) == INTERACTION_EFFECTS else ", ".join(result.test)
    return f"{result.curves[0].df}-d.f. test of {what}"


def _finding(result: PowerScanResult, test: str) -> str:
    target = f"{percent(result.target_power)} power"
    sizes = sorted(
        filter(None, (c.sample_size_for_target or c.sample_size_for_target_simulated for c in result.curves))
    )
    others = [
        c.points[0]
        for c in result.curves
        if not (c.sample_size_for_target or c.sample_size_for_target_simulated)
    ]
    already = [point for point in others if (point.power_simulated or 0) >= result.target_power]
    outcomes = []
    if sizes:
        span = (
            f"{sizes[0]:,} samples"
            if sizes[0] == sizes[-1]
            else f"{sizes[0]:,} to {sizes[-1]:,} samples, depending on the setting"
        )
        outcomes.append((len(sizes), f"reaches {target} with {span}"))
    if already:
        outcomes.append(
            (len(already), f"already has {target} with {already[0].sample_size:,} samples, the fewest tried")
        )
    if len(already) < len(others):
        outcomes.append((len(others) - len(already), f"does not reach {target} with the sample sizes tried"))
    total = len(result.curves)
    finding = (
        f"The {test} "
        + "; it ".join(
            words + f" (in {count} of {total} settings)" * (count < total) for count, words in outcomes
        )
        + "."
    )
    if any(point.sparse for curve in result.curves for point in curve.points):
        finding += " At the points marked sparse some genotypes are rare, and a real analysis may have far less power."
    return finding


def _draw_curves(result: PowerScanResult, figure: "Figure") -> None:
    varying = [name for name in AXES if len({getattr(curve, name) for curve in result.curves}) > 1] or [
        "alpha"
    ]

    def label(curve: PowerCurve) -> str:
        return ", ".join(f"{AXES[name]} {getattr(curve, name):g}" for name in varying)

    axes, handles = figure.subplots(), {}
    axes.axhline(result.target_power, color=GREY, linestyle=":")
    for index, curve in enumerate(result.curves[:MOST_CURVES]):
        sizes, style = [point.sample_size for point in curve.points], series(index)
        analytic = [point.power_analytic for point in curve.points if point.power_analytic is not None]
        if analytic:
            marked = {"marker": ""} if result.dataset_count else {}
            [handles[label(curve)]] = axes.plot(sizes, analytic, **style | marked)
        if result.dataset_count:
            simulated = [with_limits(point, "power_simulated") for point in curve.points]
            handles[label(curve)] = with_interval(
                axes, sizes, simulated, linestyle="" if analytic else "-", **style
            )
    axes.set(xlabel="Samples", ylabel="Power", ylim=(-0.03, 1.03))
    if sizes[-1] > 50 * sizes[0]:
        axes.set_xscale("log")
        axes.xaxis.set_minor_formatter("")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    if len(varying) > 1:
        figure.set_size_inches(WIDTH, 3.6 + 0.1 * len(handles))
        figure.legend(handles.values(), handles, loc="outside lower center", ncols=2, fontsize=7.5)
    else:
        legend(figure, handles)
