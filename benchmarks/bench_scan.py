"""Pair scans beside PLINK 1.9 and R/qtl. A slow peer is timed on fewer markers, and rates are compared."""

import math
import operator
import resource
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np

from benchmarks.measure import cpu_seconds, report, run_r
from tests.plink import epistasis, write_bed
from tests.running import running_service
from twolocus.engine.scan.passes import scan_pairs
from twolocus.engine.scan.packed import Options, Study

SAMPLES, MARKERS, MORE_MARKERS, FEW_MARKERS = 2000, 4000, 12_650, 600
BOOST = "--fast-epistasis", "boost", "--epi1", "1e-4"
RATE = operator.itemgetter(0)


def main() -> None:
    rng = np.random.default_rng(1)
    frequencies = rng.uniform(0.05, 0.5, MORE_MARKERS)
    markers = np.array([rng.binomial(2, frequency, SAMPLES) for frequency in frequencies], dtype=np.int8)
    covariates = rng.normal(size=(SAMPLES, 3))
    level = 0.5 * covariates[:, 0] + rng.logistic(size=SAMPLES)
    status = (level > 0).astype(int)
    gappy = np.where(rng.random((MARKERS, SAMPLES)) < 0.02, -1, markers[:MARKERS])
    with tempfile.TemporaryDirectory() as folder:
        prefix = Path(folder) / "study"
        for name, calls in (("", markers[:MARKERS]), (", 2% missing", gappy), ("", markers)):
            tries = range(3 if len(calls) == MARKERS else 1)
            theirs, statistics = max((plink_rate(prefix, calls, status + 1, *BOOST) for _ in tries), key=RATE)
            ours, result = max((our_rate(calls, status) for _ in tries), key=RATE)
            _compare(f"{len(calls):,} markers{name}", ours, theirs, "boost", 1)
            _agree(result, statistics)
        slow = plink_rate(prefix, markers[:FEW_MARKERS], status + 1, "--epistasis")[0]
        for test in ("interaction", "additive_by_additive"):
            _compare(test, our_rate(markers[:MARKERS], status, test=test)[0], slow, "--epistasis", 20)
        slow = plink_rate(prefix, markers[:FEW_MARKERS], level, "--epistasis")[0]
        _compare("quantitative", our_rate(markers[:2000], level)[0], slow, "--epistasis")
        files = write_bed(prefix, markers[:MARKERS], status + 1)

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
        scan_pairs(Study.of(markers[:count], status, Options(replicates=0), binary=True))
        report(f"peak memory, {count:,} markers", f"{tracemalloc.get_traced_memory()[1] / 2**20:.0f} MiB")
        tracemalloc.stop()
    _listeria()
    _jobs(files)


def our_rate(markers, trait, covariates=None, replicates=0, test="interaction"):
    """Pairs a second, with the packing of the genotypes, the top 100 and the grid."""
    options, binary, results = Options(test, replicates=replicates), trait.dtype.kind == "i", []

    def scan(count):
        results.append(
            scan_pairs(Study.of(markers[:count], trait, options, binary=binary, covariates=covariates))
        )

    scan(5)
    started = time.process_time()
    scan(len(markers))
    return results[-1].pair_count / (time.process_time() - started), results[-1]


def plink_rate(prefix, markers, phenotype, *options):
    write_bed(prefix, markers, phenotype)
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    statistics = epistasis(prefix, *options)
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return math.comb(len(markers), 2) / seconds, statistics


def _compare(what, ours, theirs, peer, target=None):
    figure = f"{ours:,.0f} pairs a second, {ours / theirs:.1f} times {peer} ({theirs:,.0f})"
    report(what, figure, f"{target} times" if target else "", not target or ours >= target * theirs)


def _agree(result, theirs):
    ours = {(f"m{pair.a}", f"m{pair.b}"): pair.statistic for pair in result.pairs if pair.totals.all()}
    listed = {(f"m{pair.a}", f"m{pair.b}") for pair in result.pairs}
    gaps = [abs(statistic - theirs.get(pair, 0)) for pair, statistic in ours.items()]
    overlooked = {
        pair for pair, statistic in theirs.items() if statistic > min(ours.values()) + 0.01
    } - listed
    figure = f"{len(ours)} of the top 100 have nine cells; largest gap {max(gaps):.4f}; {len(overlooked)} overlooked"
    report("  agreement with boost", figure, "0.01 and none", max(gaps) < 0.01 and not overlooked)


def _listeria():
    peer = run_r("scan.R", {"em": list(range(1, 20)), "hk": [5, 13]})
    markers, died = np.array(peer["markers"]), np.array(peer["died"])
    seconds = cpu_seconds(lambda: scan_pairs(Study.of(markers, died, Options(replicates=0), binary=True)))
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
