"""The real service in real processes, for tests, benchmarks and the verification suite."""

import itertools
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import psutil
from redis import Redis, RedisError

from twolocus.service.launch.embedded_redis import installed_valkey
from twolocus.workers.settings import Settings
from twolocus.workers.store.opening import DURABLE_SETTINGS

TWOLOCUS = [sys.executable, "-m", "twolocus.service"]


def wait_for(condition, seconds=120, what="the condition"):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Gave up waiting for {what}")
        time.sleep(0.05)
    return found


def environment(**settings):
    inherited = {
        n: v for n, v in os.environ.items() if not n.startswith("TWOLOCUS_") or n == "TWOLOCUS_CACHE_DIR"
    }
    return inherited | {f"TWOLOCUS_{name.upper()}": str(value) for name, value in settings.items()}


class Client(httpx.Client):
    def __init__(self, url, key=None):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        super().__init__(base_url=url, headers=headers, timeout=300, trust_env=False)

    def submit(self, route, body, **options):
        reply = self.post(f"/v1/{route}", json=body, **options)
        assert reply.status_code == 202, reply.text
        return reply.json()

    def finish(self, job, seconds=240):
        def finished():
            reply = self.get(f"/v1/jobs/{job['id']}", params={"wait": 5}).json()
            return reply.get("done") and reply

        return wait_for(finished, seconds, f"job {job['id']}")

    def analyse(self, route, body, seconds=240):
        job = self.finish(self.submit(route, body), seconds)
        assert job["status"] == "succeeded", job
        return job["result"]

    def refusal(self, route, body, status=422):
        reply = self.post(f"/v1/{route}", json=body)
        assert (reply.status_code, reply.headers["content-type"]) == (status, "application/problem+json"), (
            reply.text
        )
        return reply.json()

    def upload(self, files, **options):
        """`files` maps names to text or bytes."""
        reply = self.post("/v1/datasets", files=[("files", item) for item in files.items()], data=options)
        assert reply.status_code == 201, reply.text
        return reply.json()

    def job(self, job):
        return self.get(f"/v1/jobs/{job['id']}").json()

    def metric(self, name):
        return float(self.get("/metrics").text.split(f"\ntwolocus_{name} ")[1].split()[0])

    def is_ready(self):
        with suppress(httpx.TransportError):
            return self.get("/readyz").status_code == 200


class Process:
    """A command with its output in a file."""

    def __init__(self, command, log, **settings):
        self.log = Path(log)
        with self.log.open("w") as output:
            self.popen = subprocess.Popen(
                command, env=environment(**settings), stdout=output, stderr=output, start_new_session=True
            )

    def family(self):
        if self.popen.poll() is not None:
            return []
        parent = psutil.Process(self.popen.pid)
        return [parent, *parent.children(recursive=True)]

    def members(self, pattern):
        """The processes of the family, shells aside, whose command line matches."""
        found = []
        for member in self.family():
            with suppress(psutil.Error):
                if member.name() != "sh" and re.search(pattern, " ".join(member.cmdline())):
                    found.append(member)
        return found

    def pool(self):
        """The processes that run steps. They are forked, and so have their worker's command line."""
        workers = self.members("worker --bare")
        return [member for member in workers if member.ppid() in {worker.pid for worker in workers}]

    def helpers(self):
        forked = self.members("forkserver")
        return [member for member in forked if member.ppid() in {server.pid for server in forked}]

    def kill(self):
        for member in self.family():
            with suppress(psutil.NoSuchProcess):
                member.kill()
        self.popen.wait()

    def stop(self, signal_number=signal.SIGINT):
        self.popen.send_signal(signal_number)
        return self.popen.wait(60)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()


class Service(Process):
    def __init__(self, directory, command=TWOLOCUS, port=0, **settings):
        self.data = Path(directory) / "data"
        arguments = ["serve", "--port", str(port), "--data-dir", str(self.data)]
        super().__init__([*command, *arguments], Path(directory) / "serve.log", **settings)

        def ready():
            assert self.popen.poll() is None, self.log.read_text()
            assert "ended with status" not in self.log.read_text(), self.log.read_text()
            return re.search(r"Ready\. Try (\S+)/docs", self.log.read_text())

        try:
            self.url = wait_for(ready, 600, "the service")[1]
        except BaseException:
            self.kill()
            raise
        self.client = Client(self.url)

    def wait_for_workers(self, count):
        wait_for(lambda: self.client.get("/v1/service-info").json()["workers"] >= count, 600, "the workers")


@contextmanager
def running_service(**settings):
    with tempfile.TemporaryDirectory() as directory, Service(directory, **settings) as service:
        if "api_keys" not in settings:
            service.wait_for_workers(settings.get("processes", Settings().processes))
        yield service
        service.stop()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Cluster(ExitStack):
    """Redis, the API and workers as separate processes, as a deployment runs them."""

    def __init__(self, directory, **settings):
        super().__init__()
        self.directory, self.port, self.redis_port = Path(directory), free_port(), free_port()
        self.settings = {
            "redis_url": f"redis://:secret@127.0.0.1:{self.redis_port}/0",
            "processes": 1,
        } | settings
        self.url = f"http://127.0.0.1:{self.port}"
        self.client, self.store = Client(self.url), Redis.from_url(self.settings["redis_url"], retry=None)
        self._logs = (self.directory / f"{number}.log" for number in itertools.count())

    def start(self, command, **settings):
        return self.enter_context(Process(command, next(self._logs), **self.settings | settings))

    def start_redis(self, **options):
        options = (
            DURABLE_SETTINGS
            | {"port": self.redis_port, "bind": "127.0.0.1", "requirepass": "secret"}
            | options
        )
        words = [word for name, value in options.items() for word in (f"--{name}", str(value))]
        self.redis = self.start(
            [installed_valkey(Settings().cache_dir), "--dir", str(self.directory), "--save", "", *words]
        )

        def loaded():
            with suppress(RedisError):
                return self.store.dbsize() >= 0

        wait_for(loaded, what="Redis")

    def start_api(self, **settings):
        self.api = self.start([*TWOLOCUS, "api", "--port", str(self.port)], **settings)

        def answers():
            assert self.api.popen.poll() is None, self.api.log.read_text()
            with suppress(httpx.TransportError):
                return self.client.get("/healthz").is_success

        wait_for(answers, what="the API")

    def start_worker(self, command=TWOLOCUS, **settings):
        # A supervisor would start the stock worker, not another command's.
        return self.start([*command, "worker", *["--bare"] * (command != TWOLOCUS)], **settings)
