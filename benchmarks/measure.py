"""Timing, running R, and printing figures."""

import json
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any


def cpu_seconds(work: Callable[[], object], repeats: int = 5) -> float:
    """The least processor time of a few runs, after one that compiles and warms the caches."""
    work()
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def core_seconds(service: Any) -> float:
    """Of the API, the workers and Redis together."""
    return sum(sum(each.cpu_times()[:4]) for each in service.family())


def wait_until_idle(service: Any) -> None:
    """A new service compiles its kernels in the background."""
    before = -1.0
    while (now := core_seconds(service)) - before > 0.3:
        before = now
        time.sleep(2)


def run_r(script: str, arguments: dict[str, Any]) -> Any:
    """Run a script of `benchmarks/r`, which reads JSON from its input and writes JSON."""
    command, folder = ["Rscript", script], Path(__file__).parent / "r"
    finished = subprocess.run(
        command, cwd=folder, input=json.dumps(arguments), stdout=subprocess.PIPE, text=True, check=True
    )
    return json.loads(finished.stdout)


def report(what: str, figure: str, target: str = "", met: bool = True) -> None:
    verdict = f" (target {target}: {'met' if met else 'MISSED'})" if target else ""
    print(f"{what}: {figure}{verdict}", flush=True)
