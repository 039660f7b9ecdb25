"""Running one task under a lease."""

import logging
import threading
import time
from contextlib import suppress

from celery import Celery
from redis import RedisError

from twolocus.engine.registry import JOBS
from twolocus.engine.schema import JobRequest
from twolocus.engine.stages import Stage
from twolocus.workers.errors import REFUSALS, Problem, problem_of
from twolocus.workers.packing import pack, pack_stage, unpack_part, unpack_stage
from twolocus.workers.queue.broker import publish
from twolocus.workers.queue.periodic import repeat
from twolocus.workers.settings import Settings
from twolocus.workers.store.connection import connect
from twolocus.workers.store.datasets import DatasetStore
from twolocus.workers.store.tasks import BROKER_LIST, Lease, LeaseLostError, TaskStore

STARVED_SECONDS = 10
SHORT_TURN_SECONDS = 0.1

log = logging.getLogger(__name__)


class Runner:
    def __init__(self, settings: Settings, celery: Celery) -> None:
        self._settings, self._celery = settings, celery
        self._redis = connect(settings)
        self.tasks = TaskStore(self._redis, settings)
        self._busy = False
        self._starved_since: float | None = None
        self._last_stage: tuple[str, Stage] | None = None

    def is_starved(self) -> bool:
        """Whether messages have long been waiting while this process had nothing to do. Ask about once a second."""
        now, since, self._starved_since = time.monotonic(), self._starved_since, None
        if not self._busy and self._redis.llen(BROKER_LIST):
            self._starved_since = since or now
        return now - (self._starved_since or now) > STARVED_SECONDS

    def run(self, task: str) -> None:
        self._busy, self._starved_since = True, None
        started = time.monotonic()
        try:
            following = self._run_if_claimed(task)
            while len(following) == 1 and self._may_skip_queue(following[0], time.monotonic() - started):
                following = self._run_if_claimed(following[0].decode())
            publish(self._celery, following)
        except LeaseLostError:
            pass
        except RedisError as error:
            log.warning("Redis is away, so the sweeper will hand this task out again: %s", error)
        finally:
            self._busy, self._starved_since = False, None

    def _may_skip_queue(self, task: bytes, seconds: float) -> bool:
        """A job waits for no other if it needs only combining, or its turn has been short, or none is waiting."""
        # Chained tasks share one time limit, so they take only a sliver of it.
        has_time = seconds < self._settings.chunk_seconds / 100
        return task.endswith(b":combine") or (
            has_time and (seconds < SHORT_TURN_SECONDS or not self._redis.llen(BROKER_LIST))
        )

    def _run_if_claimed(self, task: str) -> list[bytes]:
        lease, following = self.tasks.claim(task)
        if lease is None:
            return following
        renewing = self._keep_renewing(lease)
        try:
            return self._step(lease)
        except LeaseLostError:
            raise
        except RedisError:
            return self.tasks.release(lease)
        except Exception as error:
            return self.tasks.fail(lease, _problem(error, lease))
        finally:
            renewing.set()

    def _keep_renewing(self, lease: Lease) -> threading.Event:
        def renew() -> None:
            # A lost lease needs no action here: the store will turn the task's result away.
            with suppress(LeaseLostError):
                self.tasks.renew(lease)

        return repeat(renew, self._settings.lease_seconds / 5)

    def _step(self, lease: Lease) -> list[bytes]:
        analysis = JOBS[lease.kind]
        if lease.step == "prepare":
            request, datasets, dataset_id = self._inputs(lease)
            outcome = analysis.prepare(request, datasets.open(dataset_id) if dataset_id else None)
        elif lease.step == "combine":
            stage = self._stage(lease)
            outcome = stage.combine(unpack_part(part, stage) for part in self.tasks.parts(lease))
        else:
            stage = self._stage(lease)
            return self.tasks.store_part(lease, pack(stage.run(stage.schedule[int(lease.step)])))
        if isinstance(outcome, Stage):
            return self.tasks.next_stage(lease, pack_stage(outcome), len(outcome.schedule))
        request, datasets, dataset_id = self._inputs(lease)
        result = outcome.stamp(request, dataset_id and datasets.summary(dataset_id).content_hash).to_json()
        following = self.tasks.succeed(lease, result, keep_parts=analysis.keeps_parts)
        log.info("Job succeeded", extra={"job_id": lease.job_id})
        return following

    def _stage(self, lease: Lease) -> Stage:
        """A stage can hold a whole dataset, and the next task is most often of the same one."""
        if self._last_stage is None or self._last_stage[0] != lease.stage:
            packed = self.tasks.plan(lease)
            self.tasks.renew(lease)  # Proves that the job had not moved on to another stage.
            self._last_stage = lease.stage, unpack_stage(packed)
        return self._last_stage[1]

    def _inputs(self, lease: Lease) -> tuple[JobRequest, DatasetStore, str | None]:
        request = JOBS[lease.kind].request_type.model_validate_json(self.tasks.request(lease))
        return (
            request,
            DatasetStore(self._redis, self._settings, self.tasks.owner(lease)),
            request.dataset_used(),
        )


def _problem(error: Exception, lease: Lease) -> Problem:
    if isinstance(error, REFUSALS):
        return problem_of(error)
    log.error("Job failed", exc_info=error, extra={"job_id": lease.job_id})
    detail = f"The analysis stopped with {type(error).__name__}: {str(error)[:300]}"
    return Problem.of(500, "engine_error", f"{detail} This is a fault in twolocus, not in your request.")
