"""The `twolocus` command. Each subcommand imports what it needs when it runs, so that `--help` is quick."""

import errno
import os
import sys

import typer
from redis import RedisError

from twolocus.service.cli import client, operate
from twolocus.workers.errors import RefusalError, StartError

app = typer.Typer(
    help="How two loci act together on a trait.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(client.commands)
app.add_typer(operate.commands)


def main() -> None:
    # Celery supplies one process a core, so threads inside each would only compete.
    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")
    try:
        app(prog_name="twolocus")
    except StartError as error:
        sys.exit(f"twolocus: {error}")
    except (RefusalError, RedisError) as error:
        sys.exit(f"twolocus: The store failed: {error}")
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        sys.exit(
            f"twolocus: The disk is full{f' at {error.filename}' if error.filename else ''}. Free some space."
        )
