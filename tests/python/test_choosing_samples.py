"""`where`, and the summary's word on samples that could not be used."""

import numpy as np
import pandas as pd
import pytest

import twolocus as tl

SIZE = 400
_rng = np.random.default_rng(8)
FRAME = pd.DataFrame(
    {name: _rng.choice(["AA", "AG", "GA", "GG"], SIZE) for name in ("a", "b", "c")}
    | {
        "y": _rng.normal(size=SIZE),
        "age": _rng.integers(10, 80, SIZE),
        "site": _rng.choice(["Site 1", "site1", "far"], SIZE),
    }
)
WHERE = [{"column": "site", "one_of": ["SITE 1"]}, {"column": "age", "above": 17, "below": 70}]
CHOSEN = FRAME[(FRAME.site != "far") & (FRAME.age > 17) & (FRAME.age < 70)]
LOCI, LEVEL = {"a": "a", "b": "b"}, {"column": "y", "type": "quantitative"}
MODEL = {"form": "pattern", "name": "checkerboard", "levels": {"low": 0, "high": 1}, "residual_sd": 1}
ANALYSES = {
    "interaction_test": (LOCI | {"trait": LEVEL, "replicates": 0}, "tests"),
    "cluster_genotypes": (LOCI | {"trait": "y", "replicates": 99}, "steps"),
    "fit_penetrance": (
        LOCI | {"trait": {"column": "y", "affected_above": 0}, "design": "f2", "replicates": 0},
        "models",
    ),
    "scan_pairs": ({"trait": LEVEL, "markers": ["a", "b", "c"], "replicates": 99}, "thresholds"),
    "simulate": (LOCI | {"model": MODEL}, "cells"),
}


def analysed(frame, **fields):
    return tl.interaction_test(frame, **ANALYSES["interaction_test"][0] | fields)


@pytest.mark.parametrize("name", ANALYSES)
def test_conditions_give_the_result_of_the_chosen_rows_alone(name):
    fields, part = ANALYSES[name]
    result, expected = (
        getattr(tl, name)(FRAME, where=WHERE, seed=1, **fields),
        getattr(tl, name)(CHOSEN, seed=1, **fields),
    )
    assert (getattr(result, part), result.summary) == (getattr(expected, part), expected.summary)
    assert (result.sample_size, result.excluded_count) == (len(CHOSEN), SIZE - len(CHOSEN))
    assert {each.reason for each in result.exclusions} == {"not_selected"}


def test_a_scan_s_follow_up_keeps_the_conditions():
    best = tl.scan_pairs(FRAME, where=WHERE, **ANALYSES["scan_pairs"][0]).pairs[0]
    assert tl.interaction_test(FRAME, **best.follow_up, replicates=0).tests[0].statistic == pytest.approx(
        best.statistic
    )


def test_faults_in_rows_that_are_left_out_do_not_matter():
    spoilt = FRAME.assign(a=FRAME.a.mask(FRAME.site == "far", "redo"))
    assert analysed(spoilt, where=WHERE).tests == analysed(CHOSEN).tests


def test_a_genotype_is_chosen_in_either_order_of_its_alleles():
    assert (
        analysed(FRAME, where=[{"column": "c", "one_of": ["G/A"]}]).sample_size
        == FRAME.c.isin(["AG", "GA"]).sum()
    )


def test_a_sample_with_no_value_to_choose_by_is_a_loss():
    result = analysed(
        FRAME.assign(age=FRAME.age.mask(FRAME.index < 100)), where=[{"column": "age", "above": 0}]
    )
    assert result.summary.startswith(
        "Of 400 samples, 100 (25%) could not be used: 100 with no age to select them by. "
    )


@pytest.mark.parametrize(("lost", "said"), [(80, False), (81, True)])
def test_the_summary_opens_with_losses_of_over_a_fifth(lost, said):
    summary = analysed(FRAME.assign(b=FRAME.b.mask(FRAME.index < lost))).summary
    assert (
        summary.startswith(f"Of 400 samples, {lost} (20%) could not be used: {lost} with no call at b. ")
        == said
    )


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        ({"column": "site", "one_of": ["near"]}, "/where/0/one_of: No sample has 'near'"),
        ({"column": "site", "one_of": ["far", "Sit 1"]}, "Did you mean 'Site 1'"),
        ({"column": "cite", "one_of": ["far"]}, "/where/0/column: .*Did you mean 'site'"),
        ({"column": "site", "above": 1}, "is not a number"),
        ({"column": "age", "above": 99}, "No sample meets"),
        ({"column": "age"}, "either one_of"),
    ],
)
def test_a_condition_that_cannot_be_meant_is_refused(condition, words):
    with pytest.raises(tl.InputError, match=words):
        analysed(FRAME, where=[condition])


def test_conditions_need_a_dataset():
    with pytest.raises(tl.InputError, match="samples of a dataset"):
        tl.cluster_genotypes(samples=[{"a": "A", "value": 1}], where=WHERE)
    with pytest.raises(tl.InputError, match="samples of a dataset"):
        tl.simulate(model=MODEL, design="f2", sample_size=10, where=WHERE)
