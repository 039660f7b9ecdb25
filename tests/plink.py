"""PLINK 1.9 as an outside reference."""

import subprocess

import numpy as np
from bed_reader import to_bed


def write_bed(prefix, markers, phenotype, chromosomes=None, spacing=1):
    """Marker i is named m{i}. A binary phenotype is 1 or 2. Returns the files by name, ready to upload."""
    count, size = markers.shape
    properties = {
        "iid": [f"s{index}" for index in range(size)],
        "pheno": list(map(str, phenotype)),
        "sid": [f"m{index}" for index in range(count)],
        "chromosome": chromosomes or ["1"] * count,
        "bp_position": spacing * np.arange(count) + 1,
        "allele_1": ["A"] * count,
        "allele_2": ["G"] * count,
    }
    calls = np.where(markers < 0, -127, markers).astype(np.int8).T
    to_bed(prefix.with_suffix(".bed"), calls, properties=properties, num_threads=1)
    return {f"study{end}": prefix.with_suffix(end).read_bytes() for end in (".bed", ".bim", ".fam")}


def epistasis(prefix, *options):
    """The statistic of each pair that PLINK reports, by its markers' names."""
    command = [
        "plink1.9",
        "--bfile",
        prefix,
        "--out",
        prefix,
        "--allow-no-sex",
        "--threads",
        "1",
        "--memory",
        "1000",
    ]
    subprocess.run([*command, *options], check=True, stdout=subprocess.DEVNULL)
    (report,) = (path for end in (".epi.cc", ".epi.qt") if (path := prefix.with_suffix(end)).exists())
    header, *rows = map(str.split, report.read_text().splitlines())
    report.unlink()
    return {(row[1], row[3]): float(row[header.index("STAT")]) for row in rows}
