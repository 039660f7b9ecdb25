"""A finished job's figures, tables and report, and a simulation's data."""

from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from functools import partial
from typing import Annotated, cast

import anyio
from fastapi import APIRouter, Path, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from starlette.types import Message, Send

from twolocus.engine.data.description import DatasetDescription
from twolocus.engine.schema import ReplyModel
from twolocus.service import errands
from twolocus.service.backend import Calling, Shared
from twolocus.service.bodies import described, json_body
from twolocus.service.routes.datasets import created
from twolocus.service.routes.replies import ExactId, IdempotencyKey, ReadId
from twolocus.workers.store.idempotency import Idempotency
from twolocus.workers.store.jobs import JobSummary

MEDIA_TYPES = {
    "html": "text/html",
    "txt": "text/plain",
    "svg": "image/svg+xml",
    "png": "image/png",
    "csv": "text/csv",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}
STALLED_SECONDS = 30
NO_SCRIPTS = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
# Python's generator reads every reply as it would the first type, and only this one as bytes.
BINARY = {
    media_type: {"schema": {"type": "string", "format": "binary"}}
    for media_type in ("application/octet-stream", *MEDIA_TYPES.values())
}

router = APIRouter()
ArtifactName = Annotated[str, Path(examples=["report.html"])]


class Artifact(ReplyModel):
    name: str
    media_type: str
    url: str


class JobWithArtifacts(JobSummary):
    artifacts: list[Artifact] | None = None
    """Once the job has succeeded. Each is made when it is asked for."""


class Download(StreamingResponse):
    """A caller who stops reading is dropped, since each download holds a process."""

    async def stream_response(self, send: Send) -> None:
        async def send_in_time(message: Message) -> None:
            with anyio.fail_after(STALLED_SECONDS):
                await send(message)

        async with aclosing(cast(AsyncGenerator[bytes], self.body_iterator)):
            with suppress(TimeoutError):
                await super().stream_response(send_in_time)


def list_artifacts(root: str, job_id: str, names: list[str]) -> list[dict[str, str]]:
    """The fields of each `Artifact`."""
    folder = f"{root}/v1/jobs/{job_id}/artifacts/"
    return [{"name": name, "media_type": _media_type(name), "url": folder + name} for name in names]


def _media_type(name: str) -> str:
    return MEDIA_TYPES[name.rpartition(".")[2]]


@router.get(
    "/v1/jobs/{id}/artifacts/{name}",
    tags=["jobs"],
    response_class=Response,
    responses={200: {"content": BINARY}},
)
async def get_artifact(backend: Shared, caller: Calling, job_id: ReadId, name: ArtifactName) -> Response:
    """One of the job's `artifacts`. A simulation has `dataset-N.csv` for each of its data sets, and a batch `item-N-report.html` for each item."""
    helpers, job_id = backend.helpers, (await run_in_threadpool(caller.find_job, job_id)).id
    content = await helpers.run(helpers.drawing, caller.owner, partial(errands.artifact, job_id, name))
    if content is None:
        pieces = helpers.stream(caller.owner, partial(errands.download, job_id, name))
        return Download(pieces, headers={"Content-Security-Policy": NO_SCRIPTS}, media_type=_media_type(name))
    return artifact_response(content, name)


def artifact_response(content: bytes, name: str) -> Response:
    headers = {"Content-Security-Policy": NO_SCRIPTS, "Content-Disposition": f'inline; filename="{name}"'}
    return Response(content, headers=headers, media_type=_media_type(name))


@router.post(
    "/v1/simulations/{id}/datasets",
    tags=["datasets"],
    status_code=201,
    response_model=DatasetDescription,
    openapi_extra=described(errands.KeepDatasetRequest, {"The first": {"number": 1}}),
)
async def keep_simulated_dataset(
    request: Request,
    backend: Shared,
    caller: Calling,
    job_id: ExactId,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Keep one simulated data set for any analysis. Its columns are id, trait, a, b, noise1, noise2 and so on."""
    async with json_body(request) as body:
        key = Idempotency.of("dataset", caller.owner, idempotency_key, f"{job_id} {body.digest}")

        async def keep(new_id: str) -> str:
            errand = partial(errands.keep_dataset, job_id, body, new_id, key)
            return await backend.helpers.run(backend.helpers.reading, caller.owner, errand, body.size)

        dataset_id = await backend.create(key, keep)
    return await created(caller, dataset_id)
