"""A finished job's figures, tables and report, and a simulation's data."""

from typing import Annotated, cast

import anyio
from anyio import to_process
from fastapi import APIRouter, Body, Path, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from pydantic import Field

from twolocus.engine.data.description import DatasetDescription
from twolocus.engine.data.table import examples
from twolocus.engine.reports.rendering import JobDetails
from twolocus.engine.reports.result import JobResult
from twolocus.engine.schema import Label, RequestModel
from twolocus.engine.studies.simulation.result import SimulationResult
from twolocus.service.artifacts import MEDIA_TYPES, media_type_of, render, stored_result
from twolocus.service.backend import Datasets, Jobs
from twolocus.service.routes.jobs import find_job
from twolocus.service.routes.replies import ReadId, json_response
from twolocus.workers.errors import ConflictError, NotFoundError
from twolocus.workers.store.blocks import PackedDataset
from twolocus.workers.store.jobs import JobStore, JobSummary

RENDERING_PROCESSES = anyio.CapacityLimiter(2)
NO_SCRIPTS = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
BINARY = {
    media_type: {"schema": {"type": "string", "format": "binary"}} for media_type in MEDIA_TYPES.values()
}

router = APIRouter()


class KeepDatasetRequest(RequestModel):
    number: int = Field(1, ge=1)
    """Which of the simulation's data sets, from 1."""
    name: Label | None = None


def _succeeded(jobs: JobStore, job_id: str, kind: str | None = None) -> tuple[JobSummary, JobResult]:
    if (job := find_job(jobs, job_id, kind)).status != "succeeded":
        raise ConflictError(f"The job's status is {job.status}, so it has no result.")
    return job, stored_result(jobs, job)


@router.get(
    "/v1/jobs/{id}/artifacts/{name}",
    tags=["jobs"],
    response_class=Response,
    responses={200: {"content": BINARY}},
)
async def get_artifact(
    jobs: Jobs, job_id: ReadId, name: Annotated[str, Path(examples=["report.html"])]
) -> Response:
    """One of the job's `artifacts`. A simulation has `dataset-N.csv` for each of its data sets."""
    job, result = await run_in_threadpool(_succeeded, jobs, job_id)
    if pieces := result.download(name):
        return StreamingResponse(pieces, media_type=media_type_of(name))
    if name not in (offered := result.presentation().artifacts()):
        raise NotFoundError(f"The job has no such artifact, only {examples(offered, 40)}.")
    stored, request = [await run_in_threadpool(jobs.document, job, each) for each in ("result", "request")]
    details = JobDetails(job.id, job.finished_at or job.created_at, job.labels, request)
    content = await to_process.run_sync(render, job.kind, stored, name, details, limiter=RENDERING_PROCESSES)
    headers = {"Content-Security-Policy": NO_SCRIPTS, "Content-Disposition": f'inline; filename="{name}"'}
    return Response(content, headers=headers, media_type=media_type_of(name))


@router.post(
    "/v1/simulations/{id}/datasets", tags=["datasets"], status_code=201, response_model=DatasetDescription
)
def keep_simulated_dataset(
    jobs: Jobs,
    datasets: Datasets,
    job_id: ReadId,
    body: Annotated[KeepDatasetRequest, Body(openapi_examples={"The first": {"value": {"number": 1}}})],
) -> Response:
    """Keep one simulated data set for any analysis. Its columns are id, trait, a, b, noise1, noise2 and so on."""
    result = cast(SimulationResult, _succeeded(jobs, job_id, "simulation")[1])
    dataset_id = datasets.add(PackedDataset.of(result.dataset(body.number, body.name)))
    return json_response(datasets.description(dataset_id), 201, f"/v1/datasets/{dataset_id}")
