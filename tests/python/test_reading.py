"""Files and DataFrames through `twolocus`, with the checks that the service makes."""

import numpy as np
import pandas as pd
import pytest

import twolocus as tl
from tests.inputs.test_genetic_formats import FORMATS

SIZE = 600
_rng = np.random.default_rng(3)
CALLS = _rng.binomial(2, 0.4, (6, SIZE))
LEVEL = 1.5 * ((CALLS[1] == 1) ^ (CALLS[4] == 1)) + _rng.normal(size=SIZE)
FRAME = pd.DataFrame({f"m{index}": calls for index, calls in enumerate(CALLS)}).assign(level=LEVEL)
QUANTITATIVE = {"column": "level", "type": "quantitative"}


def analysed(data, **fields):
    fields = {"a": "m1", "b": "m2", "trait": QUANTITATIVE, "replicates": 0, "seed": 1} | fields
    return tl.interaction_test(data, **fields)


def test_a_no_call_code_is_refused_by_name_and_then_counted_as_missing():
    coded = FRAME.assign(m1=np.where(np.arange(SIZE) % 5, FRAME.m1, -1))
    with pytest.raises(tl.InputError, match="row 1, column 'm1': '-1' looks like a code") as refusal:
        analysed(coded)
    assert refusal.value.faults[0].pointer == "/a/column"
    result = analysed(coded, recode=[{"column": "m1", "label": -1}])
    assert result.tests == analysed(coded[coded.m1 >= 0]).tests
    assert (result.sample_size, result.exclusions[0].reason) == (480, "missing_genotype")


@pytest.mark.parametrize(
    "dtype", ["float64", "float32", "Int8", "Float64", "category", "string", object, "int8[pyarrow]"]
)
def test_a_missing_call_of_any_type_excludes_its_sample(dtype):
    calls = FRAME.m1.astype("Int8").mask(FRAME.index < 50)
    assert analysed(FRAME.assign(m1=calls.astype(dtype))).tests == analysed(FRAME[50:]).tests


def test_a_status_coded_1_and_2_is_never_guessed():
    frame = FRAME.drop(columns="level").assign(status=1 + (LEVEL > 1))
    with pytest.raises(tl.InputError, match="Say which status of status is affected"):
        tl.scan_pairs(frame, trait={"column": "status", "type": "binary"})
    best = tl.scan_pairs(frame, trait={"column": "status", "affected": 2}, replicates=0).pairs[0]
    assert (best.a, best.b) == ("m1", "m4")
    alone = tl.interaction_test(frame, **best.follow_up, replicates=0)
    assert best.statistic == pytest.approx(alone.tests[0].statistic)


def test_spellings_of_a_diplotype_merge_and_text_covariates_are_levels():
    diplotypes = np.array(["*1/*1", "*1/*4", "*4/*4"])[FRAME.m1]
    diplotypes[::2] = np.char.replace(diplotypes[::2], "*1/*4", "*4/*1")
    site = np.where(FRAME.m5 > 0, "north", "south")
    result = analysed(FRAME.assign(m1=diplotypes, site=site), covariates=["site"])
    plain = analysed(FRAME.assign(site=site == "south"), covariates=["site"])
    assert result.a.genotypes == ["*1/*1", "*1/*4", "*4/*4"]
    assert result.tests[0].statistic == pytest.approx(plain.tests[0].statistic)


def test_a_dataframe_is_read_as_its_file_is_to_the_last_digit(tmp_path):
    frame = FRAME.assign(level=LEVEL * 10.0 ** (np.arange(SIZE) % 40 - 20))
    frame.to_csv(tmp_path / "study.csv", index=False)
    assert analysed(frame).cells == analysed(tmp_path / "study.csv").cells
    assert tl.read(frame).to_frame().level.tolist() == frame.level.tolist()


def test_an_index_names_the_samples_unless_it_only_numbers_them():
    gappy = FRAME.assign(level=FRAME.level.mask(FRAME.index == 2))
    assert analysed(gappy.set_index(f"s{row}" for row in FRAME.index)).exclusions[0].samples == ["s2"]
    assert analysed(pd.concat([gappy, gappy])).exclusions[0].samples == ["row 3", "row 603"]


def test_files_and_dataframes_join_by_id(tmp_path):
    named = FRAME.assign(id=[f"s{row}" for row in FRAME.index])
    named.drop(columns="level").to_csv(tmp_path / "genotypes.csv", index=False)
    joined = tl.read(tmp_path / "genotypes.csv", named[["id", "level"]][::-1])
    assert analysed(joined).tests == analysed(FRAME).tests
    assert repr(joined).startswith("A dataset of 600 samples and 8 columns")


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_reads_as_its_upload_and_leaves_the_files_alone(client, tmp_path, name):
    files = {
        file: content.encode() if isinstance(content, str) else content
        for file, content in FORMATS[name].items()
    }
    for file, content in files.items():
        (tmp_path / file).write_bytes(content)
    uploaded = client.upload(files)
    del uploaded["id"], uploaded["created_at"], uploaded["stored_bytes"]
    assert tl.read(*(tmp_path / file for file in files)).to_dict() == uploaded
    assert sorted(tl.read(tmp_path).names) == sorted(column["name"] for column in uploaded["columns"])
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == files


def test_a_bed_file_brings_its_set(tmp_path):
    for file, content in FORMATS["plink_bed"].items():
        (tmp_path / file).write_bytes(content.encode() if isinstance(content, str) else content)
    assert {"snp1", "snp2"} <= set(tl.read(*tmp_path.glob("*.bed")).names)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: tl.read("nowhere.csv"), FileNotFoundError, "nowhere.csv"),
        (lambda: tl.read(CALLS), TypeError, "not a ndarray"),
        (lambda: tl.read(FRAME[:0]), tl.InputError, "no samples"),
        (lambda: tl.read(FRAME, seperator="comma"), tl.InputError, "/seperator: There is no such field"),
        (lambda: analysed(FRAME, replicate=5), tl.InputError, "/replicate: There is no such field"),
        (lambda: analysed(FRAME, cores=0), tl.InputError, "cores"),
        (lambda: analysed(None), tl.InputError, "exactly one of"),
        (lambda: tl.scan_pairs(trait="level"), tl.InputError, "as the first argument"),
        (lambda: tl.power(FRAME), tl.InputError, "no data"),
    ],
)
def test_a_mistake_is_named(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_a_covariate_of_the_category_type_is_categorical():
    site = np.arange(SIZE) % 4
    frame = FRAME.assign(site=site, level=LEVEL + 3 * (site == 1))
    declared = analysed(frame, covariates=["site"], categorical=["site"])
    assert analysed(frame.astype({"site": "category"}), covariates=["site"]).tests == declared.tests


@pytest.mark.parametrize("levels", [(1, 2), (0, 1, 2, 5)])
def test_minus_one_in_a_covariate_that_is_never_negative_is_refused(levels):
    with pytest.raises(tl.InputError, match="'-1' looks like a code"):
        analysed(FRAME.assign(x=np.resize([-1, *levels], SIZE)), covariates=["x"])


@pytest.mark.parametrize("levels", [(-1, 1), (-1, 0, 1)])
def test_a_contrast_keeps_its_minus_one(levels):
    assert analysed(FRAME.assign(x=np.resize(levels, SIZE)), covariates=["x"]).sample_size == SIZE


def test_a_scan_s_summary_names_a_marker_that_it_could_not_read():
    frame = FRAME.assign(m1=FRAME.m1.mask(FRAME.index == 5, -1))
    assert (
        "could not be read as markers: 'm1'" in tl.scan_pairs(frame, trait=QUANTITATIVE, replicates=0).summary
    )


def test_columns_of_unusual_types_do_no_harm():
    odd = FRAME.assign(
        lists=[[1]] * SIZE,
        long=LEVEL.astype(np.longdouble),
        level=LEVEL.astype(">f8"),
        m1=-np.round(-1.0 * FRAME.m1 + 1e-9),
    )
    assert analysed(odd).tests == analysed(FRAME).tests


def test_stacked_frames_are_not_taken_for_repeated_ids():
    assert analysed(pd.concat({"x": FRAME[:300], "y": FRAME[300:]})).tests == analysed(FRAME).tests


def test_long_ids_join_although_one_frame_holds_them_as_floats():
    ids = 10**10 + np.arange(SIZE)
    dataset = tl.read(
        FRAME.drop(columns="level").assign(id=ids), pd.DataFrame({"id": 1.0 * ids, "level": LEVEL})
    )
    assert analysed(dataset).tests == analysed(FRAME).tests


def test_a_small_difference_in_mean_is_not_called_one_of_spread():
    genotypes = np.arange(60_000) % 3
    frame = pd.DataFrame({"g": genotypes, "y": _rng.normal(size=60_000) + 0.12 * (genotypes == 1)})
    summary = tl.cluster_genotypes(frame, a="g", trait="y", replicates=99, seed=1).summary
    assert "2 clusters" in summary
    assert "explain under 1% of" in summary
