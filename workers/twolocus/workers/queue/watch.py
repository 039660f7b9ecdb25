"""Watching a running step. Compiled code cannot be interrupted, so a step is stopped by ending its process."""

import logging
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from redis import RedisError

from twolocus.workers.errors import DiskFullError, Problem
from twolocus.workers.settings import Settings
from twolocus.workers.store.tasks import Lease, LeaseLostError, TaskStore

LOOK_SECONDS = 0.2
GRACE_SECONDS = 0.1
"""A step that has just stored its part has lost its lease too, and needs a moment to end."""
LONGEST_IN_THE_WAY = 0.7

log = logging.getLogger(__name__)


@contextmanager
def watched(tasks: TaskStore, lease: Lease, settings: Settings) -> Iterator[None]:
    """Renews the lease, and stops a step that is cancelled, out of time, or in the way of a small job."""
    ended = threading.Event()

    def watch() -> None:
        started = renewed = time.monotonic()
        with suppress(LeaseLostError):
            while not ended.wait(LOOK_SECONDS):
                with suppress(RedisError, DiskFullError):
                    if (now := time.monotonic()) - started > settings.chunk_seconds:
                        log.warning("A step ran out of time", extra={"job_id": lease.job_id})
                        tasks.fail(lease, _out_of_time(settings))
                        break
                    if tasks.is_in_the_way(lease) and now - started > LONGEST_IN_THE_WAY:
                        tasks.give_way(lease)
                        break
                    if now - renewed > settings.lease_seconds / 5:
                        tasks.renew(lease)
                        renewed = now
        if not ended.wait(GRACE_SECONDS):
            log.info("A step is stopped, and its process replaced", extra={"job_id": lease.job_id})
            os._exit(0)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def _out_of_time(settings: Settings) -> Problem:
    return Problem.of(
        500,
        "timed_out",
        f"One step of this job ran past the time limit of {settings.chunk_seconds} seconds. "
        "Send a smaller analysis, or ask the operator to raise TWOLOCUS_CHUNK_SECONDS.",
    )
