"""What the engine refuses, and where the fault lies."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from pydantic import Field, ValidationError

from twolocus.engine.schema import ReplyModel, RequestModel

MOST_FAULTS = 20


class Fault(ReplyModel):
    """One thing that is wrong, and where."""

    detail: str
    pointer: str | None = Field(
        None, description="The field at fault, as a JSON pointer into the request body."
    )
    parameter: str | None = Field(None, description="The query parameter or header at fault.")
    file: str | None = None
    row: int | None = None
    column: str | None = None

    @property
    def place(self) -> str | None:
        parts = [self.file, self.row and f"row {self.row}", self.column and f"column {self.column!r}"]
        return ", ".join(part for part in parts if part) or self.pointer or self.parameter

    @classmethod
    def of(cls, found: Mapping[str, Any]) -> "Fault":
        """From one of pydantic's errors. The input is never echoed: it may be huge, private, or NaN."""
        path = (_encodable(str(part))[:100].replace("~", "~0").replace("/", "~1") for part in found["loc"])
        detail = _encodable(found["msg"].removeprefix("Value error, "))[:500]
        return cls(
            detail="There is no such field." if found["type"] == "extra_forbidden" else detail,
            pointer="".join(f"/{part}" for part in path),
        )


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()


class InputError(ValueError):
    """The request or its data have no answer. The message says why, and `faults` say where."""

    def __init__(
        self,
        detail: str,
        pointer: str | None = None,
        *,
        parameter: str | None = None,
        file: str | None = None,
        row: int | None = None,
        column: str | None = None,
    ) -> None:
        super().__init__(detail)
        self.faults = [
            Fault(detail=detail, pointer=pointer, parameter=parameter, file=file, row=row, column=column)
        ]
        self._shown = self._count = 1

    @classmethod
    def of(cls, errors: Sequence[Any], describe: Callable[[Any], Fault] = Fault.of) -> "InputError":
        """From pydantic's errors."""
        error = cls("")
        error.faults, error._count = list(map(describe, errors[:MOST_FAULTS])), len(errors)
        error.args = (str(error),)
        return error

    @classmethod
    def joined(cls, errors: Sequence["InputError"]) -> "InputError":
        """So that one refusal names everything that has to be mended."""
        if len(errors) == 1:
            return errors[0]
        error = cls("")
        error.faults = [fault for each in errors for fault in each.faults][:MOST_FAULTS]
        error._shown = error._count = len(error.faults)
        error.args = (str(error),)
        return error

    def __str__(self) -> str:
        shown = (f"{f.place}: {f.detail}" if f.place else f.detail for f in self.faults[: self._shown])
        return "\n".join(shown) + f" (and {self._count - self._shown} more)" * (self._count > self._shown)


class TooLargeError(InputError):
    """A file is past a stated limit."""


Request = TypeVar("Request", bound=RequestModel)


def validated(kind: type[Request], fields: Mapping[str, Any]) -> Request:
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        raise InputError.of(error.errors(include_url=False)) from None


def all_of(*steps: Callable[[], Any]) -> list[Any]:
    """What each step gives, or else the faults of them all."""
    results, errors = [], []
    for step in steps:
        try:
            results.append(step())
        except InputError as error:
            errors.append(error)
    if errors:
        raise InputError.joined(errors)
    return results
