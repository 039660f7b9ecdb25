"""Which code computes a result."""

import hashlib
import re
from functools import cache
from importlib.metadata import version
from pathlib import Path

from twolocus.engine.schema import ReplyModel

ENGINE = Path(__file__).parent
NO_NUMBERS = {"errors.py", "formats", "limits.py", "machine.py", "presentation.py", "reports", "running.py"}
"""Folders and files that refuse, show or run a result. What a reader makes of a file is in its `input_hash`."""
PROSE = re.compile(rb'^ *(?:""".*?""" *|#[^\n]*)?\n', re.MULTILINE | re.DOTALL)
"""Docstrings, lines of comment and blank lines."""


class Versions(ReplyModel):
    twolocus: str
    engine: str
    """A hash of the sources and libraries that compute results. Equal hashes give equal results."""
    numpy: str
    scipy: str
    numba: str


@cache
def versions() -> Versions:
    libraries = {name: version(name) for name in ("numpy", "scipy", "numba")}
    return Versions(twolocus=version("twolocus"), engine=digest(ENGINE, libraries), **libraries)


def digest(engine: Path, libraries: dict[str, str]) -> str:
    found = hashlib.sha256(repr(libraries).encode())
    for source in sorted(engine.rglob("*.py")):
        if NO_NUMBERS.isdisjoint(source.relative_to(engine).parts):
            found.update(PROSE.sub(b"", source.read_bytes()))
    return found.hexdigest()[:12]
