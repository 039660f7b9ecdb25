"""What every request passes before a byte of its body is read: access, size, and the log."""

import logging
import secrets
import time

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from twolocus.engine import limits
from twolocus.service.access import Access, UnauthorizedError
from twolocus.service.metrics import REQUEST_SECONDS
from twolocus.service.problems import respond
from twolocus.workers.errors import RefusalError, problem_of
from twolocus.workers.logs import request_id

log = logging.getLogger(__name__)


class Gate:
    def __init__(self, app: ASGIApp, access: Access, root: str) -> None:
        self._app, self._access, self._root = app, access, root

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request_id.set(this_request := secrets.token_hex(8))
        headers, started, status = Headers(scope=scope), time.perf_counter(), 500

        async def send_and_note(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                MutableHeaders(scope=message).update(
                    {"X-Request-Id": this_request, "X-Content-Type-Options": "nosniff"}
                )
            await send(message)

        # A proxy may or may not strip the root. The router strips it once, and must see the path that is checked here.
        path = (
            scope["path"].removeprefix(self._root)
            if scope["path"].startswith(f"{self._root}/")
            else scope["path"]
        )
        scope.update(path=self._root + path, root_path=self._root)
        try:
            self._access.refuse_web_pages(headers)
            if path.startswith(("/v1/", "/metrics")):
                scope.setdefault("state", {})["owner"] = self._access.owner(headers)
            await self._app(scope, _limited(path, headers, receive), send_and_note)
        except RefusalError as error:
            challenge = {"WWW-Authenticate": "Bearer"} if isinstance(error, UnauthorizedError) else None
            await respond(problem_of(error), challenge)(scope, receive, send_and_note)
        finally:
            _record(scope, status, time.perf_counter() - started)
        return None


def _limited(path: str, headers: Headers, receive: Receive) -> Receive:
    limit = limits.UPLOAD_BYTES if path == "/v1/datasets" else limits.JSON_BYTES
    announced, received = int(headers.get("content-length", 0)), 0

    async def receive_within_limit() -> Message:
        nonlocal received
        if announced <= limit:
            message = await receive()
            if (received := received + len(message.get("body", b""))) <= limit:
                return message
        raise HTTPException(413, f"The body is over {limit:,} bytes, the limit for this route.")

    return receive_within_limit


def _record(scope: Scope, status: int, seconds: float) -> None:
    """The route's pattern is logged, never the path or the query, which hold callers' text."""
    route = getattr(scope.get("route"), "path", None)
    method = scope["method"] if scope["method"] in ("GET", "POST", "DELETE") else "other"
    REQUEST_SECONDS.labels(method, route or "none", status).observe(seconds)
    state = scope.get("state", {})
    facts = {"method": method, "route": route, "status": status, "ms": round(1000 * seconds, 1)}
    facts |= {name: state[name] for name in ("owner", "job_id") if name in state}
    log.log(
        logging.INFO if "owner" in state or status in (401, 403) else logging.DEBUG, "Request", extra=facts
    )
