"""A point of Figure 1 beside R, and how a study scales from one worker to two."""

import time

import twolocus as tl
from benchmarks.measure import cpu_seconds, report, run_r
from tests.running import running_service
from twolocus.engine.studies.acceptance.request import EXAMPLE

POINT = EXAMPLE | {"sample_sizes": [250], "dataset_count": 1000}


def main() -> None:
    peer = run_r("figure1.R", {"datasets": POINT["dataset_count"]})
    seconds = cpu_seconds(lambda: tl.acceptance_study(**POINT, cores=1, progress=False))
    ratio = peer["seconds"] / seconds
    report(
        "a Figure 1 point",
        f"{1000 * seconds:.0f} ms, R {peer['seconds']:.1f} s: {ratio:.0f} times",
        "100 times",
        ratio >= 100,
    )
    ours = [
        model.accepted for model in tl.acceptance_study(**POINT, cores=1, progress=False).points[0].models
    ]
    report("accepted, on different data sets", f"ours {ours}, R {peer['accepted']}")

    walls = []
    for processes in (1, 2):
        with running_service(processes=processes) as service:
            started = time.perf_counter()
            service.client.analyse("acceptance-studies", POINT | {"dataset_count": 300_000})
            walls.append(time.perf_counter() - started)
    speedup = walls[0] / walls[1]
    report(
        "two workers against one",
        f"{walls[1]:.1f} s against {walls[0]:.1f} s: {speedup:.2f} times",
        "1.8 times",
        speedup >= 1.8,
    )
