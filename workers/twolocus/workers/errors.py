"""Refusals, named for their cause, and the problem document that reports one."""

from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import ClassVar

from pydantic import Field

from twolocus.engine.errors import NoAnswerError
from twolocus.workers.schema import ReplyModel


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


class Problem(ReplyModel):
    """An error, as RFC 9457 describes."""

    type: str = "about:blank"
    title: str
    status: int
    code: str = Field(description="A stable name for the kind of error, such as `invalid_input`.")
    detail: str
    errors: list[Fault] | None = None

    @classmethod
    def of(cls, status: int, code: str, detail: str, errors: list[Fault] | None = None) -> "Problem":
        return cls(title=HTTPStatus(status).phrase, status=status, code=code, detail=detail, errors=errors)


class RefusalError(Exception):
    """The service will not do what was asked, and the message says what would help."""

    status: ClassVar[int]
    code: ClassVar[str]

    def problem(self) -> Problem:
        return Problem.of(self.status, self.code, str(self))


class InputError(RefusalError):
    status, code = 422, "invalid_input"

    def __init__(
        self,
        detail: str,
        pointer: str | None = None,
        *,
        file: str | None = None,
        row: int | None = None,
        column: str | None = None,
    ) -> None:
        super().__init__(detail)
        self.fault = Fault(detail=detail, pointer=pointer, file=file, row=row, column=column)

    def problem(self) -> Problem:
        fault = self.fault
        places = [fault.file, fault.row and f"row {fault.row}", fault.column and f"column {fault.column!r}"]
        where = ", ".join(place for place in places if place) or fault.pointer
        return Problem.of(self.status, self.code, f"{where}: {self}" if where else str(self), [fault])


@contextmanager
def blaming(pointer: str) -> Iterator[None]:
    """Report what the engine refuses as a fault of this field."""
    try:
        yield
    except NoAnswerError as error:
        raise InputError(str(error), pointer) from None


class TooLargeError(RefusalError):
    status, code = 413, "too_large"


class NotFoundError(RefusalError):
    status, code = 404, "not_found"


class ConflictError(RefusalError):
    status, code = 409, "conflict"


class TooManyJobsError(RefusalError):
    status, code = 429, "too_many_jobs"


class StoreFullError(RefusalError):
    status, code = 503, "store_full"


class StartError(Exception):
    """The service cannot start, and the message says what the operator must change."""
