"""Tests of related samples, against statsmodels' mixed model and against what they must come down to."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import twolocus as tl
from tests import ordinary_data
from tests.engine.interaction.examples import named
from twolocus.engine.data import kinship

LOCI = {"a": "m0", "b": "m1", "parameterization": "genotype"}


def random(seed=1):
    return np.random.default_rng(seed)


def test_families_get_the_estimates_of_a_random_intercept_model():
    frame, fields = ordinary_data.sibships(random(), 0.5)
    result = tl.interaction_test(frame, **LOCI, **fields)
    outside = smf.mixedlm("y ~ C(m0) * C(m1)", frame, groups=frame.family).fit(method="powell")
    effect, term = named(result.effects)["add_add"], "C(m0)[T.1]:C(m1)[T.1]"
    assert effect.estimate == pytest.approx(outside.params[term], abs=1e-4)
    assert effect.standard_error == pytest.approx(outside.bse[term], rel=0.15)
    shared = outside.cov_re.iloc[0, 0]
    assert result.relatives.shared_variance == pytest.approx(shared / (shared + outside.scale), abs=1e-3)
    plain = tl.interaction_test(frame.drop(columns="family"), **LOCI, trait=fields["trait"])
    assert result.tests[0].statistic == plain.tests[0].statistic
    assert result.tests[0].p_value_method == "mixed_model"
    assert "the 60 groups of family" in result.summary


@pytest.mark.parametrize("noise", [0, 0.5])
def test_equally_many_visits_give_the_test_of_each_patient_s_mean(noise):
    once, fields = ordinary_data.variance_loci(random(), 0.4, size=400, factors=(1, 1))
    visits = once.assign(id=range(400)).loc[np.repeat(range(400), 3)]
    visits.y += noise * random(2).normal(size=1200)
    found = tl.interaction_test(visits, **LOCI, **fields)
    expected = tl.interaction_test(visits.groupby("id").mean(), **LOCI, **fields)
    assert (found.sample_size, found.relatives.person_count) == (1200, 400)
    assert [t.p_value for t in found.tests] == pytest.approx([t.p_value for t in expected.tests], rel=1e-5)
    assert [e.upper for e in found.effects] == pytest.approx([e.upper for e in expected.effects], rel=1e-5)


def test_a_binary_trait_in_families_agrees_with_estimating_equations():
    frame, fields = ordinary_data.sibships(random(), 0.8, families=300, binary=0.4)
    effect = named(tl.interaction_test(frame, **LOCI, **fields).effects)["add_add"]
    options = {"family": sm.families.Binomial(), "cov_struct": sm.cov_struct.Exchangeable()}
    outside = smf.gee("y ~ C(m0) * C(m1)", "family", frame.assign(y=1.0 * frame.y), **options).fit(
        cov_type="naive"
    )
    term = "C(m0)[T.1]:C(m1)[T.1]"
    assert (effect.estimate, effect.standard_error) == pytest.approx(
        (outside.params[term], outside.bse[term]), rel=0.04
    )


def test_copies_of_a_binary_sample_are_no_further_evidence():
    once, fields = ordinary_data.ancestry(random(), 0.4, size=1200, gradient=0, binary=0.4)
    copies = once.assign(id=range(1200)).loc[np.repeat(range(1200), 4)]
    found, expected = (
        tl.interaction_test(each, **LOCI, trait=fields["trait"], replicates=0) for each in (copies, once)
    )
    assert np.log(found.tests[0].p_value) == pytest.approx(np.log(expected.tests[0].p_value), rel=0.1)
    assert found.carriers[3].odds_ratio.upper == pytest.approx(
        expected.carriers[3].odds_ratio.upper, rel=0.02
    )


@pytest.fixture(scope="module")
def herd():
    frame, fields = ordinary_data.herd(random(), 0.0, size=240, dams=24)
    return frame, tl.read(frame), fields


def test_without_clans_kinship_is_the_usual_mixed_model(herd, monkeypatch):
    monkeypatch.setattr(kinship, "_of_clans", lambda *_: [])
    monkeypatch.setattr(kinship, "MOST_AXES", 0)
    frame, dataset, fields = herd
    result = tl.interaction_test(dataset, **LOCI, **fields)
    counts = frame.filter(regex="^m").to_numpy()[:, 2:]
    counts = counts[:, np.abs(counts.mean(axis=0) - 1) <= 0.9]
    scores, shared = (counts - counts.mean(axis=0)) / counts.std(axis=0), result.relatives.shared_variance
    assert result.relatives.kinship_markers == counts.shape[1]

    def fit(share):
        covariance = share * scores @ scores.T / counts.shape[1] + (1 - share) * np.eye(len(frame))
        found = smf.gls("y ~ C(m0) * C(m1)", frame, sigma=covariance).fit()
        terms = np.linalg.slogdet(covariance)[1], np.linalg.slogdet(found.normalized_cov_params)[1]
        return terms[0] - terms[1] + found.df_resid * np.log(found.ssr), found.params["C(m0)[T.1]:C(m1)[T.1]"]

    assert fit(shared)[0] < min(fit(shared - 0.01)[0], fit(shared + 0.01)[0])
    assert named(result.effects)["add_add"].estimate == pytest.approx(fit(shared)[1], abs=1e-4)
    assert tl.interaction_test(dataset, **LOCI, **fields, kinship=False).relatives is None


def test_a_large_sample_is_parted_into_ancestry_and_clans(monkeypatch):
    family = np.arange(600) // 3
    markers = ordinary_data.offspring(random(), family, family, 3000)
    scores = ((markers.T - markers.mean(axis=1)) / markers.std(axis=1)).T.astype(np.float32)
    monkeypatch.setattr(kinship, "LARGEST_BLOCK", 100)
    _, [clans], _ = kinship.kinship_in(scores, None).by_markers
    assert np.array_equal(np.sort(clans.members, axis=0), np.arange(600).reshape(200, 3))


def test_markers_that_show_no_kinship_change_nothing():
    frame, fields = ordinary_data.study(
        ordinary_data.unlinked(random(), 200, 500), random(2).normal(size=200), 0
    )
    assert tl.interaction_test(frame, **LOCI, **fields).relatives is None
