"""The inside of a helper process."""

import gc
import os
import resource
import signal
import sys
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Connection

import pyarrow as pa

from twolocus.engine import limits
from twolocus.service.caller import Caller
from twolocus.service.problems import problem_for
from twolocus.workers.logs import configure_logs, request_id
from twolocus.workers.settings import Settings
from twolocus.workers.store.connection import connect

MOST_BYTES_KEPT = 400 * 2**20
"""A helper that has needed more ends, which gives its memory back."""
PIECE_BYTES = 2**17


def serve(pipe: Connection, settings: Settings) -> None:
    _set_up(settings)
    redis = connect(settings)
    with suppress(EOFError, OSError):
        while True:
            owner, request, errand = pipe.recv()
            request_id.set(request)
            try:
                answer = errand(Caller(redis, settings, owner))
                if isinstance(answer, Iterator):
                    for piece in answer:
                        for start in range(0, len(piece), PIECE_BYTES):
                            pipe.send((piece[start : start + PIECE_BYTES], False))
                    answer = None
            except BrokenPipeError:
                return
            except Exception as error:
                answer = problem_for(error, redis, settings)
            pipe.send((answer, _peak_bytes() < MOST_BYTES_KEPT))


def _set_up(settings: Settings) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # The log gets its own descriptor, since htslib's warnings quote the data.
    sys.stderr = os.fdopen(os.dup(2), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    configure_logs(settings)
    with suppress(ValueError):  # A lower cap is already in force.
        resource.setrlimit(resource.RLIMIT_DATA, (limits.READER_MEMORY_BYTES, limits.READER_MEMORY_BYTES))
    gc.set_threshold(100_000)  # Collecting as often as usual doubles the time to parse a large body.
    # Arrow's own pool asks for huge pages, which are slow to touch once.
    pa.set_memory_pool(pa.system_memory_pool())


def _peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
