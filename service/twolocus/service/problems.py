"""Every error leaves as a problem document."""

import logging
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from redis import RedisError
from starlette.exceptions import HTTPException

from twolocus.engine.errors import NoAnswerError
from twolocus.workers.errors import Fault, InputError, Problem, RefusalError

MEDIA_TYPE = "application/problem+json"
RETRY_SECONDS = {"store_unavailable": 5, "not_ready": 5, "too_many_jobs": 10, "store_full": 300}
MOST_FAULTS = 20

log = logging.getLogger(__name__)


def respond(problem: Problem, headers: dict[str, str] | None = None) -> Response:
    retry = {"Retry-After": str(RETRY_SECONDS[problem.code])} if problem.code in RETRY_SECONDS else {}
    return Response(
        problem.model_dump_json(exclude_none=True), problem.status, retry | (headers or {}), MEDIA_TYPE
    )


def install_handlers(app: FastAPI) -> None:
    for kind in (RefusalError, NoAnswerError, RequestValidationError, HTTPException, RedisError, Exception):
        app.add_exception_handler(kind, _handle)


async def _handle(request: Request, error: Exception) -> Response:
    match error:
        case RefusalError():
            return respond(error.problem())
        case NoAnswerError():
            return respond(InputError(str(error)).problem())
        case RequestValidationError():
            return respond(_invalid(error))
        case HTTPException(__cause__=RecursionError()):
            return respond(InputError("The JSON is nested far deeper than any request is.").problem())
        case HTTPException(status_code=400):
            return respond(
                InputError(f"The body is neither JSON in UTF-8 nor a valid form: {error.detail}").problem()
            )
        case HTTPException():
            code = "too_large" if error.status_code == 413 else HTTPStatus(error.status_code).name.lower()
            return respond(Problem.of(error.status_code, code, error.detail), dict(error.headers or {}))
        case RedisError():
            log.warning("Redis did not answer: %s", type(error).__name__)
            return respond(
                Problem.of(503, "store_unavailable", "The job store is not answering. Try again shortly.")
            )
    return respond(
        Problem.of(500, "internal_error", "This is a fault in twolocus; the service's log has more.")
    )


def _invalid(error: RequestValidationError) -> Problem:
    """The input is never echoed: it may be huge, private, or NaN."""
    faults = [_fault(found) for found in error.errors()[:MOST_FAULTS]]
    where = faults[0].pointer or faults[0].parameter
    more = f" (and {len(error.errors()) - 1} more)" if len(faults) > 1 else ""
    return Problem.of(
        422, InputError.code, f"{f'{where}: ' if where else ''}{faults[0].detail}{more}", faults
    )


def _fault(found: dict[str, Any]) -> Fault:
    place, *path = (str(part)[:100].encode(errors="replace").decode() for part in found["loc"])
    detail = found["msg"].removeprefix("Value error, ").encode(errors="replace").decode()[:500]
    if found["type"] == "json_invalid":
        return Fault(detail=f"The body is not valid JSON: {found['ctx']['error']} at character {path[0]}.")
    if isinstance(found.get("input"), bytes):
        return Fault(detail="Send the body as JSON, with the header Content-Type: application/json.")
    if found["type"] == "extra_forbidden":
        detail = "There is no such field."
    if place != "body":
        return Fault(detail=detail, parameter=path[0] if path else None)
    return Fault(
        detail=detail, pointer="".join("/" + part.replace("~", "~0").replace("/", "~1") for part in path)
    )
