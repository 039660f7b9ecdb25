"""Pair scans beside PLINK 1.9. A slow peer is timed on fewer markers, and rates are compared."""

import math
import os
import re
import resource
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from llvmlite.binding import get_host_cpu_features

import twolocus as tl
from benchmarks.measure import core_seconds, report, wait_until_idle
from tests.engine.scan.examples import null_of, packed
from tests.plink import epistasis, write_bed
from tests.running import running_service
from twolocus.engine.scan.effort import divide, effort_of
from twolocus.engine.scan.passes import merge, observe, resample
from twolocus.engine.scan.records import EARLIER, LATER, STATISTIC

SAMPLES, MARKERS, FEW_MARKERS = 2000, 4000, 500
BOOST = "--fast-epistasis", "boost", "--epi1", "1e-4"


def study(count, size=SAMPLES, frequencies=(0.05, 0.5), width=3):
    """Markers, covariates and a level, whose sign is the status."""
    rng = np.random.default_rng(1)
    covariates = rng.normal(size=(size, width))
    level = 0.5 * covariates[:, 0] + rng.logistic(size=size)
    chances = rng.uniform(*frequencies, count)
    return (
        np.array([(rng.random((2, size)) < each).sum(axis=0, dtype=np.int8) for each in chances]),
        covariates,
        level,
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        _beside_plink(Path(folder) / "study")
        print("Without AVX-512:", flush=True)
        _beside_plink(Path(folder) / "study", **_without_avx512(folder))
    _other_settings()
    _with_kinship()


def _without_avx512(folder):
    features = re.sub(r"\+(avx512|avx10|evex512)", r"-\1", get_host_cpu_features().flatten())
    return {"NUMBA_CPU_FEATURES": features, "TWOLOCUS_CACHE_DIR": folder, "OPENBLAS_CORETYPE": "Haswell"}


def _with_kinship():
    """Sibships of five, whose relationships only the markers show."""
    rng = np.random.default_rng(1)
    parents = rng.random((4, 10_000, SAMPLES // 5)) < rng.uniform(0.05, 0.5, (10_000, 1))
    parents = parents.repeat(5, axis=2)
    markers = sum(
        np.where(rng.random(parents.shape[1:]) < 0.5, *parents[start : start + 2]) for start in (0, 2)
    )
    level = rng.normal(size=SAMPLES // 5).repeat(5) + rng.normal(size=SAMPLES)
    for kind, trait in (("binary", 1 + (level > 0)), ("quantitative", level)):
        with tempfile.TemporaryDirectory() as folder:
            write_bed(Path(folder) / "study", markers, trait, spacing=5000)
            data = tl.read(folder)
        started = time.process_time()
        found = tl.scan_pairs(data, trait={"column": "PHENOTYPE", "type": kind}, replicates=0, cores=1)
        rate = found.pair_count / (time.process_time() - started)
        report(
            f"kinship from {found.relatives.kinship_markers:,} markers, {kind}",
            f"{rate / 1e6:.3g} million tests a second",
        )


def _beside_plink(prefix, **variables):
    markers, covariates, level = study(60_000)
    status, gappy = 1 + (level > 0), markers[:40_000].copy()
    gappy.flat[np.random.default_rng(2).integers(gappy.size, size=gappy.size // 50)] = -1
    table = pd.DataFrame(covariates, columns=list("xyz")).assign(IID=[f"s{row}" for row in range(SAMPLES)])
    adjusted = {"covariates": list("xyz")}
    with mock.patch.dict(os.environ, variables), running_service(processes=1) as service:
        wait_until_idle(service)
        for name, calls, trait, fields, peer, target in (
            ("binary", markers, status, {}, BOOST, 12),
            ("binary, 2% missing", gappy, status, {}, BOOST, 6),
            ("quantitative", markers[:20_000], level, {}, ["--epistasis"], 5),
            ("binary, 3 covariates", markers[:20_000], status, adjusted, ["--epistasis"], 12),
        ):
            theirs, statistics = plink_rate(
                prefix, calls[: MARKERS if peer is BOOST else FEW_MARKERS], trait, *peer
            )
            for count in (50, MARKERS, 10_000, len(calls)):
                files = write_bed(prefix, calls[:count], trait, spacing=5000) | (
                    {"x.csv": table.to_csv(index=False)} if fields else {}
                )
                column = {"column": "PHENOTYPE", "type": "binary" if trait is status else "quantitative"}
                body = {
                    "dataset_id": service.client.upload(files)["id"],
                    "trait": column,
                    "replicates": 0,
                } | fields
                before = core_seconds(service)
                service.client.analyse("pair-scans", body)
                if count > 50:
                    ours = math.comb(count, 2) / (core_seconds(service) - before)
                    _compare(f"{name}, {count:,} markers", ours, theirs, peer[0], target)
            if peer is BOOST:
                _agree(calls, scan(calls[:MARKERS], level > 0), statistics)


def _other_settings():
    for name, shape, test in (
        ("2,000 samples", {}, "interaction"),
        ("200 samples", {"size": 200}, "interaction"),
        ("20,000 samples", {"size": 20_000}, "interaction"),
        ("rare alleles", {"frequencies": (0.01, 0.05)}, "interaction"),
        ("1 d.f.", {}, "additive_by_additive"),
    ):
        markers, _, level = study(8000, **shape)
        for kind, trait in (("binary", level > 0), ("quantitative", level)):
            _report_rate(f"{name}, {kind}", markers, trait, test=test)
    markers, covariates, level = study(MARKERS, width=10)
    _report_rate("10 covariates, quantitative", markers, level, covariates)
    _report_rate("10 covariates, binary", markers[:2000], level > 0, covariates)
    _report_rate(
        "3 covariates, one of them very strong, binary",
        markers,
        level + 3 * covariates[:, 0] > 0,
        covariates[:, :3],
    )
    _report_rate(
        "3 covariates, 1 d.f., binary", markers, level > 0, covariates[:, :3], test="additive_by_additive"
    )
    for name, trait, count, adjusted in (
        ("binary", level > 0, 1000, None),
        ("binary, 3 covariates", level > 0, 300, covariates[:, :3]),
        ("quantitative", level, 600, None),
        ("quantitative, 3 covariates", level, 600, covariates[:, :3]),
    ):
        _report_rate(f"{name}, 199 replicates", markers[:count], trait, adjusted, replicates=199)


def _report_rate(name, markers, trait, covariates=None, replicates=0, test="interaction"):
    """With the packing of the genotypes, the top 100 and the grid."""
    scan(markers[:120], trait, covariates, test=test)
    started = time.process_time()
    scan(markers, trait, covariates, replicates, test)
    seconds = time.process_time() - started
    whole = packed(markers, trait, covariates, test=test, replicates=replicates)
    rate = (1 + replicates) * math.comb(len(markers), 2) / seconds
    share = effort_of(whole).seconds(whole.pairs, whole.request) / seconds
    figure = f"{rate / 1e6:.3g} million tests a second; estimated at {share:.2f} of its time"
    report(f"{name}, {len(markers):,} markers", figure, "within twofold", 0.5 <= share <= 2)


def scan(markers, trait, covariates=None, replicates=0, test="interaction"):
    """The work of a scan, in the blocks and chunks of a job, without reading the data or writing the result."""
    null, guarded = null_of(packed(markers, trait, covariates, test=test, replicates=replicates))
    findings = merge(guarded, (observe(guarded, block) for block in divide(guarded)[1]))
    if replicates:
        schedule, blocks = divide(guarded, replicates)
        for chunk in schedule:
            for point in chunk.points:
                resample(guarded, null, blocks[point], chunk.replicates)
    return findings


def plink_rate(prefix, markers, phenotype, *options):
    write_bed(prefix, markers, phenotype)
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    statistics = epistasis(prefix, *options)
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return math.comb(len(markers), 2) / seconds, statistics


def _compare(what, ours, theirs, peer, target=None):
    figure = f"{ours:,.0f} pairs a second, {ours / theirs:.1f} times {peer} ({theirs:,.0f})"
    report(what, figure, f"{target} times" if target else "", not target or ours >= target * theirs)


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
