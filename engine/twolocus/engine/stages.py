"""An analysis as stages, each cut into chunks that may run anywhere and in any order.

Work is estimated in seconds of one core, from the size of the data. An estimate sizes chunks and refuses what
is too large. It never chooses a random stream or a number of replicates, so retuning one changes no result.
"""

import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from twolocus.engine.errors import InputError
from twolocus.engine.schema import ReplyModel

CHUNK_SECONDS = 0.5
LONGEST_LOADING_SECONDS = 1
"""Data that take longer to load are left to a worker."""

Value = TypeVar("Value")


@dataclass(frozen=True)
class Chunk:
    """These replicates of each of these points."""

    points: range
    replicates: range


@dataclass(frozen=True)
class Schedule:
    """The same replicates at each of several points, such as tests, models or settings, as a list of chunks."""

    points: int
    replicates: int
    points_per_chunk: int
    replicates_per_chunk: int

    @classmethod
    def of(cls, seconds_each: float, *, points: int = 1, replicates: int = 1, block: int = 1) -> "Schedule":
        """A chunk holds whole points or, if they are too long, whole blocks of the replicates of one."""
        each = CHUNK_SECONDS / seconds_each
        length = block * max(round(each / block), 1)
        return cls(points, replicates, max(int(each / max(replicates, block)), 1), length)

    def __len__(self) -> int:
        return math.ceil(self.points / self.points_per_chunk) * self._chunks_per_point

    def __getitem__(self, index: int) -> Chunk:
        row, column = divmod(range(len(self))[index], self._chunks_per_point)
        return Chunk(
            range(self.points)[row * self.points_per_chunk :][: self.points_per_chunk],
            range(self.replicates)[column * self.replicates_per_chunk :][: self.replicates_per_chunk],
        )

    def __iter__(self) -> Iterator[Chunk]:
        return map(self.__getitem__, range(len(self)))

    @property
    def _chunks_per_point(self) -> int:
        return math.ceil(self.replicates / self.replicates_per_chunk)

    def add_up(
        self, parts: Iterable[Sequence[Any]], add: Callable[[Any, Any], Any] = operator.add
    ) -> list[Any]:
        """Each point's total, from parts that hold one entry for each point of their chunk."""
        totals: dict[int, Any] = {}
        for chunk, part in zip(self, parts, strict=True):
            for point, entry in zip(chunk.points, part, strict=True):
                totals[point] = add(totals[point], entry) if point in totals else entry
        return list(totals.values())


NO_CHUNKS = Schedule(0, 1, 1, 1)


class Apart(Generic[Value]):
    """A large part of a stage, which workers store once for the whole job and load only where it is asked for."""

    def __init__(self, get: Callable[[], Value], stored_as: str | None = None) -> None:
        self.get, self.stored_as = get, stored_as

    @classmethod
    def of(cls, value: Value) -> "Apart[Value]":
        return cls(lambda: value)


@dataclass(frozen=True)
class Stage(ABC):
    """Workers store a stage and its parts, so both hold only plain values, arrays, dataclasses and models."""

    schedule: Schedule

    @property
    def kept_bytes(self) -> int:
        """What its parts will take once compressed, if they stay with the result. It errs on the high side."""
        return 0

    @property
    def combining_seconds(self) -> float:
        """An estimate, where `combine` can take longer than a chunk."""
        return 0

    @property
    def later_share(self) -> float:
        """The time that later stages are known to need, as a multiple of this one's."""
        return 0

    def run(self, chunk: Chunk) -> Any:
        """One chunk's part. The annotation of what this returns says how a stored part is read."""
        raise NotImplementedError

    @abstractmethod
    def combine(self, parts: Iterator[Any]) -> "Stage | ReplyModel":
        """The next stage or the result, from the parts in the order of the schedule."""


def require_time(seconds: float, limit: float, work: str, advice: str, pointer: str) -> None:
    if seconds > limit:
        unit, words = (3600, "core hours") if limit >= 36_000 else (1, "seconds of processor time")
        message = f"{work} could take {seconds / unit:,.0f} {words}; the limit is {limit / unit:,.0f}."
        raise InputError(f"{message} {advice}", pointer)
