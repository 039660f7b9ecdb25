"""What there is to show of one result. Nothing is drawn or tabulated until it is asked for."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from pydantic import BaseModel

from twolocus.engine.data.accounting import Exclusion
from twolocus.engine.reports.style import Canvas

Row = dict[str, Any]
Options = dict[str, Any]
"""A request's fields, as its result echoes them."""


HEADINGS = {"df": "d.f.", "p_value": "p", "sd": "SD", "standard_error": "SE", "untested_count": "Untested"}
HEADINGS |= {"sample_size": "Samples", "total": "Samples"}


@dataclass(frozen=True)
class Chart:
    caption: str
    draw: Callable[[Canvas], None]


class Sheet:
    def __init__(
        self,
        caption: str,
        rows: Iterable[BaseModel] | Callable[[], Iterable[Row]],
        shown: str = "",
        **headings: str,
    ) -> None:
        """`shown` names the columns that a report shows; without any, the table is for download only.

        `headings` are for those whose usual heading will not do.
        """
        self.caption, self.rows = caption, rows if callable(rows) else lambda: map(flat, rows)
        self.headings = {name: headings.get(name, _heading(name)) for name in shown.split()}

    def columns(self) -> list[str]:
        """Those that hold anything."""
        in_use: dict[str, bool] = {}
        for row in self.rows():
            for name, value in row.items():
                in_use[name] = in_use.get(name) or value is not None
        return [name for name, used in in_use.items() if used]

    def view(self, most: int) -> tuple[list[str], list[list[object]], bool]:
        """The headings and rows to show, less empty columns, and whether there are more rows."""
        rows = list(islice(self.rows(), most + 1))
        columns = [name for name in self.headings if any(row.get(name) is not None for row in rows)]
        shown_rows = [list(map(row.get, columns)) for row in rows[:most]]
        return [self.headings[name] for name in columns], shown_rows, len(rows) > most


@dataclass(frozen=True)
class Presentation:
    title: str
    charts: dict[str, Chart]
    sheets: dict[str, Sheet]
    """The first is the one that the command line prints."""
    methods: str
    references: list[str]
    exclusions: Sequence[Exclusion] | None = None
    """None where there are no observed samples."""
    downloads: Sequence[str] = ()
    """Further artifacts, which the result makes itself."""

    def all_sheets(self) -> dict[str, Sheet]:
        def excluded() -> Iterator[Row]:
            for each in self.exclusions or ():
                yield from (
                    {"sample": name, "reason": each.reason, "column": each.column} for name in each.samples
                )

        return self.sheets | (
            {"excluded-samples": Sheet("Excluded samples", excluded)} if self.exclusions else {}
        )

    def artifacts(self) -> list[str]:
        tables = [f"{name}.csv" for name in self.all_sheets()]
        figures = [f"{name}.{suffix}" for name in self.charts for suffix in ("svg", "png")]
        return ["report.html", "summary.txt", "tables.xlsx", *tables, *figures, *self.downloads]


def _heading(column: str) -> str:
    return HEADINGS.get(column) or re.sub(r".*_(?=lower|upper)", "", column).replace("_", " ").capitalize()


def flat(model: BaseModel, prefix: str = "") -> Row:
    """One row: nested objects become prefixed columns, lists of text are joined, and the rest is left out."""
    row: Row = {}
    for name, value in model:
        if isinstance(value, BaseModel):
            row |= flat(value, f"{prefix}{name}_")
        elif not isinstance(value, list | dict):
            row[prefix + name] = value
        elif isinstance(value, list) and value and isinstance(value[0], str):
            row[prefix + name] = "; ".join(value)
    return row


def shown(value: object) -> str:
    """A value as a reader wants it."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.4g}"
    return f"{value:,}" if isinstance(value, int) else str(value)
