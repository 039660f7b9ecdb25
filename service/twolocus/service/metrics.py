"""Prometheus metrics: this process's requests, and the state of the whole store."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from prometheus_client import CollectorRegistry, Histogram, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from twolocus.service.backend import Backend
from twolocus.workers.store.connection import key
from twolocus.workers.store.disk import MARGIN, UNLIMITED
from twolocus.workers.store.script import operate
from twolocus.workers.store.space import Room

REQUESTS = CollectorRegistry()
REQUEST_SECONDS = Histogram(
    "twolocus_request_seconds", "Time to answer a request", ["method", "route", "status"], registry=REQUESTS
)


@dataclass(frozen=True)
class StoreCollector(Collector):
    backend: Backend

    def collect(self) -> Iterator[Metric]:
        redis: Any = self.backend.redis
        (used, promised), room = operate(redis, "usage"), Room.of(redis, self.backend.settings)
        for name, meaning, value in (
            ("workers", "Live worker processes", len(self.backend.tasks.worker_hosts())),
            ("tasks_queued", "Tasks that wait for a worker", redis.zcard(key("queued"))),
            ("tasks_running", "Tasks that a worker holds", redis.zcard(key("leases"))),
            ("store_bytes", "Memory that Redis uses", used),
            ("store_quota_bytes", "Memory past which new work is refused", room.store),
            ("store_reserved_bytes", "Memory kept for what unfinished jobs will store", promised),
            ("disk_free_bytes", "Free space on the store's disk", room.disk + MARGIN),
        ):
            if value < UNLIMITED:
                yield GaugeMetricFamily(f"twolocus_{name}", meaning, value)
        counts = redis.hgetall(key("state"))
        jobs = CounterMetricFamily("twolocus_jobs", "Jobs accepted, and ended in each way", labels=["event"])
        for event in ("accepted", "succeeded", "failed", "cancelled"):
            jobs.add_metric([event], int(counts.get(event.encode(), 0)))
        yield jobs


def render(backend: Backend) -> bytes:
    return generate_latest(REQUESTS) + generate_latest(StoreCollector(backend))
