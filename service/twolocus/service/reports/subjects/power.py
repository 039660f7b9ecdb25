"""A power scan, shown."""

from functools import partial
from typing import TYPE_CHECKING

from twolocus.service.reports import references
from twolocus.service.reports.presentation import Chart, Options, Presentation, Sheet, flat, rows_of
from twolocus.service.reports.style import GREY, legend, series, with_interval
from twolocus.service.reports.subjects.studies import INTERVALS, truth_of, with_limits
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
    target, tested = f"{result.target_power:.0%} power", ", ".join(result.test)
    sizes = [
        curve.sample_size_for_target or curve.sample_size_for_target_simulated for curve in result.curves
    ]
    if reached := sorted(filter(None, sizes)):
        needed = (
            f"{reached[0]:,} samples"
            if reached[0] == reached[-1]
            else f"{reached[0]:,} to {reached[-1]:,} samples, depending on the setting"
        )
        finding = f"A test of {tested} reaches {target} with {needed}."
        finding += f" For {len(sizes) - len(reached)} of the settings no sample size was found." * (
            len(reached) < len(sizes)
        )
    else:
        finding = f"No sample size was found at which a test of {tested} reaches {target}."
    if any(point.sparse for curve in result.curves for point in curve.points):
        finding += " At the points marked sparse some genotypes are rare, and a test that holds its level may have less power."

    setting = {name: heading.capitalize() for name, heading in AXES.items()}
    needs = {
        "df": "d.f.",
        "sample_size_for_target": "Samples needed",
        "sample_size_for_target_simulated": "By simulation",
    }
    powers = {"sample_size": "Samples", "power_analytic": "Analytic", "power_simulated": "Simulated"}
    powers |= {"power_simulated_lower": "Lower", "power_simulated_upper": "Upper", "sparse": "Sparse"}
    test = "likelihood-ratio test" if result.trait_type == "binary" else "F test"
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
        f"The power of the {test} of {tested} under {truth_of(options)} was found {' and '.join(ways)}.",
        [references.EPI2LOC],
        result.notes,
    )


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
    legend(figure, handles)
