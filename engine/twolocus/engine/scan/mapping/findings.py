"""What a scan of the observed trait finds in a portion of the genome."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce

import numpy as np

from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.scan.mapping.genome import ADDITIVE, FULL, TREND, Genome, Trial
from twolocus.engine.scan.mapping.search import Portion, Sieve, as_statistics, p_scores, scores_of
from twolocus.engine.scan.packed import MOST_BINS

EXACT = 1e-7
"""The tolerance of the fits that are reported."""


@dataclass(frozen=True)
class BlockPeak:
    full_at: tuple[int, int]
    additive_at: tuple[int, int]
    scores: list[float]
    held: list[float]
    test_score: float
    """That of the pair where the full model is best."""


@dataclass(frozen=True)
class TestedPair:
    places: tuple[int, int]
    score: float
    ratio: float
    statistic: float
    df: int
    residual_df: int
    table: Floats


@dataclass(frozen=True)
class GenomeFindings:
    singles: Floats
    """Each place's likelihood ratio, or NaN if it is not in the portion."""
    peaks: list[BlockPeak]
    top: list[TestedPair]
    grid: Floats
    """The best score, full ratio and ratio of interaction between each two bins, or -1."""
    pair_count: int
    untestable: int

    @classmethod
    def joined(cls, parts: Iterable["GenomeFindings"], top: int) -> "GenomeFindings":
        def both(one: GenomeFindings, other: GenomeFindings) -> GenomeFindings:
            return cls(
                np.fmax(one.singles, other.singles),
                one.peaks + other.peaks,
                sorted(one.top + other.top, key=lambda pair: (-pair.score, pair.places))[:top],
                np.maximum(one.grid, other.grid),
                one.pair_count + other.pair_count,
                one.untestable + other.untestable,
            )

        return reduce(both, parts)


def bins_of(genome: Genome) -> Ints:
    """Each place's, or -1. On a map, each chromosome has its own, as many as its length earns."""
    bins, scanned = np.full(len(genome.one), -1), genome.one | genome.other
    groups = [genome.scanned(index) for index in range(len(genome.chromosomes))]
    if not genome.mapped or len(groups) > MOST_BINS // 2:
        groups = [np.flatnonzero(scanned)]
    for places in filter(len, groups):
        count = min(1 + (MOST_BINS - len(groups)) * len(places) // scanned.sum(), len(places))
        bins[places] = bins.max() + 1 + np.arange(len(places)) * count // len(places)
    return bins


def observe(genome: Genome, portion: Portion) -> GenomeFindings:
    trial, size = Trial(genome, portion.chromosomes, portion.of_x), len(genome.trait)
    sieve, singles, peaks = Sieve(trial, portion), np.full(len(genome.one), np.nan), []
    if genome.mapped:
        sieve.settle_blocks()
    held = sieve.settle_pairs(genome.request.top)[:, 0]
    known = np.array([sieve.best_known(model)[:, 0] for model in (ADDITIVE, FULL, TREND)])
    settled = ~np.isnan(sieve.tested(sieve.fitted)[:, 0])
    scores = p_scores(np.where(settled, held, sieve.tested(known)), sieve.dfs, sieve.residual_dfs, size)
    for chromosome, ratios in sieve.singles.items():
        if genome.on_x[chromosome] == portion.of_x:
            singles[genome.scanned(chromosome)] = ratios[:, 0]
    if genome.mapped:
        fitted, held_scores = (
            np.nan_to_num(sieve.fitted[..., 0], nan=-1),
            sieve.held_scores()[..., 0].T.tolist(),
        )
        ends = np.append(sieve.starts[1:], len(sieve.pairs))
        bests = np.array(
            [
                start + fitted[:, start:end].argmax(axis=1)
                for start, end in zip(sieve.starts, ends, strict=True)
            ]
        )
        fulls, additives = fitted[FULL, bests[:, FULL]], fitted[ADDITIVE, bests[:, ADDITIVE]]
        of_blocks = scores_of(np.maximum(fulls, additives), additives, sieve.one[:, 0]).T.tolist()
        peaks = [
            BlockPeak(
                _places(sieve, best[FULL]), _places(sieve, best[ADDITIVE]), own, held_own, scores[best[FULL]]
            )
            for best, own, held_own, full in zip(bests, of_blocks, held_scores, fulls, strict=True)
            if full >= 0
        ]
    bins = bins_of(genome)
    grid, usable = np.full((3, bins.max() + 1, bins.max() + 1), -1.0), sieve.usable
    for layer, values in zip(
        grid, (scores, known[FULL], (known[FULL] - known[ADDITIVE]).clip(0)), strict=True
    ):
        np.maximum.at(layer, tuple(bins[sieve.pairs[usable]].T), values[usable])
    best = np.argsort(-np.where(settled, scores, -1), kind="stable")[: genome.request.top]
    best = best[settled[best] & (scores[best] >= 0)]
    return GenomeFindings(
        singles, peaks, _tested(trial, sieve, best, scores), grid, len(scores), int((scores < 0).sum())
    )


def _places(sieve: Sieve, pair: int) -> tuple[int, int]:
    first, second = sieve.pairs[pair].tolist()
    return first, second


def _tested(trial: Trial, sieve: Sieve, best: Ints, scores: Floats) -> list[TestedPair]:
    """Where both markers have all their calls, those are taken as they are, as an interaction test takes them."""
    pairs, dfs, residual_dfs = sieve.pairs[best], sieve.dfs[best], sieve.residual_dfs[best]
    ratios, tables = np.zeros((3, len(best))), np.empty((len(best), 3, 3))
    called = trial.genome.fully_called[pairs].all(axis=1)
    for members, own in ((~called, trial), (called, trial.as_called())):
        tables[members] = own.tables(pairs[members])
        for model in sieve.models:
            ratios[model, members] = own.fit(pairs[members], np.zeros(members.sum(), np.int64), model, EXACT)
    tested = sieve.tested(ratios)
    statistics = as_statistics(tested, dfs, residual_dfs, len(trial.genome.trait))
    columns = zip(
        scores[best].tolist(),
        tested.tolist(),
        statistics.tolist(),
        dfs.tolist(),
        residual_dfs.tolist(),
        tables,
        strict=True,
    )
    return [TestedPair(_places(sieve, pair), *figures) for pair, figures in zip(best, columns, strict=True)]
