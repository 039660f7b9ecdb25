"""A penetrance fit, shown."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from twolocus.engine.penetrance.plausible import LEAST_FIT, PENALTY, SET_WIDTH
from twolocus.engine.penetrance.result import BootstrapDistribution, ModelFit, PenetranceFitResult
from twolocus.engine.reports.phrases import evidence, genotyping_of, percent, resampling_of, status_of
from twolocus.engine.reports.presentation import Chart, Options, Presentation, Row, Sheet, flat
from twolocus.engine.reports.style import COLOURS, GREY, WIDTH, Canvas, legend, series, short, with_interval

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MODELS_DRAWN, MODELS_RANKED, MOST_PANELS = 3, 20, 4
PENETRANCE = (
    "Sepúlveda N, Paulino CD, Carneiro J, Penha-Gonçalves C (2007). Allelic penetrance approach as a tool to model "
    "two-locus interaction in complex binary traits. Heredity 99:173–184."
)
BOUNDARY = (
    "Self SG, Liang KY (1987). Asymptotic properties of maximum likelihood estimators and likelihood ratio tests "
    "under nonstandard conditions. Journal of the American Statistical Association 82:605–610."
)


def present(result: PenetranceFitResult, options: Options) -> Presentation:
    level = percent(options["confidence"])
    loci = " and ".join(locus.name for locus in (result.a, result.b) if locus)
    charts = {
        "penetrances": Chart(
            f"The penetrance of each genotype, with its exact {level} interval; the plausible models' average; and the fits of the best models.",
            partial(_draw_penetrances, result),
        ),
        "ranking": Chart(
            "The best models by AIC, each with the p-value of its fit. The plausible ones hold the true model nine times in ten.",
            partial(_draw_ranking, result),
        ),
    }
    if distribution := result.bootstrap_distribution:
        caption = f"The deviance of {distribution.model} on data simulated from its own fit, and on the observed data."
        charts["bootstrap"] = Chart(caption, partial(_draw_bootstrap, distribution))
    model = "name" if options["phenotype"] == "affected" else "name phenotype"
    ranking = {"name": "Model", "p_value": "p of fit", "delta_aic": "ΔAIC", "aic_weight": "Weight"}
    counts = {"a": result.a.name, "b": result.b.name if result.b else "", "total": "Total"}
    sheets = {
        "models": Sheet(
            "The models, best first. A small p rejects a model.",
            result.models,
            f"rank {model} plausible deviance df p_value delta_aic aic_weight internal_share",
            **ranking,
        ),
        "best-estimates": Sheet(
            f"Estimates of the plausible models, with {level} intervals.",
            partial(_estimates, [each for each in result.models if _stands(each)]),
            f"{model} parameter stratum estimate lower upper",
            name="Model",
        ),
        "observed": Sheet(
            "The counts, and the plausible models' average.",
            result.cells,
            "stratum a b affected total penetrance lower upper averaged averaged_lower averaged_upper",
            **counts,
        ),
        "estimates": Sheet("All estimates.", partial(_estimates, result.models)),
        "fitted": Sheet("Fitted penetrances.", partial(_fitted, result.models)),
    }
    if result.locus_tests:
        sheets["loci"] = Sheet(
            "Each locus, given the other.", result.locus_tests, "name p_value", name="Locus"
        )
    if result.nested_tests:
        sheets["nested-tests"] = Sheet("Dominant against recessive.", result.nested_tests)
    methods = (
        f"{status_of(options)}The trait was analysed in {result.sample_size:,} samples by their genotypes at {loci}. We fitted "
        f"{len(result.models)} penetrance models (Sepúlveda et al. 2007) by maximum likelihood and ranked them by AIC, "
        "counting only the parameters that could be identified. The deviance of each against the saturated table was "
        f"tested {resampling_of(options, 'by a parametric bootstrap', 'against the χ² distribution')}. "
        f"Intervals are {level} profile-likelihood intervals. {genotyping_of(result)}"
    ).rstrip()
    if options.get("prevalence"):
        methods += f" Cases and controls were taken to come from a population with a prevalence of {options['prevalence']:g}."
    if result.cells[0].stratum:
        methods += " Each stratum had its own external penetrance or baseline; there, the classical models' intervals are Wald's."
    if result.locus_tests:
        methods += (
            f" Each locus was tested given the other. A model counted as plausible if its deviance plus {PENALTY:g} for "
            f"each parameter was within {SET_WIDTH:g} of the least, and its fit had a χ² p-value above {LEAST_FIT:g}."
        )
    if any(model.fixed_parameters for model in result.models):
        methods += " The masking allele's penetrance was fixed at 1 " + (
            "in recessive models."
            if options["full_masking"]
            else "where a locus showed under three genotypes."
        )
    if result.nested_tests:
        methods += (
            " Dominant action was tested against recessive action by likelihood ratio, with a null distribution that "
            "allows for a parameter on its boundary (Self and Liang 1987)."
        )
    cited = [PENETRANCE, *[BOUNDARY] * bool(result.nested_tests)]
    return Presentation(f"Penetrance models for {loci}", charts, sheets, methods, cited, result.exclusions)


def _estimates(models: list[ModelFit]) -> Iterator[Row]:
    for model in models:
        limits = {interval.name: interval.model_dump(exclude={"name"}) for interval in model.intervals}
        for name, estimate in model.parameters:
            if estimate is not None or name in limits:
                row = {"name": model.name, "phenotype": model.phenotype, "parameter": name}
                yield row | {"estimate": estimate} | limits.get(name, {"lower": None, "upper": None})
        for each in model.strata or ():
            yield {
                "name": model.name,
                "phenotype": model.phenotype,
                "parameter": each.name,
            } | each.model_dump(exclude={"name"})


def _stands(model: ModelFit) -> bool:
    """A stored result may have no plausible set."""
    return model.close_to_best if model.plausible is None else model.plausible


def _fitted(models: list[ModelFit]) -> Iterator[Row]:
    return ({"name": m.name, "phenotype": m.phenotype} | flat(cell) for m in models for cell in m.cells)


def _label(model: ModelFit) -> str:
    return model.name + ("" if model.phenotype == "affected" else ", unaffected")


def _draw_penetrances(result: PenetranceFitResult, figure: Canvas) -> None:
    strata, handles = (
        list(dict.fromkeys(cell.stratum for cell in result.cells))[:MOST_PANELS],
        dict[str, Any](),
    )
    figure.set_size_inches(WIDTH, 1 + 2.6 * len(strata))
    for axes, stratum in zip(
        figure.subplots(len(strata), squeeze=False, sharey=True)[:, 0], strata, strict=True
    ):
        handles |= _draw_stratum(result, stratum, axes)
    legend(figure, handles)


def _draw_stratum(result: PenetranceFitResult, stratum: str | None, axes: "Axes") -> dict[str, Any]:
    cells = [cell for cell in result.cells if cell.stratum == stratum]
    columns = [genotype for genotype in result.a.genotypes if any(cell.a == genotype for cell in cells)]
    places = {(cell.a, cell.b): index + 0.6 * columns.index(cell.a) for index, cell in enumerate(cells)}
    observed = [(cell.penetrance, cell.lower, cell.upper) for cell in cells]
    handles = {
        "Observed": with_interval(
            axes, [x - 0.25 for x in places.values()], observed, color="black", marker="o", linestyle=""
        )
    }
    if cells[0].averaged is not None:
        averages = [
            (cell.averaged or 0, cell.averaged_lower or 0, cell.averaged_upper or 0) for cell in cells
        ]
        handles["Average"] = with_interval(
            axes, [x - 0.1 for x in places.values()], averages, color=GREY, marker="_", linestyle=""
        )
    for index, model in enumerate(result.models[:MODELS_DRAWN]):
        fitted = {
            (c.a, c.b): c.penetrance if model.phenotype == "affected" else 1 - c.penetrance
            for c in model.cells
            if c.stratum == stratum
        }
        style = series(index) | {"marker": "sD^"[index], "linestyle": ""}
        [handles[_label(model)]] = axes.plot(
            [x + 0.04 + 0.13 * index for x in places.values()], [fitted[c] for c in places], **style
        )
    axes.set_xticks(
        list(places.values()),
        [f"{short(cell.b or cell.a, 9)}\nn={cell.total}" for cell in cells],
        fontsize=7.5,
    )
    axes.set(
        ylim=(-0.04 * (highest := max(c.upper for c in result.cells)), 1.04 * highest),
        ylabel="Penetrance" + (f", {short(stratum, 20)}" if stratum else ""),
        xlabel=short((result.b or result.a).name),
    )
    if result.b:
        centres = [[x for (a, _), x in places.items() if a == genotype] for genotype in columns]
        top = axes.secondary_xaxis("top")
        top.set_ticks([sum(xs) / len(xs) for xs in centres], [short(genotype, 16) for genotype in columns])
        top.set_xlabel(short(result.a.name))
        top.tick_params(length=0)
        top.spines["top"].set_visible(False)
        for xs in centres[1:]:
            axes.axvline(xs[0] - 0.8, color="#dddddd", linewidth=0.8)
    return handles


def _draw_ranking(result: PenetranceFitResult, figure: Canvas) -> None:
    models = result.models[:MODELS_RANKED]
    figure.set_size_inches(WIDTH, 1 + 0.22 * max(len(models), 3))
    axes, handles = figure.subplots(), {}
    kinds = {True: ("Plausible", COLOURS[0], "o"), False: ("Not plausible", COLOURS[1], "X")}
    for place, model in enumerate(models):
        label, colour, marker = kinds[_stands(model)]
        [handles[label]] = axes.plot(
            model.delta_aic, place, color=colour, marker=marker, markersize=6, linestyle="", clip_on=False
        )
        axes.annotate(
            "" if model.p_value is None else evidence(model.p_value),
            (model.delta_aic, place),
            xytext=(7, 0),
            textcoords="offset points",
            va="center",
        )
    axes.set_yticks(range(len(models)), list(map(_label, models)))
    axes.set(
        xlabel="AIC above the best",
        xlim=(0, 1.2 * max(2, models[-1].delta_aic)),
        ylim=(len(models) - 0.4, -0.6),
    )
    axes.tick_params(axis="y", length=0, pad=8)
    legend(figure, handles)


def _draw_bootstrap(distribution: BootstrapDistribution, figure: Canvas) -> None:
    figure.set_size_inches(WIDTH, 2.6)
    axes, bins = figure.subplots(), distribution.bins
    edges = [bins[0].lower, *(each.upper for each in bins)]
    simulated = axes.stairs([each.count for each in bins], edges, fill=True, color=COLOURS[5])
    observed = axes.axvline(distribution.observed, color=COLOURS[1], linewidth=2)
    axes.set(xlabel=f"Deviance of {distribution.model}", ylabel="Replicates")
    legend(figure, {"Simulated": simulated, f"Observed, {distribution.observed:.3g}": observed})
