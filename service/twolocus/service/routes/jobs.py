"""Jobs of any kind: reading, waiting, listing, cancelling and deleting."""

import asyncio
import time
from typing import Annotated, Literal

import msgspec
from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from twolocus.engine.schema import AnyObject, ReplyModel
from twolocus.service.artifacts import JobWithArtifacts, list_artifacts, stored_result
from twolocus.service.backend import Jobs
from twolocus.service.routes.replies import LATEST, Cursor, ExactId, Limit, ReadId, json_response
from twolocus.workers.errors import NotFoundError
from twolocus.workers.store.jobs import JobStore, JobSummary

LONGEST_WAIT = 60

Wait = Annotated[
    float,
    Query(
        ge=0,
        allow_inf_nan=False,
        description="Hold the reply until the job is done, up to this many seconds; 60 at most.",
    ),
]
Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]

router = APIRouter(prefix="/v1/jobs", tags=["jobs"])


class Job(JobWithArtifacts):
    """A job of any kind. The route of its own kind gives the same, with the result typed."""

    result: AnyObject | None = None


class JobPage(ReplyModel):
    jobs: list[JobSummary]
    next_cursor: str | None = None


def find_job(jobs: JobStore, job_id: str, kind: str | None = None) -> JobSummary:
    found = jobs.page(kind, None, [], None, 1)[0] if job_id == LATEST else [jobs.summary(job_id)]
    if not found or kind not in (None, found[0].kind):
        raise NotFoundError("There is no such job.")
    return found[0]


async def job_when_done(
    request: Request, jobs: JobStore, job_id: str, wait: float, kind: str | None = None
) -> bytes:
    """The job's JSON once it is done, the time is up, or the caller has gone."""
    started = time.monotonic()
    job = await run_in_threadpool(find_job, jobs, job_id, kind)
    request.state.job_id = job.id
    while not job.done and (waited := time.monotonic() - started) < min(wait, LONGEST_WAIT):
        if await request.is_disconnected():
            break
        await asyncio.sleep(min(0.01 + waited / 20, 0.5, wait - waited))
        job = await run_in_threadpool(jobs.summary, job.id)
    if job.status != "succeeded":
        return job.to_json()
    return await run_in_threadpool(_with_result, jobs, job)


def _with_result(jobs: JobStore, job: JobSummary) -> bytes:
    result = stored_result(jobs, job)
    reply = JobWithArtifacts(**dict(job), artifacts=list_artifacts(job, result)).to_dict()
    return msgspec.json.encode(reply | {"result": msgspec.Raw(result.to_json())})


@router.get("", response_model_exclude_none=True)
def list_jobs(
    jobs: Jobs,
    kind: Annotated[str | None, Query(max_length=100, description="Such as `penetrance_fit`.")] = None,
    status: Status | None = None,
    label: Annotated[
        list[str] | None, Query(max_length=20, description="`name:value`; all must match.")
    ] = None,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> JobPage:
    """Your jobs, newest first and without their results."""
    found, following = jobs.page(kind, status, label or [], cursor, limit)
    return JobPage(jobs=found, next_cursor=following)


@router.get("/{id}", response_model=Job)
async def get_job(request: Request, jobs: Jobs, job_id: ReadId, wait: Wait = 0) -> Response:
    return json_response(await job_when_done(request, jobs, job_id, wait))


@router.get("/{id}/request", response_model=AnyObject)
def get_job_request(jobs: Jobs, job_id: ReadId) -> Response:
    """The request with its defaults and seed filled in. Posting it again gives the same result."""
    return json_response(jobs.document(find_job(jobs, job_id), "request"))


@router.post("/{id}/cancel", response_model=Job)
async def cancel_job(request: Request, jobs: Jobs, job_id: ExactId) -> Response:
    """Stop a job. One that is already done stays as it is."""
    await run_in_threadpool(jobs.cancel, job_id)
    return json_response(await job_when_done(request, jobs, job_id, 0))


@router.delete("/{id}", status_code=204)
def delete_job(jobs: Jobs, job_id: ExactId) -> None:
    """Remove a job and its result for good, stopping it if it still runs."""
    jobs.delete(job_id)
