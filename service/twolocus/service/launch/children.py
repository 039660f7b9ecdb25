"""Child processes that are restarted when they die, and that die with us."""

import logging
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

# The child leads its own process group. A subshell waits on a pipe that only we hold open, and kills that
# group when the pipe closes, which it does even if we are killed outright.
DIE_WITH_PARENT = 'exec 3<&0; (trap "" TERM; read _ <&3; kill -KILL 0) & exec "$@" </dev/null 3<&-'

log = logging.getLogger(__name__)


class Child:
    def __init__(
        self, name: str, command: Sequence[str], environment: Mapping[str, str], keep: Sequence[int] = ()
    ) -> None:
        self.name = name
        self._command, self._environment, self._keep = command, environment, keep
        self._start()

    def _start(self) -> None:
        self._started = time.monotonic()
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", DIE_WITH_PARENT, f"twolocus-{self.name}", *self._command],
            stdin=subprocess.PIPE,
            env=self._environment,
            pass_fds=self._keep,
            start_new_session=True,
        )

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def revive(self, first: Callable[[], object] = object) -> None:
        if not self.alive and time.monotonic() - self._started > 1:
            log.warning(
                "The %s process ended with status %s; starting another", self.name, self._process.returncode
            )
            self.stop(0)
            first()
            self._start()

    def ask_to_stop(self) -> None:
        self._process.terminate()

    def stop(self, patience: float) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(patience)
        self._process.communicate()
