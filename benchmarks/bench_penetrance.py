"""Penetrance fits beside R's glm.fit and optim, and default jobs."""

import time

import numpy as np

from benchmarks.measure import cpu_seconds, report, run_r
from tests.engine.penetrance.definitions import cells_of, counts_of
from tests.running import running_service
from twolocus.engine.models.mechanisms import CLASSICAL_NAMES, model_named
from twolocus.engine.penetrance.fitting import Counts, best_fit, fit_tables
from twolocus.engine.penetrance.request import LISTERIA

TABLES, ALLELIC_TABLES, STARTS = 4000, 200, 16
SAME_OPTIMUM = 1e-3


def main() -> None:
    rng = np.random.default_rng(1)
    total = rng.multinomial(250, np.outer([1, 2, 1], [1, 2, 1]).ravel() / 16, TABLES)
    affected = rng.binomial(total, rng.random((TABLES, 9)))
    tables = {"affected": affected.tolist(), "total": total.tolist()}
    peer = run_r("penetrance.R", tables | {"allelic_tables": ALLELIC_TABLES, "starts": STARTS})
    affected, total = affected.astype(float), total.astype(float)

    glm = peer.pop("logistic")
    for model in map(model_named, CLASSICAL_NAMES):
        seconds = cpu_seconds(lambda model=model: fit_tables(model, affected, total))
        ratio = glm["seconds"] / seconds
        figure = f"{1e6 * seconds / TABLES:.1f} µs a fit, {ratio:.0f} times glm.fit's logit ({1e6 * glm['seconds'] / TABLES:.0f} µs)"
        report(model.name, figure, "50 times", ratio >= 50)
    _never_worse(
        "logistic", fit_tables(model_named("logistic"), affected, total)[0], np.array(glm["deviances"])
    )

    affected, total = affected[:ALLELIC_TABLES], total[:ALLELIC_TABLES]
    for name, theirs in peer.items():
        model, by_starts = model_named(name), np.minimum.accumulate(theirs["deviances"], axis=1)
        counts = list(map(Counts, affected, total))
        best = np.array([best_fit(model, table).deviance for table in counts])
        _never_worse(name, best, by_starts[:, -1])
        misses = np.sum(fit_tables(model, affected, total)[0] > best + SAME_OPTIMUM)
        their_misses = np.sum(by_starts > best[:, None] + SAME_OPTIMUM, axis=0)
        starts = min(STARTS, 1 + np.sum(their_misses > misses))
        ours = cpu_seconds(lambda model=model: fit_tables(model, affected, total)) / ALLELIC_TABLES
        needed = theirs["seconds"] * starts / STARTS / ALLELIC_TABLES
        figure = (
            f"{1e6 * ours:.0f} µs a fit and {misses} misses; optim with {starts} starts takes {1e3 * needed:.1f} ms "
            f"and has {their_misses[starts - 1]}: {needed / ours:.0f} times"
        )
        report(name, figure, "100 times", needed / ours >= 100)

    with running_service() as service:
        service.client.analyse("penetrance-fits", LISTERIA | {"replicates": 99})
        for name, request in _jobs(rng).items():
            walls = []
            for seed in range(5):
                started = time.perf_counter()
                service.client.analyse("penetrance-fits", request | {"seed": seed})
                walls.append(time.perf_counter() - started)
            report(f"default job, {name}", f"{np.median(walls):.2f} s", "under 1 s", np.median(walls) < 1)


def _jobs(rng: np.random.Generator) -> dict[str, dict]:
    def cells(risks: np.ndarray, size: int) -> list[dict]:
        total = rng.multinomial(size, np.outer([1, 2, 1], [1, 2, 1]).ravel() / 16)
        return cells_of(counts_of(rng.binomial(total, risks), total))

    a, b = np.divmod(np.arange(9), 3)
    return {
        "Listeria": LISTERIA,
        "inhibition in an F2 of 300": {"cells": cells(0.1 + 0.35 * a * (1 - 0.4 * b), 300), "design": "f2"},
        "no effect in an F2 of 200": {"cells": cells(np.full(9, 0.3), 200), "design": "f2"},
        "2,000 cases and controls": {"cells": cells(0.35 + 0.08 * (a + b), 2000), "prevalence": 0.01},
    }


def _never_worse(name: str, ours: np.ndarray, theirs: np.ndarray) -> None:
    if worse := np.sum(ours > theirs + 1e-6):
        raise SystemExit(f"{name}: R found a better optimum on {worse} tables")
    report(name, f"our optimum is never worse on {len(ours)} tables")
