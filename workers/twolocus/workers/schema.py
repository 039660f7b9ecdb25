"""The bases and field types of every request and reply."""

import math
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, WithJsonSchema

from twolocus.workers import limits


class RequestModel(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


class ReplyModel(BaseModel):
    """Absent values are left out of a reply, never sent as null."""

    model_config = ConfigDict(allow_inf_nan=False, from_attributes=True, use_attribute_docstrings=True)


def as_text(value: object) -> object:
    """Numbers and booleans are welcome wherever a label is."""
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError("Input should be a finite number; leave a missing value out.")
    return str(value).lower() if isinstance(value, int | float) else value


Label = Annotated[str, StringConstraints(max_length=500), BeforeValidator(as_text)]
Probability = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=0, le=limits.SAMPLES_IN_CELL)]
Replicates = Annotated[int, Field(ge=0, le=limits.REPLICATES)]
Confidence = Annotated[float, Field(ge=0.5, le=0.9999)]
AnyObject = Annotated[dict[str, Any], WithJsonSchema({"type": "object"})]


class ResultNote(ReplyModel):
    """Why a figure is absent, or how to read it."""

    code: str
    message: str
