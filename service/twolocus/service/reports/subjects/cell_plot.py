"""The interaction plot: each cell's mean, with a line for each genotype of locus B."""

from typing import TYPE_CHECKING

from twolocus.service.reports.style import legend, series, short, with_interval

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_LINES = 14

Points = dict[tuple[str, str], tuple[float, float, float]]


def draw_cells(points: Points, loci: list[tuple[str, list[str]]], measure: str, figure: "Figure") -> None:
    """`points` holds each cell's (mean, lower, upper), and `loci` the name and genotypes of each locus."""
    (a_name, a_order), (b_name, b_order) = loci
    columns = [a for a in a_order if any(cell[0] == a for cell in points)]
    lines = [b for b in b_order if any(cell[1] == b for cell in points)]
    axes, handles = figure.subplots(), {}
    for index, b in enumerate(lines):
        places = [x for x, a in enumerate(columns) if (a, b) in points]
        shift = 0.25 * (index - (len(lines) - 1) / 2) / len(lines)
        drawn = with_interval(
            axes, [x + shift for x in places], [points[columns[x], b] for x in places], **series(index)
        )
        if index < MOST_LINES:
            handles[short(b, 24)] = drawn
    axes.set_xticks(
        range(len(columns)), [short(a, 18) for a in columns], rotation=90 if len(columns) > 6 else 0
    )
    axes.set(xlabel=short(a_name, 60), ylabel=short(measure, 45), xlim=(-0.4, len(columns) - 0.6))
    legend(figure, handles, short(b_name, 24))
