"""Making sure that Redis will keep what it is given, and bringing an older store up to date."""

from typing import Any

from redis import RedisError, ResponseError

from twolocus.workers.errors import StartError
from twolocus.workers.store.connection import key
from twolocus.workers.store.script import operate

FORMAT = 3
"""Raise this, and migrate, when stored data change their layout."""

DURABLE_SETTINGS = {"appendonly": "yes", "appendfsync": "always", "maxmemory-policy": "noeviction"}


def check_store(redis: Any, *, migrate: bool = True) -> None:
    """Refuse a server that could evict or forget jobs, or data of a later release."""
    try:
        found = int(redis.get(key("format")) or 0)
        _require_durable(redis)
        if found > FORMAT:
            raise StartError(
                f"This store has format {found}, and this release reads {FORMAT}. Upgrade twolocus."
            )
        if migrate and 0 < found < FORMAT:
            _add_sizes_and_indexes(redis, found)
        if migrate and found < FORMAT:
            redis.set(key("format"), FORMAT)
    except RedisError as error:
        raise StartError(f"Cannot use the Redis of TWOLOCUS_REDIS_URL: {error}") from None


def _require_durable(redis: Any) -> None:
    try:
        actual = {name: redis.config_get(name).get(name) for name in DURABLE_SETTINGS}
    except ResponseError as error:
        raise StartError(f"Redis must allow CONFIG GET, to show that it keeps jobs: {error}") from None
    if wrong := [f"`{name} {value}`" for name, value in DURABLE_SETTINGS.items() if actual[name] != value]:
        raise StartError(f"This Redis could evict or forget accepted jobs. Set {' and '.join(wrong)}.")


def job_ids(redis: Any) -> set[str]:
    return {name.decode().split(":")[2] for name in redis.scan_iter(key("job", "*", "request"), 1000)}


def dataset_ids(redis: Any) -> list[str]:
    return [dataset_id.decode() for dataset_id in redis.zrange(key("uploaded"), 0, -1)]


def _add_sizes_and_indexes(redis: Any, found: int) -> None:
    """Format 1 had no sizes, and neither it nor format 2 listed jobs by dataset. This only adds, and may be repeated, so a crash or a second process does no harm."""
    steps = [("enrol", i) for i in job_ids(redis)] + [("measure_dataset", i) for i in dataset_ids(redis)]
    for start in range(0, len(steps), 200):
        batch = redis.pipeline()
        for step in steps[start : start + 200]:
            operate(batch, *step)
        batch.execute()
    # In format 1, Celery's messages named their tasks, and what was deleted is still in the log.
    if found == 1:
        redis.pipeline().delete(key("tasks")).zadd(key("erasures"), {"format 1": 0}).execute()
