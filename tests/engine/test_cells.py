import numpy as np
import pytest
from numpy.testing import assert_allclose

from twolocus.engine.cells import pool, sample_sds, summarise

_random = np.random.default_rng(1)
GROUPS = np.append(_random.choice([0, 1, 3, 4], 99), 5)
"""Group 2 is empty, and group 5 has one sample."""
VALUES = _random.exponential(size=100) + GROUPS


def by_numpy(groups, values, count):
    members = [values[groups == group] for group in range(count)]
    return np.transpose([(len(m), m.mean(), len(m) * m.var()) if len(m) else (0, 0, 0) for m in members])


@pytest.mark.parametrize("origin", [0, 1e8])
def test_cells_hold_sizes_means_and_sums_of_squares(origin):
    values = VALUES + origin
    assert_allclose(summarise(GROUPS, values, count=8), by_numpy(GROUPS, values, 8), rtol=1e-10)


def test_smaller_cells_pool_as_their_samples_do():
    merged = np.array([1, 0, 0, 1, 1, 2])
    assert_allclose(pool(summarise(GROUPS, VALUES), merged), by_numpy(merged[GROUPS], VALUES, 3), rtol=1e-12)


def test_sizes_without_squares_are_repeated_values():
    sizes = np.arange(100) % 4 + 1
    expected = by_numpy(GROUPS.repeat(sizes), VALUES.repeat(sizes), 6)
    assert_allclose(summarise(GROUPS, VALUES, 1.0 * sizes), expected, rtol=1e-12, atol=1e-20)


def test_only_a_cell_of_two_or_more_has_an_sd():
    expected = [None if group in (2, 5) else VALUES[group == GROUPS].std(ddof=1) for group in range(6)]
    assert sample_sds(summarise(GROUPS, VALUES)) == pytest.approx(expected)
