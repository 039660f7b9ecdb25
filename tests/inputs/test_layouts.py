"""Markers in rows, a row for each call, two columns for a marker, and tables in parts."""

import pytest

import twolocus as tl
from tests.inputs.reading import COLUMNS, IDS, STUDY, A, B, is_the_study, observe, refusal, rows, text, upload

TRAITS = {"p.csv": text([["Taxa", "y"], *([i, y] for i, _, _, y in STUDY[::-1])])}
PAIRS = ("AA", "AG", "GG")
HAPMAP = [
    "rs#",
    "alleles",
    "chrom",
    "pos",
    "strand",
    "assembly#",
    "center",
    "protLSID",
    "assayLSID",
    "panelLSID",
    "QCcode",
]
CALLS = [(name, i, PAIRS[g]) for i, a, b, _ in STUDY for name, g in (("snp1", a), ("snp2", b))]


def marker_rows(header, describe, spellings, samples=IDS, separator="\t"):
    markers = ([*describe(n), *(spellings[g] for g in calls)] for n, calls in ((1, A), (2, B)))
    return text([[*header, *samples], *markers], separator)


def query(header, spellings, field):
    samples = [f"[{n}]{i}:{field}" for n, i in enumerate(IDS, 6)]
    return marker_rows(header, lambda n: [n, 100, f"snp{n}", "A", "G"], spellings, samples)


def in_halves(*header):
    return text([header, *([i, *PAIRS[a], *PAIRS[b], y] for i, a, b, y in STUDY)])


QUERY = ["#[1]CHROM", "[2]POS", "[3]ID", "[4]REF", "[5]ALT"]
STUDIO = "[Header]\nGSGT Version\t2.0.4\nNum SNPs\t2\n[Data]\n"
KASP = "KBiosciences genotyping report\nProject number,1\n\nSNPs\nSNPID,SNPNum,AlleleY,AlleleX\nsnp1,1,A,G\n\nData\n"
LAYOUTS = {
    "hapmap": marker_rows(HAPMAP, lambda n: [f"snp{n}", "A/G", n, 5, "+", *["NA"] * 6], PAIRS),
    "hapmap in letters": marker_rows(HAPMAP, lambda n: [f"snp{n}", "A/G", n, 5, "+", *["NA"] * 6], "ARG"),
    "plink_traw": marker_rows(
        ["CHR", "SNP", "(C)M", "POS", "COUNTED", "ALT"],
        lambda n: [n, f"snp{n}", 0, 5, "G", "A"],
        "012",
        [f"f_1_{i}" for i in IDS],
    ),
    "marker_rows from bcftools": query(QUERY, ("0/0", "1|0", "1/1"), "GT"),
    "marker_rows from an older bcftools": query(["# [1]CHROM", *QUERY[1:]], ("A/A", "G|A", "G/G"), "TGT"),
    "marker_rows with ids alone": marker_rows(
        ["#[1]ID", "[2]TYPE"], lambda n: [f"snp{n}", "SNP"], "ARG", [f"[3]{i}:IUPACGT" for i in IDS]
    ),
    "marker_rows parted by spaces": query(["# [1]CHROM", *QUERY[1:]], ("0/0", "1|0", "1/1"), "GT").replace(
        "\t", " "
    ),
    "call_list with a confidence": text(
        [
            ["sample", "assay", "Call", "Genotype"],
            *([i, m, ("Moderate", "Conservative")[n % 3 > 0], g] for n, (m, i, g) in enumerate(CALLS)),
        ]
    ),
    "call_list with a verdict": text(
        [["sample", "marker", "allele1", "allele2", "result"], *([i, m, *g, "PASS"] for m, i, g in CALLS)]
    ),
    "marker_rows in a plain table": marker_rows(["Marker"], lambda n: [f"snp{n}"], "AHB", separator=","),
    "marker_rows from GenomeStudio": STUDIO
    + marker_rows([""], lambda n: [f"snp{n}"], [f"{g}|0.83" for g in PAIRS]),
    "call_list from GenomeStudio": STUDIO
    + text(
        [["SNP Name", "Sample ID", "Allele1 - Top", "Allele2 - Top"], *([m, i, *g] for m, i, g in CALLS)],
        "\t",
    ),
    "call_list from KASP": KASP
    + text(
        [
            ["MasterPlate", "MasterWell", "Call", "X", "SNPID", "SubjectID"],
            *(["P1", f"A{n}", ":".join(g), n / 7, m, i] for n, (m, i, g) in enumerate(CALLS)),
            ["P1", "H12", "NTC", 0, "snp1", ""],
            ["P1", "H11", "Uncallable", 0, "snp1", "s00"],
        ]
    ),
    "call_list from TaqMan": "* Experiment = 7\n\n[Results]\n"
    + text(
        [
            ["Sample Name", "SNP Assay Name", "Call"],
            *([i, m, f"Homozygous {g[0]}/{g[1]}"] for m, i, g in CALLS),
        ],
        "\t",
    )
    + "\n[Amplification Data]\nWell\tCycle\tRn\n1\t1\t0.5\n",
}
HALVES = [
    in_halves("id", "snp1", "", "snp2", "", "y"),
    in_halves("id", "snp1", "snp1", "snp2", "snp2", "y"),
    in_halves("id", "snp1", "snp1.1", "snp2", "snp2.1", "y"),
    in_halves("id", "snp1_1", "snp1_2", "snp2_1", "snp2_2", "y"),
    in_halves("id", "snp1a", "snp1b", "snp2a", "snp2b", "y"),
    in_halves("id", "snp1_A1", "snp1_A2", "snp2 Allele 1", "snp2 Allele 2", "y"),
    "id,snp1,,snp2,,y\n" + in_halves("", *["Allele 1", "Allele 2"] * 2, ""),
]


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_gives_the_same_study(name):
    dataset = upload({"g.txt": LAYOUTS[name]} | TRAITS)
    assert is_the_study(observe(dataset, diallelic=True))
    assert dataset.overview.format == name.split()[0]


def test_markers_in_rows_can_be_declared():
    content = marker_rows(["probe"], lambda n: [f"snp{n}"], PAIRS)
    assert is_the_study(observe(upload({"g.txt": content} | TRAITS, markers_in_rows=True)))


def test_a_list_of_calls_keeps_what_belongs_to_a_sample():
    levels = {i: y for i, _, _, y in STUDY}
    table = [
        ["id", "gene", "diplotype", "y", "well"],
        *([i, m, g, levels[i], n] for n, (m, i, g) in enumerate(CALLS)),
    ]
    dataset = upload({"t.csv": text(table)})
    assert is_the_study(observe(dataset))
    assert dataset.names == ["id", "y", "snp1", "snp2"]


def test_repeated_calls_that_disagree_are_ambiguous():
    again = [("snp1", "s00", PAIRS[A[0]][::-1]), ("snp1", "s01", PAIRS[A[1] - 1])]
    dataset = upload({"g.csv": text([["SNP", "id", "Call"], *CALLS, *again])} | TRAITS)
    assert [(e.reason, e.samples) for e in observe(dataset).account.exclusions] == [
        ("ambiguous_genotype", ["s01"])
    ]


@pytest.mark.parametrize("content", HALVES, ids=lambda content: content.split("\n")[0])
def test_two_allele_columns_are_found_from_the_header(content):
    dataset = upload({"t.csv": content})
    assert is_the_study(observe(dataset, diallelic=True))
    scan = tl.scan_pairs(dataset, trait=COLUMNS["trait"], replicates=0)
    assert [(pair.a, pair.b) for pair in scan.pairs] == [("snp1", "snp2")]


def test_one_allele_is_not_taken_for_a_locus():
    assert "just one allele of snp1" in refusal(observe, upload({"t.csv": HALVES[3]}), a={"column": "snp1_1"})


def test_allele_columns_can_be_named():
    dataset = upload({"t.csv": in_halves("id", "mother", "father", "p", "q", "y")})
    loci = {"a": {"allele_columns": ["father", "mother"]}, "b": {"allele_columns": ["p", "q"]}}
    assert is_the_study(observe(dataset, **loci))
    assert "/a/allele_columns/1" in refusal(
        observe, dataset, **loci | {"a": {"allele_columns": ["father", "aunt"]}}
    )


def test_a_lone_allele_is_a_homozygote_only_if_none_is_written_in_full():
    def read(*pairs):
        table = [["snp1 allele 1", "snp1 allele 2", "y"], *([*pair, n + 0.5] for n, pair in enumerate(pairs))]
        data = observe(
            upload({"t.csv": text(table)}, header_row=1), a={"allele_columns": table[0][:2]}, b=None
        )
        return data.loci[0].codes.tolist()

    assert read((120, ""), (120, 124), (124, "")) == [0, 1, 2]
    assert read((120, 120), (120, 124), (124, "")) == [0, 1]


@pytest.mark.parametrize(
    ("names", "a", "b"),
    [
        (("snp_1", "snp_2"), "ABB", "ABB"),
        (("locus_a", "locus_b"), "AGG", "AAG"),
        (("rs7_1", "rs7_2"), "012", "012"),
        (("rs7_1", "rs7_2"), PAIRS, PAIRS),
        (("D1a", "D1b"), "AHB", "AHB"),
        (("snp", "genotype"), PAIRS, PAIRS),
        (("IL1A", "IL1B"), "ABB", "ABA"),
        (("geno_1", "geno_2"), "123", "123"),
        (("assay", "genotype"), ("TaqMan", "KASP", "KASP"), PAIRS),
    ],
)
def test_plain_tables_that_resemble_a_layout_stay_plain(names, a, b):
    header = ["id", *names, "y"]
    assert upload({"t.csv": text([header, *rows(a, b)[1:]])}).names == header


def test_tables_with_the_same_columns_and_no_ids_are_stacked():
    header, *body = (row[1:] for row in rows())
    second = text(
        (row[::-1] for row in [[name.upper() for name in header], *body[10:], ["AA", "CC", ""]]), ";"
    )
    dataset = upload({"north.csv": text([header, *body[:10]]), "south.csv": second})
    data = observe(dataset, covariates=["file"])
    assert data.values.tolist() == [row[3] for row in STUDY]
    assert (data.covariate_names, data.covariates.sum()) == (["file=north.csv"], 10)
    assert [(e.reason, e.samples) for e in data.account.exclusions] == [
        ("missing_trait", ["south.csv, row 16"])
    ]


def test_parts_keep_their_own_decimal_marks():
    def read(second):
        dataset = upload({"1.csv": "g,y\nAA,10.23\nAG,9.5\n", "2.csv": f"g;y\nGG;9,810\nAG;{second}\n"})
        return observe(dataset, a={"column": "g"}, b=None).values.tolist()

    assert read("7,25") == [10.23, 9.5, 9.81, 7.25]
    assert "2.csv, column 'y': '9,810' could hold" in refusal(read, "7,250")


def test_a_blank_heading_that_could_belong_to_either_neighbour_is_refused():
    backwards = text(row.split(",")[::-1] for row in HALVES[0].splitlines())
    assert "on both sides" in refusal(upload, {"t.csv": backwards})


def test_a_header_with_blanks_is_found_above_a_sample_with_gaps():
    content = HALVES[0].replace(f",{STUDY[0][3]}\n", ",\n", 1)
    assert observe(upload({"t.csv": content})).account.sample_size == 23
