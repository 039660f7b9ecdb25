from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chisquare, ks_2samp, norm

from twolocus.engine.cells import MEAN, SQUARES, pool
from twolocus.engine.clustering.mixture import Mixture, quick_fit
from twolocus.engine.clustering.nulls import normal_draws, permutations
from twolocus.engine.clustering.ranks import exchangeable_clusters
from twolocus.engine.clustering.stability import agrees
from verification.clustering_data import Study, trait_of


def test_every_order_within_the_clusters_is_equally_likely():
    samples = trait_of(range(5), [1.0, 2, 4, 8, 16]).samples
    clusters = np.array([0, 1, 0, 1, 0])
    means = permutations(samples, clusters)(np.random.default_rng(0), 6000)[:, MEAN]
    orders = Counter(map(tuple, np.searchsorted(samples.values, means - 1e-12)))
    assert len(orders) == 3 * 2 * 2
    assert all((clusters[list(order)] == clusters).all() for order in orders)
    assert chisquare(list(orders.values())).pvalue > 0.001


def test_a_replicate_does_not_depend_on_how_many_are_drawn_at_once():
    trait = trait_of(*Study(35, covariates=True).draw(np.random.default_rng(0))[1])
    draw, random = permutations(trait.samples, np.arange(35) % 2), np.random.default_rng(1)
    assert_array_equal(np.vstack([draw(random, 2), draw(random, 3)]), draw(np.random.default_rng(1), 5))


def test_permuted_values_stay_with_their_level_of_a_categorical_covariate():
    random, groups = np.random.default_rng(0), np.repeat([0, 1, 2], 20)
    medicated = np.arange(60) >= 30
    trait = trait_of(groups, random.normal(size=60) * np.where(medicated, 100, 1), medicated)
    squares = permutations(trait.samples, np.zeros(3, dtype=int))(random, 100)[:, SQUARES]
    assert (squares[:, 0] < 0.01 * squares[:, 2]).all()


def test_permutations_keep_each_clusters_mean_and_spread():
    trait = trait_of(*Study(35, "exponential").draw(np.random.default_rng(0))[1])
    clusters = np.arange(35) % 3
    for cells in permutations(trait.samples, clusters)(np.random.default_rng(1), 5):
        assert_allclose(pool(cells, clusters, 3), pool(trait.cells, clusters, 3), atol=1e-10)


@pytest.mark.parametrize("covariate", [None, [0.3, 1, 5, 2, 2.5, 0, 4, 1]])
def test_normal_draws_follow_the_mixture(covariate):
    random = np.random.default_rng(0)
    trait = trait_of([0, 1, 1, 1, 2, 2, 2, 2], np.arange(8.0), covariate)
    mixture = Mixture(np.array([0.3, 0.7]), np.array([-1.0, 2.0]), np.array([0.25, 4.0]), 0.0)
    tables = normal_draws(trait, mixture)(random, 3000)
    components = random.choice(2, (3000, 3), p=mixture.weights)[:, trait.samples.groups]
    values = random.normal(mixture.means[components], np.sqrt(mixture.variances)[components])
    expected = np.array([trait.samples.cells_of(row) for row in values])
    for row, group in [(MEAN, 0), (MEAN, 2), (SQUARES, 1), (SQUARES, 2)]:
        assert ks_2samp(tables[:, row, group], expected[:, row, group]).pvalue > 0.001


def test_an_outlier_that_captures_the_mixture_does_not_sway_the_ranks():
    groups = np.repeat(np.arange(8), 20)
    values = np.tile(norm.ppf(np.linspace(0.03, 0.97, 20)), 8) + 2 * (groups % 2)
    values[19] = 200
    trait, truth, sizes = trait_of(groups, values), np.arange(8) % 2, np.ones(8)
    assert not agrees(truth, quick_fit(trait.cells, 2).labels(trait.cells), sizes).all()
    assert agrees(truth, exchangeable_clusters(trait.samples, 2), sizes).all()
