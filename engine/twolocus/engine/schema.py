"""The bases and field types of every request and reply."""

import math
import secrets
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, WithJsonSchema

from twolocus.engine import limits


class RequestModel(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    def resolved(self, find: "FindResult") -> Self:
        """With what it takes from finished jobs written out, so that it needs them no more."""
        return self


class ReplyModel(BaseModel):
    """Absent values are left out of a reply, never sent as null."""

    model_config = ConfigDict(allow_inf_nan=False, from_attributes=True, use_attribute_docstrings=True)

    def to_dict(self) -> dict[str, Any]:
        """The reply, as the service gives it."""
        return self.model_dump(mode="json", exclude_none=True)

    def to_json(self) -> bytes:
        return self.model_dump_json(exclude_none=True).encode()


def as_text(value: object) -> object:
    """Numbers and booleans are welcome wherever a label is."""
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError("Input should be a finite number; leave a missing value out.")
    return str(value).lower() if isinstance(value, int | float) else value


Label = Annotated[str, StringConstraints(max_length=500), BeforeValidator(as_text)]
Probability = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=0, le=limits.SAMPLES_IN_CELL)]
Replicates = Annotated[int, Field(ge=0, le=limits.REPLICATES)]
Alpha = Annotated[float, Field(ge=1e-12, le=0.5)]
Confidence = Annotated[float, Field(ge=0.5, le=0.9999)]
Position = Annotated[int, Field(description="In base pairs.", json_schema_extra={"format": "int64"})]
Design = Literal["f2", "backcross", "population", "case_control"]
ObservedDesign = Literal[Design, "riself", "risib", "dh"]
INBRED_LINES = {
    "dh": "doubled haploids",
    "riself": "recombinant inbred lines by selfing",
    "risib": "recombinant inbred lines by sib mating",
}
CROSSES = {"f2": "an F2 intercross", "backcross": "a backcross"} | INBRED_LINES
AnyObject = Annotated[dict[str, Any], WithJsonSchema({"type": "object"})]


class ResultNote(ReplyModel):
    """Why a figure is absent, or how to read it."""

    code: str
    message: str

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code=code, message=message)


class JobReference(RequestModel):
    job_id: Label | None = None
    """A job that has succeeded."""
    item: int | None = Field(None, ge=1, le=limits.BATCH_ITEMS)
    """If that is a batch: which of its items, from 1."""


FindResult = Callable[[JobReference, str], ReplyModel]
"""The second argument points to the reference."""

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
        return getattr(self, "dataset_id", None)

    @property
    def data_fields(self) -> set[str]:
        """Those that hold the data themselves."""
        return {name for name in ("cells", "samples") if getattr(self, name, None)}

    def trial(self) -> Self | None:
        """The same with few replicates, where those can show that more would be wasted."""
        return None

    def without_data(self) -> Self:
        return self.model_copy(update=dict.fromkeys(self.data_fields))
