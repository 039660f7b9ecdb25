"""The routes of each analysis, made from its definition; predictions; and the catalogue of penetrance models."""

from contextlib import suppress
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Path, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import create_model
from redis import RedisError

from twolocus.engine.analysis import Analysis
from twolocus.engine.batches.result import BatchItem
from twolocus.engine.clustering.prediction import Predictions
from twolocus.engine.clustering.request import NEW_PATIENTS, PredictionRequest
from twolocus.engine.models.mechanisms import catalogue, meaning
from twolocus.engine.schema import ReplyModel
from twolocus.service import errands
from twolocus.service.backend import Calling, Shared
from twolocus.service.bodies import described, json_body
from twolocus.service.routes.artifacts import BINARY, ArtifactName, JobWithArtifacts, artifact_response
from twolocus.service.routes.jobs import Wait, job_when_done
from twolocus.service.routes.replies import ExactId, IdempotencyKey, ReadId, json_response
from twolocus.workers.store.idempotency import Idempotency

AnyAnalysis = Analysis[Any, Any]

models_router, results_router = APIRouter(tags=["analyses"]), APIRouter(tags=["analyses"])


def analysis_router(analysis: AnyAnalysis) -> APIRouter:
    router = APIRouter(prefix=f"/v1/{analysis.route}", tags=["analyses"])
    post = partial(
        router.post,
        "",
        description=analysis.description,
        openapi_extra=described(analysis.request_type, analysis.examples),
    )
    if analysis.is_job:
        job_name = analysis.result_type.__name__.replace("Result", "Job")
        result_type: Any = analysis.result_type
        job_model = create_model(job_name, __base__=JobWithArtifacts, result=(result_type | None, None))
        post(name=f"create_{analysis.kind}", status_code=202, response_model=job_model)(_submitting(analysis))
        router.get("/{id}", name=f"get_{analysis.kind}", response_model=job_model)(_getting(analysis))
    else:
        post(name=analysis.kind, response_model=analysis.result_type)(_answering(analysis))
        router.post(
            "/artifacts/{name}",
            name=f"{analysis.kind}_artifact",
            description=f"A figure, a table or the report of what `POST /v1/{analysis.route}` answers to this request.",
            openapi_extra=described(analysis.request_type, analysis.examples),
            response_class=Response,
            responses={200: {"content": BINARY}},
        )(_drawing(analysis))
    return router


def _answering(analysis: AnyAnalysis) -> Any:
    async def answer(request: Request, backend: Shared, caller: Calling) -> Response:
        helpers = backend.helpers
        async with json_body(request) as body:
            errand = partial(errands.answer, analysis.kind, body, None)
            return json_response(await helpers.run(helpers.preparing, caller.owner, errand, body.size))

    return answer


def _drawing(analysis: AnyAnalysis) -> Any:
    async def draw(request: Request, backend: Shared, caller: Calling, name: ArtifactName) -> Response:
        helpers = backend.helpers
        async with json_body(request) as body:
            errand = partial(errands.answer, analysis.kind, body, name)
            return artifact_response(
                await helpers.run(helpers.drawing, caller.owner, errand, body.size), name
            )

    return draw


def _submitting(analysis: AnyAnalysis) -> Any:
    async def submit(
        request: Request,
        backend: Shared,
        caller: Calling,
        wait: Wait = 0,
        idempotency_key: IdempotencyKey = None,
    ) -> Response:
        helpers = backend.helpers
        async with json_body(request) as body:
            key = Idempotency.of("job", caller.owner, idempotency_key, f"{analysis.kind} {body.digest}")

            async def accept(new_id: str) -> str:
                errand = partial(errands.submit, analysis.kind, body, new_id, key)
                return await helpers.run(helpers.preparing, caller.owner, errand, body.size)

            job_id = await backend.create(key, accept)
        with suppress(RedisError):
            await run_in_threadpool(backend.wake_workers)
        reply = await job_when_done(request, job_id, wait)
        reply.status_code = 202
        reply.headers["Location"] = f"{caller.settings.root_path}/v1/{analysis.route}/{job_id}"
        return reply

    return submit


def _getting(analysis: AnyAnalysis) -> Any:
    async def get(request: Request, job_id: ReadId, wait: Wait = 0) -> Response:
        return await job_when_done(request, job_id, wait, analysis.kind)

    return get


@results_router.post(
    "/v1/genotype-clusterings/{id}/predictions",
    response_model=Predictions,
    openapi_extra=described(PredictionRequest, {"Two patients, for the example's clustering": NEW_PATIENTS}),
)
async def predict_clusters(request: Request, backend: Shared, caller: Calling, job_id: ExactId) -> Response:
    """Place new patients by a finished clustering, and give the range to expect of their trait."""
    helpers = backend.helpers
    async with json_body(request) as body:
        errand = partial(errands.predict, job_id, body)
        return json_response(await helpers.run(helpers.preparing, caller.owner, errand, body.size))


@results_router.get("/v1/batches/{id}/items/{number}", response_model=BatchItem)
async def get_batch_item(
    backend: Shared, caller: Calling, job_id: ReadId, number: Annotated[int, Path(ge=1, examples=[1])]
) -> Response:
    """One item's full result."""
    helpers = backend.helpers
    return json_response(
        await helpers.run(helpers.drawing, caller.owner, partial(errands.item, job_id, number))
    )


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
                loci=len(model.loci),
                parameters=list(model.slots),
                meaning=meaning(model),
            )
            for name, model in catalogue().items()
        ]
    )
