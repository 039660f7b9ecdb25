"""What one careless caller costs another: how long its requests wait, and how soon its small job is done."""

import json
import socket
import statistics
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
from bed_reader import to_bed

from benchmarks.measure import report
from tests.running import Client, Service, running_service, wait_for
from twolocus.engine.penetrance.request import LISTERIA

FITS, TESTS, JSON = "penetrance-fits", "interaction-tests", {"Content-Type": "application/json"}
SMALL = LISTERIA | {"models": ["IAM(a2/b1)"]}
SAMPLES, READS = 200_000, 1000


def main() -> None:
    rng = np.random.default_rng(1)
    with running_service(api_keys="careless:one,other:two") as service:
        careless, other = Client(service.url, "one"), Client(service.url, "two")
        wait_for(careless.is_ready)
        _reading(service, other)

        calls = rng.integers(0, 3, (SAMPLES, 3)).tolist()
        own_names = [{"animal": n, "snp1": a, "snp2": b, "weight": y} for n, (a, b, y) in enumerate(calls)]
        valid = [
            {"id": f"s{n}", "a": a, "b": b, "value": y, "covariates": {"age": n % 70, "site": f"c{n % 9}"}}
            for n, (a, b, y) in enumerate(calls)
        ]
        fields = {"trait": {"type": "quantitative"}, "covariates": ["age", "site"], "replicates": 0}
        for what, samples in (("with unknown fields", own_names), ("that are valid", valid)):
            body = json.dumps(fields | {"samples": samples}).encode()
            _meanwhile(
                f"{SAMPLES:,} samples {what}",
                other,
                lambda body=body: careless.post(f"/v1/{TESTS}", content=body, headers=JSON).status_code,
            )
        with tempfile.TemporaryDirectory() as directory:
            status = {"pheno": rng.integers(1, 3, 500).astype(str)}
            to_bed(bed := Path(directory) / "a.bed", rng.integers(0, 3, (500, 99_000), np.int8), status)
            dataset = careless.upload({p.name: p.read_bytes() for p in bed.parent.iterdir()})
        trait, first = (
            column["name"] for column in dataset["columns"] if column["name"] in ("PHENOTYPE", "sid1")
        )
        scan = {"dataset_id": dataset["id"], "trait": {"column": trait}, "against": [first], "replicates": 0}
        _meanwhile(
            "a scan of 99,000 markers", other, lambda: careless.post("/v1/pair-scans", json=scan).status_code
        )
        _cancel_all(careless)

        long_step = _with_one_long_step(careless, rng)
        for what, route, body in (
            ("large jobs", FITS, LISTERIA | {"replicates": 1_000_000}),
            ("jobs of one long step", TESTS, long_step),
        ):
            for _ in range(40):
                careless.submit(route, body)
            for whose, client in (("another key", other), ("the same key", careless)):
                times = [_small_job(client) for _ in range(10)]
                figure = f"median {statistics.median(times):.2f} s, slowest of 10 {max(times):.2f} s"
                report(f"a small job of {whose}, behind 40 {what}", figure, "within 2 s", max(times) < 2)
            _cancel_all(careless)
        _cancelling(service, careless, long_step)


def _meanwhile(what: str, other: Client, post: Callable[[], int]) -> None:
    done, waits = threading.Event(), []
    power = other.get("/openapi.json").json()["paths"]["/v1/power"]["post"]["requestBody"]["content"]
    example = next(iter(power["application/json"]["examples"].values()))["value"]
    other.post("/v1/power", json=example)

    def watch() -> None:
        while not done.wait(0.01):
            replies = other.get("/v1/jobs"), other.post("/v1/power", json=example)
            waits.extend(reply.raise_for_status().elapsed.total_seconds() for reply in replies)

    (watcher := threading.Thread(target=watch)).start()
    started, status = time.perf_counter(), post()
    seconds = time.perf_counter() - started
    done.set()
    watcher.join()
    figure = f"{status} after {seconds:.1f} s; others waited at most {1000 * max(waits):.0f} ms"
    report(what, figure, "others under 500 ms", max(waits) < 0.5)


def _reading(service: Service, client: Client) -> None:
    job = client.finish(client.submit(FITS, LISTERIA))
    [api] = (member for member in service.members("service api") if member.parent() == service.family()[0])
    path, seconds = f"/v1/jobs/{job['id']}", Counter[str]()
    tag = f"If-None-Match: {client.get(path).headers['ETag']}\r\n"
    # In turns, since the machine's speed drifts.
    for name, url, headers in 5 * [("health", "/healthz", ""), ("job", path, ""), ("tag", path, tag)]:
        before = sum(api.cpu_times()[:2])
        _get_repeatedly(
            service.url, f"GET {url} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer two\r\n{headers}\r\n"
        )
        seconds[name] += sum(api.cpu_times()[:2]) - before
    rates = {name: 5 * READS / total for name, total in seconds.items()}
    share = rates["job"] / rates["health"]
    figure = "{job:.0f} a processor second, {tag:.0f} with its ETag, and {health:.0f} of /healthz".format(
        **rates
    )
    report("reads of the Listeria result", f"{figure}: {share:.0%}", "40%", share >= 0.4)


def _get_repeatedly(url: str, request: str) -> None:
    """On a bare socket, since a full HTTP client would take more of the machine than the service does."""
    address = urlsplit(url)
    with socket.create_connection((address.hostname, address.port)) as connection:
        replies = connection.makefile("rb")
        for _ in range(READS):
            connection.sendall(request.encode())
            head = b"".join(iter(replies.readline, b"\r\n"))
            if head.split()[1] not in (b"200", b"304"):
                raise SystemExit(f"A read failed: {head!r}")
            replies.read(int(head.partition(b"content-length: ")[2].partition(b"\r")[0] or 0))


def _with_one_long_step(client: Client, rng: np.random.Generator) -> dict[str, object]:
    names, size = [f"x{number}" for number in range(40)], 50_000
    table = np.column_stack(
        [rng.integers(0, 3, (size, 2)), rng.integers(0, 2, size), rng.integers(0, 9, (size, 40))]
    )
    text = "\n".join(",".join(map(str, row)) for row in [["a", "b", "y", *names], *table.tolist()])
    columns = {"a": {"column": "a"}, "b": {"column": "b"}, "trait": {"column": "y", "affected": 1}}
    options = {"covariates": names, "link": "identity", "prevalence": 0.001, "replicates": 0}
    return {"dataset_id": client.upload({"t.csv": text})["id"]} | columns | options


def _small_job(client: Client) -> float:
    started = time.perf_counter()
    client.finish(client.submit(FITS, SMALL, params={"wait": 60}))
    return time.perf_counter() - started


def _cancel_all(client: Client) -> None:
    for job in client.get("/v1/jobs?limit=500").json()["jobs"]:
        client.post(f"/v1/jobs/{job['id']}/cancel")


def _cancelling(service: Service, client: Client, body: dict[str, object]) -> None:
    times = []
    for _ in range(5):
        time.sleep(2)
        before, job = set(service.pool()), client.submit(TESTS, body)
        time.sleep(0.5)
        started = time.perf_counter()
        client.post(f"/v1/jobs/{job['id']}/cancel")
        wait_for(lambda before=before: set(service.pool()) - before, 10, "a new process")
        times.append(time.perf_counter() - started)
    report(
        "from a cancel to a new worker process",
        f"at most {max(times):.2f} s in 5",
        "within 2 s",
        max(times) < 2,
    )
