"""What a finished job offers beside its result."""

from typing import cast

from twolocus.engine.registry import JOBS
from twolocus.engine.reports.rendering import JobDetails
from twolocus.engine.reports.result import JobResult
from twolocus.engine.schema import ReplyModel
from twolocus.workers.packing import unpack
from twolocus.workers.store.jobs import JobStore, JobSummary

MEDIA_TYPES = {
    "html": "text/html",
    "txt": "text/plain",
    "svg": "image/svg+xml",
    "png": "image/png",
    "csv": "text/csv",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}


class Artifact(ReplyModel):
    name: str
    media_type: str
    url: str


class JobWithArtifacts(JobSummary):
    artifacts: list[Artifact] | None = None
    """Once the job has succeeded. Each is made when it is asked for."""


def list_artifacts(job: JobSummary, result: JobResult) -> list[Artifact]:
    return [
        Artifact(name=name, media_type=media_type_of(name), url=f"/v1/jobs/{job.id}/artifacts/{name}")
        for name in result.presentation().artifacts()
    ]


def media_type_of(name: str) -> str:
    return MEDIA_TYPES[name.rpartition(".")[2]]


def stored_result(jobs: JobStore, job: JobSummary) -> JobResult:
    result: JobResult = JOBS[job.kind].restore(jobs.document(job, "result"))
    result.keep(lambda kind, index: unpack(jobs.kept_part(job, index), kind))
    return result


def render(kind: str, result: bytes, name: str, job: JobDetails) -> bytes:
    """This runs in a process of its own, which alone pays for importing matplotlib."""
    return cast(bytes, JOBS[kind].restore(result).artifact(name, job))
