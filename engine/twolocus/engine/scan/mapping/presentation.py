"""The scan of a cross, shown as mappers know it."""

from functools import partial
from itertools import groupby

import numpy as np

from twolocus.engine.reports.phrases import adjustment_of, genotyping_of, resampling_of, status_of
from twolocus.engine.reports.presentation import Chart, Options, Sheet
from twolocus.engine.reports.style import COLOURS, WIDTH, Canvas, short
from twolocus.engine.scan.axes import label_bins
from twolocus.engine.scan.result import PairScanResult

LANDER = (
    "Lander ES, Botstein D (1989). Mapping Mendelian factors underlying quantitative traits using RFLP linkage maps. "
    "Genetics 121:185–199."
)
RQTL = "Broman KW, Wu H, Sen Ś, Churchill GA (2003). R/qtl: QTL mapping in experimental crosses. Bioinformatics 19:889–890."
SCORES = {
    "full": "Full",
    "full_vs_one": "Full vs one",
    "interaction": "Interaction",
    "additive": "Additive",
    "additive_vs_one": "Additive vs one",
}
HEADINGS = {f"lod_{name}": heading for name, heading in SCORES.items()}
GAP = 0.01
"""Between chromosomes, as a share of the genome."""


def sheets_of(result: PairScanResult) -> dict[str, Sheet]:
    return {
        "peaks": Sheet(
            "The best pair of each two chromosomes, with its LOD scores. The p-value is that of interaction.",
            result.peaks or [],
            f"name centimorgans_a centimorgans_b finding p_value {' '.join(HEADINGS)}",
            name="Chromosomes",
            centimorgans_a="cM A",
            centimorgans_b="cM B",
            **HEADINGS,
        ),
        "best-single-loci": Sheet(
            "The best single locus of each chromosome.",
            result.best_single_loci(),
            "chromosome name centimorgans lod p_value",
            name="Locus",
            centimorgans="cM",
            lod="LOD",
        ),
        "lod-thresholds": Sheet(
            "The LOD score that each must pass.",
            result.lod_thresholds or [],
            f"chromosomes alpha lod_one {' '.join(HEADINGS)} lod_joint",
            alpha="Family-wise error rate",
            lod_one="One locus",
            lod_joint="Joint",
            **HEADINGS,
        ),
        "single-loci": Sheet("The single-locus scan.", result.single_loci or []),
    }


def charts_of(result: PairScanResult, alpha: float) -> dict[str, Chart]:
    dashed = f" The dashed line is the genome-wide threshold at {alpha:g}." * bool(result.lod_thresholds)
    triangles = "LOD scores of two loci: for interaction above the diagonal, and for the full model below it."
    return {
        "lod-curve": Chart(
            f"The LOD score of one locus, along the genome.{dashed}", partial(_draw_curve, result, alpha)
        ),
        "heat-map": Chart(
            triangles + " Lines on the scales are thresholds." * bool(dashed),
            partial(_draw_triangles, result, alpha),
        ),
    }


def methods_of(result: PairScanResult, options: Options) -> str:
    model = "logistic" if result.trait_type == "binary" else "normal"
    grid = f" and every {options['step']:g} cM" if options.get("step") and result.single_loci else ""
    within = "patterns of genotyping" + (
        f" and levels of {options['strata']}" if options.get("strata") else ""
    )
    kept = (
        f", keeping the effects of {', '.join(result.main_effect_markers)} for interaction"
        if result.main_effect_markers
        else ""
    )
    apart = ", and apart for X" * any(each.chromosomes == "x" for each in result.lod_thresholds or ())
    resampling = resampling_of(
        options,
        f"Family-wise p-values came from permuting the trait within {within}{kept}{apart}",
        "The p-values were not adjusted for the number of pairs",
    )
    return (
        f"{status_of(options)}{result.pair_count:,} pairs of loci, at the markers{grid}, were scanned for {result.trait_name} in "
        f"{result.sample_size:,} samples, with a {model} model fitted by EM (Lander and Botstein 1989){adjustment_of(options)}. "
        f"{genotyping_of(result)}{'The LOD scores are those of R/qtl (Broman et al. 2003). ' * bool(result.peaks)}{resampling}."
    )


def _draw_curve(result: PairScanResult, alpha: float, figure: Canvas) -> None:
    figure.set_size_inches(WIDTH, 2.8)
    axes, start, ticks = figure.subplots(), 0.0, {}
    runs = [
        (name, list(run)) for name, run in groupby(result.single_loci or [], lambda each: each.chromosome)
    ]
    gap = GAP * max(sum(run[-1].centimorgans - run[0].centimorgans for _, run in runs), 100)
    thresholds = {
        each.chromosomes: each.lod_one for each in result.lod_thresholds or () if each.alpha == alpha
    }
    for index, (name, run) in enumerate(runs):
        places = np.array([each.centimorgans for each in run]) - run[0].centimorgans + start
        axes.plot(places, [each.lod for each in run], color=COLOURS[0], marker="." if len(run) == 1 else "")
        edges = start - gap / 2, places[-1] + gap / 2
        axes.axvspan(*edges, color="#f2f2f2" if index % 2 else "white", linewidth=0, zorder=0)
        if threshold := thresholds.get(
            "x" if name.upper().endswith(("X", "Z")) and "x" in thresholds else "autosomes"
        ):
            axes.hlines(threshold, *edges, color=COLOURS[1], linestyle="dashed", linewidth=0.9)
        ticks[sum(edges) / 2], start = short(name, 8), places[-1] + gap
    axes.set_xticks(list(ticks), list(ticks.values()), fontsize=7)
    axes.set(xlabel="Chromosome", ylabel="LOD", xlim=(-gap / 2, start - gap / 2), ylim=(0, None))
    axes.tick_params(axis="x", length=0)


def _draw_triangles(result: PairScanResult, alpha: float, figure: Canvas) -> None:
    layers = np.full((2, len(result.bins), len(result.bins)), np.nan)
    for cell in result.grid:
        layers[0, cell.bin_a, cell.bin_b] = cell.lod_full
        layers[1, cell.bin_b, cell.bin_a] = cell.lod_interaction if cell.bin_a != cell.bin_b else np.nan
    thresholds = [each for each in result.lod_thresholds or () if each.alpha == alpha][:1]
    figure.set_size_inches(WIDTH, 5.4)
    axes = figure.subplots()
    for layer, name, colours in zip(layers, ("full", "interaction"), ("viridis", "magma"), strict=True):
        lines = [getattr(each, f"lod_{name}") for each in thresholds]
        highest = 1.03 * max(1, np.nan_to_num(layer).max(), *lines)
        image = axes.imshow(layer, origin="lower", cmap=colours, vmin=0, vmax=highest, interpolation="none")
        scale = figure.colorbar(image, label=f"LOD, {SCORES[name].lower()}", shrink=0.7, pad=0.02)
        for line in lines:
            scale.ax.axhline(line, color=COLOURS[5], linewidth=2.5)
    label_bins(axes, result.bins)
