"""A real Valkey or Redis server of our own, for `twolocus serve`."""

import asyncio
import fcntl
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from twolocus.workers.errors import StartError
from twolocus.workers.store.opening import DURABLE_SETTINGS

INSTALL_SECONDS = 120
SERVER_FILE = "server"


def server_command(server: str, data: Path, socket: Path) -> list[str]:
    options = DURABLE_SETTINGS | {"save": "", "port": "0", "unixsocketperm": "600", "loglevel": "warning"}
    # The API has the log compacted, since it first makes sure that the disk has room for that.
    options |= {"auto-aof-rewrite-percentage": "0"}
    options |= {"dir": str(data), "unixsocket": str(socket), "logfile": str(data / "redis.log")}
    return [server, *(word for name, value in options.items() for word in (f"--{name}", value))]


def servers_for(data: Path, cache: Path) -> Iterator[str]:
    """The servers to try in turn. Valkey and Redis cannot read each other's newer files, and say so as they start."""
    last = (data / SERVER_FILE).read_text() if (data / SERVER_FILE).exists() else ""
    found = map(shutil.which, (last, "valkey-server", "redis-server"))
    # A server before version 7 would overlook this folder, and start empty.
    oldest = 7 if (data / "appendonlydir").exists() else 0
    yield from (server for server in dict.fromkeys(found) if server and _major_version(server) >= oldest)
    yield installed_valkey(cache)


def _major_version(server: str) -> int:
    with suppress(OSError):
        if found := re.search(rb"v=(\d+)", subprocess.run([server, "--version"], capture_output=True).stdout):
            return int(found[1])
    return -1


def remove_unfinished_rewrites(data: Path) -> None:
    """A server that is killed while it compacts its log leaves a copy of the data behind."""
    for path in (*data.glob("temp-rewriteaof-*"), *data.glob("temp-*.rdb")):
        path.unlink(missing_ok=True)


def installed_valkey(cache: Path) -> str:
    prefix = cache / "valkey"
    if (prefix / "complete").exists():
        return str(prefix / "bin" / "valkey-server")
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
            f"No valkey-server or redis-server on PATH can serve, and installing one failed ({error}). Install one "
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
