import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

import twolocus as tl
from tests.engine.interaction.examples import analyse, cohort, summaries
from tests.engine.models.examples import COMMON, F2, RISKS, A, B, populations, seeds
from twolocus.engine.errors import InputError
from twolocus.engine.links import LINKS
from twolocus.engine.models.model import Model
from twolocus.engine.models.parameterizations import design_matrix
from twolocus.engine.models.planned_test import PlannedTest
from twolocus.engine.models.population import Population

MAIN_EFFECTS = np.column_stack([np.ones(9), A == 1, A == 2, B == 1, B == 2])
alphas = st.sampled_from([0.05, 1e-4, 5e-8, 1e-12])


def test_the_papers_genome_wide_example():
    model = {"form": "variance_shares", "shares": {"add_add": 0.0025}}
    assert tl.power(model=model, design="f2", test=["add_add"], power=0.8, alpha=1e-8).sample_size == 17_252


@pytest.mark.parametrize("case_fraction", [None, 0.5, 0.2])
def test_noncentrality_is_the_reduced_models_deviance_on_expected_counts(case_fraction):
    cases, controls = (COMMON.joint * RISKS).ravel(), (COMMON.joint * (1 - RISKS)).ravel()
    if case_fraction:
        cases, controls = case_fraction * cases / cases.sum(), (1 - case_fraction) * controls / controls.sum()
    reduced = sm.GLM(300 * np.column_stack([cases, controls]), MAIN_EFFECTS, sm.families.Binomial()).fit()
    study = PlannedTest(Model(RISKS, "identity"), COMMON, case_fraction=case_fraction)
    assert study.power(300, 0.01) == pytest.approx(
        stats.ncx2.sf(stats.chi2.isf(0.01, 4), 4, reduced.deviance)
    )


def test_expected_information_gives_walds_noncentrality():
    design = design_matrix("noia_statistical", COMMON.a, COMMON.b)
    effects = np.linalg.solve(design, np.log(RISKS / (1 - RISKS)).ravel())
    covariance = np.linalg.inv(design.T * (COMMON.joint * RISKS * (1 - RISKS)).ravel() @ design)
    study = PlannedTest(Model(RISKS, "identity"), COMMON, method="expected_information")
    assert study.noncentrality == pytest.approx(
        effects[5:] @ np.linalg.solve(covariance[5:, 5:], effects[5:])
    )


def test_a_smaller_full_model_leaves_the_other_effects_in_the_residual():
    model = Model.from_shares({"add_a": 0.1, "add_add": 0.05, "dom_dom": 0.2}, COMMON)
    assert PlannedTest(model, COMMON, ("add_add",)).noncentrality == pytest.approx(0.05 / 0.65)
    smaller = PlannedTest(model, COMMON, ("add_add",), full_model=("add_a", "add_b"))
    assert smaller.noncentrality == pytest.approx(0.05 / 0.85)
    assert smaller.residual_df(100) == 96


@pytest.mark.parametrize("size", [30, 5000, 10**9])
def test_f_power_at_a_tiny_alpha_matches_direct_integration(size):
    study = PlannedTest(
        Model.from_effects({"add_add": 2 * (60 / size) ** 0.5}, "f2", F2, None, 1), F2, ("add_add",)
    )
    residual = stats.chi2(size - 9, scale=1 / (size - 9))
    critical = stats.t.isf(0.5e-12, size - 9)
    expected = integrate.quad(lambda u: stats.norm.sf(critical * residual.ppf(u) ** 0.5 - 60**0.5), 0, 1)[0]
    assert study.analytic_power(size, 1e-12) == pytest.approx(expected, rel=1e-5)


@given(populations, st.sampled_from([None, *LINKS]), st.sampled_from([None, 0.5]), alphas)
def test_with_no_effect_power_is_alpha(population, link, case_fraction, alpha):
    model = Model.from_effects({"mean": 0.3, "add_a": 0.1, "dom_b": 0.05}, "f2", population, link, 1)
    study = PlannedTest(model, population, link=link or "identity", case_fraction=link and case_fraction)
    assert study.power(10**9, alpha) == alpha


@given(st.sampled_from([None, *LINKS]), st.sampled_from([None, 0.4]), alphas, st.floats(0.2, 0.99))
def test_the_three_solutions_agree(link, case_fraction, alpha, power):
    model = Model(RISKS, link and "identity", 1)
    study = PlannedTest(model, COMMON, link=link or "identity", case_fraction=link and case_fraction)
    size = study.sample_size(power, alpha)
    assert study.power(size - 1, alpha) < power <= study.power(size, alpha)
    smaller, factor = study.detectable(4 * size, power, alpha)
    simulated = study.is_simulated(4 * size)
    assert smaller.power(4 * size, alpha) == pytest.approx(power, abs=0.005 if simulated else 1e-7)
    assert 0.35 < factor < 0.65


def test_a_plan_with_rare_cells_is_for_the_default_test():
    """The effect is in the rarest cell alone, which the test does not take at its word."""
    means = np.zeros((3, 3))
    means[2, 2] = 2.0
    study = PlannedTest(Model(means, None, 1.0), COMMON)
    size, random = study.sample_size(0.7, 0.05), np.random.default_rng(1)
    assert study.analytic_power(size, 0.05) > 0.8
    found = 0
    for _ in range(200):
        a, b = np.divmod(random.choice(9, size, p=COMMON.joint.ravel()), 3)
        found += analyse(cohort(a, b, means[a, b] + random.normal(size=size))).tests[0].p_value <= 0.05
    assert found / 200 == pytest.approx(0.7, abs=0.08)


@settings(max_examples=20)
@given(seeds)
def test_planning_simulates_the_very_p_values_of_an_analysis(seed):
    random, study = np.random.default_rng(seed), PlannedTest(Model(RISKS, None, 1.0), F2)
    totals, means, sds = random.integers(1, 12, 9), random.normal(0, 0.7, 9), random.uniform(0.7, 1.5, 9)
    planned = study.default_p_values(1.0 * totals[None], means[None], ((totals - 1) * sds**2)[None])
    assert planned[0] == pytest.approx(analyse(summaries(means, sds, totals)).tests[0].p_value)


def test_a_backcross_has_one_degree_of_freedom_of_interaction():
    backcross = Population.of_cross("backcross")
    assert PlannedTest(Model(RISKS, "identity"), backcross).df == 1
    assert PlannedTest(Model(RISKS, "identity"), backcross, ("add_add",), parameterization="f2").df == 1


def test_full_penetrance_needs_no_finite_logit():
    assert PlannedTest(Model(np.eye(3), "identity"), F2).power(200, 0.05) == pytest.approx(1)


@pytest.mark.parametrize(
    ("question", "words"),
    [
        (
            lambda: PlannedTest(Model.from_shares({"add_a": 0.1}, F2), F2).sample_size(0.8, 0.05),
            "equals alpha",
        ),
        (
            lambda: PlannedTest(Model.from_shares({"add_a": 0.1}, F2), F2).detectable(99, 0.8, 0.05),
            "any size",
        ),
        (lambda: PlannedTest(Model(RISKS, "identity"), F2).detectable(12, 0.99, 1e-12), "the most is"),
        (lambda: PlannedTest(Model(RISKS, None), F2).power(100, 0.05), "residual_sd"),
        (lambda: PlannedTest(Model(RISKS, None, 1), F2).power(9, 0.05), "at least 10"),
        (
            lambda: PlannedTest(Model(RISKS, None, 1), Population.of_cross("f2", 0)).df,
            "no degrees of freedom",
        ),
    ],
)
def test_what_has_no_answer_says_why(question, words):
    with pytest.raises(InputError, match=words):
        question()
