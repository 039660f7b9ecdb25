import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import twolocus as tl
from twolocus.engine.cells import MEAN, SQUARES
from twolocus.engine.clustering.trait import from_summaries
from verification.clustering_data import Study, clustered, diplotype, trait_of

GROUPS, VALUES, COVARIATES = Study(35, means=(0, 2), covariates=True).draw(np.random.default_rng(0))[1]


def analysis_of_covariance(groups, values, covariates):
    return sm.OLS(values, np.hstack([np.eye(35)[groups], covariates - covariates.mean(axis=0)])).fit()


@given(st.integers(0, 10_000))
def test_adjustment_is_the_analysis_of_covariance(seed):
    groups, values, covariates = Study(35, means=(0, 2), covariates=True).draw(np.random.default_rng(seed))[1]
    covariates = covariates * [1000, 1] + [5e4, 0]
    trait, fit = trait_of(groups, values, covariates), analysis_of_covariance(groups, values, covariates)
    assert_allclose(trait.centre + trait.scale * trait.cells[MEAN], fit.params[:35], atol=1e-8)
    assert_allclose(trait.scale**2 * trait.cells[SQUARES], np.bincount(groups, fit.resid**2), atol=1e-8)
    assert_allclose([slope.estimate for slope in trait.slopes], fit.params[35:], rtol=1e-7)
    assert_allclose([slope.standard_error for slope in trait.slopes], fit.bse[35:], rtol=1e-7)


def test_resampled_values_get_slopes_of_their_own():
    samples, random = trait_of(GROUPS, VALUES, COVARIATES).samples, np.random.default_rng(1)
    covariates, values = COVARIATES[np.lexsort((VALUES, GROUPS))], random.normal(size=len(GROUPS))
    cells, fit = samples.cells_of(values), analysis_of_covariance(GROUPS, values, covariates)
    assert_allclose(cells[MEAN], fit.params[:35], atol=1e-10)
    assert_allclose(cells[SQUARES], np.bincount(GROUPS, fit.resid**2), atol=1e-10)


def test_summaries_give_the_cells_of_their_samples():
    each = [VALUES[g == GROUPS] for g in range(35)]
    figures = np.array([(len(one), one.mean(), len(one) * one.var()) for one in each])
    summarised = from_summaries(np.arange(35), *figures.T)
    whole = trait_of(GROUPS, VALUES)
    assert_allclose(summarised.cells, whole.cells, atol=1e-10)
    assert (summarised.centre, summarised.scale) == pytest.approx((VALUES.mean(), VALUES.std()))


@pytest.mark.parametrize("scale", [1e-250, 1e250])
def test_the_standard_scale_is_the_same_where_squares_would_vanish_or_overflow(scale):
    plain, scaled = trait_of(GROUPS, VALUES), trait_of(GROUPS, scale * VALUES)
    assert_allclose(scaled.cells, plain.cells, atol=1e-10)
    assert (scaled.centre / scale, scaled.scale / scale) == pytest.approx((plain.centre, plain.scale))


def test_cells_with_sds_give_the_clusters_of_their_samples():
    each = {diplotype(g): VALUES[g == GROUPS] for g in range(35)}
    cells = [
        {"a": name, "total": len(one), "mean": one.mean(), "sd": one.std(ddof=1) if len(one) > 1 else None}
        for name, one in each.items()
    ]
    fixed = {"cluster_count": 2, "replicates": 0, "seed": 0}
    summarised, whole = tl.cluster_genotypes(cells=cells, **fixed), clustered(GROUPS, VALUES, **fixed)
    assert summarised.penalized_log_likelihood == pytest.approx(whole.penalized_log_likelihood, abs=1e-8)
    assert [g.sd for g in summarised.genotypes] == pytest.approx([g.sd for g in whole.genotypes], abs=1e-10)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((GROUPS, np.full(158, 0.1)), "constant"),
        ((np.zeros(158, int), VALUES), "takes 2 to 1,000 genotypes"),
        (([], []), "no samples"),
        ((GROUPS, np.append(VALUES[1:], np.inf)), "row 158.*inf"),
        ((GROUPS, VALUES * 1e250), "beyond 1e100"),
        ((GROUPS, VALUES, np.ones(158)), "'x0' is constant"),
        ((GROUPS, VALUES, GROUPS % 2), "'x0' is fixed by the genotype"),
        ((GROUPS, VALUES, COVARIATES[:, [0, 0]] * [1, 12]), "'x1' is fixed"),
        ((GROUPS, 3 * COVARIATES[:, 0], COVARIATES), "explain the trait exactly"),
        ((GROUPS[:17], VALUES[:17], COVARIATES[:17]), "Too few samples share"),
        ((GROUPS, VALUES * 1e90, COVARIATES * 1e-250), "slope"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(tl.InputError, match=message):
        clustered(*arguments)


def test_a_sample_without_a_value_is_excluded_and_accounted_for():
    result = clustered(GROUPS, np.append(VALUES[1:], np.nan), cluster_count=2, replicates=0)
    assert result.sample_size == sum(cluster.sample_size for cluster in result.clusters) == 157
    assert [(each.reason, each.count) for each in result.exclusions] == [("missing_trait", 1)]
