"""The statistics against plain regressions, and the screening against an exhaustive run."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import stats

import twolocus as tl
from tests.engine.scan.definitions import TESTS, pair_tests
from tests.engine.scan.examples import awkward, null_of, packed, scan, tabled
from twolocus.engine.scan.passes import merge, observe, resample, scan_block
from twolocus.engine.scan.records import DF, EARLIER, LATER, SCORE, observed_records
from twolocus.engine.scan.tails import chi_square_score, f_score

seeds, tests = st.integers(0, 10**6), st.sampled_from(TESTS)
every_kind = pytest.mark.parametrize(("binary", "width"), [(True, 0), (True, 3), (False, 0), (False, 3)])


def assert_matches_plain_regressions(markers, trait, covariates, test):
    result = scan(markers, trait, covariates, test=test, replicates=0)
    calls = {f"m{index}": marker for index, marker in enumerate(markers)}
    constant = {name for name, marker in calls.items() if len(set(marker[marker >= 0])) < 2}
    assert {marker.name for marker in result.skipped_markers} == constant
    expected = pair_tests(markers, trait, covariates, test)
    expected = {names: comparison for names, comparison in expected.items() if constant.isdisjoint(names)}
    assert {(pair.a, pair.b) for pair in result.pairs} == set(expected)
    assert result.untestable_pair_count == result.pair_count - len(expected)
    for pair in result.pairs:
        alone = expected[pair.a, pair.b]
        assert (pair.df, pair.residual_df) == (alone.df, alone.residual_df)
        assert pair.statistic == pytest.approx(alone.statistic, rel=1e-7, abs=1e-6)
        assert pair.p_value_asymptotic == pytest.approx(alone.p_value, rel=1e-3)
        assert pair.sample_size == ((calls[pair.a] >= 0) & (calls[pair.b] >= 0)).sum()


@every_kind
@settings(max_examples=15)
@given(seed=seeds, test=tests, size=st.sampled_from([100, 257, 700]))
def test_each_pair_has_the_statistic_of_its_regressions(binary, width, seed, test, size):
    markers, trait, covariates = awkward(seed, size, 6, binary, width)
    assume(all(len(set(trait[a & b])) > 1 for a, b in itertools.combinations(markers >= 0, 2)))
    assert_matches_plain_regressions(markers, trait, covariates, test)


@pytest.mark.parametrize("test", TESTS)
@pytest.mark.parametrize("binary", [True, False])
def test_covariates_may_be_a_genotype_or_repeat_or_separate_the_outcomes(binary, test):
    markers, trait, covariates = awkward(3, 300, 6, binary, 1)
    only_cases = (trait > 0) & (np.arange(300) % 4 == 0)
    covariates = np.column_stack([covariates, 2 * covariates, markers[2] == 1, only_cases, np.ones(300)])
    assert_matches_plain_regressions(markers, trait, covariates, test)


@every_kind
@pytest.mark.parametrize("test", TESTS)
def test_a_pair_has_the_statistic_of_its_own_interaction_test(binary, width, test):
    frame, fields = tabled(*awkward(1, 300, 6, binary, width))
    for pair in tl.scan_pairs(frame, **fields, test=test, top=2, replicates=0).pairs:
        alone = tl.interaction_test(frame, **pair.follow_up, replicates=0, seed=0)
        own = alone.tests[TESTS.index(test)]
        assert (pair.df, pair.residual_df, pair.sample_size) == (own.df, own.residual_df, alone.sample_size)
        assert pair.statistic == pytest.approx(own.statistic, rel=1e-7, abs=1e-6)
        assert pair.p_value_asymptotic == pytest.approx(own.p_value_asymptotic, rel=1e-3)


def grid_of(study, findings):
    grid = np.full([study.bins.max() + 1] * 2, -1.0)
    grid[*findings.squares.T] = findings.leaders[:, SCORE]
    return grid


def studies(seed, binary, width, test, count):
    """The same scan twice. With room for every pair among the top, the second can screen out none."""
    markers, trait, covariates = awkward(seed, 150 + seed % 500, count, binary, width)
    screened = packed(markers, trait, covariates, test=test, top=5, seed=seed)
    # A request may not ask for so many pairs, so this one is not validated.
    return screened, replace(screened, request=screened.request.model_copy(update={"top": count**2}))


@every_kind
@settings(max_examples=5)
@given(seed=seeds, test=tests)
def test_screening_changes_neither_the_top_pairs_nor_the_grid(binary, width, seed, test):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("twolocus.engine.scan.packed.MOST_BINS", 4)
        screened, exhaustive = studies(seed, binary, width, test, 30 if binary and width else 140)
        found, everything, bins = (
            observe(screened, screened.pairs),
            observe(exhaustive, screened.pairs),
            screened.bins,
        )
    assert len(everything.top) + everything.untestable == screened.pairs.pair_count
    assert np.array_equal(found.top, everything.top[:5])
    grid = np.full((4, 4), -1.0)
    np.maximum.at(
        grid, tuple(bins[everything.top[:, [EARLIER, LATER]].astype(int)].T), everything.top[:, SCORE]
    )
    assert np.array_equal(grid_of(screened, found), grid)


@every_kind
@settings(max_examples=20)
@given(seed=seeds, test=tests)
def test_no_bound_turns_away_a_pair_that_would_just_set_a_record(binary, width, seed, test):
    study, _ = studies(seed, binary, width, test, 12)
    exact = grid_of(study, observe(study, study.pairs))
    records = observed_records(study.places, study.bins, 1)
    records.top[:], records.best[0] = np.inf, np.where(exact < 0, exact, exact - 1e-9)
    scan_block(study, study.trait[None], study.pairs, records)
    assert np.array_equal(records.best[0], exact)


@every_kind
@settings(max_examples=4)
@given(seed=seeds, test=tests)
def test_a_replicate_is_an_exhaustive_scan_of_its_trait(binary, width, seed, test):
    study, exhaustive = studies(seed, binary, width, test, 14)
    null, study = null_of(study)
    exhaustive = replace(study, request=exhaustive.request)
    expected = [
        observe(replace(exhaustive, trait=null.draw(study, index)), study.pairs).top[0, SCORE]
        for index in range(11)
    ]
    assert resample(study, null, study.pairs, range(11)) == pytest.approx(expected, rel=1e-9)


@given(
    one=st.sets(st.integers(0, 11), min_size=1),
    other=st.sets(st.integers(0, 11), min_size=2),
    size=st.integers(1, 40),
)
def test_blocks_hold_each_pair_of_two_sets_once(one, other, size):
    rng = np.random.default_rng(1)
    markers, trait = rng.integers(0, 3, (12, 200)), rng.integers(0, 2, 200)
    study = packed(markers, trait == 1, sets=(list(one), list(other)))
    found = merge(study, (observe(study, block) for block in study.pairs.split(size, 200)))
    expected = sorted({(min(a, b), max(a, b)) for a in one for b in other if a != b})
    assert sorted(map(tuple, found.top[:, [EARLIER, LATER]].tolist())) == expected
    assert study.pairs.pair_count == len(expected)
    assert np.array_equal(grid_of(study, found), grid_of(study, observe(study, study.pairs)))
    assert (found.top[:, DF] == 4).all()


@given(statistic=st.floats(1e-6, 150), df=st.integers(1, 8), residual_df=st.integers(1, 2_000_000))
def test_scores_are_minus_the_log_of_the_p_value(statistic, df, residual_df):
    assert chi_square_score(9 * statistic, df) == pytest.approx(
        -stats.chi2.logsf(9 * statistic, df), abs=1e-7
    )
    assert f_score(statistic, df, residual_df) == pytest.approx(
        -stats.f.logsf(statistic, df, residual_df), abs=1e-6
    )


def test_scores_go_on_where_p_values_underflow():
    assert chi_square_score(1e4, 1) == pytest.approx(-np.log(2) - stats.norm.logsf(100), rel=1e-12)
    assert f_score(1e4, 2, 5000) == pytest.approx(2500 * np.log(5), rel=1e-12)


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("test", TESTS)
@pytest.mark.parametrize("size", [31, 700, 300_000])
def test_no_bound_is_below_its_pairs_statistic_however_the_samples_are_sorted(
    binary, test, size, monkeypatch
):
    markers, trait, _ = awkward(size, size, 20, binary, 0)
    # The rarest genotype, whose cells come from the margins, is the first.
    study = packed(np.where(markers < 0, -1, 2 - markers), trait, test=test, top=190)
    exact = grid_of(study, observe(study, study.pairs))
    monkeypatch.setattr("twolocus.engine.scan.screen.FEWEST_TO_SHUFFLE", 1)
    records = observed_records(study.places, study.bins, 1)
    records.top[:], records.best[0] = np.inf, np.where(exact < 0, exact, exact - 1e-9)
    scan_block(study, study.trait[None], study.pairs, records)
    assert np.array_equal(records.best[0], exact)
    assert (exact >= 0).sum() > 50
