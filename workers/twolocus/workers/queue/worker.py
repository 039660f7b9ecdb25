"""The Celery worker. Each of its pool processes imports this module afresh."""

import logging
import os
import signal
from functools import cache
from typing import TYPE_CHECKING

from celery import signals

from twolocus.workers.logs import configure_logs
from twolocus.workers.queue.broker import RUN_TASK, create_celery, publish
from twolocus.workers.queue.periodic import repeat
from twolocus.workers.settings import Settings

if TYPE_CHECKING:
    from twolocus.workers.queue.runner import Runner

log = logging.getLogger(__name__)
settings = Settings()
celery = create_celery(settings)


@cache
def _runner() -> "Runner":
    # Imported here, so that Celery's main process is spared the engine's time and memory.
    from twolocus.workers.kernels import are_compiled, load_kernels
    from twolocus.workers.queue.runner import Runner

    # Otherwise each kernel is compiled when a job first needs it, unless the supervisor gets there first.
    if are_compiled():
        load_kernels()
    return Runner(settings, celery)


@celery.task(name=RUN_TASK)
def run(task: str) -> None:
    _runner().run(task)


@signals.setup_logging.connect
def _set_up_logs(**_: object) -> None:
    configure_logs(settings)


@signals.worker_process_init.connect
def _get_ready(**_: object) -> None:
    configure_logs(settings)
    main_process = os.getppid()
    try:
        tasks = _runner().tasks
    except Exception:
        # Celery would log this and keep a process that can never run a task.
        log.exception("A worker process could not start")
        os._exit(1)

    def announce_and_sweep() -> None:
        tasks.announce()
        publish(celery, tasks.sweep())
        if _runner().is_starved():
            log.error("Celery has stopped handing out tasks, so this worker ends to be started afresh")
            os.kill(main_process, signal.SIGKILL)
            os._exit(1)

    repeat(announce_and_sweep, min(1, settings.lease_seconds / 5))


def main() -> None:
    quiet = ["--without-mingle", "--without-gossip", "--without-heartbeat"]
    celery.start(["--quiet", "worker", f"--concurrency={settings.processes}", *quiet])
