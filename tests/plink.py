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


def linked_markers(rng, count, size, frequencies=(0.05, 0.5), run=10):
    """In runs that share their haplotypes' ranks, more or less closely."""
    ranks = np.repeat(rng.random((-(-count // run), 2, size), np.float32), run, axis=0)[:count]
    own = rng.random((count, 2, size), np.float32)
    # One number serves both to choose whether a haplotype keeps its run's rank, and as its new one.
    looseness = rng.uniform(0.01, 0.5, (count, 1, 1)).astype(np.float32)
    ranks = np.where(own < looseness, own / looseness, ranks)
    return (ranks < rng.uniform(*frequencies, (count, 1, 1))).sum(axis=1, dtype=np.int8)


def write_array(prefix, count, size, seed=1):
    """A case-control array on 22 chromosomes, written piece by piece. Gives the names of a pair that interacts."""
    rng, step = np.random.default_rng(seed), 2000
    planted, calls = (count // 5, 3 * count // 4), []
    with prefix.with_suffix(".bed").open("wb") as bed:
        bed.write(b"\x6c\x1b\x01")
        for start in range(0, count, step):
            markers = linked_markers(rng, min(step, count - start), size)
            for place in (each - start for each in planted if start <= each < start + step):
                markers[place] = (rng.random((2, size)) < 0.4).sum(axis=0)
                calls.append(markers[place] == 1)
            codes = np.pad(np.array([3, 2, 0], np.uint8)[markers], [(0, 0), (0, -size % 4)])
            bed.write(sum(codes[:, place::4] << 2 * place for place in range(4)).tobytes())
    status = 1 + (rng.random(size) < np.where(calls[0] ^ calls[1], 0.62, 0.38))
    on_each = -(-count // 22)
    prefix.with_suffix(".bim").write_text(
        "".join(f"{1 + i // on_each} rs{i} 0 {5000 * (1 + i % on_each)} G A\n" for i in range(count))
    )
    prefix.with_suffix(".fam").write_text(
        "".join(f"s{i} s{i} 0 0 {1 + i % 2} {each}\n" for i, each in enumerate(status))
    )
    return tuple(f"rs{place}" for place in planted)
