"""An interaction test of 1,000,000 samples with five covariates, beside R's `glm`; conversions and power over HTTP."""

import io
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import twolocus as tl
from benchmarks.measure import cpu_seconds, report, run_r
from tests.running import Client, running_service
from twolocus.engine.interaction.request import InteractionTestRequest
from twolocus.engine.interaction.result import InteractionTestResult
from twolocus.engine.interaction.stages import ExamineData
from twolocus.engine.stages import Stage

SIZE = 1_000_000
COLUMNS = ["y", "a", "b", "x1", "x2", "x3", "x4", "x5"]
REQUEST = {
    "a": {"column": "a"},
    "b": {"column": "b"},
    "trait": {"column": "y", "affected": "1"},
    "covariates": COLUMNS[3:],
    "design": "population",
    "seed": 0,
}

RISKS = [0.005, 0.01, 0.03, 0.012, 0.04, 0.02, 0.05, 0.025, 0.08]
BINARY = {
    "model": {
        "form": "penetrance",
        "cells": [{"a": i // 3, "b": i % 3, "value": risk} for i, risk in enumerate(RISKS)],
    },
    "population": {"a": {"frequency": 0.3}, "b": {"frequency": 0.4}},
}
CASE_CONTROL = BINARY | {"case_fraction": 0.5, "alpha": 1e-8}
QUANTITATIVE = {
    "model": {"form": "variance_shares", "shares": {"add_add": 0.0025}},
    "design": "f2",
    "alpha": 1e-8,
}
AT_ONCE = {
    "conversion to logit effects": ("conversions", BINARY | {"link": "logit", "design_matrix": True}),
    "power, case-control": ("power", CASE_CONTROL | {"sample_size": 2000}),
    "sample size, case-control": ("power", CASE_CONTROL | {"power": 0.8}),
    "detectable effect, case-control": ("power", CASE_CONTROL | {"sample_size": 2000, "power": 0.8}),
    "sample size, quantitative": ("power", QUANTITATIVE | {"power": 0.8}),
    "detectable effect, quantitative": ("power", QUANTITATIVE | {"sample_size": 2000, "power": 0.8}),
}


def cohort(size: int) -> pd.DataFrame:
    random = np.random.default_rng(1)
    a, b = random.binomial(2, 0.3, (2, size))
    covariates = np.column_stack([random.normal(size=(size, 4)), random.integers(2, size=size)])
    log_odds = -1.5 + 0.2 * a + 0.1 * b + 0.02 * a * b + covariates @ [0.5, 0.2, -0.1, 0, 0.3]
    status = random.random(size) < expit(log_odds)
    return pd.DataFrame(dict(zip(COLUMNS, [status.astype(int), a, b, *covariates.T], strict=True)))


def loaded(data: pd.DataFrame) -> ExamineData:
    return tl.interaction_test.prepare(InteractionTestRequest(**REQUEST), tl.read(data))


def examine(stage: ExamineData) -> InteractionTestResult:
    """The analysis of data that are already loaded. At the sizes here, no test goes on to be resampled."""
    outcome = stage.combine(iter(()))
    return outcome.combine(map(outcome.run, outcome.schedule)) if isinstance(outcome, Stage) else outcome


def glm_in_r(data: pd.DataFrame) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "columns"
        data.to_numpy(np.float64).T.tofile(path)
        return run_r("interaction_glm.R", {"path": str(path), "size": SIZE, "columns": COLUMNS})


def peak_bytes(size: int) -> int:
    stage = loaded(cohort(size))
    tracemalloc.start()
    examine(stage)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def median_milliseconds(client: Client, route: str, body: dict) -> float:
    times = []
    for _ in range(201):
        start = time.perf_counter()
        client.post(f"/v1/{route}", json=body).raise_for_status()
        times.append(time.perf_counter() - start)
    return 1000 * float(np.median(times))


def job_seconds(client: Client, data: pd.DataFrame) -> float:
    """From the request to the result, with the dataset already uploaded."""
    text = io.StringIO()
    np.savetxt(text, data.to_numpy(), "%.4g", ",", header=",".join(COLUMNS), comments="")
    body = REQUEST | {"dataset_id": client.upload({"cohort.csv": text.getvalue()})["id"]}
    start = time.perf_counter()
    client.analyse("interaction-tests", body)
    return time.perf_counter() - start


def main() -> None:
    data = cohort(SIZE)
    beside_r(data)
    whole = cpu_seconds(lambda: tl.interaction_test(data, **REQUEST, progress=False), repeats=2)
    report("the same test as a call, from a DataFrame", f"{whole:.2f} s")
    with running_service() as service:
        report("the same test as a job", f"{job_seconds(service.client, data):.1f} s wall")
        for name, (route, body) in AT_ONCE.items():
            median = median_milliseconds(service.client, route, body)
            report(f"{name}, median over HTTP", f"{median:.1f} ms", "under 10 ms", median < 10)


def beside_r(data: pd.DataFrame) -> None:
    stage = loaded(data)
    ours = cpu_seconds(lambda: examine(stage), repeats=2)
    start = time.perf_counter()
    statistic = examine(stage).tests[0].statistic
    wall = time.perf_counter() - start
    peer = glm_in_r(data)
    report("all five tests, estimates and scale check", f"{ours:.2f} s ({wall:.2f} s wall)")
    report("R's glm, the two fits of one test", f"{peer['seconds']:.2f} s")
    ratio, gap = peer["seconds"] / ours, abs(statistic - peer["statistic"])
    report("times faster than R", f"{ratio:.1f}", "at least 5", ratio >= 5)
    report("difference in the statistic", f"{gap:.1e}", "under 1e-4", gap < 1e-4)

    small, large = (peak_bytes(size) / size for size in (SIZE // 10, SIZE))
    figure = f"{small:.0f} at {SIZE // 10:,} samples, {large:.0f} at {SIZE:,}"
    report("peak bytes a sample", figure, "no growth", large <= 1.05 * small)
