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
    even_errors,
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


def test_an_all_or_none_cell_gets_half_a_sample_of_each_outcome_and_the_others_stay():
    result = analyse(SEPARATED, **BY_GENOTYPE)
    effects = named(result.effects)
    assert effects["dom_dom"].estimate == pytest.approx(np.log(20.5 / 0.5 * (2 / 18) / (6 / 14) ** 2))
    assert effects["add_a"].standard_error == pytest.approx((1 / 2 + 1 / 18 + 1 / 4 + 1 / 16) ** 0.5)
    assert "separation" in codes(result)
    assert all(effect.lower < effect.upper for effect in analyse(SEPARATED, replicates=0).effects)


def test_a_penetrance_of_one_has_an_estimate_but_no_standard_error():
    effects = named(analyse(SEPARATED, **BY_GENOTYPE, link="identity").effects)
    assert effects["dom_dom"].estimate == pytest.approx(1 - 0.3 - 0.3 + 0.1)
    assert effects["dom_dom"].standard_error is None
    assert effects["mean"].standard_error == pytest.approx((0.1 * 0.9 / 20) ** 0.5)


def test_a_covariate_that_separates_acts_as_leaving_its_samples_out():
    data = samples(1, binary=True, confounded=False)
    site = (data.groupby(["a", "b", "y"]).cumcount() < 2) & ~data.y
    with_site = analyse(data.assign(x2=1 * site), **BY_GENOTYPE)
    without = analyse(data[~site], **BY_GENOTYPE)
    assert with_site.tests[0].statistic == pytest.approx(without.tests[0].statistic)
    assert with_site.effects[5].standard_error == pytest.approx(without.effects[5].standard_error)
    assert with_site.covariates[2].estimate is None


def test_an_empty_cell_takes_only_the_last_interaction():
    table = binary_table([2, 4, 6, 4, 8, 10, 6, 10, 0], [20] * 8 + [0])
    result = analyse(table, replicates=0)
    assert [effect.name for effect in result.effects if effect.estimate is None] == ["dom_dom"]
    assert {"empty_cells", "taken_as_zero"} <= codes(result)
    smaller = analyse(table, full_model=[effect.name for effect in result.effects[1:-1]], replicates=0)
    assert [e.estimate for e in smaller.effects] == pytest.approx([e.estimate for e in result.effects[:-1]])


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
        trait, random = stage.rounds[0].binary, np.random.default_rng(1)
        for bootstrap in stage.rounds[0].bootstraps[:1]:
            assert np.isfinite(trait.simulate(bootstrap.hypothesis, bootstrap.null, random, 20)).all()
    json.dumps(analyse(data, **options, replicates=0).model_dump(), allow_nan=False)


@pytest.mark.parametrize("design", [None, "case_control"])
def test_a_sample_that_may_be_selected_gives_odds_ratios_only(design):
    result = analyse(SEPARATED, design=design, replicates=0)
    assert result.variance is None
    assert all(cell.penetrance is None for cell in result.cells)
    assert list(named(result.scale_check.scales)) == ["logit", "odds"]
    assert result.cells[1].contrast.estimate == pytest.approx(np.log(4 / 16 / (2 / 18)))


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
    data = samples(3, size, binary=binary, confounded=False)
    data = data.assign(y=np.random.default_rng(1).permutation(data.y))
    for test in analyse(data, replicates=399).tests:
        theory = (
            test.p_value_asymptotic if binary else stats.chi2.sf(test.df * test.statistic_robust, test.df)
        )
        assert test.p_value == pytest.approx(theory, abs=0.1)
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
def test_standard_errors_and_the_robust_statistic_give_each_cell_its_own_variance(seed):
    data = samples(seed, 150, binary=False, covariates=0)
    result, cells = analyse(data, parameterization="genotype", test=["dom_dom"]), data.groupby(["a", "b"]).y
    sizes, own = cells.size().to_numpy(), cells.var().to_numpy()
    moderated = ((sizes - 1) * own + (sizes - 1) @ own / (150 - 9)) / sizes
    effect, corners = named(result.effects)["dom_dom"], [0, 2, 6, 8]
    parts = (np.maximum(own, moderated) / sizes)[corners]
    margin = (
        stats.t.ppf(0.975, parts.sum() ** 2 / (parts**2 / (sizes[corners] - 1)).sum()) * parts.sum() ** 0.5
    )
    assert (effect.standard_error, effect.upper - effect.estimate) == pytest.approx(
        (parts.sum() ** 0.5, margin)
    )
    assert result.tests[-1].statistic_robust == pytest.approx(effect.estimate**2 / parts.sum())


@pytest.mark.parametrize("skewed", [False, True])
def test_an_ordinary_f2_gets_f_unless_it_is_skewed_and_neither_has_a_floor(skewed):
    cells = np.repeat(np.arange(9), 18 * (1 + (A == 1)) * (1 + (B == 1)))
    errors = even_errors(288, stats.expon if skewed else stats.norm)
    overall = named(analyse(cohort(A[cells], B[cells], A[cells] + errors)).tests)["overall"]
    assert overall.p_value_method == ("own_variances" if skewed else "asymptotic")
    assert overall.p_value < 1e-12


def test_one_outlier_in_a_rare_cell_is_no_interaction():
    cells = np.repeat(np.arange(9), [150, 110, 20, 110, 80, 15, 20, 15, 1])
    errors = even_errors(521)
    test = analyse(cohort(A[cells], B[cells], errors + 12 * (cells == 8))).tests[0]
    assert test.p_value_asymptotic < 1e-15
    assert test.p_value > 0.2


def test_a_resampled_p_value_follows_the_tail_past_the_replicates():
    test = analyse(binary_table(np.where((A + B) % 2, 18, 2), 20)).tests[0]
    assert test.replicates == 9999
    assert 0.5 < test.p_value / test.p_value_asymptotic < 3
    assert test.p_value < 1e-15


@pytest.mark.parametrize("data", [SEPARATED, samples(1, 60, binary=False)])
def test_the_cut_into_chunks_changes_nothing_and_the_seed_does(data):
    def tally(stage, replicates):
        return stage.run(Chunk(range(1), replicates))[0]

    stage, replicates = examined(data, replicates=2500, seed=5), range(2500)
    block = stage.rounds[0].plan.block
    pieces = (replicates[start : start + block] for start in replicates[::block])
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
