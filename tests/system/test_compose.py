"""The compose file's own commands, settings and health checks, run as processes on loopback."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.running import Client, environment, wait_for
from twolocus.engine.penetrance.request import LISTERIA
from twolocus.service.launch.embedded_redis import installed_valkey
from twolocus.workers.settings import Settings

ROOT = Path(__file__).parents[2]
COMPOSE = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
SECRETS = {"REDIS_PASSWORD": "secret", "TWOLOCUS_API_KEYS": "lab:key"}


def configuration(variables):
    command = [*COMPOSE, "--env-file", os.devnull, "config", "--format", "json"]
    return subprocess.run(command, cwd=ROOT, env=environment() | variables, capture_output=True, text=True)


def test_it_will_not_start_without_its_secrets():
    for name in SECRETS:
        assert f"Set {name}" in configuration(SECRETS | {name: ""}).stderr


def test_its_commands_make_a_working_service(cluster):
    services = json.loads(configuration(SECRETS).stdout)["services"]
    assert [name for name, service in services.items() if "ports" in service] == ["api"]
    server = Path(installed_valkey(Settings().cache_dir))
    here = {
        "redis:6379": f"127.0.0.1:{cluster.redis_port}",
        "/store": str(cluster.directory),
        "0.0.0.0": "127.0.0.1",
        ":8000": f":{cluster.port}",
        "valkey-server": str(server),
        "valkey-cli": f"{str(server).removesuffix('server')}cli -p {cluster.redis_port}",
    }

    def on_loopback(word):
        for there, local in here.items():
            word = word.replace(there, local)
        return word

    def command(name, words):
        variables = (
            f"{variable}={on_loopback(value)}" for variable, value in services[name]["environment"].items()
        )
        path = f"PATH={Path(sys.executable).parent}:{os.environ['PATH']}"
        return ["env", path, *variables, f"TWOLOCUS_PORT={cluster.port}", *map(on_loopback, words)]

    def is_healthy(name):
        form, *words = services[name]["healthcheck"]["test"]
        return not subprocess.run(
            command(name, ["sh", "-c", *words] if form == "CMD-SHELL" else words), capture_output=True
        ).returncode

    assert not is_healthy("redis")
    local_only = ["--port", str(cluster.redis_port), "--bind", "127.0.0.1", "--dir", str(cluster.directory)]
    cluster.start(command("redis", services["redis"]["command"] + local_only))
    wait_for(lambda: is_healthy("redis"))
    for name, scale in (("api", 1), ("worker", 2)):
        assert not is_healthy(name)
        services[name]["environment"]["TWOLOCUS_PROCESSES"] = "1"
        for _ in range(scale):
            cluster.start(command(name, ["twolocus", *services[name]["command"]]))
        wait_for(lambda name=name: is_healthy(name))
    client = Client(cluster.url, "key")
    wait_for(lambda: client.get("/v1/service-info").json()["workers"] == 2)
    assert client.analyse("penetrance-fits", LISTERIA | {"replicates": 0})["sample_size"] == 116
    subprocess.run(command("worker", ["twolocus", "compile"]), check=True)
