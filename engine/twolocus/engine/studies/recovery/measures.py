"""How often a clustering method finds an effect, and how near it comes to the true partition."""

from dataclasses import replace

import numpy as np

from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.clustering.agreement import adjusted_rand_index
from twolocus.engine.clustering.hypotheses import (
    ClusterHypothesis,
    conclude,
    most_steps,
    null_model,
    partition,
    pose,
    statistics,
)
from twolocus.engine.clustering.request import GenotypeClusteringRequest
from twolocus.engine.clustering.result import ClusteringStep
from twolocus.engine.clustering.trait import GroupedTrait, from_samples
from twolocus.engine.resampling import BLOCK, Tally, blocks, generator
from twolocus.engine.studies.sampling import Sampling

MEASURES = ("power", "recovery", "recovery_without_test", "rand", "rand_squared", "cluster_count")


def true_partition(sampling: Sampling) -> Ints:
    """Cells belong together if they have the same mean and the same SD."""
    figures = np.column_stack([sampling.means, sampling.sds])
    alike = (abs(figures[:, None] - figures) <= 1e-9 * sampling.sds.min()).all(axis=2)
    return np.unique(alike.argmax(axis=1), return_inverse=True)[1]


def pooled_null(sampling: Sampling, request: GenotypeClusteringRequest, datasets: range) -> Floats:
    """One block of null statistics of the first step, from each of these data sets."""
    found = [np.empty(0)]
    for number in datasets:
        if trait := _draw(sampling, request.seed, number)[1]:
            tables = null_model(trait, pose(trait, request, 1))(
                generator(request.seed, "pooled null", number), BLOCK
            )
            found.append(statistics(trait, request, 1, tables))
    return np.concatenate(found)


def measure_recovery(
    sampling: Sampling,
    request: GenotypeClusteringRequest,
    datasets: range,
    alpha: float,
    pool: Floats | None = None,
) -> Floats:
    """The sums of MEASURES over the data sets. The test is at `alpha`; `request.alpha` is RPM's pairwise level."""
    sums, truth = np.zeros(len(MEASURES)), true_partition(sampling)
    for number in datasets:
        cells, trait = _draw(sampling, request.seed, number)
        true = truth[cells]
        found = untested = np.zeros_like(true)
        steps = _test(trait, request, alpha, pool, number) if trait else []
        if trait:
            counts = 1 + sum(step.accepted for step in steps), len(set(true))
            labels = {count: partition(trait, request, count)[0] for count in set(counts)}
            found, untested = labels[counts[0]] * steps[0].accepted, labels[counts[1]]
        rand, significant = adjusted_rand_index(true, found), bool(steps) and steps[0].accepted
        sums += (
            significant,
            rand == 1,
            adjusted_rand_index(true, untested) == 1,
            rand,
            rand**2,
            len(set(found)),
        )
    return sums


def _draw(sampling: Sampling, seed: int, number: int) -> tuple[Ints, GroupedTrait | None]:
    """The occupied cells, and the trait unless there is nothing to cluster."""
    cells, values = sampling.samples(generator(seed, "samples", number))
    occupied = np.unique(cells)
    return occupied, from_samples(cells, values) if len(occupied) > 1 and np.ptp(values) else None


def _test(
    trait: GroupedTrait, request: GenotypeClusteringRequest, alpha: float, pool: Floats | None, number: int
) -> list[ClusteringStep]:
    steps: list[ClusteringStep] = []
    for count in range(1, most_steps(trait, request) + 1):
        hypothesis = pose(trait, request, count)
        if count == 1 and pool is not None and len(pool):
            exceedances = Tally.of(hypothesis.statistic, pool).exceedances * request.replicates // len(pool)
            tally = Tally(request.replicates, exceedances)
        else:
            tally = _tally_until_certain(trait, request, hypothesis, steps, alpha, number)
        steps.append(conclude(hypothesis, tally, steps, alpha))
        if not steps[-1].accepted:
            break
    return steps


def _tally_until_certain(
    trait: GroupedTrait,
    request: GenotypeClusteringRequest,
    hypothesis: ClusterHypothesis,
    earlier: list[ClusteringStep],
    alpha: float,
    number: int,
) -> Tally:
    """Once the exceedances are too many for the step to be accepted, further replicates change nothing."""
    draw, tally = null_model(trait, hypothesis), Tally(request.replicates)
    for run in blocks(
        request.seed, f"step {hypothesis.count} of data set {number}", range(request.replicates)
    ):
        block = Tally.of(hypothesis.statistic, statistics(trait, request, hypothesis.count, draw(*run)))
        tally += replace(block, replicates=0)
        if not conclude(hypothesis, tally, earlier, alpha).accepted:
            break
    return tally
