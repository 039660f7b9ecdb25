"""A pair scan, shown."""

from twolocus.service.reports.presentation import Options, Presentation, Sheet, flat, resampling_of, rows_of
from twolocus.workers.analyses.scan.result import PairScanResult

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
    return Presentation(
        "Pair scan",
        result.summary,
        {},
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
