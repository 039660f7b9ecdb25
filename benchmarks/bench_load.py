"""200 clients polling on loopback while long jobs run, for a fixed time."""

import asyncio
import statistics
import time
from urllib.parse import urlsplit

import numpy as np

from benchmarks.measure import report
from tests.running import running_service
from twolocus.engine.penetrance.request import LISTERIA

CLIENTS, SECONDS = 200, 15
ROUTE = "penetrance-fits"


async def _poll(url: str, path: str, offset: float, pause: float) -> list[float]:
    """Bare sockets, since a full HTTP client would take more of the two cores than the service does."""
    address = urlsplit(url)
    await asyncio.sleep(offset)
    reader, writer = await asyncio.open_connection(address.hostname, address.port)
    waits, end = [], time.monotonic() + SECONDS
    while (started := time.monotonic()) < end:
        writer.write(f"GET {path} HTTP/1.1\r\nHost: {address.netloc}\r\n\r\n".encode())
        head = await reader.readuntil(b"\r\n\r\n")
        if not head.startswith(b"HTTP/1.1 200"):
            raise SystemExit(f"A poll failed: {head!r}")
        await reader.readexactly(int(head.split(b"content-length: ")[1].split()[0]))
        waits.append(time.monotonic() - started)
        await asyncio.sleep(pause - waits[-1])
    writer.close()
    return waits


async def _crowd(url: str, paths: list[str], pause: float) -> list[float]:
    polls = (_poll(url, paths[client % len(paths)], client / CLIENTS, pause) for client in range(CLIENTS))
    return [wait for waits in await asyncio.gather(*polls) for wait in waits]


def main() -> None:
    with running_service() as service:
        client = service.client
        paths = [f"/v1/jobs/{client.submit(ROUTE, LISTERIA | {'replicates': 1_000_000})['id']}"]
        small = []
        for _ in range(15):
            started = time.perf_counter()
            job = client.submit(ROUTE, LISTERIA | {"models": ["IAM(a2/b1)"]}, params={"wait": 60})
            small.append(time.perf_counter() - started if job["done"] else 60)
        report(
            "a small job behind a large one",
            f"median {statistics.median(small):.2f} s, slowest of 15 {max(small):.2f} s",
            "within 2 s",
            max(small) < 2,
        )
        paths.append(f"/v1/jobs/{client.submit(ROUTE, LISTERIA | {'replicates': 1_000_000})['id']}")
        for pace, pause in (("once a second", 1.0), ("without pause", 0.0)):
            waits = asyncio.run(_crowd(service.url, paths, pause))
            median, p99 = 1000 * np.quantile(waits, [0.5, 0.99])
            figure = f"{len(waits) / SECONDS:.0f} requests a second, median {median:.0f} ms, p99 {p99:.0f} ms"
            report(f"{CLIENTS} clients polling {pace}", figure, "p99 under 100 ms", p99 < 100)
