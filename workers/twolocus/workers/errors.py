"""The store's refusals, and the problem document that reports any refusal."""

from http import HTTPStatus
from typing import ClassVar

from pydantic import Field

from twolocus.engine.errors import Fault, InputError, TooLargeError
from twolocus.engine.schema import ReplyModel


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


class ProblemError(RefusalError):
    """A refusal that another process made."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem.detail)
        self.problem = problem


REFUSALS = (InputError, RefusalError)


def problem_of(error: InputError | RefusalError) -> Problem:
    if isinstance(error, ProblemError):
        return error.problem
    if isinstance(error, TooLargeError):
        return Problem.of(413, "too_large", str(error))
    if isinstance(error, InputError):
        return Problem.of(422, "invalid_input", str(error), error.faults)
    return Problem.of(error.status, error.code, str(error))


class NotFoundError(RefusalError):
    status, code = 404, "not_found"


class ConflictError(RefusalError):
    status, code = 409, "conflict"


class TooManyJobsError(RefusalError):
    status, code = 429, "too_many_jobs"


class StoreFullError(RefusalError):
    status, code = 503, "store_full"


class DiskFullError(StoreFullError):
    pass


class QuotaError(RefusalError):
    status, code = 429, "quota_exceeded"


class StoreUnavailableError(RefusalError):
    status, code = 503, "store_unavailable"


class StartError(Exception):
    """The service cannot start, and the message says what the operator must change."""
