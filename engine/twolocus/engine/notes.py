"""Coded remarks on a result."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Note:
    """Why a figure is absent, or how to read it. Programs match the code; people read the message."""

    code: str
    message: str
