"""Telling a LIMS that a job has ended, signed as Standard Webhooks describes."""

import base64
import hashlib
import json
import logging
import random
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import unquote

import httpx
from pydantic import AnyHttpUrl, ValidationError
from standardwebhooks import Webhook

from twolocus.workers.errors import StartError
from twolocus.workers.settings import Settings
from twolocus.workers.store.connection import key
from twolocus.workers.store.disk import can_write
from twolocus.workers.store.jobs import StoredJob
from twolocus.workers.store.script import operate

RETRY_SECONDS = (2, 10, 60, 300, 1800, 7200, 18_000, 36_000, 50_400, 72_000, 86_400)
JITTER = 0.25
TIMEOUT_SECONDS = 15
AT_ONCE, AT_ONCE_FOR_OWNER = 32, 8
GONE_SECONDS = 30 * 86_400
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
        self._pool, self._sending = ThreadPoolExecutor(AT_ONCE), dict[Future[None], str]()

    def send_due(self) -> None:
        """This waits for no receiver, so that a slow one holds up only its own notices."""
        ended = [attempt for attempt in self._sending if attempt.done()]
        self._sending = {attempt: owner for attempt, owner in self._sending.items() if attempt not in ended}
        if can_write(self._redis, self._settings):
            free, sending = AT_ONCE - len(self._sending), json.dumps(Counter(self._sending.values()))
            for job_id, owner in operate(
                self._redis, "take_webhooks", free, AT_ONCE_FOR_OWNER, sending, 2000 * TIMEOUT_SECONDS
            ):
                self._sending[self._pool.submit(self._attempt, job_id.decode())] = owner.decode()
        for attempt in ended:
            attempt.result()

    def _attempt(self, job_id: str) -> None:
        if not (record := self._redis.hgetall(key("job", job_id))):
            return
        stored = StoredJob(job_id, record)
        url, failures = stored.field("webhook_url"), int(stored.field("webhook_attempts") or 0)
        job = stored.summary.model_dump(mode="json", exclude_none=True, exclude={"webhook_status"})
        event = {"type": f"job.{job['status']}", "timestamp": job["finished_at"], "data": job}
        # A 410 holds for every job up to then. A later job that names the URL subscribes it again.
        gone = key("gone", stored.field("owner"), hashlib.sha256(url.encode()).hexdigest())
        is_gone = int(self._redis.get(gone) or 0) >= int(stored.field("number"))
        status, pause = "abandoned", 0.0
        # The list may have changed since the job was accepted.
        if self._signer and is_allowed(url, self._settings) and not is_gone:
            reply = _post(self._signer, url, f"msg_{job_id}", json.dumps(event))
            if reply and reply.is_success:
                status = "delivered"
            elif reply and reply.status_code == httpx.codes.GONE:
                seconds, microseconds = self._redis.time()
                self._redis.set(gone, seconds * 10**6 + microseconds, ex=GONE_SECONDS)
            elif failures < len(RETRY_SECONDS):
                asked = _retry_after(reply.headers.get("retry-after", "")) if reply else 0
                status, pause = "pending", max(RETRY_SECONDS[failures], asked) * random.uniform(1, 1 + JITTER)
        operate(self._redis, "settle_webhook", job_id, status, round(1000 * pause))
        log.info("Webhook %s", status, extra={"job_id": job_id})


def _retry_after(header: str) -> float:
    """In seconds, up to the longest pause of our own."""
    with suppress(ValueError, TypeError, OverflowError):
        seconds = (
            int(header)
            if header.isdecimal()
            else (parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds()
        )
        return min(seconds, RETRY_SECONDS[-1])
    return 0


def _post(signer: Webhook, url: str, message_id: str, body: str) -> httpx.Response | None:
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
        return reply
    return None
