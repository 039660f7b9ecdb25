"""The Celery worker."""

import gc
import logging
import os
import signal
import socket
from contextlib import suppress
from functools import cache

from billiard.process import current_process
from celery import signals
from redis import RedisError

from twolocus.workers.kernels import are_compiled, load_kernels
from twolocus.workers.logs import configure_logs
from twolocus.workers.queue.broker import FORKS, WORK, create_celery, wake
from twolocus.workers.queue.periodic import repeat
from twolocus.workers.queue.runner import Runner
from twolocus.workers.settings import Settings
from twolocus.workers.store.tasks import Seat

log = logging.getLogger(__name__)
settings = Settings()
celery = create_celery(settings)


@cache
def _load() -> None:
    # Otherwise each kernel is compiled when a job first needs it, unless the supervisor gets there first.
    if are_compiled():
        load_kernels()


@cache
def _runner() -> Runner:
    _load()
    index = current_process().index  # type: ignore[attr-defined]
    return Runner(settings, celery, Seat(socket.gethostname(), os.getppid(), index))


@celery.task(name=WORK)
def work() -> None:
    _runner().work()


@signals.setup_logging.connect
def _set_up_logs(**_: object) -> None:
    configure_logs(settings)
    # A process that stopped its step on purpose has logged why.
    logging.getLogger("celery.worker.request").addFilter(lambda line: "exitcode 0" not in line.getMessage())


@signals.worker_process_init.connect
def _get_ready(**_: object) -> None:
    configure_logs(settings)
    try:
        runner = _runner()
    except Exception:
        # Celery would log this and keep a process that can never run a task.
        log.exception("A worker process could not start")
        os._exit(1)

    def announce_and_sweep() -> None:
        runner.tasks.announce(runner.seat)
        wake(celery, runner.tasks.sweep())
        if runner.is_starved():
            log.error("Celery has stopped handing out tasks, so this worker ends to be started afresh")
            os.kill(runner.seat.worker, signal.SIGKILL)
            os._exit(1)

    with suppress(RedisError):
        runner.tasks.take_seat(runner.seat)
        announce_and_sweep()
    repeat(announce_and_sweep, min(1, settings.lease_seconds / 5))


def main() -> None:
    if FORKS:
        _load()
        gc.freeze()
    quiet = ["--without-mingle", "--without-gossip", "--without-heartbeat"]
    # The further process is for small jobs, while all the others are busy.
    celery.start(["--quiet", "worker", f"--concurrency={settings.processes + 1}", *quiet])
