"""An interaction test of 1,000,000 samples with five covariates, beside R's `glm`."""

import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
from scipy.special import expit

from benchmarks.measure import cpu_seconds, report, run_r
from twolocus.engine.effects.interaction.analysis import analyse_interaction
from twolocus.engine.effects.interaction.inputs import Locus, Observations, Options

SIZE = 1_000_000
OPTIONS = Options(design="population")


def cohort(size: int) -> Observations:
    random = np.random.default_rng(1)
    a, b = random.binomial(2, 0.3, (2, size))
    covariates = np.column_stack([random.normal(size=(size, 4)), random.integers(2, size=size)])
    log_odds = -1.5 + 0.2 * a + 0.1 * b + 0.02 * a * b + covariates @ [0.5, 0.2, -0.1, 0, 0.3]
    status = random.random(size) < expit(log_odds)
    return Observations(Locus(a), Locus(b), status.astype(np.float64), True, covariates=covariates)


def glm_in_r(data: Observations) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "columns"
        np.vstack([data.values, data.a.codes, data.b.codes, data.covariates.T]).tofile(path)
        columns = ["y", "a", "b", "x1", "x2", "x3", "x4", "x5"]
        return run_r("interaction_glm.R", {"path": str(path), "size": SIZE, "columns": columns})


def peak_bytes(size: int) -> int:
    data = cohort(size)
    tracemalloc.start()
    analyse_interaction(data, OPTIONS)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def main() -> None:
    data = cohort(SIZE)
    ours = cpu_seconds(lambda: analyse_interaction(data, OPTIONS), repeats=2)
    start = time.perf_counter()
    statistic = analyse_interaction(data, OPTIONS).tests[0].statistic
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
