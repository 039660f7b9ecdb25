"""A meta-analysis, shown."""

from functools import partial

from twolocus.engine.interaction.design import is_interaction
from twolocus.engine.interaction.result import Interval
from twolocus.engine.interaction.wording import PARAMETERIZATIONS
from twolocus.engine.models.presentation import EPI2LOC
from twolocus.engine.pooling.result import MetaAnalysisResult, PooledEffect
from twolocus.engine.reports.phrases import percent
from twolocus.engine.reports.presentation import Chart, Options, Presentation, Sheet, flat
from twolocus.engine.reports.style import COLOURS, GREY, WIDTH, Canvas, short

KNAPP = (
    "Knapp G, Hartung J (2003). Improved tests for a random effects meta-regression with a single covariate. "
    "Statistics in Medicine 22:2693–2710."
)
MOST_DRAWN = 60
SPREAD = {"heterogeneity_p_value": "p of Q", "heterogeneity_i_squared": "I²", "random_p_value": "Random p"}


def present(result: MetaAnalysisResult, options: Options) -> Presentation:
    level = f"{percent(options['confidence'])} intervals"
    sheets = {
        "tests": Sheet(
            "The joint tests.", result.tests, f"name df statistic p_value {' '.join(SPREAD)}", **SPREAD
        ),
        "effects": Sheet(
            f"The pooled effects, fixed and random, with {level}.",
            result.effects,
            "name estimate lower upper p_value random_estimate random_lower random_upper tau heterogeneity_i_squared",
            **SPREAD,
        ),
        "studies": Sheet(
            f"Each study's part in the {result.tests[0].name} test.",
            result.studies,
            "name sample_size weight p_value p_value_without p_value_outlier loci_swapped flipped_a flipped_b",
            p_value_without="p without it",
            p_value_outlier="p against the others",
        ),
        "study-effects": Sheet(
            "Each study's own effects.",
            lambda: (
                {"study": study.name} | flat(effect) for study in result.studies for effect in study.effects
            ),
        ),
        "covariance": Sheet("The covariance of the fixed effects.", result.covariance),
    }
    joint = [effect for effect in result.effects if is_interaction(effect.name)]
    main = [effect for effect in result.effects if not is_interaction(effect.name)]
    charts = {
        name: Chart(
            f"The {what} in each study and pooled, with {level}.", partial(_draw_forest, result, effects)
        )
        for name, what, effects in (
            ("forest", "interaction effects", joint),
            ("forest-main" if joint else "forest", "main effects", main),
        )
        if effects
    }
    methods = (
        f"We pooled {len(result.studies)} studies by multivariate fixed-effects meta-analysis, after aligning their alleles "
        f"and rewriting their effects in the {PARAMETERIZATIONS.get(result.parameterization, result.parameterization)} parameterisation (see Walters et al. 2014). Each study "
        "kept its own mean. Heterogeneity was tested by Cochran's Q. Random effects were fitted to each effect by restricted "
        "maximum likelihood, with the adjustment of Knapp and Hartung (2003), which was not allowed to narrow an interval."
    )
    return Presentation("Meta-analysis of two loci", charts, sheets, methods, [EPI2LOC, KNAPP])


def _draw_forest(result: MetaAnalysisResult, effects: list[PooledEffect], figure: Canvas) -> None:
    least = sorted(study.weight for study in result.studies)[-MOST_DRAWN:][0]
    studies = [study for study in result.studies if study.weight >= least][:MOST_DRAWN]
    figure.set_size_inches(WIDTH, 1.5 + 0.25 * len(studies))
    panels = figure.subplots(1, len(effects), sharey=True, squeeze=False)[0]
    for axes, effect in zip(panels, effects, strict=True):
        own: list[Interval | None] = [
            next((each for each in study.effects if each.name == effect.name), None) for study in studies
        ]
        styles = [("s", COLOURS[0], 3 + 7 * study.weight**0.5) for study in studies] + [
            ("D", COLOURS[1], 6.0),
            ("o", COLOURS[1], 5.0),
        ]
        for row, (found, (marker, colour, size)) in enumerate(
            zip([*own, effect, effect.random], styles, strict=True)
        ):
            if found:
                axes.hlines(row, found.lower, found.upper, color=colour)
                axes.plot(found.estimate, row, marker=marker, color=colour, markersize=size)
        axes.axvline(0, color=GREY, linewidth=0.8, zorder=0)
        axes.axhline(len(studies) - 0.5, color=GREY, linewidth=0.5)
        axes.set_title(effect.name)
    labels = [short(study.name) for study in studies] + ["Fixed effects", "Random effects"]
    panels[0].set_yticks(range(len(labels)), labels)
    panels[0].set_ylim(len(labels) - 0.4, -0.6)
    figure.supxlabel({"logit": "Log odds", "probit": "Probits"}.get(result.link, "Effect"), fontsize=9)
