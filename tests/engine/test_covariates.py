import numpy as np
import pytest
from numpy.testing import assert_allclose

from twolocus.engine.covariates import CovariateBasis

SIZE = 200
_random = np.random.default_rng(1)
CELLS = _random.permutation(np.arange(SIZE) % 5)
INDICATORS = 1.0 * (CELLS[:, None] == np.arange(5))
X, Y, Z = _random.normal(size=(3, SIZE)) + 0.5 * CELLS
CASES = {
    "independent": ([X, Y, Z], None),
    "constant": ([X, np.full(SIZE, 0.1), Y], 1),
    "repeated": ([X, Y, 3 * X - Y + 7, Z], 2),
    "a genotype": ([CELLS**2, X], 0),
    "a genotype and an earlier covariate": ([X, Y, X + CELLS], 2),
}


def basis_of(covariates):
    return CovariateBasis.of(covariates, CELLS, INDICATORS.sum(axis=0))


def rank(*columns):
    return np.linalg.matrix_rank(np.column_stack(columns), tol=1e-6)


@pytest.mark.parametrize("name", CASES)
def test_the_basis_parts_what_varies_within_cells_from_the_rest(name):
    columns, first_dependent = CASES[name]
    covariates = np.column_stack(columns)
    basis = basis_of(covariates)
    assert basis.first_dependent == first_dependent
    assert basis.varying.shape[1] == rank(INDICATORS, covariates) - 5
    assert_allclose(basis.varying.mean(axis=0), 0, atol=1e-12)
    assert_allclose(np.abs(basis.varying).max(axis=0), 1)
    within = basis.varying - INDICATORS @ np.linalg.lstsq(INDICATORS, basis.varying)[0]
    assert_allclose(np.corrcoef(within.T), np.eye(within.shape[1]), atol=1e-10)
    combinations = np.hstack([basis.confounded[CELLS], basis.varying])
    assert_allclose((covariates - covariates.mean(axis=0)) @ basis.to_covariates, combinations, atol=1e-10)
    assert rank(np.ones(SIZE), combinations) == rank(np.ones(SIZE), covariates)


@pytest.mark.parametrize(("units", "origin"), [([1, 1, 1], 0), ([1e-150, 1, 1e150], 0), ([1, 1, 1], 1e6)])
def test_slopes_are_those_of_least_squares_in_any_units(units, origin):
    covariates, trait = np.column_stack([X, Y, Z]), np.sin(X) + Y * Z
    basis = basis_of(covariates * units + origin)
    slopes = np.linalg.lstsq(np.hstack([INDICATORS, basis.varying]), trait)[0][5:]
    expected = np.linalg.lstsq(np.hstack([INDICATORS, covariates]), trait)[0][5:]
    assert_allclose(basis.to_covariates @ slopes * units, expected, rtol=1e-8)


def test_no_covariates_have_an_empty_basis():
    basis = basis_of(np.empty((SIZE, 0)))
    assert (basis.varying.shape, basis.confounded.shape, basis.first_dependent) == ((SIZE, 0), (5, 0), None)
