"""Temporary folders for what callers send. They hold genotypes, so none may outlast its request."""

import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PREFIX = "twolocus-upload-"
LONGEST_SOCKET_DIRECTORY = 60


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix=PREFIX, ignore_cleanup_errors=True) as folder, _locked(folder):
        yield Path(folder)


def remove_abandoned() -> None:
    """The lock of a folder ends with the process that holds it, however that dies."""
    for folder in Path(tempfile.gettempdir()).glob(f"{PREFIX}*"):
        with suppress(OSError):
            # A new folder has no lock for a moment.
            if folder.stat().st_mtime < time.time() - 2:
                with _locked(folder):
                    shutil.rmtree(folder)


def socket_directory() -> str:
    """The path of a socket must be short."""
    usual = tempfile.gettempdir()
    return usual if len(os.fsencode(usual)) < LONGEST_SOCKET_DIRECTORY else "/tmp"


@contextmanager
def _locked(folder: str | Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
