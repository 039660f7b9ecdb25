"""Parameters and replies that several routes share."""

from typing import Annotated

from fastapi import Path, Query, Response

LATEST = "latest"

ReadId = Annotated[
    str, Path(alias="id", description="An id, or `latest` for your newest.", examples=[LATEST])
]
ExactId = Annotated[str, Path(alias="id", description="The id from an earlier reply.", examples=["0" * 24])]
Limit = Annotated[int, Query(ge=1, le=500, description="The most entries on a page.")]
Cursor = Annotated[
    str | None, Query(pattern="^[0-9]{1,16}$", description="The `next_cursor` of the page before.")
]


def json_response(body: bytes, status: int = 200, location: str | None = None) -> Response:
    """For JSON that comes from the store, and need not be parsed only to be written again."""
    return Response(body, status, {"Location": location} if location else None, "application/json")
