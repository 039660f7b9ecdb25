"""Compacting Redis's log, which is the only way to take deleted data off the disk."""

import time
from typing import Any

from twolocus.workers.settings import Settings
from twolocus.workers.store.connection import key
from twolocus.workers.store.disk import can_write

ERASURES = key("erasures")
SHORTEST_REST, LONGEST_REST, REST_PER_SECOND = 5, 300, 20
"""A large store rests longer between rewrites, so that steady deleting does not wear its disk out."""
SMALLEST_LOG_TO_COMPACT = 16 * 2**20


def compact(redis: Any, settings: Settings) -> None:
    """If something was deleted, or the log has doubled. This returns when the next may start."""
    due, before = redis.zrangebyscore(ERASURES, "-inf", 1000 * redis.time()[0] + 1000), redis.info()
    has_grown = before.get("aof_current_size", 0) > max(
        2 * before.get("aof_base_size", 0), SMALLEST_LOG_TO_COMPACT
    )
    if (
        not (due or has_grown)
        or _is_rewriting(before)
        or not can_write(redis, settings, before["used_memory"])
    ):
        return
    started = time.monotonic()
    redis.bgrewriteaof()
    while _is_rewriting(after := redis.info()):
        time.sleep(0.1)
    if due and after["run_id"] == before["run_id"] and after["aof_last_bgrewrite_status"] == "ok":
        redis.zrem(ERASURES, *due)
    time.sleep(min(max(REST_PER_SECOND * (time.monotonic() - started), SHORTEST_REST), LONGEST_REST))


def _is_rewriting(info: dict[str, Any]) -> bool:
    return bool(info["aof_rewrite_in_progress"] or info["aof_rewrite_scheduled"])
