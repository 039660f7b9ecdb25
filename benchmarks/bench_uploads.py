"""Time and memory to read uploads: they should grow linearly, and other requests should not wait."""

import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
from bed_reader import to_bed
from pyarrow import csv

from benchmarks.measure import report
from tests.running import Client, running_service


def main() -> None:
    rng = np.random.default_rng(1)
    with tempfile.TemporaryDirectory() as directory:
        figures = []
        for rows in (100_000, 1_000_000):
            columns = {"id": [f"s{row}" for row in range(rows)], "y": rng.normal(size=rows).round(6)}
            columns |= {name: rng.choice(["AA", "AG", "GG"], rows) for name in ("snp1", "snp2")}
            columns |= {"age": rng.integers(18, 90, rows), "sex": rng.choice(["F", "M"], rows)}
            csv.write_csv(pa.table(columns), path := Path(directory) / "narrow.csv")
            figures.append(_measure(f"{rows:,} rows of 6 columns", [path]))
        growth = np.divide(figures[1], figures[0])
        report(
            "ten times the rows",
            f"{growth[0]:.1f} times the time, {growth[1]:.1f} times the memory",
            "linear",
            growth.max() < 13,
        )

        calls = rng.integers(0, 3, (10_000, 20_000), dtype=np.int8)
        to_bed(bed := Path(directory) / "wide.bed", calls)
        _measure(
            "10,000 samples × 20,000 markers, PLINK",
            [bed.with_suffix(suffix) for suffix in (".bed", ".bim", ".fam")],
        )
        with (path := Path(directory) / "wide.csv").open("wb") as stream:
            stream.write(("id" + "".join(f",m{marker}" for marker in range(calls.shape[1])) + "\n").encode())
            for sample, row in enumerate(calls):
                stream.write(
                    b"s%d" % sample
                    + np.column_stack([np.full_like(row, ord(",")), row + ord("0")]).tobytes()
                    + b"\n"
                )
        _measure("10,000 samples × 20,000 markers, CSV", [path])


def _measure(what: str, paths: list[Path]) -> tuple[float, float]:
    with running_service(processes=1) as service:
        service.client.upload({"warm.csv": "a,b\n1,2\n"})
        [reader] = service.helpers()
        resting = reader.memory_info().rss
        done, peaks, waits = threading.Event(), [resting], []

        def watch() -> None:
            other = Client(service.url)
            while not done.wait(0.02):
                waits.append(other.get("/v1/jobs").elapsed.total_seconds())
                with suppress(psutil.Error):
                    peaks.append(reader.memory_info().rss)

        def stored() -> float:
            return service.client.metric("store_bytes")

        before, watcher, started = stored(), threading.Thread(target=watch), time.perf_counter()
        watcher.start()
        service.client.upload({path.name: path.open("rb") for path in paths})
        seconds, memory = time.perf_counter() - started, max(peaks) - resting
        done.set()
        watcher.join()
        size = stored() - before
    report(
        what,
        f"{seconds:.1f} s, {memory / 2**20:.0f} MiB to read, {size / 2**20:.0f} MiB stored; other requests waited at most {1000 * max(waits):.0f} ms",
    )
    return seconds, memory
