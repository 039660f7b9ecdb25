"""One step of a test: its null model, and its statistic on observed and on resampled data."""

from dataclasses import dataclass

import numpy as np

from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.clustering.mixture import Mixture, best_fit
from twolocus.engine.clustering.nulls import Draw, normal_draws, permutations
from twolocus.engine.clustering.options import Options
from twolocus.engine.clustering.ranks import exchangeable_clusters
from twolocus.engine.clustering.rpm import partition_statistics
from twolocus.engine.clustering.search import step_statistics
from twolocus.engine.clustering.studentized import critical_series
from twolocus.engine.clustering.trait import GroupedTrait
from twolocus.engine.resampling import Tally, blocks


@dataclass(frozen=True)
class Hypothesis:
    """That there are only `count` clusters. The null model is `clusters` to permute within, or `mixture`."""

    count: int
    statistic: float
    clusters: Ints | None = None
    mixture: Mixture | None = None


@dataclass(frozen=True)
class Step:
    """A finished test of `count` clusters against more."""

    count: int
    statistic: float
    tally: Tally
    summed_p_value: float
    accepted: bool
    """Whether the further cluster was accepted."""


def pose(trait: GroupedTrait, options: Options, count: int) -> Hypothesis:
    observed = float(statistics(trait, options, count, trait.cells[None])[0])
    if options.calibration == "permutation" and trait.samples is not None:
        return Hypothesis(count, observed, clusters=exchangeable_clusters(trait.samples, count))
    return Hypothesis(count, observed, mixture=best_fit(trait.cells, count, options.common_variance))


def statistics(trait: GroupedTrait, options: Options, count: int, tables: Floats) -> Floats:
    if options.method == "mixture":
        return step_statistics(tables, options.common_variance, count)
    return partition_statistics(tables, *rpm_arguments(trait, options))


def rpm_arguments(trait: GroupedTrait, options: Options) -> tuple[Floats, bool, int]:
    series = critical_series(trait.group_count, options.alpha)
    return series, options.comparison == "games_howell", len(trait.slopes)


def null_model(trait: GroupedTrait, hypothesis: Hypothesis) -> Draw:
    if hypothesis.mixture is not None:
        return normal_draws(trait, hypothesis.mixture)
    assert trait.samples is not None
    assert hypothesis.clusters is not None
    return permutations(trait.samples, hypothesis.clusters)


def null_statistics(
    trait: GroupedTrait, options: Options, hypothesis: Hypothesis, replicates: range
) -> Floats:
    draw = null_model(trait, hypothesis)
    runs = blocks(options.seed, f"clustering step {hypothesis.count}", replicates)
    return np.concatenate([statistics(trait, options, hypothesis.count, draw(*run)) for run in runs])


def conclude(hypothesis: Hypothesis, tally: Tally, earlier: list[Step], alpha: float) -> Step:
    # One division of whole numbers, so that a sum of exactly alpha is not lost to rounding.
    tallies = [*(step.tally for step in earlier), tally]
    summed = min(1.0, sum(1 + each.exceedances for each in tallies) / (1 + tally.replicates))
    return Step(hypothesis.count, hypothesis.statistic, tally, summed, summed <= alpha)
