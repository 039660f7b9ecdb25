"""A binary trait without covariates: the exact likelihood ratio of each table that passes the screen."""

import math

from twolocus.engine.arrays import Floats, Words
from twolocus.engine.bitsets import pack_flags
from twolocus.engine.compiled import inner
from twolocus.engine.scan.bits import popcount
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
from twolocus.engine.scan.records import Records, keep
from twolocus.engine.scan.screen import ONE, OTHER, Screen, advance, screen_of_cases


def scan_tables(
    planes: Words, outcomes: Floats, block: Block, models: ComparedModels, linkage: Linkage, records: Records
) -> None:
    fit = regression(9, 0)
    for outcome, affected in enumerate(outcomes):
        screen = screen_of_cases(planes, affected, block, models)
        _fit_screened(planes, pack_flags(affected > 0), screen, outcome, fit, models, linkage, records)


@inner
def _fit_screened(
    planes: Words,
    cases: Words,
    screen: Screen,
    outcome: int,
    fit: Regression,
    models: ComparedModels,
    linkage: Linkage,
    records: Records,
) -> None:
    while advance(screen, records, outcome):
        a, b, occupied, ill, size = screen.cursor[ONE], screen.cursor[OTHER], 0, 0, 0
        for cell in range(9):
            one, other, affected, total = planes[a, cell // 3], planes[b, cell % 3], 0, 0
            for word in range(len(cases)):
                total += popcount(one[word] & other[word])
                affected += popcount(one[word] & other[word] & cases[word])
            fit.rows[AFFECTED, cell], fit.rows[TOTAL, cell] = affected, total
            occupied, ill, size = occupied | (total > 0) << cell, ill + affected, size + total
        for cell in range(9):
            fit.rows[OFFSET, cell] = math.log((ill + 0.1) / (size - ill + 0.1))
        statistic, df = likelihood_ratio(fit, models), models.dfs[occupied]
        keep(
            records,
            outcome,
            a,
            b,
            guarded_score(fit, statistic, df, planes, a, b, linkage),
            statistic,
            df,
            0.0,
        )
