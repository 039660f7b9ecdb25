"""Packed markers: they read as their files say, however they are joined, chosen and paged."""

import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import twolocus as tl
from tests.inputs.reading import refusal, upload
from tests.plink import write_bed
from twolocus.engine import limits
from twolocus.engine.data import blocks
from twolocus.engine.data.formats import vcf_text
from twolocus.engine.data.regions import Regions

CALLS = np.random.default_rng(1).integers(-1, 3, (30, 70))
CHROMOSOMES = ["1"] * 10 + ["2"] * 10 + ["23"] * 10


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "MOST_IN_BLOCK", 7)
    monkeypatch.setattr(vcf_text, "BATCH_CHARACTERS", 2000)


@pytest.fixture
def bed(tmp_path):
    return write_bed(tmp_path / "study", CALLS, [1, 2] * 35, CHROMOSOMES, spacing=1000)


def vcf(markers=range(30), samples=range(70), texts=("0/0", "0|1", "1/1", "./."), fields="GT"):
    header = [
        "#CHROM",
        "POS",
        "ID",
        "REF",
        "ALT",
        "QUAL",
        "FILTER",
        "INFO",
        "FORMAT",
        *(f"s{i}" for i in samples),
    ]
    rows = [
        [
            CHROMOSOMES[m],
            str(1000 * m + 1),
            f"m{m}",
            "G",
            "A",
            ".",
            ".",
            ".",
            fields,
            *(texts[CALLS[m, s]] for s in samples),
        ]
        for m in markers
    ]
    return "##fileformat=VCFv4.2\n" + "".join("\t".join(row) + "\n" for row in [header, *rows])


def copies(dataset):
    frame = dataset.to_frame().set_index(dataset.id_columns[0]).loc[[f"s{i}" for i in range(70)]]
    return {
        name: [each.count("A") if isinstance(each, str) else -1 for each in frame[name]]
        for name in frame
        if name[1:].isdecimal()
    }


def expected(markers=range(30)):
    return {f"m{marker}": CALLS[marker].tolist() for marker in markers}


@pytest.mark.parametrize(
    "files",
    [
        {"a.vcf": vcf()},
        {"a.vcf.gz": gzip.compress(vcf().encode())},
        {"a.vcf": vcf(texts=("0/0:9", "1/0:9", "1|1:9", "./.:0"), fields="GT:DP")},
        {"a.vcf": vcf(texts=("0/0", "1/0", "1|1", "./1"))},
        {"a.vcf": vcf(range(12)) + vcf(range(12, 30), texts=("0/0", "1/0", "1|1", "."))},
        {"a.vcf": vcf(range(12)), "b.vcf": vcf(range(12, 30), range(69, -1, -1))},
        {"a.vcf": vcf(samples=range(40)), "b.vcf": vcf(samples=range(30, 70))},
        {"a.vcf": vcf(range(3, 20)), "b.vcf": vcf()},
    ],
)
def test_the_calls_are_the_files(files):
    assert copies(upload(files)) == expected()


def test_markers_keep_their_order_when_batches_share_only_some():
    dataset = upload({"a.vcf": vcf(samples=range(40)), "b.vcf": vcf(range(0, 30, 3), range(30, 70))})
    assert dataset.names == ["id", *expected()]
    assert copies(dataset)["m3"] == CALLS[3].tolist()
    assert copies(dataset)["m4"] == [*CALLS[4, :40], *[-1] * 30]


def test_faults_in_a_compressed_vcf_are_named():
    packed = gzip.compress(vcf().encode())
    assert "cut short" in refusal(upload, {"a.vcf.gz": packed[:-40]})
    assert "second header" in refusal(upload, {"a.vcf": vcf(range(9)) + vcf(range(9, 30), range(1, 70))})
    assert "row 28" in refusal(
        upload, {"a.vcf": vcf(range(25)) + vcf([25]).splitlines()[-1].replace("1/1", "7/7")}
    )


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({"markers": "m3, M17\nm4"}, [3, 4, 17]),
        ({"markers": ["m29"], "regions": "chr1:2,001-4,001,2:19001"}, [2, 3, 4, 19, 29]),
        ({"regions": ["X"]}, range(20, 30)),
        ({"regions": "2,23"}, range(10, 30)),
    ],
)
def test_an_upload_keeps_the_markers_that_are_asked_for(bed, options, kept):
    assert copies(upload(bed, **options)) == copies(upload({"a.vcf": vcf()}, **options)) == expected(kept)


def test_markers_that_are_not_found_are_named(bed):
    [note] = upload(bed, markers="m1 rs7").details.notes
    assert "'rs7'" in note.message
    assert "chromosomes '1', '2'" in refusal(upload, bed, regions="9")
    assert "ends before" in refusal(upload, bed, regions="1:9-3")
    assert "Only formats with a map" in refusal(tl.read, pd.DataFrame({"m1": [0, 1]}), markers="m1")


def test_too_many_markers_are_refused_unless_few_are_kept(bed, monkeypatch):
    monkeypatch.setattr(limits, "CALLS", 1000)
    for files in (bed, {"a.vcf": vcf()}):
        assert "the limit is 1,000" in refusal(upload, files)
        assert copies(upload(files, regions="1")) == expected(range(10))


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ({"search": "M"}, ["MAT", *expected()]),
        ({"search": "9"}, ["m9", "m19", "m29"]),
        ({"region": "2:12000-15000"}, ["m12", "m13", "m14"]),
    ],
)
def test_pages_hold_each_column_once(bed, query, found):
    dataset = upload(bed)
    pages = [dataset.columns(**query, limit=2)]
    while pages[-1].next_cursor:
        pages.append(dataset.columns(**query, limit=2, cursor=pages[-1].next_cursor))
    assert [column.name for page in pages for column in page.columns] == found


@settings(max_examples=50)
@given(st.lists(st.tuples(st.sampled_from("12"), st.integers(1, 30), st.integers(0, 9)), max_size=8))
def test_regions_hold_what_lies_in_any_of_them(spans):
    regions = Regions(f"chr{name}:{start}-{start + length}" for name, start, length in spans)
    for place in range(42):
        assert regions.hold("1", place) == any(
            n == "1" and s <= place <= s + length for n, s, length in spans
        )


def test_namesakes_are_numbered_in_the_order_of_the_file():
    *header, first, second = vcf([0, 1]).replace("\tm1\t", "\tm0\t").splitlines()
    second = second.replace("\tA\t", "\tA,T\t").replace("1/1", "2/2")
    dataset = upload({"a.vcf": "\n".join([*header, first, second])})
    assert [dataset.column(f"m0 ({number})", "").position for number in (1, 2)] == [1, 1001]


def test_accents_match_however_they_are_composed():
    calls = vcf([0], [0, 1]).replace("s0", "Zoe\u0308").replace("m0", "ge\u0300ne")
    dataset = upload({"a.vcf": calls, "y.csv": "id,y\nZoë,1\ns1,2\n"})
    assert (dataset.overview.sample_count, dataset.names[-1]) == (2, "gène")
