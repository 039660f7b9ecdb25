"""Screening a block of pairs for one outcome, so that only those which could change a record are fitted."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from twolocus.engine.arrays import Floats, Ints, Words
from twolocus.engine.bitsets import UNCALLED
from twolocus.engine.compiled import inner
from twolocus.engine.scan.bits import OVERRUN, list_shared
from twolocus.engine.scan.bounds import (
    Constants,
    cases_of_any,
    cases_of_called,
    means_of_any,
    means_of_called,
)
from twolocus.engine.scan.equations import ComparedModels
from twolocus.engine.scan.genotypes import allele_variances
from twolocus.engine.scan.lanes import LANES
from twolocus.engine.scan.levels import COUNT, Halves, Levels, Wholes, in_tiles
from twolocus.engine.scan.packed import MOST_BINS, Block
from twolocus.engine.scan.records import Records, could_matter, threshold_level

Singles = NDArray[np.float32]

ROUNDING = 0.7
"""In SDs: how far rounding the values may move the root of any χ². Halving it takes about twice the levels."""
WEIGHT_STEPS, WEIGHT_RATIO = 64, 1.25
"""Weights are rounded to powers of the ratio, in so many steps to their mean."""
CONFOUNDING, BY_CHANCE = 0.15, 4.0
"""The margin for covariates: a share, and so many times the share that they take by chance. The greatest leverage is added."""
MOST_BY_CHANCE = 60
"""The χ² of the errors of rounding that a screen with a margin allows for. A true bound allows for them all."""
SINGLE_PRECISION = 1.001, 0.02
"""The margin for rounding in the bounds, as a factor and a term."""
FEWEST_TO_SHUFFLE = 100

TILE, NEXT, QUEUED, ONE, OTHER = range(5)


class ScreenedMarkers(NamedTuple):
    first: int
    size: int
    words: Halves
    margins: Wholes
    figures: Singles
    """The share of each that the covariates explain, and the squares of its uncalled samples."""


class Screen(NamedTuple):
    of_cases: bool
    levels: Wholes
    constants: Singles
    rows: ScreenedMarkers
    columns: ScreenedMarkers
    """In tiles."""
    dfs: Ints
    bounds: Singles
    occupied: Wholes
    """Rows by the lanes of the current tile."""
    queue: Ints
    """Places in those."""
    thresholds: Singles
    leaders: Ints
    cursor: Ints
    """The next TILE, the NEXT place in the queue and its end, and the pair that `advance` has found."""


def confounding_of(covariates: Floats) -> float:
    """The share of any contrast of cells that whitened covariates are taken to explain at most, beyond the markers' own."""
    size, width = covariates.shape
    return float(CONFOUNDING + (BY_CHANCE * width + (covariates**2).sum(axis=1).max(initial=0)) / size)


def confounding_by_marker(counts: Ints | Wholes, loadings: Floats) -> Floats:
    """What each adds to that: its own share that the covariates explain, and that of its uncalled samples.

    The covariates were fitted to all the samples, and would fit a part of them otherwise.
    """
    variances = allele_variances(counts.astype(np.int64)).clip(1e-12)
    return np.asarray((loadings**2).sum(axis=1) / variances + counts[:, UNCALLED] / counts.sum(axis=1))


def screen_of_cases(planes: Words, affected: Floats, block: Block, models: ComparedModels) -> Screen:
    levels, constants = Levels.of(affected, np.ones(len(affected))), Constants(models.reduced > 1)
    return _screen(
        planes, block, models, levels, constants, None, shuffle=block.thickness >= FEWEST_TO_SHUFFLE
    )


def screen_of_means(
    planes: Words,
    residuals: Floats,
    weights: Floats,
    covariates: Floats,
    loadings: Floats,
    block: Block,
    models: ComparedModels,
    inflation: float | None,
) -> Screen:
    """Without `inflation` the residuals are a logistic model's. The bound is true without covariates or weights."""
    size, width, typical = len(residuals), loadings.shape[1], float(weights.mean()) or 1.0
    scale = 1.0 if inflation is None else math.sqrt(residuals @ residuals / size) or 1.0
    residuals, sd = residuals / scale, math.sqrt(typical) if inflation is None else 1.0
    powers = np.round(np.log((weights / typical).clip(1 / WEIGHT_STEPS, 2**10)) / math.log(WEIGHT_RATIO))
    steps, step = np.round(WEIGHT_STEPS * WEIGHT_RATIO**powers), ROUNDING * sd * math.sqrt(12 / size)
    values, weight_step = np.round(residuals / step), typical / WEIGHT_STEPS
    exact = not (width or np.ptp(weights) or inflation is None)
    rounding = math.sqrt(((residuals - step * values) ** 2 / (steps * weight_step)).sum())
    constants = Constants(
        models.reduced > 1,
        step,
        weight_step,
        rounding * (1 if exact else min(math.sqrt(MOST_BY_CHANCE / size), 1)) + 1e-3,
        0.0 if exact else confounding_of(covariates),
        inflation is None,
        *(() if inflation is None else (residuals @ residuals, (weights @ weights + 4) / inflation)),
    )
    return _screen(planes, block, models, Levels.of(values, steps), constants, (loadings, residuals**2))


def _screen(
    planes: Words,
    block: Block,
    models: ComparedModels,
    levels: Levels,
    constants: Constants,
    for_figures: tuple[Floats, Floats] | None,
    *,
    shuffle: bool = True,
) -> Screen:
    def markers(start: int, stop: int) -> tuple[ScreenedMarkers, Wholes]:
        (words, margins), table = levels.sort(planes[start:stop], shuffle=shuffle)
        figures = np.zeros((stop - start, 2), np.float32)
        if for_figures:
            loadings, squares = for_figures
            if constants.confounding:
                figures[:, 0] = confounding_by_marker(margins[:, COUNT], loadings[start:stop])
            _add_uncalled(planes[start:stop], squares, np.empty(len(squares) + OVERRUN, np.int64), figures)
        return ScreenedMarkers(start, stop - start, words, margins, figures), table

    rows, table = markers(block.row_start, block.row_stop)
    columns = rows if block.rows == block.columns else markers(block.column_start, block.column_stop)[0]
    return Screen(
        for_figures is None,
        table,
        np.array(constants, np.float32),
        rows,
        ScreenedMarkers(
            columns.first,
            columns.size,
            in_tiles(columns.words),
            in_tiles(columns.margins),
            in_tiles(columns.figures),
        ),
        models.dfs,
        np.empty((rows.size, LANES), np.float32),
        np.empty((rows.size, LANES), np.int32),
        np.empty(rows.size * LANES, np.int64),
        np.empty((LANES, 9), np.float32),
        np.empty((MOST_BINS, LANES), np.int64),
        np.zeros(5, np.int64),
    )


@inner
def _add_uncalled(planes: Words, squares: Floats, samples: Ints, figures: Singles) -> None:
    for marker in range(len(planes)):
        uncalled = planes[marker, UNCALLED]
        for index in range(list_shared(uncalled, uncalled, samples)):
            figures[marker, 1] += squares[samples[index]]


@inner
def advance(screen: Screen, records: Records, outcome: int) -> bool:
    """Put the next pair to fit in the cursor. Pairs without d.f. are counted as untestable on the way."""
    cursor = screen.cursor
    while True:
        while cursor[NEXT] < cursor[QUEUED]:
            row, lane = divmod(screen.queue[cursor[NEXT]], LANES)
            cursor[NEXT] += 1
            a, b = screen.rows.first + row, screen.columns.first + (cursor[TILE] - 1) * LANES + lane
            bound = screen.bounds[row, lane] * SINGLE_PRECISION[0] + SINGLE_PRECISION[1]
            if could_matter(records, outcome, a, b, screen.dfs[screen.occupied[row, lane]], bound):
                cursor[ONE], cursor[OTHER] = a, b
                return True
        if cursor[TILE] == len(screen.columns.words):
            return False
        cursor[NEXT], cursor[QUEUED] = 0, _screen_tile(screen, records, outcome, cursor[TILE])
        _lead_with_the_likeliest(screen, records, cursor[TILE], cursor[QUEUED])
        cursor[TILE] += 1


@inner
def _screen_tile(screen: Screen, records: Records, outcome: int, tile: int) -> int:
    """Queue the pairs that could matter as the records now stand, and give their number."""
    rows, columns, levels, constants = screen.rows, screen.columns, screen.levels, screen.constants
    theirs = columns.words[tile], columns.margins[tile], columns.figures[tile]
    first, width = columns.first + tile * LANES, min(LANES, columns.size - tile * LANES)
    all_called, thresholds, queued, untestable, last_bin = True, screen.thresholds, 0, 0, -1
    for lane in range(width):
        all_called &= theirs[1][COUNT, UNCALLED, lane] == 0
    for row in range(min(rows.size, first + width - 1 - rows.first)):
        a, bounds, occupied = rows.first + row, screen.bounds[row], screen.occupied[row]
        arguments = (
            levels,
            constants,
            rows.words[row],
            rows.margins[row],
            rows.figures[row],
            *theirs,
            bounds,
            occupied,
        )
        called = all_called and rows.margins[row, COUNT, UNCALLED] == 0
        if screen.of_cases and called:
            cases_of_called(*arguments)
        elif screen.of_cases:
            cases_of_any(*arguments)
        elif called:
            means_of_called(*arguments)
        else:
            means_of_any(*arguments)
        if records.bins[a] != last_bin:
            last_bin = records.bins[a]
            for lane in range(width):
                critical = records.critical[threshold_level(records, outcome, a, first + lane)]
                for df in range(1, 9):
                    thresholds[lane, df] = (critical[df] - SINGLE_PRECISION[1]) / SINGLE_PRECISION[0]
                thresholds[lane, 0] = -np.inf
        for lane in range(np.uint64(max(a + 1 - first, 0)), np.uint64(width)):
            df = screen.dfs[np.uint64(occupied[lane])]
            if not bounds[lane] < thresholds[lane, np.uint64(df)]:
                screen.queue[queued] = row * LANES + np.int64(lane)
                queued += df > 0
                untestable += df == 0
    records.untestable[0] += untestable
    return queued


@inner
def _lead_with_the_likeliest(screen: Screen, records: Records, tile: int, queued: int) -> None:
    """Each bin's greatest bound goes first, since its fit will rule out most of the others."""
    queue, leaders, bounds = screen.queue, screen.leaders, screen.bounds
    first, moved = screen.columns.first + tile * LANES, 0
    for step in range(3):
        for index in range(queued):
            row, lane = divmod(queue[index], LANES)
            # Bins are runs of markers, so a tile's differ in their remainders. If not, only time is lost.
            own = records.bins[screen.rows.first + row], records.bins[first + lane] % LANES
            if step == 0 or (
                step == 1 and bounds[row, lane] > bounds[leaders[own] // LANES, leaders[own] % LANES]
            ):
                leaders[own] = queue[index]
            elif step == 2 and leaders[own] == queue[index]:
                queue[moved], queue[index] = queue[index], queue[moved]
                moved += 1
