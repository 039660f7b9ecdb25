"""The mixture's fit beside flexmix, how often it finds the optimum, and the whole default analysis."""

import time

import numpy as np
from scipy.special import logsumexp

from benchmarks.measure import cpu_seconds, report, run_r
from tests.running import running_service
from twolocus.engine.clustering.mixture import best_fit, quick_fit
from twolocus.engine.clustering.trait import from_samples
from verification.clustering_data import Study
from verification.pharmacogenetic_data import Cohort

COUNTS = (2, 3, 4)
STUDIES = {
    "three clusters": Study(35, means=(-3.76, -2.82, -2.28), sds=(0.15, 0.4, 0.42)),
    "no clusters": Study(35),
    "no clusters, log-normal": Study(35, "log-normal"),
}
TIMED_DATA_SETS = 10
SEARCHED_DATA_SETS = 100
SAME_OPTIMUM = 0.01


def plain_em(cells, count, random, starts=10):
    """The best penalised log-likelihood of EM started with the components at random groups' means."""
    size, mean, squares = cells[:, :, None, None]
    strength = 1 / size.sum()
    means = random.permuted(np.tile(cells[1], (starts, 1)), axis=1)[:, :count]
    weights, variances, reached = np.full_like(means, 1 / count), np.ones_like(means), -np.inf
    while True:
        deviances = size * np.log(2 * np.pi * variances) + (squares + size * (mean - means) ** 2) / variances
        joint = np.log(weights) - deviances / 2
        marginal = logsumexp(joint, axis=2, keepdims=True)
        penalty = np.log(count * weights) - strength * (1 / variances + np.log(variances) - 1)
        before, reached = reached, marginal.sum(axis=(0, 2)) + penalty.sum(axis=1)
        if (reached - before).max() < 1e-6:
            return reached.max()
        memberships = np.exp(joint - marginal) + 1e-300
        totals = (memberships * size).sum(axis=0)
        weights = (memberships.sum(axis=0) + 1) / (len(size) + count)
        means = (memberships * size * mean).sum(axis=0) / totals
        spreads = (memberships * (squares + size * (mean - means) ** 2)).sum(axis=0)
        variances = (spreads + 2 * strength) / (totals + 2 * strength)


def speed(name, data_sets):
    groups, values = data_sets[0][0], np.array([values for _, values in data_sets])
    peer = run_r("flexmix.R", {"groups": groups.tolist(), "values": values.tolist(), "counts": COUNTS})
    samples = [from_samples(*data).samples for data in data_sets]
    for count, theirs in zip(COUNTS, peer, strict=True):

        def seconds(fit, count=count):
            """From the raw values, as flexmix starts, and as each replicate does."""
            total = cpu_seconds(lambda: [fit(each.cells_of(each.values), count) for each in samples])
            return total / len(samples)

        ours = seconds(quick_fit)
        figure = f"{ours * 1e6:.0f} µs, flexmix {theirs * 1e3:.0f} ms, {theirs / ours:.0f} times"
        report(f"{name}, K = {count}, a fit", figure, "1,000 times", theirs / ours >= 1000)
        report(f"{name}, K = {count}, the wide search", f"{seconds(best_fit) * 1e3:.1f} ms")


def optima(name, data_sets, random):
    tables = [from_samples(*data).cells for data in data_sets]
    for count in COUNTS:
        heights = np.array(
            [
                [fit(cells, count).penalized_log_likelihood for fit in (quick_fit, best_fit)]
                + [plain_em(cells, count, random)]
                for cells in tables
            ]
        )
        quick, wide, plain = (heights > heights.max(axis=1, keepdims=True) - SAME_OPTIMUM).mean(axis=0)
        figure = f"{quick:.0%}, 10 plain starts {plain:.0%}, the wide search {wide:.0%}"
        report(f"{name}, K = {count}, optimum found", figure, "as often as plain", quick >= plain)


def whole_jobs(groups, values):
    samples = [
        {"a": f"*1/*{g + 1}", "value": value}
        for g, value in zip(groups, np.exp(values).tolist(), strict=True)
    ]
    cohort = Cohort(5000, age_slope=-0.3, age_spread=0.2, slips=(1000,), below_limit=0.05)
    random = np.random.default_rng(1)
    large = cohort.study(random).assign(
        sex=random.choice(["f", "m"], 5000), weight=random.normal(75, 12, 5000)
    )
    columns = {"a": {"column": "gene"}, "trait": {"column": "level"}, "covariates": ["age", "sex", "weight"]}
    paper = {"robust": False, "calibration": "parametric", "trait": {"transform": "log"}}
    with running_service(processes=2) as service:
        client = service.client
        columns["dataset_id"] = client.upload({"large.csv": large.to_csv(index=False)})["id"]
        for name, body, most in (
            ("158 samples, the default", {"samples": samples}, 2.4),
            ("158 samples, the paper's method", {"samples": samples} | paper, 1.2),
            ("5,000 samples with three covariates", columns, None),
        ):
            walls = []
            for seed in range(3):
                start = time.perf_counter()
                job = client.finish(client.submit("genotype-clusterings", body | {"seed": seed}))
                walls.append(time.perf_counter() - start)
            what, wall = (
                f"{name}, {len(job['result']['steps'])} steps and stability, on 2 workers",
                np.median(walls),
            )
            report(what, f"{wall:.2f} s wall", f"under {most} s" if most else "", wall < (most or np.inf))
        patients = [
            {"a": row.gene, "covariates": {"age": row.age, "sex": row.sex, "weight": row.weight}}
            for row in large.itertuples()
        ]
        for count in (1, 1, 5000):
            start = time.perf_counter()
            client.post(
                f"/v1/genotype-clusterings/{job['id']}/predictions", json={"samples": patients[:count]}
            ).raise_for_status()
            report(f"predictions for {count:,}", f"{time.perf_counter() - start:.3f} s wall")


def main():
    random = np.random.default_rng(1)
    drawn = {name: [s.draw(random)[1] for _ in range(SEARCHED_DATA_SETS)] for name, s in STUDIES.items()}
    for name, data_sets in drawn.items():
        speed(name, data_sets[:TIMED_DATA_SETS])
        optima(name, data_sets, random)

    whole_jobs(*drawn["three clusters"][0])
