import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from twolocus.engine.clustering.summaries import MEAN, SQUARES
from twolocus.engine.clustering.trait import from_samples, from_summaries
from twolocus.engine.errors import InputError
from verification.clustering_data import Study

GROUPS, VALUES, COVARIATES = Study(35, means=(0, 2), covariates=True).draw(np.random.default_rng(0))[1]


def analysis_of_covariance(groups, values, covariates):
    return sm.OLS(values, np.hstack([np.eye(35)[groups], covariates - covariates.mean(axis=0)])).fit()


@given(st.integers(0, 10_000))
def test_adjustment_is_the_analysis_of_covariance(seed):
    groups, values, covariates = Study(35, means=(0, 2), covariates=True).draw(np.random.default_rng(seed))[1]
    covariates = covariates * [1000, 1] + [5e4, 0]
    trait, fit = from_samples(groups, values, covariates), analysis_of_covariance(groups, values, covariates)
    assert_allclose(trait.centre + trait.scale * trait.cells[MEAN], fit.params[:35], atol=1e-8)
    assert_allclose(trait.scale**2 * trait.cells[SQUARES], np.bincount(groups, fit.resid**2), atol=1e-8)
    assert_allclose([slope.estimate for slope in trait.slopes], fit.params[35:], rtol=1e-7)
    assert_allclose([slope.standard_error for slope in trait.slopes], fit.bse[35:], rtol=1e-7)


def test_resampled_values_get_slopes_of_their_own():
    samples, random = from_samples(GROUPS, VALUES, COVARIATES).samples, np.random.default_rng(1)
    covariates, values = COVARIATES[np.lexsort((VALUES, GROUPS))], random.normal(size=len(GROUPS))
    cells, fit = samples.cells_of(values), analysis_of_covariance(GROUPS, values, covariates)
    assert_allclose(cells[MEAN], fit.params[:35], atol=1e-10)
    assert_allclose(cells[SQUARES], np.bincount(GROUPS, fit.resid**2), atol=1e-10)


def test_summaries_give_the_cells_of_their_samples():
    each = [VALUES[g == GROUPS] for g in range(35)]
    sds = [one.std(ddof=1) if len(one) > 1 else np.nan for one in each]
    summarised = from_summaries([len(one) for one in each], [one.mean() for one in each], sds)
    whole = from_samples(GROUPS, VALUES)
    assert_allclose(summarised.cells, whole.cells, atol=1e-10)
    assert (summarised.centre, summarised.scale) == pytest.approx((VALUES.mean(), VALUES.std()))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((GROUPS, np.full(158, 0.1)), "constant"),
        ((np.zeros(158), VALUES), "at least 2 genotypes"),
        (([], []), "at least 2 genotypes"),
        ((GROUPS, np.append(VALUES[1:], np.nan)), "finite"),
        ((GROUPS, VALUES[1:]), "for each sample"),
        ((GROUPS, VALUES, np.ones(158), ["dose"]), "'dose' is constant"),
        ((GROUPS, VALUES, GROUPS % 2, ["site"]), "'site' is fixed by the genotype"),
        ((GROUPS, VALUES, COVARIATES[:, [0, 0]] * [1, 12], ["years", "months"]), "'months' is fixed"),
        ((GROUPS, 3 * COVARIATES[:, 0], COVARIATES), "explain the trait exactly"),
        ((GROUPS[:17], VALUES[:17], COVARIATES[:17]), "Too few samples share"),
        ((GROUPS, VALUES * 1e200, COVARIATES * 1e-200), "slope"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(InputError, match=message):
        from_samples(*arguments)
