import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

import twolocus as tl
from tests.engine.models.examples import COMMON, F2, RISKS, A, B, populations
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
    assert study.power(size, 1e-12) == pytest.approx(expected, rel=1e-5)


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
    assert smaller.power(4 * size, alpha) == pytest.approx(power)
    assert 0.35 < factor < 0.65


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
