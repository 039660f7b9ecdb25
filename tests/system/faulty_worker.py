"""A real worker whose penetrance fits go wrong on certain seeds, or which poses as another release."""

import dataclasses
import os
import signal
import time

from twolocus.service.cli import main
from twolocus.workers import versions
from twolocus.engine.registry import ANALYSES

RAISES, DIES, HANGS = 666, 667, 668
honest = ANALYSES["penetrance_fit"]


def run_chunk(plan, index):
    if plan.study.seed == RAISES:
        raise ZeroDivisionError("as planned")
    if plan.study.seed == DIES:
        os.kill(os.getpid(), signal.SIGKILL)
    if plan.study.seed == HANGS:
        time.sleep(3600)
    part = honest.run_chunk(plan, index)
    if "TWOLOCUS_POSE_AS" in os.environ and part.tallies:
        # Every part of this release is wrong, so a result that mixed one in would show it.
        return dataclasses.replace(part, tallies=part.tallies + part.tallies)
    return part


# Pool processes import this file under the name __mp_main__.
if __name__ in ("__main__", "__mp_main__"):
    ANALYSES["penetrance_fit"] = dataclasses.replace(honest, run_chunk=run_chunk)
    if release := os.environ.get("TWOLOCUS_POSE_AS"):
        versions.version = lambda _: release
if __name__ == "__main__":
    main()
