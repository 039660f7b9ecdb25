import gzip
import itertools
import tempfile
from pathlib import Path

import cyvcf2
import numpy as np
import pgenlib
import pytest
import zstandard

import twolocus as tl
from tests.inputs.reading import IDS, STUDY, A, B, Y, is_the_study, observe, refusal, rows, text, upload
from tests.inputs.test_tables import zipped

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
CSVSR = [["id", "", "", *IDS], ["snp1", 1, 0, *("AHB"[a] for a in A)], ["snp2", 2, 0, *("AHB"[b] for b in B)]]


def as_bcf(vcf):
    with tempfile.TemporaryDirectory() as folder:
        declared = vcf.replace(
            "#CHROM", '##contig=<ID=1>\n##FORMAT=<ID=GT,Number=1,Type=String,Description="">\n#CHROM'
        )
        Path(folder, "s.vcf").write_text(declared)
        reader = cyvcf2.VCF(f"{folder}/s.vcf")
        writer = cyvcf2.Writer(f"{folder}/s.bcf", reader, mode="wb")
        for record in reader:
            writer.write_record(record)
        writer.close()
        return Path(folder, "s.bcf").read_bytes()


def as_pgen():
    """The second variant has three alleles, of which the middle one does not occur."""
    with tempfile.TemporaryDirectory() as folder:
        with pgenlib.PgenWriter(
            f"{folder}/s".encode(), len(A), 2, nonref_flags=False, allele_ct_limit=3
        ) as writer:
            writer.append_biallelic(np.array(A, np.int8))
            writer.append_alleles(
                np.array([[2 * (b > 1), 2 * (b > 0)] for b in B], np.int32).ravel(), allele_ct=3
            )
        return Path(folder, "s").read_bytes()


PGEN_SET = {
    "s.pgen": as_pgen(),
    "s.pvar.zst": zstandard.compress(
        b"##x\n#CHROM\tPOS\tID\tREF\tALT\n1\t5\tsnp1\tT\tA\n2\t9\tsnp2\tC\tG,T\n"
    ),
    "s.psam": text([["#IID", "y"], *([i, y] for i, _, _, y in STUDY)], " "),
}
FORMATS = {
    "rqtl_csvr split": {"p.csv": text([["y", *Y[::-1]], ["id", *IDS[::-1]]]), "g.csv": text(CSVSR)},
    "rqtl_csv in numbers": {
        "c.csv": text([CROSS[0][:4], CROSS[1][:4], *([y, i, a + 1, b + 1] for i, a, b, y in STUDY)])
    },
    "qtl2 with default codes": {
        "c.json": '{"crosstype": "f2", "geno": "g.csv", "pheno": "p.csv", "gmap": "m.csv", "gmap_transposed": true}',
        "g.csv": text(row[:3] for row in rows("AHB", "AHB")),
        "p.csv": QTL2["p.csv"],
        "m.csv": "marker,snp1,snp2\nchr,1,2\npos,0,0\n",
    },
    "plink_pgen": PGEN_SET,
    "bcf": {"s.bcf": as_bcf(VCF), "p.csv": QTL2["p.csv"]},
    "vcf with leading phases": {
        "s.vcf": VCF.replace("\t1|0", "\t|1|0").replace("\t0/2", "\t/0/2"),
        "p.csv": QTL2["p.csv"],
    },
    "vcf with several ids": {"s.vcf": VCF.replace("snp1", "rs7;snp1"), "p.csv": QTL2["p.csv"]},
    "vcf exported by PLINK": {
        "s.vcf": VCF.replace("\ts", "\tf_s").replace("f_snp", "snp"),
        "p.txt": PHENOTYPES,
    },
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


def test_partial_calls_of_both_kinds_are_missing():
    data = observe(upload(FORMATS["rqtl_csv"]), b={"column": "partial"})
    assert data.account.sample_size == sum(row[4] == "A" for row in CROSS)


def test_a_plain_table_whose_first_samples_lack_a_trait_is_not_a_cross():
    table = [["y", "snp1", "snp2"], ["", 1, 2], ["", 2, 1], *([y, a, b] for _, a, b, y in STUDY)]
    assert observe(upload({"t.csv": text(table)})).account.excluded_count == 2


@pytest.mark.parametrize(
    "files",
    [
        FORMATS["rqtl_csv"],
        {"s.vcf": VCF + variant("xm", "01" * 12, chromosome="chr23"), "p.csv": QTL2["p.csv"]},
    ],
)
def test_an_x_linked_locus_is_refused_without_sexes(files):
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
        (QTL2 | {"g.csv": QTL2["g.csv"].replace("S", "Z")}, "but most calls are"),
        (QTL2 | {"c.yaml": QTL2["c.yaml"].replace("f2", "riself")}, "riself has only the codes 1 to 2"),
        (QTL2 | {"c.yaml": QTL2["c.yaml"].replace("f2", "bc")}, "bc has only the codes 1 to 2"),
        (QTL2 | {"m.csv": "marker,chr,pos\nD1,1,0\nD2,2,0\n"}, "None of its markers"),
        (PGEN_SET | {"s.psam": PGEN_SET["s.psam"] + "extra 1\n"}, "25 samples and 2 variants"),
        (QTL2 | {"c.yaml": QTL2["c.yaml"].replace("f2", "4way")}, "no crosstype '4way'"),
        ({"s.vcf": VCF.replace("GT", "DS")}, "No variant has genotypes"),
        ({"s.bgen": b"\0" * 30}, "a BGEN file"),
        ({"s.tped": "1 rs1 0 1 A A"}, "transposed or long PLINK"),
        ({"export": b"PAR1\x15\0\0"}, "a Parquet file"),
        ({"q.txt": text([[1, 5, "A", "G", *["0/1"] * 9]] * 3, "\t")}, "Run it with -H"),
    ],
)
def test_a_broken_set_is_named(files, words):
    assert words in refusal(upload, files)


def notes_of(dataset):
    return " ".join(note.message for note in dataset.details.notes)


def raw(samples, header, flipped=False):
    body = ([*FAMILY[n], 2 - A[n] if flipped else A[n], B[n]] for n in samples)
    return f"FID IID PAT MAT SEX PHENOTYPE {header}\n" + text(body, " ")


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_batches_that_count_different_alleles_agree_in_any_order(order):
    files = [("1.raw", raw(range(12), "snp1_T snp2_G")), ("2.raw", raw(range(12, 24), "snp1_A snp2_G", True))]
    dataset = upload(dict([*files, ("p.txt", PHENOTYPES)][index] for index in order))
    assert is_the_study(data := observe(dataset, diallelic=True))
    assert data.account.a.alleles == ["A", "T"]
    assert [file.unmatched_count for file in dataset.details.files] == [0, 0, 0]


def test_a_batch_that_does_not_name_its_one_allele_has_no_calls():
    constant = "FID IID PAT MAT SEX PHENOTYPE snp1_0 snp2_G\n" + text(([*f, 0, 1] for f in FAMILY[12:]), " ")
    dataset = upload({"1.raw": raw(range(12), "snp1_T snp2_G"), "2.raw": constant, "p.txt": PHENOTYPES})
    assert observe(dataset).account.sample_size == 12
    assert "which allele" in notes_of(dataset)


def test_bed_batches_with_their_alleles_swapped_are_one_marker():
    first = {
        "1.bed": bed(A[:12], B[:12]),
        "1.bim": "1 snp1 0 5 T A\n2 snp2 0 9 G C\n",
        "1.fam": text(FAMILY[:12], " "),
    }
    second = {"2.bed": bed([2 - a for a in A[12:]], B[12:]), "2.bim": "1 snp1 0 5 A T\n2 snp2 0 9 G C\n"}
    assert is_the_study(
        observe(upload(first | second | {"2.fam": text(FAMILY[12:], " "), "p.txt": PHENOTYPES}))
    )


def test_plink_s_samples_are_named_by_family_and_id():
    elsewhere = PHENOTYPES.replace("f s03", "g s03")
    [exclusion] = observe(upload(BED_SET | {"p.txt": elsewhere})).account.exclusions
    assert (exclusion.reason, exclusion.samples) == ("unmatched_id", ["f s03", "g s03"])
    assert "FID" in refusal(upload, BED_SET | {"p.txt": PHENOTYPES.replace("f s", "g s")})
    assert is_the_study(observe(upload(BED_SET | {"p.txt": PHENOTYPES.replace("f s", "0 s")})))


def test_plink_2_s_missing_values():
    dataset = upload(BED_SET | {"p.txt": "#IID y site\ns00 -9 a\ns01 2.5 NONE\ns02 -3 a\ns03 -12 b\n"})
    assert observe(dataset, covariates=["site"]).values.tolist() == [-3, -12]


def test_a_zero_that_is_declared_quantitative_is_a_value():
    data = observe(upload(BED_SET), trait={"column": "PHENOTYPE", "type": "quantitative"})
    assert data.values.tolist() == [1, 2, 0] * 6


def test_a_covariate_file_is_no_raw_file():
    content = "FID IID PAT MAT SEX PHENOTYPE PC_1 age_y\n" + text(([*f, 0.5, 40] for f in FAMILY), " ")
    assert upload({"c.txt": content}).names[-2:] == ["PC_1", "age_y"]


def test_plink_s_failed_and_excluded_markers():
    files = BED_SET | {
        "s.bed": bed(A, B, [None] * 24, A),
        "s.bim": "1 a 0 5 A T\n2 b 0 9 G C\n3 c 0 9 0 0\n3 d 0 -9 G C\n",
    }
    dataset = upload(files | {"p.txt": PHENOTYPES})
    scan = tl.scan_pairs(dataset, trait={"column": "y", "type": "quantitative"}, replicates=0)
    assert {m.name: m.reason for m in scan.skipped_markers}["c"] == "no_calls"
    assert ("d" in dataset.names, scan.pair_count) == (False, 1)


def test_zero_is_an_allele_after_recode_01():
    ped = text(
        ([*f, *(("0 0", "0 1", "1 1")[g] for g in (a, b))] for f, a, b in zip(FAMILY, A, B, strict=True)), " "
    )
    assert is_the_study(observe(upload(FORMATS["plink_ped"] | {"s.ped": ped})))


@pytest.mark.parametrize(
    ("filters", "fields", "calls", "kept"),
    [
        ("LowQual", "GT", ["0/0", "0/1", "1/1"], 0),
        ("PASS", "GT:FT", ["0/0:PASS", "0/1:LowGQ", "1/1:."], 16),
        (".", "GT:DP", ["0/0:0", "0/0:9", "0/1:."], 16),
        (".", "GT:AD:DP", ["0/0:0,0:.", "0/0:3,0:3", "0/1"], 16),
    ],
)
def test_failed_calls_of_a_vcf_are_counted_and_can_be_kept(filters, fields, calls, kept):
    files = {"s.vcf": VCF + text([[1, 7, "m", "A", "G", ".", filters, ".", fields, *calls * 8]], "\t")}
    dataset = upload(files)
    assert dataset.to_frame().m.count() == kept
    assert f"missing: {24 - kept} " in notes_of(dataset)
    assert upload(files, keep_failed_calls=True).to_frame().m.count() == 24


def test_two_records_with_one_id_are_two_markers():
    content = VCF + variant("twice", ["0/1", "./."] * 12) + variant("twice", ["./.", "1/1"] * 12)
    assert upload({"s.vcf": content}).names[-2:] == ["twice (1)", "twice (2)"]


def test_haploid_calls_are_two_genotypes():
    dataset = upload({"s.vcf": VCF + variant("h", "01.1" * 6), "p.csv": QTL2["p.csv"]})
    assert observe(dataset, b={"column": "h"}).loci[1].codes.tolist() == [0, 2, 2] * 6


def test_qtl2_s_undeclared_labels_are_missing_and_counted():
    dataset = upload(QTL2 | {"g.csv": QTL2["g.csv"].replace("SN", "SX", 1)})
    assert observe(dataset).account.excluded_count == 1
    assert "'SX'" in notes_of(dataset)


def test_qtl2_s_files_are_told_apart_by_their_folders(tmp_path):
    table = rows("AHB", "AHB")
    files = {"x/c.yaml": "crosstype: f2\ngeno: [1/g.csv, 2/g.csv]\npheno: p.csv\n", "x/p.csv": QTL2["p.csv"]}
    files |= {f"x/{n}/g.csv": text([row[0], row[n]] for row in table) for n in (1, 2)}
    assert is_the_study(observe(upload({"x.zip": zipped(files)})))
    flat = {"c.yaml": files["x/c.yaml"], "p.csv": files["x/p.csv"], "g.csv": files["x/1/g.csv"]}
    assert "differ only in their folders" in refusal(upload, flat)


def test_a_dominant_marker_of_a_cross_is_tested_and_scanned():
    cross = [CROSS[0][:4], CROSS[1][:4], *([y, i, "AHB"[a], "ACC"[b]] for i, a, b, y in STUDY)]
    dataset, trait = upload({"c.csv": text(cross)}), {"column": "y", "type": "quantitative"}
    [pair] = tl.scan_pairs(dataset, trait=trait, replicates=0).pairs
    [test, *_] = tl.interaction_test(dataset, **pair.follow_up, replicates=0).tests
    assert (pair.df, test.df, pair.statistic) == (2, 2, pytest.approx(test.statistic, rel=0.05))


def test_a_stray_label_in_a_turned_batch_costs_only_its_own_sample():
    second = raw(range(12, 23), "snp1_A snp2_G", True) + "f s23 0 0 1 1 -1 0\n"
    dataset = upload({"1.raw": raw(range(12), "snp1_T snp2_G"), "2.raw": second, "p.txt": PHENOTYPES})
    assert observe(dataset).loci[0].codes.tolist() == A[:23]


def test_minus_nine_is_a_value_in_a_plain_table_whose_ids_are_called_iid():
    dataset = upload({"t.csv": "IID,g,y\ns1,AA,-9\ns2,AG,-12\ns3,GG,4\n"})
    assert observe(dataset, a={"column": "g"}, b=None).values.tolist() == [-9, -12, 4]
