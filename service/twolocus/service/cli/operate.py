"""Commands that run the service."""

import json
import os
import socket
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import ValidationError

from twolocus.service.access import Access
from twolocus.workers.errors import StartError
from twolocus.workers.logs import configure_logs
from twolocus.workers.settings import Settings
from twolocus.workers.store.connection import connect
from twolocus.workers.store.opening import check_store

Host = Annotated[
    str, typer.Option(envvar="TWOLOCUS_HOST", help="Any address but loopback needs TWOLOCUS_API_KEYS.")
]
Port = Annotated[int, typer.Option(envvar="TWOLOCUS_PORT", min=0, max=65535, help="0 picks a free one.")]
DataDir = Annotated[Path | None, typer.Option(help="Where the embedded Redis keeps jobs and datasets.")]

commands = typer.Typer()


def read_settings(**overrides: Any) -> Settings:
    try:
        settings = Settings(**{name: value for name, value in overrides.items() if value is not None})
    except ValidationError as error:
        fault = error.errors()[0]
        raise StartError(f"TWOLOCUS_{str(fault['loc'][0]).upper()}: {fault['msg']}") from None
    configure_logs(settings)
    return settings


def _require_safe(settings: Settings, host: str) -> None:
    from twolocus.service.webhooks import signer

    Access(settings).require_safe_address(host)
    signer(settings)


@commands.command()
def serve(host: Host = "127.0.0.1", port: Port = 8000, data_dir: DataDir = None) -> None:
    """Run everything: the API, the workers and, without TWOLOCUS_REDIS_URL, a Redis server."""
    from twolocus.service.launch import supervisor

    settings = read_settings(data_dir=data_dir)
    _require_safe(settings, host)
    supervisor.serve(settings, host, port)


@commands.command()
def api(
    host: Host = "127.0.0.1",
    port: Port = 8000,
    descriptor: Annotated[int | None, typer.Option(hidden=True)] = None,
) -> None:
    """Run the API alone, against TWOLOCUS_REDIS_URL."""
    from twolocus.service.helpers import start_forkserver
    from twolocus.service.launch.supervisor import listen

    settings = read_settings()
    _require_safe(settings, host)
    if descriptor is None:
        check_store(connect(settings))
    listener = listen(host, port) if descriptor is None else socket.socket(fileno=descriptor)
    start_forkserver()  # First, so that it loads the engine while this process does.
    import uvicorn

    from twolocus.service.app import create_app

    # Java's HTTP client fails every POST against httptools.
    config = uvicorn.Config(
        create_app(settings),
        http="h11",
        ws="none",
        log_config=None,
        access_log=False,
        timeout_graceful_shutdown=2,
    )
    uvicorn.Server(config).run([listener])


@commands.command()
def worker(bare: Annotated[bool, typer.Option(hidden=True)] = False) -> None:
    """Run workers alone, one process a core, against TWOLOCUS_REDIS_URL."""
    check_store(connect(read_settings()))
    if bare:
        from twolocus.workers.queue.worker import main

        main()
    else:
        from twolocus.service.launch.supervisor import keep_worker_running

        keep_worker_running()


@commands.command()
def check_worker() -> None:
    """Exit with 0 if a worker on this host is ready; a container's health check."""
    from twolocus.workers.store.tasks import TaskStore

    check_store(redis := connect(settings := read_settings()))
    if socket.gethostname() not in TaskStore(redis, settings).worker_hosts():
        raise StartError("No worker on this host is ready.")


@commands.command(name="compile")
def compile_ahead(background: Annotated[bool, typer.Option(hidden=True)] = False) -> None:
    """Compile the kernels now, which otherwise happens in the background when workers first start."""
    from twolocus.workers.kernels import are_compiled, load_kernels

    if background:
        os.nice(10)
    if not (background and are_compiled()):
        load_kernels()


@commands.command()
def backup(file: Path, data_dir: DataDir = None) -> None:
    """Write every job and dataset to a new file. The service may keep running."""
    from twolocus.service.launch.supervisor import reaching_store
    from twolocus.workers.store.backup import write_backup

    with reaching_store(read_settings(data_dir=data_dir), writing=False) as redis:
        print("Saved {} jobs and {} datasets.".format(*write_backup(redis, file)))


@commands.command()
def restore(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False)], data_dir: DataDir = None
) -> None:
    """Add a backup's jobs and datasets to the store. Those already there stay as they are."""
    from twolocus.service.launch.supervisor import reaching_store
    from twolocus.workers.store.backup import read_backup

    settings = read_settings(data_dir=data_dir)
    with reaching_store(settings, writing=True) as redis:
        print("Restored {} jobs and {} datasets.".format(*read_backup(redis, settings, file)))


@commands.command()
def openapi() -> None:
    """Print the OpenAPI document."""
    from twolocus.service.app import create_app

    print(json.dumps(create_app(read_settings()).openapi(), indent=1, ensure_ascii=False))
