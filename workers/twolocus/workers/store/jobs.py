"""Jobs as their owners see them. The record in Redis is the truth; `jobs.lua` makes every change."""

import hashlib
import json
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import zstandard

from twolocus.engine.errors import InputError
from twolocus.engine.schema import ReplyModel
from twolocus.engine.versions import versions
from twolocus.workers.errors import NotFoundError, Problem, TooManyJobsError
from twolocus.workers.settings import Settings
from twolocus.workers.store.connection import key, require_room

SCRIPT = Path(__file__).with_suffix(".lua").read_text()


class Progress(ReplyModel):
    """Steps of work. The total grows if an analysis finds that it needs another stage."""

    completed: int
    total: int


class JobSummary(ReplyModel):
    id: str
    kind: str
    status: str
    """One of queued, running, succeeded, failed and cancelled."""
    done: bool
    progress: Progress
    labels: dict[str, str]
    dataset_id: str | None = None
    created_at: datetime
    started_at: datetime | None = None
    finished_at: datetime | None = None
    error: Problem | None = None
    webhook_status: str | None = None
    """With a webhook: pending, delivered or abandoned."""


@dataclass(frozen=True)
class Idempotency:
    key: str
    body_hash: str

    def stored_at(self, owner: str) -> str:
        return key("idempotency", owner, hashlib.sha256(self.key.encode()).hexdigest())


@dataclass(frozen=True)
class NewJob:
    kind: str
    labels: dict[str, str]
    dataset_id: str | None
    webhook_url: str | None
    request: bytes
    plan: bytes
    chunk_count: int


class JobStore:
    """The jobs of one owner. Those of another do not exist here."""

    def __init__(self, redis: Any, settings: Settings, owner: str) -> None:
        self._redis, self._settings, self._owner = redis, settings, owner
        self._script = redis.register_script(SCRIPT)

    def repeated(self, idempotency: Idempotency) -> str | None:
        """The job that this key already started."""
        if (found := self._redis.get(idempotency.stored_at(self._owner))) is None:
            return None
        if self._redis.hget(key("job", found.decode()), "body_hash") != idempotency.body_hash.encode():
            raise InputError("This Idempotency-Key was already used with another request.")
        return str(found.decode())

    def accept(self, job: NewJob, idempotency: Idempotency | None) -> tuple[str, list[bytes]]:
        """Store a job for good. Returns its id and the tasks to publish."""
        request = zstandard.compress(job.request)
        require_room(self._redis, self._settings, len(request) + len(job.plan))
        fields = {
            "owner": self._owner,
            "kind": job.kind,
            "engine": versions().engine,
            "labels": json.dumps(job.labels),
        }
        if job.dataset_id:
            fields["dataset_id"] = job.dataset_id
        if idempotency:
            fields |= {"idempotency": idempotency.stored_at(self._owner), "body_hash": idempotency.body_hash}
        if job.webhook_url:
            fields |= {"webhook_url": job.webhook_url, "webhook_status": "pending"}
        labels = [f"{name}:{value}" for name, value in job.labels.items()]
        record = json.dumps(fields | {"indexes": json.dumps(self._indexes(job.kind, None, labels))})
        most = self._settings.max_unfinished_jobs
        match self._script(
            args=["accept", secrets.token_hex(12), record, request, job.plan, job.chunk_count, most]
        ):
            case [b"accepted", job_id, tasks]:
                return job_id.decode(), tasks
            case [b"exists", job_id]:
                return (idempotency and self.repeated(idempotency)) or job_id.decode(), []
            case [b"too_many"]:
                raise TooManyJobsError(f"You already have {most} unfinished jobs, which is the limit.")
            case _:
                raise InputError("The dataset was deleted meanwhile.", "/dataset_id")

    def summary(self, job_id: str) -> JobSummary:
        record = self._redis.hgetall(key("job", job_id)) if job_id.isalnum() else {}
        if record.get(b"owner") != self._owner.encode():
            raise NotFoundError("There is no such job.")
        return summarise(job_id, record)

    def document(self, job: JobSummary, name: str) -> bytes:
        """The JSON of a job's `request` or `result`."""
        if (stored := self._redis.get(key("job", job.id, name))) is None:
            raise NotFoundError(f"The job has no {name}.")
        return zstandard.decompress(stored)

    def kept_part(self, job: JobSummary, index: int) -> bytes:
        if (part := self._redis.hget(key("job", job.id, "kept"), index)) is None:
            raise NotFoundError("There is no such job.")
        return bytes(part)

    def page(
        self, kind: str | None, status: str | None, labels: Sequence[str], before: str | None, limit: int
    ) -> tuple[list[JobSummary], str | None]:
        """The newest jobs that match, and the `before` of the next page if there is one."""
        ids = self._script(args=["list", before or "+inf", limit + 1, *self._indexes(kind, status, labels)])
        pipeline = self._redis.pipeline(transaction=False)
        for job_id in ids:
            pipeline.hgetall(key("job", job_id.decode()))
        found = [
            (job_id.decode(), record)
            for job_id, record in zip(ids, pipeline.execute(), strict=True)
            if record
        ]
        following = found[:limit][-1][1][b"number"].decode() if found and len(ids) > limit else None
        return [summarise(*job) for job in found[:limit]], following

    def cancel(self, job_id: str) -> None:
        self._script(args=["cancel", self.summary(job_id).id])

    def delete(self, job_id: str) -> None:
        self._script(args=["delete", self.summary(job_id).id])

    def _indexes(self, kind: str | None, status: str | None, labels: Sequence[str]) -> list[str]:
        filters = [("kind", kind), ("status", status), *(("label", label) for label in labels)]
        return [
            key("jobs", self._owner),
            *(key("jobs", self._owner, by, value) for by, value in filters if value),
        ]


def summarise(job_id: str, stored: dict[bytes, bytes]) -> JobSummary:
    record = {name.decode(): value.decode() for name, value in stored.items()}
    times = {
        name: datetime.fromtimestamp(int(value) / 1000, UTC)
        for name, value in record.items()
        if name.endswith("_at")
    }
    parsed = {name: json.loads(record[name]) for name in ("labels", "error") if name in record}
    return JobSummary.model_validate(
        record | times | parsed | {"id": job_id, "done": "finished_at" in record, "progress": record}
    )
