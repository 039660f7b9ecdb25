"""Parameters and replies that several routes share."""

import hashlib
from importlib.metadata import version
from typing import Annotated

from fastapi import Header, Path, Query, Request, Response

from twolocus.engine.errors import InputError
from twolocus.service.caller import LATEST

RELEASE = version("twolocus").encode()

ReadId = Annotated[
    str, Path(alias="id", description="An id, or `latest` for your newest.", examples=[LATEST])
]
ExactId = Annotated[str, Path(alias="id", description="The id from an earlier reply.", examples=["0" * 24])]
Limit = Annotated[int, Query(ge=1, le=500, description="The most entries on a page.")]
Cursor = Annotated[
    str | None, Query(pattern="^[0-9]{1,16}$", description="The `next_cursor` of the page before.")
]
Labels = Annotated[list[str] | None, Query(max_length=20, description="`name:value`; all must match.")]
IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        min_length=1,
        max_length=255,
        description="Makes retries safe: the same key and body give the same job or dataset.",
    ),
]


def checked_labels(labels: list[str] | None) -> list[str]:
    if not all(":" in each for each in labels or ()):
        raise InputError("Write a label as name:value.", parameter="label")
    return labels or []


def json_response(body: bytes, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    """For JSON that comes from the store, and need not be parsed only to be written again."""
    return Response(body, status, headers, "application/json")


def tagged(state: bytes) -> dict[str, str]:
    """The headers of a reply whose every change shows in `state`."""
    return {
        "ETag": f'"{hashlib.sha256(state + RELEASE).hexdigest()[:24]}"',
        "Cache-Control": "private, no-cache",
    }


def is_unchanged(request: Request, headers: dict[str, str]) -> bool:
    known = request.headers.get("if-none-match", "")
    return request.method == "GET" and (known == "*" or headers["ETag"] in known)
