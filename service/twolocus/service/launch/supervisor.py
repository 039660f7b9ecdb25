"""`twolocus serve`: the API, the workers and, unless one is given, Redis."""

import fcntl
import logging
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pydantic import SecretStr
from redis import RedisError

from twolocus.service.launch.children import Child
from twolocus.service.launch.embedded_redis import (
    SERVER_FILE,
    remove_unfinished_rewrites,
    server_command,
    servers_for,
)
from twolocus.service.scratch import socket_directory
from twolocus.workers.errors import StartError
from twolocus.workers.settings import Settings
from twolocus.workers.store import disk
from twolocus.workers.store.connection import connect, redis_url
from twolocus.workers.store.opening import check_store
from twolocus.workers.store.tasks import TaskStore

TWOLOCUS = [sys.executable, "-P", "-m", "twolocus.service"]
WORKER = [*TWOLOCUS, "worker", "--bare"]
READY = re.compile(r"Ready\. Try (\S+)/docs")
URL_FILE = "redis-url"

log = logging.getLogger(__name__)


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise StartError(
            f"Cannot listen on {host} port {port}: {error.strerror}. Choose another with --port."
        ) from None
    # Connections inherit this. Without it, each reply's body waits 40 ms for the headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _stop_signals() -> threading.Event:
    stopping = threading.Event()
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if (
            signal_number != signal.SIGHUP or signal.getsignal(signal_number) != signal.SIG_IGN
        ):  # Respects nohup.
            signal.signal(signal_number, lambda *_: stopping.set())
    return stopping


@contextmanager
def _compiling() -> Iterator[None]:
    """Meanwhile, kernels that no job has needed yet are compiled on whatever core is idle."""
    compiler = Child("compiler", [*TWOLOCUS, "compile", "--background"], os.environ)
    try:
        yield
    finally:
        compiler.stop(0)


def keep_worker_running() -> None:
    """Celery's worker can die, or end itself when it is stuck, so it always has a supervisor."""
    stopping, worker = _stop_signals(), Child("worker", WORKER, os.environ)
    with _compiling():
        while not stopping.wait(0.2):
            worker.revive()
    worker.ask_to_stop()
    worker.stop(25)


def serve(settings: Settings, host: str, port: int) -> None:
    stopping = _stop_signals()
    with ExitStack() as stack:
        stack.enter_context(_compiling())
        server = None
        if settings.redis_url is None:
            settings, server = stack.enter_context(embedded_redis(settings))
        redis = connect(settings)
        check_store(redis)
        listener = stack.enter_context(listen(host, port))

        environment = os.environ | {"TWOLOCUS_REDIS_URL": redis_url(settings)}
        environment |= {"TWOLOCUS_STORE_DIR": str(settings.store_dir or "")}
        descriptor = listener.fileno()
        api = Child(
            "api",
            [*TWOLOCUS, "api", "--host", host, "--descriptor", str(descriptor)],
            environment,
            [descriptor],
        )
        worker = Child("worker", WORKER, environment)
        for child in (api, worker):
            stack.callback(child.stop, 3)
        stack.callback(api.ask_to_stop)
        stack.callback(worker.ask_to_stop)

        url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        print(f"Starting on {url}.", flush=True)
        tasks, ready, was_full = TaskStore(redis, settings), False, False
        while not stopping.wait(0.2):
            if server and (data := settings.store_dir):
                server.revive(first=partial(_make_room, data))
                disk.fill_reserve(data)
            api.revive()
            worker.revive()
            if (is_full := disk.is_known_to_be_full(redis, settings)) and not was_full:
                log.error("The store's disk is full. Jobs wait, and results can still be read and deleted")
            was_full = is_full
            with suppress(RedisError):
                if not ready and (ready := bool(tasks.worker_hosts())):
                    print(f"Ready. Try {url}/docs; Ctrl-C stops everything.", flush=True)


@contextmanager
def temporary_service() -> Iterator[str]:
    """The URL of a service with a store of its own, which is gone afterwards."""
    private = ("TWOLOCUS_REDIS_URL", "TWOLOCUS_API_KEYS", "TWOLOCUS_HOST")
    environment = {name: value for name, value in os.environ.items() if name not in private}
    with tempfile.TemporaryDirectory(prefix="twolocus-demo-") as directory:
        command = [*TWOLOCUS, "serve", "--port", "0", "--data-dir", directory]
        environment |= {"TWOLOCUS_LOG_LEVEL": "error"}
        with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as service:
            try:
                if not (ready := next(filter(None, map(READY.match, service.stdout or ())), None)):
                    raise StartError("The service did not start.")
                yield ready[1]
            finally:
                service.terminate()


@contextmanager
def embedded_redis(settings: Settings) -> Iterator[tuple[Settings, Child]]:
    """Runs a server on the data directory, and gives settings that lead to it."""
    data = settings.data_dir.absolute()
    with (
        _locked(data) as lock,
        tempfile.TemporaryDirectory(prefix="twolocus-", dir=socket_directory()) as sockets,
    ):
        path = Path(sockets) / "redis"
        settings = _leading_to(settings, f"unix://{quote(str(path))}")
        _make_room(data)
        server = _first_that_loads(settings, data, path, lock)
        try:
            TaskStore(connect(settings), settings).forget_workers()
            (data / URL_FILE).write_text(redis_url(settings))
            yield settings.model_copy(update={"store_dir": data}), server
        finally:
            (data / URL_FILE).unlink(missing_ok=True)
            server.ask_to_stop()
            server.stop(30)


def _make_room(data: Path) -> None:
    remove_unfinished_rewrites(data)
    disk.spend_reserve(data)


def _first_that_loads(settings: Settings, data: Path, socket_path: Path, lock: int) -> Child:
    redis = connect(settings)
    for program in servers_for(data, settings.cache_dir):
        # The server holds the lock too, so a second one cannot start while it lives.
        server = Child("redis", server_command(program, data, socket_path), os.environ, [lock])
        while server.alive:
            with suppress(RedisError):
                redis.dbsize()
                (data / SERVER_FILE).write_text(program)
                return server
            time.sleep(0.02)
        server.stop(0)
        if disk.free_bytes(data) < disk.FLOOR:
            raise StartError(f"The disk of {data} is full, so the store cannot start. Free some space on it.")
    raise StartError(f"No Redis or Valkey server could open the store. {data / 'redis.log'} says why.")


@contextmanager
def reaching_store(settings: Settings, *, writing: bool) -> Iterator[Any]:
    """A client of the given Redis, of the one that runs on the data directory, or of one started for now."""
    with ExitStack() as stack:
        if settings.redis_url is None and not (writing or (settings.data_dir / "lock").exists()):
            raise StartError(
                f"There is no store in {settings.data_dir}. Give --data-dir, or set TWOLOCUS_REDIS_URL."
            )
        if settings.redis_url is None:
            with suppress(OSError, RedisError):
                running = _leading_to(settings, (settings.data_dir / URL_FILE).read_text())
                connect(running).ping()
                settings = running
        if settings.redis_url is None:
            settings, _ = stack.enter_context(embedded_redis(settings))
        check_store(redis := connect(settings), migrate=writing)
        yield redis


def _leading_to(settings: Settings, url: str) -> Settings:
    return settings.model_copy(update={"redis_url": SecretStr(url)})


@contextmanager
def _locked(data: Path) -> Iterator[int]:
    try:
        data.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (data / "lock").open("w")
    except OSError as error:
        raise StartError(f"Cannot use the data directory {data}: {error.strerror}.") from None
    with lock:
        for _ in range(20):  # The server of a supervisor that was just killed needs a moment to follow it.
            with suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            time.sleep(0.05)
        else:
            raise StartError(
                f"Another twolocus is already running on {data}. Stop it, or choose another --data-dir."
            )
        yield lock.fileno()
