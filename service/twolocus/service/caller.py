"""The store as one caller sees it."""

from dataclasses import dataclass
from typing import Any

from twolocus.workers.errors import NotFoundError
from twolocus.workers.settings import Settings
from twolocus.workers.store.datasets import DatasetStore
from twolocus.workers.store.jobs import JobFilter, JobStore, StoredJob

LATEST = "latest"


@dataclass(frozen=True)
class Caller:
    redis: Any
    settings: Settings
    owner: str

    @property
    def jobs(self) -> JobStore:
        return JobStore(self.redis, self.settings, self.owner)

    @property
    def datasets(self) -> DatasetStore:
        return DatasetStore(self.redis, self.settings, self.owner)

    def find_job(self, job_id: str, kind: str | None = None) -> StoredJob:
        if job_id == LATEST:
            job_id = next((job.id for job in self.jobs.page(JobFilter(kind), None, 1)[0]), "")
        return of_kind(self.jobs.read(job_id), kind)


def of_kind(job: StoredJob, kind: str | None) -> StoredJob:
    if kind not in (None, job.field("kind")):
        raise NotFoundError("There is no such job.")
    return job
