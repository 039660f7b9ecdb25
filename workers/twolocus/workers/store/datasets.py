"""Datasets in Redis: a small record, and compressed blocks of columns that load one at a time."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from functools import cache
from itertools import islice
from typing import Any

import zstandard

from twolocus.engine.data.dataset import Dataset
from twolocus.engine.data.description import DatasetOverview, DatasetSummary
from twolocus.engine.data.example import EXAMPLE_ID, example_dataset
from twolocus.engine.errors import TooLargeError
from twolocus.workers.errors import ConflictError, NotFoundError, RefusalError, StoreUnavailableError
from twolocus.workers.settings import Settings
from twolocus.workers.store import disk
from twolocus.workers.store.blocks import StoredDataset, blocks_of
from twolocus.workers.store.connection import key
from twolocus.workers.store.idempotency import Idempotency
from twolocus.workers.store.script import operate
from twolocus.workers.store.space import Room, require_room, require_storable

BATCH_BYTES = 2**26


class DatasetStore:
    """The datasets of one owner, and the example. Those of another owner do not exist here."""

    def __init__(self, redis: Any, settings: Settings, owner: str) -> None:
        self._redis, self._settings, self._owner = redis, settings, owner

    def require_room(self) -> None:
        require_room(self._redis, self._settings, self._owner)

    def add(self, dataset_id: str, dataset: Dataset, idempotency: Idempotency | None) -> str:
        """Store a dataset for good, and give its id or that of its double."""
        summary = dataset.overview.to_dict() | {"id": dataset_id, "created_at": datetime.now(UTC).isoformat()}
        record = {"summary": json.dumps(summary)} | (idempotency.fields if idempotency else {})
        stored_as = self.write(record, self._while_there_is_room(dataset_id, blocks_of(dataset)))
        return (idempotency and idempotency.earlier(self._redis)) or stored_as

    def _while_there_is_room(
        self, dataset_id: str, blocks: Iterator[tuple[str, bytes]]
    ) -> Iterator[tuple[str, bytes]]:
        """Room is asked for a large batch at a time, and so for most datasets before anything is written."""
        written = 0
        while True:
            batch, size = [], 0
            while size < BATCH_BYTES and (block := next(blocks, None)):
                batch.append(block)
                size += len(block[1])
            if not batch:
                return
            try:
                require_room(self._redis, self._settings, self._owner, size, written)
                require_storable(self._redis, *(content for _, content in batch))
            except (RefusalError, TooLargeError):
                if written:
                    self._redis.unlink(key("dataset", dataset_id, "blocks"))
                raise
            yield from batch
            written += size

    def write(self, record: Mapping[str, str], named_blocks: Iterable[tuple[str, bytes]]) -> str:
        summary, count, size = _summary(record["summary"], 0), 0, 0
        # Block by block, so Redis stays free for others.
        for name, block in named_blocks:
            writing = self._redis.pipeline().hset(key("dataset", summary.id, "blocks"), name, block)
            operate(writing, "hold_blocks", summary.id).execute()
            count, size = count + 1, size + len(block)
        fields = {name: value for name, value in record.items() if not name.endswith("_bytes")}
        room, number = Room.of(self._redis, self._settings), round(1e6 * summary.created_at.timestamp())
        fields["owner"] = self._owner
        match operate(
            self._redis, "commit_dataset", summary.id, json.dumps(fields), count, number, room.to_json()
        ):
            case [b"accepted" | b"exists", stored_as]:
                return str(stored_as.decode())
            case [limit, held]:
                raise room.refusal(limit, held - size * (limit != b"key"), size)
            case _:
                raise StoreUnavailableError(
                    "The store was away for too long during this upload. Send it again."
                )

    def summary(self, dataset_id: str) -> DatasetSummary:
        if dataset_id == EXAMPLE_ID:
            since = datetime.fromtimestamp(0, UTC)
            return DatasetSummary(id=dataset_id, created_at=since, stored_bytes=0, **dict(_example()[0]))
        record = self._redis.hgetall(key("dataset", dataset_id)) if dataset_id.isalnum() else {}
        if record.get(b"owner") != self._owner.encode():
            raise NotFoundError("There is no such dataset.")
        return _summary(record[b"summary"], record[b"stored_bytes"])

    def description(self, dataset_id: str) -> bytes:
        """The JSON of a `DatasetDescription`, as it is stored."""
        summary = self.summary(dataset_id).to_json()
        return summary[:-1] + b"," + zstandard.decompress(self._block(dataset_id, "details"))[1:]

    def open(self, dataset_id: str) -> StoredDataset:
        return StoredDataset(
            self.summary(dataset_id).content_hash, lambda name: self._block(dataset_id, name)
        )

    def page(
        self, before: str | None, limit: int, name: str | None = None, labels: Sequence[str] = ()
    ) -> tuple[list[DatasetSummary], str | None]:
        """The newest that have this name, in any letter case, and all these labels."""
        matching = (
            (summary, number)
            for summary, number in self._newest_first(before, limit + 1)
            if name is None or (summary.name or "").casefold() == name.casefold()
            if {f"{label}:{value}" for label, value in (summary.labels or {}).items()}.issuperset(labels)
        )
        found = list(islice(matching, limit + 1))
        return [summary for summary, _ in found[:limit]], found[limit - 1][1] if found[limit:] else None

    def _newest_first(self, before: str | None, step: int) -> Iterator[tuple[DatasetSummary, str]]:
        index = key("datasets", self._owner)
        while found := self._redis.zrevrangebyscore(
            index, f"({before or '+inf'}", "-inf", 0, step, withscores=True
        ):
            pipeline, step = self._redis.pipeline(transaction=False), 500
            for dataset_id, _ in found:
                pipeline.hmget(key("dataset", dataset_id.decode()), "summary", "stored_bytes")
            for (summary, size), (_, number) in zip(pipeline.execute(), found, strict=True):
                before = f"{number:.0f}"
                yield from [(_summary(summary, size), before)] if summary else ()

    def newest_id(self) -> str:
        """Empty if there is none."""
        return next((newest.id for newest in self.page(None, 1)[0]), "")

    def delete(self, dataset_id: str) -> None:
        if self.summary(dataset_id).id == EXAMPLE_ID:
            raise ConflictError("The example is part of the service, and takes no room.")
        disk.spend_reserve(disk.store_directory(self._redis, self._settings))
        if users := operate(self._redis, "delete_dataset", dataset_id):
            raise ConflictError(f"Unfinished jobs use this dataset ({users}). Wait for them or cancel them.")

    def _block(self, dataset_id: str, name: str) -> bytes:
        if dataset_id == EXAMPLE_ID:
            return _example()[1][name]
        if (block := self._redis.hget(key("dataset", dataset_id, "blocks"), name)) is None:
            raise NotFoundError("There is no such dataset.")
        return bytes(block)


def _summary(stored: str | bytes, size: int) -> DatasetSummary:
    return DatasetSummary.model_validate(json.loads(stored) | {"stored_bytes": size})


@cache
def _example() -> tuple[DatasetOverview, dict[str, bytes]]:
    return (dataset := example_dataset()).overview, dict(blocks_of(dataset))
