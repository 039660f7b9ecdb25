"""What could pass for an interaction: each guard against the plain model that it amounts to."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import twolocus as tl
from tests import ordinary_data
from tests.engine.interaction.examples import (
    A,
    B,
    analyse,
    binary_table,
    codes,
    cohort,
    even_errors,
    named,
    summaries,
)
from tests.inputs.reading import upload
from twolocus.engine.interaction.tagging import haplotype_doses

MEASURED = {"column": "y", "type": "quantitative"}


def f_test(reduced, full, data):
    return smf.ols(full, data).fit().compare_f_test(smf.ols(reduced, data).fit())[1]


def test_a_covariate_that_goes_with_one_locus_may_change_the_effect_of_the_other():
    random, size = np.random.default_rng(1), 3000
    group = np.arange(size) % 2
    a, b = np.arange(size) // 2 % 3, random.binomial(2, 0.25 + 0.4 * group)
    order = np.lexsort((group, b, a))
    data = cohort(a[order], b[order], (0.6 * group * a)[order] + even_errors(size), group[order, None])
    result = analyse(data)
    assert result.tests[0].p_value_asymptotic == pytest.approx(
        f_test("y ~ C(a) + C(b) + x0", "y ~ C(a) * C(b) + x0", data)
    )
    assert result.tests[0].p_value_asymptotic < 0.001
    assert result.tests[0].p_value == pytest.approx(
        f_test("y ~ C(a) * x0 + C(b)", "y ~ C(a) * (C(b) + x0)", data)
    )
    assert "covariate_by_locus" in codes(result)
    assert [each.name for each in result.covariates] == ["x0"]


def test_haplotype_doses_are_those_of_the_haplotypes_that_made_the_table():
    shares = np.array([0.4, 0.1, 0.2, 0.3])
    counts, doses = np.zeros(9), np.zeros(9)
    for one, other in np.ndindex(4, 4):
        cell = 3 * (one // 2 + other // 2) + one % 2 + other % 2
        counts[cell] += shares[one] * shares[other]
        doses[cell] += shares[one] * shares[other] * ((one == 3) + (other == 3))
    assert haplotype_doses(1000 * counts, False) == pytest.approx(doses / counts, abs=1e-6)


def tagging_study(places):
    cells = np.repeat(np.arange(9), 200 * (1 + (A == 1)) * (1 + (B == 1)))
    data = cohort(A[cells], B[cells], 0.7 * (A * B / 2)[cells] + even_errors(len(cells)))
    rows = [
        f"{name}\t{place}\t" + "\t".join(np.array(["AA", "AG", "GG"])[data[name]])
        for name, place in places.items()
    ]
    header = "\t".join(["snp", "chr", "pos", *(f"s{index}" for index in data.index)])
    traits = pd.DataFrame({"id": [f"s{index}" for index in data.index], "y": data.y}).to_csv(index=False)
    return data, upload({"g.tsv": "\n".join([header, *rows]), "p.csv": traits})


@pytest.mark.parametrize(
    ("place", "guarded"), [("1\t5900000", True), ("1\t7000000", False), ("2\t5000000", False)]
)
def test_near_markers_are_judged_beyond_one_untyped_variant(place, guarded):
    data, dataset = tagging_study({"a": "1\t5000000", "b": place})
    result = tl.interaction_test(dataset, a="a", b="b", trait=MEASURED)
    assert (result.a.chromosome, result.a.position, result.tests[0].df) == ("1", 5_000_000, 4)
    expected = f_test("y ~ C(a) + C(b)" + " + a:b" * guarded, "y ~ C(a) * C(b)", data)
    assert result.tests[0].p_value == pytest.approx(expected)
    assert ("untyped_variant" in codes(result)) == guarded == (expected > 0.05)
    scan = tl.scan_pairs(dataset, trait=MEASURED, replicates=0).pairs[0]
    assert (scan.p_value, scan.p_value_asymptotic) == pytest.approx(
        (expected, result.tests[0].p_value_asymptotic), abs=0, rel=1e-6
    )
    assert scan.position_a == 5_000_000


@pytest.mark.parametrize(("design", "method"), [(None, "not_separable"), ("backcross", "asymptotic")])
def test_linked_markers_with_two_genotypes_have_nothing_left_to_test_except_in_a_cross(design, method):
    result = analyse(
        summaries([0, 0, 0, 1], 1, [200, 30, 30, 200], [0, 0, 1, 1], [0, 1, 0, 1]), design=design
    )
    assert result.tests[0].p_value_method == method
    assert ("one untyped variant" in result.summary) == (design is None)


def test_association_among_cases_alone_is_no_sign_of_linkage():
    controls = 40 * (1 + (A == 1)) * (1 + (B == 1))
    cases = np.rint(controls * 2.5 ** ((A - 1.0) * (B - 1)))
    result = analyse(binary_table(cases, cases + controls), design="case_control")
    assert "untyped_variant" not in codes(result)


def picked(effect, **picking):
    data = summaries(effect * (A - 1) * (B - 1) + 0.3 * A, 1, 100)
    return analyse(data, picked_from={"pair_count": 1000} | picking), analyse(data)


def test_a_pair_that_was_picked_from_noise_has_no_interaction_left():
    result, naive = picked(0.2, p_value_adjusted=0.6, p_value_unadjusted=0.0033, replicates=199)
    assert naive.scale_check.verdict != result.scale_check.verdict == "no_interaction"
    assert (result.tests[0].p_value_unadjusted, result.tests[0].p_value) == pytest.approx(
        (naive.tests[0].p_value, 0.6)
    )
    assert "1,000 pairs" in result.summary
    effect, before = (named(each.effects)["add_add"] for each in (result, naive))
    assert (effect.estimate, effect.upper) == pytest.approx((0, before.upper), abs=1e-9)
    assert effect.lower < 0
    assert named(result.effects)["add_a"].estimate == pytest.approx(0.3)
    assert named(result.tests)["main_a"] == named(naive.tests)["main_a"]


def test_the_stronger_a_picked_pair_the_less_it_shrinks_and_its_p_value_has_no_floor():
    results = [picked(effect, p_value_adjusted=0.005, replicates=199) for effect in (0.27, 0.33, 0.7)]
    kept = [result.effects[5].estimate / naive.effects[5].estimate for result, naive in results]
    assert 0.3 < kept[0] < kept[1] < 0.99 < kept[2] <= 1
    result, naive = results[2]
    assert result.tests[0].p_value == pytest.approx(1000 * naive.tests[0].p_value, abs=0, rel=1e-9)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("one_variant", {}),
        ("star_alleles", {}),
        ("hidden_ancestry", {"size": 1200}),
        ("exposed", {"size": 8000}),
    ],
)
def test_neither_test_of_interaction_is_fooled(kind, options):
    frame, fields = getattr(ordinary_data, kind)(np.random.default_rng(1), 0, **options)
    result = tl.interaction_test(frame, a="m0", **fields, **({} if "exposure" in fields else {"b": "m1"}))
    for test in filter(lambda test: test.df, result.tests[:2]):
        assert test.p_value_asymptotic < 1e-3 < 0.01 < test.p_value


def test_patients_who_differ_in_their_response_count_once_each():
    frame, fields = ordinary_data.crossover(np.random.default_rng(1), 0.3, patients=600)
    responses = (
        frame.groupby(["id", "m0", "treated"]).y.mean().unstack().diff(axis=1)[1].rename("y").reset_index()
    )
    found = tl.interaction_test(frame, a="m0", **fields).tests[0].p_value
    assert np.log(found) == pytest.approx(np.log(f_test("y ~ 1", "y ~ C(m0)", responses)), rel=0.15)


def test_association_that_population_structure_explains_is_no_sign_of_linkage():
    slight = summaries([0, 0, 0, 0.5], 1, [5250, 4750, 4750, 5250], [0, 0, 1, 1], [0, 1, 0, 1])
    random, stock = np.random.default_rng(1), np.arange(400) % 2
    frequencies = random.beta(3, 3, (600, 2))
    frequencies[:2] = 0.25, 0.75
    markers = 2 * (random.random((600, 400)) < frequencies[:, stock])
    frame, fields = ordinary_data.study(markers, random.normal(size=400), 2)
    for result in (analyse(slight), tl.interaction_test(frame, a="m0", b="m1", **fields)):
        assert result.association.p_value_asymptotic < 1e-4
        assert result.tests[0].p_value < 1e-4
