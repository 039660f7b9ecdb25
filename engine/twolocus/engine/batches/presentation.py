"""A batch, shown."""

from functools import partial

import numpy as np
from scipy import special

from twolocus.engine.batches.result import BatchResult
from twolocus.engine.reports.presentation import Chart, Options, Presentation, Sheet
from twolocus.engine.reports.style import COLOURS, GREY, WIDTH, Canvas

ANALYSES = {
    "interaction_test": "interaction tests",
    "genotype_clustering": "genotype clusterings",
    "pair_scan": "pair scans",
}
BENJAMINI = (
    "Benjamini Y, Hochberg Y (1995). Controlling the false discovery rate: a practical and powerful approach to "
    "multiple testing. Journal of the Royal Statistical Society B 57:289–300."
)
HOLM = "Holm S (1979). A simple sequentially rejective multiple test procedure. Scandinavian Journal of Statistics 6:65–70."


def present(result: BatchResult, options: Options) -> Presentation:
    sheet = Sheet(
        "The items, by rising p-value.",
        result.ranked(),
        "number trait a b sample_size p_value p_value_false_discovery p_value_family_wise verdict cluster_count refusal",
        number="Item",
        p_value_false_discovery="FDR p",
        p_value_family_wise="Family-wise p",
    )
    caption = "The items' p-values against those expected by chance, with a pointwise 95% band. Diamonds are discoveries."
    charts = (
        {"p-values": Chart(caption, partial(_draw_p_values, result, options["alpha"]))}
        if result.tested_count
        else {}
    )
    methods = (
        f"We ran {len(result.items):,} {ANALYSES[options['analysis']]}, and adjusted the {result.tested_count:,} p-values for "
        "the false discovery rate (Benjamini and Hochberg 1995) and the family-wise error rate (Holm 1979)."
    )
    return Presentation(
        f"A batch of {ANALYSES[options['analysis']]}", charts, {"items": sheet}, methods, [BENJAMINI, HOLM]
    )


def _draw_p_values(result: BatchResult, alpha: float, figure: Canvas) -> None:
    rows = result.ranked()[: (count := result.tested_count)]
    ranks = np.arange(1, count + 1)
    lower, expected, upper = (
        -np.log10(special.betaincinv(ranks, count + 1 - ranks, share)) for share in (0.975, 0.5, 0.025)
    )
    observed = -np.log10([max(row.p_value or 0, 1e-300) for row in rows])
    found = np.array([(row.p_value_false_discovery or 0) <= alpha for row in rows])
    figure.set_size_inches(WIDTH, 4)
    axes = figure.subplots()
    axes.fill_between(expected, lower, upper, color=GREY, alpha=0.2, linewidth=0)
    axes.plot(expected, expected, color=GREY)
    axes.plot(expected[~found], observed[~found], "o", color=COLOURS[0])
    axes.plot(expected[found], observed[found], "D", color=COLOURS[1])
    axes.set(xlabel="Expected −log₁₀ p", ylabel="Observed −log₁₀ p")
