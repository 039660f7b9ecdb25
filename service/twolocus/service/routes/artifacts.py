"""A finished job's figures, tables and report, and a simulation's data."""

import io
import re
from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any

import anyio
import msgspec
import pyarrow as pa
from anyio import to_process
from fastapi import APIRouter, Body, Path, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from pyarrow import csv
from pydantic import Field

from twolocus.service.backend import Datasets, Jobs
from twolocus.service.reports.artifacts import MEDIA_TYPES, list_artifacts
from twolocus.service.reports.rendering import render
from twolocus.service.reports.spreadsheets import as_csv_text
from twolocus.service.routes.jobs import find_job
from twolocus.service.routes.replies import ReadId, json_response
from twolocus.workers.analyses.studies.simulated_tables import simulated_tables
from twolocus.workers.errors import ConflictError, InputError, NotFoundError
from twolocus.workers.schema import Label, RequestModel
from twolocus.workers.store.jobs import JobStore, JobSummary
from twolocus.workers.tables.dataset import pack_dataset
from twolocus.workers.tables.description import DatasetDescription
from twolocus.workers.tables.options import UploadOptions
from twolocus.workers.tables.table import Table, examples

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


def _succeeded(jobs: JobStore, job_id: str, kind: str | None = None) -> tuple[JobSummary, bytes]:
    if (job := find_job(jobs, job_id, kind)).status != "succeeded":
        raise ConflictError(f"The job's status is {job.status}, so it has no result.")
    return job, jobs.document(job, "result")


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
    if job.kind == "simulation" and (
        wanted := re.fullmatch(r"data\.csv|dataset-([1-9][0-9]{0,8})\.csv", name)
    ):
        numbers = _dataset_numbers(result)
        if not (numbers := numbers[int(wanted[1]) - 1 :][:1] if wanted[1] else numbers):
            raise NotFoundError("The simulation has fewer data sets than that.")
        tables = simulated_tables(partial(jobs.kept_part, job), numbers)
        return StreamingResponse(_as_csv(tables, numbered=not wanted[1]), media_type=MEDIA_TYPES["csv"])
    offered = {artifact.name: artifact for artifact in await run_in_threadpool(list_artifacts, job, result)}
    if name not in offered:
        raise NotFoundError(f"The job has no such artifact, only {examples(offered, 40)}.")
    request = await run_in_threadpool(jobs.document, job, "request")
    content = await to_process.run_sync(render, job, result, request, name, limiter=RENDERING_PROCESSES)
    headers = {"Content-Security-Policy": NO_SCRIPTS, "Content-Disposition": f'inline; filename="{name}"'}
    return Response(content, headers=headers, media_type=offered[name].media_type)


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
    job, result = _succeeded(jobs, job_id, "simulation")
    if body.number not in (numbers := _dataset_numbers(result)):
        raise InputError(f"The simulation has {len(numbers):,} data sets.", "/number")
    tables = list(simulated_tables(partial(jobs.kept_part, job), numbers[body.number - 1 :][:1]))
    dataset_id = datasets.add(pack_dataset(tables, UploadOptions(name=body.name)))
    return json_response(datasets.description(dataset_id), 201, f"/v1/datasets/{dataset_id}")


def _dataset_numbers(result: bytes) -> range:
    return range(1, 1 + msgspec.json.decode(result)["dataset_count"])


def _as_csv(tables: Iterator[Table], *, numbered: bool) -> Iterator[bytes]:
    for number, table in enumerate(tables, 1):
        ids, *others = table.columns
        columns: dict[str, Any] = {"dataset": pa.repeat(number, table.sample_count)} if numbered else {}
        columns["id"] = pa.array(map(as_csv_text, ids.labels), pa.string()).take(ids.codes)
        for column in others:
            columns[column.name] = pa.array(
                [float(label) if label else None for label in column.labels]
            ).take(column.codes)
        csv.write_csv(pa.table(columns), stream := io.BytesIO(), csv.WriteOptions(include_header=number == 1))
        yield stream.getvalue()
