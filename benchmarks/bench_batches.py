"""A panel of 200 traits through the service: as one batch, and as 200 jobs that are all sent before any is read."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measure import report, wait_until_idle
from tests.plink import linked_markers, write_bed
from tests.running import running_service

TRAITS, SAMPLES = 200, 1000
PAIR = {"a": {"column": "m0"}, "b": {"column": "m20"}}


def main() -> None:
    rng = np.random.default_rng(1)
    markers, values = linked_markers(rng, 5000, SAMPLES, (0.2, 0.5)), rng.normal(size=(SAMPLES, TRAITS))
    values[:, :10] += 0.4 * ((markers[0] - 1) * (markers[20] - 1))[:, None]
    values[rng.random(values.shape) < 0.02] = np.nan
    table = pd.DataFrame(values.round(3)).add_prefix("y").assign(IID=[f"s{row}" for row in range(SAMPLES)])
    with running_service() as service, tempfile.TemporaryDirectory() as folder:
        client = service.client
        few, many = (
            client.upload(
                write_bed(Path(folder) / "study", markers[:count], [1] * SAMPLES, spacing=50_000)
                | {"y.csv": table.to_csv(index=False)}
            )["id"]
            for count in (100, 5000)
        )
        wait_until_idle(service)
        for name, kind, dataset_id, shared in (
            ("tests, 100 markers", "interaction_test", few, PAIR),
            ("tests, 5,000 markers", "interaction_test", many, PAIR),
            ("clusterings", "genotype_clustering", few, PAIR),
            ("scans of 100 markers", "pair_scan", few, {}),
        ):
            body, route = {"dataset_id": dataset_id, "seed": 1}, f"{kind.replace('_', '-')}s"
            traits = [{"column": f"y{number}", "type": "quantitative"} for number in range(TRAITS)]
            started = time.perf_counter()
            for job in [client.submit(route, body | shared | {"trait": trait}) for trait in traits]:
                client.finish(job)
            apart, started = time.perf_counter() - started, time.perf_counter()
            client.analyse("batches", body | {"analysis": kind, "request": shared, "traits": traits})
            together = time.perf_counter() - started
            figure = (
                f"{together:.2f} s as a batch and {apart:.2f} s as jobs, a share of {together / apart:.2f}"
            )
            report(f"{TRAITS} {name}", figure, "a third", together <= apart / 3)
