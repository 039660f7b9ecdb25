"""Telling a LIMS that a job has ended, signed as Standard Webhooks describes."""

import base64
import json
import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any
from urllib.parse import unquote

import httpx
from pydantic import AnyHttpUrl, ValidationError
from standardwebhooks import Webhook

from twolocus.workers.errors import StartError
from twolocus.workers.settings import Settings
from twolocus.workers.store.connection import key
from twolocus.workers.store.jobs import SCRIPT, summarise

RETRY_SECONDS = (2, 10, 60, 300, 1800, 7200, 18_000, 36_000, 50_400, 72_000, 86_400)
TIMEOUT_SECONDS = 10
AT_ONCE = 8
SHORTEST_SECRET = 24

log = logging.getLogger(__name__)


def signer(settings: Settings) -> Webhook | None:
    if not settings.webhook_targets:
        return None
    secret = settings.webhook_secret.get_secret_value() if settings.webhook_secret else ""
    with suppress(ValueError):
        if len(base64.b64decode(secret.removeprefix("whsec_"), validate=True)) >= SHORTEST_SECRET:
            return Webhook(secret)
    raise StartError("Webhooks need TWOLOCUS_WEBHOOK_SECRET, such as whsec_$(openssl rand -base64 32).")


def is_allowed(url: str, settings: Settings) -> bool:
    """The same scheme, host and port as a listed target, and its path or one below it."""
    try:
        wanted = AnyHttpUrl(url)
    except ValidationError:
        return False
    path = unquote(wanted.path or "/") + "/"
    if wanted.username or wanted.password or ".." in path:
        return False
    return any(
        (wanted.scheme, wanted.host, wanted.port) == (target.scheme, target.host, target.port)
        and path.startswith(unquote(target.path or "").rstrip("/") + "/")
        for target in settings.webhook_targets
    )


class WebhookSender:
    def __init__(self, redis: Any, settings: Settings) -> None:
        self._redis, self._settings, self._signer = redis, settings, signer(settings)
        self._script = redis.register_script(SCRIPT)

    def send_due(self) -> None:
        while due := self._script(args=["take_webhooks", AT_ONCE, 3000 * TIMEOUT_SECONDS]):
            with ThreadPoolExecutor(AT_ONCE) as pool:
                list(pool.map(self._attempt, map(bytes.decode, due)))

    def _attempt(self, job_id: str) -> None:
        if not (record := self._redis.hgetall(key("job", job_id))):
            return
        url, failures = record[b"webhook_url"].decode(), int(record.get(b"webhook_attempts", 0))
        job = summarise(job_id, record).model_dump(
            mode="json", exclude_none=True, exclude={"webhook_status", "error"}
        )
        event = {"type": f"job.{job['status']}", "timestamp": job["finished_at"], "data": job}
        status, pause = "abandoned", 0
        # The list may have changed since the job was accepted.
        if self._signer and is_allowed(url, self._settings):
            if _post(self._signer, url, f"msg_{job_id}", json.dumps(event)):
                status = "delivered"
            elif failures < len(RETRY_SECONDS):
                status, pause = "pending", RETRY_SECONDS[failures]
        self._script(args=["settle_webhook", job_id, status, 1000 * pause])
        log.info("Webhook %s", status, extra={"job_id": job_id})


def _post(signer: Webhook, url: str, message_id: str, body: str) -> bool:
    now = datetime.now(UTC)
    headers = {
        "content-type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": signer.sign(message_id, now, body),
    }
    # The URL goes out as the allow-list's parser read it, and the reply's body is never read.
    request = httpx.stream(
        "POST",
        str(AnyHttpUrl(url)),
        content=body,
        headers=headers,
        timeout=TIMEOUT_SECONDS,
        follow_redirects=False,
    )
    with suppress(httpx.HTTPError, httpx.InvalidURL), request as reply:
        return reply.is_success
    return False
