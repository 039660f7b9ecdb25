"""Celery's settings, and publishing."""

import logging
import ssl
from collections.abc import Iterable
from urllib.parse import parse_qs, urlsplit

from celery import Celery
from kombu.exceptions import OperationalError
from redis import RedisError

from twolocus.workers.settings import Settings
from twolocus.workers.store.connection import redis_url
from twolocus.workers.store.tasks import BROKER_LIST

RUN_TASK = "twolocus.run"

log = logging.getLogger(__name__)


def create_celery(settings: Settings) -> Celery:
    url = redis_url(settings)
    if (parts := urlsplit(url)).scheme == "unix":
        url = f"redis+socket://{parts.netloc}{parts.path}?virtual_host={parse_qs(parts.query).get('db', '0')[0]}"
    celery = Celery("twolocus", broker=url)
    celery.conf.update(
        accept_content=["json"],
        task_default_queue=BROKER_LIST,
        task_acks_late=True,
        task_ignore_result=True,
        task_time_limit=settings.chunk_seconds,
        broker_use_ssl={"ssl_cert_reqs": ssl.CERT_REQUIRED} if parts.scheme == "rediss" else None,
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        broker_channel_error_retry=True,
        # The sweeper redelivers. Celery's own acknowledgements, sent while Redis is away, would each cost a slot for good.
        broker_transport_options={
            "ack_emulation": False,
            "max_retries": 0,
            "socket_timeout": 5,
            "socket_connect_timeout": 1,
        },
        worker_prefetch_multiplier=1,
        worker_pool_start_method="spawn",
        # A new process loads every kernel first, and compiles any that the cache has lost.
        worker_proc_alive_timeout=900,
        worker_enable_remote_control=False,
        worker_cancel_long_running_tasks_on_connection_loss=False,
    )
    return celery


def publish(celery: Celery, tasks: Iterable[bytes]) -> None:
    """Best effort: the sweeper publishes again whatever gets lost."""
    try:
        for task in tasks:
            celery.send_task(RUN_TASK, [task.decode()], retry=False)
    except (OperationalError, RedisError, OSError) as error:
        log.warning("Publishing is left to the sweeper: %s", error)
