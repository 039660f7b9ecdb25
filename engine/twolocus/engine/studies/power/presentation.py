"""A power scan, shown."""

from collections.abc import Iterator
from functools import partial

from twolocus.engine.models.presentation import EPI2LOC, full_truth_of, name_of_test
from twolocus.engine.reports.phrases import listed, percent
from twolocus.engine.reports.presentation import Chart, Options, Presentation, Row, Sheet, flat
from twolocus.engine.reports.style import GREY, WIDTH, Canvas, legend, series, with_interval
from twolocus.engine.studies.power.result import PowerCurve, PowerScanResult
from twolocus.engine.studies.shares import INTERVALS, with_limits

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
    headings = {name: heading.capitalize() for name, heading in AXES.items()}
    headings |= {"sample_size_for_target": "Samples needed", "power_analytic": "Analytic"}
    headings |= {"sample_size_for_target_simulated": "By simulation", "power_simulated": "Simulated"}
    needs = f"{' '.join(AXES)} df sample_size_for_target sample_size_for_target_simulated"
    powers = f"{' '.join(AXES)} sample_size power_analytic power_simulated power_simulated_lower power_simulated_upper sparse"
    powers += " untested_count" * any(point.untested_count for c in result.curves for point in c.points)

    def points() -> Iterator[Row]:
        return (c.model_dump(include=set(AXES)) | flat(point) for c in result.curves for point in c.points)

    test = "likelihood-ratio test" if result.trait_type == "binary" else "variance-ratio (F) test"
    ways = ["from its noncentral distribution (see Walters et al. 2014)"] * (options["mode"] != "simulated")
    if result.dataset_count:
        ways.append(f"as the share of {result.dataset_count:,} simulated data sets in which it rejected")
    caption = {"analytic": "Power by sample size.", "simulated": f"Simulated power. {INTERVALS}"}.get(
        options["mode"], f"Analytic power (lines) and simulated power (points). {INTERVALS}"
    )
    caption += f" The first {MOST_CURVES} curves are drawn." * (len(result.curves) > MOST_CURVES)
    return Presentation(
        "Power and sample size",
        {"power": Chart(caption, partial(_draw_curves, result))},
        {
            "sample-sizes": Sheet(f"The sample size for {target}.", result.curves, needs, **headings),
            "power": Sheet("Power at each point.", points, powers, **headings),
        },
        f"We planned for {sampling} under {full_truth_of(options)}. The power of the {name_of_test(result.test, result.curves[0].df)}, a {test} with effects in the "
        f"{options['parameterization']} parameterisation, at alpha {listed(options['alphas'])}, was found {' and '.join(ways)}.",
        [EPI2LOC],
    )


def _draw_curves(result: PowerScanResult, figure: Canvas) -> None:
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
