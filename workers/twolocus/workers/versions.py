"""Which code computes a result."""

import hashlib
from functools import cache
from importlib.metadata import version
from pathlib import Path

import twolocus.engine
from twolocus.workers.schema import ReplyModel


class Versions(ReplyModel):
    twolocus: str
    engine: str
    """A hash of the sources and libraries that compute results. Equal hashes give equal results."""
    numpy: str
    scipy: str
    numba: str


@cache
def versions() -> Versions:
    packages = {name: version(name) for name in ("twolocus", "numpy", "scipy", "numba")}
    digest = hashlib.sha256(repr(packages).encode())
    for root in (Path(twolocus.engine.__file__).parent, Path(__file__).parent):
        for source in sorted(root.rglob("*.py")):
            digest.update(source.read_bytes())
    return Versions(engine=digest.hexdigest()[:12], **packages)
