"""What a scan remembers: the best pairs, and the best score of each outcome in each bin of pairs."""

from typing import NamedTuple

import numpy as np

from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.compiled import inlined, inner
from twolocus.engine.scan.tails import critical_values, level_below

FIELDS = SCORE, EARLIER, LATER, STATISTIC, DF, RESIDUAL_DF = range(6)
NOTHING = -1.0


class Records(NamedTuple):
    best: Floats
    """Outcomes by bins by bins."""
    leaders: Floats
    """For each two bins, the FIELDS of the pair that has that score."""
    top: Floats
    """A heap of pairs by FIELDS, with the worst first."""
    bins: Ints
    places: Ints
    """Each marker's bin, and its place in the data."""
    critical: Floats
    untestable: Ints
    """One number: the pairs that have no test."""


def observed_records(places: Ints, bins: Ints, top: int) -> Records:
    count = int(bins.max()) + 1
    best, heap = np.full((1, count, count), NOTHING), np.full((top, len(FIELDS)), NOTHING)
    leaders = np.full((count**2, len(FIELDS)), NOTHING)
    return Records(best, leaders, heap, bins, places, critical_values(), np.zeros(1, dtype=np.int64))


def replicate_records(places: Ints, outcomes: int) -> Records:
    """One bin, and a heap that no pair can enter."""
    best, heap = np.zeros((outcomes, 1, 1)), np.full((1, len(FIELDS)), np.inf)
    return Records(
        best, heap, heap, np.zeros_like(places), places, critical_values(), np.zeros(1, dtype=np.int64)
    )


@inlined
def threshold_level(records: Records, outcome: int, a: int, b: int) -> int:
    """The row of `critical` that this pair has to reach to change a record."""
    return level_below(min(records.best[outcome, records.bins[a], records.bins[b]], records.top[0, SCORE]))


@inlined
def could_matter(records: Records, outcome: int, a: int, b: int, df: int, bound: float) -> bool:
    """False only if no χ² up to `bound` could change a record."""
    return not bound < records.critical[threshold_level(records, outcome, a, b), df]


@inner
def keep(
    records: Records,
    outcome: int,
    a: int,
    b: int,
    score: float,
    statistic: float,
    df: int,
    residual_df: float,
) -> None:
    row, column, top = records.bins[a], records.bins[b], records.top
    records.best[outcome, row, column] = max(records.best[outcome, row, column], score)
    earlier = float(min(records.places[a], records.places[b]))
    later = float(max(records.places[a], records.places[b]))
    fields, square = (
        (score, earlier, later, statistic, float(df), residual_df),
        row * records.best.shape[2] + column,
    )
    if _ranks_below(records.leaders, square, score, earlier, later):
        for field, value in enumerate(fields):
            records.leaders[square, field] = value
    if not _ranks_below(top, 0, score, earlier, later):
        return
    hole = 0
    while 2 * hole + 1 < len(top):
        child = 2 * hole + 1
        if child + 1 < len(top) and _ranks_below(
            top, child + 1, top[child, SCORE], top[child, EARLIER], top[child, LATER]
        ):
            child += 1
        if not _ranks_below(top, child, score, earlier, later):
            break
        for field in range(top.shape[1]):
            top[hole, field] = top[child, field]
        hole = child
    for field, value in enumerate(fields):
        top[hole, field] = value


@inner
def _ranks_below(top: Floats, row: int, score: float, earlier: float, later: float) -> bool:
    """Of two equal scores, that of the earlier markers ranks higher."""
    if top[row, SCORE] != score:
        return bool(top[row, SCORE] < score)
    return bool(top[row, EARLIER] > earlier or (top[row, EARLIER] == earlier and top[row, LATER] > later))


def ranking(pairs: Floats) -> Ints:
    """The rows that hold a pair, best first."""
    rows = np.flatnonzero(pairs[:, SCORE] > NOTHING)
    return rows[np.lexsort((pairs[rows, LATER], pairs[rows, EARLIER], -pairs[rows, SCORE]))]


def best_of(pairs: Floats, count: int) -> Floats:
    return pairs[ranking(pairs)[:count]]
