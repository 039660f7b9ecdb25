"""Interaction tests in which some samples lack calls, and tests of X."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from statsmodels.stats.anova import anova_lm

import twolocus as tl
from tests.crosses import BINARY, QUANTITATIVE, simulated
from tests.engine.crosses.definitions import ADDITIVE, SATURATED, A, B, best_height, chances_of
from tests.inputs.reading import refusal
from verification.verify_crosses import Study

LOCI = {"a": "1_1", "b": "2_1", "seed": 1}


def study(seed=2, size=300, interaction=0.3, **layout):
    rng = np.random.default_rng(seed)
    cross, age = simulated(rng, size=size, chromosomes=2, markers=3, **layout), rng.normal(size=size)
    a, b = cross["1_1"] - 1, cross["2_1"] - 1
    return cross.with_traits(y=cross.traits.y + 0.5 * (a + b) + interaction * a * b + 0.3 * age, age=age), rng


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("covariates", [[], ["age"]])
def test_the_lod_is_that_of_the_summed_likelihood(binary, covariates):
    cross, rng = study()
    cross = (
        cross.with_traits(y=1 * (cross.traits.y > 0)).at_random(rng, 0.5)
        if binary
        else cross.tails_typed(0.2)
    )
    result = tl.interaction_test(
        cross.dataset(), **LOCI, trait=BINARY if binary else QUANTITATIVE, covariates=covariates
    )
    given = chances_of(cross.dataset(), "1_1", "2_1"), cross.traits.y.to_numpy()
    age = cross.traits.age.to_numpy() if covariates else None
    (reduced, _), (full, means) = (
        best_height(*given, design, age, binary=binary) for design in (ADDITIVE, SATURATED)
    )
    assert result.tests[0].lod == pytest.approx((full - reduced) / np.log(10), abs=1e-4)
    assert (result.sample_size, result.excluded_count, sum(cell.total for cell in result.cells)) == (
        300,
        0,
        pytest.approx(300, abs=3),
    )
    if binary or not covariates:
        reference = next(cell for cell, each in enumerate(result.cells) if each.contrast.estimate == 0)
        # The likelihood is all but flat in the log odds of a cell with no unaffected animal.
        told, contrasts = means < 4, np.array([cell.contrast.estimate for cell in result.cells], float)
        assert told.sum() >= 8
        assert contrasts[told] == pytest.approx((means - means[reference])[told], abs=1e-3 if binary else 0.1)


def test_with_no_map_the_frequencies_are_fitted_too():
    cross = study()[0].tails_typed(0.2).hiding(np.arange(300) % 7 == 0, ["2_1"])
    result = tl.interaction_test(cross.table(), **LOCI, trait=QUANTITATIVE, design="f2")
    possible = [
        (cross.calls[name].to_numpy()[:, None] == "-") | (cross[name][:, None] == copies)
        for name, copies in (("1_1", A), ("2_1", B))
    ]
    reduced, full = (
        best_height(possible[0] & possible[1], cross.traits.y.to_numpy(), design, free=True)[0]
        for design in (ADDITIVE, SATURATED)
    )
    assert result.tests[0].lod == pytest.approx((full - reduced) / np.log(10), abs=5e-3)


def test_outside_a_cross_the_untyped_stay_only_if_the_trait_chose_them():
    cross, rng = study()
    for hidden, stay in ((cross.tails_typed(0.2), True), (cross.at_random(rng, 0.2), False)):
        result = tl.interaction_test(hidden.table(), **LOCI, trait=QUANTITATIVE)
        assert (result.sample_size == 300) == stay == ("unknown genotypes" in result.summary)


def test_samples_that_are_only_in_the_file_of_traits_stay_too(tmp_path):
    cross = study()[0].tails_typed(0.2)
    cross.traits.rename_axis("id").to_csv(tmp_path / "traits.csv")
    cross.calls[cross.calls["1_1"] != "-"].rename_axis("id").to_csv(tmp_path / "calls.csv")
    apart, together = (
        tl.interaction_test(data, **LOCI, trait=QUANTITATIVE)
        for data in (tl.read(*tmp_path.iterdir()), cross.table())
    )
    assert (apart.sample_size, apart.tests[0].p_value) == (
        300,
        pytest.approx(together.tests[0].p_value, rel=1e-3),
    )


@pytest.mark.parametrize(
    "trait", [QUANTITATIVE, {"column": "y", "affected_above": 0}, QUANTITATIVE | {"floor": -0.5}]
)
def test_one_missing_call_changes_next_to_nothing(trait):
    cross = study(spacing=30)[0]
    whole, gappy = (
        tl.interaction_test(each.dataset(), **LOCI, trait=trait, covariates=["age"], replicates=0)
        for each in (cross, cross.hiding(np.arange(300) == 0, ["1_1"]))
    )
    assert whole.genotyping is None
    assert gappy.tests[0].statistic == pytest.approx(whole.tests[0].statistic, rel=0.1)
    assert np.log(gappy.tests[0].p_value) == pytest.approx(np.log(whole.tests[0].p_value), abs=0.4)
    for ours, theirs in zip(gappy.effects, whole.effects, strict=True):
        assert (ours.estimate, ours.standard_error) == pytest.approx(
            (theirs.estimate, theirs.standard_error), abs=0.03
        )


def test_tails_that_alone_are_typed_neither_interact_nor_double_the_effects():
    cross = study(size=3000, interaction=0)[0].tails_typed(0.15)
    result = tl.interaction_test(cross.dataset(), **LOCI, trait=QUANTITATIVE)
    assert result.tests[0].p_value > 0.05
    assert (result.effects[1].estimate, result.heritability) == pytest.approx((0.5, 0.25 / 1.34), abs=0.05)


def test_a_skewed_trait_is_not_taken_for_interaction_in_a_gap_of_the_map():
    cross, rng = study(spacing=45)
    a, b = (f"{name[0]}@{cross.markers.loc[name, 1]}" for name in ("1_1", "2_1"))
    dataset = cross.with_traits(y=rng.exponential(size=300)).without("1_1", "2_1").dataset()
    test = tl.interaction_test(dataset, a=a, b=b, trait=QUANTITATIVE).tests[0]
    assert test.p_value_asymptotic < 1e-3 < 0.05 < test.p_value


def test_repeated_rows_of_untyped_lines_do_not_count_as_further_lines():
    cross, rng = study(size=80, interaction=0.9)
    table = cross.at_random(rng, 0.2).table().assign(line=np.arange(80))
    once, often = (
        tl.interaction_test(
            rows.assign(y=rows.y + 0.05 * rng.normal(size=len(rows))),
            **LOCI,
            trait=QUANTITATIVE,
            design="f2",
            related_by="line",
        )
        for rows in (table, pd.concat([table] * 5, ignore_index=True))
    )
    assert often.tests[0].p_value_asymptotic < once.tests[0].p_value / 100
    assert often.tests[0].p_value > once.tests[0].p_value / 3
    assert often.effects[1].standard_error > 0.8 * once.effects[1].standard_error


def test_a_locus_that_no_call_tells_of_is_refused():
    cross = study()[0].hiding(np.arange(300) > 0, ["1_0", "1_1", "1_2"])
    assert "Hardly any sample is called at 1_1" in refusal(
        tl.interaction_test, cross.dataset(), **LOCI, trait=QUANTITATIVE
    )


def people(size=600):
    rng = np.random.default_rng(4)
    male, b = rng.random(size) < 0.5, rng.binomial(2, 0.4, size)
    x = np.where(male, 2 * rng.binomial(1, 0.4, size), rng.binomial(2, 0.4, size))
    y = 2 * male + 1.5 * male * b + 0.3 * x + rng.normal(size=size)
    return pd.DataFrame(
        {"group": np.where(male, "M", "F"), "DXS1": x, "b": b, "c": rng.binomial(2, 0.4, size), "y": y}
    )


def test_x_is_tested_beyond_each_sex_s_own_effects_of_both_loci():
    frame = people()
    test = tl.interaction_test(frame, a="DXS1", b="b", trait=QUANTITATIVE, sex="group").tests[0]
    separate = "y ~ group * (C(DXS1) + C(b))"
    theirs = anova_lm(smf.ols(separate, frame).fit(), smf.ols(separate + " + C(DXS1):C(b)", frame).fit())
    assert (test.df, test.statistic) == pytest.approx((theirs.df_diff[1], theirs.F[1]))
    assert test.p_value > 0.05
    assert (
        tl.interaction_test(frame.rename(columns={"DXS1": "m"}), a="m", b="b", trait=QUANTITATIVE)
        .tests[0]
        .p_value
        < 1e-4
    )


def test_autosomal_is_refused_for_both_sexes_but_not_for_one_or_in_a_par():
    frame, fields = (
        people(),
        {"b": "b", "trait": QUANTITATIVE, "sex": "group", "a": {"column": "DXS1", "autosomal": True}},
    )
    assert "both sexes are in use" in refusal(tl.interaction_test, frame, **fields)
    assert (
        tl.interaction_test(frame, **fields, where=[{"column": "group", "one_of": ["F"]}]).genotyping is None
    )
    assert tl.interaction_test(frame.assign(DXS1=frame.c), **fields).genotyping is None
    assert "not autosomal" in refusal(tl.interaction_test, frame, a="DXS1", b="b", trait=QUANTITATIVE)


def test_a_population_s_x_is_scanned_and_clustered_within_sex():
    frame = people()
    scan = tl.scan_pairs(frame, trait=QUANTITATIVE, sex="group", seed=1)
    assert {pair.within for pair in scan.pairs if pair.a == "DXS1"} == {"group=M", "group=F"}
    assert not any(pair.significant for pair in scan.pairs)
    sexes_alone = frame.assign(y=3 * (frame.group == "M") + np.random.default_rng(0).normal(size=600))
    assert (
        tl.cluster_genotypes(
            sexes_alone, a="DXS1", trait="y", sex="group", replicates=199, seed=1
        ).cluster_count
        == 1
    )


def test_a_few_animals_of_the_other_sex_are_left_out_of_a_test_of_x():
    cross, rng = study(x=True)
    rows = np.r_[np.flatnonzero(cross.traits.sex == "f")[:4], np.flatnonzero(cross.traits.sex == "m")]
    cross = cross.at_random(rng, 0.1)
    few, none = (
        tl.interaction_test(cross.taking(each).dataset(), a="1_1", b="X_1", trait=QUANTITATIVE, seed=1)
        for each in (rows, rows[4:])
    )
    assert [(each.reason, each.count) for each in few.exclusions] == [("small_group", 4)]
    assert [each.p_value for each in few.tests] == pytest.approx([each.p_value for each in none.tests])


def test_tails_that_were_chosen_after_allowing_for_a_covariate_give_no_false_interaction():
    p_values = []
    for seed in range(12):
        cross, rng = study(seed, interaction=0)
        weight = rng.normal(size=300)
        cross = cross.tails_typed(0.15).with_traits(y=cross.traits.y + 5 * weight, weight=weight)
        result = tl.interaction_test(cross.dataset(), **LOCI, trait=QUANTITATIVE, covariates=["weight"])
        p_values.append(result.tests[0].p_value)
    assert np.count_nonzero(np.array(p_values) < 0.05) <= 2


def test_one_missing_call_hardly_changes_a_test_of_replicated_lines():
    cross, rng = study(size=60, interaction=0.4, kind="riself")
    lines, noise = np.repeat(np.arange(60), 4), 0.5 * rng.normal(size=240)
    whole, gappy = (
        each.taking(lines).with_traits(y=cross.traits.y.to_numpy()[lines] + noise, line=lines).dataset()
        for each in (cross, cross.hiding(np.arange(60) < 1, ["1_1"]))
    )
    errors = [
        tl.interaction_test(each, **LOCI, trait=QUANTITATIVE, related_by="line").effects[1].standard_error
        for each in (whole, gappy)
    ]
    assert errors[1] == pytest.approx(errors[0], rel=0.15)
    assert "repeat with the same genotypes" in refusal(
        tl.interaction_test, whole, a="1@3", b="2@3", trait=QUANTITATIVE
    )


def test_markers_that_do_not_segregate_change_nothing():
    cross, rng = study()
    cross = cross.at_random(rng, 0.2)
    names = [f"flat{each}" for each in range(8)]
    places = pd.DataFrame([("1", 1.5 * each + 4) for each in range(8)], names)
    padded = replace(
        cross,
        markers=pd.concat([cross.markers, places]),
        calls=cross.calls.assign(**dict.fromkeys(names, "A")),
    )
    plain, among = (
        tl.interaction_test(each.dataset(), **LOCI, trait=QUANTITATIVE) for each in (cross, padded)
    )
    assert [each.lod for each in among.tests] == pytest.approx([each.lod for each in plain.tests])


@pytest.mark.parametrize("seed", [8, 11, 12])
def test_typed_tails_of_a_skewed_trait_make_no_interaction_without_a_map(seed):
    skewed = Study("", tail=0.15, errors="exponential", mapped=False, missing=0)
    cross, fields = skewed.draw(np.random.default_rng([5, seed]), 5, 0.0)
    test = tl.interaction_test(skewed.data(cross), **fields).tests[0]
    assert test.p_value_asymptotic < 0.001
    assert test.p_value > 0.05
    [best] = tl.scan_pairs(skewed.data(cross), trait=QUANTITATIVE, replicates=99, top=1, seed=1).pairs
    assert (best.a, best.b, best.significant) == ("1_1", "2_1", False)
    assert best.p_value == pytest.approx(test.p_value, rel=0.01)
