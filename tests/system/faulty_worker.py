"""A real worker whose penetrance fits go wrong on certain seeds, or which poses as another release."""

import os
import signal
import time

from twolocus.engine import versions
from twolocus.engine.penetrance import stages
from twolocus.engine.penetrance.bootstrap import bootstrap
from twolocus.engine.penetrance.description import describe
from twolocus.service.cli import main
from twolocus.workers.settings import Settings
from twolocus.workers.store.connection import connect

RAISES, DIES, HANGS, IS_REFUSED = 666, 667, 668, 669


def faulty_description(study, candidate):
    if study.request.seed == RAISES:
        raise ZeroDivisionError("as planned")
    if study.request.seed == DIES:
        os.kill(os.getpid(), signal.SIGKILL)
    if study.request.seed == HANGS:
        time.sleep(3600)
    if study.request.seed == IS_REFUSED:
        connect(Settings()).hgetall("twolocus:format")
    return describe(study, candidate)


def wrong_bootstrap(*arguments):
    """Every part of this release is wrong, so a result that mixed one in would show it."""
    return [tally + tally for tally in bootstrap(*arguments)]


# Where pool processes are not forked, they import this file under the name __mp_main__.
if __name__ in ("__main__", "__mp_main__"):
    stages.describe = faulty_description
    if release := os.environ.get("TWOLOCUS_POSE_AS"):
        versions.version, stages.bootstrap = lambda _: release, wrong_bootstrap
if __name__ == "__main__":
    main()
