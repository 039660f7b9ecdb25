import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

import twolocus as tl
from twolocus.engine import stages
from verification.clustering_data import Study, clustered, diplotype, members

FEW = {"replicates": 199}
VARIANTS = [
    FEW,
    FEW | {"calibration": "parametric", "common_variance": True},
    FEW | {"method": "rpm"},
    FEW | {"method": "rpm", "comparison": "games_howell"},
]
GROUPS, VALUES = Study(35, means=(0, 2, 5)).draw(np.random.default_rng(0))[1]


def even_groups(means, size=20):
    """Groups of identical shape, so that only their means set them apart."""
    groups = np.repeat(np.arange(len(means)), size)
    return groups, np.array(means)[groups] + np.tile(norm.ppf((np.arange(size) + 0.5) / size), len(means))


def from_cells(sizes, means, **fields):
    pairs = enumerate(zip(sizes, means, strict=True))
    cells = [{"a": diplotype(group), "total": size, "mean": mean, "sd": 1} for group, (size, mean) in pairs]
    return tl.cluster_genotypes(cells=cells, seed=0, **fields)


def codes(result):
    return {note.code for note in result.notes}


def assert_finite(result):
    json.dumps(result.model_dump(), allow_nan=False)


def test_the_sequence_stops_at_the_true_count_and_sums_the_accepted_steps():
    result = clustered(*even_groups([0, 4, 8] * 3), **FEW)
    assert members(result) == [[0, 3, 6], [1, 4, 7], [2, 5, 8]]
    assert [step.accepted for step in result.steps] == [True, True, False]
    assert (result.p_value, result.cluster_count_p_value) == (1 / 200, 2 / 200)
    assert all(group.stability > 0.95 for group in result.genotypes)
    assert not result.notes


@pytest.mark.parametrize("options", VARIANTS)
def test_one_cluster_has_the_first_steps_p_value_and_no_stability(options):
    result = clustered(*even_groups([0, 0.01, 0.02, 0.03]), **options)
    assert len(result.clusters) == len(result.steps) == 1
    assert result.p_value == result.steps[0].p_value > 0.5
    assert result.variance_explained == 0
    assert result.genotypes[0].stability is None


def test_a_sequence_that_runs_out_of_replicates_or_clusters_says_so():
    data = even_groups([0, 10, 30, 70, 150, 310, 630, 1270] * 4)
    options = {"replicates": 99, "common_variance": True, "stability": False}
    short = clustered(*data, **options)
    assert (len(short.clusters), short.cluster_count_p_value, codes(short)) == (
        6,
        0.05,
        {"too_few_replicates"},
    )
    capped = clustered(*data, **options, max_clusters=3)
    assert (len(capped.clusters), codes(capped)) == (3, {"max_clusters_reached"})


@pytest.mark.parametrize("options", VARIANTS)
def test_neither_chunks_nor_row_order_change_a_result(options, monkeypatch):
    options, order = options | {"replicates": 350}, np.random.default_rng(0).permutation(len(GROUPS))

    def found(groups, values, seed=0):
        result = clustered(groups, values, **options, seed=seed)
        return result.model_dump(exclude={"input_hash", "options", "seed"})

    whole = found(GROUPS, VALUES)
    assert whole != found(GROUPS, VALUES, seed=1)
    monkeypatch.setattr(stages, "CHUNK_SECONDS", 1e-9)
    assert whole == found(GROUPS[order], VALUES[order])


@pytest.mark.parametrize("options", VARIANTS)
@pytest.mark.parametrize(("offset", "scale"), [(2.0**44, 1), (0, 1e-250), (0, 1e99)])
def test_offset_and_scale_change_only_the_units(options, offset, scale):
    values = np.round(VALUES * 256) / 256
    plain = clustered(GROUPS, values, **options)
    moved = clustered(GROUPS, offset + scale * values, **options)
    assert_finite(moved)
    assert moved.p_value == plain.p_value
    for before, after in zip(plain.clusters, moved.clusters, strict=True):
        assert after.genotypes == before.genotypes
        assert (after.mean - offset) / scale == pytest.approx(before.mean, abs=0.01)
        assert after.sd / scale == pytest.approx(before.sd, rel=1e-5)


def test_a_covariate_neither_makes_nor_absorbs_a_genotype_effect():
    groups, noise = even_groups([0] * 6)
    age = 3.0 * (groups % 2) + np.random.default_rng(0).normal(size=len(groups))
    assert len(clustered(groups, age + noise, **FEW).clusters) == 2
    assert len(clustered(groups, age + noise, age, **FEW).clusters) == 1
    low, high = clustered(groups, age + noise + 4 * (groups % 2), age, **FEW).clusters
    assert high.mean - low.mean == pytest.approx(4, abs=0.6)


@pytest.mark.parametrize("summarised", [False, True])
def test_a_singleton_between_two_clusters_is_unstable(summarised):
    groups, values = even_groups([0, 0, 0, 5, 5, 5])
    if summarised:
        result = from_cells([20] * 6 + [1, 1], [0, 0, 0, 5, 5, 5, 2.5, -0.5], cluster_count=2)
    else:
        result = clustered([*groups, 6, 7], [*values, 2.5, -0.5], cluster_count=2)
    *common, between, clear = (group.stability for group in result.genotypes)
    assert min(*common, clear) > 0.95
    assert between == pytest.approx(0.5, abs=0.07)
    assert codes(result) == {"not_tested", "unstable_assignments"}


@given(
    st.lists(st.tuples(st.integers(0, 5), st.sampled_from([0, 0, 1, 1, 0.1, 1e9])), min_size=2, max_size=14),
    st.sampled_from([*VARIANTS, *(FEW | {"cluster_count": count} for count in (1, 2, 4))]),
    st.booleans(),
)
def test_tiny_tied_data_get_a_finite_answer_or_a_refusal(rows, options, adjusted):
    try:
        result = clustered(
            *zip(*rows, strict=True), np.arange(len(rows)) % 3 if adjusted else None, **options
        )
    except tl.InputError:
        return
    assert_finite(result)
    assert sum(cluster.sample_size for cluster in result.clusters) + result.excluded_count == len(rows)


@pytest.mark.parametrize("options", VARIANTS)
def test_groups_without_spread_are_told_apart(options):
    groups = np.repeat(np.arange(6), 5)
    result = clustered(groups, 0.1 + groups % 2, **options)
    assert_finite(result)
    assert members(result) == [[0, 2, 4], [1, 3, 5]]


def test_singletons_alone_cannot_be_tested_by_permutation():
    result = clustered(range(30), VALUES[:30], **FEW)
    assert (result.p_value, codes(result)) == (1, {"only_singletons"})


@pytest.mark.parametrize("method", ["mixture", "rpm"])
def test_500_groups(method):
    result = clustered(*even_groups([0, 9] * 250, size=4), **FEW, method=method)
    assert members(result) == [list(range(k, 500, 2)) for k in (0, 1)]


@pytest.mark.parametrize(
    ("options", "message", "pointer"),
    [
        ({}, "cannot be permuted", "/calibration"),
        ({"replicates": 0}, "give cluster_count", "/replicates"),
        ({"replicates": 98}, "at least 99", "/replicates"),
        ({"cluster_count": 4}, "number of genotypes, 3", "/cluster_count"),
        ({"cluster_count": 2, "method": "rpm"}, "leave out cluster_count", "/cluster_count"),
        ({"alpha": 0}, "greater than", "/alpha"),
    ],
)
def test_refusals(options, message, pointer):
    with pytest.raises(tl.InputError, match=message) as refusal:
        from_cells([5, 5, 5], [0, 1, 2], **options)
    assert refusal.value.faults[0].pointer == pointer


def test_components_that_coincide_do_not_share_out_their_genotypes():
    result = clustered(*even_groups([0, 0.01, 0.02, 0.03, 5, 5.01, 5.02, 5.03]), **FEW, cluster_count=4)
    assert list(filter(None, members(result))) == [[0, 1, 2, 3], [4, 5, 6, 7]]
    assert "empty_cluster" in codes(result)


def test_notes_say_when_clusters_rest_on_something_other_than_means():
    groups, values = even_groups([0, 0, 0, 3, 3, 3, 6, 6, 6])

    def noted(trait, **choices):
        return codes(clustered(groups, trait, **FEW, stability=False, **choices))

    assert noted(values) == set()
    assert noted(even_groups([0] * 9)[1] * (1 + 3 * (groups % 2))) == {"similar_means"}
    assert noted(values, method="rpm") == {"cluster_count_not_tested"}
