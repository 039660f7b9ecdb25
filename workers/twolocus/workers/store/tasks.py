"""Jobs as workers see them: tasks to claim, hold and finish."""

import os
import secrets
import socket
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import zstandard

from twolocus.engine.versions import versions
from twolocus.workers.errors import Problem
from twolocus.workers.settings import Settings
from twolocus.workers.store.connection import key
from twolocus.workers.store.jobs import SCRIPT

BROKER_LIST = key("tasks")

WORKERS_DIED = Problem.of(
    500,
    "worker_died",
    "One step of this job killed its worker or ran past the time limit, three times. "
    "The usual cause is too little memory; the workers' log has more.",
)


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
    def stage(self) -> str:
        return self.task.rsplit(":", 1)[0]

    @property
    def step(self) -> str:
        """A chunk's index, `combine` or `prepare`."""
        return self.task.rsplit(":", 1)[1]


class TaskStore:
    """Methods that return a list return the tasks to publish."""

    def __init__(self, redis: Any, settings: Settings) -> None:
        self._redis = redis
        self._script = redis.register_script(SCRIPT)
        self._lease_ms = round(1000 * settings.lease_seconds)

    def claim(self, task: str) -> tuple[Lease | None, list[bytes]]:
        token = secrets.token_hex(8)
        tasks, *kind = self._script(args=["claim", task, token, self._lease_ms, versions().engine])
        return Lease(task, token, kind[0].decode()) if kind else None, tasks

    def renew(self, lease: Lease) -> None:
        self._as_holder(lease, "renew", self._lease_ms)

    def release(self, lease: Lease) -> list[bytes]:
        """Hand a task back without counting the attempt."""
        return self._as_holder(lease, "release")

    def store_part(self, lease: Lease, part: bytes) -> list[bytes]:
        return self._as_holder(lease, "store_part", lease.step, part)

    def next_stage(self, lease: Lease, plan: bytes, chunk_count: int) -> list[bytes]:
        return self._as_holder(lease, "next_stage", plan, chunk_count)

    def succeed(self, lease: Lease, result: bytes, *, keep_parts: bool) -> list[bytes]:
        return self._as_holder(lease, "succeed", zstandard.compress(result), int(keep_parts))

    def fail(self, lease: Lease, problem: Problem) -> list[bytes]:
        return self._as_holder(lease, "fail", problem.to_json())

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

    def sweep(self) -> list[bytes]:
        return list(self._script(args=["sweep", self._lease_ms, WORKERS_DIED.to_json()]))

    def announce(self) -> None:
        worker = f"{socket.gethostname()}:{os.getpid()}"
        self._script(args=["announce", f"{versions().engine}:{worker}", self._lease_ms])

    def forget_workers(self) -> None:
        self._redis.delete(key("workers"))

    def worker_hosts(self) -> list[str]:
        """The host of each live worker process."""
        return [worker.decode().split(":")[1] for worker in self._script(args=["live_workers"])]

    def _as_holder(self, lease: Lease, operation: str, *arguments: str | bytes | int) -> list[bytes]:
        tasks = self._script(args=["as_holder", operation, lease.task, lease.token, *arguments])
        if not isinstance(tasks, list):
            raise LeaseLostError
        return tasks


def _present(value: bytes | None) -> bytes:
    if value is None:
        raise LeaseLostError
    return value
