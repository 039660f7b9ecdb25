"""What every result has, and every way in which it shows itself."""

import hashlib
import os
from abc import abstractmethod
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self

from pydantic import ConfigDict, Field, PrivateAttr

from twolocus.engine.data.accounting import heavy_losses
from twolocus.engine.data.table import examples
from twolocus.engine.errors import InputError
from twolocus.engine.reports.phrases import counted, joined
from twolocus.engine.reports.presentation import Options, Presentation
from twolocus.engine.reports.rendering import JobDetails, as_cell, as_report, as_summary, drawn
from twolocus.engine.reports.spreadsheets import write_csv, write_workbook
from twolocus.engine.reports.style import Canvas
from twolocus.engine.schema import AnyObject, JobReference, JobRequest, ReplyModel, ResultNote
from twolocus.engine.versions import Versions, versions

if TYPE_CHECKING:
    import pandas as pd

STAMPED = ("summary", "versions", "seed", "options", "input_hash")
"""Fields that `stamp` fills in after the last stage. Every finished result has them."""


class Presenter(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def route(self) -> str: ...
    @property
    def present(self) -> Callable[[Any, Options], Presentation]: ...


def _require_stamped(schema: dict[str, Any]) -> None:
    schema["required"] += [name for name in STAMPED if name in schema["properties"]]


class Result(ReplyModel):
    model_config = ConfigDict(json_schema_extra=_require_stamped)
    analysis: ClassVar[Presenter]
    allows_for_picking: ClassVar[bool] = False

    summary: str = Field(default_factory=str)
    """The finding, in words."""
    notes: list[ResultNote]
    versions: Versions = Field(default_factory=versions)
    _request: Options = PrivateAttr(default_factory=dict)

    @abstractmethod
    def finding(self) -> str:
        """The summary. It follows from the other fields alone, so it cannot disagree with them."""

    def summarised(self) -> str:
        exclusions = getattr(self, "exclusions", ())
        return (
            heavy_losses(getattr(self, "sample_size", 0) or 0, exclusions)
            + self.finding()
            + self.allowances()
        )

    def allowances(self) -> str:
        """What the finding allows for, or fails to, as sentences to follow it."""
        picking = self.request_fields().get("picked_from")
        allowed: list[str] = getattr(self, "allowed_for", list)()
        search = picking and f"the search of {counted(picking['pair_count'], 'pair')} that picked these loci"
        allowed += [search] if search and self.allows_for_picking else []
        if (factor := self.request_fields().get("model", {}).get("origin", {}).get("factor", 1)) < 1:
            allowed += [
                f"the fit's optimism, by taking the tested effects at {factor:.0%} of their estimates"
            ]
        unallowed = (
            f" The p-values do not allow for {search}." if search and not self.allows_for_picking else ""
        )
        return f" The analysis allows for {joined(allowed)}." * bool(allowed) + unallowed

    def stamp(self, request: Any, content_hash: str | None = None) -> Self:
        self._request = request.model_dump(mode="json", exclude_none=True)
        self.summary = self.summarised()
        return self

    def request_fields(self) -> Options:
        return self._request

    def referred_to(self, reference: JobReference, pointer: str) -> "Result":
        """What a request means that names this result's job."""
        if reference.item:
            raise InputError("Only a batch has items.", f"{pointer}/item")
        return self

    def presentation(self) -> Presentation:
        return self.analysis.present(self, self.request_fields())

    @property
    def tables(self) -> dict[str, "pd.DataFrame"]:
        """Every table, by name."""
        import pandas as pd

        sheets = self.presentation().all_sheets()
        return {name: pd.DataFrame(sheet.rows(), columns=sheet.columns()) for name, sheet in sheets.items()}

    @property
    def figures(self) -> dict[str, Canvas]:
        """Every figure, by name."""
        return {name: drawn(chart) for name, chart in self.presentation().charts.items()}

    def report(self, path: str | os.PathLike[str]) -> None:
        """Save the report, as one HTML file."""
        Path(path).write_bytes(self.artifact("report.html"))

    def artifact(self, name: str, job: JobDetails | None = None) -> bytes:
        """One of the files that a job offers, such as `tables.xlsx`."""
        if pieces := self.download(name):
            return b"".join(pieces)
        presentation = self.presentation()
        if name not in (offered := presentation.artifacts()):
            raise InputError(f"The result has no such artifact, only {examples(offered, 40)}.")
        stem, _, suffix = name.rpartition(".")
        match suffix:
            case "svg" | "png":
                return drawn(presentation.charts[stem]).as_bytes(suffix)
            case "csv":
                return write_csv(presentation.all_sheets()[stem])
            case "xlsx":
                return write_workbook(presentation.all_sheets())
        return (as_summary(self) if suffix == "txt" else as_report(self, job)).encode()

    def download(self, name: str) -> Iterator[bytes] | None:
        """An artifact that the result makes itself, in pieces, since it may be large."""
        return None

    def __repr__(self) -> str:
        return as_summary(self).rstrip()

    __str__ = __repr__

    def _repr_html_(self) -> str:
        return as_cell(self)


class JobResult(Result):
    seed: int = Field(default_factory=int)
    options: AnyObject = Field(default_factory=dict)
    """The request with its defaults filled in, less its cells or samples."""
    input_hash: str = Field(default_factory=str)
    """SHA-256 of the cells, the samples or the dataset's content; for a job without data, of its options."""

    def stamp(self, request: JobRequest, content_hash: str | None = None) -> Self:
        data = request.data_fields
        self.options = request.model_dump(
            mode="json", exclude_none=True, exclude=data | {"labels", "webhook_url"}
        )
        content = request.model_dump_json(exclude_none=True, include=data or set(self.options) - {"seed"})
        self.input_hash = content_hash or hashlib.sha256(content.encode()).hexdigest()
        self.seed = request.seed
        self.summary = self.summarised()
        return self

    def request_fields(self) -> Options:
        return self.options

    def keep(self, part: Callable[[type, int], Any]) -> None:
        """For an analysis that keeps its parts. `part` reads one as a type, by its index."""
