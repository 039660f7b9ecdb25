"""Jobs of any kind: reading, waiting, listing, cancelling and deleting."""

import asyncio
import time
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Annotated, Literal

import anyio
import msgspec
from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from twolocus.engine.errors import InputError
from twolocus.engine.registry import JOBS
from twolocus.engine.schema import AnyObject, ReplyModel
from twolocus.service import errands
from twolocus.service.backend import Backend, Calling, backend_of, caller_of
from twolocus.service.caller import LATEST, Caller, of_kind
from twolocus.service.routes.artifacts import JobWithArtifacts, list_artifacts
from twolocus.service.routes.replies import (
    Cursor,
    ExactId,
    Labels,
    Limit,
    ReadId,
    checked_labels,
    is_unchanged,
    json_response,
    tagged,
)
from twolocus.workers.store.jobs import JobFilter, JobSummary, StoredJob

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


async def job_when_done(request: Request, job_id: str, wait: float, kind: str | None = None) -> Response:
    """The job once it is done, the time is up, or the caller has gone."""
    backend, caller = await backend_of(request), await caller_of(request)
    if job_id == LATEST:
        job_id = (await run_in_threadpool(caller.find_job, job_id, kind)).id
    job = of_kind(await backend.read_job(caller, job_id), kind)
    request.state.job_id = job_id
    if wait and not job.done:
        job = await _ended(request, backend, caller, job_id, min(wait, LONGEST_WAIT))
    if is_unchanged(request, headers := tagged(job.state)):
        return Response(status_code=304, headers=headers)
    if job.field("status") != "succeeded":
        return json_response(job.summary.to_json(), headers=headers)
    if not (body := backend.replies.get(headers["ETag"])):
        if not job.field("artifacts"):
            helpers = backend.helpers
            job = await helpers.run(helpers.drawing, caller.owner, partial(errands.annotate, job_id))
        body = await run_in_threadpool(_with_result, caller, job)
        with suppress(ValueError):  # It is larger than the whole cache.
            backend.replies[headers["ETag"]] = body
    return json_response(body, headers=headers)


async def _ended(
    request: Request, backend: Backend, caller: Caller, job_id: str, seconds: float
) -> StoredJob:
    deadline, leaving = time.monotonic() + seconds, asyncio.create_task(_disconnection(request))
    with backend.endings.alarm(job_id) as alarm:
        leaving.add_done_callback(lambda _: alarm.set())
        try:
            while True:
                alarm.clear()
                job = await backend.read_job(caller, job_id)
                if job.done or leaving.done() or time.monotonic() >= deadline:
                    return job
                with anyio.move_on_after(deadline - time.monotonic()):
                    await alarm.wait()
        finally:
            leaving.cancel()


async def _disconnection(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


def _with_result(caller: Caller, job: StoredJob) -> bytes:
    """A result was valid when it was stored, so it is spliced in as it is."""
    listed = msgspec.json.encode(
        list_artifacts(caller.settings.root_path, job.id, job.field("artifacts").split())
    )
    finding = b'"summary":%b,' % msgspec.json.encode(job.field("finding")) if job.field("finding") else b""
    fields = memoryview(caller.jobs.document(job, "result"))[1:]
    return b"".join(
        [job.summary.to_json()[:-1], b',"artifacts":', listed, b',"result":{', finding, fields, b"}"]
    )


@router.get("", response_model_exclude_none=True)
def list_jobs(
    caller: Calling,
    kind: Annotated[str | None, Query(max_length=100, description="Such as `penetrance_fit`.")] = None,
    status: Status | None = None,
    label: Labels = None,
    dataset_id: Annotated[
        str | None, Query(max_length=100, description="Those that used this dataset.")
    ] = None,
    created_from: Annotated[
        datetime | None,
        Query(
            description="At or after this time or date; UTC unless it has a zone.",
            examples=["2020-01-01T00:00:00Z"],
        ),
    ] = None,
    created_before: Annotated[datetime | None, Query(description="Before this time or date.")] = None,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> JobPage:
    """Your jobs, newest first and without their results."""
    if kind is not None and kind not in JOBS:
        raise InputError(f"There is no such kind of job, only {', '.join(JOBS)}.", parameter="kind")
    wanted = JobFilter(kind, status, checked_labels(label), dataset_id, created_from, created_before)
    found, following = caller.jobs.page(wanted, cursor, limit)
    return JobPage(jobs=found, next_cursor=following)


@router.get("/{id}", response_model=Job)
async def get_job(request: Request, job_id: ReadId, wait: Wait = 0) -> Response:
    return await job_when_done(request, job_id, wait)


@router.get("/{id}/request", response_model=AnyObject)
def get_job_request(caller: Calling, job_id: ReadId) -> Response:
    """The request with its defaults and seed filled in. Posting it again gives the same result."""
    return json_response(caller.jobs.document(caller.find_job(job_id), "request"))


@router.post("/{id}/cancel", response_model=Job)
async def cancel_job(request: Request, caller: Calling, job_id: ExactId) -> Response:
    """Stop a job. One that is already done stays as it is."""
    await run_in_threadpool(caller.jobs.cancel, job_id)
    return await job_when_done(request, job_id, 0)


@router.delete("/{id}", status_code=204)
def delete_job(caller: Calling, job_id: ExactId) -> None:
    """Remove a job and its result for good, stopping it if it still runs."""
    caller.jobs.delete(job_id)
