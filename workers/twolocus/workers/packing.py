"""Dataclasses, models and arrays as compressed bytes. Nothing here can run code, unlike a pickle."""

import io
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np
import zstandard
from pydantic import BaseModel

from twolocus.engine.stages import CHUNK_SECONDS, Stage

Value = TypeVar("Value")


def pack(value: object) -> bytes:
    return zstandard.compress(msgspec.msgpack.encode(value, enc_hook=_encode))


def unpack(packed: bytes, kind: type[Value]) -> Value:
    return msgspec.msgpack.decode(zstandard.decompress(packed), type=kind, dec_hook=_decode)


class PackedStage(NamedTuple):
    """The arguments of `begin_stage` in `jobs.lua`."""

    plan: bytes = b""
    chunk_count: int = 0
    kept_bytes: int = 0
    has_long_step: int = 0


def pack_stage(stage: Stage) -> PackedStage:
    is_long = stage.combining_seconds > 2 * CHUNK_SECONDS
    return PackedStage(
        pack((type(stage).__name__, stage)), len(stage.schedule), stage.kept_bytes, int(is_long)
    )


def unpack_stage(packed: bytes) -> Stage:
    name, fields = unpack(packed, tuple[str, msgspec.Raw])
    [kind] = [kind for kind in Stage.__subclasses__() if kind.__name__ == name]
    return msgspec.msgpack.decode(fields, type=kind, dec_hook=_decode)


def unpack_part(packed: bytes, stage: Stage) -> Any:
    return unpack(packed, stage.run.__annotations__["return"])


def _encode(value: object) -> object:
    if isinstance(value, np.ndarray):
        np.save(buffer := io.BytesIO(), value, allow_pickle=False)
        return buffer.getvalue()
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    raise NotImplementedError(f"{type(value)} cannot be stored")


def _decode(kind: type, value: Any) -> object:
    if isinstance(value, bytes):
        return np.load(io.BytesIO(value), allow_pickle=False)
    if issubclass(kind, BaseModel):
        return kind.model_validate(value)
    raise NotImplementedError(f"{kind} cannot be loaded")
