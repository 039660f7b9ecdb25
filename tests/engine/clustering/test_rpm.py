from itertools import product

import numpy as np
import pytest
from scipy.stats import studentized_range, t

from tests.engine.clustering import definitions
from twolocus.engine.clustering.rpm import critical_series, critical_value
from verification.clustering_data import clustered, members


@pytest.mark.parametrize(("alpha", "df"), [(0.05, 1.0), *product([0.05, 0.001], [2.5, 30.0, 5000.0])])
def test_critical_values_match_scipy(alpha, df):
    series = critical_series(500, alpha)
    for means in (3, 9, 37, 444):
        tail = studentized_range.sf(critical_value(series, means, df), means, df)
        assert tail == pytest.approx(alpha, rel=1e-3)


def test_the_far_tail_on_one_degree_of_freedom():
    # scipy's integral misses this tail. It is the mean range, 3/√π for three means, times √(2/π) / q.
    expected = 3 * np.sqrt(2) / np.pi / 0.001
    assert critical_value(critical_series(3, 0.001), 3, 1.0) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("alpha", [0.5, 0.05, 1e-5])
@pytest.mark.parametrize("df", [1.0, 7.3, 1e7])
def test_two_means_make_a_t_test(alpha, df):
    expected = np.sqrt(2) * t.isf(alpha / 2, df)
    assert critical_value(critical_series(2, alpha), 2, df) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("comparison", ["tukey_kramer", "games_howell"])
@pytest.mark.parametrize("seed", range(10))
def test_the_partition_and_its_r_squared_match_the_definition(seed, comparison):
    random = np.random.default_rng(seed)
    groups = np.repeat(np.arange(8), random.integers(2, 15, 8))
    values = random.normal(random.normal(0, 1.5, 8)[groups], random.uniform(0.3, 2, 8)[groups])
    result = clustered(groups, values, method="rpm", comparison=comparison, replicates=99, stability=False)

    expected = definitions.restricted_partition(groups, values, 0.05, comparison)
    assert members(result) == expected
    clusters = [values[np.isin(groups, each)] for each in expected]
    r_squared = 1 - sum(len(each) * each.var() for each in clusters) / (len(values) * values.var())
    assert result.steps[0].statistic == pytest.approx(r_squared)
    assert result.variance_explained == pytest.approx(r_squared)
    assert [cluster.sd for cluster in result.clusters] == pytest.approx([c.std(ddof=1) for c in clusters])


def test_games_howell_keeps_a_distant_singleton_apart():
    groups, values = np.repeat([0, 1, 2], [10, 10, 1]), np.append(np.tile(np.arange(10.0), 2), 100)
    result = clustered(groups, values, method="rpm", comparison="games_howell", replicates=0, robust=False)
    assert members(result) == [[0, 1], [2]]
    assert result.clusters[1].sd is None
