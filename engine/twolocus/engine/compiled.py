"""The one way a function becomes machine code."""

import fcntl
import hashlib
import inspect
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from platformdirs import user_cache_path

Function = TypeVar("Function", bound=Callable[..., Any])

ENGINE = Path(__file__).parent


def kernel(function: Function) -> Function:
    """Compile on first call. A kernel may call kernels of its own folder and of the engine's top level."""
    return _compile(function)


def inner(function: Function) -> Function:
    """A kernel for hot loops that creates and returns no array, and so can skip reference counting."""
    return _compile(function, _nrt=False, fastmath={"contract"})


def inlined(function: Function) -> Function:
    """A small kernel that is pasted into its callers, which spares the bookkeeping of array arguments."""
    return _compile(function, inline="always")


@contextmanager
def compile_lock(name: str) -> Iterator[None]:
    """Lets one process compile while the others wait, and then load its work from the cache."""
    with (_cache_root() / f"{name}.lock").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _compile(function: Function, **options: object) -> Function:
    directory_before = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(_cache_directory(Path(inspect.getfile(function)).parent))
    try:
        # Without nogil, a long kernel would starve the thread that renews its chunk's lease.
        compiler = numba.njit(cache=True, nogil=True, error_model="numpy", **options)
        return cast(Function, compiler(function))
    finally:
        numba.config.CACHE_DIR = directory_before


@cache
def _cache_directory(subject: Path) -> Path:
    """Numba misses a change to a callee in another file, so the directory is named for all the sources."""
    digest = hashlib.sha256()
    for source in sorted({*ENGINE.glob("*.py"), *subject.glob("*.py")}):
        text = source.read_bytes()
        if b"engine.compiled" in text:
            digest.update(text)
    return _cache_root() / f"{subject.name}-{digest.hexdigest()[:16]}"


@cache
def _cache_root() -> Path:
    root = Path(os.environ.get("TWOLOCUS_CACHE_DIR") or user_cache_path("twolocus")) / "kernels"
    with suppress(OSError):
        root.mkdir(parents=True, exist_ok=True)
    return root if os.access(root, os.W_OK) else Path(tempfile.mkdtemp(prefix="twolocus-kernels-"))
