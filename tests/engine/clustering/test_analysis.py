import json
from dataclasses import asdict, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from twolocus.engine.clustering import analysis
from twolocus.engine.clustering.stages import cluster_genotypes
from twolocus.engine.clustering.options import Options
from twolocus.engine.clustering.trait import from_samples, from_summaries
from twolocus.engine.errors import InputError
from verification.clustering_data import Study

FEW = Options(replicates=199)
VARIANTS = [
    FEW,
    replace(FEW, calibration="parametric", common_variance=True),
    replace(FEW, method="rpm"),
    replace(FEW, method="rpm", comparison="games_howell"),
]
GROUPS, VALUES = Study(35, means=(0, 2, 5)).draw(np.random.default_rng(0))[1]


def even_groups(means, size=20):
    """Groups of identical shape, so that only their means set them apart."""
    groups = np.repeat(np.arange(len(means)), size)
    return groups, np.array(means)[groups] + np.tile(norm.ppf((np.arange(size) + 0.5) / size), len(means))


def codes(result):
    return {note.code for note in result.notes}


def assert_finite(result):
    json.dumps(asdict(result), allow_nan=False)


def test_the_sequence_stops_at_the_true_count_and_sums_the_accepted_steps():
    result = cluster_genotypes(from_samples(*even_groups([0, 4, 8] * 3)), FEW)
    assert [cluster.groups for cluster in result.clusters] == [[0, 3, 6], [1, 4, 7], [2, 5, 8]]
    assert [step.accepted for step in result.steps] == [True, True, False]
    assert result.p_value == 2 / 200
    assert all(group.stability > 0.95 for group in result.groups)
    assert not result.notes


@pytest.mark.parametrize("options", VARIANTS)
def test_one_cluster_has_the_first_steps_p_value_and_no_stability(options):
    result = cluster_genotypes(from_samples(*even_groups([0, 0.01, 0.02, 0.03])), options)
    assert len(result.clusters) == len(result.steps) == 1
    assert result.p_value == result.steps[0].tally.p_value > 0.5
    assert result.variance_explained == 0
    assert result.groups[0].stability is None


def test_a_sequence_that_runs_out_of_replicates_or_clusters_says_so():
    trait = from_samples(*even_groups([0, 10, 30, 70, 150, 310, 630, 1270] * 4))
    options = Options(replicates=99, common_variance=True, stability=False)
    short = cluster_genotypes(trait, options)
    assert (len(short.clusters), short.p_value, codes(short)) == (6, 0.05, {"too_few_replicates"})
    capped = cluster_genotypes(trait, replace(options, max_clusters=3))
    assert (len(capped.clusters), codes(capped)) == (3, {"max_clusters_reached"})


@pytest.mark.parametrize("options", VARIANTS)
def test_neither_chunks_nor_row_order_change_a_result(options, monkeypatch):
    options, order = replace(options, replicates=350), np.random.default_rng(0).permutation(len(GROUPS))
    whole = cluster_genotypes(from_samples(GROUPS, VALUES), options)
    assert whole != cluster_genotypes(from_samples(GROUPS, VALUES), replace(options, seed=1))
    monkeypatch.setattr(analysis, "CHUNK_SECONDS", 0)
    assert whole == cluster_genotypes(from_samples(GROUPS[order], VALUES[order]), options)


@pytest.mark.parametrize("options", VARIANTS)
@pytest.mark.parametrize(("offset", "scale"), [(2.0**44, 1), (0, 1e-250), (0, 1e250)])
def test_offset_and_scale_change_only_the_units(options, offset, scale):
    values = np.round(VALUES * 256) / 256
    plain = cluster_genotypes(from_samples(GROUPS, values), options)
    moved = cluster_genotypes(from_samples(GROUPS, offset + scale * values), options)
    assert_finite(moved)
    assert moved.p_value == plain.p_value
    for before, after in zip(plain.clusters, moved.clusters, strict=True):
        assert after.groups == before.groups
        assert (after.mean - offset) / scale == pytest.approx(before.mean, abs=0.01)
        assert after.sd / scale == pytest.approx(before.sd, rel=1e-5)


def test_a_covariate_neither_makes_nor_absorbs_a_genotype_effect():
    groups, noise = even_groups([0] * 6)
    age = 3.0 * (groups % 2) + np.random.default_rng(0).normal(size=len(groups))
    assert len(cluster_genotypes(from_samples(groups, age + noise), FEW).clusters) == 2
    assert len(cluster_genotypes(from_samples(groups, age + noise, age), FEW).clusters) == 1
    low, high = cluster_genotypes(from_samples(groups, age + noise + 4 * (groups % 2), age), FEW).clusters
    assert high.mean - low.mean == pytest.approx(4, abs=0.6)


@pytest.mark.parametrize("summarised", [False, True])
def test_a_singleton_between_two_clusters_is_unstable(summarised):
    groups, values = even_groups([0, 0, 0, 5, 5, 5])
    trait = from_samples([*groups, 6, 7], [*values, 2.5, -0.5])
    if summarised:
        trait = from_summaries([20] * 6 + [1, 1], [0, 0, 0, 5, 5, 5, 2.5, -0.5], [1] * 8)
    result = cluster_genotypes(trait, Options(cluster_count=2))
    *common, between, clear = (group.stability for group in result.groups)
    assert min(*common, clear) > 0.95
    assert between == pytest.approx(0.5, abs=0.07)
    assert codes(result) == {"not_tested", "unstable_assignments"}


@given(
    st.lists(st.tuples(st.integers(0, 5), st.sampled_from([0, 0, 1, 1, 0.1, 1e9])), min_size=2, max_size=14),
    st.sampled_from([*VARIANTS, *(replace(FEW, cluster_count=count) for count in (1, 2, 4))]),
    st.booleans(),
)
def test_tiny_tied_data_get_a_finite_answer_or_a_refusal(rows, options, adjusted):
    try:
        trait = from_samples(*zip(*rows, strict=True), np.arange(len(rows)) % 3 if adjusted else None)
        result = cluster_genotypes(trait, options)
    except InputError:
        return
    assert_finite(result)
    assert sum(cluster.sample_size for cluster in result.clusters) == len(rows)


@pytest.mark.parametrize("options", VARIANTS)
def test_groups_without_spread_are_told_apart(options):
    groups = np.repeat(np.arange(6), 5)
    result = cluster_genotypes(from_samples(groups, 0.1 + groups % 2), options)
    assert_finite(result)
    assert [cluster.groups for cluster in result.clusters] == [[0, 2, 4], [1, 3, 5]]


def test_singletons_alone_cannot_be_tested_by_permutation():
    result = cluster_genotypes(from_samples(range(30), VALUES[:30]), FEW)
    assert (result.p_value, codes(result)) == (1, {"only_singletons"})


@pytest.mark.parametrize("method", ["mixture", "rpm"])
def test_500_groups(method):
    result = cluster_genotypes(from_samples(*even_groups([0, 9] * 250, size=4)), replace(FEW, method=method))
    assert [cluster.groups for cluster in result.clusters] == [list(range(k, 500, 2)) for k in (0, 1)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (Options(), "cannot be permuted"),
        (Options(replicates=0), "give cluster_count"),
        (Options(replicates=98), "at least 99"),
        (Options(cluster_count=4), "number of genotypes, 3"),
        (Options(cluster_count=2, method="rpm"), "leave out cluster_count"),
        (Options(alpha=0), "alpha"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(InputError, match=message):
        cluster_genotypes(from_summaries([5, 5, 5], [0, 1, 2], [1, 1, 1]), options)


def test_components_that_coincide_do_not_share_out_their_genotypes():
    trait = from_samples(*even_groups([0, 0.01, 0.02, 0.03, 5, 5.01, 5.02, 5.03]))
    result = cluster_genotypes(trait, replace(FEW, cluster_count=4))
    assert [cluster.groups for cluster in result.clusters if cluster.groups] == [[0, 1, 2, 3], [4, 5, 6, 7]]
    assert "empty_cluster" in codes(result)


def test_notes_say_when_clusters_rest_on_something_other_than_means():
    groups, values = even_groups([0, 0, 0, 3, 3, 3, 6, 6, 6])

    def noted(trait, **choices):
        return codes(cluster_genotypes(from_samples(groups, trait), replace(FEW, stability=False, **choices)))

    assert noted(values) == set()
    assert "outlier" in noted(np.append(values[:-1], 90))
    assert "tied_values" in noted(np.maximum(values, 1.2))
    assert noted(even_groups([0] * 9)[1] * (1 + 3 * (groups % 2))) == {"similar_means"}
    assert noted(values, method="rpm") == {"cluster_count_not_tested"}
