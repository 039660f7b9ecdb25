"""Dataclasses, models and arrays as compressed bytes. Nothing here can run code, unlike a pickle."""

import io
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple, TypeVar, get_args, get_origin

import msgspec
import numpy as np
import zstandard
from pydantic import BaseModel

from twolocus.engine.data.dataset import Columns
from twolocus.engine.stages import CHUNK_SECONDS, Apart, Stage

MOST_BYTES_INLINE = 2**15

Value = TypeVar("Value")
Shelve = Callable[[bytes], str]
"""Stores a part of a stage apart, and gives the name to fetch it by."""


class Sources(NamedTuple):
    """Where the parts of a stage are that are not in its plan."""

    shelved: Callable[[str], bytes]
    dataset: Callable[[], Columns]


def pack(value: object, shelve: Shelve | None = None) -> bytes:
    return zstandard.compress(msgspec.msgpack.encode(value, enc_hook=partial(_encode, shelve)))


def unpack(packed: bytes, kind: type[Value], sources: Sources | None = None) -> Value:
    return msgspec.msgpack.decode(zstandard.decompress(packed), type=kind, dec_hook=partial(_decode, sources))


class PackedStage(NamedTuple):
    """The arguments of `begin_stage` in `jobs.lua`."""

    plan: bytes = b""
    chunk_count: int = 0
    kept_bytes: int = 0
    has_long_step: int = 0
    later_share: float = 0


def pack_stage(stage: Stage, shelve: Shelve | None = None) -> PackedStage:
    """Without `shelve`, the plan holds everything."""
    plan, is_long = pack((type(stage).__name__, stage), shelve), stage.combining_seconds > 2 * CHUNK_SECONDS
    return PackedStage(plan, len(stage.schedule), stage.kept_bytes, int(is_long), stage.later_share)


def unpack_stage(packed: bytes, sources: Sources | None = None) -> Stage:
    name, fields = unpack(packed, tuple[str, msgspec.Raw])
    [kind] = [kind for kind in Stage.__subclasses__() if kind.__name__ == name]
    return msgspec.msgpack.decode(fields, type=kind, dec_hook=partial(_decode, sources))


def unpack_part(packed: bytes, stage: Stage) -> Any:
    return unpack(packed, stage.run.__annotations__["return"])


def _encode(shelve: Shelve | None, value: object) -> object:
    if isinstance(value, Apart):
        if value.stored_as:
            return value.stored_as
        content = pack(value.get(), shelve)
        return shelve(content) if shelve and len(content) > MOST_BYTES_INLINE else content
    if isinstance(value, Columns):
        return "the job's dataset"
    if isinstance(value, np.ndarray) and value.dtype == object:
        return value.tolist()
    if isinstance(value, np.ndarray):
        np.save(buffer := io.BytesIO(), value, allow_pickle=False)
        return buffer.getvalue()
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    raise NotImplementedError(f"{type(value)} cannot be stored")


def _decode(sources: Sources | None, kind: type, value: Any) -> object:
    if get_origin(kind) is Apart:
        [inside] = get_args(kind)
        if sources and isinstance(value, str):
            return Apart(lambda: unpack(sources.shelved(value), inside, sources), value)
        return Apart(cache(lambda: unpack(value, inside, sources)))
    if kind is Columns and sources:
        return sources.dataset()
    if isinstance(value, list):
        return np.array(value, object)
    if isinstance(value, bytes):
        return np.load(io.BytesIO(value), allow_pickle=False)
    if issubclass(kind, BaseModel):
        return kind.model_validate(value)
    raise NotImplementedError(f"{kind} cannot be loaded")
