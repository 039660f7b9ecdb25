"""Compiling every kernel ahead of the job that needs it."""

import hashlib
import sys
from pathlib import Path

from llvmlite.binding import get_host_cpu_features

from twolocus.engine.machine import cache_root
from twolocus.engine.versions import versions


def are_compiled() -> bool:
    return _marker().exists()


def load_kernels() -> None:
    """Compile those that are not yet in the cache."""
    from twolocus.engine.registry import ANALYSES

    for analysis in ANALYSES:
        analysis.warm_up()
    _marker().touch()


def _marker() -> Path:
    processor = hashlib.sha256(get_host_cpu_features().flatten().encode()).hexdigest()[:12]
    return cache_root() / f"complete-{versions().engine}-{processor}-{sys.implementation.cache_tag}"
