"""Deleting old jobs and datasets, if the operator asks for it."""

from contextlib import suppress
from typing import Any

from twolocus.workers.errors import ConflictError, NotFoundError
from twolocus.workers.settings import Settings
from twolocus.workers.store.connection import key
from twolocus.workers.store.datasets import DatasetStore
from twolocus.workers.store.disk import can_write
from twolocus.workers.store.script import operate


def delete_expired(redis: Any, settings: Settings) -> None:
    """A job's age counts from its end, and a dataset's from its upload; one that is in use waits."""
    if settings.retention_days is None or not can_write(redis, settings):
        return
    seconds = 86_400 * settings.retention_days
    operate(redis, "expire", round(1000 * seconds))
    for dataset_id in map(
        bytes.decode, redis.zrangebyscore(key("uploaded"), "-inf", redis.time()[0] - seconds, 0, 200)
    ):
        if owner := redis.hget(key("dataset", dataset_id), "owner"):
            with suppress(ConflictError, NotFoundError):
                DatasetStore(redis, settings, owner.decode()).delete(dataset_id)
