"""Running one task under a lease."""

import logging
import threading
import time
from contextlib import suppress
from typing import Any

import msgspec
from celery import Celery
from redis import RedisError

from twolocus.engine.errors import NoAnswerError
from twolocus.workers.analyses.definition import JobRequest, Provenance, Stage
from twolocus.workers.analyses.registry import ANALYSES
from twolocus.workers.errors import InputError, Problem, RefusalError
from twolocus.workers.packing import pack, unpack
from twolocus.workers.queue.broker import publish
from twolocus.workers.queue.periodic import repeat
from twolocus.workers.settings import Settings
from twolocus.workers.store.connection import connect
from twolocus.workers.store.datasets import DatasetStore
from twolocus.workers.store.tasks import BROKER_LIST, Lease, LeaseLostError, TaskStore
from twolocus.workers.tables.dataset import Dataset

STARVED_SECONDS = 10

log = logging.getLogger(__name__)


class Runner:
    def __init__(self, settings: Settings, celery: Celery) -> None:
        self._settings, self._celery = settings, celery
        self._redis = connect(settings)
        self.tasks = TaskStore(self._redis, settings)
        self._busy = False
        self._starved_since: float | None = None
        self._last_plan: tuple[str, Any] = ("", None)

    def is_starved(self) -> bool:
        """Whether messages have long been waiting while this process had nothing to do. Ask about once a second."""
        now, since, self._starved_since = time.monotonic(), self._starved_since, None
        if not self._busy and self._redis.llen(BROKER_LIST):
            self._starved_since = since or now
        return now - (self._starved_since or now) > STARVED_SECONDS

    def run(self, task: str) -> None:
        self._busy, self._starved_since = True, None
        # Chained tasks share one time limit, so they take only a sliver of it.
        chain_until = time.monotonic() + self._settings.chunk_seconds / 100
        try:
            following = self._run_if_claimed(task)
            while len(following) == 1 and self._may_skip_queue(following[0], chain_until):
                following = self._run_if_claimed(following[0].decode())
            publish(self._celery, following)
        except LeaseLostError:
            pass
        except RedisError as error:
            log.warning("Redis is away, so the sweeper will hand this task out again: %s", error)
        finally:
            self._busy, self._starved_since = False, None

    def _may_skip_queue(self, task: bytes, chain_until: float) -> bool:
        """A job that needs only combining waits for no other. Nor does a chunk, while no other job is waiting."""
        return task.endswith(b":combine") or (
            time.monotonic() < chain_until and not self._redis.llen(BROKER_LIST)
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
        analysis = ANALYSES[lease.kind]
        if lease.step == "prepare":
            outcome = analysis.prepare(*self._inputs(lease))
        elif lease.step == "combine":
            parts = (unpack(part, analysis.part_type) for part in self.tasks.parts(lease))
            outcome = analysis.combine(self._plan(lease), parts)
        else:
            return self.tasks.store_part(lease, pack(analysis.run_chunk(self._plan(lease), int(lease.step))))
        if isinstance(outcome, Stage):
            return self.tasks.next_stage(lease, pack(outcome.plan), outcome.chunk_count)
        result, provenance = (
            model.model_dump(mode="json", exclude_none=True)
            for model in (outcome, Provenance.of(*self._inputs(lease)))
        )
        following = self.tasks.succeed(
            lease, msgspec.json.encode(result | provenance), keep_parts=analysis.keeps_parts
        )
        log.info("Job succeeded", extra={"job_id": lease.job_id})
        return following

    def _plan(self, lease: Lease) -> Any:
        """A plan can hold a whole dataset, and the next task is most often of the same stage."""
        if self._last_plan[0] != lease.stage:
            packed = self.tasks.plan(lease)
            self.tasks.renew(lease)  # Proves that the job had not moved on to another stage's plan.
            self._last_plan = lease.stage, unpack(packed, ANALYSES[lease.kind].plan_type)
        return self._last_plan[1]

    def _inputs(self, lease: Lease) -> tuple[JobRequest, Dataset | None]:
        request = ANALYSES[lease.kind].request_type.model_validate_json(self.tasks.request(lease))
        if (dataset_id := request.dataset_used()) is None:
            return request, None
        return request, DatasetStore(self._redis, self._settings, self.tasks.owner(lease)).open(dataset_id)


def _problem(error: Exception, lease: Lease) -> Problem:
    if isinstance(error, NoAnswerError):
        return InputError(str(error)).problem()
    if isinstance(error, RefusalError):
        return error.problem()
    log.error("Job failed", exc_info=error, extra={"job_id": lease.job_id})
    detail = f"The analysis stopped with {type(error).__name__}: {str(error)[:300]}"
    return Problem.of(500, "engine_error", f"{detail} This is a fault in twolocus, not in your request.")
