"""Every error leaves as a problem document."""

import logging
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from redis import RedisError
from starlette.exceptions import HTTPException

from twolocus.engine.errors import Fault, InputError
from twolocus.workers.errors import REFUSALS, Problem, RefusalError, problem_of

MEDIA_TYPE = "application/problem+json"
RETRY_SECONDS = {"store_unavailable": 5, "not_ready": 5, "too_many_jobs": 10, "store_full": 300}

log = logging.getLogger(__name__)


def respond(problem: Problem, headers: dict[str, str] | None = None) -> Response:
    retry = {"Retry-After": str(RETRY_SECONDS[problem.code])} if problem.code in RETRY_SECONDS else {}
    return Response(problem.to_json(), problem.status, retry | (headers or {}), MEDIA_TYPE)


def install_handlers(app: FastAPI) -> None:
    for kind in (*REFUSALS, RequestValidationError, HTTPException, RedisError, Exception):
        app.add_exception_handler(kind, _handle)


async def _handle(request: Request, error: Exception) -> Response:
    match error:
        case InputError() | RefusalError():
            return respond(problem_of(error))
        case RequestValidationError():
            return respond(problem_of(InputError.of(error.errors(), _fault)))
        case HTTPException(__cause__=RecursionError()):
            return respond(problem_of(InputError("The JSON is nested far deeper than any request is.")))
        case HTTPException(status_code=400):
            return respond(
                problem_of(InputError(f"The body is neither JSON in UTF-8 nor a valid form: {error.detail}"))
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


def _fault(found: dict[str, Any]) -> Fault:
    place, *path = found["loc"]
    if found["type"] == "json_invalid":
        return Fault(detail=f"The body is not valid JSON: {found['ctx']['error']} at character {path[0]}.")
    if isinstance(found.get("input"), bytes):
        return Fault(detail="Send the body as JSON, with the header Content-Type: application/json.")
    fault = Fault.of(found | {"loc": path})
    return (
        fault
        if place == "body"
        else Fault(detail=fault.detail, parameter=(fault.pointer or "/").split("/")[1] or None)
    )
