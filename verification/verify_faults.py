"""Random SIGKILLs under load, and a long Redis outage, with real processes on loopback."""

import random
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import httpx
import psutil

import twolocus as tl
from tests.running import Client, Cluster, Service, wait_for
from twolocus.engine.penetrance.request import LISTERIA
from verification.checks import Check

ROUTE = "penetrance-fits"
BODIES = [
    LISTERIA | {"models": ["IM(a2c/b2i)", "CAM3(a2/b1)"], "replicates": 9000, "seed": seed}
    for seed in range(4)
]
VICTIMS: list[Callable[[Service], list[psutil.Process]]] = [
    Service.pool,
    lambda service: [each for each in service.members("service worker") if each not in service.pool()],
    lambda service: service.members("service api"),
    lambda service: service.members("-server"),
    # Helpers outlive their forkserver, which is started again only when another is needed.
    lambda service: service.members("forkserver") or service.members("service api"),
]


def checks(quick: bool) -> Iterator[Check]:
    expected = [tl.fit_penetrance(**body).to_dict()["models"] for body in BODIES]
    yield from _random_kills(10 if quick else 300, expected)
    yield from _outage(8 if quick else 60, expected[0])


class Load(threading.Thread):
    """Keeps a few jobs unfinished, and retries under an idempotency key as a careful LIMS would."""

    def __init__(self, url: str) -> None:
        super().__init__(daemon=True)
        self.client, self.stop = Client(url), threading.Event()
        self.accepted: list[str] = []
        self.steps_done: dict[str, int] = {}

    def run(self) -> None:
        unfinished: list[str] = []
        while not self.stop.wait(0.2):
            with suppress(httpx.HTTPError):
                if len(unfinished) < 4:
                    number = len(self.accepted)
                    headers = {"Idempotency-Key": str(number)}
                    reply = self.client.post(
                        f"/v1/{ROUTE}", json=BODIES[number % len(BODIES)], headers=headers
                    )
                    self.accepted.append(reply.raise_for_status().json()["id"])
                    unfinished.append(self.accepted[-1])
                jobs = [
                    self.client.get(f"/v1/jobs/{job_id}").raise_for_status().json() for job_id in unfinished
                ]
                self.steps_done = self.steps_done | {job["id"]: job["progress"]["completed"] for job in jobs}
                unfinished = [job["id"] for job in jobs if not job["done"]]

    def wait_for_progress(self) -> None:
        before = sum(self.steps_done.values())
        wait_for(lambda: sum(self.steps_done.values()) > before, what="work to resume")


def _random_kills(count: int, expected: list[Any]) -> Iterator[Check]:
    rng = random.Random(1)
    with tempfile.TemporaryDirectory() as directory, Service(directory, processes=2) as service:
        load = Load(service.url)
        load.start()
        longest_pause = 0.0
        for kill in range(count):
            victims = VICTIMS[kill] if kill < len(VICTIMS) else rng.choice(VICTIMS)
            with suppress(psutil.NoSuchProcess):
                rng.choice(wait_for(partial(victims, service))).kill()
            killed = time.monotonic()
            time.sleep(0.5)
            load.wait_for_progress()
            longest_pause = max(longest_pause, time.monotonic() - killed)
            time.sleep(rng.uniform(0, 0.5))
        load.stop.set()
        load.join()
        jobs = [service.client.finish({"id": job_id}) for job_id in load.accepted]
        exact = [
            job.get("result", {}).get("models") == expected[n % len(BODIES)] for n, job in enumerate(jobs)
        ]
    yield Check(
        f"{count} SIGKILLs: share of {len(jobs)} jobs with the undisturbed result", sum(exact) / len(jobs), 1
    )
    yield Check("longest time from a kill to the next finished chunk, s", longest_pause, at_most=30)


def _outage(seconds: int, expected: Any) -> Iterator[Check]:
    with tempfile.TemporaryDirectory() as directory, Cluster(directory) as cluster:
        cluster.start_redis()
        cluster.start_api()
        cluster.start_worker()
        job = cluster.client.submit(ROUTE, BODIES[0])
        url = f"/v1/jobs/{job['id']}"
        wait_for(lambda: cluster.client.get(url).json()["progress"]["completed"])
        cluster.redis.kill()
        replies, back = [], time.monotonic() + seconds
        while time.monotonic() < back:
            replies += [cluster.client.get(url), cluster.client.post(f"/v1/{ROUTE}", json=BODIES[0])]
            time.sleep(0.25)
        cluster.start_redis()
        done = cluster.client.finish(job)
        yield Check(
            f"Redis away {seconds} s: share of replies that are 503",
            sum(r.status_code == 503 for r in replies) / len(replies),
            1,
        )
        yield Check("slowest of them, s", max(reply.elapsed.total_seconds() for reply in replies), at_most=2)
        yield Check("time from its return to the end of the job, s", time.monotonic() - back, at_most=30)
        yield Check("the job has the undisturbed result", done["result"]["models"] == expected, 1)
