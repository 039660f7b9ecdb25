"""Which code computes a result."""

import hashlib
import re
from functools import cache
from importlib.metadata import version
from pathlib import Path

from twolocus.engine.schema import ReplyModel

ENGINE = Path(__file__).parent
NO_NUMBERS = {"errors.py", "formats", "limits.py", "machine.py", "presentation.py", "reports"}
NO_NUMBERS |= {"analysis.py", "axes.py", "effort.py", "remarks.py"}
"""Folders and files that refuse, show or time a result. What a reader makes of a file is in its `input_hash`."""
PROSE = re.compile(rb'^ *(?:""".*?""" *|#[^\n]*)?\n', re.MULTILINE | re.DOTALL)
"""Docstrings, lines of comment and blank lines."""


STRING = re.compile(rb"""([rf]*)(["'])(?:\\.|[^\\\n])*?\2""")


class Versions(ReplyModel):
    twolocus: str
    engine: str
    """A hash of the sources and libraries that compute results. Equal hashes give equal numbers."""
    numpy: str
    scipy: str
    numba: str


@cache
def versions() -> Versions:
    libraries = {name: version(name) for name in ("numpy", "scipy", "numba")}
    of_loading = {name: version(name) for name in ("natsort", "pyarrow")}
    return Versions(twolocus=version("twolocus"), engine=digest(ENGINE, libraries | of_loading), **libraries)


def digest(engine: Path, libraries: dict[str, str]) -> str:
    found = hashlib.sha256(repr(libraries).encode())
    for source in sorted(engine.rglob("*.py")):
        if NO_NUMBERS.isdisjoint(source.relative_to(engine).parts):
            code = STRING.sub(_unless_words, PROSE.sub(b"", source.read_bytes()))
            found.update(PROSE.sub(b"", code))
    return found.hexdigest()[:12]


def _unless_words(string: re.Match[bytes]) -> bytes:
    """A string of several words is a message, unless it is a pattern."""
    return b"" if string[0].count(b" ") > 2 and b"r" not in string[1] else string[0]
