"""The routes of each analysis, made from its definition, and the catalogue of penetrance models."""

import hashlib
import logging
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Body, Header, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import create_model

from twolocus.engine.analysis import Analysis
from twolocus.engine.errors import InputError
from twolocus.engine.models.mechanisms import catalogue, meaning
from twolocus.engine.schema import JobRequest, ReplyModel
from twolocus.service.artifacts import JobWithArtifacts
from twolocus.service.backend import Backend, Datasets, Jobs, Shared
from twolocus.service.routes.jobs import Wait, job_when_done
from twolocus.service.routes.replies import LATEST, ReadId, json_response
from twolocus.service.webhooks import is_allowed
from twolocus.workers.errors import NotFoundError
from twolocus.workers.packing import pack_stage
from twolocus.workers.queue.broker import publish
from twolocus.workers.store.datasets import DatasetStore
from twolocus.workers.store.jobs import Idempotency, JobStore, NewJob

AnyAnalysis = Analysis[Any, Any]
IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        min_length=1,
        max_length=255,
        description="Makes retries safe: the same key and body give the same job.",
    ),
]

models_router = APIRouter(tags=["analyses"])
log = logging.getLogger(__name__)


def analysis_router(analysis: AnyAnalysis) -> APIRouter:
    router = APIRouter(prefix=f"/v1/{analysis.route}", tags=["analyses"])
    examples: Any = {title: {"summary": title, "value": body} for title, body in analysis.examples.items()}
    body_type = Annotated[analysis.request_type, Body(openapi_examples=examples)]  # type: ignore[name-defined]
    (_add_job_routes if analysis.is_job else _add_direct_route)(router, analysis, body_type)
    return router


def _add_direct_route(router: APIRouter, analysis: AnyAnalysis, body_type: Any) -> None:
    @router.post(
        "", name=analysis.kind, description=analysis.description, response_model=analysis.result_type
    )
    def answer(body: body_type) -> Response:
        result: Any = analysis.prepare(body, None)
        return json_response(result.stamp(body).to_json())


def _add_job_routes(router: APIRouter, analysis: AnyAnalysis, body_type: Any) -> None:
    result_type: Any = analysis.result_type
    job_name = result_type.__name__.replace("Result", "Job")
    job_model = create_model(job_name, __base__=JobWithArtifacts, result=(result_type | None, None))

    async def submit(
        request: Request,
        body: body_type,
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
        analysis.kind,
        body.labels,
        dataset_id,
        body.webhook_url,
        request,
        pack_stage(stage),
        len(stage.schedule),
    )
    job_id, tasks = jobs.accept(job, idempotency)
    publish(backend.celery, tasks)
    log.info("Job accepted", extra={"job_id": job_id, "kind": analysis.kind})
    return job_id


class ModelDescription(ReplyModel):
    name: str
    family: str
    loci: int
    parameters: list[str]
    meaning: str


class ModelCatalogue(ReplyModel):
    models: list[ModelDescription]


@models_router.get("/v1/models")
def list_models() -> ModelCatalogue:
    """Every model that a penetrance fit can try."""
    return ModelCatalogue(
        models=[
            ModelDescription(
                name=name,
                family=model.family,
                loci=loci,
                parameters=list(model.slots),
                meaning=meaning(model),
            )
            for loci in (2, 1)
            for name, model in catalogue(loci).items()
        ]
    )
