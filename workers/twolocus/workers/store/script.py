"""The Lua script that makes every change to the store."""

from pathlib import Path
from typing import Any, cast

from redis.commands.core import Script

PARTS = ("base", "space", "datasets", "jobs", "tasks", "webhooks")
SOURCE = b"".join((Path(__file__).parent / "lua" / f"{part}.lua").read_bytes() for part in PARTS)
SCRIPT = Script(cast(Any, None), SOURCE + b"return operations[ARGV[1]](unpack(ARGV, 2))")


def operate(redis: Any, operation: str, *arguments: str | bytes | float) -> Any:
    """`redis` is a client or a pipeline."""
    return SCRIPT(args=[operation, *arguments], client=redis)
