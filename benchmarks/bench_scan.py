"""Pair scans beside PLINK 1.9 and R/qtl. A slow peer is timed on fewer markers, and rates are compared."""

import math
import operator
import resource
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np

import twolocus as tl
from benchmarks.measure import cpu_seconds, report, run_r
from tests.engine.scan.examples import null_of, packed
from tests.plink import epistasis, write_bed
from tests.running import running_service
from twolocus.engine.scan.effort import divide
from twolocus.engine.scan.passes import merge, observe, resample
from twolocus.engine.scan.records import EARLIER, LATER, STATISTIC

SAMPLES, MARKERS, MORE_MARKERS, FEW_MARKERS = 2000, 4000, 12_650, 600
BOOST = "--fast-epistasis", "boost", "--epi1", "1e-4"
RATE = operator.itemgetter(0)


def main() -> None:
    rng = np.random.default_rng(1)
    frequencies = rng.uniform(0.05, 0.5, MORE_MARKERS)
    markers = np.array([rng.binomial(2, frequency, SAMPLES) for frequency in frequencies], dtype=np.int8)
    covariates = rng.normal(size=(SAMPLES, 3))
    level = 0.5 * covariates[:, 0] + rng.logistic(size=SAMPLES)
    status = level > 0
    gappy = np.where(rng.random((MARKERS, SAMPLES)) < 0.02, -1, markers[:MARKERS])
    with tempfile.TemporaryDirectory() as folder:
        prefix = Path(folder) / "study"
        for name, calls in (("", markers[:MARKERS]), (", 2% missing", gappy), ("", markers)):
            tries = range(3 if len(calls) == MARKERS else 1)
            theirs, statistics = max((plink_rate(prefix, calls, status + 1, *BOOST) for _ in tries), key=RATE)
            ours, findings = max((our_rate(calls, status) for _ in tries), key=RATE)
            _compare(f"{len(calls):,} markers{name}", ours, theirs, "boost", 1)
            _agree(calls, findings, statistics)
        slow = plink_rate(prefix, markers[:FEW_MARKERS], status + 1, "--epistasis")[0]
        for test in ("interaction", "additive_by_additive"):
            _compare(test, our_rate(markers[:MARKERS], status, test=test)[0], slow, "--epistasis", 20)
        slow = plink_rate(prefix, markers[:FEW_MARKERS], level, "--epistasis")[0]
        _compare("quantitative", our_rate(markers[:2000], level)[0], slow, "--epistasis")
        files = write_bed(prefix, markers[:MARKERS], status + 1)
        _whole_call(tl.read(prefix.with_suffix(".bed")))

    for name, trait, count, adjusted in (
        ("binary", status, 500, None),
        ("binary, 3 covariates", status, 70, covariates),
        ("quantitative", level, 300, None),
        ("quantitative, 3 covariates", level, 300, covariates),
    ):
        rate = our_rate(markers[:count], trait, adjusted, replicates=199)[0]
        report(f"{name}, {count} markers, 199 replicates", f"{200 * rate / 1e6:.2f} million tests a second")
    rate = our_rate(markers[:1000], status, covariates)[0]
    report("binary, 3 covariates, 1,000 markers", f"{rate:,.0f} pairs a second")
    for count in (MARKERS, MORE_MARKERS):
        tracemalloc.start()
        scan(markers[:count], status)
        report(f"peak memory, {count:,} markers", f"{tracemalloc.get_traced_memory()[1] / 2**20:.0f} MiB")
        tracemalloc.stop()
    _listeria()
    _jobs(files)


def scan(markers, trait, covariates=None, replicates=0, test="interaction"):
    """The work of a scan, in the blocks and chunks of a job, without reading the data or writing the result."""
    null, study = null_of(packed(markers, trait, covariates, test=test, replicates=replicates))
    findings = merge(study, (observe(study, block) for block in divide(study, 1)[1]))
    if replicates:
        schedule, blocks = divide(study, replicates)
        for chunk in schedule:
            for point in chunk.points:
                resample(study, null, blocks[point], chunk.replicates)
    return findings


def our_rate(markers, trait, covariates=None, **options):
    """Pairs a second, with the packing of the genotypes, the top 100 and the grid."""
    scan(markers[:5], trait, covariates, **options)
    started = time.process_time()
    findings = scan(markers, trait, covariates, **options)
    return math.comb(len(markers), 2) / (time.process_time() - started), findings


def plink_rate(prefix, markers, phenotype, *options):
    write_bed(prefix, markers, phenotype)
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    statistics = epistasis(prefix, *options)
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return math.comb(len(markers), 2) / seconds, statistics


def _compare(what, ours, theirs, peer, target=None):
    figure = f"{ours:,.0f} pairs a second, {ours / theirs:.1f} times {peer} ({theirs:,.0f})"
    report(what, figure, f"{target} times" if target else "", not target or ours >= target * theirs)


def _whole_call(dataset):
    fields = {"trait": {"column": "PHENOTYPE"}, "replicates": 0, "seed": 1, "cores": 1, "progress": False}
    seconds = cpu_seconds(lambda: tl.scan_pairs(dataset, **fields), repeats=2)
    rate = math.comb(MARKERS, 2) / seconds
    report(f"{MARKERS:,} markers as a call, from a dataset", f"{rate:,.0f} pairs a second ({seconds:.2f} s)")


def _agree(markers, findings, theirs):
    ours, listed = {}, set()
    for row in findings.top:
        a, b = int(row[EARLIER]), int(row[LATER])
        listed.add(pair := (f"m{a}", f"m{b}"))
        cells = (3 * markers[a] + markers[b])[(markers[a] >= 0) & (markers[b] >= 0)]
        if len(np.unique(cells)) == 9:
            ours[pair] = row[STATISTIC]
    gaps = [abs(statistic - theirs.get(pair, 0)) for pair, statistic in ours.items()]
    overlooked = {
        pair for pair, statistic in theirs.items() if statistic > min(ours.values()) + 0.01
    } - listed
    figure = f"{len(ours)} of the top 100 have nine cells; largest gap {max(gaps):.4f}; {len(overlooked)} overlooked"
    report("  agreement with boost", figure, "0.01 and none", max(gaps) < 0.01 and not overlooked)


def _listeria():
    peer = run_r("scan.R", {"em": list(range(1, 20)), "hk": [5, 13]})
    markers, died = np.array(peer["markers"]), np.array(peer["died"], dtype=bool)
    seconds = cpu_seconds(lambda: scan(markers, died))
    for method, theirs in peer["timings"].items():
        rates = math.comb(len(markers), 2) / seconds, math.comb(theirs["markers"], 2) / theirs["seconds"]
        _compare(f"Listeria, {len(markers)} markers", *rates, f"scantwo's {method}", 20)


def _jobs(files):
    with running_service() as service:
        body = {"dataset_id": service.client.upload(files)["id"], "trait": {"column": "PHENOTYPE"}, "seed": 1}
        some = [f"m{index}" for index in range(1000)]
        for name, options in (
            ("4,000 markers, no replicates", {"replicates": 0}),
            ("1,000 markers, default", {"markers": some}),
        ):
            started = time.perf_counter()
            service.client.analyse("pair-scans", body | options)
            report(f"job, {name}", f"{time.perf_counter() - started:.1f} s")
