"""Jobs as workers see them: tasks to claim, hold and finish."""

import hashlib
import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import zstandard

from twolocus.engine.stages import Stage
from twolocus.engine.versions import versions
from twolocus.workers.errors import DiskFullError, Problem
from twolocus.workers.packing import pack_stage
from twolocus.workers.settings import Settings
from twolocus.workers.store.connection import key
from twolocus.workers.store.disk import can_write
from twolocus.workers.store.script import operate
from twolocus.workers.store.space import require_storable

BROKER_LIST = key("tasks")

WORKERS_DIED = Problem.of(
    500,
    "worker_died",
    "One step of this job killed its worker three times. "
    "The usual cause is too little memory; the workers' log has more.",
)


@dataclass(frozen=True)
class Seat:
    """A place in a worker's pool of processes."""

    host: str
    worker: int
    index: int

    def __str__(self) -> str:
        return f"{self.host}:{self.worker}/{self.index}"


class LeaseLostError(Exception):
    """The job was cancelled, or another worker has the task now."""


@dataclass(frozen=True)
class Lease:
    task: str
    token: str
    kind: str

    @property
    def job_id(self) -> str:
        return self.task.split(":")[0]

    @property
    def has_small_seat(self) -> bool:
        return "/small/" in self.token

    @property
    def stage(self) -> str:
        return self.task.rsplit(":", 1)[0]

    @property
    def step(self) -> str:
        """A chunk's index, `combine` or `prepare`."""
        return self.task.rsplit(":", 1)[1]


class TaskStore:
    """On a full disk nothing is claimed, swept or announced, so that Redis has nothing to write."""

    def __init__(self, redis: Any, settings: Settings) -> None:
        self._redis, self._settings = redis, settings
        self._lease_ms = round(1000 * settings.lease_seconds)

    def claim(self, seat: Seat, last: Lease | None, *, in_turn: bool) -> tuple[Lease | None, int]:
        """The task whose turn it is, and the `calls` that are due after it."""
        if not self._can_write():
            return None, 0
        asking = str(seat), secrets.token_hex(8), self._lease_ms, versions().engine, self._settings.processes
        if not (found := operate(self._redis, "claim", *asking, last.job_id if last else "", int(in_turn))):
            return None, 0
        return Lease(*(word.decode() for word in found[:3])), found[3]

    def calls(self) -> int:
        """How many messages it takes to wake a process that could claim a task."""
        return int(operate(self._redis, "calls")) if self._can_write() else 0

    def renew(self, lease: Lease) -> None:
        if self._can_write():
            self._as_holder(lease, "renew", self._lease_ms)

    def require_held(self, lease: Lease) -> None:
        if self._redis.hget(key("holders"), lease.task) != lease.token.encode():
            raise LeaseLostError

    def is_in_the_way(self, lease: Lease) -> bool:
        """Whether a small job waits for this task's seat. This only reads, and raises if the lease is lost."""
        return bool(self._as_holder(lease, "is_in_the_way", versions().engine))

    def release(self, lease: Lease) -> None:
        """Hand a task back without counting the try. If even that cannot be written, the lease runs out."""
        if self._can_write():
            self._as_holder(lease, "release")

    def give_way(self, lease: Lease) -> None:
        """Hand back the task of a job that proved not to be small."""
        self._as_holder(lease, "give_way")

    def try_again(self, lease: Lease, otherwise: Problem) -> None:
        """Hand a task back. Its third try fails the job, but one that an outage spoilt does not count."""
        self._as_holder(lease, "try_again", self._lease_ms, otherwise.to_json())

    def store_part(self, lease: Lease, part: bytes) -> None:
        self._write(lease, "store_part", lease.step, part)

    def next_stage(self, lease: Lease, stage: Stage) -> None:
        self._write(lease, "next_stage", *pack_stage(stage, partial(self._shelve, lease)))

    def _shelve(self, lease: Lease, content: bytes) -> str:
        self._write(lease, "shelve", name := hashlib.sha256(content).hexdigest()[:24], content)
        return name

    def shelved(self, job_id: str, name: str) -> bytes:
        return _present(self._redis.hget(key("job", job_id, "shelf"), name))

    def succeed(self, lease: Lease, result: bytes, artifacts: list[str], *, keep_parts: bool) -> None:
        self._write(lease, "succeed", zstandard.compress(result), " ".join(artifacts), int(keep_parts))

    def fail(self, lease: Lease, problem: Problem) -> None:
        self._write(lease, "fail", problem.to_json())

    def plan(self, lease: Lease) -> bytes:
        return _present(self._redis.get(key("job", lease.job_id, "plan")))

    def request(self, lease: Lease) -> bytes:
        return zstandard.decompress(_present(self._redis.get(key("job", lease.job_id, "request"))))

    def owner(self, lease: Lease) -> str:
        return _present(self._redis.hget(key("job", lease.job_id), "owner")).decode()

    def parts(self, lease: Lease) -> Iterator[bytes]:
        """One at a time and in index order, so neither memory nor rounding depends on the workers."""
        for index in range(int(_present(self._redis.hget(key("job", lease.job_id), "chunk_count")))):
            yield _present(self._redis.hget(key("job", lease.job_id, "parts"), index))

    def sweep(self) -> int:
        """Queue the tasks whose leases have run out, and give the `calls` that are due."""
        if not self._can_write():
            return 0
        return int(operate(self._redis, "sweep", self._lease_ms, WORKERS_DIED.to_json()))

    def take_seat(self, seat: Seat) -> None:
        if self._can_write():
            operate(self._redis, "take_seat", str(seat))

    def announce(self, seat: Seat) -> None:
        if seat.index < self._settings.processes and self._can_write():
            operate(self._redis, "announce", f"{versions().engine}:{seat}", self._lease_ms)

    def forget_workers(self) -> None:
        self._redis.delete(key("workers"))

    def worker_hosts(self) -> list[str]:
        """The host of each live worker process, apart from those kept for small jobs."""
        return [worker.decode().split(":")[1] for worker in operate(self._redis, "live_workers")]

    def _can_write(self, size: int = 0) -> bool:
        return can_write(self._redis, self._settings, size)

    def _write(self, lease: Lease, operation: str, *arguments: str | bytes | float) -> None:
        values = [argument for argument in arguments if isinstance(argument, bytes)]
        require_storable(self._redis, *values)
        if not self._can_write(sum(map(len, values))):
            raise DiskFullError("The store's disk is full.")
        self._as_holder(lease, operation, *arguments)

    def _as_holder(self, lease: Lease, operation: str, *arguments: str | bytes | float) -> int:
        if (
            answer := operate(self._redis, "as_holder", operation, lease.task, lease.token, *arguments)
        ) is None:
            raise LeaseLostError
        return int(answer)


def _present(value: bytes | None) -> bytes:
    if value is None:
        raise LeaseLostError
    return value
