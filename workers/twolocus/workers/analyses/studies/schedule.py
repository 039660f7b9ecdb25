"""Cutting a study's data sets into chunks, and adding up what they found."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from twolocus.engine.arrays import Floats
from twolocus.engine.proportions import exact_interval
from twolocus.workers import limits
from twolocus.workers.errors import InputError

CHUNK_SECONDS = 0.5


@dataclass(frozen=True)
class Sums:
    """One row for each of a chunk's points, from `first_point` on."""

    first_point: int
    rows: Floats


@dataclass(frozen=True)
class Schedule:
    """Every point has the same number of data sets, and a chunk is a run of them that may span points."""

    point_count: int
    dataset_count: int
    per_chunk: int

    @classmethod
    def of(
        cls, point_count: int, dataset_count: int, seconds_each: float, seconds_per_point: float = 0
    ) -> "Schedule":
        """The seconds are rough estimates for one core. They size the chunks and never change a data set."""
        seconds_each += seconds_per_point / dataset_count
        if (seconds := point_count * dataset_count * seconds_each) > limits.STUDY_PROCESSOR_SECONDS:
            message = (
                f"These {point_count * dataset_count:,} data sets could take {seconds:,.0f} seconds of processor "
                f"time, and the limit is {limits.STUDY_PROCESSOR_SECONDS:,}. Ask for fewer, or split the study."
            )
            raise InputError(message, "/dataset_count")
        if seconds_each > limits.STUDY_SECONDS_PER_DATASET:
            message = (
                f"One data set could take {seconds_each:,.0f} seconds of processor time, and the limit is "
                f"{limits.STUDY_SECONDS_PER_DATASET}. Lower replicates or sample_size."
            )
            raise InputError(message, "/replicates")
        return cls(point_count, dataset_count, max(1, int(CHUNK_SECONDS / seconds_each)))

    @property
    def chunk_count(self) -> int:
        return -(-self.point_count * self.dataset_count // self.per_chunk)

    def pieces(self, chunk: int) -> list[tuple[int, range]]:
        """Each point that the chunk touches, with its data sets there."""
        start, each = chunk * self.per_chunk, self.dataset_count
        stop = min(start + self.per_chunk, self.point_count * each)
        points = range(start // each, -(-stop // each))
        return [
            (point, range(max(start - point * each, 0), min(stop - point * each, each))) for point in points
        ]

    def run(self, chunk: int, measure: Callable[[int, range], Floats]) -> Sums:
        pieces = self.pieces(chunk)
        return Sums(pieces[0][0], np.array([measure(*piece) for piece in pieces], dtype=np.float64))

    def add_up(self, parts: Iterator[Sums]) -> Floats:
        totals = None
        for part in parts:
            if totals is None:
                totals = np.zeros((self.point_count, *part.rows.shape[1:]))
            totals[part.first_point :][: len(part.rows)] += part.rows
        assert totals is not None
        return totals


def proportion(name: str, successes: float, trials: int) -> dict[str, float]:
    """A share of the data sets and its 95% Monte Carlo interval, as the fields name, name_lower and name_upper."""
    successes = min(successes, trials)
    lower, upper = exact_interval(successes, trials)
    return {name: successes / trials, f"{name}_lower": lower, f"{name}_upper": upper}
