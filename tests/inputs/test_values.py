import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats

import twolocus as tl
from tests.inputs.reading import observe, refusal, text, upload
from twolocus.engine.data.alleles import split_alleles
from twolocus.engine.data.labels import read_numbers

QUANTITATIVE = {"type": "quantitative"}


def genotypes(labels, diallelic=False, **locus):
    """What each label is read as, or None."""
    samples = [{"a": label, "value": number} for number, label in enumerate(labels)]
    data = observe(samples=samples, trait=QUANTITATIVE, a=locus, diallelic=diallelic)
    read = dict(zip(data.values.tolist(), data.loci[0].codes.tolist(), strict=True))
    names = range(3) if diallelic else data.account.a.genotypes
    return [names[read[number]] if number in read else None for number in range(len(labels))]


def column(values, trait=QUANTITATIVE, others=None, **request):
    table = [
        ["g", "y", "x"],
        *(["AG", y, x] for y, x in zip(values, others or ["k"] * len(values), strict=True)),
    ]
    dataset = upload({"t.tsv": text(table, "\t")})
    return observe(dataset, a={"column": "g"}, b=None, trait={"column": "y"} | trait, **request)


@pytest.mark.parametrize(
    ("labels", "copies"),
    [
        (["2", "1.0", "0", "NA"], [2, 1, 0, None]),
        (["G", "R", "A", "N"], [2, 1, 0, None]),
        (["t", "Y", "c", "-"], [2, 1, 0, None]),
        (["G", "AG", "A"], [2, 1, 0]),
        (["T", "C / T", "C", "FAIL"], [2, 1, 0, None]),
        (["S", "LS", "L"], [2, 1, 0]),
        (["N", "MN", "M"], [2, 1, 0]),
        (["T", "C", "N"], [2, 0, None]),
        (["GG", "R", "AG", "AA", "XX", "UU", "AX"], [2, 1, 1, 0, None, None, None]),
        (["22", "12", "11", "00", "0", "10"], [2, 1, 0, None, None, None]),
        (["2 2", "1 2", "1 1", "0 0"], [2, 1, 0, None]),
        (["2/2", "1/2", "1/1", "0/0"], [2, 1, 0, None]),
        (["1", "0", "-1"], [2, 1, 0]),
        (["0.97", "-0.04", "-1", "0.4"], [2, 1, 0, None]),
        (["1.9", "1,1", "0.003", "1e-05", "0.11", "1.5"], [2, 1, 0, 0, None, None]),
        ([*"321" * 5, "4", "5"], [*[2, 1, 0] * 5, None, None]),
        ([*"210" * 3, "0.5"], [*[2, 1, 0] * 3, None]),
        (["2", "1", "0", "N", "./."], [2, 1, 0, None, None]),
        (["D", "H", "B", "U"], [2, 1, 0, None]),
        (["h", "a", "u"], [1, 0, None]),
        (["b", "h", "a", "c", "d", "u", "."], [2, 1, 0, None, None, None, None]),
        (["kk", "hk", "hh", "h-", "k-", "--", "uu"], [2, 1, 0, None, None, None, None]),
        (["np", "nn", "--", "uu"], [1, 0, None, None]),
        (["XX", "GX", "GG"], [2, 1, 0]),
        (["TT", "TN", "NN"], [2, 1, 0]),
        (["TTA:TTA", "TTA:-", "-:-"], [2, 1, 0]),
        (["G", "A", "0"], [2, 0, None]),
        (["124/124", "120/124", "000/000"], [2, 1, None]),
        (["lm", "ll", "uu"], [1, 0, None]),
        (["CC", "CB", "BB", "not CC", "not BB"], [2, 1, 0, None, None]),
        (["aa", "Aa", "AA", "A-"], [2, 1, 0, None]),
        (["G:G", "A:G", "A:A", "Unused", "Bad", "NTC", "Dupe", "Short", "Over", "?"], [2, 1, 0, *[None] * 7]),
        (["Y:Y", "X:Y", "X:X", "Uncallable"], [2, 1, 0, None]),
        (["Homozygous 2/2", "Heterozygous 1/2", "Homozygous 1/1", "Negative Control (NC)"], [2, 1, 0, None]),
        (["Allele Y", "Both Alleles", "Allele X", "Undetermined"], [2, 1, 0, None]),
        (["FAM", "Both", "VIC", "NOAMP", "UND"], [2, 1, 0, None, None]),
        (["Homozygous", "Heterozygous", "Negative"], [2, 1, 0]),
        (["mut", "HET", "het", "wt"], [2, 1, 1, 0]),
        (["B", "h", "A", "C", "D", "-"], [2, 1, 0, None, None, None]),
        (["aa", "aA", "Aa", "AA"], [2, 1, 1, 0]),
        (["bb", "BB"], [2, 0]),
        (["TT", "tg", "G/T", "G:G", "G G", "T|G"], [2, 1, 1, 0, 0, 1]),
        (["1/1", "1|0", "0/0", "./.", "./1"], [2, 1, 0, None, None]),
        (["BB", "BA"], [2, 1]),
        (["--", "+-", "++"], [2, 1, 0]),
        (["NN", "ND", "DD"], [2, 1, 0]),
        (["A/A", "Undetermined/Undetermined", "No Call/No Call"], [0, None, None]),
        (["120/124", "124/124", "0/0"], [1, 2, None]),
        (["E4E3", "e3e4", "E3E3"], [1, 1, 0]),
        (["43", "34", "33"], [1, 1, 0]),
        (["22", "21", "11"], [2, 1, 0]),
        (["-/-", "+/-", "+/+"], [2, 1, 0]),
        (["wt/wt", "WT/ko", "KO/KO"], [2, 1, 0]),
        (
            ["AG", "--", "0 0", "00", "NN", "A/0", "Undetermined", "INDETERMINATE", "No Call"],
            [1, *[None] * 8],
        ),
    ],
)
def test_diallelic_codings(labels, copies):
    assert genotypes(labels, diallelic=True) == copies
    assert genotypes(labels[::-1], diallelic=True) == copies[::-1]


def test_declared_labels():
    assert genotypes(["mut", "HET", "wt", "failed"], True, genotypes=["wt", "het", "mut"]) == [2, 1, 0, None]
    assert genotypes(["A/-", "-/-", "AA"], True, genotypes=["A/A", "-/A", "-/-"]) == [1, 2, 0]
    assert genotypes(["AA", "ga", "./."], True, genotypes=["G/G", "G/A", "A/A"]) == [2, 1, None]
    assert genotypes(["3", "1", "2"], True, genotypes=[1, 2, 3]) == [2, 0, 1]
    assert "'0' is none of" in refusal(genotypes, ["0", "1", "2"], genotypes=[1, 2, 3])
    assert "'AT' is none of" in refusal(genotypes, ["AA", "AT"], genotypes=["AA", "AG", "GG"])


@pytest.mark.parametrize(
    ("label", "genotype"),
    [
        ("*4/*1", "*1/*4"),
        ("CYP2D6*1/*4", "*1/*4"),
        ("cyp2d6 *4 / CYP2D6*1", "*1/*4"),
        ("*1/4", "*1/*4"),
        ("*1*4", "*1/*4"),
        ("*4_*1", "*1/*4"),
        ("*4-*1", "*1/*4"),
        ("None", None),
        ("*10/*2", "*2/*10"),
        ("*4×2/*1", "*1/*4x2"),
        ("*4Xn/*1", "*1/*4xN"),
        ("*68 + *4/*1", "*1/*68+*4"),
        ("*4.013/*1", "*1/*4.013"),
        ("[*3+*4]/*1", "*1/[*3 + *4]"),
        ("c.1905+1G>A (*2A)/*1", "*1/c.1905+1G>A (*2A)"),
        ("*1/*4 or *2/*10", None),
        ("*1/*4, *2/*10", None),
        ("*1/*?", None),
        ("*1/Unknown", None),
        ("*1/Indeterminate", None),
        ("*1/68+4", "*1/*68+*4"),
        ("*4", None),
    ],
)
def test_star_alleles(label, genotype):
    assert genotypes([label, "*1/*1", "*2/*3"])[0] == genotype


def test_multi_allelic_loci_are_ordered_and_their_merges_listed():
    labels = ["*10/*2", "*4/*1", "CYP2D6*1/*4", "*2/*2", "*1/*4 or *1/*5"]
    account = observe(samples=[{"a": a, "value": 1} for a in labels], trait=QUANTITATIVE).account
    assert account.a.genotypes == ["*1/*4", "*2/*2", "*2/*10"]
    assert [m.spellings for m in account.a.merges] == [["*4/*1", "CYP2D6*1/*4"], ["*10/*2"]]
    assert [(e.reason, e.samples) for e in account.exclusions] == [("ambiguous_genotype", ["/samples/4"])]


@pytest.mark.parametrize(
    "labels",
    [
        ["PM", "IM", "NM", "UM"],
        ["A", "B", "C", "D"],
        ["12", "21", "13", "30"],
        ["0", "0.5", "1", "2", "3"],
        ["0", "0.5", "1", "1.5", "2"],
        ["1", "2", "3", "4", "5"],
        ["A", "B", "AB", "O"],
        ["L", "M", "H"],
        ["Long", "Short"],
        ["H", "U"],
        ["H", "J", "K", "T", "U"],
        ["null", "present"],
        [*"012" * 2, "0.5"],
        ["0", "1", "2+"],
        ["wt", "het", "compound het", "hom"],
        list("ABCDEFGH"),
        ["Poor Metabolizer", "Normal Metabolizer"],
        ["B (reference)/Mediterranean, Dallas", "A- 202A_376G/B (reference)"],
    ],
)
def test_names_of_groups_stay_whole(labels):
    assert genotypes(labels) == labels


@pytest.mark.parametrize(
    ("labels", "words"),
    [
        (["0", "1", "2", "-9"], "code for a missing"),
        (["0", "1", "2", "l"], "not 0, 1 or 2"),
        *(
            (["2/41", "4/41", date], "is a date")
            for date in ("4-Jan", "Jan-41", "01/04/2026", "04. Jan", "46026")
        ),
        (["CYP2D6*1/*4", "CYP2C9*1/*3"], "CYP2C9"),
        (["*1/*4", "*1/*2", "see notes"], "two alleles"),
        (["AA", "A-", "--"], "partial call or a deletion"),
        (["46023", "46026"], "is a date"),
        (["GG", "gg"], "letter case"),
        (["0", "1", "2", "3"], "'3' is not 0, 1 or 2"),
        (["1", "2", "3", "9"], "code for a missing"),
        (["11", "12", "22", "99"], "code for a missing"),
        (["1/1", "2/2", "0/0"], "a no-call or have a third allele"),
        ([*["1/1", "1/2", "2/2"] * 2, "1/0"], "'1/0' may be a no-call"),
        ([*"123" * 2, "0"], "'0' is not 1, 2 or 3"),
        (["A", "H", "B", "Q"], "'Q' is not A, H or B"),
        (["A", "R", "G", "redo"], "'redo' does not name two alleles"),
        (["AA", "AG", "GG", "AZ"], "'AZ' does not fit"),
        (["AA", "AG", "AG", "GG", "TT", "CT"], "does not fit the alleles A and G"),
        (["wt", "het", "mut", "check"], "'check' is not wt, het or mut"),
        (["PM", "IM", "None"], "no-call or a class"),
        (["None", "Heterozygous", "Homozygous"], "no-call or a class"),
    ],
)
def test_doubtful_genotypes_are_refused(labels, words):
    assert words in refusal(genotypes, labels)


@pytest.mark.parametrize("labels", [["2", "3", "4"], ["S", "M", "L"], ["AA", "AG", "AT"]])
def test_a_diallelic_analysis_does_not_guess(labels):
    assert repr(labels[2]) in refusal(genotypes, labels[:2] + labels, diallelic=True)


@given(
    st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=5), st.sampled_from([",.", ".,", " ,", "'."])
)
def test_grouped_digits_with_either_decimal_mark(cents, marks):
    labels = [f"{value / 100:,.2f}".translate(str.maketrans(",.", marks)) for value in cents]
    assert read_numbers(labels)[0].tolist() == [value / 100 for value in cents]


def test_a_comma_before_three_digits_follows_the_other_numbers():
    assert column(["1,234", "2,5"]).values.tolist() == [1.234, 2.5]
    assert column(["1,234", "2.5"]).values.tolist() == [1234, 2.5]
    assert column(["1,234", "2,345"], others=["0,5", "1"]).values.tolist() == [1.234, 2.345]
    assert column(["1.234", "2.345"]).values.tolist() == [1.234, 2.345]
    assert "thousands" in refusal(column, ["1,234", "2,345"])
    assert "thousands" in refusal(column, ["1.234", "2.345"], others=["0,5", "1"])


@pytest.mark.parametrize(
    ("label", "words"),
    [
        ("-9", "code for a missing"),
        ("9999", "code for a missing"),
        ("-999.9", "code for a missing"),
        ("<0.5", "censored"),
        ("1.2.3", "not a number"),
    ],
)
def test_a_doubtful_value_must_be_declared(label, words):
    values = ["1.5", "2", label, "3"]
    assert f"t.tsv, row 4, column 'y': {label!r}" in (message := refusal(column, values))
    assert words in message
    assert column(values, recode=[{"column": "y", "label": label}]).values.tolist() == [1.5, 2, 3]
    assert column(values, recode=[{"column": "y", "label": label, "to": -9}]).values.tolist() == [
        1.5,
        2,
        -9,
        3,
    ]


def test_minus_nine_among_negative_values_is_a_value():
    assert column(["-9", "-4.5", "3"]).values.tolist() == [-9, -4.5, 3]


def test_statuses_and_thresholds():
    assert column(["Case", "CONTROL", "NA", "case."], {"affected": "case"}).values.tolist() == [1, 0, 1]
    assert column(["1.0", "0", "1"], {"affected": 1}).values.tolist() == [1, 0, 1]
    assert column(["+", "-", "+"], {"affected": "+"}).values.tolist() == [1, 0, 1]
    assert column(["1", "2", "3"], {"affected_below": 2}).values.tolist() == [1, 0, 0]
    assert column(["1", "2", "3"], {"affected_above": 2}).values.tolist() == [0, 0, 1]
    assert "'unknown' is a third status" in refusal(column, ["y", "n", "n", "unknown"], {"affected": "y"})
    assert "third status" in refusal(column, ["y", "unsure"], {"affected": "y", "unaffected": "n"})
    assert "'-9' is a third status" in refusal(column, ["1", "-9", "-9"], {"affected": "1"})
    assert "No sample has the status" in refusal(column, ["1", "2"], {"affected": "case"})
    assert "which status" in refusal(column, ["0", "1"], {"type": "binary"})
    assert "binary or quantitative" in refusal(column, ["0", "1"], {})


def test_transforms():
    values = ["4", "NA", "1", "9", "4"]
    assert column(values, {"transform": "log"}).values == pytest.approx(np.log([4, 1, 9, 4]))
    assert column(values, {"transform": "sqrt"}).values.tolist() == [2, 1, 3, 2]
    blom = stats.norm.ppf((np.array([2.5, 1, 4, 2.5]) - 3 / 8) / 4.25)
    assert column(values, {"transform": "rank_normal"}).values == pytest.approx(blom)
    assert "row 3, column 'y': '0' has no log" in refusal(column, ["1", "0"], {"transform": "log"})


def test_covariates_of_samples_are_not_dropped_unasked():
    samples = [{"a": 0, "value": 1, "covariates": {"age": 40}}]
    assert "Name those to adjust for" in refusal(observe, samples=samples, trait=QUANTITATIVE)
    assert observe(samples=samples, trait=QUANTITATIVE, covariates=["age"]).covariates.tolist() == [[40]]
    assert observe(samples=samples, trait=QUANTITATIVE, covariates=[]).covariate_names == []


def test_covariates():
    values, with_x = list("12345"), {"covariates": ["x"]}
    data = column(values, others=["F", "m", "M", "", "None"], **with_x)
    assert (data.covariate_names, data.covariates.tolist()) == (
        ["x=F", "x=None"],
        [[1, 0], [0, 0], [0, 0], [0, 1]],
    )
    assert data.account.exclusions[0].model_dump() == {
        "reason": "missing_covariate",
        "column": "x",
        "count": 1,
        "samples": ["row 5"],
    }
    assert column(values, others=list("11223"), **with_x).covariates.shape == (5, 1)
    assert column(values, others=list("11223"), categorical=["x"], **with_x).covariates.shape == (5, 2)
    assert "'>90' is a censored" in refusal(column, values, others=["40", "41", "55", "60", ">90"], **with_x)


@pytest.mark.parametrize(
    "labels", [["A-", "aa"], ["B_", "bb"], ["h-", "kk"], ["not CC", "CC"], ["G/-", "A/A"]], ids=str
)
def test_dominant_classes_are_a_locus_of_two_classes(labels):
    assert genotypes(labels) == labels
    assert "dominant class" in refusal(genotypes, labels, diallelic=True)


def test_a_label_that_is_vouched_for_is_a_class():
    samples = [{"a": a, "value": 1} for a in "0123"]
    data = observe(samples=samples, trait=QUANTITATIVE, recode=[{"column": "a", "label": 3, "to": 3}])
    assert data.account.a.genotypes == list("0123")
    cells = [{"a": a, "total": 1, "mean": 1} for a in "0123"]
    assert observe(cells=cells).account.a.genotypes == list("0123")


@pytest.mark.parametrize(("name", "size"), [("rs1", 18), ("activity score", 20)])
def test_a_half_is_a_dosage_unless_the_column_is_a_score(name, size):
    table = [[name, "y"], *([g, n] for n, g in enumerate([0, 1, 2] * 6 + [0.5, 1.5]))]
    assert observe(upload({"t.csv": text(table)}), a={"column": name}, b=None).account.sample_size == size


@given(st.lists(st.integers(0, 2000), min_size=1, max_size=30))
def test_a_dosage_is_called_within_a_tenth(thousandths):
    thousandths = [1003, *thousandths]
    expected = [next((g for g in range(3) if abs(x - 1000 * g) <= 100), None) for x in thousandths]
    assert genotypes([f"{x / 1000:.3f}" for x in thousandths], diallelic=True) == expected


CODINGS = [
    ("AA", "AG", "GG"),
    "ARG",
    "AHB",
    "012",
    ("11", "12", "22"),
    ("A:A", "A:G", "G:G"),
    ("wt", "het", "mut"),
]


@given(
    st.sampled_from(CODINGS), st.text("ABDEHNQUXZadnqz0359_ -.", min_size=1, max_size=4), st.integers(1, 3)
)
def test_a_stray_label_never_adds_a_genotype(coding, stray, count):
    """A further allele that is spelt like the others, as in AB or 13, is no stray."""
    alleles = split_alleles(stray.strip().upper()) or ()
    assume(not (alleles and set(alleles) <= set("ABCGT1234")))
    samples = [{"a": a, "value": 1} for a in [*coding] * 10 + [stray] * count]
    try:
        assert len(observe(samples=samples, trait=QUANTITATIVE).account.a.genotypes) == 3
    except tl.InputError as error:
        if repr(stray.strip()) not in str(error):
            raise


def test_a_marker_with_few_labels_takes_the_coding_of_its_neighbours():
    def read(rare, common, mapped=False):
        body = [[n, rare[n % len(rare)], common[n % len(common)]] for n in range(12)]
        table = [["y", "snp1", "snp2"], *[["", 1, 2]] * mapped, *body]
        return observe(upload({"t.csv": text(table)}), b=None)

    assert read(["-1", "0", "1"], ["-1", "1"]).account.sample_size == 12
    assert "code for a missing" in refusal(read, ["-1", "0", "1"], ["-1", "0", "1", "2"])
    assert read("45", "123", mapped=False).account.a.genotypes == ["4", "5"]
    assert read("ac", "ahb").account.a.genotypes == ["A", "C"]
    assert read("ac", "acm").account.a.genotypes == ["AA", "AC", "CC"]


def test_a_refusal_lists_every_offending_label_of_every_column():
    table = [["snp1", "snp2", "y"], *[["AA", 0, 1], ["AG", 1, 2], ["GG", 2, 3]] * 3]
    table += [["redo", "x1", "<0.5"], ["lost", "x2", "<1"], ["AA", 0, "high"], ["TT", 0, "-9"]]
    message = refusal(observe, upload({"t.csv": text(table)}))
    assert all(
        repr(label) in message for label in ("redo", "lost", "TT", "x1", "x2", "<0.5", "<1", "high", "-9")
    )


def test_levels_that_differ_in_case_or_spacing_are_one():
    data = column(list("12345"), others=["Site 1", "site1", "SITE  1", "Site 2", "site2"], covariates=["x"])
    assert data.covariates.ravel().tolist() == [0, 0, 0, 1, 1]
