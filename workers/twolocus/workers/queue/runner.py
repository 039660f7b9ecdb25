"""Claiming tasks and running them, in one process of a worker."""

import logging
import time
from contextlib import suppress
from functools import partial
from operator import itemgetter

from cachetools import LRUCache
from celery import Celery
from redis import RedisError

from twolocus.engine.data.dataset import Columns
from twolocus.engine.registry import JOBS
from twolocus.engine.schema import JobRequest
from twolocus.engine.stages import Stage
from twolocus.workers.errors import REFUSALS, DiskFullError, Problem, problem_of
from twolocus.workers.packing import Sources, pack, unpack_part, unpack_stage
from twolocus.workers.queue.broker import wake
from twolocus.workers.queue.watch import watched
from twolocus.workers.settings import Settings
from twolocus.workers.store.connection import connect
from twolocus.workers.store.datasets import DatasetStore
from twolocus.workers.store.tasks import BROKER_LIST, Lease, LeaseLostError, Seat, TaskStore

STARVED_SECONDS = 10
FULL_DISK_PAUSE_SECONDS = 1
TURN_SECONDS, SMALL_TURN_SECONDS = 0.1, 0.7
"""A job keeps its process until it has had this long. In the seat for small jobs it gets time to finish."""
SHIFT_SECONDS = 1
"""Celery gets its process back after this long, so that it can shut down."""
KEPT_PLAN_BYTES, MOST_KEPT_PLANS = 2**27, 8

log = logging.getLogger(__name__)


class Runner:
    def __init__(self, settings: Settings, celery: Celery, seat: Seat) -> None:
        self._settings, self._celery, self.seat = settings, celery, seat
        self._redis = connect(settings)
        self.tasks = TaskStore(self._redis, settings)
        self._busy = False
        self._starved_since: float | None = None
        self._stages = LRUCache[str, tuple[Stage, int]](KEPT_PLAN_BYTES, itemgetter(1))

    def is_starved(self) -> bool:
        """Whether messages have long been waiting while this process had nothing to do. Ask about once a second."""
        now, since, self._starved_since = time.monotonic(), self._starved_since, None
        if not self._busy and self._redis.llen(BROKER_LIST):
            self._starved_since = since or now
        return now - (self._starved_since or now) > STARVED_SECONDS

    def work(self) -> None:
        self._busy, self._starved_since = True, None
        try:
            self._work_one_shift()
        except RedisError as error:
            log.warning("Redis is away, so the sweeper will hand the work out again: %s", error)
        finally:
            self._busy, self._starved_since = False, None

    def _work_one_shift(self) -> None:
        turn_ends, shift_ends = 0.0, time.monotonic() + SHIFT_SECONDS
        last: Lease | None = None
        while (now := time.monotonic()) < max(shift_ends, turn_ends):
            lease, calls = self.tasks.claim(self.seat, last, in_turn=now < turn_ends)
            if lease is None:
                return
            wake(self._celery, calls)
            if now < shift_ends and (last is None or last.job_id != lease.job_id):
                turn_ends = now + (SMALL_TURN_SECONDS if lease.has_small_seat else TURN_SECONDS)
            with suppress(LeaseLostError, DiskFullError), watched(self.tasks, lease, self._settings):
                self._attempt(last := lease)
        wake(self._celery, self.tasks.calls())

    def _attempt(self, lease: Lease) -> None:
        try:
            self._step(lease)
        except LeaseLostError:
            raise
        except DiskFullError:
            log.warning("The store's disk has no room for a step's outcome", extra={"job_id": lease.job_id})
            time.sleep(FULL_DISK_PAUSE_SECONDS)
            self.tasks.release(lease)
        except RedisError as error:
            # A pipeline's message would quote the command, and with it the data.
            cause = f"{type(error).__name__}: {str(error).rpartition('caused error: ')[2][:300]}"
            log.warning("Redis failed a step: %s", cause, extra={"job_id": lease.job_id})
            detail = f"Redis failed one step of this job three times, with {cause}"
            self.tasks.try_again(lease, Problem.of(500, "store_error", detail))
        except Exception as error:
            self.tasks.fail(lease, _problem(error, lease))

    def _step(self, lease: Lease) -> None:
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
            return self.tasks.next_stage(lease, outcome)
        request, datasets, dataset_id = self._inputs(lease)
        result = outcome.stamp(request, dataset_id and datasets.summary(dataset_id).content_hash)
        artifacts = result.presentation().artifacts()
        self.tasks.succeed(lease, result.to_json(), artifacts, keep_parts=analysis.keeps_parts)
        return log.info("Job succeeded", extra={"job_id": lease.job_id})

    def _stage(self, lease: Lease) -> Stage:
        """Jobs take turns, so the latest plans are kept."""
        if lease.stage not in self._stages:
            packed = self.tasks.plan(lease)
            self.tasks.require_held(lease)  # Otherwise the plan might be that of a later stage.
            for earlier in [name for name in self._stages if name.startswith(f"{lease.job_id}:")]:
                del self._stages[earlier]
            weight = min(max(len(packed), KEPT_PLAN_BYTES // MOST_KEPT_PLANS), KEPT_PLAN_BYTES // 2)
            self._stages[lease.stage] = (
                unpack_stage(
                    packed, Sources(partial(self.tasks.shelved, lease.job_id), partial(self._dataset, lease))
                ),
                weight,
            )
        return self._stages[lease.stage][0]

    def _dataset(self, lease: Lease) -> Columns:
        _, datasets, dataset_id = self._inputs(lease)
        return datasets.open(dataset_id or "")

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
    if isinstance(error, MemoryError):
        return Problem.of(500, "worker_died", "One step of this job needs more memory than its worker has.")
    log.error("Job failed", exc_info=error, extra={"job_id": lease.job_id})
    detail = f"The analysis stopped with {type(error).__name__}: {str(error)[:300]}"
    return Problem.of(500, "engine_error", f"{detail} This is a fault in twolocus, not in your request.")
