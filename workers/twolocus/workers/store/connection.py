"""Connecting to Redis."""

from typing import Any, cast
from urllib.parse import urlsplit

from redis import Redis
from redis import asyncio as aio
from redis.asyncio.retry import Retry as AsyncRetry
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.exceptions import ConnectionError as RedisConnectionError
from redis.retry import Retry

from twolocus.workers.errors import StartError
from twolocus.workers.settings import Settings

URL_OPTIONS = {"host", "port", "path", "db", "username", "password", "connection_class"}
TLS_OPTIONS = {"ssl_cert_reqs", "ssl_ca_certs", "ssl_certfile", "ssl_keyfile", "ssl_check_hostname"}
TIMEOUTS: dict[str, Any] = {"socket_timeout": 5, "socket_connect_timeout": 1}


def key(*parts: str) -> str:
    return ":".join(("twolocus", *parts))


def redis_url(settings: Settings) -> str:
    if settings.redis_url is None:
        raise StartError("Set TWOLOCUS_REDIS_URL, or use `twolocus serve`, which runs its own Redis.")
    return settings.redis_url.get_secret_value()


def url_options(settings: Settings) -> dict[str, Any]:
    """The one reading of the URL, which the store's client and Celery both follow."""
    url = redis_url(settings)
    try:
        options = dict(cast(Any, parse_url)(url))
    except ValueError:
        # The library's message could quote a part of the password.
        raise StartError(
            "TWOLOCUS_REDIS_URL is not a valid redis://, rediss:// or unix:// URL. "
            "Characters such as / and # in a password must be percent-encoded."
        ) from None
    known = URL_OPTIONS | TIMEOUTS.keys() | (TLS_OPTIONS if urlsplit(url).scheme == "rediss" else set())
    if unknown := sorted(options.keys() - known):
        raise StartError(f"twolocus cannot follow the option `{unknown[0]}` of TWOLOCUS_REDIS_URL.")
    return TIMEOUTS | options


def connect(settings: Settings) -> Any:
    """The client is untyped, since redis-py types every reply as possibly awaitable."""
    url_options(settings)
    # One retry replaces a connection that a restart broke; more would only delay the 503.
    retry = Retry(NoBackoff(), 1, supported_errors=(RedisConnectionError,))
    return cast(Any, Redis.from_url(redis_url(settings), retry=retry, **TIMEOUTS))


def connect_async(settings: Settings) -> Any:
    retry = AsyncRetry(NoBackoff(), 1, supported_errors=(RedisConnectionError,))
    return aio.Redis.from_url(redis_url(settings), retry=retry, **TIMEOUTS)
