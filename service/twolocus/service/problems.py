"""Every error leaves as a problem document."""

import errno
import logging
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from redis import RedisError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from twolocus.engine import limits
from twolocus.engine.errors import Fault, InputError, TooLargeError
from twolocus.workers.errors import REFUSALS, DiskFullError, Problem, RefusalError, problem_of
from twolocus.workers.settings import Settings
from twolocus.workers.store.disk import is_known_to_be_full

MEDIA_TYPE = "application/problem+json"
RETRY_SECONDS = {"store_unavailable": 5, "not_ready": 5, "interrupted": 5, "too_many_jobs": 10}
RETRY_SECONDS |= {"store_full": 300, "quota_exceeded": 300}
CALLER_LEFT = 499
"""Only the log sees this status, which is the one that nginx uses."""

log = logging.getLogger(__name__)


def respond(problem: Problem, headers: dict[str, str] | None = None) -> Response:
    retry = {"Retry-After": str(RETRY_SECONDS[problem.code])} if problem.code in RETRY_SECONDS else {}
    return Response(problem.to_json(), problem.status, retry | (headers or {}), MEDIA_TYPE)


def install_handlers(app: FastAPI) -> None:
    expected = (*REFUSALS, RequestValidationError, HTTPException, RedisError, OSError, ClientDisconnect)
    for kind in (*expected, Exception):
        app.add_exception_handler(kind, _handle)


async def _handle(request: Request, error: Exception) -> Response:
    if isinstance(error, ClientDisconnect):
        return Response(status_code=CALLER_LEFT)
    backend = request.app.state.backend
    return respond(
        problem_for(error, backend.redis, backend.settings), dict(getattr(error, "headers", None) or {})
    )


def problem_for(error: Exception, redis: Any, settings: Settings) -> Problem:
    match error:
        case InputError() | RefusalError():
            return problem_of(error)
        case RequestValidationError():
            return problem_of(InputError.of(error.errors(), _fault))
        case HTTPException(status_code=400):
            return problem_of(InputError(f"The body is not a valid form: {error.detail}"))
        case HTTPException():
            code = "too_large" if error.status_code == 413 else HTTPStatus(error.status_code).name.lower()
            return Problem.of(error.status_code, code, error.detail)
        case MemoryError():
            memory = limits.READER_MEMORY_BYTES >> 30
            return problem_of(TooLargeError(f"Reading this needs over {memory} GiB of memory, the limit."))
        case OSError(errno=errno.ENOSPC | errno.EDQUOT):
            log.warning("The disk of the temporary directory is full")
            return problem_of(DiskFullError("The disk that the service keeps temporary files on is full."))
        case RedisError():
            log.warning("Redis did not answer: %s", type(error).__name__)
            if is_known_to_be_full(redis, settings):
                return problem_of(DiskFullError("The store's disk is full, and the store is not answering."))
            return Problem.of(503, "store_unavailable", "The job store is not answering. Try again shortly.")
    log.error("A request failed", exc_info=error)
    return Problem.of(500, "internal_error", "This is a fault in twolocus; the service's log has more.")


def _fault(found: dict[str, Any]) -> Fault:
    """FastAPI validates only parameters; helpers validate bodies."""
    fault = Fault.of(found | {"loc": found["loc"][1:]})
    return Fault(detail=fault.detail, parameter=(fault.pointer or "/").split("/")[1] or None)
