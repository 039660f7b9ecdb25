"""A scan of unknown genotypes from end to end: the observed trait, its replicates, and then its peaks' verdicts."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from twolocus.engine import limits
from twolocus.engine.arrays import Floats
from twolocus.engine.data.loci import joint_codes
from twolocus.engine.errors import InputError
from twolocus.engine.scan.mapping.description import Maxima, describe
from twolocus.engine.scan.mapping.findings import GenomeFindings, observe
from twolocus.engine.scan.mapping.genome import Genome, Trial
from twolocus.engine.scan.mapping.loading import GenomeReading
from twolocus.engine.scan.mapping.null import Nulls, fit_nulls
from twolocus.engine.scan.mapping.search import SCORES, Portion, Sieve
from twolocus.engine.scan.result import PairScanResult
from twolocus.engine.stages import Chunk, Schedule, Stage, require_time

PORTION_PAIRS = 30_000
PORTION_VALUES = 5_000_000
"""Places times samples."""
MOST_SCREENED = 1_500_000
"""Pairs times replicates, at one time."""
BATCH = 50
LEAST_SHARE = 0.1
"""Of the error rate, for X or for the autosomes. The smaller one's replicates are multiplied to match."""

WITH_LOCI = [SCORES.index("interaction"), SCORES.index("joint")]
"""The scores whose replicates keep the effects of single loci."""


def first_stage(genome: Genome, reading: GenomeReading) -> Stage:
    portions, counts = _portions(genome)
    if not portions:
        raise InputError("No pair of markers is left to test.", "/markers")
    each, replicates = _pair_seconds(genome), genome.request.replicates
    require_time(
        sum(counts) * each * (20 + replicates * (1 + any(genome.on_x))),
        3600 * limits.SCAN_CORE_HOURS,
        f"{sum(counts):,} pairs of {len(genome.trait):,} samples, some of them untyped, with {replicates:,} replicates,",
        "Scan fewer markers, or one set against another, or use fewer replicates or a longer step.",
        "/markers",
    )
    of_x = sum(count for portion, count in zip(portions, counts, strict=True) if portion.of_x) / sum(counts)
    share = of_x if of_x in (0, 1) else min(max(of_x, LEAST_SHARE), 1 - LEAST_SHARE)
    plan = GenomePlan(genome, reading, portions, share, each * sum(counts) / len(counts))
    return MapObserved(Schedule.of(20 * plan.portion_seconds, points=len(portions)), plan)


def _pair_seconds(genome: Genome) -> float:
    """For one replicate. The observed trait takes as long as twenty."""
    cells: int = max(each.state_count for each in genome.chromosomes) ** 2
    # On a grid, many neighbours of the best pair have to be fitted too.
    return (
        1e-9
        * (4 if genome.request.step else 1)
        * (
            150
            + len(genome.trait)
            * cells
            * (0.15 + 0.01 * len(genome.covariates.T))
            * (1 if genome.mapped else 3)
        )
    )


def _portions(genome: Genome) -> tuple[list[Portion], list[int]]:
    """With the number of pairs in each."""
    portions, counts = list[Portion](), list[int]()
    blocks = list(combinations_with_replacement(range(len(genome.chromosomes)), 2))
    for of_x, block in sorted((genome.on_x[a] or genome.on_x[b], (a, b)) for a, b in blocks):
        if not (count := len(genome.pairs(*block))):
            continue
        places = np.diff(genome.starts)[list({*block, *(portions[-1].chromosomes if portions else ())})].sum()
        full = (
            not portions or counts[-1] + count > PORTION_PAIRS or places * len(genome.trait) > PORTION_VALUES
        )
        if full or portions[-1].of_x != of_x:
            portions.append(Portion(of_x, []))
            counts.append(0)
        portions[-1].blocks.append(block)
        counts[-1] += count
    return portions, counts


@dataclass(frozen=True)
class GenomePlan:
    genome: Genome
    reading: GenomeReading
    portions: list[Portion]
    x_share: float
    portion_seconds: float

    def share(self, of_x: bool) -> float:
        return self.x_share if of_x else 1 - self.x_share

    def passes(self) -> list[tuple[Portion, int]]:
        """Each portion, as many times as its replicates are multiplied."""
        return [(each, turn) for each in self.portions for turn in range(round(1 / self.share(each.of_x)))]


@dataclass(frozen=True)
class MapObserved(Stage):
    plan: GenomePlan

    def run(self, chunk: Chunk) -> GenomeFindings:
        genome, portions = self.plan.genome, self.plan.portions
        return GenomeFindings.joined(
            (observe(genome, portions[point]) for point in chunk.points), genome.request.top
        )

    def combine(self, parts: Iterator[GenomeFindings]) -> Stage | PairScanResult:
        plan, genome = self.plan, self.plan.genome
        findings = GenomeFindings.joined(parts, genome.request.top)
        if not (replicates := genome.request.replicates):
            return describe(genome, plan.reading, findings, None, None)
        nulls = [
            fit_nulls(genome, joint_codes([genome.strata, genome.groups(of_x)]), of_x)
            if plan.share(of_x)
            else None
            for of_x in (False, True)
        ]
        schedule = Schedule.of(
            2 * plan.portion_seconds, points=len(plan.passes()), replicates=replicates, block=BATCH
        )
        return MapReplicates(schedule, plan, findings, nulls)


@dataclass(frozen=True)
class MapReplicates(Stage):
    """The points are the plan's passes."""

    plan: GenomePlan
    findings: GenomeFindings
    nulls: list[Nulls | None]
    """For the autosomes, and for the pairs with X."""

    def run(self, chunk: Chunk) -> list[Floats]:
        """For each pass, its replicates' best scores: those of blocks, of one place, and of the test of a pair."""
        passes, found, trials = self.plan.passes(), [], dict[int, Trial]()
        for portion, turn in map(passes.__getitem__, chunk.points):
            if id(portion) not in trials:
                trials = {id(portion): Trial(self.plan.genome, portion.chromosomes, portion.of_x)}
            pairs = sum(len(self.plan.genome.pairs(*block)) for block in portion.blocks)
            length = min(max(MOST_SCREENED // pairs, 1), 2 * BATCH)
            batches = (
                chunk.replicates[start : start + length] for start in range(0, len(chunk.replicates), length)
            )
            found.append(
                np.hstack([self._best(trials[id(portion)], portion, turn, batch) for batch in batches])
            )
        return found

    def _best(self, trial: Trial, portion: Portion, turn: int, replicates: range) -> Floats:
        genome, nulls, best = (
            self.plan.genome,
            self.nulls[portion.of_x],
            np.zeros((len(SCORES) + 2, len(replicates))),
        )
        assert nulls
        of_tests = (
            nulls.of_nothing if genome.request.test == "overall" else nulls.of_interaction or nulls.of_nothing
        )
        for shuffle in filter(None, (nulls.of_nothing, nulls.of_interaction)):
            if not (genome.mapped or shuffle is of_tests):
                continue
            trial.take(
                shuffle.draw(genome.trait, genome.request.seed, f"map {portion.of_x} {turn}", replicates)
            )
            sieve = Sieve(trial, portion)
            if genome.mapped and shuffle is nulls.of_nothing:
                own = [ratios for each, ratios in sieve.singles.items() if genome.on_x[each] == portion.of_x]
                best[: len(SCORES)], best[-2] = (
                    sieve.best_scores(range(len(SCORES))),
                    np.vstack(own).max(axis=0),
                )
            elif genome.mapped:
                best[WITH_LOCI] = sieve.best_scores(WITH_LOCI)
            if shuffle is of_tests and turn == 0:
                best[-1] = sieve.best_test()
        return best

    def combine(self, parts: Iterator[list[Floats]]) -> PairScanResult:
        plan, count = self.plan, self.schedule.replicates
        passes, regions = plan.passes(), []
        for of_x in (False, True):
            turns = {turn for portion, turn in passes if portion.of_x == of_x}
            regions.append(np.zeros((len(SCORES) + 2, len(turns), count)))
        for chunk, part in zip(self.schedule, parts, strict=True):
            for (portion, turn), best in zip(map(passes.__getitem__, chunk.points), part, strict=True):
                held = regions[portion.of_x][:, turn, chunk.replicates.start : chunk.replicates.stop]
                np.maximum(held, best, out=held)
        of_tests = np.vstack([each[-1, :1] for each in regions]).max(axis=0)
        maxima = Maxima(
            [each[:-1].reshape(len(each) - 1, -1) for each in regions],
            [1 - plan.x_share, plan.x_share],
            of_tests,
        )
        return describe(
            plan.genome, plan.reading, self.findings, maxima, next(filter(None, self.nulls[::-1]))
        )
