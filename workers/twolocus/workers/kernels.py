"""Compiling every kernel ahead of the job that needs it."""

import hashlib
import sys
from pathlib import Path

from llvmlite.binding import get_host_cpu_features

from twolocus.engine.machine import cache_root
from twolocus.engine.versions import ENGINE, versions


def are_compiled() -> bool:
    return _marker().exists()


def load_kernels() -> None:
    """Compile those that are not yet in the cache."""
    from twolocus.engine.registry import ANALYSES

    for analysis in ANALYSES:
        analysis.warm_up()
    _marker().touch()


def _marker() -> Path:
    """Named for all that numba's cache depends on. Otherwise a worker that means only to load would compile."""
    sources = [(path, path.stat().st_mtime) for path in sorted(ENGINE.rglob("*.py"))]
    machine = get_host_cpu_features().flatten(), sys.implementation.cache_tag
    digest = hashlib.sha256(repr((versions().engine, sources, machine)).encode()).hexdigest()
    return cache_root() / f"complete-{digest[:24]}"
