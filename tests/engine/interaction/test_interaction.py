"""The tests and estimates against statsmodels and a general optimiser."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from tests.engine.interaction.examples import (
    A,
    B,
    analyse,
    binary_table,
    codes,
    covariates_of,
    is_binary,
    is_diallelic,
    named,
    samples,
    summaries,
)
from tests.engine.models.examples import COMMON, RISKS, seeds
from twolocus.engine import newton
from twolocus.engine.binomial import BinomialRows
from twolocus.engine.links import LINKS
from twolocus.engine.models.model import Model
from twolocus.engine.models.parameterizations import EFFECTS, PARAMETERIZATIONS, design_matrix
from twolocus.engine.spans import span

pytestmark = pytest.mark.filterwarnings("ignore:::statsmodels", "ignore:The Identity link")

PLAIN = {"design": "population", "replicates": 0}
OUTSIDE_LINKS = {"logit": sm.families.links.Logit(), "probit": sm.families.links.Probit()}


def indicators(locus):
    return (np.asarray(locus)[:, None] == np.unique(locus)) * 1.0


def covariance_of(result):
    places = {effect.name: place for place, effect in enumerate(result.effects)}
    matrix = np.full((len(places), len(places)), np.nan)
    for entry in result.covariance:
        row, column = places[entry.row], places[entry.column]
        matrix[row, column] = matrix[column, row] = entry.value
    return matrix


def shares(split):
    return split.variance_shares.model_dump(exclude_none=True)


def outside_fit(data, columns, link="logit"):
    """A fit by statsmodels on those of the columns and covariates that add to the rank."""
    design = np.ones((len(data), 1))
    for column in np.column_stack([design, *columns, covariates_of(data).to_numpy(float)]).T:
        if np.linalg.matrix_rank(wider := np.column_stack([design, column])) > design.shape[1]:
            design = wider
    if not is_binary(data):
        return sm.OLS(data.y.to_numpy(), design).fit()
    outcome = np.c_[data.affected, data.total - data.affected] if "total" in data else data.y.to_numpy()
    return sm.GLM(1.0 * outcome, design, sm.families.Binomial(OUTSIDE_LINKS[link])).fit(tol=1e-11, maxiter=60)


def least_deviance(fit, link):
    """statsmodels clips its probabilities, and so can stall where one is tiny. A general optimiser goes on."""
    if fit.converged:
        return fit.deviance
    shares, totals, design = fit.model.endog, fit.model.n_trials, fit.model.exog
    log_cdf = special.log_ndtr if link == "probit" else special.log_expit
    saturated = special.xlogy(shares, shares) + special.xlogy(1 - shares, 1 - shares)

    def deviance(slopes):
        fitted = shares * log_cdf(design @ slopes) + (1 - shares) * log_cdf(-design @ slopes)
        return 2 * np.sum(totals * (saturated - fitted))

    return min(fit.deviance, optimize.minimize(deviance, np.zeros(design.shape[1]), jac="3-point").fun)


def assert_tests_agree(data, link=None):
    of_a, of_b = indicators(data.a), indicators(data.b)
    models = {"none": [], "a": [of_a], "b": [of_b], "both": [of_a, of_b]}
    models["cells"] = [indicators(data.groupby(["a", "b"]).ngroup())]
    models["product"] = [
        of_a,
        of_b,
        *([data.a * data.b] if is_diallelic(data.a) and is_diallelic(data.b) else []),
    ]
    fits = {name: outside_fit(data, columns, link or "logit") for name, columns in models.items()}
    pairs = [("both", "cells"), ("both", "product"), ("none", "cells"), ("b", "both"), ("a", "both")]
    for test, names in zip(analyse(data, **PLAIN, link=link).tests, pairs, strict=True):
        reduced, full = (fits[name] for name in names)
        assert test.df == reduced.df_resid - full.df_resid
        if test.df == 0:
            assert test.p_value is None
        elif is_binary(data):
            expected = least_deviance(reduced, link) - least_deviance(full, link)
            assert test.statistic == pytest.approx(expected, abs=1e-5)
        else:
            assert (test.statistic, test.p_value_asymptotic) == pytest.approx(
                full.compare_f_test(reduced)[:2]
            )


@given(seeds, st.sampled_from([3, 8, 60, 5000]), st.sampled_from(["logit", "probit"]))
def test_random_tables_with_empty_and_pure_cells(seed, largest, link):
    random = np.random.default_rng(seed)
    seen = (random.random(9) < 0.8) | (np.arange(9) < 2)
    totals = random.integers(1, largest, 9)
    affected = random.binomial(totals, random.beta(0.8, 0.8, 9))
    affected[:2] = 0, totals[1]
    assert_tests_agree(binary_table(affected, totals)[seen], link)


def test_a_probit_fit_far_out_in_the_tails():
    affected, totals = (
        [0, 1759, 2864, 0, 0, 351, 303, 280, 1743],
        [2970, 1759, 2868, 0, 0, 514, 2253, 1419, 2110],
    )
    assert_tests_agree(binary_table(affected, totals).query("total > 0"), "probit")


@settings(max_examples=20)
@given(seeds, st.sampled_from([None, "logit", "probit"]), st.sampled_from([(3, 3), (6, 3), (2, 4)]))
def test_samples_with_covariates(seed, link, genotypes):
    assert_tests_agree(samples(seed, 150, binary=bool(link), genotypes=genotypes), link)


@pytest.mark.parametrize("binary", [True, False])
def test_constant_repeated_and_genotypic_covariates_cost_only_their_rank(binary):
    data = samples(1, binary=binary)
    data = data.assign(x2=0.1, x3=1e6 * data.x0 - data.x1, x4=data.a * data.b)
    assert_tests_agree(data)
    result = analyse(data, **PLAIN)
    assert result.tests[0].df == 3
    assert "covariate_not_estimable" in codes(result)
    assert named(result.effects)["add_add"].estimate is None


@pytest.mark.parametrize("form", PARAMETERIZATIONS)
@pytest.mark.parametrize("link", [None, "logit", "probit"])
@pytest.mark.parametrize("kept", [list(range(9)), [0, 1, 3, 5, 6]])
def test_estimates_and_a_chosen_test(form, link, kept):
    data = samples(2, binary=bool(link), confounded=False)
    options = PLAIN | {"parameterization": form, "link": link, "confidence": 0.9}
    full_model = [EFFECTS[index] for index in kept[1:]]
    result = analyse(data, **options, full_model=full_model, test=["add_a", "add_dom"])
    frequencies = (np.bincount(locus) / 400 for locus in (data.a, data.b))
    design = design_matrix(form, *frequencies)[3 * data.a + data.b]
    # The mean is reported at the average of the covariates.
    centred = data.assign(**covariates_of(data) - covariates_of(data).mean())
    full = outside_fit(centred, design.T[kept], link)
    found = [(e.estimate, e.standard_error, e.lower, e.upper) for e in result.effects + result.covariates]
    expected = np.column_stack([full.params, full.bse, full.conf_int(0.1)])
    # A quantitative trait's errors give each cell its own variance, and are tested apart.
    assert_allclose(np.array(found)[:, : 4 if link else 1], expected[:, : 4 if link else 1], atol=1e-6)
    if link:
        assert_allclose(covariance_of(result), full.cov_params()[: len(kept), : len(kept)], atol=1e-6)
    reduced = outside_fit(data, [design[:, index] for index in kept if index not in (1, 6)], link)
    expected = reduced.deviance - full.deviance if link else full.compare_f_test(reduced)[0]
    assert named(result.tests)["chosen"].statistic == pytest.approx(expected, abs=1e-6)


def test_the_product_term_has_its_coefficient():
    data = samples(3, binary=True, confounded=False)
    outside = outside_fit(data, [data.a * data.b, indicators(data.a), indicators(data.b)])
    found = analyse(data, **PLAIN).tests[1].coefficient
    assert (found.estimate, found.standard_error) == pytest.approx((outside.params[1], outside.bse[1]))


def test_multi_allelic_effects_are_against_the_commonest_genotypes():
    data = samples(4, binary=False, covariates=0, genotypes=(5, 3))
    common_a, other, *_ = data.a.value_counts().index
    common_b = data.b.value_counts().index[0]
    result = analyse(data, **PLAIN)
    means = [data.y[(data.a == genotype) & (data.b == common_b)].mean() for genotype in (common_a, other)]
    assert named(result.effects)["mean"].estimate == pytest.approx(means[0])
    assert named(result.effects)[f"a[{other}]"].estimate == pytest.approx(means[1] - means[0])
    assert list(result.variance_components.to_dict()) == ["locus_a", "locus_b", "interaction"]


@settings(max_examples=25)
@given(seeds, st.sampled_from([None, 0.05, 0.7]))
@example(152, 0.7)
@example(628, 0.05)
def test_the_identity_link_finds_the_constrained_optimum(seed, prevalence):
    random = np.random.default_rng(seed)
    totals = random.integers(2, 40, 9)
    affected = random.binomial(totals, random.beta(0.5, 0.5, 9))
    affected[:2] = 1
    unaffected = totals - affected
    ratio = 1 if prevalence is None else affected.sum() / unaffected.sum() * (1 - prevalence) / prevalence
    design = np.column_stack([np.ones(9), A == 1, A == 2, B == 1, B == 2])

    def deviance(coefficients):
        risks = np.clip(design @ coefficients, 1e-12, 1 - 1e-12)
        cases = totals * ratio * risks / (ratio * risks + 1 - risks)
        return 2 * (special.rel_entr(affected, cases) + special.rel_entr(unaffected, totals - cases)).sum()

    inside = optimize.LinearConstraint(design, 1e-10, 1 - 1e-10)
    starts = ([level, 0, 0, 0, 0] for level in (0.05, 0.3, 0.7))
    fits = [optimize.minimize(deviance, x, method="SLSQP", constraints=inside, tol=1e-11) for x in starts]
    options = {"link": "identity", "design": None if prevalence else "f2", "prevalence": prevalence}
    found = analyse(binary_table(affected, totals), **options, replicates=0).tests[0].statistic
    # SLSQP may stall or stop at a lesser optimum, so its results bound ours, which must be feasible itself.
    assert all(found <= fit.fun + 1e-3 for fit in fits if np.abs(design @ fit.x - 0.5).max() < 0.5 + 1e-8)
    rows = BinomialRows.of_table(affected * 1.0, totals * 1.0, "identity", ratio)
    risks = rows.fit(span(design)).parameters
    assert ((risks > 0) & (risks < 1)).all()
    assert found == pytest.approx(deviance(np.linalg.lstsq(design, risks)[0]), abs=1e-3)


@pytest.mark.parametrize("seed", [83, 104, 125, 168])
def test_giving_up_starts_that_have_met_loses_no_optimum(seed):
    """These seeds give several optima. The slow definition follows every start to its end."""
    random, size = np.random.default_rng(seed), newton.MANY_ROWS + 1
    cells = 3 * random.binomial(2, 0.2, size) + random.binomial(2, 0.3, size)
    covariates = np.column_stack([random.normal(size=size), random.choice([-0.5, 2.0], size, p=[0.8, 0.2])])
    affected = random.random(size) < special.expit(random.normal(0, 4, 9)[cells] + covariates @ [0.3, 0.2])
    rows = BinomialRows(cells, covariates, affected * 1.0, np.ones(size), "identity", 1000.0)
    basis, optima = span(np.column_stack([np.ones(9), indicators(A), indicators(B)])).copy(), []
    for start in range(10):
        parameters = np.r_[np.full(9, affected.mean() / (1000 - 999 * affected.mean())), 0, 0]
        if start:
            newton._lean(basis, start - 1, 1.0, parameters)
        optima.append(newton._fade_barrier(rows._packed(), basis, parameters, 1e-10))
    assert optima[0] > np.nanmin(optima) + 0.1
    assert rows.fit(basis).deviance == pytest.approx(np.nanmin(optima), abs=0.01)


@pytest.mark.parametrize("alike", [False, True])
def test_the_identity_link_with_covariates(alike):
    data = samples(5, 3000, binary=True, confounded=False)
    if alike:
        data[["x0", "x1"]] = (covariates_of(data) > 0) * 2.5
    design = np.column_stack([indicators(3 * data.a + data.b), covariates_of(data)])
    family = sm.families.Binomial(sm.families.links.Identity())
    outside = sm.GLM(data.y.to_numpy(float), design, family).fit(tol=1e-12)
    result = analyse(data, **PLAIN, link="identity")
    found = [(e.estimate, e.standard_error) for e in result.covariates]
    assert_allclose(found, np.column_stack([outside.params, outside.bse])[9:], atol=1e-6)


@pytest.mark.parametrize("link", LINKS)
def test_a_prevalence_recovers_the_population_from_cases_and_controls(link):
    prevalence = COMMON.mean(RISKS)
    cases = np.rint(1e7 * COMMON.joint * RISKS / prevalence)
    controls = np.rint(1e7 * COMMON.joint * (1 - RISKS) / (1 - prevalence))
    options = {"link": link, "design": "case_control", "prevalence": prevalence, "alpha": 1e-12}
    result = analyse(binary_table(cases, cases + controls), **options, replicates=0)
    truth = Model(RISKS, "identity").on_scale(link)
    assert_allclose([cell.penetrance for cell in result.cells], RISKS.ravel(), atol=1e-5)
    assert_allclose(
        [e.estimate for e in result.effects], truth.effects("noia_statistical", COMMON), atol=1e-4
    )
    assert shares(result) == pytest.approx(shares(truth.variance(COMMON)), abs=1e-5)


def test_summaries_give_what_their_samples_give():
    data = samples(6, binary=False, covariates=0)
    data.y = stats.norm.ppf(data.y.rank() / 401)
    means, sds, totals = data.groupby(["a", "b"]).y.agg(["mean", "std", "size"]).to_numpy().T
    first, second = (analyse(each, **PLAIN) for each in (data, summaries(means, sds, totals)))
    assert_allclose([t.p_value for t in first.tests], [t.p_value for t in second.tests])
    assert_allclose(covariance_of(first), covariance_of(second), atol=1e-14, equal_nan=False)
    assert_allclose([(cell.mean, cell.sd) for cell in second.cells], np.column_stack([means, sds]))
    assert shares(first) == pytest.approx(shares(second))


def test_large_cells_of_unequal_variance_get_as_good_as_welchs_test():
    totals, sds = np.array([900, 3000, 500, 3000, 9000, 800, 500, 800, 200.0]), 1 + 2.0 * (A + B > 2)
    means = np.random.default_rng(7).normal(0, 0.08, 9)
    result = analyse(summaries(means, sds, totals))
    welch = sm.stats.anova_generic(means, sds**2, totals, use_var="unequal")
    overall = named(result.tests)["overall"]
    assert overall.p_value_method == "own_variances"
    assert np.log(overall.p_value) == pytest.approx(np.log(welch.pvalue), rel=0.01)
    contrast = result.cells[8].contrast
    assert contrast.standard_error == pytest.approx((9 / 200 + 1 / 9000) ** 0.5, rel=0.01)


def test_association_between_the_loci():
    data = samples(8, binary=False, confounded=False)
    b = np.where(np.arange(400) < 120, data.a, data.b)
    result = analyse(data.assign(b=b), **PLAIN)
    counts = stats.contingency.crosstab(data.a, b).count
    assert result.association.p_value_asymptotic == pytest.approx(stats.chi2_contingency(counts).pvalue)
    assert result.association.cramers_v == pytest.approx(stats.contingency.association(counts))
    assert result.association.correlation == pytest.approx(np.corrcoef(data.a, b)[0, 1])
    assert result.variance.decomposition == "joint"
    adjusted = [cell.adjusted_mean for cell in result.cells]
    shares, errors = counts.ravel() / 400, np.array([cell.sd**2 / cell.total for cell in result.cells])
    noise = (shares * (1 - shares)) @ errors
    assert result.variance.genetic == pytest.approx(
        np.cov(adjusted, aweights=shares, ddof=0) - noise, abs=0.1 * noise
    )
