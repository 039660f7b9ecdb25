"""Scans of crosses, and of other samples that the trait chose for typing."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd
import pytest

import twolocus as tl
from tests.crosses import BINARY, QUANTITATIVE, simulated
from tests.engine.crosses.definitions import ADDITIVE, SATURATED, best_height, chances_of
from tests.inputs.reading import refusal, upload
from twolocus.engine import limits, stages
from twolocus.engine.scan.mapping import search
from twolocus.engine.scan.mapping import stages as mapping
from twolocus.engine.scan.mapping.null import Shuffle, genotyping_patterns

LODS = ("lod_full", "lod_additive", "lod_interaction", "lod_full_vs_one", "lod_additive_vs_one")


def study(seed=1, kind="f2", size=300, errors="normal", **layout):
    """Loci on 1 and 2 interact, and one on 3 acts apart from them."""
    rng = np.random.default_rng(seed)
    cross = simulated(rng, kind, size, **{"chromosomes": 4, "markers": 4} | layout)
    a, b, c = ((cross[name] - cross[name].mean()) / cross[name].std() for name in ("1_1", "2_2", "3_1"))
    return cross.with_traits(y=0.55 * a * b + 0.45 * c + getattr(rng, errors)(size=size)), rng


def scan(cross, **fields):
    return tl.scan_pairs(cross.dataset(), **{"trait": QUANTITATIVE, "replicates": 0, "seed": 1} | fields)


def test_the_summary_says_which_loci_interact_and_which_act_alone():
    cross, rng = study()
    result = scan(cross.at_random(rng, 0.1), replicates=99)
    places = [f"{name[0]} ({cross.markers.loc[name, 1]:.1f} cM)" for name in ("1_1", "2_2", "3_1")]
    assert result.summary.startswith(
        f"Loci on chromosomes {places[0]} and {places[1]} interact (p = 0.01), on every scale"
    )
    assert f"A locus on chromosome {places[2]} acts alone. No other interaction" in result.summary
    assert [(peak.name, peak.finding) for peak in result.peaks if peak.finding] == [("1:2", "interact")]
    assert len(result.peaks) == 10
    assert all(
        result.artifact(name) for name in ("report.html", "lod-curve.png", "heat-map.svg", "peaks.csv")
    )
    assert tl.interaction_test(cross.dataset(), **result.peaks[0].follow_up).scale_check.verdict == "survives"


def test_two_loci_add_but_one_between_two_markers_is_not_two():
    cross, rng = study(2, "backcross", spacing=25, size=500)
    cross = cross.with_traits(y=2 * cross["1_1"] + 0.8 * cross["4_0"] + rng.normal(size=500))
    result = scan(cross.without("1_1"), replicates=99)
    peaks = {peak.name: peak for peak in result.peaks}
    assert peaks["1:1"].p_value_additive_vs_one < 0.05
    assert [(peak.name, peak.finding) for peak in result.peaks if peak.finding] == [("1:4", "add")]
    assert "each act, and the data fit their effects adding up. No interaction" in result.summary


@pytest.mark.parametrize("binary", [False, True])
def test_a_pair_s_lod_is_that_of_the_summed_likelihood(binary):
    cross, rng = study()
    cross = cross.with_traits(
        y=1 * (cross.traits.y > 0.5) if binary else cross.traits.y, age=rng.normal(size=300)
    )
    cross = cross.at_random(rng, 0.4)
    best = scan(cross, trait=BINARY if binary else QUANTITATIVE, covariates=["age"]).pairs[0]
    given = chances_of(cross.dataset(), best.a, best.b), cross.traits.y.to_numpy()
    reduced, full = (
        best_height(*given, design, cross.traits.age.to_numpy(), binary=binary)[0]
        for design in (ADDITIVE, SATURATED)
    )
    assert (best.sample_size, best.lod) == (300, pytest.approx((full - reduced) / np.log(10), abs=1e-4))


@pytest.mark.parametrize("test", ["interaction", "additive_by_additive", "overall"])
def test_with_complete_calls_the_pairs_are_those_of_the_plain_scan(test):
    cross = study()[0]
    ours = scan(cross, test=test, top=5).pairs
    plain = {
        (pair.a, pair.b): pair
        for pair in tl.scan_pairs(cross.table(), trait=QUANTITATIVE, test=test, replicates=0, top=200).pairs
    }
    for pair in ours:
        assert (pair.df, pair.statistic) == pytest.approx(
            (plain[pair.a, pair.b].df, plain[pair.a, pair.b].statistic)
        )


@pytest.mark.parametrize("seed", range(6))
def test_screening_changes_no_peak_and_no_top_pair(monkeypatch, seed):
    cross, rng = study(
        seed, ["f2", "backcross", "riself"][seed % 3], 120, ["normal", "exponential"][seed % 2], x=True
    )
    cross = (cross.tails_typed(0.25, cross.calls.columns[3:9]) if seed < 3 else cross).at_random(rng, 0.3)
    fields = {
        "step": 6,
        "top": 10,
        "trait": {"column": "y", "affected_above": 0.8} if seed > 3 else QUANTITATIVE,
    }
    screened = scan(cross, **fields)
    monkeypatch.setattr(search, "HELD", dict.fromkeys((False, True), (1e9, 0.0)))
    every = {peak.name: peak for peak in scan(cross, **fields).peaks}
    for peak in screened.peaks:
        assert [getattr(peak, name) for name in LODS] == pytest.approx(
            [getattr(every[peak.name], name) for name in LODS], abs=1e-6
        )


def test_neither_chunks_nor_portions_change_a_result(monkeypatch):
    cross, rng = study(size=150, x=True)
    cross = cross.at_random(rng, 0.2)
    whole = scan(cross, replicates=99).to_dict()
    monkeypatch.setattr(stages, "CHUNK_SECONDS", 1e-9)
    monkeypatch.setattr(mapping, "PORTION_PAIRS", 60)
    parted = scan(cross, replicates=99).to_dict()
    assert parted["lod_thresholds"] == [pytest.approx(each) for each in whole["lod_thresholds"]]
    assert [each["p_value"] for each in parted["peaks"] + parted["pairs"]] == [
        each["p_value"] for each in whole["peaks"] + whole["pairs"]
    ]
    assert {each["chromosomes"] for each in whole["lod_thresholds"]} == {"autosomes", "x"}


def test_no_pair_rests_on_a_handful_of_animals():
    cross, rng = study(spacing=1, size=150)
    outlier = np.flatnonzero(cross["4_1"] != cross["4_2"])[0]
    cross = cross.with_traits(y=rng.normal(size=150) + 12 * (np.arange(150) == outlier))
    result = scan(cross.hiding(np.arange(150) > 5, ["1_0"]), top=200)
    assert ("4_1", "4_2") not in {(pair.a, pair.b) for pair in result.pairs}
    assert {pair.sample_size for pair in result.pairs} == {150}


def test_a_grid_adds_positions_that_a_follow_up_takes():
    cross = study()[0].without("1_1")
    result = scan(cross, step=2)
    best = result.pairs[0]
    assert best.a.startswith("1@")
    assert tl.interaction_test(cross.dataset(), **best.follow_up).tests[0].lod == pytest.approx(
        best.lod, abs=2e-3
    )
    assert "needs the map" in refusal(tl.scan_pairs, cross.table(), trait=QUANTITATIVE, step=2)
    assert "limit" in refusal(scan, cross, step=0.001)


def test_chosen_markers_are_scanned_with_the_help_of_the_others():
    cross, rng = study()
    cross = cross.at_random(rng, 0.3)
    some, every = scan(cross, markers=["2_2", "3_0"], against=["1_1"]), scan(cross)
    assert [(pair.a, pair.b) for pair in some.pairs] == [("1_1", "2_2"), ("1_1", "3_0")]
    assert some.pairs[0].lod == pytest.approx(every.pairs[0].lod)


def test_failed_markers_and_those_of_a_very_dense_map_are_listed(monkeypatch):
    cross = study(markers=6)[0]
    cross.calls["4_2"] = "A"
    assert [(each.name, each.reason) for each in scan(cross).skipped_markers] == [("4_2", "monomorphic")]
    monkeypatch.setattr(limits, "CHROMOSOME_MARKERS", 3)
    assert scan(cross).marker_count == 12


def test_the_rows_of_one_line_count_as_one():
    cross, rng = study(kind="riself", size=100)
    header, *rows = cross.with_traits(id=np.arange(100)).at_random(rng, 0.1).csv().splitlines(keepends=True)
    once, often = (
        tl.scan_pairs(
            upload({"c.csv": "".join([header, *rows[:2], *rows[2:] * times])}),
            trait=QUANTITATIVE,
            replicates=0,
        )
        for times in (1, 3)
    )
    assert (often.sample_size, often.peaks[0].lod_full) == (300, pytest.approx(once.peaks[0].lod_full))


@pytest.mark.parametrize("design", [None, "f2"])
def test_a_plain_table_whose_tails_alone_are_typed_keeps_every_sample(design):
    rng = np.random.default_rng(3)
    cross = simulated(rng, size=800, chromosomes=4, markers=1)
    table = (
        cross.with_traits(y=cross.traits.y + 0.8 * (cross["1_0"] + cross["2_0"])).tails_typed(0.15).table()
    )
    result = tl.scan_pairs(table, trait=QUANTITATIVE, design=design, replicates=99, seed=1)
    assert (result.sample_size, result.peaks, result.pairs[0].significant) == (800, None, False)
    test = tl.interaction_test(table, **result.pairs[0].follow_up).tests[0]
    assert result.pairs[0].statistic == pytest.approx(test.statistic, rel=0.01)
    typed = tl.scan_pairs(table[table["1_0"] != "-"], trait=QUANTITATIVE, replicates=0).pairs[0]
    assert (typed.a, typed.b, typed.p_value < 1e-3) == ("1_0", "2_0", True)


def test_samples_that_were_genotyped_alike_are_found():
    rng, kinds = np.random.default_rng(0), np.arange(200) % 3
    panels = np.array([np.ones(60), np.arange(60) < 20, np.arange(60) >= 40], bool)
    lost = rng.random((60, 200)) < 0.08
    assert pd.crosstab(genotyping_patterns(panels[kinds].T & ~lost), kinds).astype(bool).to_numpy().sum() == 3
    assert not genotyping_patterns(rng.random((60, 200)) < 0.6).any()


def test_arrangements_come_as_often_as_their_tilts_make_them():
    values, tilts = np.array([0.0, 1, 2, 3, 10, 11]), np.array([[0.9, -0.3, 0.2, 0.0, 0.5, 0.0]])
    drawn = Shuffle(np.array([0, 0, 0, 0, 1, 1]), values[None], tilts).draw(values, 1, "", range(6000))
    orders = np.array(list(permutations(values[:4])))
    chances = np.exp(orders @ tilts[0, :4])
    shares = (drawn[:, None, :4] == orders).all(axis=2).mean(axis=0)
    assert shares == pytest.approx(chances / chances.sum(), abs=0.015)
    assert np.mean(drawn[:, 4] == 11) == pytest.approx(1 / (1 + np.exp(-0.5)), abs=0.02)


def test_rows_that_repeat_a_line_are_refused_even_with_no_column_for_it():
    cross = study(kind="riself", size=60)[0].taking(np.repeat(np.arange(60), 3))
    assert "same calls at every marker" in refusal(scan, cross)
    assert scan(study(kind="backcross", size=2000, chromosomes=3, markers=3)[0]).peaks


def test_the_summary_says_what_was_not_scanned():
    cross = study(x=True)[0]
    assert "scanned only in pairs with X." in scan(cross, against=["X_1"], replicates=99).summary
    sexless = replace(cross, traits=cross.traits[["y"]])
    assert "as they are not autosomal: 'X_0'" in scan(sexless).summary


def test_a_scan_needs_typed_samples_of_both_outcomes():
    cross = study()[0]
    cross = cross.with_traits(y=1 * (cross.traits.y > 0.5)).hiding(cross.traits.y.to_numpy() <= 0.5)
    assert "Only samples with one value" in refusal(scan, cross, trait=BINARY)
