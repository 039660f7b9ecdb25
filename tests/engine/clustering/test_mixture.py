import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import softmax

from tests.engine.clustering import definitions
from twolocus.engine.clustering.mixture import best_fit, quick_fit
from twolocus.engine.clustering.search import step_statistics
from verification.clustering_data import Study, clustered, trait_of

seeds = st.integers(0, 10_000)


def rough_data(seed, group_count):
    random = np.random.default_rng(seed)
    groups = np.repeat(np.arange(group_count), random.geometric(0.3, group_count))
    return groups, 7 + random.normal(size=group_count)[groups] + 2 * random.standard_t(4, len(groups))


@given(seeds, st.sampled_from([5, 12, 64, 150]), st.integers(1, 5), st.booleans())
def test_a_reported_fit_is_a_fixed_point_with_the_stated_likelihood(seed, group_count, count, common):
    groups, values = rough_data(seed, group_count)
    result = clustered(
        groups, values, cluster_count=count, replicates=0, common_variance=common, robust=False
    )
    fit = np.array([(each.weight, each.mean, each.sd**2) for each in result.clusters]).T

    expected = definitions.penalized_log_likelihood(groups, values, *fit)
    assert result.penalized_log_likelihood == pytest.approx(expected, abs=1e-7)
    assert_allclose(definitions.em_step(groups, values, *fit, common), fit, rtol=1e-5)
    memberships = softmax(definitions.log_densities(groups, values, *fit), axis=1)
    reported = [[each.probability for each in group.memberships] for group in result.genotypes]
    assert_allclose(reported, memberships, atol=1e-9)
    assert (np.diff(fit[1]) >= 0).all()


@pytest.mark.parametrize("common", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_no_start_of_plain_em_beats_the_reported_fit(seed, common):
    groups, values = rough_data(seed, 8)
    values = (values - values.mean()) / values.std()
    best, random = best_fit(trait_of(groups, values).cells, 3, common), np.random.default_rng(seed)
    for _ in range(12):
        fit = np.full(3, 1 / 3), random.choice(values, 3), np.ones(3)
        for _ in range(60):
            fit = definitions.em_step(groups, values, *fit, common)
        assert (
            definitions.penalized_log_likelihood(groups, values, *fit) < best.penalized_log_likelihood + 1e-8
        )


@pytest.mark.parametrize("common", [False, True])
def test_the_quick_search_nearly_always_matches_the_wide_one(common):
    random, study = np.random.default_rng(0), Study(35, "t(5)", means=(0, 1))
    tables = [trait_of(*study.draw(random)[1]).cells for _ in range(50)]
    shortfalls = np.array(
        [
            best_fit(cells, 3, common).penalized_log_likelihood
            - quick_fit(cells, 3, common).penalized_log_likelihood
            for cells in tables
        ]
    )
    assert shortfalls.min() > -1e-8
    assert np.mean(shortfalls < 0.01) >= 0.9


def test_the_statistic_is_twice_the_gain_on_any_scale_and_fails_on_constant_values():
    cells = trait_of(*rough_data(1, 12)).cells
    gain = quick_fit(cells, 3).penalized_log_likelihood - quick_fit(cells, 2).penalized_log_likelihood
    rescaled = cells * [[1], [10], [100]] + [[0], [5], [0]]
    statistics = step_statistics(np.array([cells, rescaled, cells * [[1], [0], [0]]]), False, 2)
    assert_allclose(statistics, [2 * gain, 2 * gain, np.nan], atol=1e-6)
