"""A real Valkey or Redis server of our own, for `twolocus serve`."""

import asyncio
import fcntl
import shutil
import sys
from pathlib import Path

from twolocus.workers.errors import StartError
from twolocus.workers.store.connection import DURABLE_SETTINGS

INSTALL_SECONDS = 120


def server_command(cache: Path, data: Path, socket: Path) -> list[str]:
    options = DURABLE_SETTINGS | {"save": "", "port": "0", "unixsocketperm": "600", "loglevel": "warning"}
    options |= {"dir": str(data), "unixsocket": str(socket), "logfile": str(data / "redis.log")}
    return [find_server(cache), *(word for name, value in options.items() for word in (f"--{name}", value))]


def find_server(cache: Path) -> str:
    if on_path := shutil.which("valkey-server") or shutil.which("redis-server"):
        return on_path
    prefix = cache / "valkey"
    try:
        prefix.mkdir(parents=True, exist_ok=True)
        with (cache / "valkey.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (prefix / "complete").exists():
                print(f"Installing valkey-server from conda-forge into {prefix}", file=sys.stderr)
                asyncio.run(asyncio.wait_for(_install(prefix, cache / "packages"), INSTALL_SECONDS))
                (prefix / "complete").touch()
    except Exception as error:  # Rattler's errors share no base class.
        raise StartError(
            f"There is no valkey-server or redis-server on PATH, and installing one failed ({error}). Install one "
            "(apt install redis-server, or brew install valkey), or set TWOLOCUS_REDIS_URL."
        ) from None
    return str(prefix / "bin" / "valkey-server")


async def _install(prefix: Path, downloads: Path) -> None:
    import rattler

    records = await rattler.solve(
        ["conda-forge"],
        ["valkey-server >=8,<10"],
        rattler.Gateway(cache_dir=downloads),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads, show_progress=False)
