"""Scans of packed markers: filters, peaks and the fitted tail."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import twolocus as tl
from tests.engine.scan.examples import scan as scan_arrays
from tests.inputs.reading import refusal
from tests.plink import linked_markers, write_bed
from twolocus.engine import stages
from twolocus.engine.data import blocks
from twolocus.engine.data.dataset import Dataset
from twolocus.engine.data.request import UploadOptions
from twolocus.engine.data.table import Table
from twolocus.engine.scan import family_wise, filters, panel
from twolocus.engine.scan.family_wise import FamilyWise

SIZE, COUNT = 900, 120
RNG = np.random.default_rng(4)
MARKERS = linked_markers(RNG, COUNT, SIZE, (0.02, 0.5))
for lead in (10, 50, 70, 100):
    MARKERS[lead] = RNG.binomial(2, 0.45, SIZE)
    MARKERS[lead + 1 : lead + 4] = np.where(RNG.random((3, SIZE)) < 0.97, MARKERS[lead], 1)
LEVEL = 1.6 * ((MARKERS[10] == 1) ^ (MARKERS[70] == 1)) + 0.8 * ((MARKERS[50] == 1) ^ (MARKERS[100] == 1))
STATUS = RNG.normal(size=SIZE) + LEVEL > 1.2
MARKERS[
    RNG.random(MARKERS.shape) < RNG.choice([0, 0, 0, 0.02, 0.2], (COUNT, 1), p=[0.3, 0.3, 0.1, 0.2, 0.1])
] = -1
MARKERS[30], MARKERS[31] = 2 * (RNG.random(SIZE) < 0.4), 0
SEXES = np.arange(SIZE) % 2
MARKERS[110:] = np.where((SEXES == 0) & (MARKERS[110:] == 1), 2, MARKERS[110:])
CHROMOSOMES = ["1"] * 40 + ["2"] * 40 + ["3"] * 35 + ["X"] * 5


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("array")
    write_bed(folder / "study", MARKERS, 1 + STATUS, CHROMOSOMES, spacing=10_000)
    rows = pd.DataFrame({"IID": [f"s{i}" for i in range(SIZE)], "gender": SEXES, "age": np.arange(SIZE) % 50})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "MOST_IN_BLOCK", 17)
        return tl.read(folder, rows)


def scan(data, **fields):
    return tl.scan_pairs(data, **{"trait": "PHENOTYPE", "sex": "gender", "replicates": 0, "seed": 1} | fields)


def removed(result, reason):
    return [int(each.name[1:]) for each in result.skipped_markers if each.reason == reason]


@pytest.mark.parametrize(
    "fields",
    [
        {"replicates": 99},
        {"where": [{"column": "age", "above": 9}], "covariates": ["age"], "against": ["m70", "m3", "m117"]},
        {"recode": [{"column": "m10", "label": "A/A"}], "markers": [f"m{i}" for i in range(5, 120, 5)]},
    ],
)
def test_packed_markers_scan_as_the_same_markers_do_as_columns(data, fields):
    columns = [replace(data.column_at(at), source=0, further_sources=()) for at in range(data.column_count)]
    unpacked = Dataset([Table("study", "", columns, id_column="IID")], UploadOptions())
    ours, theirs = (scan(each, **fields).to_dict() for each in (data, unpacked))
    for result in (ours, theirs):
        for pair in result["pairs"] + result["peaks"]:
            del pair["follow_up"]["dataset_id"]
        del result["input_hash"], result["options"]
        result["skipped_markers"].sort(key=str)
    assert ours == theirs
    assert ours["genotyping"]["x_within"] == ["gender=0", "gender=1"]


def exact_hardy_weinberg(first, mixed, second):
    size, copies = first + mixed + second, 2 * first + mixed

    def ways(hets):
        homs = (copies - hets) // 2
        return 2**hets * math.comb(size, hets) * math.comb(size - hets, homs)

    every = [ways(hets) for hets in range(copies % 2, min(copies, 2 * size - copies) + 1, 2)]
    return sum(each for each in every if each <= ways(mixed)) / sum(every)


@given(st.tuples(*[st.integers(0, 150)] * 3))
def test_the_hardy_weinberg_test_is_exact(counts):
    filters.hardy_weinberg(np.array([[*counts, 0]]), found := np.empty(1))
    assert found[0] == pytest.approx(exact_hardy_weinberg(*counts), rel=1e-9)


def test_each_filter_removes_what_its_definition_does(data):
    result = scan(
        data,
        regions=["1", "chr2", "3:1-1090001"],
        exclude_regions=["1:1-20001"],
        min_call_rate=0.9,
        min_allele_frequency=0.05,
        min_hardy_weinberg_p=1e-6,
        max_r2=0.5,
    )
    calls, kept, reasons = pd.DataFrame(np.where(MARKERS < 0, np.nan, MARKERS).T), [], {}
    squares = calls.corr() ** 2
    for marker, own in calls.items():
        failing = {
            "outside_regions": not 3 <= marker < 110,
            "monomorphic": own.nunique() == 1,
            "low_call_rate": own.notna().mean() < 0.9,
            "rare_allele": min(own.mean(), 2 - own.mean()) / 2 < 0.05,
            "hardy_weinberg": exact_hardy_weinberg(*(int((own[~STATUS] == g).sum()) for g in range(3)))
            < 1e-6,
            "pruned": any(squares[marker][k] > 0.5 for k in kept if CHROMOSOMES[k] == CHROMOSOMES[marker]),
        }
        reasons.setdefault(next(filter(failing.get, failing), None), []).append(marker)
        kept = reasons.get(None, [])
    assert result.marker_count == len(reasons.pop(None))
    assert {reason: removed(result, reason) for reason in failing} == reasons


def test_long_lists_of_removed_markers_are_cut_and_counted(data, monkeypatch):
    monkeypatch.setattr(panel, "MOST_LISTED", 20)
    result = scan(data, regions=["2"], against=["m10"])
    assert (result.pair_count, len(removed(result, "outside_regions"))) == (40, 20)
    assert {each.reason: each.count for each in result.skipped_counts}["outside_regions"] == 79
    assert "No marker lies on chromosome 9" in refusal(scan, data, regions=["9"])
    assert removed(scan(data, exclude_regions=["23", "Y", "MT"]), "outside_regions") == list(range(115, 120))


@pytest.mark.parametrize("top", [100, 5])
def test_linked_pairs_make_one_peak_and_hide_no_other(data, top):
    result = scan(data, replicates=99, top=top)
    first, second = (peak for peak in result.peaks if peak.finding)
    assert (first.name, second.name, len(result.pairs)) == ("1:2", "2:3", top)
    for peak, leads in ((first, (10, 70)), (second, (50, 100))):
        follow_up = peak.follow_up | {"dataset_id": None}
        assert peak.verdict == tl.interaction_test(data, **follow_up).scale_check.verdict
        for role, lead in zip("ab", leads, strict=True):
            places = (getattr(peak, f"{field}_{role}") // 10_000 for field in ("start", "position", "end"))
            assert lead <= next(places) <= next(places) <= next(places) <= lead + 3
    assert first.pair_count == second.pair_count == 16 or top == 5
    assert "Allowing for linkage there are 2 signals" in result.summary
    assert len(result.tables["peaks"]) == len(result.peaks)


def test_a_large_scan_takes_its_thresholds_from_a_tail_whatever_its_chunks(data, monkeypatch):
    whole = scan(data, replicates=399)
    monkeypatch.setattr(family_wise, "MOST_PAIRS_IN_FULL", 5000)
    fitted = scan(data, replicates=399)
    assert (whole.resampling, fitted.resampling) == ("full", "tail")
    assert fitted.thresholds[1].log10_p_value == pytest.approx(whole.thresholds[1].log10_p_value, abs=0.8)
    assert fitted.pairs[0].p_value == 1 / 400
    threshold = fitted.thresholds[1].p_value_asymptotic
    assert all(pair.significant == (pair.p_value_unadjusted <= threshold) for pair in fitted.pairs)
    monkeypatch.setattr(stages, "CHUNK_SECONDS", 1e-4)
    assert scan(data, replicates=399).to_dict() == fitted.to_dict()


def test_the_tail_holds_its_level_where_scores_are_exponential():
    rng, tests = np.random.default_rng(1), 10**6
    thresholds = [
        FamilyWise(math.log(tests) + rng.gumbel(size=500), 199, 2).threshold(0.05) for _ in range(2000)
    ]
    assert np.mean(-np.expm1(-250 * tests * np.exp(-np.array(thresholds)))) == pytest.approx(0.047, abs=0.006)


def test_an_outlier_is_tamed_under_a_tail_and_the_plain_statistics_keep_it():
    rng = np.random.default_rng(2)
    markers, trait = rng.binomial(2, 0.15, (80, 600)), rng.normal(size=600)
    trait[(markers[0] * markers[1]).argmax()] = 12
    whole, tamed = (scan_arrays(markers, trait, resampling=each, top=3160) for each in ("full", "tail"))
    assert whole.pairs[0].log10_p_value < -15 < math.log10(tamed.pairs[0].p_value_unadjusted) - 5
    assert [note.message for note in tamed.notes if note.code == "ranked_residuals"]
    plain = {(pair.a, pair.b): pair.statistic for pair in whole.pairs}
    assert {(pair.a, pair.b): pair.statistic for pair in tamed.pairs} == pytest.approx(plain)


def read_array(folder, markers, trait, chromosomes, **columns):
    write_bed(folder / "study", markers, trait, chromosomes, spacing=10_000)
    return tl.read(folder, pd.DataFrame({"IID": [f"s{i}" for i in range(len(trait))], **columns}))


def test_barely_correlated_neighbours_are_two_signals(tmp_path):
    rng = np.random.default_rng(3)
    markers = rng.binomial(2, 0.5, (6, 10_000))
    markers[1] = np.where(rng.random(10_000) < 0.08, markers[0], markers[1])
    trait = 0.3 * (markers[0] - markers[1]) * (markers[4] - 1) + rng.normal(size=10_000)
    data = read_array(tmp_path, markers, trait, list("111222"))
    result = tl.scan_pairs(data, trait={"column": "PHENOTYPE", "type": "quantitative"}, seed=1)
    assert {(peak.a, peak.b) for peak in result.peaks if peak.finding} == {("m0", "m4"), ("m1", "m4")}


def test_x_is_filtered_as_plink_does_and_its_sexes_make_one_peak(tmp_path):
    rng, male = np.random.default_rng(3), np.arange(2000) % 2 == 0
    markers = rng.binomial(2, 0.4, (6, 2000))
    markers[2:, male] = 2 * rng.binomial(1, 0.4, (4, 1000))
    markers[4] = np.where(male, 2 * (np.arange(2000) < 80), np.arange(2000) < 240)
    markers[5, ~male] = 2 * (markers[5, ~male] == 2)
    status = rng.random(2000) < 0.5 + 0.3 * (markers[0] - 1) * (markers[2] - 1)
    data = read_array(tmp_path, markers, 1 + status, list("11XXXX"), gender=male)
    # Marker 4 has 160 of 3,000 alleles, which would be 200 of 4,000 if males counted twice.
    result = scan(data, replicates=99, min_allele_frequency=0.052, min_hardy_weinberg_p=1e-6)
    assert (removed(result, "rare_allele"), removed(result, "hardy_weinberg")) == ([], [5])
    assert [(pair.a, pair.b, pair.peak) for pair in result.pairs if pair.significant] == [("m0", "m2", 1)] * 2
