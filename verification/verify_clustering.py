"""Genotype clustering: the level of its tests, the power that level costs, and what stability means."""

from dataclasses import replace

import numpy as np

from twolocus.engine.clustering.hypotheses import null_model, pose, statistics
from twolocus.engine.clustering.mixture import quick_fit
from twolocus.engine.clustering.nulls import normal_draws, permutations
from twolocus.engine.clustering.request import GenotypeClusteringRequest
from twolocus.engine.clustering.result import STABLE
from twolocus.engine.clustering.stability import agrees
from twolocus.engine.resampling import Tally, generator
from verification.checks import Check, monte_carlo_range
from verification.clustering_data import ERRORS, Study, clustered, default_trait_of, trait_of

ALPHA = 0.05
BATCHES = (10, 19, 30, 40)
"""99 replicates, drawn in batches so that a test can stop once it can no longer reject."""
DESIGNS = (9, 35)
TWO_CLUSTERS = {
    "1 SD apart": {"means": (0, 1)},
    "3 SD apart": {"means": (0, 3)},
    "2 SD apart, SDs 1 and 2": {"means": (0, 2), "sds": (1, 2)},
    "one group 2 SD up": {"means": (0, 2), "raised": 1},
    "2 SD apart, covariates": {"means": (0, 2), "covariates": True},
    "2 SD apart, an SD that follows age": {"means": (0, 2), "covariates": True, "age_spread": 0.3},
    "2 SD apart, a scale to choose": {"means": (0, 2), "offset": 3.5},
}
POWER_SETTINGS = {
    (1, 9): (0, 0.5),
    (1, 35): (0, 0.8),
    (2, 9): (0, 0.8, 1.6),
    (2, 35): (0, 1.3, 2.6),
}
"""Cluster means, by null count and design, at which power is neither near 0 nor near 1."""
POWER_ALLOWANCE = 0.05


def default(trait, request, count):
    return null_model(trait, pose(trait, request, count))


def normal_bootstrap(trait, request, count):
    return normal_draws(trait, quick_fit(trait.cells, count))


def within_fitted_clusters(trait, request, count):
    return permutations(trait.samples, quick_fit(trait.cells, count).labels(trait.cells))


def pooled_residuals(trait, request, count):
    mixture, samples = quick_fit(trait.cells, count), trait.samples
    labels = mixture.labels(trait.cells)[samples.groups]
    means, sds = mixture.means[labels], np.sqrt(mixture.variances)[labels]
    residuals = (samples.values - means) / sds
    return lambda random, size: np.array(
        [samples.cells_of(means + sds * random.permutation(residuals)) for _ in range(size)]
    )


def rejection_rate(study, count, data_sets, scheme=default, **choices):
    """How often the test of `count` clusters rejects. Every scheme meets the same data sets."""
    request, rejections = GenotypeClusteringRequest(seed=0, **choices), 0
    for index in range(data_sets):
        random = generator(1, f"{study}", index)
        trait = (default_trait_of if scheme is default else trait_of)(*study.draw(random)[1])
        observed = statistics(trait, request, count, trait.cells[None])[0]
        draw, tally = scheme(trait, request, count), Tally()
        for size in BATCHES:
            tally += Tally.of(observed, statistics(trait, request, count, draw(random, size)))
            if replace(tally, replicates=sum(BATCHES)).p_value > ALPHA:
                break
        else:
            rejections += 1
    return rejections / data_sets


def levels(study, data_sets, two_clusters):
    where = f"{study.group_count} groups, {study.errors}"
    exact = monte_carlo_range(ALPHA, data_sets)
    yield Check(f"level, 1 v 2, {where}", rejection_rate(study, 1, data_sets), *exact)
    adjusted = replace(study, covariates=True)
    yield Check(f"level, 1 v 2, covariates, {where}", rejection_rate(adjusted, 1, data_sets), at_most=0.075)
    rate = rejection_rate(replace(adjusted, medicated_sd=2.0), 1, data_sets)
    yield Check(f"level, 1 v 2, a covariate doubles the SD, {where}", rate, at_most=0.075)
    rate = rejection_rate(replace(adjusted, age_spread=0.3), 1, data_sets)
    yield Check(f"level, 1 v 2, an SD that follows age, {where}", rate, at_most=0.075)
    rate = rejection_rate(replace(study, offset=3.5), 1, data_sets)
    yield Check(f"level, 1 v 2, a scale to choose, {where}", rate, at_most=0.075)
    for name in two_clusters:
        rate = rejection_rate(replace(study, **TWO_CLUSTERS[name]), 2, data_sets)
        yield Check(f"level, 2 v 3, {name}, {where}", rate, at_most=0.08)


def faint_effect_level(errors, data_sets):
    study = Study(9, errors, means=(0, 0.4), raised=1, two_locus_samples=3000)
    name = f"level, 2 v 3, one group 0.4 SD up in 3,000 samples, 9 groups, {errors}"
    return Check(name, rejection_rate(study, 2, data_sets), at_most=0.08)


def other_levels(study, data_sets):
    where = f"{study.group_count} groups, {study.errors}"
    rate = rejection_rate(replace(study, means=(0, 2, 4)), 3, data_sets)
    yield Check(f"level, 3 v 4, 2 SD apart, {where}", rate, at_most=0.08)
    rate = rejection_rate(study, 1, data_sets, method="rpm")
    yield Check(f"level, RPM, {where}", rate, at_most=monte_carlo_range(ALPHA, data_sets)[1])
    rate = rejection_rate(replace(study, means=(0, 2)), 2, data_sets, common_variance=True)
    yield Check(f"level, 2 v 3, common variance, 2 SD apart, {where}", rate, at_most=0.08)


def rival_levels(study, data_sets):
    where = f"{study.group_count} groups, {study.errors}"
    bounds = monte_carlo_range(ALPHA, data_sets) if study.errors == "normal" else ()
    rate = rejection_rate(study, 1, data_sets, normal_bootstrap)
    yield Check(f"level, 1 v 2, normal_bootstrap, {where}", rate, *bounds)
    for scheme in (normal_bootstrap, pooled_residuals, within_fitted_clusters):
        rate = rejection_rate(replace(study, **TWO_CLUSTERS["1 SD apart"]), 2, data_sets, scheme)
        yield Check(f"level, 2 v 3, 1 SD apart, {scheme.__name__}, {where}", rate)


def powers(count, group_count, data_sets):
    study = Study(group_count, means=POWER_SETTINGS[count, group_count])
    what = f"power, {count} v {count + 1}, {group_count} groups, normal"
    best = rejection_rate(study, count, data_sets, normal_bootstrap)
    yield Check(f"{what}, normal_bootstrap", best)
    for scheme in (pooled_residuals, within_fitted_clusters) if count > 1 else ():
        yield Check(f"{what}, {scheme.__name__}", rejection_rate(study, count, data_sets, scheme))
    yield Check(f"{what}, default", rejection_rate(study, count, data_sets), at_least=best - POWER_ALLOWANCE)


def stability(data_sets):
    """An assignment called stable should be right at least as often as that promises."""
    study, found = Study(35, means=(-3.76, -2.82, -2.28), sds=(0.15, 0.4, 0.42)), []
    for index in range(data_sets):
        truth, data = study.draw(generator(1, "stability", index))
        groups = clustered(*data, cluster_count=3, replicates=200).genotypes
        labels, sizes, shares = np.array([(g.cluster - 1, g.sample_size, g.stability) for g in groups]).T
        found.append([shares, agrees(labels.astype(int), truth, sizes), sizes == 1])
    shares, right, single = np.hstack(found)
    stable, single = shares >= STABLE, single.astype(bool)
    yield Check("assignments right, of those called stable", right[stable].mean(), at_least=STABLE)
    yield Check("singletons right, of those called stable", right[stable & single].mean(), at_least=STABLE)
    yield Check("assignments right, of those called unstable", right[~stable].mean(), at_most=STABLE)


def checks(quick):
    if quick:
        yield from levels(Study(9, "exponential"), 1000, ["one group 2 SD up"])
        yield from levels(Study(35, "log-normal"), 1000, ["1 SD apart", "3 SD apart"])
        yield faint_effect_level("normal", 1000)
        yield from powers(2, 35, 300)
        yield from stability(40)
        return
    studies = [Study(group_count, errors) for group_count in DESIGNS for errors in ERRORS]
    for study in studies:
        yield from levels(study, 2000, TWO_CLUSTERS)
        yield from other_levels(study, 2000)
    for errors in ERRORS:
        yield faint_effect_level(errors, 2000)
    for study in studies:
        yield from rival_levels(study, 1000)
    for count, group_count in POWER_SETTINGS:
        yield from powers(count, group_count, 2000)
    yield from stability(300)
