"""Background chores that outlast a Redis outage."""

import logging
import threading
from collections.abc import Callable

from redis import RedisError

log = logging.getLogger(__name__)


def repeat(chore: Callable[[], object], seconds: float) -> threading.Event:
    """Run a chore in a thread, pausing before each run, until the returned event is set."""
    stop = threading.Event()

    def loop() -> None:
        failing = False
        while not stop.wait(seconds):
            try:
                chore()
                failing = False
            except Exception as error:
                if not failing:
                    log.warning(
                        "A chore failed and will be tried again: %s",
                        error,
                        exc_info=not isinstance(error, RedisError),
                    )
                failing = True

    threading.Thread(target=loop, daemon=True).start()
    return stop
