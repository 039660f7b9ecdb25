"""Passes over a block of pairs: for the observed trait, and for replicates."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce

import numpy as np

from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.scan.adjusted import scan_adjusted
from twolocus.engine.scan.binary import scan_tables
from twolocus.engine.scan.effort import batch_of
from twolocus.engine.scan.equations import models
from twolocus.engine.scan.linked import linkage_for
from twolocus.engine.scan.null import Null
from twolocus.engine.scan.packed import MOST_BINS, Block, PackedScan
from twolocus.engine.scan.quantitative import scan_means
from twolocus.engine.scan.records import (
    Records,
    best_of,
    observed_records,
    ranking,
    replicate_records,
)


@dataclass(frozen=True)
class Findings:
    """Of some blocks of pairs, for the observed trait. A score is minus the natural log of a p-value."""

    top: Floats
    leaders: Floats
    squares: Ints
    """The best pair between each two bins that have any, best first; and those bins, the earlier first."""
    untestable: int


def observe(scan: PackedScan, block: Block) -> Findings:
    part = scan.within(block)
    records = observed_records(part.places, part.bins, scan.request.top)
    scan_block(part, part.trait[None], part.pairs, records)
    squares = np.sort(np.column_stack(divmod(np.arange(len(records.leaders)), len(records.best[0]))))
    return _findings(scan, records.top, records.leaders, squares, int(records.untestable[0]))


def observe_pair(scan: PackedScan, one: int, other: int) -> Floats:
    """The record of these two markers, by their order in the scan. It is empty if they have no test."""
    part = scan.among(np.array(sorted((one, other))))
    records = observed_records(part.places, np.zeros_like(part.places), 1)
    scan_block(part, part.trait[None], Block(0, 1, 1, 2), records)
    return best_of(records.top, 1)


def merge(scan: PackedScan, parts: Iterable[Findings]) -> Findings:
    def together(one: Findings, other: Findings) -> Findings:
        arrays = (
            np.vstack([getattr(each, name) for each in (one, other)])
            for name in ("top", "leaders", "squares")
        )
        top, leaders, squares = arrays
        return _findings(scan, top, leaders, squares, one.untestable + other.untestable)

    return reduce(together, parts)


def _findings(scan: PackedScan, top: Floats, leaders: Floats, squares: Ints, untestable: int) -> Findings:
    order = ranking(leaders)
    kept = order[np.sort(np.unique(squares[order] @ [MOST_BINS, 1], return_index=True)[1])]
    return Findings(best_of(top, scan.request.top), leaders[kept], squares[kept], untestable)


def resample(scan: PackedScan, null: Null, block: Block, replicates: range) -> Floats:
    """Each replicate's best score in the block."""
    part, batch, scores = scan.within(block), batch_of(*scan.covariates.shape, binary=scan.binary), []
    for start in range(0, len(replicates), batch):
        outcomes = np.array([null.draw(scan, index) for index in replicates[start : start + batch]])
        records = replicate_records(part.places, len(outcomes))
        scan_block(part, outcomes, part.pairs, records)
        scores.append(records.best.ravel())
    return np.concatenate(scores)


def scan_block(scan: PackedScan, outcomes: Floats, block: Block, records: Records) -> None:
    """Update the records with each pair of the block, for each row of `outcomes` as the trait."""
    compared = models(scan.request.test)
    linkage = linkage_for(scan.marker_map, compared)
    if not scan.binary:
        scan_means(
            scan.planes,
            outcomes,
            scan.covariates,
            block,
            compared,
            linkage,
            records,
            scan.inflation,
            scan.weights,
        )
    elif scan.covariates.shape[1]:
        scan_adjusted(scan.planes, outcomes, scan.covariates, block, compared, linkage, records)
    else:
        scan_tables(scan.planes, outcomes, block, compared, linkage, records)
