"""What the figures have in common. Series differ in shape as well as in colour."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Canvas: TypeAlias = "Figure"
"""A figure to draw on. Only its name is needed here, since matplotlib is slow to load."""
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
"""Okabe and Ito's, which readers with any common colour blindness can tell apart."""
GREY = "#8c8c8c"
MARKERS = "osD^vPX*"
WIDTH = 7.0

SETTINGS: Any = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "lines.markersize": 4.5,
    "text.parse_math": False,
    "svg.hashsalt": "twolocus",
    "savefig.dpi": 200,
}


def series(index: int) -> Any:
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)]}


def short(label: str, most: int = 32) -> str:
    """Room for a label is limited, and control characters would break an SVG file."""
    label = "".join(character if character.isprintable() else " " for character in label)
    return label if len(label) <= most else label[: most - 1] + "…"


def with_interval(axes: "Axes", x: Any, points: Sequence[tuple[float, float, float]], **style: Any) -> Any:
    """Each point is (value, lower, upper)."""
    errors = [
        [max(value - lower, 0) for value, lower, _ in points],
        [max(upper - value, 0) for value, _, upper in points],
    ]
    return axes.errorbar(x, [point[0] for point in points], errors, elinewidth=0.8, **style)


def legend(figure: Canvas, handles: dict[str, Any], title: str | None = None) -> None:
    """Beside the plot, where it hides nothing. The space keeps a label that starts with _ from being dropped."""
    figure.legend(
        handles.values(), [f" {label}" for label in handles], loc="outside right upper", title=title
    )


MOST_LINES = 14

Points = dict[tuple[str, str], tuple[float, float, float]]


def draw_cells(points: Points, loci: list[tuple[str, list[str]]], measure: str, figure: Canvas) -> None:
    """`points` holds each cell's (mean, lower, upper), and `loci` the name and genotypes of each locus."""
    (a_name, a_order), (b_name, b_order) = loci
    columns = [a for a in a_order if any(cell[0] == a for cell in points)]
    lines = [b for b in b_order if any(cell[1] == b for cell in points)]
    axes, handles = figure.subplots(), {}
    for index, b in enumerate(lines):
        shift = 0.25 * (index - (len(lines) - 1) / 2) / len(lines)
        # NaN breaks the line at an empty cell.
        line = [points.get((a, b), (math.nan,) * 3) for a in columns]
        drawn = with_interval(axes, [x + shift for x in range(len(columns))], line, **series(index))
        if index < MOST_LINES:
            handles[short(b, 24)] = drawn
    axes.set_xticks(
        range(len(columns)), [short(a, 18) for a in columns], rotation=90 if len(columns) > 6 else 0
    )
    axes.set(xlabel=short(a_name, 60), ylabel=short(measure, 45), xlim=(-0.4, len(columns) - 0.6))
    legend(figure, handles, short(b_name, 24))
