"""Whitening, against the covariance matrix that it stands for."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from twolocus.engine.mixed import Blocks, Correlation, Relatedness, distinct_groupings, likeness_of_groups

seeds = st.integers(0, 10**6)


@given(seeds, st.floats(0.01, 100))
@settings(max_examples=20)
def test_whitening_groups_undoes_a_random_intercept(seed, ratio):
    groups = np.unique(np.random.default_rng(seed).integers(12, size=30), return_inverse=True)[1]
    correlation, covariance = (
        Correlation([likeness_of_groups(groups)], [ratio]),
        np.eye(30) + ratio * (groups[:, None] == groups),
    )
    assert correlation.scores(correlation.whiten(covariance)) == pytest.approx(np.eye(30))
    assert correlation.shared_variance(30) == pytest.approx(ratio / (1 + ratio))


@given(seeds)
@settings(max_examples=20)
def test_leaving_samples_out_leaves_out_their_rows_and_columns(seed):
    random = np.random.default_rng(seed)
    factors, used = random.normal(size=(20, 7)), random.random(20) < 0.7
    vectors, lengths, _ = np.linalg.svd(factors, full_matrices=False)
    whole = Relatedness([], [[Blocks(np.arange(20)[None], vectors[None], lengths[None] ** 2)]])
    root = Correlation(whole.among(used).by_markers, [0.5]).colour(np.eye(used.sum()))
    assert root @ root.T == pytest.approx(np.eye(used.sum()) + 0.5 * factors[used] @ factors[used].T)


def test_colouring_undoes_the_whitening_of_several_layers():
    layers = [likeness_of_groups(np.arange(24) // 2), likeness_of_groups(np.arange(24) % 5)]
    correlation = Correlation(layers, [2.0, 0.3])
    whitened = correlation.whiten(np.eye(24))
    assert correlation.colour(whitened) == pytest.approx(np.eye(24))
    assert correlation.scores(np.eye(24)) == pytest.approx(whitened.T)


def test_nested_groups_get_their_own_shares():
    random, persons = np.random.default_rng(1), np.arange(60_000) // 3
    values = (
        random.normal(size=60_000)
        + random.normal(size=20_000)[persons]
        + random.normal(size=4000)[persons // 5]
    )
    fitted = Correlation.fit(Relatedness([persons, persons // 5]), np.ones((60_000, 1)), values)
    # Person means have a variance of 1 + 1/3, and so a family's five add 5 / (1 + 1/3) to 1 + 15λ.
    assert fitted.ratios == pytest.approx([1, 0.25], rel=0.1)


def test_groupings_that_say_nothing_new_are_dropped():
    pairs = np.arange(12) // 2
    found = distinct_groupings([pairs // 3, np.arange(12), np.zeros(12, int), 9 - pairs, pairs])
    assert [len(set(groups)) for groups in found] == [6, 2]
