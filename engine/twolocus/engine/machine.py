"""What this machine offers. This loads quickly, for the commands that only start other processes."""

import os
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def cache_root() -> Path:
    root = Path(os.environ.get("TWOLOCUS_CACHE_DIR") or user_cache_path("twolocus")) / "kernels"
    with suppress(OSError):
        root.mkdir(parents=True, exist_ok=True)
    return root if os.access(root, os.W_OK) else Path(tempfile.mkdtemp(prefix="twolocus-kernels-"))
