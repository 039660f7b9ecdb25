"""Connecting to Redis, and making sure that it will keep what it is given."""

from typing import Any, cast

from redis import Redis, RedisError, ResponseError
from redis.backoff import NoBackoff
from redis.exceptions import ConnectionError as RedisConnectionError
from redis.retry import Retry

from twolocus.workers.errors import StartError, StoreFullError
from twolocus.workers.settings import Settings

FORMAT = 1
"""Raise this, and migrate, when stored data change their layout."""

DURABLE_SETTINGS = {"appendonly": "yes", "appendfsync": "always", "maxmemory-policy": "noeviction"}


def key(*parts: str) -> str:
    return ":".join(("twolocus", *parts))


def redis_url(settings: Settings) -> str:
    if settings.redis_url is None:
        raise StartError("Set TWOLOCUS_REDIS_URL, or use `twolocus serve`, which runs its own Redis.")
    return settings.redis_url.get_secret_value()


def connect(settings: Settings) -> Any:
    """The client is untyped, since redis-py types every reply as possibly awaitable."""
    # One retry replaces a connection that a restart broke; more would only delay the 503.
    retry = Retry(NoBackoff(), 1, supported_errors=(RedisConnectionError,))
    return cast(
        Any, Redis.from_url(redis_url(settings), retry=retry, socket_timeout=5, socket_connect_timeout=1)
    )


def check_store(redis: Any) -> None:
    """Refuse a server that could evict or forget jobs, or data of a later release."""
    try:
        found = redis.get(key("format"))
        actual = {name: redis.config_get(name).get(name) for name in DURABLE_SETTINGS}
    except ResponseError as error:
        raise StartError(f"Redis must allow CONFIG GET, to show that it keeps jobs: {error}") from None
    except RedisError as error:
        raise StartError(f"Cannot use the Redis of TWOLOCUS_REDIS_URL: {error}") from None
    if wrong := [
        f"`{name} {value}`" for name, value in DURABLE_SETTINGS.items() if actual.get(name) != value
    ]:
        raise StartError(f"This Redis could evict or forget accepted jobs. Set {' and '.join(wrong)}.")
    if found is None:
        redis.set(key("format"), FORMAT)
    elif int(found) != FORMAT:
        raise StartError(
            f"This store has format {int(found)}, and this release reads {FORMAT}. Upgrade twolocus."
        )


def store_usage(redis: Any, settings: Settings) -> tuple[int, int]:
    """The bytes in use, and the quota: well below `maxmemory`, where running jobs could not store results."""
    memory = redis.info("memory")
    return memory["used_memory"], min(
        settings.max_store_size, memory["maxmemory"] * 3 // 4 or settings.max_store_size
    )


def require_room(redis: Any, settings: Settings, size: int) -> None:
    used, quota = store_usage(redis, settings)
    if used + size > quota:
        raise StoreFullError(
            f"The store holds {used >> 20} MiB and takes new work up to {quota >> 20} MiB. "
            "Delete jobs or datasets that are no longer needed."
        )
