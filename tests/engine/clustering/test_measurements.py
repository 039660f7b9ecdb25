import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special, stats

import twolocus as tl
from verification.clustering_data import Study, clustered, diplotype, members

FEW = {"replicates": 199, "stability": False}
FIXED = {"cluster_count": 3, "replicates": 0}
TRUTH = [[0, 3, 6], [1, 4, 7], [2, 5, 8]]


def three_groups(seed=0, size=20):
    """The groups, and the logs of a level."""
    groups = np.repeat(np.arange(9), size)
    return groups, 1.5 * (groups % 3) - 3 + 0.5 * np.random.default_rng(seed).normal(size=len(groups))


def written(values, limit, word=None):
    return [(word or f"<{limit}") if value < limit else f"{value:.12g}" for value in values]


def test_a_ratio_is_clustered_as_its_logs_and_reported_in_its_own_units():
    groups, logs = three_groups()
    chosen, named = clustered(groups, np.exp(logs), **FEW), clustered(groups, logs, **FEW)
    assert (chosen.transform, chosen.transform_chosen, named.transform) == ("log", True, "none")
    assert "on the log scale" in chosen.summary
    assert members(chosen) == members(named) == TRUTH
    assert [step.p_value for step in chosen.steps] == [step.p_value for step in named.steps]
    assert chosen.penalized_log_likelihood == pytest.approx(named.penalized_log_likelihood - logs.sum())
    for k, (own, of_logs) in enumerate(zip(chosen.clusters, named.clusters, strict=True)):
        values = np.exp(logs[groups % 3 == k])
        assert (own.mean, own.sd) == pytest.approx((values.mean(), values.std()), rel=1e-6)
        assert np.log([own.median, own.lower, own.upper]) == pytest.approx(
            [of_logs.median, of_logs.lower, of_logs.upper]
        )
    assert [each.value for each in chosen.genotypes[0].values] == pytest.approx(np.sort(np.exp(logs[:20])))


@pytest.mark.parametrize("transform", ["none", "log", "sqrt", "rank_normal"])
def test_a_named_scale_is_kept_and_its_medians_are_in_the_units_sent(transform):
    groups, logs = three_groups(size=100)
    frame = pd.DataFrame({"gene": list(map(diplotype, groups)), "y": np.exp(logs)})
    result = tl.cluster_genotypes(frame, a="gene", trait={"column": "y", "transform": transform}, **FIXED)
    assert (result.transform, result.transform_chosen, members(result)) == (transform, False, TRUTH)
    assert [each.median for each in result.clusters] == pytest.approx(np.exp([-3, -1.5, 0]), rel=0.1)
    for k, each in enumerate(result.clusters):
        values = np.exp(logs[groups % 3 == k])
        assert ((each.lower <= values) & (values <= each.upper)).mean() == pytest.approx(0.95, abs=0.03)
    assert result.artifact("clusters.svg")


@pytest.mark.parametrize("seed", range(5))
def test_clean_normal_data_get_the_papers_fit(seed):
    study = Study(35, means=(10, 20, 30), sds=(1, 2, 3), covariates=seed == 0)
    data = study.draw(np.random.default_rng(seed))[1]
    default, paper = (clustered(*data, **FEW, robust=robust) for robust in (True, False))
    assert (default.transform, default.outliers) == ("none", [])
    assert default.clusters == paper.clusters
    assert [step.statistic for step in default.steps] == [step.statistic for step in paper.steps]
    assert (default.steps == paper.steps) or study.covariates


@given(st.integers(0, 179), st.sampled_from([1e-6, 1e-3, 1e3, 1e6]), st.booleans())
def test_a_slip_of_units_changes_nothing_but_its_own_sample(row, factor, adjusted):
    (groups, logs), age = three_groups(), np.random.default_rng(1).normal(size=180)
    values, others = np.exp(logs + adjusted * age), np.arange(180) != row
    values[row] *= factor
    result = clustered(groups, values, age if adjusted else None, **FIXED)
    without = clustered(groups[others], values[others], age[others] if adjusted else None, **FIXED)
    [outlier], [exclusion] = result.outliers, result.exclusions
    assert (outlier.value, outlier.genotype) == (pytest.approx(values[row]), diplotype(groups[row]))
    assert exclusion.samples == [outlier.sample] == [f"row {row + 1}"]
    assert f"{values[row]:g} in row {row + 1}" in result.summary
    assert (result.sample_size, result.excluded_count) == (179, 1)
    assert [(each.mean, each.sd) for each in result.clusters] == [
        pytest.approx((each.mean, each.sd)) for each in without.clusters
    ]


@pytest.mark.parametrize("extremes", [[7.6, 8, 8.5], [-9, -8.6], [12]])
def test_a_rare_genotype_that_is_extreme_as_a_whole_keeps_its_cluster_and_hides_no_other(extremes):
    groups, logs = three_groups()
    # The lowest cluster is small, so that extreme values among the replicates would outweigh it.
    kept = (groups % 3 > 0) | (np.arange(180) % 20 < 3)
    result = clustered([*groups[kept], *[9] * len(extremes)], [*logs[kept], *extremes], replicates=999)
    assert (sorted(members(result)), result.excluded_count) == ([*TRUTH, [9]], 0)
    assert [(each.value, each.sole, each.left_out) for each in result.outliers] == [(12, True, False)] * (
        len(extremes) == 1
    )
    assert ("should be checked" in result.summary) == (len(extremes) == 1)


def test_a_whole_plate_in_other_units_is_left_out():
    groups, logs = three_groups()
    slipped = np.arange(180) % 7 == 0
    result = clustered(groups, np.exp(logs) * 1000.0**slipped, **FEW)
    assert members(result) == TRUTH
    assert [each.sample for each in result.outliers] == [f"row {row + 1}" for row in np.flatnonzero(slipped)]


@pytest.mark.parametrize("seed", range(3))
def test_values_rounded_to_whole_numbers_keep_their_clusters_and_their_sds(seed):
    truth, (groups, values) = Study(35, means=(1, 2, 3), sds=0.4).draw(np.random.default_rng(seed))
    groups, values = (
        np.tile(groups, 2),
        np.append(values, truth[groups] + 1 + 0.4 * np.random.default_rng(9).normal(size=158)).round(),
    )
    result = clustered(groups, values, **FEW)
    assert (result.cluster_count, result.outliers) == (3, [])
    assert [each.sd for each in result.clusters] == pytest.approx(
        [values[truth[groups] == k].std() for k in range(3)], abs=0.05
    )


def test_a_level_in_proportion_to_a_dose_that_goes_with_genotype_makes_no_cluster():
    random, groups = np.random.default_rng(0), np.repeat(np.arange(6), 100)
    dose = np.exp(0.5 * groups + 0.6 * random.normal(size=600))
    levels = dose * np.exp(0.3 * random.normal(size=600))
    assert clustered(groups, np.log(levels), dose, **FEW, robust=False).cluster_count > 1
    result = clustered(groups, levels, dose, **FEW)
    assert (result.cluster_count, result.transform) == (1, "log")
    assert {each.name: each.estimate for each in result.covariates} == {
        "x0": pytest.approx(0, abs=0.01),
        "log(x0)": pytest.approx(1, abs=0.06),
    }
    low, high, none = result.predict(
        samples=[{"a": "*1/*1", "covariates": {"x0": x}} for x in (1, 20, 0)]
    ).predictions
    assert (low.median, high.median, none.median) == (
        pytest.approx(1, rel=0.06),
        pytest.approx(20, rel=0.06),
        None,
    )
    assert none.notes[0].message.startswith("There is no range")


def test_an_extreme_value_among_many_singletons_is_named_and_its_genotype_gets_no_guess():
    groups, logs = three_groups()
    result = clustered([*groups, *range(9, 29)], [*logs, *logs[:19], 9], **FEW)
    assert [(each.genotype, each.sole) for each in result.outliers] == [("*1/*29", True)]
    assert (result.cluster_count, len(result.genotypes)) == (3, 28)
    [answer] = result.predict(samples=[{"a": "*1/*29"}]).predictions
    assert (answer.basis, answer.cluster, answer.notes[0].code) == ("none", None, "only_an_outlier")


@pytest.mark.parametrize("side", [-1, 1])
def test_a_censored_fit_is_the_maximum_of_the_penalised_likelihood(side):
    (groups, logs), limit = three_groups(), 2.9
    age = np.random.default_rng(1).normal(size=180)
    values = -side * (logs + 0.3 * age)
    beyond, seen = side * values > limit, side * np.minimum(side * values, limit)
    labels = np.where(beyond, f"{'<>'[side > 0]}{side * limit}", values.astype(str))
    result = clustered(groups, labels, age, **FIXED, robust=False)
    assert result.censored_count == beyond.sum() > 25

    def loss(point):
        weights, sds = special.softmax([0, *point[:2]]), np.exp(point[5:8])
        z = (seen[:, None] - point[2:5] - point[8] * (age - age.mean())[:, None]) / sds
        each = np.where(beyond[:, None], stats.norm.logsf(side * z), stats.norm.logpdf(z) - np.log(sds))
        joint, ratios = np.log(weights) + each.reshape(9, 20, 3).sum(axis=1), seen.var() / sds**2
        penalty = np.log(3 * weights).sum() - (ratios - np.log(ratios) - 1).sum() / 180
        return -special.logsumexp(joint, axis=1).sum() - penalty

    best = optimize.minimize(loss, [0, 0, *np.sort(-side * np.array([-3, -1.5, 0])), -0.7, -0.7, -0.7, 0])
    assert result.penalized_log_likelihood == pytest.approx(-best.fun, abs=0.1)
    assert [each.mean for each in result.clusters] == pytest.approx(best.x[2:5], abs=0.01)
    assert [each.sd for each in result.clusters] == pytest.approx(np.exp(best.x[5:8]), abs=0.01)
    assert result.covariates[0].estimate == pytest.approx(best.x[8], abs=0.01)


@pytest.mark.parametrize(("word", "trait"), [(None, {}), ("BLQ", {"floor": 0.12}), ("0", {}), ("0.06", {})])
def test_poor_metabolisers_below_the_limit_keep_their_cluster_however_that_is_written(word, trait):
    groups, logs = three_groups()
    frame = pd.DataFrame({"gene": list(map(diplotype, groups)), "y": written(np.exp(logs), 0.12, word)})
    result = tl.cluster_genotypes(frame, a="gene", trait={"column": "y"} | trait, **FEW, seed=1)
    assert (members(result), result.censored_count) == (TRUTH, (np.exp(logs) < 0.12).sum())
    assert [each.censored for each in result.clusters] == ["below", None, None]
    assert "medians are below the limit, 0.2" in result.summary
    assert result.clusters[1].median == pytest.approx(np.exp(logs[groups % 3 == 1].mean()), rel=0.03)
    lowest = result.genotypes[0].values[0]
    assert (lowest.value, lowest.censored) == (pytest.approx(0.12, abs=0.01), "below")
    assert result.predict(samples=[{"a": "*1/*1"}]).predictions[0].notes[0].code == "beyond_limit"


def test_the_order_of_censored_rows_changes_nothing():
    groups, logs = three_groups()
    labels, order = np.array(written(np.exp(logs), 0.12)), np.random.default_rng(0).permutation(180)
    one, other = clustered(groups, labels, **FEW), clustered(groups[order], labels[order], **FEW)
    assert one.steps == other.steps
    assert [each.median for each in one.clusters] == pytest.approx([each.median for each in other.clusters])


def test_a_spread_that_follows_a_covariate_makes_no_cluster_and_shapes_the_ranges():
    random, groups = np.random.default_rng(0), np.repeat(np.arange(4), 500)
    covariates = random.normal(size=(2000, 2)) + np.outer(groups - 1.5, [0.4, 0])
    values = np.exp(0.4 * covariates[:, 0]) * random.normal(size=2000)
    assert clustered(groups, values, covariates, **FEW, robust=False).cluster_count > 1
    result = clustered(groups, values, covariates, **FEW)
    assert result.cluster_count == 1
    assert [each.log_sd_slope for each in result.covariates] == [pytest.approx(0.4, abs=0.04), None]
    patients = [{"a": "*1/*1", "covariates": {"x0": x, "x1": 0}} for x in (-1, 1.5)]
    widths = [each.upper - each.lower for each in result.predict(samples=patients).predictions]
    assert widths == pytest.approx(3.92 * np.exp([-0.4, 0.6]), rel=0.08)


def test_a_genotypes_own_spread_is_not_put_down_to_a_covariate():
    random, groups = np.random.default_rng(0), np.repeat(np.arange(4), 300)
    age = random.normal(size=1200) + 2 * (groups % 2)
    result = clustered(groups, (1 + groups % 2) * random.normal(size=1200), age, **FEW)
    assert (sorted(members(result)), result.covariates[0].log_sd_slope) == ([[0, 2], [1, 3]], None)


def test_the_range_after_repeated_visits_is_that_of_one_visit():
    random, patients = np.random.default_rng(0), np.repeat(np.arange(600), 4)
    values = 5 * (patients % 2) + 0.6 * random.normal(size=600)[patients] + 0.8 * random.normal(size=2400)
    frame = pd.DataFrame({"MRN": patients, "gene": list(map(diplotype, patients % 4)), "y": values})
    result = tl.cluster_genotypes(frame, a="gene", trait="y", related_by="MRN", cluster_count=2, replicates=0)
    assert [each.upper - each.lower for each in result.clusters] == pytest.approx([3.92, 3.92], rel=0.05)


def test_the_p_value_beyond_the_replicates_is_that_of_the_normal_scores():
    groups, logs = three_groups()
    result, scores = clustered(groups, logs, **FEW), special.ndtri((stats.rankdata(logs) - 0.375) / 180.25)
    expected = stats.f_oneway(*scores.reshape(9, 20)).pvalue
    assert (result.p_value, result.p_value_asymptotic) == (1 / 200, pytest.approx(expected, rel=1e-6, abs=0))
    assert result.summary.startswith(f"Genotype matters (p = {expected:.2g}; none of 199 replicates")


@pytest.mark.parametrize(
    "values", [["<1", "<1", ">5", "<1", ">5", ">5"], [0.9, "<-2.2", -2.1, "<-2.2", "<-2.2", 3]]
)
def test_too_few_exact_values_are_refused(values):
    with pytest.raises(tl.InputError, match="Too few values are exact"):
        clustered([0, 0, 0, 1, 1, 1], values, [30, 40, 50, 35, 45, 62], **FEW)
