"""The axes of a heat map of pairs."""

from itertools import groupby
from typing import TYPE_CHECKING

from twolocus.engine.reports.style import short
from twolocus.engine.scan.result import MarkerBin

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_TICKS = 30


def label_bins(axes: "Axes", bins: list[MarkerBin]) -> None:
    runs = [
        (name, [each.index for each in run])
        for name, run in groupby(bins, lambda each: each.first_chromosome)
    ]
    if by_chromosome := 1 < len(runs) <= 2 * MOST_TICKS:
        ticks = {sum(places) / len(places): name or "" for name, places in runs}
        for _, places in runs[1:]:
            for line in (axes.axhline, axes.axvline):
                line(places[0] - 0.5, color="white", linewidth=0.3)
    else:
        ticks = {each.index: each.first_marker for each in bins[:: -(-len(bins) // MOST_TICKS)]}
    labels = [short(label, 16) for label in ticks.values()]
    axes.set_xticks(list(ticks), labels, fontsize=7, rotation=90)
    axes.set_yticks(list(ticks), labels, fontsize=7)
    axes.set_xlabel("Chromosome" if by_chromosome else "Marker")
