"""The disk that Redis writes to. Redis ends at the first write that fails, so nothing may write to a full one."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from twolocus.workers.settings import Settings

UNLIMITED = 2**52
MARGIN = 16 * 2**20
"""New work must leave this much free, beside the room to compact the store."""
FLOOR = 4 * 2**20
"""With less than this free, jobs and chores pause."""
RESERVE, RESERVE_SLICE = 16 * 2**20, 2**18
"""An embedded server keeps a file of this size, and gives it up slice by slice to delete on a full disk."""


_found: dict[Any, Path | None] = {}


def store_directory(redis: Any, settings: Settings) -> Path | None:
    """The operator's, or else that of a Redis on this machine."""
    if redis not in _found:
        is_local = redis.get_connection_kwargs().get("host", "localhost") in ("localhost", "127.0.0.1", "::1")
        directory = settings.store_dir or (is_local and redis.config_get("dir").get("dir"))
        _found[redis] = Path(directory) if directory else None
    return _found[redis]


def is_known_to_be_full(redis: Any, settings: Settings) -> bool:
    """This asks nothing of Redis, which may be down."""
    return free_bytes(settings.store_dir or _found.get(redis)) < FLOOR


def free_bytes(directory: Path | None) -> int:
    """Unlimited if the disk cannot be seen from here."""
    with suppress(OSError):
        if directory:
            return shutil.disk_usage(directory).free
    return UNLIMITED


def can_write(redis: Any, settings: Settings, size: int = 0) -> bool:
    return free_bytes(store_directory(redis, settings)) >= FLOOR + size


def fill_reserve(directory: Path) -> None:
    with suppress(OSError), (directory / "reserve").open("ab") as reserve:
        if (lacking := RESERVE - reserve.tell()) > 0 and free_bytes(directory) > lacking + MARGIN:
            reserve.write(os.urandom(lacking))  # A file system could compress zeros away.


def spend_reserve(directory: Path | None) -> None:
    """Make room for a few small writes, if there is none."""
    if directory and free_bytes(directory) < RESERVE_SLICE:
        with suppress(OSError):
            reserve = directory / "reserve"
            os.truncate(reserve, max(reserve.stat().st_size - RESERVE_SLICE, 0))
