"""What the routes share, and each caller's view of it."""

from dataclasses import dataclass
from typing import Annotated, Any

from celery import Celery
from fastapi import Depends, Request

from twolocus.workers.queue.broker import create_celery
from twolocus.workers.settings import Settings
from twolocus.workers.store.connection import connect
from twolocus.workers.store.datasets import DatasetStore
from twolocus.workers.store.jobs import JobStore
from twolocus.workers.store.tasks import TaskStore


@dataclass(frozen=True)
class Backend:
    settings: Settings
    redis: Any
    celery: Celery
    tasks: TaskStore

    @classmethod
    def connect(cls, settings: Settings) -> "Backend":
        redis = connect(settings)
        return cls(settings, redis, create_celery(settings), TaskStore(redis, settings))


async def _backend(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


Shared = Annotated[Backend, Depends(_backend)]


async def _jobs(request: Request, backend: Shared) -> JobStore:
    return JobStore(backend.redis, backend.settings, request.state.owner)


async def _datasets(request: Request, backend: Shared) -> DatasetStore:
    return DatasetStore(backend.redis, backend.settings, request.state.owner)


Jobs = Annotated[JobStore, Depends(_jobs)]
Datasets = Annotated[DatasetStore, Depends(_datasets)]
