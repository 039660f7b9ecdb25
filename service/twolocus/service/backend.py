"""What the routes share."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from typing import Annotated
from weakref import WeakValueDictionary

from cachetools import LRUCache
from fastapi import Depends, Request
from fastapi.concurrency import run_in_threadpool

from twolocus.service.caller import Caller
from twolocus.service.endings import Endings
from twolocus.service.helpers import Helpers
from twolocus.workers.queue.broker import create_celery, wake
from twolocus.workers.settings import Settings
from twolocus.workers.store.connection import connect, connect_async
from twolocus.workers.store.idempotency import Idempotency
from twolocus.workers.store.jobs import StoredJob
from twolocus.workers.store.tasks import TaskStore

REPLY_CACHE_BYTES = 64 * 2**20


class Backend:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.redis, self._celery = settings, connect(settings), create_celery(settings)
        self.tasks = TaskStore(self.redis, settings)
        # The library's own blocking pool is not first come, first served, so under load some polls would starve.
        self._async_redis, self._connections = connect_async(settings), asyncio.Semaphore(64)
        self.replies = LRUCache[str, bytes](REPLY_CACHE_BYTES, len)
        """Finished jobs, by their ETag."""
        self.helpers, self.endings = Helpers(settings), Endings(self.redis)
        self._under_way = WeakValueDictionary[tuple[str, ...], asyncio.Lock]()

    async def read_job(self, caller: Caller, job_id: str) -> StoredJob:
        async with self._connections:
            return await caller.jobs.read_async(self._async_redis, job_id)

    def wake_workers(self) -> None:
        wake(self._celery, self.tasks.calls())

    def sweep(self) -> None:
        wake(self._celery, self.tasks.sweep())

    async def create(self, idempotency: Idempotency | None, make: Callable[[str], Awaitable[str]]) -> str:
        """The id of what `make` stores under a new id. A retry waits for the first try, and repeats none of its work."""
        new_id = secrets.token_hex(12)
        if idempotency is None:
            return await make(new_id)
        name = idempotency.made, idempotency.owner, idempotency.key
        async with self._under_way.setdefault(name, asyncio.Lock()):
            return await run_in_threadpool(idempotency.earlier, self.redis) or await make(new_id)


async def backend_of(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


async def caller_of(request: Request) -> Caller:
    backend = await backend_of(request)
    return Caller(backend.redis, backend.settings, request.state.owner)


Shared = Annotated[Backend, Depends(backend_of)]
Calling = Annotated[Caller, Depends(caller_of)]
