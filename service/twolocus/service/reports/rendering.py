"""Making an artifact's bytes. This runs in a process of its own, which alone pays for importing matplotlib."""

import base64
import io
import json
import textwrap
import warnings
from itertools import islice
from pathlib import Path
from typing import Any

import jinja2

from twolocus.service.reports import spreadsheets
from twolocus.service.reports.artifacts import present
from twolocus.service.reports.presentation import Chart, Presentation, Sheet, shown
from twolocus.service.reports.style import SETTINGS, WIDTH, short
from twolocus.workers.analyses.registry import ANALYSES
from twolocus.workers.store.jobs import JobSummary

REPORT_ROWS, TERMINAL_ROWS = 150, 12
REPORT_REQUEST_BYTES = 50_000


def render(job: JobSummary, result: bytes, request: bytes, name: str) -> bytes:
    presentation = present(job.kind, result)
    stem, _, suffix = name.rpartition(".")
    match suffix:
        case "svg" | "png":
            return _draw(presentation.charts[stem], suffix)
        case "csv":
            return spreadsheets.write_csv(presentation.all_sheets()[stem])
        case "xlsx":
            return spreadsheets.write_workbook(presentation.all_sheets())
        case "txt":
            return _summary(presentation).encode()
    return _report(job, presentation, json.loads(result), request).encode()


def _draw(chart: Chart, file_format: str) -> bytes:
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context(SETTINGS), warnings.catch_warnings():
        # Its warnings quote labels, which must stay out of the log.
        warnings.simplefilter("ignore")
        figure = Figure((WIDTH, 3.6), layout="constrained")
        chart.draw(figure)
        figure.savefig(
            stream := io.BytesIO(),
            format=file_format,
            metadata={"Date": None} if file_format == "svg" else None,
        )
    return stream.getvalue()


def _view(sheet: Sheet, most: int) -> tuple[list[str], list[list[object]], bool]:
    """The headings and rows to show, less empty columns, and whether there are more rows."""
    rows = list(islice(sheet.rows(), most + 1))
    columns = [name for name in sheet.headings if any(row.get(name) is not None for row in rows)]
    return (
        [sheet.headings[name] for name in columns],
        [list(map(row.get, columns)) for row in rows[:most]],
        len(rows) > most,
    )


def _summary(presentation: Presentation) -> str:
    headings, rows, more = _view(next(iter(presentation.sheets.values())), TERMINAL_ROWS)
    lines = [headings, *([short(shown(value), 40) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    table = "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines) + "\n…" * more
    excluded = sum(exclusion.count for exclusion in presentation.exclusions or ())
    remarks = [f"Excluded samples: {excluded:,}."] * bool(excluded) + [
        note.message for note in presentation.notes
    ]
    finding, *remarks = (textwrap.fill(short(text, 5000), 100) for text in (presentation.finding, *remarks))
    return "\n\n".join([finding, table, *remarks]) + "\n"


def _report(job: JobSummary, presentation: Presentation, result: dict[str, Any], request: bytes) -> str:
    whole = len(request) <= REPORT_REQUEST_BYTES
    reproducing = json.loads(request) if whole else result["options"]
    reproducing.pop("webhook_url", None)
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["shown"] = shown
    return environment.from_string(
        Path(__file__).with_name("report.html.jinja").read_text(encoding="utf-8")
    ).render(
        job=job,
        route=ANALYSES[job.kind].route,
        shown=presentation,
        result=result,
        # As images, so that nothing inside a figure can act on the page.
        figures=[
            (c.caption, base64.b64encode(_draw(c, "svg")).decode()) for c in presentation.charts.values()
        ],
        tables=[
            (name, s.caption, *_view(s, REPORT_ROWS)) for name, s in presentation.sheets.items() if s.headings
        ],
        request=json.dumps(reproducing, ensure_ascii=False),
        request_is_whole=whole,
    )
