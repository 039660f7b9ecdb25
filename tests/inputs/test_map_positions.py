"""Each format's map, as a dataset and a result show it."""

import pytest

from tests.inputs.reading import upload

CALLS = [["AA", "AG", "GG"][row % 3] for row in range(12)]
IDS = [f"s{row}" for row in range(12)]


def plink(centimorgans):
    ped = "".join(
        f"f{name} {name} 0 0 0 -9 {' '.join(call)}\n" for name, call in zip(IDS, CALLS, strict=True)
    )
    return {"s.ped": ped, "s.map": f"7 rs1 {centimorgans} 3000000123\n"}


def vcf():
    header = "\t".join(["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *IDS])
    row = "\t".join(["7", "1234", "rs1", "A", "G", ".", ".", ".", "GT", *["0/0", "0/1", "1/1"] * 4])
    return {"s.vcf": f"##fileformat=VCFv4.2\n{header}\n{row}\n"}


def qtl2(*maps):
    files = {"c.yaml": "crosstype: f2\ngeno: g.csv\ngmap: gmap.csv\npmap: pmap.csv\n"}
    files["g.csv"] = "id,rs1\n" + "".join(f"{name},{'AHB'[row % 3]}\n" for row, name in enumerate(IDS))
    places = {"gmap": 41.5, "pmap": 88.123456}
    return files | {f"{name}.csv": f"marker,chr,pos\nrs1,7,{places[name]}\n" for name in maps}


def rqtl(separator=",", position="41.5"):
    rows = [["y", "rs1"], ["", "7"], ["", position], *([str(row), "AHB"[row % 3]] for row in range(12))]
    return {"cross.csv": "\n".join(map(separator.join, rows))}


FILES = {
    "PLINK": (plink(41.5), 3_000_000_123, 41.5),
    "PLINK without a genetic map": (plink(0), 3_000_000_123, None),
    "VCF": (vcf(), 1234, None),
    "qtl2": (qtl2("gmap", "pmap"), 88_123_456, 41.5),
    "qtl2 without its physical map": (qtl2("gmap"), None, 41.5),
    "R/qtl": (rqtl(), None, 41.5),
    "R/qtl with decimal commas": (rqtl(";", "41,5"), None, 41.5),
    "markers in rows": (
        {"m.csv": f"snp,chr,pos,{','.join(IDS)}\nrs1,7,1234,{','.join(CALLS)}\n"},
        1234,
        None,
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_a_marker_keeps_its_place(name):
    files, position, centimorgans = FILES[name]
    [marker] = [column for column in upload(files).details.columns if column.name == "rs1"]
    assert (marker.chromosome, marker.position, marker.centimorgans) == ("7", position, centimorgans)
