"""Whole scans of crosses beside R/qtl's scantwo by EM, for the observed trait and for each replicate."""

import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import twolocus as tl
from benchmarks.measure import cpu_seconds, report, run_r
from tests.crosses import BINARY, QUANTITATIVE, simulated
from tests.running import running_service

REPLICATES, TARGET = 199, 20
CROSSES = {
    "hyper, a backcross": {"carried": "hyper"},
    "hyper, binary": {"carried": "hyper", "model": "binary", "below": 101},
    "listeria, an F2": {"carried": "listeria"},
    "listeria, binary": {"carried": "listeria", "model": "binary", "below": 264},
    "an F2 of 400, simulated": {},
}


def main() -> None:
    rng = np.random.default_rng(1)
    cross = simulated(rng, size=400, chromosomes=19, markers=4, spacing=22)
    cross = cross.with_traits(y=cross.traits.y + 0.4 * cross["3_1"] * (cross["8_2"] > 0)).at_random(rng, 0.1)
    with tempfile.TemporaryDirectory() as folder:
        for name, setting in CROSSES.items():
            (file := Path(folder) / "cross.csv").write_text(cross.csv())
            given = {"stem": str(file.with_suffix("")), "model": "normal", "step": 0} | setting
            theirs = run_r("scantwo.R", given)
            fields = {
                "trait": BINARY if given["model"] == "binary" else QUANTITATIVE,
                "step": given["step"],
                "seed": 1,
            }
            _compare(name, partial(tl.scan_pairs, tl.read(file), **fields, cores=1, progress=False), theirs)
            if name == next(iter(CROSSES)):
                _jobs(file.read_bytes(), fields)


def _compare(name, scan, theirs) -> None:
    once = cpu_seconds(partial(scan, replicates=0))
    each = cpu_seconds(partial(scan, replicates=REPLICATES), repeats=1) / (1 + REPLICATES)
    for what, seconds in (("one scan", once), (f"each of {1 + REPLICATES}", each)):
        ratio = theirs["seconds"] / seconds
        figure = f"{1e3 * seconds:.0f} ms, {ratio:.0f} times scantwo ({theirs['seconds']:.1f} s)"
        report(f"{name}, {what}", figure, f"{TARGET} times", ratio >= TARGET)
    ours = {peak.name: peak for peak in scan(replicates=0).peaks}
    gaps = [
        abs(getattr(ours[f"{peak['chr1']}:{peak['chr2']}"], f"lod_{name}") - peak[f"lod.{short}"])
        for peak in theirs["peaks"]
        if peak["chr1"] != peak["chr2"]
        for name, short in (("full", "full"), ("additive", "add"))
    ]
    report(
        "  LOD scores between chromosomes",
        f"{sum(gap > 0.01 for gap in gaps)} of {len(gaps)} differ by over 0.01; at most {max(gaps):.4f}",
    )


def _jobs(content, fields) -> None:
    with running_service() as service:
        body = {"dataset_id": service.client.upload({"cross.csv": content})["id"]} | fields
        service.client.analyse("pair-scans", body | {"replicates": 0})
        for replicates in (0, REPLICATES):
            started = time.perf_counter()
            service.client.analyse("pair-scans", body | {"replicates": replicates})
            report(f"  as a job, {replicates} replicates", f"{time.perf_counter() - started:.2f} s")
