"""Jobs as their owners see them. The record in Redis is the truth; `jobs.lua` makes every change."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any

import zstandard

from twolocus.engine.errors import InputError
from twolocus.engine.schema import JobRequest, ReplyModel
from twolocus.engine.versions import versions
from twolocus.workers.errors import NotFoundError, Problem, TooManyJobsError
from twolocus.workers.packing import PackedStage
from twolocus.workers.settings import Settings
from twolocus.workers.store import disk
from twolocus.workers.store.connection import key
from twolocus.workers.store.idempotency import Idempotency
from twolocus.workers.store.script import operate
from twolocus.workers.store.space import Room, require_storable

EPOCH = datetime.fromtimestamp(0, UTC)
CHANGING = b"status", b"completed", b"total", b"stored_bytes", b"webhook_status"


class Progress(ReplyModel):
    """Steps of work. The total grows if an analysis finds that it needs another stage."""

    completed: int
    total: int
    seconds_left: int | None = None
    """Of a running job, at its pace so far. It grows too if the analysis needs another stage."""


class JobSummary(ReplyModel):
    id: str
    kind: str
    status: str
    """One of queued, running, succeeded, failed and cancelled."""
    done: bool
    progress: Progress
    labels: dict[str, str]
    dataset_id: str | None = None
    stored_bytes: int
    """What it counts against your quota. For an unfinished job this includes what is reserved."""
    created_at: datetime
    started_at: datetime | None = None
    finished_at: datetime | None = None
    error: Problem | None = None
    webhook_status: str | None = None
    """With a webhook: pending, delivered or abandoned."""


@dataclass(frozen=True)
class StoredJob:
    """A job's record, parsed only as far as it is used."""

    id: str
    record: dict[bytes, bytes]

    @cached_property
    def summary(self) -> JobSummary:
        record = {name.decode(): value.decode() for name, value in self.record.items()}
        times = {
            name: datetime.fromtimestamp(int(value) / 1000, UTC)
            for name, value in record.items()
            if name.endswith("_at")
        }
        parsed = {name: json.loads(record[name]) for name in ("labels", "error") if name in record}
        return JobSummary.model_validate(
            record | times | parsed | {"id": self.id, "done": self.done, "progress": record}
        )

    @property
    def done(self) -> bool:
        return b"finished_at" in self.record

    @property
    def state(self) -> bytes:
        """This changes whenever the summary does."""
        return b" ".join([self.id.encode(), *(self.record.get(name, b"") for name in CHANGING)])

    def field(self, name: str) -> str:
        """Empty if the record lacks it."""
        return self.record.get(name.encode(), b"").decode()


@dataclass(frozen=True)
class JobFilter:
    kind: str | None = None
    status: str | None = None
    labels: Sequence[str] = ()
    dataset_id: str | None = None
    earliest: datetime | None = None
    latest: datetime | None = None
    """A time without a zone is in UTC."""

    @property
    def milliseconds(self) -> list[int]:
        limits = self.earliest or datetime.min, self.latest or datetime.max
        return [
            -((EPOCH - each.replace(tzinfo=each.tzinfo or UTC)) // timedelta(milliseconds=1))
            for each in limits
        ]


class JobStore:
    """The jobs of one owner. Those of another do not exist here."""

    def __init__(self, redis: Any, settings: Settings, owner: str) -> None:
        self._redis, self._settings, self._owner = redis, settings, owner

    def accept(
        self,
        job_id: str,
        kind: str,
        request: JobRequest,
        first: PackedStage,
        idempotency: Idempotency | None,
    ) -> str:
        """Store a job for good, and give its id or that of its double. Without a plan, a worker prepares it."""
        labels = [f"{name}:{value}" for name, value in request.labels.items()]
        fields = {
            "owner": self._owner,
            "kind": kind,
            "engine": versions().engine,
            "labels": json.dumps(request.labels),
            "indexes": json.dumps(self._indexes(JobFilter(kind, labels=labels))),
        }
        if dataset_id := request.dataset_used():
            fields["dataset_id"] = dataset_id
        if idempotency:
            fields |= idempotency.fields
        if request.webhook_url:
            fields |= {"webhook_url": request.webhook_url, "webhook_status": "pending"}
        body = zstandard.compress(request.model_dump_json(exclude_none=True).encode())
        require_storable(self._redis, body, first.plan)
        most, room = self._settings.max_unfinished_jobs, Room.of(self._redis, self._settings)
        match operate(self._redis, "accept", job_id, json.dumps(fields), body, most, room.to_json(), *first):
            case [b"accepted", _]:
                return job_id
            case [b"exists", other]:
                return (idempotency and idempotency.earlier(self._redis)) or str(other.decode())
            case [b"too_many"]:
                raise TooManyJobsError(f"You already have {most} unfinished jobs, which is the limit.")
            case [limit, held]:
                raise room.refusal(limit, held, len(body) + len(first.plan) + first.kept_bytes)
            case _:
                raise InputError("The dataset was deleted meanwhile.", "/dataset_id")

    def read(self, job_id: str) -> StoredJob:
        return self._own(job_id, self._redis.hgetall(key("job", job_id)) if job_id.isalnum() else {})

    async def read_async(self, client: Any, job_id: str) -> StoredJob:
        """For polling, where the change to a thread would cost more than the read."""
        return self._own(job_id, await client.hgetall(key("job", job_id)) if job_id.isalnum() else {})

    def _own(self, job_id: str, record: dict[bytes, bytes]) -> StoredJob:
        if record.get(b"owner") != self._owner.encode():
            raise NotFoundError("There is no such job.")
        return StoredJob(job_id, record)

    def annotate(self, job: StoredJob, artifacts: list[str], finding: str) -> StoredJob:
        """Add what format 1 did not store: the names of the artifacts, and the summary if the result has none."""
        fields = {"artifacts": " ".join(artifacts), "finding": finding}
        if disk.can_write(self._redis, self._settings):
            operate(self._redis, "annotate", job.id, json.dumps(fields))
        return StoredJob(
            job.id, job.record | {name.encode(): value.encode() for name, value in fields.items()}
        )

    def document(self, job: StoredJob, name: str) -> bytes:
        """The JSON of a job's `request` or `result`."""
        if (stored := self._redis.get(key("job", job.id, name))) is None:
            raise NotFoundError(f"The job has no {name}.")
        return zstandard.decompress(stored)

    def kept_part(self, job: StoredJob, index: int) -> bytes:
        if (part := self._redis.hget(key("job", job.id, "kept"), index)) is None:
            raise NotFoundError("There is no such job.")
        return bytes(part)

    def page(self, wanted: JobFilter, before: str | None, limit: int) -> tuple[list[JobSummary], str | None]:
        """The newest jobs that match, and the `before` of the next page if there is one."""
        earliest, latest = wanted.milliseconds
        # A job's number is never much above the microsecond of its creation.
        start = before or 1000 * (latest + 1000)
        ids = operate(self._redis, "list", start, limit + 1, earliest, latest, *self._indexes(wanted))
        pipeline = self._redis.pipeline(transaction=False)
        for job_id in ids:
            pipeline.hgetall(key("job", job_id.decode()))
        found = [
            (job_id.decode(), record)
            for job_id, record in zip(ids, pipeline.execute(), strict=True)
            if record
        ]
        following = found[:limit][-1][1][b"number"].decode() if found and len(ids) > limit else None
        return [StoredJob(*job).summary for job in found[:limit]], following

    def cancel(self, job_id: str) -> None:
        self._remove("cancel", job_id)

    def delete(self, job_id: str) -> None:
        self._remove("delete", job_id)

    def _remove(self, operation: str, job_id: str) -> None:
        self.read(job_id)
        disk.spend_reserve(disk.store_directory(self._redis, self._settings))
        operate(self._redis, operation, job_id)

    def _indexes(self, wanted: JobFilter) -> list[str]:
        filters = [("kind", wanted.kind), ("status", wanted.status), ("dataset", wanted.dataset_id)]
        filters += [("label", label) for label in wanted.labels]
        return [
            key("jobs", self._owner),
            *(key("jobs", self._owner, by, value) for by, value in filters if value),
        ]
