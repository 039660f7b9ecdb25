"""The papers' studies, from the requests in examples/papers: their wall times, and the rows of docs/papers.md."""

import json
import time
from pathlib import Path
from typing import Any

from benchmarks.measure import report
from tests.running import Client, running_service

REQUESTS = Path(__file__).parents[1] / "examples" / "papers"


def main() -> None:
    with running_service() as service:
        for result in _run(service.client, "acceptance-studies", "figure1", 10).values():
            for model in range(len(result["points"][0]["models"])):
                fits = [point["models"][model] for point in result["points"]]
                _row(fits[0]["name"], *(fit["accepted"] for fit in fits))
        [power] = _run(service.client, "power-scans", "epi2loc").values()
        print(json.dumps(power["curves"]))
        for name, result in _run(service.client, "clustering-studies", "table3", 1800).items():
            measures = ("power", "recovery", "recovery_without_test", "adjusted_rand_index")
            _row(name, *(method[measure] for method in result["methods"] for measure in measures))


def _run(client: Client, route: str, prefix: str, aim: int | None = None) -> dict[str, Any]:
    started = time.perf_counter()
    jobs = {
        path.stem: client.submit(route, json.loads(path.read_text()))
        for path in sorted(REQUESTS.glob(f"{prefix}*"))
    }
    results = {name: client.finish(job, 7200)["result"] for name, job in jobs.items()}
    wall = time.perf_counter() - started
    report(f"all of {prefix}", f"{wall:.1f} s", f"under {aim} s" if aim else "", not aim or wall < aim)
    return results


def _row(name: str, *shares: float) -> None:
    print(f"| {name} | " + " | ".join(f"{100 * share:.1f}" for share in shares) + " |", flush=True)
