"""The application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from importlib.metadata import version

from fastapi import Depends, FastAPI
from fastapi_offline import FastAPIOffline

from twolocus.engine.registry import ANALYSES
from twolocus.service.access import Access
from twolocus.service.backend import Backend
from twolocus.service.gate import Gate
from twolocus.service.problems import install_handlers
from twolocus.service.queries import check_query
from twolocus.service.routes import artifacts, datasets, jobs, status
from twolocus.service.routes.analyses import analysis_router, models_router, results_router
from twolocus.service.scratch import remove_abandoned
from twolocus.service.specification import specification
from twolocus.service.webhooks import WebhookSender
from twolocus.workers.queue.periodic import repeat
from twolocus.workers.settings import Settings
from twolocus.workers.store.erasure import compact
from twolocus.workers.store.retention import delete_expired

DESCRIPTION = (
    "How two loci act together on a trait. Post an analysis, then poll its job or add `?wait=60`. "
    "Absent values are left out of replies, and errors are RFC 9457 problem documents."
)


def create_app(settings: Settings) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        app.state.backend = backend = Backend(settings)
        # Workers sweep too, but a task that kills them all must still be counted.
        chores = [repeat(backend.sweep, 1), repeat(backend.endings.listen, 0.2), repeat(remove_abandoned, 2)]
        chores.append(repeat(WebhookSender(backend.redis, settings).send_due, 0.2))
        chores.append(repeat(lambda: compact(backend.redis, settings), 1))
        if settings.retention_days:
            chores.append(repeat(lambda: delete_expired(backend.redis, settings), 1))
        # Otherwise the first requests would wait for these, and hold up the others.
        app.openapi()
        await backend.helpers.get_ready()
        yield
        for chore in chores:
            chore.set()

    app = FastAPIOffline(
        title="twolocus",
        version=version("twolocus"),
        description=DESCRIPTION,
        lifespan=lifespan,
        dependencies=[Depends(check_query)],
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        swagger_ui_parameters={"tryItOutEnabled": True, "validatorUrl": None},
    )
    analyses = map(analysis_router, ANALYSES)
    # Routes are tried in this order, and polling a job is by far the commonest request.
    for router in (
        jobs.router,
        *analyses,
        results_router,
        models_router,
        datasets.router,
        artifacts.router,
        status.router,
    ):
        app.include_router(router)
    install_handlers(app)
    app.add_middleware(Gate, access=Access(settings), root=settings.root_path)
    app.openapi = cache(lambda: specification(app))  # type: ignore[method-assign]
    return app
