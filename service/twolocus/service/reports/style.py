"""What the figures have in common. Series differ in shape as well as in colour."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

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


def legend(figure: "Figure", handles: dict[str, Any], title: str | None = None) -> None:
    """Beside the plot, where it hides nothing. The space keeps a label that starts with _ from being dropped."""
    figure.legend(
        handles.values(), [f" {label}" for label in handles], loc="outside right upper", title=title
    )
