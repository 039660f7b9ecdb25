"""Passes over a block of pairs: for the observed trait, and for replicates."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from twolocus.engine.arrays import Floats
from twolocus.engine.scan.adjusted import scan_adjusted
from twolocus.engine.scan.binary import scan_tables
from twolocus.engine.scan.effort import effort_of
from twolocus.engine.scan.equations import models
from twolocus.engine.scan.linked import linkage_for
from twolocus.engine.scan.null import Null
from twolocus.engine.scan.packed import Block, PackedScan
from twolocus.engine.scan.quantitative import scan_means
from twolocus.engine.scan.records import Records, best_of, observed_records, replicate_records


@dataclass(frozen=True)
class Findings:
    """Of some blocks of pairs, for the observed trait. A score is minus the natural log of a p-value."""

    top: Floats
    grid: Floats
    """The best score in each pair of bins, in the upper triangle; negative where no pair was tested."""
    untestable: int


def observe(scan: PackedScan, block: Block) -> Findings:
    records = observed_records(scan.places, scan.bins, scan.request.top)
    scan_block(scan, scan.trait[None], block, records)
    grid = np.maximum(records.best[0], records.best[0].T)
    grid[np.tril_indices_from(grid, -1)] = -1.0
    return Findings(best_of(records.top, scan.request.top), grid, int(records.untestable[0]))


def observe_pair(scan: PackedScan, one: int, other: int) -> Floats:
    """The record of these two markers, by their order in the scan. It is empty if they have no test."""
    (one, other), records = sorted((one, other)), observed_records(scan.places, np.zeros_like(scan.places), 1)
    scan_block(scan, scan.trait[None], Block(one, one + 1, other, other + 1), records)
    return best_of(records.top, 1)


def merge(scan: PackedScan, parts: Iterable[Findings]) -> Findings:
    parts = iter(parts)
    whole = next(parts)
    for part in parts:
        top = best_of(np.vstack([whole.top, part.top]), scan.request.top)
        whole = Findings(top, np.maximum(whole.grid, part.grid), whole.untestable + part.untestable)
    return whole


def resample(scan: PackedScan, null: Null, block: Block, replicates: range) -> Floats:
    """Each replicate's best score in the block."""
    batch, scores = effort_of(scan).batch, []
    for start in range(0, len(replicates), batch):
        outcomes = np.array([null.draw(scan, index) for index in replicates[start : start + batch]])
        records = replicate_records(scan.places, len(outcomes))
        scan_block(scan, outcomes, block, records)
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
