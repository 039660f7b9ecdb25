import gzip

import pytest

from tests.inputs.reading import STUDY, A, B, is_the_study, observe, refusal, rows, text, upload

CROSS = [
    ["y", "id", "snp1", "snp2", "partial", "xm"],
    ["", "", 1, 2, 2, "X"],
    ["", "", 0.5, 12, 30.1, 4],
    *([y, i, "AHB"[a], "AHB"[b], "ACD-"[a + b // 2], "AH"[a % 2]] for i, a, b, y in STUDY),
]
PHENOTYPES = text([["FID", "IID", "y"], *(["f", i, y] for i, _, _, y in STUDY[::-1])], " ")
FAMILY = [["f", i, 0, 0, 1, (1, 2, 0, -9)[n % 4]] for n, (i, *_) in enumerate(STUDY)]
VCF_HEADER = "##fileformat=VCFv4.2\n" + text(
    [["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *(row[0] for row in STUDY)]],
    "\t",
)


def bed(*markers):
    """Two bits a call, low bits first: 00 is two copies of the .bim's column 5, 10 one, 11 none, 01 missing."""
    bits = {2: 0b00, 1: 0b10, 0: 0b11, None: 0b01}
    return b"\x6c\x1b\x01" + bytes(
        sum(bits[copies] << 2 * place for place, copies in enumerate(marker[start : start + 4]))
        for marker in markers
        for start in range(0, len(marker), 4)
    )


def variant(name, calls, ref="T", alt="C", chromosome="1"):
    return text([[chromosome, 100, name, ref, alt, ".", ".", ".", "GT", *calls]], "\t")


BED_SET = {
    "s.bed": bed(A, B, [None, *A[1:]]),
    "s.bim": "1\tsnp1\t0\t5\tA\tT\n2 snp2 0 9 G C\n23 xm 0 9 G C\n",
    "s.fam": text(FAMILY, " "),
}
QTL2 = {
    "c.yaml": "crosstype: f2\ngeno: g.csv\npheno: [../up/p.csv]\ngmap: m.csv\nx_chr: 20\n"
    "alleles: [S, N]\ngenotypes: {SS: 1, SN: 2, NN: 3, notSS: 5}\nna.strings: ['-', NA]\n",
    "g.csv": "# made by hand\n" + text(row[:3] for row in rows(*[("SS", "SN", "NN")] * 2)),
    "p.csv": text([["id", "y"], *([i, y] for i, _, _, y in STUDY[::-1])]),
    "m.csv": "marker,chr,pos\nsnp1,1,0\nsnp2,2,0\n",
}
VCF = VCF_HEADER + variant("snp1", [("0/0", "1|0", "1/1")[a] for a in A])
VCF += variant("snp2", [("0|0", "0/2", "2/2")[b] for b in B], alt="G,A")
FORMATS = {
    "rqtl_csv": {"c.csv": text(CROSS)},
    "rqtl_csv without positions": {"c.csv": text(CROSS[:2] + CROSS[3:])},
    "rqtl_csv from Excel": {"c.csv": "My cross\n" + text(CROSS, ";").replace(".", ",")},
    "rqtl_csv split": {
        "g.csv": text(row[1:] for row in CROSS),
        "p.csv": text(r[:2] for r in CROSS[:1] + CROSS[:2:-1]),
    },
    "rqtl_csvr": {"c.csv": text(zip(*CROSS, strict=True))},
    "rqtl_csv with remarks": {
        "c.csv": text([*row, ("note", "", "", "ok")[min(n, 3)]] for n, row in enumerate(CROSS))
    },
    "qtl2": QTL2,
    "qtl2 from Excel": QTL2 | {"g.csv": "Title\n" + QTL2["g.csv"].replace(",", ";").replace("SN", "sn")},
    "qtl2 transposed": QTL2
    | {
        "c.yaml": QTL2["c.yaml"] + "geno_transposed: true\n",
        "g.csv": text(list(zip(*rows(*[("SS", "SN", "NN")] * 2), strict=True))[:3]),
    },
    "plink_bed": BED_SET | {"p.txt": PHENOTYPES},
    "plink_ped": {
        "s.ped": text(
            (
                [*f, ("A A", "G A", "G G")[a], ("1 1", "1 2", "2 2")[b]]
                for f, a, b in zip(FAMILY, A, B, strict=True)
            ),
            " ",
        ),
        "s.map": "1 snp1 0 5\n2 snp2 0 9\n",
        "p.txt": PHENOTYPES,
    },
    "plink_raw": {
        "s.raw": "FID IID PAT MAT SEX PHENOTYPE snp1_A snp2_G(/C)\n"
        + text(([*f, a, b] for f, a, b in zip(FAMILY, A, B, strict=True)), " "),
        "p.txt": PHENOTYPES,
    },
    "vcf": {"s.vcf.gz": gzip.compress(VCF.replace("\n", " \r\n").encode()), "p.csv": QTL2["p.csv"]},
}


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_study(name):
    dataset = upload(FORMATS[name])
    assert is_the_study(observe(dataset, diallelic=True))
    assert dataset.overview.format == name.split()[0]


@pytest.mark.parametrize(
    ("name", "alleles"),
    [("qtl2", "SN"), ("plink_bed", "TA"), ("vcf", "TC"), ("plink_ped", "AG"), ("rqtl_csv", "AB")],
)
def test_the_format_decides_which_allele_is_first(name, alleles):
    assert observe(upload(FORMATS[name])).account.a.alleles == list(alleles)


def test_declared_genotypes_can_turn_a_format_s_order_round():
    data = observe(upload(FORMATS["plink_bed"]), a={"column": "snp1", "genotypes": ["AA", "AT", "TT"]})
    assert (data.loci[0].codes.tolist(), data.account.a.alleles) == ([2 - a for a in A], ["A", "T"])


def test_declaring_a_format_s_own_order_keeps_its_allele_names():
    data = observe(upload(FORMATS["vcf"]), a={"column": "snp1", "genotypes": ["TT", "TC", "CC"]})
    assert (data.loci[0].codes.tolist(), data.account.a.alleles) == (A, ["T", "C"])


def test_a_table_beside_a_qtl2_set_is_joined():
    dataset = upload(QTL2 | {"more.csv": "id,z\ns00,4\ns01,5\n", "README.txt": "Hello"})
    assert observe(dataset, trait={"column": "z", "type": "quantitative"}).values.tolist() == [4, 5]


def test_partial_calls_are_missing_even_at_a_dominant_marker():
    data = observe(upload(FORMATS["rqtl_csv"]), b={"column": "partial"})
    assert data.account.sample_size == sum(row[4] == "A" for row in CROSS)


def test_a_plain_table_whose_first_samples_lack_a_trait_is_not_a_cross():
    table = [["y", "snp1", "snp2"], ["", 1, 2], ["", 2, 1], *([y, a, b] for _, a, b, y in STUDY)]
    assert observe(upload({"t.csv": text(table)})).account.excluded_count == 2


@pytest.mark.parametrize(
    "files",
    [
        FORMATS["rqtl_csv"],
        FORMATS["plink_bed"],
        {"s.vcf": VCF + variant("xm", "01" * 12, chromosome="chr23"), "p.csv": QTL2["p.csv"]},
    ],
)
def test_an_x_linked_locus_is_refused(files):
    assert "not autosomal" in refusal(observe, upload(files), b={"column": "xm"})


def test_an_x_linked_locus_can_be_declared_autosomal():
    data = observe(upload(FORMATS["plink_bed"]), b={"column": "xm", "autosomal": True})
    assert data.loci[1].codes.tolist() == A[1:]


def test_plink_s_status_needs_no_declaring():
    data = observe(upload(BED_SET), trait={"column": "PHENOTYPE"})
    assert (data.values.tolist(), data.account.excluded_count) == ([0, 1] * 6, 12)


def test_minus_nine_is_missing_in_a_plink_phenotype_file():
    for name, header, column in (("p.txt", "#FID IID y\n", "y"), ("p.phe", "", "PHENO1")):
        dataset = upload(BED_SET | {name: header + "f s00 -9\nf s01 2.5\nf s02 -3\n"})
        assert observe(dataset, trait={"column": column, "type": "quantitative"}).values.tolist() == [2.5, -3]


def test_inbred_lines_have_no_heterozygote():
    control = "crosstype: riself\ngeno: g.csv\npheno: p.csv\ngenotypes: {L: 1, C: 2}\n"
    files = {"c.yml": control, "g.csv": text(row[:3] for row in rows("LCC", "LLC")), "p.csv": QTL2["p.csv"]}
    assert observe(upload(files)).loci[0].codes.tolist() == [2 * (a > 0) for a in A]


def test_a_vcf_gives_each_sample_its_own_alleles():
    frame = upload(FORMATS["vcf"]).to_frame()
    # The second variant lists the ALT alleles G and A, and only A occurs.
    expected = [[i, ("T/T", "T/C", "C/C")[a], ("T/T", "T/A", "A/A")[b], y] for i, a, b, y in STUDY]
    assert frame[["id", "snp1", "snp2", "y"]].to_numpy().tolist() == expected


def test_vcf_calls_that_are_partial_or_multi_allelic():
    calls = ["./.", "./1", "1", ".", "0/1/1", "2/1", "0/0", "1/2"] * 3
    dataset = upload({"s.vcf": VCF + variant(".", calls, alt="C,G"), "p.csv": QTL2["p.csv"]})
    column = next(column for column in dataset.details.columns if column.name == "1:100")
    assert (column.labels, column.missing_count) == (["C/G", "T/T"], 15)


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"s.bed": BED_SET["s.bed"], "s.fam": BED_SET["s.fam"]}, ".bim"),
        (BED_SET | {"s.bed": BED_SET["s.bed"][:-1]}, "24 samples and 3 variants"),
        (BED_SET | {"s.bim": "1 snp1 0 5 A T\n2 snp2 0 9 G\n"}, "s.bim, row 2"),
        ({"s.vcf": VCF[:-9]}, "row 4"),
        ({"s.vcf": VCF.replace("1|0", "x|0")}, "row 3"),
        ({"s.vcf": VCF.replace("1|0", "5|0")}, "row 3"),
        (QTL2 | {"c.yaml": QTL2["c.yaml"].replace("g.csv", "/etc/passwd")}, "not in the upload"),
        ({"c.yaml": "crosstype: f2\ngeno: []"}, "not a valid qtl2 control file"),
        (QTL2 | {"c.yaml": "geno: [1, {"}, "not a valid qtl2 control file"),
        (QTL2 | {"g.csv": QTL2["g.csv"].replace("SN", "SX", 1)}, "not 'SX'"),
    ],
)
def test_a_broken_set_is_named(files, words):
    assert words in refusal(upload, files)
