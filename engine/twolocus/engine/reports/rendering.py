"""A result as text, as a report, and as a notebook's cell."""

import base64
import json
import textwrap
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import jinja2

from twolocus.engine.reports.presentation import Chart, Presentation, shown
from twolocus.engine.reports.style import short

if TYPE_CHECKING:
    from twolocus.engine.reports.drawing import Drawing
    from twolocus.engine.reports.result import Result

REPORT_ROWS, FEW_ROWS = 150, 12
REPORT_REQUEST_BYTES = 50_000


@dataclass(frozen=True)
class JobDetails:
    """What a report says of the job that gave its result."""

    id: str
    finished_at: datetime
    labels: dict[str, str]
    request: bytes


def as_summary(result: "Result") -> str:
    presentation = result.presentation()
    headings, rows, more = next(iter(presentation.sheets.values())).view(FEW_ROWS)
    lines = [headings, *([short(shown(value), 40) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    table = "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines) + "\n…" * more
    finding, *remarks = (
        textwrap.fill(short(text, 5000), 100) for text in (result.summary, *_remarks(result, presentation))
    )
    return "\n\n".join([finding, table, *remarks]) + "\n"


def as_report(result: "Result", job: JobDetails | None) -> str:
    presentation = result.presentation()
    whole = job is not None and len(job.request) <= REPORT_REQUEST_BYTES
    request = json.loads(job.request) if job and whole else result.request_fields()
    left_out = ["webhook_url"] if job else ["dataset_id"]
    return (
        _templates()
        .get_template("report.html.jinja")
        .render(
            job=job,
            analysis=result.analysis,
            shown=presentation,
            result=result.to_dict(),
            figures=list(map(_image, presentation.charts.values())),
            tables=[
                (name, s.caption, *s.view(REPORT_ROWS))
                for name, s in presentation.sheets.items()
                if s.headings
            ],
            request=json.dumps(
                {name: request[name] for name in request if name not in left_out}, ensure_ascii=False
            ),
            request_is_whole=whole,
        )
    )


def as_cell(result: "Result") -> str:
    """The summary, the notes, the first table and the first figure."""
    presentation = result.presentation()
    name, sheet = next(iter(presentation.sheets.items()))
    return (
        _templates()
        .get_template("cell.html.jinja")
        .render(
            summary=result.summary,
            remarks=_remarks(result, presentation),
            figures=list(map(_image, list(presentation.charts.values())[:1])),
            table=(name, sheet.caption, *sheet.view(FEW_ROWS)),
        )
    )


def drawn(chart: Chart) -> "Drawing":
    from twolocus.engine.reports.drawing import Drawing

    return Drawing.of(chart)


def _remarks(result: "Result", presentation: Presentation) -> list[str]:
    excluded = sum(exclusion.count for exclusion in presentation.exclusions or ())
    return [f"Excluded samples: {excluded:,}."] * bool(excluded) + [note.message for note in result.notes]


def _image(chart: Chart) -> tuple[str, str]:
    """As an image, so that nothing inside a figure can act on the page."""
    return chart.caption, base64.b64encode(drawn(chart).as_bytes("svg")).decode()


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    environment.filters["shown"] = shown
    return environment
