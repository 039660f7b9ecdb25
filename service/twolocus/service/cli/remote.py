"""Talking to a running service."""

import json
import sys
import time
import uuid
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NoReturn

import httpx
import typer
from rich.console import Console
from rich.progress import Progress

JOB_FAILED, REFUSED, UNREACHABLE = 1, 3, 4
"""Exit codes. 2 is a wrong command line, and 130 an interrupt."""

PATIENCE_SECONDS = 60

Reply = dict[str, Any]


def printable(text: str) -> str:
    """Labels must not steer the terminal."""
    return "".join(character if character.isprintable() or character == "\n" else " " for character in text)


class Remote:
    def __init__(self, url: str, key: str | None, as_json: bool) -> None:
        self.url, self.as_json = url.rstrip("/") if "://" in url else f"http://{url}", as_json
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        self._http = httpx.Client(headers=headers, timeout=httpx.Timeout(900, connect=5))

    def answers(self) -> bool:
        try:
            return bool(self._http.get(f"{self.url}/healthz", timeout=5).json() == {"status": "ok"})
        except (httpx.HTTPError, httpx.InvalidURL, ValueError):
            return False

    def call(self, method: str, path: str, *, patience: float = 0, **options: Any) -> httpx.Response:
        """With `patience`, outlast that many seconds of a restart."""
        deadline = time.monotonic() + patience
        while True:
            try:
                reply = self._http.request(method, self.url + path, **options)
            except (httpx.TransportError, httpx.InvalidURL) as error:
                if time.monotonic() > deadline:
                    self.fail(
                        {"detail": f"Cannot reach {self.url} ({error}). Is `twolocus serve` running?"},
                        UNREACHABLE,
                    )
            else:
                if reply.is_success:
                    return reply
                if reply.status_code != 503 or time.monotonic() > deadline:
                    is_problem = reply.headers.get("content-type") == "application/problem+json"
                    problem = (
                        reply.json()
                        if is_problem
                        else {"detail": f"{self.url} answered {reply.status_code}."}
                    )
                    self.fail(problem, REFUSED if reply.is_client_error else UNREACHABLE)
            time.sleep(1)

    def fail(self, problem: Reply, exit_code: int) -> NoReturn:
        if self.as_json:
            print(json.dumps(problem))
        print(f"twolocus: {printable(problem['detail'])}", file=sys.stderr)
        raise typer.Exit(exit_code)

    def upload(self, paths: list[Path], options: dict[str, str]) -> Reply:
        with ExitStack() as stack:
            files = [("files", (path.name, stack.enter_context(path.open("rb")))) for path in paths]
            return dict(self.call("POST", "/v1/datasets", files=files, data=options).json())

    def submit(self, route: str, body: Reply) -> httpx.Response:
        headers = {"Idempotency-Key": str(uuid.uuid4()), "Content-Type": "application/json"}
        return self.call("POST", f"/v1/{route}", content=json.dumps(body), headers=headers)

    def watch(self, job: Reply) -> Reply:
        console = Console(stderr=True)
        try:
            with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
                bar = progress.add_task(job["status"])
                while not job["done"]:
                    progress.update(bar, description=job["status"], **job["progress"])
                    job = self.call(
                        "GET", f"/v1/jobs/{job['id']}", patience=PATIENCE_SECONDS, params={"wait": 0.3}
                    ).json()
        except KeyboardInterrupt:
            print(
                f"The job goes on. `twolocus jobs show {job['id']}` follows it, and `jobs cancel` stops it.",
                file=sys.stderr,
            )
            raise typer.Exit(130) from None
        return job

    def artifact(self, job: Reply, name: str) -> bytes:
        return self.call("GET", f"/v1/jobs/{job['id']}/artifacts/{name}").content
