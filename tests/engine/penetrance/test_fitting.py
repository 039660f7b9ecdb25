import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st

from tests.engine.penetrance import definitions as slow
from twolocus.engine.errors import InputError
from twolocus.engine.models.expression import penetrance_table
from twolocus.engine.models.mechanisms import CLASSICAL_NAMES, catalogue, model_named
from twolocus.engine.penetrance.fitting import best_fit, fit_tables, penetrances

MODELS = catalogue()
ALLELIC_NAMES = [name for name in MODELS if "(" in name]

cells = st.integers(0, 40).flatmap(lambda total: st.tuples(st.integers(0, total), st.just(total)))
tables = (
    st.lists(cells, min_size=9, max_size=9).map(np.array).filter(np.any).map(lambda t: t.T.reshape(2, 3, 3))
)


def least(name, table):
    return best_fit(MODELS[name], slow.counts_of(*table)).deviance


def stacked(tables):
    return np.array([c.affected for c in tables]), np.array([c.total for c in tables])


def test_the_catalogue_is_whole():
    families = [model.family for model in MODELS.values()]
    expected = {"none": 1, "one_locus": 10, "independent": 16, "complementary": 16, "inhibition": 32}
    expected |= {"cumulative": 16, "classical": 5}
    assert {family: families.count(family) for family in families} == expected


@pytest.mark.parametrize("name", ALLELIC_NAMES)
def test_an_allelic_fit_is_attained_and_no_slow_search_beats_it(name):
    """88 models on 50 tables each, 4,400 in all."""
    model, rough = MODELS[name], slow.rough_tables(50, seed=ALLELIC_NAMES.index(name))
    affected, total = stacked(rough)
    optima = [best_fit(model, counts) for counts in rough]
    ours = np.array([optimum.deviance for optimum in optima])
    theta = [[o.slots[model.slots[p]] if p in model.slots else 0.5 for p in slow.PARAMETERS] for o in optima]
    attained = slow.deviance(slow.penetrances(slow.shows_phenotype(name), np.array(theta)), affected, total)
    assert ours == pytest.approx(attained, abs=1e-6)
    assert np.all(ours <= slow.em_search(name, affected, total) + 1e-6)


@pytest.mark.parametrize("name", CLASSICAL_NAMES)
def test_a_classical_fit_is_attained_and_no_general_optimiser_beats_it(name):
    agreed = 0
    for counts in slow.rough_tables(60, seed=1):
        optimum = best_fit(MODELS[name], counts)
        fitted = np.nan_to_num(penetrances(MODELS[name], optimum.slots, counts.occupied))
        assert optimum.deviance == pytest.approx(
            slow.deviance(fitted, counts.affected, counts.total), abs=1e-6
        )
        theirs = slow.classical_search(name, counts)
        assert optimum.deviance <= theirs + 1e-6 + 1e-10 * counts.total.sum()
        agreed += optimum.deviance > theirs - 1e-3
    assert agreed >= 45


@pytest.mark.parametrize("name", CLASSICAL_NAMES)
def test_a_batch_of_classical_fits_meets_the_conditions_of_an_optimum_on_the_walls_too(name):
    rough = slow.rough_tables(400, seed=2)
    affected, total = stacked(rough)
    deviances, slots = fit_tables(MODELS[name], affected, total)
    predictors = slots @ slow.DESIGN.T
    risks = np.where(total > 0, slow.INVERSE_LINKS[name](predictors), 0.5)
    assert np.all((risks > -1e-12) & (risks < 1 + 1e-12))
    assert np.sum(np.any((risks < 1e-6) | (risks > 1 - 1e-6), axis=1)) > 50
    assert deviances == pytest.approx(slow.deviance(risks.clip(0, 1), affected, total), abs=1e-6)
    left = [slow.unbalanced_gradient(name, *table) for table in zip(predictors, affected, total, strict=True)]
    assert max(left) < 1e-4
    assert deviances == pytest.approx([best_fit(MODELS[name], counts).deviance for counts in rough], abs=1e-7)


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.DomainWarning")
@pytest.mark.parametrize(
    ("name", "link"),
    [
        ("additive", "Identity"),
        ("multiplicative", "Log"),
        ("heterogeneity", "LogC"),
        ("logistic", "Logit"),
        ("liability", "Probit"),
    ],
)
def test_a_batch_of_classical_fits_inside_the_walls_is_that_of_statsmodels(name, link):
    rng, family = np.random.default_rng(3), sm.families.Binomial(getattr(sm.families.links, link)())
    total = rng.integers(40, 400, (30, 9))
    affected = rng.binomial(total, rng.uniform(0.25, 0.65, total.shape))
    deviances, slots = fit_tables(MODELS[name], affected.astype(float), total.astype(float))
    for row, outcomes in enumerate(np.stack([affected, total - affected], axis=2)):
        theirs = sm.GLM(outcomes, slow.DESIGN, family).fit(tol=1e-12)
        assert deviances[row] == pytest.approx(theirs.deviance, abs=1e-7)
        assert slots[row] == pytest.approx(theirs.params, abs=1e-5)


@pytest.mark.parametrize("name", ["IM(a2c/b1i)", "IM(A1i/B2c)", "CAM2(a1/b2)", "CAM3(a2/b2)"])
def test_the_quick_search_of_the_bootstrap_rarely_misses(name):
    rough = slow.rough_tables(400, seed=2)
    quick, _ = fit_tables(MODELS[name], *stacked(rough))
    wide = np.array([best_fit(MODELS[name], counts).deviance for counts in rough])
    assert np.isfinite(quick).all()
    assert np.mean(quick > wide + 1e-5) <= 0.005


@given(tables, st.sampled_from([name for name in MODELS if name.startswith("IAM")]))
def test_no_independent_action_model_beats_heterogeneity(table, name):
    assert least("heterogeneity", table) <= least(name, table) + 1e-7


@given(tables)
def test_cam1_is_the_dominant_independent_action_model(table):
    assert least("CAM1(a2/b1)", table) == pytest.approx(least("IAM(A2/B1)", table), abs=1e-7)


@given(tables)
def test_relabelling_alleles_or_swapping_loci_only_renames_models(table):
    reference = pytest.approx(least("IM(a2c/B1i)", table), abs=1e-7)
    assert least("IM(a1c/B1i)", table[:, ::-1]) == reference
    assert least("IM(A1i/b2c)", table.swapaxes(1, 2)) == reference


def test_a_penetrance_table_needs_exactly_the_model_s_parameters():
    table = penetrance_table(MODELS["CAM3(a2/b2)"], {"p_a2": 1, "p_b2": 1, "p_ext": 0})
    assert table.tolist() == [[0, 0, 0], [0, 0, 1], [0, 1, 1]]
    with pytest.raises(InputError, match="needs a value for p_b2"):
        penetrance_table(MODELS["CAM3(a2/b2)"], {"p_a2": 1, "p_ext": 0})
    with pytest.raises(InputError, match="not p_a1"):
        penetrance_table(MODELS["CAM3(a2/b2)"], {"p_a1": 1})


def test_unknown_names_say_why():
    with pytest.raises(InputError, match="needs locus B"):
        model_named("dominant(B2)", loci=1)
    with pytest.raises(InputError, match="no model named"):
        model_named("IAM(A3/b1)")
