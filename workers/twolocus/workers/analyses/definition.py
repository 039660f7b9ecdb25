"""What an analysis must say about itself. The queue and the routes follow from that."""

import hashlib
import secrets
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeVar

from pydantic import Field, StringConstraints

from twolocus.engine.resampling import fewest_replicates
from twolocus.workers.errors import InputError
from twolocus.workers.packing import pack, unpack
from twolocus.workers.schema import AnyObject, Label, ReplyModel, RequestModel
from twolocus.workers.tables.dataset import Dataset
from twolocus.workers.versions import Versions, versions

LARGEST_SEED = 2**31 - 1
"""Larger ones overflow in Java and C#."""

LabelName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_.-]{1,64}$")]


class JobRequest(RequestModel):
    seed: int = Field(default_factory=lambda: secrets.randbelow(LARGEST_SEED + 1), ge=0, le=LARGEST_SEED)
    """The same seed gives the same result. Without one, a seed is drawn and reported."""
    labels: dict[LabelName, Label] = Field(default_factory=dict, max_length=20)
    """Your own labels, such as a study id, to find the job by."""
    webhook_url: str | None = Field(None, max_length=2000)
    """Where to post a signed notice when the job ends. It must be on the operator's allow-list."""

    def dataset_used(self) -> str | None:
        return None


class Provenance(ReplyModel):
    """What it takes to reproduce a result. The runner adds this to every one."""

    seed: int
    options: AnyObject
    """The request with its defaults filled in, less its cells or samples."""
    input_hash: str
    """SHA-256 of the cells, the samples or the dataset's content; for a job without data, of its options."""
    versions: Versions

    @classmethod
    def of(cls, request: JobRequest, dataset: Dataset | None) -> "Provenance":
        data = {"cells", "samples"} & request.model_fields_set
        options = request.model_dump(mode="json", exclude_none=True, exclude=data | {"labels", "webhook_url"})
        content = request.model_dump_json(exclude_none=True, include=data or set(options) - {"seed"})
        input_hash = dataset.content_hash if dataset else hashlib.sha256(content.encode()).hexdigest()
        return cls(seed=request.seed, options=options, input_hash=input_hash, versions=versions())


Request = TypeVar("Request", bound=JobRequest)
Plan = TypeVar("Plan")
Part = TypeVar("Part")
Result = TypeVar("Result", bound=ReplyModel)


@dataclass(frozen=True)
class Stage(Generic[Plan]):
    """Chunks that can run side by side, each of about 0.3 to 3 seconds. With none, `combine` runs at once."""

    plan: Plan
    chunk_count: int


@dataclass(frozen=True)
class Analysis(Generic[Request, Plan, Part, Result]):
    """Plans and parts are stored between steps, so they are dataclasses of plain values, arrays and models."""

    kind: str
    route: str
    description: str
    request_type: type[Request]
    plan_type: type[Plan]
    part_type: type[Part]
    result_type: type[Result]
    prepare: Callable[[Request, Dataset | None], Stage[Plan]]
    """Runs before the job is accepted, and refuses whatever can be refused. It calls no kernel."""
    run_chunk: Callable[[Plan, int], Part]
    combine: Callable[[Plan, Iterator[Part]], Result | Stage[Plan]]
    examples: dict[str, dict[str, Any]]
    """Requests by title, for the API's docs."""
    warm_up: Callable[[], object] = lambda: None
    """Calls every kernel of its own, in well under a second once they are compiled."""
    keeps_parts: bool = False
    """Whether the parts stay with the finished job, because they are what was asked for."""

    def run_here(self, body: dict[str, Any], dataset: Dataset | None = None) -> Result:
        """A whole job in this process, through the same packing as on the workers."""
        outcome: Result | Stage[Plan] = self.prepare(self.request_type.model_validate(body), dataset)
        while isinstance(outcome, Stage):
            plan = unpack(pack(outcome.plan), self.plan_type)
            parts = [pack(self.run_chunk(plan, index)) for index in range(outcome.chunk_count)]
            outcome = self.combine(plan, (unpack(part, self.part_type) for part in parts))
        return outcome


def require_enough_replicates(replicates: int, alpha: float) -> None:
    if 0 < replicates < (fewest := fewest_replicates(alpha)):
        message = f"A decision at alpha {alpha:g} needs at least {fewest} replicates, or 0 for no resampling."
        raise InputError(message, "/replicates")
