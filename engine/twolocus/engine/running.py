"""Running an analysis's stages in this process, on several cores and with a progress bar."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from numbers import Integral
from typing import Any

from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from twolocus.engine.errors import InputError
from twolocus.engine.machine import available_cores
from twolocus.engine.schema import ReplyModel
from twolocus.engine.stages import Stage

QUIET_SECONDS = 2
"""A call that ends sooner shows no bar."""


def run_stages(
    first: Stage | ReplyModel, title: str, cores: int | None, progress: bool | None
) -> tuple[Any, list[Any]]:
    """The result, and the parts of the last stage. Kernels release the GIL, so threads can share the chunks."""
    if cores is not None and not (isinstance(cores, Integral) and cores > 0):
        raise InputError("cores is a whole number from 1.")
    if progress is None:
        progress = sys.stderr.isatty() or "ipykernel" in sys.modules
    outcome, parts, pool = first, list[Any](), ThreadPoolExecutor(cores or available_cores())
    bar = tqdm(desc=title, total=0, unit="chunk", delay=QUIET_SECONDS, leave=False, disable=not progress)
    try:
        while isinstance(outcome, Stage):
            bar.total, parts = bar.n + len(outcome.schedule), []
            for part in pool.map(outcome.run, outcome.schedule):
                parts.append(part)
                bar.update()
            outcome = outcome.combine(iter(parts))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        bar.close()
    return outcome, parts


def one_blas_thread() -> AbstractContextManager[object]:
    """As on a worker. Several would compete with the chunks, and round their sums differently."""
    return _thread_pools().limit(limits=1, user_api="blas")  # type: ignore[no-any-return]


_thread_pools = cache(ThreadpoolController)
