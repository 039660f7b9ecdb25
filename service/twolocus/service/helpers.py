"""Processes that do the API's heavy work, so that its own interpreter only checks, accepts and reads.

Nobody knows beforehand how long an errand will take. So each starts at once, and one that is not done in a moment
goes on in a lane of few places. If that lane is full, the errand is stopped, and starts over when it has a place.
An errand must therefore be safe to repeat.
"""

import asyncio
import multiprocessing.forkserver
import os
import tempfile
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar, cast

import anyio
import psutil
from fastapi.concurrency import run_in_threadpool

from twolocus.engine import limits
from twolocus.engine.errors import TooLargeError
from twolocus.service.scratch import socket_directory
from twolocus.workers.errors import Problem, ProblemError, RefusalError
from twolocus.workers.logs import request_id
from twolocus.workers.settings import Settings

QUICK_SECONDS, LONGEST_QUICK_WAIT = 0.3, 5
"""Processor time, which a busy machine does not stretch; and elapsed time."""
MOST_IDLE = 4

Answer = TypeVar("Answer")
Errand = Callable[[Any], Answer]
"""It is pickled, and called with the helper's `Caller`."""


class HelperDiedError(RefusalError):
    status, code = 503, "interrupted"


def start_forkserver() -> None:
    """It imports the engine once, and so a new helper is ready in milliseconds."""
    multiprocessing.forkserver.set_forkserver_preload(["twolocus.service.preload"])
    os.environ["PYTHONSAFEPATH"] = "1"  # It must import nothing from the working directory.
    usual, tempfile.tempdir = tempfile.tempdir, socket_directory()
    try:
        multiprocessing.forkserver.ensure_running()
    finally:
        tempfile.tempdir = usual


class Lane:
    """One owner can never take all its places."""

    def __init__(self, each: int, total: int) -> None:
        self._all = asyncio.Semaphore(total)
        self._own = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(each))

    def is_full(self, owner: str) -> bool:
        return self._own[owner].locked() or self._all.locked()

    @asynccontextmanager
    async def place(self, owner: str) -> AsyncIterator[None]:
        async with self._own[owner], self._all:
            yield


class Helper:
    def __init__(self, settings: Settings) -> None:
        from twolocus.service.helper_process import serve

        context = multiprocessing.get_context("forkserver")
        self.pipe, theirs = context.Pipe()
        self._process = context.Process(target=serve, args=(theirs, settings), daemon=True)
        self._process.start()
        theirs.close()

    async def answers_within(self, seconds: float) -> bool:
        with anyio.move_on_after(seconds):
            await anyio.wait_readable(self.pipe.fileno())
        return self.pipe.poll()

    async def answers_quickly(self) -> bool:
        if await self.answers_within(0.05):
            return True
        with suppress(psutil.Error), anyio.move_on_after(LONGEST_QUICK_WAIT):
            process = psutil.Process(self._process.pid)
            limit = sum(process.cpu_times()[:2]) + QUICK_SECONDS
            while sum(process.cpu_times()[:2]) < limit and not await self.answers_within(0.05):
                pass
        return self.pipe.poll()

    def stop(self) -> None:
        self._process.kill()
        self.pipe.close()


class Helpers:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._idle, self._quick = settings, list[Helper](), Lane(4, 8)
        self.preparing, self.reading, self.drawing = (Lane(2, 3) for _ in range(3))
        self.downloading = Lane(8, 12)

    async def get_ready(self) -> None:
        self._idle.append(await run_in_threadpool(Helper, self._settings))

    async def run(self, lane: Lane, owner: str, errand: Errand[Answer], *, is_long: bool = False) -> Answer:
        helper = None
        try:
            if not is_long:
                async with self._quick.place(owner):
                    helper = await self._start(owner, errand)
                    is_long = not await helper.answers_quickly()
                if is_long and lane.is_full(owner):
                    helper.stop()
                    helper = None
            if is_long:
                async with lane.place(owner):
                    helper = helper or await self._start(owner, errand)
                    if not await helper.answers_within(limits.READER_SECONDS):
                        raise TooLargeError(f"This took over {limits.READER_SECONDS} seconds, the limit.")
            assert helper
            answer, may_stay = _receive(helper)
            if may_stay and len(self._idle) < MOST_IDLE:
                self._idle.append(helper)
                helper = None
        finally:
            if helper:
                helper.stop()
        if isinstance(answer, Problem):
            raise ProblemError(answer)
        return cast(Answer, answer)

    async def stream(self, owner: str, errand: Errand[Iterator[bytes]]) -> AsyncIterator[bytes]:
        """The helper makes the pieces no faster than the caller takes them."""
        async with self.downloading.place(owner):
            helper = await self._start(owner, errand)
            try:
                while await helper.answers_within(limits.READER_SECONDS):
                    if isinstance(piece := _receive(helper)[0], Problem):
                        raise ProblemError(piece)
                    if piece is None:
                        return
                    yield piece
                raise TimeoutError
            finally:
                helper.stop()

    async def _start(self, owner: str, errand: Errand[Any]) -> Helper:
        # An idle helper has nothing to say, so one whose pipe is readable has died.
        while self._idle and self._idle[-1].pipe.poll():
            self._idle.pop().stop()
        helper = self._idle.pop() if self._idle else await run_in_threadpool(Helper, self._settings)
        helper.pipe.send((owner, request_id.get(), errand))
        return helper


def _receive(helper: Helper) -> tuple[Any, bool]:
    try:
        return cast(tuple[Any, bool], helper.pipe.recv())
    except (EOFError, OSError):
        raise HelperDiedError("The process that handled this request stopped. Try again.") from None
