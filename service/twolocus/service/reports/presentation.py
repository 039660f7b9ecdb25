"""What there is to show of one result. Nothing is drawn or tabulated until it is asked for."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from twolocus.workers.observations.accounting import Exclusion
from twolocus.workers.schema import ResultNote

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Row = dict[str, Any]
Options = dict[str, Any]


@dataclass(frozen=True)
class Chart:
    caption: str
    draw: Callable[["Figure"], None]


@dataclass(frozen=True)
class Sheet:
    caption: str
    rows: Callable[[], Iterable[Row]]
    headings: dict[str, str] = field(default_factory=dict)
    """The columns that the report shows, with their headings. Without any, the table is for download only."""


@dataclass(frozen=True)
class Presentation:
    title: str
    finding: str
    charts: dict[str, Chart]
    sheets: dict[str, Sheet]
    """The first is the one that the command line prints."""
    methods: str
    references: list[str]
    notes: Sequence[ResultNote] = ()
    exclusions: Sequence[Exclusion] | None = None
    """None where there are no observed samples."""

    def all_sheets(self) -> dict[str, Sheet]:
        if not self.exclusions:
            return self.sheets
        return self.sheets | {
            "excluded-samples": Sheet("Excluded samples", lambda: _excluded(self.exclusions or ()))
        }


def _excluded(exclusions: Sequence[Exclusion]) -> Iterator[Row]:
    return (
        {"sample": sample, "reason": e.reason, "column": e.column} for e in exclusions for sample in e.samples
    )


def flat(model: BaseModel, prefix: str = "") -> Row:
    """One row: nested objects become prefixed columns, lists of text are joined, and other lists are left out."""
    row: Row = {}
    for name, value in model:
        if isinstance(value, BaseModel):
            row |= flat(value, f"{prefix}{name}_")
        elif not isinstance(value, list):
            row[prefix + name] = value
        elif value and isinstance(value[0], str):
            row[prefix + name] = "; ".join(value)
    return row


def rows_of(models: Iterable[BaseModel]) -> Callable[[], Iterable[Row]]:
    return lambda: map(flat, models)


def shown(value: object) -> str:
    """A value as a reader wants it."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.4g}"
    return f"{value:,}" if isinstance(value, int) else str(value)
