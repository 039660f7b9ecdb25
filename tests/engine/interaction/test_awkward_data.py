"""Separation, empty cells, selected samples, changes of scale, and resampling."""

import json
from itertools import product

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import special, stats

import twolocus as tl
from tests.engine.interaction.examples import (
    A,
    B,
    analyse,
    binary_table,
    codes,
    cohort,
    examined,
    named,
    samples,
    summaries,
)
from tests.engine.models.examples import seeds
from twolocus.engine.interaction.stages import ResampleTests
from twolocus.engine.links import LINKS
from twolocus.engine.resampling import Tally
from twolocus.engine.stages import Chunk

SEPARATED = binary_table([2, 4, 6, 4, 8, 10, 6, 10, 20], 20)
BY_GENOTYPE = {"parameterization": "genotype", "design": "population", "replicates": 0}


def test_separation_takes_only_the_effects_that_it_makes_infinite():
    result = analyse(SEPARATED, **BY_GENOTYPE)
    effects = named(result.effects)
    assert [name for name, effect in effects.items() if effect.estimate is None] == ["dom_dom"]
    assert effects["add_a"].standard_error == pytest.approx((1 / 2 + 1 / 18 + 1 / 4 + 1 / 16) ** 0.5)
    assert {"separation", "variance_scale"} <= codes(result)


def test_a_penetrance_of_one_has_an_estimate_but_no_standard_error():
    effects = named(analyse(SEPARATED, **BY_GENOTYPE, link="identity").effects)
    assert effects["dom_dom"].estimate == pytest.approx(1 - 0.3 - 0.3 + 0.1)
    assert effects["dom_dom"].standard_error is None
    assert effects["mean"].standard_error == pytest.approx((0.1 * 0.9 / 20) ** 0.5)


def test_a_covariate_that_separates_acts_as_leaving_its_samples_out():
    data = samples(1, binary=True)
    site = (np.arange(400) < 30) & ~data.y
    with_site = analyse(data.assign(x2=1 * site), **BY_GENOTYPE)
    without = analyse(data[~site], **BY_GENOTYPE)
    assert with_site.tests[0].statistic == pytest.approx(without.tests[0].statistic)
    assert with_site.effects[5].standard_error == pytest.approx(without.effects[5].standard_error)
    assert with_site.covariates[2].estimate is None


def test_an_empty_cell_takes_the_effects_that_rest_on_it_until_the_model_is_smaller():
    table = binary_table([2, 4, 6, 4, 8, 10, 6, 10, 0], [20] * 8 + [0])
    result = analyse(table, replicates=0)
    assert all(effect.estimate is None for effect in result.effects)
    assert {"empty_cells", "not_estimable"} <= codes(result)
    smaller = analyse(table, full_model=("add_a", "add_b", "add_add"), replicates=0)
    assert all(effect.standard_error for effect in smaller.effects)


def test_inbred_lines_have_additive_effects_only():
    totals = 30 * ((A != 1) & (B != 1))
    table = binary_table(np.array([5, 0, 10, 0, 0, 0, 15, 0, 27]), totals)
    result = analyse(table, parameterization="f2", link="identity", design="population", replicates=0)
    effects = named(result.effects)
    assert effects["add_add"].estimate == pytest.approx((27 - 15 - 10 + 5) / 30 / 4)
    assert effects["dom_a"].estimate is None


@settings(max_examples=120)
@given(seeds, st.integers(2, 25), st.sampled_from([None, *LINKS]), st.integers(0, 2), st.booleans())
def test_tiny_data_sets_give_finite_numbers_or_none(seed, size, link, covariates, rounded):
    data = samples(seed, size, binary=bool(link), covariates=covariates, genotypes=(3, 3 + seed % 2))
    if rounded:
        data = data.round()
    assume(data.y.nunique() > 1)
    options = {"link": link, "design": "population", "alpha": 0.5}
    if isinstance(stage := examined(data, **options), ResampleTests):
        trait, random = stage.binary or stage.quantitative, np.random.default_rng(1)
        for bootstrap in stage.bootstraps[:1]:
            assert np.isfinite(trait.simulate(bootstrap.hypothesis, bootstrap.null, random, 20)).all()
    json.dumps(analyse(data, **options, replicates=0).model_dump(), allow_nan=False)


@pytest.mark.parametrize("design", [None, "case_control"])
def test_a_sample_that_may_be_selected_gives_odds_ratios_only(design):
    result = analyse(SEPARATED, design=design, replicates=0)
    assert result.variance is None
    assert all(cell.penetrance is None for cell in result.cells)
    assert result.scale_check.scales == []
    assert result.cells[1].contrast.estimate == pytest.approx(np.log(4 / 16 / (2 / 18)))


@pytest.mark.parametrize(
    ("risks", "design", "verdict"),
    [
        (special.expit(-3 + A + B), "f2", "no_interaction"),
        (0.02 + 0.2 * A + 0.2 * B, "f2", "scale_dependent"),
        (0.02 + 0.2 * A + 0.2 * B, "case_control", "undetermined"),
        (0.1 + 0.15 * A * B, "f2", "survives"),
        (0.3 + 0.2 * ((A + B) % 2), "case_control", "survives"),
    ],
)
def test_a_binary_interaction_and_its_scale(risks, design, verdict):
    table = binary_table(np.rint(1000 * risks), 1000)
    assert analyse(table, design=design).scale_check.verdict == verdict


def test_a_verdict_of_no_interaction_says_what_it_leaves_out():
    totals = 10 * (1 + (A == 1)) * (1 + (B == 1))
    nine_to_seven = binary_table(totals * (A * B > 0), totals)
    result = analyse(nine_to_seven, design="f2", replicates=99)
    assert result.scale_check.verdict == "no_interaction"
    assert "interaction_on_other_scale" in codes(result)
    slight = summaries(0.14 * (A - 1) * (B - 1), 1, 100)
    assert codes(analyse(slight)) == {"additive_by_additive_only"}


def test_with_covariates_the_other_scales_are_judged_at_their_average():
    random = np.random.default_rng(1)
    a, b = random.integers(3, size=(2, 20_000))
    age = random.normal(size=(20_000, 1))
    status = random.random(20_000) < special.expit(special.logit(0.03 + 0.2 * a + 0.2 * b) + age[:, 0])
    data = cohort(a, b, status, age)
    scales = named(analyse(data, design="f2").scale_check.scales)
    assert scales["logit"].p_value < 1e-20
    assert scales["identity"].p_value > 0.01


def test_a_multiplicative_trait_interacts_on_the_raw_scale_only():
    random = np.random.default_rng(1)
    a, b = random.integers(3, size=(2, 2000))
    logs = 0.6 * a + 0.5 * b + random.normal(0, 0.3, 2000)
    raw = cohort(a, b, np.exp(logs))
    assert analyse(raw).scale_check.verdict == "scale_dependent"
    logged = analyse(raw, trait={"column": "y", "transform": "log"})
    assert logged.scale_check.verdict == "no_interaction"
    assert named(logged.scale_check.scales)["log"].statistic == pytest.approx(logged.tests[0].statistic)


def test_only_sparse_tables_are_resampled_unless_replicates_are_given():
    ample = binary_table([50, 60, 70, 60, 90, 80, 70, 80, 95], 200)
    assert {test.p_value_method for test in analyse(ample).tests} == {"asymptotic"}
    assert {test.replicates for test in analyse(ample, replicates=99).tests} == {99}
    assert analyse(SEPARATED).tests[0].p_value_method == "parametric_bootstrap"
    unresampled = analyse(SEPARATED, replicates=0)
    assert unresampled.tests[0].p_value == unresampled.tests[0].p_value_asymptotic
    assert "asymptotic_unreliable" in codes(unresampled)


def test_the_bootstrap_matches_an_enumeration_of_its_null():
    def g_statistic(affected):
        counts = np.array([affected, 6 - affected])
        return 2 * special.rel_entr(counts, counts.mean(axis=1, keepdims=True)).sum()

    observed = np.array([1, 5, 2])
    table = binary_table(observed, 6, np.arange(3), np.zeros(3, int))
    exact = sum(
        stats.binom.pmf(outcome, 6, 8.5 / 19).prod()
        for outcome in map(np.array, product(range(7), repeat=3))
        if g_statistic(outcome) >= g_statistic(observed) - 1e-9
    )
    overall = named(analyse(table).tests)["overall"]
    assert overall.p_value == pytest.approx(exact, abs=4 * overall.p_value_standard_error)


@pytest.mark.parametrize(("binary", "size"), [(True, 600), (True, 6000), (False, 600)])
def test_in_ample_data_the_bootstrap_agrees_with_theory(binary, size):
    data = samples(3, size, binary=binary)
    data = data.assign(b=np.random.default_rng(1).permutation(data.b))
    for test in analyse(data, replicates=399).tests:
        assert test.p_value == pytest.approx(test.p_value_asymptotic, abs=0.1)
        assert test.failed_replicates == 0


def test_a_rare_noisy_cell_does_not_pass_for_interaction():
    totals, sds = np.where(A + B == 4, 4.0, 60), np.where(A + B == 4, 5.0, 1)
    test = analyse(summaries(3.0 * (A + B == 4), sds, totals)).tests[0]
    assert test.p_value_asymptotic < 1e-4
    assert test.p_value > 0.2


@pytest.mark.parametrize("replicates", [None, 999])
def test_unequal_variances_do_not_change_which_effect_is_tested(replicates):
    # Other interactions only, so that the product of the allele counts has a coefficient of 0.
    means = 2.0 * (A == 1) * (B == 1) + 3.0 * (A == 1) * (B - 1)
    sds = np.where(A + B == 4, 9, np.where(B == 0, 3, 0.5))
    data = summaries(means, sds, 200)
    test = analyse(data, replicates=replicates).tests[1]
    assert test.p_value_method != "asymptotic"
    assert test.coefficient.estimate == pytest.approx(0, abs=1e-12)
    assert test.p_value == pytest.approx(1)


@given(seeds)
@settings(max_examples=15)
def test_the_robust_statistic_is_walds_with_the_robust_standard_error(seed):
    result = analyse(samples(seed, 150, binary=False), test=["add_dom"], replicates=0)
    tests = named(result.tests)
    product = tests["additive_by_additive"]
    for test, effect in ((product, product.coefficient), (tests["chosen"], named(result.effects)["add_dom"])):
        assert test.statistic_robust == pytest.approx((effect.estimate / effect.standard_error_robust) ** 2)


@pytest.mark.parametrize("skewed", [False, True])
def test_an_ordinary_f2_is_resampled_only_if_it_is_skewed(skewed):
    cells = np.repeat(np.arange(9), 18 * (1 + (A == 1)) * (1 + (B == 1)))
    random = np.random.default_rng(1)
    errors = random.exponential(size=288) if skewed else random.normal(size=288)
    result = analyse(cohort(A[cells], B[cells], A[cells] + errors))
    overall = named(result.tests)["overall"]
    assert (overall.p_value_method == "residual_bootstrap") == skewed
    assert ("robust_p_value" in codes(result)) == skewed
    assert skewed or overall.p_value < 1e-12


@pytest.mark.parametrize("data", [SEPARATED, samples(1, 60, binary=False)])
def test_the_cut_into_chunks_changes_nothing_and_the_seed_does(data):
    def tally(stage, replicates):
        return stage.run(Chunk(range(1), replicates))[0]

    stage, replicates = examined(data, replicates=2500, seed=5), range(2500)
    pieces = (replicates[start : start + stage.block] for start in replicates[:: stage.block])
    whole = tally(stage, replicates)
    assert sum((tally(stage, piece) for piece in pieces), Tally()) == whole
    assert tally(examined(data, replicates=2500, seed=6), replicates) != whole


@pytest.mark.parametrize(
    ("data", "options", "pointer", "words"),
    [
        (SEPARATED, {"link": "probit"}, "/link", "only the logit"),
        (SEPARATED, {"design": "f2", "prevalence": 0.1}, "/prevalence", "unselected"),
        (SEPARATED, {"replicates": 50}, "/replicates", "at least 99"),
        (SEPARATED, {"test": ["add_c"]}, "/test", "no genetic effect 'add_c'"),
        (binary_table([0] * 9, 5), {}, "/cells", "all unaffected"),
        (cohort(A, B, np.ones(9)), {}, "/dataset_id", "same trait value"),
    ],
)
def test_what_has_no_answer_says_why(data, options, pointer, words):
    with pytest.raises(tl.InputError, match=words) as refusal:
        analyse(data, **options)
    assert refusal.value.faults[0].pointer == pointer
