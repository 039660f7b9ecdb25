"""Datasets in Redis: a small record, and compressed blocks of columns that load one at a time."""

import secrets
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

import zstandard

from twolocus.engine.data.description import DatasetSummary
from twolocus.workers.errors import ConflictError, NotFoundError
from twolocus.workers.settings import Settings
from twolocus.workers.store.blocks import PackedDataset, StoredDataset
from twolocus.workers.store.connection import key, require_room

UPLOADED = key("uploaded")
UNFINISHED_UPLOAD_SECONDS = 3600

DELETE_IF_UNUSED = """
local users = redis.call('SCARD', KEYS[3])
if users == 0 then
  redis.call('UNLINK', KEYS[1], KEYS[2])
  redis.call('ZREM', KEYS[4], ARGV[1])
  redis.call('ZREM', KEYS[5], ARGV[1])
end
return users
"""


class DatasetStore:
    """The datasets of one owner. Those of another do not exist here."""

    def __init__(self, redis: Any, settings: Settings, owner: str) -> None:
        self._redis, self._settings, self._owner = redis, settings, owner

    def require_room(self, size: int = 0) -> None:
        require_room(self._redis, self._settings, size)

    def add(self, dataset: PackedDataset) -> str:
        self.require_room(sum(map(len, dataset.blocks.values())))
        summary = DatasetSummary(
            id=secrets.token_hex(12), created_at=datetime.now(UTC), **dict(dataset.overview)
        )
        self.write(summary, dataset.blocks.items())
        return summary.id

    def write(self, summary: DatasetSummary, named_blocks: Iterable[tuple[str, bytes]]) -> None:
        blocks = key("dataset", summary.id, "blocks")
        # Block by block, so Redis stays free for others. If we die meanwhile, the blocks expire.
        for name, block in named_blocks:
            self._redis.pipeline().hset(blocks, name, block).expire(
                blocks, UNFINISHED_UPLOAD_SECONDS
            ).execute()

        record = {"owner": self._owner, "summary": summary.to_json()}
        number = round(1e6 * summary.created_at.timestamp())
        commit = self._redis.pipeline().persist(blocks).hset(key("dataset", summary.id), mapping=record)
        commit.zadd(UPLOADED, {summary.id: summary.created_at.timestamp()})
        commit.zadd(key("datasets", self._owner), {summary.id: number}).execute()

    def summary(self, dataset_id: str) -> DatasetSummary:
        record = self._redis.hgetall(key("dataset", dataset_id)) if dataset_id.isalnum() else {}
        if record.get(b"owner") != self._owner.encode():
            raise NotFoundError("There is no such dataset.")
        return DatasetSummary.model_validate_json(record[b"summary"])

    def description(self, dataset_id: str) -> bytes:
        """The JSON of a `DatasetDescription`, which can be megabytes and so is never parsed here."""
        summary = self.summary(dataset_id).to_json()
        return summary[:-1] + b"," + zstandard.decompress(self._block(dataset_id, "details"))[1:]

    def open(self, dataset_id: str) -> StoredDataset:
        return StoredDataset(
            self.summary(dataset_id).content_hash, lambda name: self._block(dataset_id, name)
        )

    def page(self, before: str | None, limit: int) -> tuple[list[DatasetSummary], str | None]:
        index, newest = key("datasets", self._owner), f"({before or '+inf'}"
        found = self._redis.zrevrangebyscore(index, newest, "-inf", 0, limit + 1, withscores=True)
        pipeline = self._redis.pipeline(transaction=False)
        for dataset_id, _ in found[:limit]:
            pipeline.hget(key("dataset", dataset_id.decode()), "summary")
        summaries = [DatasetSummary.model_validate_json(summary) for summary in pipeline.execute() if summary]
        return summaries, f"{found[limit - 1][1]:.0f}" if len(found) > limit else None

    def newest_id(self) -> str:
        """Empty if there is none."""
        return next((newest.id for newest in self.page(None, 1)[0]), "")

    def delete(self, dataset_id: str) -> None:
        record = key("dataset", self.summary(dataset_id).id)
        keys = (record, f"{record}:blocks", f"{record}:users", key("datasets", self._owner), UPLOADED)
        if users := self._redis.eval(DELETE_IF_UNUSED, len(keys), *keys, dataset_id):
            raise ConflictError(f"Unfinished jobs use this dataset ({users}). Wait for them or cancel them.")

    def _block(self, dataset_id: str, name: str) -> bytes:
        if (block := self._redis.hget(key("dataset", dataset_id, "blocks"), name)) is None:
            raise NotFoundError("There is no such dataset.")
        return bytes(block)
