"""A pair scan, shown."""

from functools import partial

import numpy as np

from twolocus.engine.reports.phrases import adjustment_of, joined, resampling_of, status_of
from twolocus.engine.reports.presentation import Chart, Options, Presentation, Sheet, flat
from twolocus.engine.reports.style import COLOURS, WIDTH, Canvas
from twolocus.engine.scan.axes import label_bins
from twolocus.engine.scan.mapping import presentation as mapping
from twolocus.engine.scan.result import PairScanResult

PLACES = {"chromosome": "Chr.", "position": "Position", "centimorgans": "cM", "start": "From", "end": "To"}
RESAMPLED = {
    "full": "the smallest p-value in scans",
    "tail": "an exponential tail, fitted to the smallest p-values in tiles of the pairs in scans",
}
FILTERED = {
    "min_call_rate": "a call rate under {:g}",
    "min_allele_frequency": "a minor allele frequency under {:g}",
    "min_hardy_weinberg_p": "an exact Hardy-Weinberg p-value under {:g}",
    "max_r2": "an r² over {:g} with an earlier marker",
}
TESTED = {
    "interaction": "the saturated model with both loci as factors",
    "additive_by_additive": "both loci as factors, with and without the product of their allele counts",
    "overall": "the saturated model with one that has no genetic effect",
}


def present(result: PairScanResult, options: Options) -> Presentation:
    sheets = {
        "peaks": Sheet(
            "The pairs that repeat one signal through linkage, under the best of them.",
            []
            if result.single_loci
            or len(result.peaks or []) == len(result.pairs) == len({p.peak for p in result.pairs})
            else result.peaks or [],
            "a b within p_value pair_count verdict chromosome_a position_a start_a end_a chromosome_b position_b start_b end_b",
            a="Marker A",
            b="Marker B",
            pair_count="Pairs",
            **{
                f"{field}_{role}": f"{word} {role.upper()}" for field, word in PLACES.items() for role in "ab"
            },
        ),
        "pairs": Sheet(
            "The best pairs.",
            lambda: (
                flat(pair) | {"finding": pair.verdict and pair.verdict.replace("_", " ")}
                for pair in result.pairs
            ),
            "a b within p_value_adjusted p_value_unadjusted finding statistic df p_value_asymptotic sample_size smallest_cell "
            "association_correlation chromosome_a position_a centimorgans_a chromosome_b position_b centimorgans_b",
            a="Marker A",
            b="Marker B",
            p_value_unadjusted="Unadjusted p",
            p_value_asymptotic="Plain p",
            p_value_adjusted="Adjusted p",
            **{
                f"{field}_{role}": f"{word} {role.upper()}" for field, word in PLACES.items() for role in "ab"
            },
            association_correlation="Correlation of the loci",
        ),
        "thresholds": Sheet(
            "The unadjusted p-value that a pair must be below.",
            result.thresholds,
            "alpha p_value_asymptotic",
            alpha="Family-wise error rate",
            p_value_asymptotic="Threshold",
        ),
        "skipped-counts": Sheet("How many columns were not scanned, and why.", result.skipped_counts or []),
        "skipped-markers": Sheet("Columns that were not scanned.", result.skipped_markers),
        "bins": Sheet("The runs of markers that make up the grid.", result.bins),
        "grid": Sheet("The smallest p-value between each two bins.", result.grid),
    }
    sheets = {name: sheet for name, sheet in sheets.items() if name == "pairs" or any(sheet.rows())}
    caption = "The smallest unadjusted p-value among the pairs of each two bins of markers, in the order of the dataset; white where none could be tested."
    if result.thresholds:
        caption += f" The line on the scale is the family-wise threshold at {options['alpha']:g}."
    heat_map = Chart(caption, partial(_draw_heat_map, result, options["alpha"]))
    title, charts = f"Pair scan of {result.trait_name}", {"heat-map": heat_map} if result.grid else {}
    if result.single_loci:
        charts = mapping.charts_of(result, options["alpha"])
        sheets = {
            name: sheet for name, sheet in mapping.sheets_of(result).items() if any(sheet.rows())
        } | sheets
    if result.single_loci or (result.genotyping and result.genotyping.untyped_count):
        cited = [mapping.LANDER, *[mapping.RQTL] * bool(result.single_loci)]
        return Presentation(
            title, charts, sheets, mapping.methods_of(result, options), cited, result.exclusions
        )
    return Presentation(title, charts, sheets, _methods(result, options), [], result.exclusions)


def _methods(result: PairScanResult, options: Options) -> str:
    test = "a logistic likelihood-ratio test" if result.trait_type == "binary" else "an F test"
    kept = (
        f" that kept the main effects of {', '.join(result.main_effect_markers)}"
        if result.main_effect_markers
        else ""
    )
    within = f", within levels of {options['strata']}" if options.get("strata") else ""
    resampling = resampling_of(
        options,
        f"Family-wise p-values came from {RESAMPLED[result.resampling or 'full']} of resampled traits{kept}{within}",
        "The p-values were not adjusted for the number of pairs",
    )
    allowed = result.allowed_for()
    for markers, what in (
        (result.modified_markers, "effects of {} that change with the covariates"),
        (result.variance_markers, "variances that differ by {}"),
    ):
        allowed += [what.format(joined(markers))] if markers else []
    allowed += ["one untyped variant between near or associated markers"] * (result.test != "overall")
    resampling = f"The p-values allowed for {joined(allowed)}. " * bool(allowed) + resampling
    filters = [words.format(options[name]) for name, words in FILTERED.items() if options.get(name)]
    removed = f"Markers with {' or '.join(filters)} were removed. " * bool(filters)
    return (
        f"{status_of(options)}{removed}{result.pair_count:,} pairs of {result.marker_count:,} markers were scanned for {result.trait_name} in "
        f"{result.sample_size:,} samples, by {test} comparing {TESTED[result.test]}{adjustment_of(options)}. Missing calls "
        f"were dropped pair by pair, and degrees of freedom came from the occupied cells. {resampling}."
    )


def _draw_heat_map(result: PairScanResult, alpha: float, figure: Canvas) -> None:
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
    label_bins(axes, result.bins)
