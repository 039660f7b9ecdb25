"""A binary trait without covariates: count bits, bound the likelihood ratio, and fit only what could matter.

The loops run across a tile of markers, one marker to a vector lane, so that no sum crosses lanes.
"""

import math

import numpy as np

from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.compiled import inner
from twolocus.engine.scan.bits import UNCALLED, WORD_GROUP, Words, pack_flags, popcount
from twolocus.engine.scan.equations import ComparedModels
from twolocus.engine.scan.linked import Linkage
from twolocus.engine.scan.logistic import (
    AFFECTED,
    OFFSET,
    TOTAL,
    Regression,
    guarded_score,
    likelihood_ratio,
    regression,
)
from twolocus.engine.scan.packed import Block
from twolocus.engine.scan.records import Records, could_matter, keep

ROW_ODDS, COLUMN_ODDS, ODDS, BOUND, PLANES = 0, 3, 6, 7, 8


def scan_tables(
    planes: Words, outcomes: Floats, block: Block, models: ComparedModels, linkage: Linkage, records: Records
) -> None:
    groups = pack_flags(np.vstack([np.ones_like(outcomes[:1]), outcomes]) > 0)
    fit, masked = regression(9, 0), np.empty_like(planes[0])
    for tile in block.tiles():
        across = np.ascontiguousarray(planes[tile.start : tile.stop, :UNCALLED].transpose(1, 2, 0))
        counts, work = np.empty((3, 9, len(tile)), dtype=np.int64), np.empty((PLANES, len(tile)))
        rows = block.row_start, min(block.row_stop, tile.stop - 1)
        _scan_tile(
            planes, across, groups, *rows, tile.start, masked, counts, work, fit, models, linkage, records
        )


@inner
def _scan_tile(
    planes: Words,
    across: Words,
    groups: Words,
    row_start: int,
    row_stop: int,
    first: int,
    masked: Words,
    counts: Ints,
    work: Floats,
    fit: Regression,
    models: ComparedModels,
    linkage: Linkage,
    records: Records,
) -> None:
    """`groups` holds the set of all samples, and then each outcome's set of cases."""
    totals, cases, dfs, width = counts[0], counts[1], counts[2, 0], across.shape[2]
    for a in range(row_start, row_stop):
        start = max(a + 1 - first, 0)
        _count(planes[a], groups[0], across, masked, totals)
        for lane in range(start, width):
            occupied = 0
            for cell in range(9):
                occupied |= (totals[cell, lane] > 0) << cell
            dfs[lane] = models.dfs[occupied]
            records.untestable[0] += dfs[lane] == 0
        for outcome in range(len(groups) - 1):
            _count(planes[a], groups[1 + outcome], across, masked, cases)
            bound_deviances(cases, totals, models.reduced > 1, work)
            for lane in range(start, width):
                b, df = first + lane, dfs[lane]
                if df and could_matter(records, outcome, a, b, df, work[BOUND, lane]):
                    for cell in range(9):
                        fit.rows[AFFECTED, cell], fit.rows[TOTAL, cell] = (
                            cases[cell, lane],
                            totals[cell, lane],
                        )
                        fit.rows[OFFSET, cell] = math.log(work[ODDS, lane])
                    statistic = likelihood_ratio(fit, models)
                    score = guarded_score(fit, statistic, df, planes, a, b, linkage)
                    keep(records, outcome, a, b, score, statistic, df, 0.0)


@inner
def _count(marker: Words, group: Words, across: Words, masked: Words, counts: Ints) -> None:
    """Cells by lanes: the samples of a group that have each pair of genotypes."""
    for genotype in range(3):
        for word in range(len(group)):
            masked[genotype, word] = marker[genotype, word] & group[word]
    for cell in range(9):
        mine, theirs, count = masked[cell // 3], across[cell % 3], counts[cell]
        for lane in range(len(count)):
            count[lane] = 0
        for word in range(0, len(group), WORD_GROUP):
            w, x, y, z = mine[word], mine[word + 1], mine[word + 2], mine[word + 3]
            if w | x | y | z:
                ws, xs, ys, zs = theirs[word], theirs[word + 1], theirs[word + 2], theirs[word + 3]
                for lane in range(len(count)):
                    some = popcount(w & ws[lane]) + popcount(x & xs[lane])
                    count[lane] += some + popcount(y & ys[lane]) + popcount(z & zs[lane])


@inner
def bound_deviances(cases: Ints, totals: Ints, main_effects: bool, work: Floats) -> None:
    """An upper bound on each lane's deviance under the reduced model, and so on any test against it.

    The product of the two margins' odds is one fit of that model, so the best fit's deviance is no larger. And
    since log x <= (x - 1)(x + 5)/(4x + 2), a count O with mean E adds at most (O - E)²(O + 2E)/(E(2O + E)).
    """
    lanes, odds, bounds = cases.shape[1], work[ODDS], work[BOUND]
    for lane in range(lanes):
        affected = total = 0
        for cell in range(9):
            affected += cases[cell, lane]
            total += totals[cell, lane]
        odds[lane], bounds[lane] = (affected + 0.1) / (total - affected + 0.1), 0.0
    for margin in range(6):
        one, stride = (3 * margin, 1) if margin < COLUMN_ODDS else (margin - COLUMN_ODDS, 3)
        c0, c1, c2 = cases[one], cases[one + stride], cases[one + 2 * stride]
        t0, t1, t2 = totals[one], totals[one + stride], totals[one + 2 * stride]
        ratios = work[margin]
        for lane in range(lanes):
            affected, total = c0[lane] + c1[lane] + c2[lane], t0[lane] + t1[lane] + t2[lane]
            ratio = (affected / odds[lane] + 0.1) / (total - affected + 0.1)
            ratios[lane] = ratio if main_effects else 1.0
    for cell in range(9):
        of_row, of_column = work[ROW_ODDS + cell // 3], work[COLUMN_ODDS + cell % 3]
        in_cases, in_all = cases[cell], totals[cell]
        for lane in range(lanes):
            fitted = odds[lane] * of_row[lane] * of_column[lane]
            ill, well = float(in_cases[lane]), float(in_all[lane] - in_cases[lane])
            mean_well = (ill + well) / (1 + fitted)
            mean_ill = mean_well * fitted
            under_ill, under_well = mean_ill * (2 * ill + mean_ill), mean_well * (2 * well + mean_well)
            over = (ill + 2 * mean_ill) * under_well + (well + 2 * mean_well) * under_ill
            bounds[lane] += (ill - mean_ill) ** 2 * over / (under_ill * under_well + 1e-300)
