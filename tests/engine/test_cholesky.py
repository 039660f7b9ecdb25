import numpy as np
import pytest
from numpy.testing import assert_allclose

from twolocus.engine import cholesky

_random = np.random.default_rng(1)
DESIGN, VALUES = _random.normal(size=(40, 6)), _random.normal(size=40)
SATURATED = np.column_stack([np.arange(40)[:, None] % 4 == np.arange(4), DESIGN[:, :2]])
DEPENDENT = np.column_stack([DESIGN[:, :2], DESIGN[:, 0] - 2 * DESIGN[:, 1], np.zeros(40), DESIGN[:, 2]])


def factored(design, floored=False):
    """The upper triangle is NaN, as it must not be read."""
    matrix = design.T @ design
    matrix[np.triu_indices_from(matrix, 1)] = np.nan
    cholesky.factor(matrix, len(matrix), 1e-9, floored)
    return matrix


@pytest.mark.parametrize("floored", [False, True])
@pytest.mark.parametrize("design", [DESIGN, SATURATED, DESIGN[:, :1]])
def test_the_factor_is_numpy_s_with_its_diagonal_inverted(design, floored):
    expected = np.linalg.cholesky(design.T @ design)
    np.fill_diagonal(expected, 1 / np.diag(expected))
    assert_allclose(np.tril(factored(design, floored)), expected, atol=1e-12)


@pytest.mark.parametrize("design", [DESIGN, SATURATED, DEPENDENT])
def test_each_leading_part_solves_its_own_least_squares(design):
    matrix = factored(design)
    for size in range(1, design.shape[1] + 1):
        columns, slopes = design[:, :size], VALUES @ design
        explained, unmet = cholesky.solve(matrix, size, slopes)
        fitted = columns @ np.linalg.lstsq(columns, VALUES)[0]
        assert_allclose(columns @ slopes[:size], fitted, atol=1e-12)
        assert (explained, unmet) == pytest.approx((fitted @ fitted, 0), abs=1e-12)
        assert cholesky.rank(matrix, size) == np.linalg.matrix_rank(columns)


def test_a_dependent_column_gets_no_slope_and_its_equation_may_be_left_unmet():
    slopes = VALUES @ DEPENDENT + [0, 0, 0.25, 0, 0]
    assert cholesky.solve(factored(DEPENDENT), 5, slopes)[1] == pytest.approx(0.25)
    assert slopes[2] == slopes[3] == 0


def test_a_floored_pivot_takes_a_finite_step():
    matrix, slopes = factored(DEPENDENT, floored=True), np.array([0, 0, 0, 1e-6, 0])
    assert cholesky.solve(matrix, 5, slopes)[1] == 0
    assert_allclose(slopes, [0, 0, 0, 1e-6 / 1e-9, 0])
