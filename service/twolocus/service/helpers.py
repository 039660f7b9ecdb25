"""Processes that do the API's heavy work, so that its own interpreter only checks, accepts and reads.

Nobody knows beforehand how long an errand will take. So each first has a short trial, and one that is not done by then
goes on in a lane of few places. If that lane is full, the errand is stopped, and starts over when it has a place.
An errand must therefore be safe to repeat.
"""

import asyncio
import multiprocessing.forkserver
import os
import tempfile
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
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
TINY_BYTES, LONG_BYTES = 2**16, 2**21
"""An errand with more input than the second has no trial."""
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


class Lanes:
    """For one kind of errand. Tiny ones have their trials apart, so that they pass a burst of larger ones."""

    def __init__(self) -> None:
        self.tiny, self.trial, self.long = Lane(4, 6), Lane(2, 3), Lane(2, 3)


class Helper:
    def __init__(self, settings: Settings) -> None:
        from twolocus.service.helper_process import serve

        context = multiprocessing.get_context("forkserver")
        self.pipe, theirs = context.Pipe()
        self._process = context.Process(target=serve, args=(theirs, settings), daemon=True)
        self._process.start()
        theirs.close()
        self.may_stay = False

    async def answers_within(self, seconds: float) -> bool:
        with anyio.move_on_after(seconds):
            await anyio.wait_readable(self.pipe.fileno())
        os.set_blocking(self.pipe.fileno(), True)  # uvloop changes this, and a long message would be cut.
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

    def answer(self) -> Any:
        try:
            answer, self.may_stay = self.pipe.recv()
        except (EOFError, OSError):
            raise HelperDiedError("The process that handled this request stopped. Try again.") from None
        if isinstance(answer, Problem):
            raise ProblemError(answer)
        return answer

    def stop(self) -> None:
        self._process.kill()
        self.pipe.close()


class Helpers:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._idle = settings, list[Helper]()
        self.preparing, self.reading, self.drawing = Lanes(), Lanes(), Lanes()
        self._downloading = Lane(8, 24)

    async def get_ready(self) -> None:
        self._idle.append(await run_in_threadpool(Helper, self._settings))

    async def run(self, lanes: Lanes, owner: str, errand: Errand[Answer], size: int = 0) -> Answer:
        """`size` is that of the errand's input, in bytes."""
        helper = None
        try:
            if size <= LONG_BYTES:
                async with (lanes.tiny if size <= TINY_BYTES else lanes.trial).place(owner):
                    helper = await self._start(owner, errand)
                    if await helper.answers_quickly():
                        return cast(Answer, helper.answer())
                if lanes.long.is_full(owner):
                    helper.stop()
                    helper = None
            async with lanes.long.place(owner):
                helper = helper or await self._start(owner, errand)
                if await helper.answers_within(limits.READER_SECONDS):
                    return cast(Answer, helper.answer())
            raise TooLargeError(f"This took over {limits.READER_SECONDS} seconds, the limit.")
        finally:
            if helper and helper.may_stay and len(self._idle) < MOST_IDLE:
                self._idle.append(helper)
            elif helper:
                helper.stop()

    async def stream(self, owner: str, errand: Errand[Iterator[bytes]]) -> AsyncGenerator[bytes]:
        """The helper makes the pieces no faster than the caller takes them."""
        async with self._downloading.place(owner):
            helper = await self._start(owner, errand)
            try:
                while await helper.answers_within(limits.READER_SECONDS):
                    if (piece := helper.answer()) is None:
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
        helper.may_stay = False
        helper.pipe.send((owner, request_id.get(), errand))
        return helper
