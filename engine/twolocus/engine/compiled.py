"""The one way a function becomes machine code."""

import fcntl
import hashlib
import inspect
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite.binding import Linkage
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

from twolocus.engine.machine import cache_root

Function = TypeVar("Function", bound=Callable[..., Any])

_compiling = threading.local()


def kernel(function: Function) -> Function:
    """Compile on the first call, or load what an earlier process compiled."""
    return _compile(function)


def inner(function: Function) -> Function:
    """A kernel for hot loops that creates and returns no array, and so can skip reference counting."""
    return _compile(function, _nrt=False, fastmath={"contract"})


def summing(function: Function) -> Function:
    """A kernel whose sums may be taken in any order, so that they vectorise."""
    return _compile(function, fastmath={"contract", "reassoc"})


def inlined(function: Function) -> Function:
    """A small kernel that is pasted into its callers, which spares the bookkeeping of array arguments."""
    return _compile(function, inline="always")


def _compile(function: Function, **options: object) -> Function:
    directory, directory_before = _cache_directory(function.__module__), numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(directory)
    try:
        # Without nogil, a long kernel would starve the thread that renews its chunk's lease.
        options |= {"cache": True, "nogil": True, "error_model": "numpy", "pipeline_class": _Compiler}
        dispatcher = numba.njit(**options)(function)
    finally:
        numba.config.CACHE_DIR = directory_before
    dispatcher.compile = _one_at_a_time(directory / "lock")(dispatcher.compile)
    return cast(Function, dispatcher)


class _SelfContained(JITCodeLibrary):  # type: ignore[misc]
    """Machine code that calls its own copies of its callees.

    Numba binds a callee to whichever copy the process met first. The copies are optimised apart and round
    differently, so the process that compiled a kernel would get other last digits than one that loads it.
    """

    def _finalize_final_module(self) -> None:
        copies = [each for each in self._final_module.functions if each.linkage == Linkage.linkonce_odr]
        for each in copies:
            each.linkage = Linkage.internal
        super()._finalize_final_module()
        for each in copies:
            each.linkage = Linkage.linkonce_odr


class _Compiler(Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> Any:
        self.state.library = _SelfContained(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        self.state.library.enable_object_caching()
        return super().define_pipelines()


@contextmanager
def _one_at_a_time(lock: Path) -> Iterator[None]:
    """One process compiles a kernel while the others wait, and then load its work. Callees take no lock."""
    if getattr(_compiling, "now", False):
        yield
        return
    with lock.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        _compiling.now = True
        try:
            yield
        finally:
            _compiling.now = False


@cache
def _cache_directory(module: str) -> Path:
    """Numba misses a change to a callee in another file, so the directory is named for those files too."""
    source = Path(inspect.getfile(sys.modules[module])).read_text(encoding="utf-8")
    imported = [
        _cache_directory(name).name for name in re.findall(r"^from (twolocus\S+) import", source, re.M)
    ]
    digest = hashlib.sha256(repr((source, imported)).encode()).hexdigest()[:16]
    return cache_root() / f"{module.rpartition('.')[2]}-{digest}"
