"""The whole analysis, as stages whose chunks of replicates may run anywhere and in any order.

    state = begin(trait, options)
    while runs := chunks(trait, options, state):
        state = advance(trait, options, state, [run_chunk(trait, options, state, run) for run in runs])
    clustering = finish(trait, options, state)

Each step of the test is a stage, and the stability of the assignments is the last.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.clustering.hypotheses import (
    Hypothesis,
    Step,
    conclude,
    null_statistics,
    pose,
    rpm_arguments,
)
from twolocus.engine.clustering.mixture import Mixture, best_fit, quick_fit
from twolocus.engine.clustering.options import Options, check
from twolocus.engine.clustering.result import Clustering, describe
from twolocus.engine.clustering.rpm import restricted_partition
from twolocus.engine.clustering.stability import count_agreements
from twolocus.engine.clustering.trait import GroupedTrait
from twolocus.engine.resampling import Tally, blocks, split

CHUNK_SECONDS = 0.5


@dataclass(frozen=True)
class State:
    """It holds a `hypothesis` while the test goes on, then each group's cluster, then their agreements."""

    steps: list[Step] = field(default_factory=list)
    hypothesis: Hypothesis | None = None
    labels: Ints | None = None
    mixture: Mixture | None = None
    agreements: Ints | None = None


@dataclass(frozen=True)
class Counts:
    """What a chunk found: a tally for a step of the test, or agreements for the stability."""

    tally: Tally = field(default_factory=Tally)
    agreements: Ints = field(default_factory=lambda: np.zeros(0, dtype=np.int64))


def cluster_genotypes(trait: GroupedTrait, options: Options | None = None) -> Clustering:
    """Run every stage here. Make the trait with `trait.from_samples` or `trait.from_summaries`."""
    options = options or Options()
    state = begin(trait, options)
    while runs := chunks(trait, options, state):
        state = advance(trait, options, state, [run_chunk(trait, options, state, run) for run in runs])
    return finish(trait, options, state)


def begin(trait: GroupedTrait, options: Options) -> State:
    check(options, trait)
    if options.tested:
        return State(hypothesis=pose(trait, options, 1))
    return _assign(trait, options, [])


def chunks(trait: GroupedTrait, options: Options, state: State) -> list[range]:
    """The runs of replicates that the stage needs: none, once the analysis can finish."""
    if state.hypothesis is not None:
        replicates, count = options.replicates, state.hypothesis.count + 1
    elif state.agreements is None and state.labels is not None and len(set(state.labels)) > 1:
        replicates, count = options.stability_replicates, int(state.labels.max()) + 1
    else:
        return []
    return split(replicates, int(CHUNK_SECONDS / _replicate_seconds(trait, options, count)))


def most_seconds(trait: GroupedTrait, options: Options) -> float:
    """Roughly what the analysis costs on one core if every step is accepted."""
    most = (
        2
        if options.method == "rpm"
        else options.cluster_count or min(options.max_clusters, trait.group_count)
    )
    steps = sum(_replicate_seconds(trait, options, count) for count in range(2, most + 1) if options.tested)
    return options.replicates * steps + options.stability_replicates * _replicate_seconds(
        trait, options, most
    )


def _replicate_seconds(trait: GroupedTrait, options: Options, count: int) -> float:
    """Roughly what one replicate with so many clusters costs on one core."""
    groups = trait.group_count
    drawing = 0.0 if trait.samples is None else 1e-8 * trait.sample_size * (1 + len(trait.slopes) / 4)
    fitting = 3e-9 * groups**2 if options.method == "rpm" else 2e-7 * groups * count**2
    return 1e-5 + drawing + fitting


def run_chunk(trait: GroupedTrait, options: Options, state: State, replicates: range) -> Counts:
    if state.hypothesis is not None:
        resampled = null_statistics(trait, options, state.hypothesis, replicates)
        return Counts(tally=Tally.of(state.hypothesis.statistic, resampled))

    def partition(cells: Floats) -> Ints:
        if state.mixture is None:
            return restricted_partition(cells, *rpm_arguments(trait, options))[0]
        return quick_fit(cells, len(state.mixture.means), options.common_variance).labels(cells)

    assert state.labels is not None
    runs = blocks(options.seed, "clustering stability", replicates)
    return Counts(agreements=count_agreements(trait, state.labels, partition, runs))


def advance(trait: GroupedTrait, options: Options, state: State, found: list[Counts]) -> State:
    if state.hypothesis is None:
        return replace(state, agreements=np.sum([counts.agreements for counts in found], axis=0))
    tally = sum((counts.tally for counts in found), Tally())
    step = conclude(state.hypothesis, tally, state.steps, options.alpha)
    steps = [*state.steps, step]
    room_for_more = step.count + 1 < min(options.max_clusters, trait.group_count)
    if options.method == "mixture" and step.accepted and room_for_more:
        return State(steps, pose(trait, options, step.count + 1))
    return _assign(trait, options, steps)


def finish(trait: GroupedTrait, options: Options, state: State) -> Clustering:
    assert state.labels is not None
    stability = None if state.agreements is None else state.agreements / options.stability_replicates
    return describe(trait, options, state.steps, state.labels, state.mixture, stability)


def _assign(trait: GroupedTrait, options: Options, steps: list[Step]) -> State:
    if options.method == "rpm":
        return State(steps, labels=restricted_partition(trait.cells, *rpm_arguments(trait, options))[0])
    count = options.cluster_count or 1 + sum(step.accepted for step in steps)
    mixture = best_fit(trait.cells, count, options.common_variance)
    return State(steps, labels=mixture.labels(trait.cells), mixture=mixture)
