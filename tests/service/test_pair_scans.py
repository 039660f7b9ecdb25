import shutil

import numpy as np
import pandas as pd
import pytest

import twolocus as tl
from tests.inputs.reading import text
from tests.plink import epistasis, write_bed

SIZE = 400
_rng = np.random.default_rng(5)
MARKERS = _rng.binomial(2, 0.45, (8, SIZE))
AGE, SEX = _rng.normal(50, 10, SIZE).round(1), _rng.integers(1, 3, SIZE)
LEVEL = (2 * ((MARKERS[2] == 1) ^ (MARKERS[5] == 1)) + AGE / 20 + _rng.normal(size=SIZE)).round(3)
MARKERS[_rng.random(MARKERS.shape) < 0.03] = -1
QUANTITATIVE = {"column": "level", "type": "quantitative"}
BINARY = {"column": "level", "affected_above": 3.5}


@pytest.fixture(scope="module")
def dataset(service):
    columns = {"id": [f"s{index}" for index in range(SIZE)], "sex": SEX, "age": AGE, "level": LEVEL}
    columns |= {f"m{index}": np.array(["AA", "AG", "GG", "NA"])[calls] for index, calls in enumerate(MARKERS)}
    columns |= {"fixed": ["CC"] * SIZE, "exposed": SEX - 1}
    columns["mistyped"] = ["AGG", *columns["m1"][1:]]
    rows = [list(columns), *zip(*columns.values(), strict=True), ["extra", 1, 50, "NA", *["NA"] * 11]]
    return {"dataset_id": service.client.upload({"study.csv": text(rows)})["id"], "seed": 3}


@pytest.mark.parametrize("trait", [BINARY, QUANTITATIVE])
def test_a_scan_finds_the_pair_and_hands_it_to_the_interaction_test(client, dataset, trait):
    body = dataset | {"trait": trait, "covariates": ["age"], "strata": "sex", "replicates": 99, "top": 4}
    result = client.analyse("pair-scans", body | {"design": "case_control"} if trait is BINARY else body)
    best = result["pairs"][0]
    assert (best["a"], best["b"], best["p_value_adjusted"], best["significant"]) == ("m2", "m5", 0.01, True)
    assert (result["pair_count"], result["sample_size"], result["excluded_count"]) == (28, SIZE, 1)
    assert "m2 with m5" in result["summary"]

    alone = client.analyse("interaction-tests", best["follow_up"] | {"replicates": 0})
    for field in ("statistic", "df", "p_value_asymptotic"):
        assert best[field] == pytest.approx(alone["tests"][0][field], rel=1e-6, abs=0)
    assert (best["sample_size"], best["association"]) == (alone["sample_size"], alone["association"])
    assert alone["a"] in result["loci"]

    frame = pd.DataFrame(
        {"sex": SEX, "age": AGE, "level": LEVEL} | {f"m{i}": calls for i, calls in enumerate(MARKERS)}
    )
    here = tl.scan_pairs(frame.replace(-1, np.nan), **body)
    assert [pair["p_value"] for pair in result["pairs"]] == [pair.p_value for pair in here.pairs]
    assert result["thresholds"] == [pytest.approx(threshold.to_dict()) for threshold in here.thresholds]


def test_every_column_that_is_not_scanned_is_listed(client, dataset):
    result = client.analyse("pair-scans", dataset | {"trait": BINARY, "replicates": 0, "exclude": ["m7"]})
    assert {marker["name"]: marker["reason"] for marker in result["skipped_markers"]} == {
        "sex": "not_a_marker",
        "age": "not_a_marker",
        "fixed": "monomorphic",
        "exposed": "not_a_marker",
        "mistyped": "unreadable",
    }
    assert (result["marker_count"], result["thresholds"]) == (7, [])
    assert "p_value_adjusted" not in result["pairs"][0]
    assert {"not_adjusted", "unreadable_columns"} <= {note["code"] for note in result["notes"]}


def test_the_report_and_its_tables_show_the_pairs(client, dataset):
    job = client.finish(client.submit("pair-scans", dataset | {"trait": BINARY}))
    replies = {artifact["name"]: client.get(artifact["url"]) for artifact in job["artifacts"]}
    assert all(reply.is_success for reply in replies.values())
    assert "m2 with m5" in replies["report.html"].text
    assert len(replies["pairs.csv"].text.splitlines()) == len(replies["grid.csv"].text.splitlines()) == 1 + 28


def test_one_set_against_another(client, dataset):
    sets = {"markers": ["m5", "m0", "mistyped"], "against": ["m5", "m2", "fixed"]}
    recode = [{"column": "mistyped", "label": "AGG"}]
    body = (
        dataset | sets | {"trait": BINARY, "replicates": 0, "recode": recode, "test": "additive_by_additive"}
    )
    result = client.analyse("pair-scans", body)
    expected = {("m2", "m5")} | {("m0", "m2"), ("m0", "m5"), ("m2", "mistyped"), ("m5", "mistyped")}
    assert {(pair["a"], pair["b"]) for pair in result["pairs"]} == expected
    for pair in result["pairs"]:
        alone = client.analyse("interaction-tests", pair["follow_up"] | {"replicates": 0})
        assert pair["statistic"] == pytest.approx(alone["tests"][1]["statistic"], abs=1e-6)


@pytest.mark.parametrize(
    ("change", "pointer", "words"),
    [
        ({"markers": ["m1", "m99"]}, "/markers/1", "no column"),
        ({"markers": ["m1", "mistyped"]}, "/markers/1", "row 2"),
        ({"against": ["level"]}, "/against/0", "used twice"),
        ({"markers": ["m1", "fixed"]}, "/markers", "1 monomorphic"),
        ({"genotypes": ["A", "A", "B"]}, "/genotypes", "must differ"),
        ({"strata": "centre"}, "/strata", "no column"),
        ({"strata": "id"}, "/trait", "every stratum"),
        ({"trait": {"column": "level"}}, "/trait/type", "binary or quantitative"),
        ({"trait": {"column": "level", "affected_above": 99}}, "/trait", "nothing to test"),
        ({"replicates": 50}, "/replicates", "at least 99"),
    ],
)
def test_faults_are_refused_before_queueing(client, dataset, change, pointer, words):
    problem = client.refusal("pair-scans", dataset | {"trait": BINARY} | change)
    assert problem["errors"][0]["pointer"] == pointer
    assert words in problem["detail"]


@pytest.fixture(scope="module")
def panel(service, tmp_path_factory):
    """Enough markers for several chunks and for bins of more than one, the last on chromosome X."""
    rng, prefix = np.random.default_rng(6), tmp_path_factory.mktemp("plink") / "study"
    markers = rng.binomial(2, rng.uniform(0.15, 0.5, (1001, 1)), (1001, 500))
    status = 1 + (rng.logistic(size=500) + 2 * ((markers[30] == 1) ^ (markers[900] == 1)) > 1)
    markers[rng.random(markers.shape) < 0.01] = -1
    # Near markers would be ranked beyond an untyped variant, which PLINK does not do.
    files = write_bed(prefix, markers, status, ["1"] * 505 + ["2"] * 495 + ["X"], spacing=2_000_000)
    return prefix, {"dataset_id": service.client.upload(files)["id"], "trait": {"column": "PHENOTYPE"}}


def test_the_grid_holds_the_best_pair_of_each_two_bins(client, panel):
    result = client.analyse("pair-scans", panel[1] | {"replicates": 9, "alpha": 0.5, "seed": 1})
    assert (result["pair_count"], len(result["bins"]), len(result["grid"])) == (499_500, 100, 5050)
    ends = {"first_marker": "m500", "last_marker": "m509", "first_chromosome": "1", "last_chromosome": "2"}
    assert result["bins"][50] == {"index": 50, "marker_count": 10} | ends
    grid = {(cell["bin_a"], cell["bin_b"]): cell["log10_p_value"] for cell in result["grid"]}
    best = {}
    for pair in reversed(result["pairs"]):
        best[int(pair["a"][1:]) // 10, int(pair["b"][1:]) // 10] = np.log10(pair["p_value_unadjusted"])
    assert best == pytest.approx({bins: grid[bins] for bins in best})
    assert min(grid, key=grid.get) == (3, 90)
    assert {
        "name": "m1000",
        "reason": "not_autosomal",
        "detail": "It lies on chromosome X, and the samples have no sexes.",
    } in result["skipped_markers"]


@pytest.mark.skipif(not shutil.which("plink1.9"), reason="needs Debian's plink1.9")
def test_the_top_pairs_are_plink_s_wherever_all_cells_are_occupied(client, panel):
    theirs = epistasis(panel[0], "--fast-epistasis", "boost", "--epi1", "0.01")
    pairs = client.analyse("pair-scans", panel[1] | {"replicates": 0})["pairs"]
    complete = {(pair["a"], pair["b"]): pair["statistic"] for pair in pairs if pair["occupied_cells"] == 9}
    assert len(complete) > 50
    assert complete == pytest.approx({pair: theirs[pair] for pair in complete}, abs=0.01)
    better = {pair for pair, statistic in theirs.items() if statistic > min(complete.values()) + 0.01}
    assert better <= {(pair["a"], pair["b"]) for pair in pairs}


def test_too_much_work_is_refused_with_its_size(client, panel):
    problem = client.refusal(
        "pair-scans", panel[1] | {"replicates": 1_000_000, "covariates": [f"m{i}" for i in range(20)]}
    )
    assert problem["errors"][0]["pointer"] == "/replicates"
    assert "core hours; the limit is 24" in problem["detail"]
