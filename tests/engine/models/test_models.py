import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tests.engine.models.examples import (
    COMMON,
    F2,
    RISKS,
    A,
    B,
    penetrances,
    populations,
    uncorrelated,
)
from twolocus.engine.errors import InputError
from twolocus.engine.links import LINKS
from twolocus.engine.models import patterns
from twolocus.engine.models.covariance import read_covariance
from twolocus.engine.models.forms import marginal_means, rewrite
from twolocus.engine.models.model import Model
from twolocus.engine.models.parameterizations import (
    EFFECTS,
    GENETIC_EFFECTS,
    PARAMETERIZATIONS,
    design_matrix,
)
from twolocus.engine.models.population import Population, hardy_weinberg
from twolocus.engine.models.replies import covariances
from twolocus.engine.models.variance import components, factor_maps, standard_effects

forms, links = st.sampled_from(PARAMETERIZATIONS), st.sampled_from(LINKS)


def explained(table, joint, *columns):
    """The variance of the weighted regression of the table on the columns."""
    root = np.sqrt(joint.ravel())
    design = np.column_stack([np.ones(9), *columns])
    fitted = design @ np.linalg.lstsq(root[:, None] * design, root * table.ravel())[0]
    return np.cov(fitted, aweights=joint.ravel(), ddof=0)


@given(penetrances, populations, forms, links)
def test_effects_lead_back_to_the_table(table, population, form, link):
    effects = rewrite(Model(table, "identity"), population, form, link).values
    back = Model.from_effects(dict(zip(EFFECTS, effects, strict=True)), form, population, link)
    assert_allclose(back.means, table, atol=1e-11)


@given(penetrances, populations, links)
def test_shares_with_mean_and_signs_lead_back_to_the_table(table, population, link):
    model = Model(table, "identity").on_scale(link)
    signs = standard_effects(model.predictors, population)
    negative = [name for name, sign in zip(GENETIC_EFFECTS, signs, strict=True) if sign < 0]
    shares = model.variance(population).variance_shares.model_dump(exclude_none=True)
    for level in ({"mean": population.mean(model.predictors)}, {"prevalence": population.mean(table)}):
        back = Model.from_shares(shares, population, link, negative=negative, **level)
        assert_allclose(back.means, table, atol=1e-10)


def test_links_convert_exactly_where_the_penetrance_rounds_to_one():
    model = Model(np.linspace(-60, 60, 9).reshape(3, 3), "logit")
    assert_allclose(model.on_scale("probit").on_scale("logit").predictors, model.predictors, atol=1e-9)


def test_f_infinity_effects_are_contrasts_of_the_homozygotes():
    effects = dict(zip(EFFECTS, Model(RISKS, "identity").effects("f_infinity", F2), strict=True))
    corners = RISKS[::2, ::2]
    assert effects["mean"] == pytest.approx(corners.mean())
    assert effects["add_a"] == pytest.approx((corners[1].mean() - corners[0].mean()) / 2)
    assert effects["dom_b"] == pytest.approx(RISKS[::2, 1].mean() - corners.mean())
    assert effects["add_dom"] == pytest.approx((RISKS[2, 1] - RISKS[0, 1]) / 2 - effects["add_a"])


def test_parameterisations_meet_where_they_should():
    def design(form, population):
        return design_matrix(form, population.a, population.b)

    assert_allclose(design("g2a", COMMON), design("noia_statistical", COMMON), atol=1e-14)
    assert_allclose(design("f2", F2), design("noia_statistical", F2))
    assert_allclose(design("unweighted", F2), design("noia_statistical", Population(np.full((3, 3), 1 / 9))))


@given(penetrances, uncorrelated)
def test_a_component_is_a_squared_noia_effect_times_its_columns_variance(table, population):
    columns = design_matrix("noia_statistical", population.a, population.b)[:, 1:]
    effects = Model(table, None).effects("noia_statistical", population)[1:]
    expected = effects**2 * (population.joint.ravel() @ columns**2)
    assert_allclose(list(components(table, population).values()), expected, atol=1e-13)


@given(penetrances, populations, st.sets(st.integers(0, 8), max_size=5))
def test_totals_are_what_nested_regressions_explain(table, population, emptied):
    joint = population.joint * ~np.isin(np.arange(9), list(emptied)).reshape(3, 3)
    joint /= joint.sum()
    variance = Model(table, None).variance(Population(joint)).variance
    additive, main = explained(table, joint, A, B), explained(table, joint, A, B, A == 1, B == 1)
    genetic = explained(table, joint, *np.eye(9))
    found = [variance.additive, variance.dominance, variance.interaction]
    assert_allclose(found, [additive, main - additive, genetic - main], atol=1e-11)
    by_locus = {name: np.sum((part @ table[joint > 0]) ** 2) for name, part in factor_maps(joint).items()}
    assert by_locus["locus_a"] + by_locus["locus_b"] == pytest.approx(main, abs=1e-11)
    assert by_locus["interaction"] == pytest.approx(genetic - main, abs=1e-11)


@given(penetrances, populations)
def test_neither_locus_goes_first(table, population):
    direct, swapped = components(table, population), components(table.T, Population(population.joint.T))
    assert direct["add_a"] == pytest.approx(swapped["add_b"], abs=1e-12)
    assert direct["add_dom"] == pytest.approx(swapped["dom_add"], abs=1e-12)


@pytest.mark.parametrize("to", ["penetrance", "log_odds", "g2a", "variance_components", "variance_shares"])
@pytest.mark.parametrize("link", LINKS)
def test_standard_errors_follow_the_numerical_derivative(to, link):
    population = Population.of_cross("f2", 0.2)
    effects = Model(RISKS, "identity").on_scale("logit").effects("f2", population)
    root = np.random.default_rng(1).normal(0, 0.05, (9, 9))

    def converted(values, covariance=None):
        model = Model.from_effects(dict(zip(EFFECTS, values, strict=True)), "f2", population, "logit")
        return rewrite(model, population, to, link, covariance)

    slopes = np.column_stack(
        [
            (converted(effects + step).values - converted(effects - step).values) / 2e-6
            for step in 1e-6 * np.eye(9)
        ]
    )
    of_cells = design_matrix("f2", population.a, population.b) @ root
    carried = converted(effects, of_cells @ of_cells.T).covariance
    assert_allclose(carried, slopes @ root @ root.T @ slopes.T, rtol=1e-5, atol=1e-11)


def test_crosses():
    assert_allclose(F2.joint, np.outer([1, 2, 1], [1, 2, 1]) / 16)
    assert_allclose(Population.of_cross("backcross", 0.1).joint[:2, :2], [[0.45, 0.05], [0.05, 0.45]])
    assert_allclose(Population.of_cross("f2", 0).joint, np.diag(hardy_weinberg(0.5)))


def test_marginal_penetrances_cover_the_genotypes_that_occur():
    of_a, _ = marginal_means(Model(RISKS, "identity"), Population.of_cross("backcross"))
    assert of_a == pytest.approx({0: 0.075, 1: 0.26})


def test_a_pattern_number_reads_the_table_row_by_row():
    assert patterns.pattern("M256")[0, 0] == patterns.pattern("M1")[2, 2] == 1
    assert patterns.pattern("M27").tolist() == [[0, 0, 0], [0, 1, 1], [0, 1, 1]]
    assert patterns.pattern("checkerboard").tolist() == [[1, 0, 1], [0, 1, 0], [1, 0, 1]]


@given(st.integers(1, 510), links, st.floats(0.05, 0.6))
def test_a_scaled_pattern_meets_its_targets(number, link, prevalence):
    model = patterns.with_heritability(f"M{number}", 5e-4, COMMON, link, prevalence=prevalence)
    assert COMMON.mean(model.means) == pytest.approx(prevalence)
    split = model.variance(COMMON)
    assert sum(split.variance_shares.model_dump(exclude_none=True).values()) == pytest.approx(5e-4)
    assert split.heritability == pytest.approx(5e-4)


def test_an_unreachable_heritability_names_the_most_that_is_reachable():
    # Half of an F2 is high on the checkerboard, so the levels are at most 0 and 0.2: 0.01 / 0.09.
    with pytest.raises(InputError, match=r"at most 0\.111111"):
        patterns.with_heritability("checkerboard", 0.2, F2, "identity", prevalence=0.1)
    assert patterns.with_heritability("checkerboard", 1 / 9, F2, "identity", prevalence=0.1).means.min() == 0


@pytest.mark.parametrize(
    ("question", "words"),
    [
        (lambda: rewrite(Model(np.eye(3), "identity"), F2, "f2", "logit"), "logit is infinite"),
        (lambda: Model.from_effects({"mean": 0.8, "add_a": 0.3}, "f2", F2, "identity"), "penetrance of 1.1"),
        (lambda: Model.from_shares({"add_a": 0.6, "add_b": 0.4}, F2), "less than 1"),
        (lambda: Model.from_shares({"dom_a": 0.1}, Population.of_cross("backcross")), "dom_a"),
        (lambda: rewrite(Model(RISKS, None), F2, "penetrance"), "genotype_means"),
        (lambda: rewrite(Model(RISKS, None), F2, "variance_shares"), "residual_sd"),
        (lambda: patterns.with_heritability("M511", 0.1, F2), "flat"),
        (lambda: patterns.pattern("M512"), "no pattern"),
        (lambda: Population.independent(hardy_weinberg(0), hardy_weinberg(0.5)), "one genotype"),
        (lambda: read_covariance(covariances(EFFECTS, 2 - np.eye(9)), (), ""), "semidefinite"),
    ],
)
def test_what_has_no_answer_says_why(question, words):
    with pytest.raises(InputError, match=words):
        question()
