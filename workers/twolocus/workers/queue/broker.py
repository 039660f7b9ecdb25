"""Celery's settings, and publishing."""

import logging
import ssl
import sys
from typing import Any
from urllib.parse import quote, urlsplit

from celery import Celery

from twolocus.workers.settings import Settings
from twolocus.workers.store.connection import TIMEOUTS, TLS_OPTIONS, redis_url, url_options
from twolocus.workers.store.tasks import BROKER_LIST

WORK = "twolocus.work"
FORKS = sys.platform == "linux"
"""A forked process has every kernel loaded, and so replaces a stopped one at once. On macOS that is not safe."""

log = logging.getLogger(__name__)


def create_celery(settings: Settings) -> Celery:
    options, is_secure = url_options(settings), urlsplit(redis_url(settings)).scheme == "rediss"
    tls = {"ssl_cert_reqs": ssl.CERT_REQUIRED} | {
        name: options[name] for name in TLS_OPTIONS & options.keys()
    }
    celery = Celery("twolocus", broker=_broker_url(options))
    celery.conf.update(
        accept_content=["json"],
        task_default_queue=BROKER_LIST,
        task_ignore_result=True,
        # A step's watch ends it at the limit. This is for one that has locked the watch out.
        task_time_limit=settings.chunk_seconds + 30,
        broker_use_ssl=tls if is_secure else None,
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        broker_channel_error_retry=True,
        # The sweeper redelivers. Celery's own acknowledgements, sent while Redis is away, would each cost a slot for good.
        broker_transport_options={
            "ack_emulation": False,
            "max_retries": 0,
            **{name: options[name] for name in TIMEOUTS},
        },
        worker_prefetch_multiplier=1,
        worker_pool_start_method="fork" if FORKS else "spawn",
        # A process that is not forked loads every kernel first, and compiles any that the cache has lost.
        worker_proc_alive_timeout=900,
        worker_enable_remote_control=False,
        worker_cancel_long_running_tasks_on_connection_loss=False,
    )
    return celery


def _broker_url(options: dict[str, Any]) -> str:
    """Celery would misread a password or a database in the query."""
    user, password = (quote(options.get(name, ""), safe="") for name in ("username", "password"))
    login, database = f"{user}:{password}@" * bool(user or password), options.get("db", 0)
    if "path" in options:
        return f"redis+socket://{login}{quote(options['path'])}?virtual_host={database}"
    host = options.get("host", "localhost")
    return f"redis://{login}{f'[{host}]' if ':' in host else host}:{options.get('port', 6379)}/{database}"


def wake(celery: Celery, calls: int) -> None:
    """A message names no task: it only tells a process to claim one. If it is lost, the sweeper sends another."""
    try:
        for _ in range(calls):
            celery.send_task(WORK, retry=False)
    except Exception as error:  # Whatever went wrong, the job is stored and will run.
        log.warning("Waking the workers is left to the sweeper: %s", error)
