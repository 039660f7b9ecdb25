"""What an analysis says about itself. Its Python function, its routes and its jobs all follow from that."""

import inspect
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from inspect import Parameter
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from twolocus.engine.data.dataset import Columns, Dataset
from twolocus.engine.data.formats.local import read
from twolocus.engine.data.loading import LOCUS_ROLES
from twolocus.engine.errors import InputError, validated
from twolocus.engine.reports.presentation import Options, Presentation
from twolocus.engine.reports.result import Result
from twolocus.engine.running import one_blas_thread, run_stages
from twolocus.engine.schema import JobReference, JobRequest, RequestModel
from twolocus.engine.stages import Stage

if TYPE_CHECKING:
    import pandas as pd

OWN_KEYWORDS = {
    "cores": "How many cores to use; by default all. It changes no result.",
    "progress": "Whether a long call shows a progress bar; by default it does in a terminal or a notebook.",
}
Request = TypeVar("Request", bound=RequestModel)
Answer = TypeVar("Answer", bound=Result)


@dataclass(frozen=True, repr=False)
class Analysis(Generic[Request, Answer]):
    name: str
    """That of its Python function."""
    kind: str
    """That of its jobs or, if it answers at once, of its operation."""
    route: str
    description: str
    request_type: type[Request]
    result_type: type[Answer]
    prepare: Callable[[Request, Columns | None], Stage | Answer]
    """Loads the data and refuses whatever can be refused. That of a job gives a stage, and calls kernels only if deferred."""
    present: Callable[[Answer, Options], Presentation]
    examples: dict[str, dict[str, Any]]
    """Requests by title, for the API's docs."""
    warm_up: Callable[[], object] = object
    """Calls every kernel of its own, in well under a second once they are compiled."""
    deferred_bytes: Callable[[Request, Columns | None], int] = lambda *_: 0
    """Refuses what is quick to refuse. If a job should leave `prepare` to a worker, gives the size of its stage."""
    keeps_parts: bool = False
    """Whether the parts stay with the result, because they are what was asked for."""

    def __post_init__(self) -> None:
        self.result_type.analysis = self
        vars(self).update(__name__=self.name, __doc__=self._manual(), __signature__=self._signature())

    @property
    def is_job(self) -> bool:
        return issubclass(self.request_type, JobRequest)

    def __call__(
        self,
        data: "Dataset | pd.DataFrame | str | os.PathLike[str] | None" = None,
        *,
        cores: int | None = None,
        progress: bool | None = None,
        **fields: Any,
    ) -> Answer:
        dataset = data if data is None or isinstance(data, Dataset) else read(data)
        results = dict[str, Result]()
        request = validated(self.request_type, self._as_request(fields, dataset, results)).resolved(
            partial(_find, results)
        )
        with one_blas_thread():
            outcome, parts = run_stages(self.prepare(request, dataset), self.name, cores, progress)
        if self.keeps_parts:
            outcome.keep(partial(_part, parts))
        return cast(Answer, outcome.stamp(request, dataset and dataset.content_hash))

    def restore(self, stored: bytes) -> Answer:
        """A result from its JSON. In a store of format 1, some have no summary."""
        result = self.result_type.model_validate_json(stored)
        result.summary = result.summary or result.summarised()
        return result

    def _as_request(
        self, fields: dict[str, Any], dataset: Dataset | None, results: dict[str, Result]
    ) -> dict[str, Any]:
        known = self.request_type.model_fields
        if dataset and "dataset_id" not in known:
            raise InputError(f"{self.name} takes a model, and no data.")
        if not dataset and (
            fields.get("dataset_id") or ("dataset_id" in known and known["dataset_id"].is_required())
        ):
            raise InputError(
                "Give the dataset or the DataFrame itself, as the first argument.", "/dataset_id"
            )
        if fields.get("webhook_url"):
            raise InputError("Only the service sends webhooks.", "/webhook_url")
        body = {name: plain(value, results) for name, value in fields.items()}
        named = {
            name: {"column": body[name]}
            for name in (*LOCUS_ROLES, "trait", "exposure")
            if isinstance(body.get(name), str)
        }
        return body | named | ({"dataset_id": dataset.id} if dataset else {})

    def _fields(self) -> dict[str, FieldInfo]:
        of_service = ("dataset_id", "webhook_url", "labels")
        return {
            name: field for name, field in self.request_type.model_fields.items() if name not in of_service
        }

    def _signature(self) -> inspect.Signature:
        defaults = {
            name: Parameter.empty if f.is_required() else None if f.default_factory else f.default
            for name, f in self._fields().items()
        }
        defaults |= {"cores": None, "progress": None}
        keywords = [
            Parameter(name, Parameter.KEYWORD_ONLY, default=default) for name, default in defaults.items()
        ]
        data = [Parameter("data", Parameter.POSITIONAL_OR_KEYWORD, default=None)]
        return inspect.Signature(data * ("dataset_id" in self.request_type.model_fields) + keywords)

    def _manual(self) -> str:
        described = {
            name: field.description for name, field in self._fields().items() if field.description
        } | OWN_KEYWORDS
        lines = "\n".join(f"{name}: {meaning}" for name, meaning in described.items())
        return f"{self.description}\n\nThe fields are those of POST /v1/{self.route}. A string for a locus or a trait names its column.\n\n{lines}"

    def __repr__(self) -> str:
        return f"twolocus.{self.name}"


def _part(parts: list[Any], _: type, index: int) -> Any:
    return parts[index]


def _find(results: dict[str, Result], reference: JobReference, pointer: str) -> Result:
    if reference.job_id not in results:
        raise InputError("Only the service knows jobs. Give the result itself.", f"{pointer}/job_id")
    return results[reference.job_id].referred_to(reference, pointer)


def plain(value: Any, results: dict[str, Result] | None = None) -> Any:
    """What a notebook holds, as the JSON of a request: arrays become lists, and a DataFrame's rows objects.

    A result stands for its job, alone or as an object's `result`, and is added to `results`.
    """
    if isinstance(value, Result) and results is not None:
        results[job_id := f"result {len(results) + 1}"] = value
        return {"job_id": job_id}
    if isinstance(value, BaseModel):
        return value.model_dump(exclude_none=True)
    if isinstance(value, Mapping):
        fields = {name: plain(inner, results) for name, inner in value.items()}
        return fields.pop("result") | fields if isinstance(value.get("result"), Result) else fields
    if isinstance(value, list | tuple | range):
        return [plain(inner, results) for inner in value]
    if hasattr(value, "itertuples"):
        return plain(value.astype(object).where(value.notna(), None).to_dict("records"), results)
    return value.tolist() if hasattr(value, "tolist") else value
