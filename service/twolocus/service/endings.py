"""Waking the requests that wait for a job to end."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from redis import RedisError

from twolocus.workers.store.connection import key

QUIET_SECONDS = 5


class Endings:
    def __init__(self, redis: Any) -> None:
        self._redis, self._loop = redis, asyncio.get_running_loop()
        self._waiting = defaultdict[str, set[asyncio.Event]](set)

    @contextmanager
    def alarm(self, job_id: str) -> Iterator[asyncio.Event]:
        """The event is set whenever the job may have ended."""
        self._waiting[job_id].add(event := asyncio.Event())
        try:
            yield event
        finally:
            self._waiting[job_id].remove(event)
            if not self._waiting[job_id]:
                del self._waiting[job_id]

    def listen(self) -> None:
        """For a thread. Endings can be missed while it is not subscribed, so around such a gap it wakes everyone."""
        try:
            with self._redis.pubsub() as channel:
                channel.subscribe(key("ended"))
                while True:
                    if (message := channel.get_message(timeout=QUIET_SECONDS)) is None:
                        channel.ping()
                    elif message["type"] != "pong":
                        job_id = message["data"].decode() if message["type"] == "message" else None
                        self._loop.call_soon_threadsafe(self._wake, job_id)
        except RuntimeError:
            pass  # The loop has closed, since the API is stopping.
        except RedisError:
            self._loop.call_soon_threadsafe(self._wake, None)
            raise

    def _wake(self, job_id: str | None) -> None:
        for events in [self._waiting.get(job_id, set())] if job_id else self._waiting.values():
            for event in events:
                event.set()
