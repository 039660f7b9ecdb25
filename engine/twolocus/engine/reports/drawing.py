"""A chart as a figure. Only what draws imports this, since matplotlib is slow to load."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib
from matplotlib.figure import Figure

from twolocus.engine.reports.presentation import Chart
from twolocus.engine.reports.style import SETTINGS, WIDTH


class Drawing(Figure):
    """A figure that a notebook shows without pyplot."""

    @classmethod
    def of(cls, chart: Chart) -> "Drawing":
        with _styled():
            chart.draw(figure := cls((WIDTH, 3.6), layout="constrained"))
        return figure

    def as_bytes(self, file_format: str) -> bytes:
        with _styled():
            metadata = {"Date": None} if file_format == "svg" else None
            self.savefig(stream := io.BytesIO(), format=file_format, metadata=metadata)
        return stream.getvalue()

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return self.as_bytes("png"), {"width": round(100 * self.get_figwidth())}


@contextmanager
def _styled() -> Iterator[None]:
    # Matplotlib's warnings quote labels, which must stay out of the log.
    with matplotlib.rc_context(SETTINGS), warnings.catch_warnings(action="ignore"):
        yield
