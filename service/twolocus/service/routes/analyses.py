"""The two routes of each analysis, made from its definition."""

import hashlib
import logging
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Body, Header, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import create_model

from twolocus.service.backend import Backend, Datasets, Jobs, Shared
from twolocus.service.reports.artifacts import JobWithArtifacts
from twolocus.service.routes.jobs import Wait, job_when_done
from twolocus.service.routes.replies import LATEST, ReadId, json_response
from twolocus.service.webhooks import is_allowed
from twolocus.workers.analyses.definition import Analysis, JobRequest, Provenance
from twolocus.workers.errors import InputError, NotFoundError
from twolocus.workers.packing import pack
from twolocus.workers.queue.broker import publish
from twolocus.workers.store.datasets import DatasetStore
from twolocus.workers.store.jobs import Idempotency, JobStore, NewJob

AnyAnalysis = Analysis[Any, Any, Any, Any]
IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        min_length=1,
        max_length=255,
        description="Makes retries safe: the same key and body give the same job.",
    ),
]

log = logging.getLogger(__name__)


def analysis_router(analysis: AnyAnalysis) -> APIRouter:
    router = APIRouter(prefix=f"/v1/{analysis.route}", tags=["analyses"])
    result_name = analysis.result_type.__name__
    result_model = create_model(result_name, __base__=(Provenance, analysis.result_type))
    job_model = create_model(
        result_name.replace("Result", "Job"), __base__=JobWithArtifacts, result=(result_model | None, None)
    )
    examples: Any = {title: {"summary": title, "value": body} for title, body in analysis.examples.items()}

    async def submit(
        request: Request,
        body: Annotated[analysis.request_type, Body(openapi_examples=examples)],  # type: ignore[name-defined]
        backend: Shared,
        jobs: Jobs,
        datasets: Datasets,
        wait: Wait = 0,
        idempotency_key: IdempotencyKey = None,
    ) -> Response:
        job_id = await run_in_threadpool(_submit, analysis, body, idempotency_key, backend, jobs, datasets)
        return json_response(
            await job_when_done(request, jobs, job_id, wait), 202, f"{router.prefix}/{job_id}"
        )

    async def get(request: Request, jobs: Jobs, job_id: ReadId, wait: Wait = 0) -> Response:
        return json_response(await job_when_done(request, jobs, job_id, wait, analysis.kind))

    name, description = analysis.kind, analysis.description
    router.post(
        "", name=f"create_{name}", description=description, status_code=202, response_model=job_model
    )(submit)
    router.get("/{id}", name=f"get_{name}", response_model=job_model)(get)
    return router


def _submit(
    analysis: AnyAnalysis,
    body: JobRequest,
    key: str | None,
    backend: Backend,
    jobs: JobStore,
    datasets: DatasetStore,
) -> str:
    idempotency = None
    if key:
        as_sent = msgspec.json.encode(
            [analysis.kind, body.model_dump(mode="json", exclude_unset=True)], order="sorted"
        )
        idempotency = Idempotency(key, hashlib.sha256(as_sent).hexdigest())
        if earlier := jobs.repeated(idempotency):
            return earlier
    if body.webhook_url is not None and not is_allowed(body.webhook_url, backend.settings):
        raise InputError(
            "This target is not on the operator's allow-list, TWOLOCUS_WEBHOOK_TARGETS.", "/webhook_url"
        )
    if body.dataset_used() == LATEST:
        body = body.model_copy(update={"dataset_id": datasets.newest_id()})
    dataset_id = body.dataset_used()
    try:
        stage = analysis.prepare(body, None if dataset_id is None else datasets.open(dataset_id))
    except NotFoundError as error:
        raise InputError(str(error), "/dataset_id") from None
    request = body.model_dump_json(exclude_none=True).encode()
    job = NewJob(
        analysis.kind, body.labels, dataset_id, body.webhook_url, request, pack(stage.plan), stage.chunk_count
    )
    job_id, tasks = jobs.accept(job, idempotency)
    publish(backend.celery, tasks)
    log.info("Job accepted", extra={"job_id": job_id, "kind": analysis.kind})
    return job_id
