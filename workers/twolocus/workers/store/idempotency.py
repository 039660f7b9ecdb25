"""Finding what an earlier request with the same `Idempotency-Key` made."""

import hashlib
from dataclasses import dataclass
from typing import Any, Literal, Self

from twolocus.engine.errors import InputError
from twolocus.workers.store.connection import key

Made = Literal["job", "dataset"]
INDEXES = {"job": "idempotency", "dataset": "upload-idempotency"}


@dataclass(frozen=True)
class Idempotency:
    made: Made
    owner: str
    key: str
    bytes_hash: str
    """Of the request as it was sent, which is known without parsing it."""
    body_hash: str = ""
    """Of what it means, whatever the order of its fields."""

    @classmethod
    def of(cls, made: Made, owner: str, key: str | None, bytes_hash: str, body_hash: str = "") -> Self | None:
        return cls(made, owner, key, bytes_hash, body_hash) if key else None

    @property
    def fields(self) -> dict[str, str]:
        """For the record of what is made."""
        return {"idempotency": self._index, "bytes_hash": self.bytes_hash, "body_hash": self.body_hash}

    @property
    def _index(self) -> str:
        return key(INDEXES[self.made], self.owner, hashlib.sha256(self.key.encode()).hexdigest())

    def earlier(self, redis: Any) -> str | None:
        """The id. Without a `body_hash`, a request with other bytes is neither found nor refused."""
        found = (redis.get(self._index) or b"").decode()
        sent, meant = redis.hmget(key(self.made, found), "bytes_hash", "body_hash")
        if sent == self.bytes_hash.encode() or meant == self.body_hash.encode():
            return found
        if meant and self.body_hash:
            raise InputError("This Idempotency-Key was already used with another request.")
        return None
