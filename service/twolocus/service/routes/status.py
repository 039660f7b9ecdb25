"""About the service itself."""

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from twolocus.engine import limits
from twolocus.engine.registry import JOBS
from twolocus.engine.schema import ReplyModel
from twolocus.engine.versions import Versions, versions
from twolocus.service import metrics
from twolocus.service.backend import Shared
from twolocus.workers.errors import RefusalError
from twolocus.workers.store.opening import FORMAT
from twolocus.workers.store.space import Room, require_disk

router = APIRouter(tags=["service"])


class NotReadyError(RefusalError):
    status, code = 503, "not_ready"


class Health(ReplyModel):
    status: str


class ServiceLimit(ReplyModel):
    name: str
    value: float


class ServiceInfo(ReplyModel):
    name: str
    versions: Versions
    store_format: int
    workers: int
    job_kinds: list[str]
    limits: list[ServiceLimit]


@router.get("/v1/service-info")
def get_service_info(backend: Shared) -> ServiceInfo:
    stated = {name.lower(): value for name, value in vars(limits).items() if name.isupper()}
    stated["unfinished_jobs"] = backend.settings.max_unfinished_jobs
    room = Room.of(backend.redis, backend.settings)
    stated |= {"store_bytes": room.store, "store_bytes_per_key": room.key}
    return ServiceInfo(
        name="twolocus",
        versions=versions(),
        store_format=FORMAT,
        workers=len(backend.tasks.worker_hosts()),
        job_kinds=list(JOBS),
        limits=[ServiceLimit(name=name, value=value) for name, value in stated.items()],
    )


@router.get("/healthz")
async def get_health() -> Health:
    """200 while this process answers."""
    return Health(status="ok")


@router.get("/readyz")
def get_readiness(backend: Shared) -> Health:
    """200 once a job could run: the store answers, its disk has room, and a worker is ready."""
    require_disk(backend.redis, backend.settings)
    if not backend.tasks.worker_hosts():
        raise NotReadyError("No worker is ready yet. Jobs are accepted, and will wait for one.")
    return Health(status="ready")


@router.get("/metrics", response_class=PlainTextResponse)
def get_metrics(backend: Shared) -> Response:
    """In Prometheus's text format."""
    return Response(metrics.render(backend), media_type=CONTENT_TYPE_LATEST)
