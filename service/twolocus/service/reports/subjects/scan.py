"""A pair scan, shown."""

from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from twolocus.service.reports.phrases import resampling_of
from twolocus.service.reports.presentation import (
    Chart,
    Options,
    Presentation,
    Sheet,
    flat,
    rows_of,
)
from twolocus.service.reports.style import COLOURS, WIDTH, short
from twolocus.workers.analyses.scan.result import PairScanResult

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_TICKS = 30
TESTED = {
    "interaction": "the saturated model with both loci as factors",
    "additive_by_additive": "both loci as factors, with and without the product of their allele counts",
    "overall": "the saturated model with one that has no genetic effect",
}


def present(result: PairScanResult, options: Options) -> Presentation:
    pairs = {"a": "Marker A", "b": "Marker B", "statistic": "Statistic", "df": "d.f."}
    pairs |= {
        "p_value_asymptotic": "Asymptotic p",
        "p_value_adjusted": "Adjusted p",
        "sample_size": "Samples",
    }
    pairs |= {"smallest_cell": "Smallest cell", "association_correlation": "Correlation of the loci"}
    sheets = {
        "pairs": Sheet(
            "The best pairs.",
            lambda: (
                {name: value for name, value in flat(pair).items() if name != "follow_up"}
                for pair in result.pairs
            ),
            pairs,
        ),
        "thresholds": Sheet(
            "The asymptotic p-value that a pair must be below.",
            rows_of(result.thresholds),
            {"alpha": "Family-wise error rate", "p_value_asymptotic": "Threshold"},
        ),
        "skipped-markers": Sheet("Columns that were not scanned.", rows_of(result.skipped_markers)),
        "bins": Sheet("The runs of markers that make up the grid.", rows_of(result.bins)),
        "grid": Sheet("The smallest p-value between each two bins.", rows_of(result.grid)),
    }
    sheets = {name: sheet for name, sheet in sheets.items() if name == "pairs" or any(sheet.rows())}
    caption = "The smallest unadjusted p-value among the pairs of each two bins of markers, in the order of the dataset; white where none could be tested."
    caption += f" The line on the scale is the family-wise threshold at {options['alpha']:g}." * bool(
        result.thresholds
    )
    return Presentation(
        f"Pair scan of {result.trait_name}",
        result.summary,
        {"heat-map": Chart(caption, partial(_draw_heat_map, result, options["alpha"]))}
        if result.grid
        else {},
        sheets,
        _methods(result, options),
        [],
        result.notes,
        result.exclusions,
    )


def _methods(result: PairScanResult, options: Options) -> str:
    test = "a logistic likelihood-ratio test" if result.trait_type == "binary" else "an F test"
    adjusted = f", adjusted for {', '.join(options['covariates'])}" if options.get("covariates") else ""
    kept = (
        f" that kept the main effects of {', '.join(result.main_effect_markers)}"
        if result.main_effect_markers
        else ""
    )
    within = f", within levels of {options['strata']}" if options.get("strata") else ""
    resampling = resampling_of(
        options,
        f"Family-wise p-values came from the smallest p-value in scans of resampled traits{kept}{within}",
        "The p-values were not adjusted for the number of pairs",
    )
    return (
        f"{result.pair_count:,} pairs of {result.marker_count:,} markers were scanned for {result.trait_name} in "
        f"{result.sample_size:,} samples, by {test} comparing {TESTED[result.test]}{adjusted}. Missing calls "
        f"were dropped pair by pair, and degrees of freedom came from the occupied cells. {resampling}."
    )


def _draw_heat_map(result: PairScanResult, alpha: float, figure: "Figure") -> None:
    scores = np.full((len(result.bins), len(result.bins)), np.nan)
    for cell in result.grid:
        scores[cell.bin_a, cell.bin_b] = scores[cell.bin_b, cell.bin_a] = -cell.log10_p_value
    thresholds = [-threshold.log10_p_value for threshold in result.thresholds if threshold.alpha == alpha]
    figure.set_size_inches(WIDTH, 5.8)
    axes = figure.subplots()
    highest = 1.03 * max(1, np.nanmax(scores), *thresholds)
    image = axes.imshow(scores, origin="lower", cmap="cividis", vmin=0, vmax=highest, interpolation="none")
    scale = figure.colorbar(image, label="−log₁₀ p", shrink=0.7)
    for threshold in thresholds:
        scale.ax.axhline(threshold, color=COLOURS[1], linewidth=2.5)

    runs = [
        (name, [each.index for each in run])
        for name, run in groupby(result.bins, lambda each: each.first_chromosome)
    ]
    if by_chromosome := 1 < len(runs) <= 2 * MOST_TICKS:
        ticks = {sum(places) / len(places): name or "" for name, places in runs}
        for _, places in runs[1:]:
            for line in (axes.axhline, axes.axvline):
                line(places[0] - 0.5, color="white", linewidth=0.3)
    else:
        ticks = {each.index: each.first_marker for each in result.bins[:: -(-len(result.bins) // MOST_TICKS)]}
    labels = [short(label, 16) for label in ticks.values()]
    axes.set_xticks(list(ticks), labels, fontsize=7, rotation=90)
    axes.set_yticks(list(ticks), labels, fontsize=7)
    axes.set_xlabel("Chromosome" if by_chromosome else "Marker")
