"""Whether there is room for more: on the disk, in the store, and in one key's share of it."""

import json
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

from twolocus.engine.errors import TooLargeError
from twolocus.workers.errors import DiskFullError, QuotaError, RefusalError, StoreFullError
from twolocus.workers.settings import Settings
from twolocus.workers.store import disk
from twolocus.workers.store.script import operate

ADVICE = "Delete jobs or datasets that are no longer needed."
SMALLEST_VALUE_LIMIT = 2**20


@dataclass(frozen=True)
class Room:
    """Limits in bytes, which `space.lua` applies."""

    disk: int
    store: int
    key: int

    @classmethod
    def of(cls, redis: Any, settings: Settings) -> Self:
        # Well below `maxmemory`, where running jobs could not store their results.
        store = min(settings.max_store_size, redis.info("memory")["maxmemory"] * 3 // 4 or disk.UNLIMITED)
        share = settings.max_size_per_key or (store * 3 // 4 if settings.has_several_names else store)
        free = disk.free_bytes(disk.store_directory(redis, settings))
        return cls(free - disk.MARGIN, store, min(share, store))

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    def refusal(self, limit: bytes, held: int, size: int) -> RefusalError:
        more = f", and this needs {in_mib(size)} more" * (size >= 2**16)
        if limit == b"disk":
            free, needed = in_mib(self.disk + disk.MARGIN), in_mib(held + 2 * size + disk.MARGIN)
            return DiskFullError(
                f"The store's disk is too full for new work: it has {free} free, and needs {needed}. "
                "Results can still be read and deleted."
            )
        if limit == b"store":
            holds = f"The store holds {in_mib(held)}{more}, but it takes new work only up to"
            return StoreFullError(f"{holds} {in_mib(self.store)}. {ADVICE}")
        holds = f"Your jobs and datasets take {in_mib(held)}{more}, but your key may hold"
        return QuotaError(f"{holds} {in_mib(self.key)}. {ADVICE}")


def require_room(redis: Any, settings: Settings, owner: str, size: int = 0, written: int = 0) -> None:
    """`written` is in the store already, and has yet to count against the owner's share."""
    room = Room.of(redis, settings)
    if shortage := operate(redis, "shortage", owner, size, replace(room, key=room.key - written).to_json()):
        raise room.refusal(shortage[0], shortage[1] - written * (shortage[0] != b"key"), size + written)


def require_disk(redis: Any, settings: Settings) -> None:
    room = Room.of(redis, settings)
    if (shortage := operate(redis, "shortage", "", 0, room.to_json())) and shortage[0] == b"disk":
        raise room.refusal(shortage[0], shortage[1], 0)


def require_storable(redis: Any, *values: bytes) -> None:
    """Redis would only hang up."""
    if (size := max(map(len, values), default=0)) > SMALLEST_VALUE_LIMIT:
        for name in ("proto-max-bulk-len", "client-query-buffer-limit"):
            if size > (limit := int(redis.config_get(name).get(name, size))):
                raise TooLargeError(
                    f"This needs a value of {in_mib(size)} in the store, which is too large: "
                    f"Redis's `{name}` is {in_mib(limit)}."
                )


def in_mib(size: int) -> str:
    return f"{size / 2**20:,.1f} MiB"
