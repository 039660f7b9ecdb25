"""Quotas, a full disk, erasing, and the embedded server's files."""

import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

from tests.running import TWOLOCUS, Client, Process, Service, environment, free_port, wait_for
from twolocus.engine.penetrance.request import LISTERIA

ROUTE, MIB = "penetrance-fits", 2**20
QUICK = LISTERIA | {"models": ["logistic"], "replicates": 0}
MODEL = {"form": "variance_shares", "shares": {"add_a": 0.2}}
SIMULATION = {"model": MODEL, "design": "f2", "sample_size": 100_000, "dataset_count": 10, "noise_markers": 5}


def run(*arguments, **settings):
    ended = subprocess.run(
        [*TWOLOCUS, *arguments], env=environment(**settings), capture_output=True, text=True, timeout=120
    )
    assert "Traceback" not in ended.stderr
    return ended.returncode, ended.stdout + ended.stderr


def test_a_simulation_reserves_its_size_and_one_key_cannot_fill_the_store(cluster, tmp_path):
    cluster.start_redis()
    cluster.start_api(api_keys="one:1,two:2", max_store_size="40MiB")
    one, two = Client(cluster.url, "1"), Client(cluster.url, "2")
    accepted = [one.submit("simulations", SIMULATION) for _ in range(2)]
    assert one.refusal("simulations", SIMULATION, 429)["code"] == "quota_exceeded"
    accepted.append(two.submit("simulations", SIMULATION))
    assert two.refusal("simulations", SIMULATION, 503)["code"] == "store_full"
    dataset = two.upload({"t.csv": "a,b\n1,2\n"})

    cluster.start_worker()
    finished = [client.finish(job) for client, job in zip((one, one, two), accepted, strict=True)]
    for before, after in zip(accepted, finished, strict=True):
        assert 0.75 * before["stored_bytes"] < after["stored_bytes"] <= before["stored_bytes"]
    assert one.metric("store_reserved_bytes") == 0
    assert one.metric("store_bytes") < 40 * MIB

    backup = tmp_path / "backup.zip"
    assert run("backup", backup, **cluster.settings)[0] == 0
    for client, path in [(one, f"jobs/{job['id']}") for job in accepted[:2]] + [
        (two, f"datasets/{dataset['id']}")
    ]:
        assert client.delete(f"/v1/{path}").status_code == 204
    held = {b"one": b"0", b"two": b"%d" % finished[2]["stored_bytes"]}
    assert cluster.store.hgetall("twolocus:usage") == held
    for limit in ({"max_store_size": "20MiB"}, {"max_size_per_key": "15MiB"}):
        status, said = run("restore", backup, **cluster.settings | limit)
        assert (status, "Nothing was restored" in said) == (1, True)
        assert cluster.store.hgetall("twolocus:usage") == held
    assert run("restore", backup, **cluster.settings)[0] == 0
    assert [one.job(job) for job in accepted[:2]] == finished[:2]
    assert two.get(f"/v1/datasets/{dataset['id']}").json() == dataset


@pytest.fixture
def small_disk():
    with tempfile.TemporaryDirectory() as folder:
        if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=80m", "tmpfs", folder]).returncode:
            pytest.skip("Mounting a small disk needs root")
        yield Path(folder)
        subprocess.run(["umount", "--lazy", folder], check=True)


def fill(disk):
    with suppress(OSError), (disk / "filler").open("ab", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))


def test_new_work_is_refused_before_the_disk_is_full(small_disk, tmp_path):
    (tmp_path / "data").symlink_to(small_disk)
    with Service(tmp_path, processes=1) as service:
        client, jobs = service.client, []
        while (reply := client.post("/v1/simulations?wait=60", json=SIMULATION)).status_code == 202:
            jobs.append(reply.json())
        assert {job["status"] for job in jobs} == {"succeeded"}
        assert (reply.status_code, "disk" in reply.json()["detail"]) == (503, True)
        for job in jobs:
            client.delete(f"/v1/jobs/{job['id']}")
        wait_for(lambda: client.post("/v1/simulations", json=SIMULATION).status_code == 202)
        assert "ended with status" not in service.log.read_text()


def test_a_job_whose_outcome_has_no_room_waits_for_it(small_disk, cluster):
    cluster.start_redis(dir=small_disk)
    cluster.start_api()
    job = cluster.client.submit("simulations", SIMULATION | {"sample_size": 1_000_000, "dataset_count": 1})
    (small_disk / "filler").write_bytes(bytes(shutil.disk_usage(small_disk).free - 8 * MIB))
    worker = cluster.start_worker()
    wait_for(lambda: worker.log.read_text().count("disk has no room") > 3)
    (small_disk / "filler").unlink()
    assert cluster.client.finish(job)["status"] == "succeeded"


def test_on_a_disk_that_another_program_fills_reads_and_deletes_work_and_jobs_wait(small_disk, tmp_path):
    (tmp_path / "data").symlink_to(small_disk)
    with Service(tmp_path, processes=1, lease_seconds=2) as service:
        client = service.client
        done = [client.finish(client.submit(ROUTE, QUICK)) for _ in range(3)]
        running = client.submit(ROUTE, LISTERIA | {"models": ["IM(a2c/b2i)"], "replicates": 150_000})
        fill(small_disk)
        wait_for(lambda: "disk is full" in service.log.read_text())
        for job in done[:2]:
            fill(small_disk)
            wait_for(lambda job=job: client.job(job) == job)
            assert client.delete(f"/v1/jobs/{job['id']}").status_code == 204
        for reply in (client.get("/readyz"), client.post(f"/v1/{ROUTE}", json=QUICK)):
            assert (reply.status_code, "disk" in reply.json()["detail"]) == (503, True)
        fill(small_disk)
        status, said = run("backup", small_disk / "backup.zip", "--data-dir", service.data)
        assert (status, "No space left" in said, list(small_disk.glob("*backup*"))) == (1, True, [])
        status, said = run("serve", "--port", "0", "--data-dir", small_disk / "new")
        assert (status, "disk" in said or "No space left" in said) == (1, True)
        assert service.log.read_text().count("redis process ended") <= 1

    fill(small_disk)
    client = Client(f"http://127.0.0.1:{(port := free_port())}")
    command = [*TWOLOCUS, "serve", "--port", str(port), "--data-dir", str(small_disk)]
    with Process(command, tmp_path / "again.log", processes=1, lease_seconds=2) as again:
        wait_for(lambda: "disk is full" in again.log.read_text())
        assert [client.get(f"/v1/jobs/{job['id']}").status_code for job in done] == [404, 404, 200]
        assert not client.job(running)["done"]
        (small_disk / "filler").unlink()
        assert client.finish(running)["status"] == "succeeded"
        assert client.is_ready()


def test_what_is_deleted_leaves_the_disk(tmp_path):
    with Service(tmp_path, processes=1) as service:
        client = service.client
        kept, gone = (client.upload({"t.csv": f"id,a\n{name},1\nx,2\n"}) for name in ("P-17", "P-18"))
        job = client.submit(ROUTE, QUICK | {"labels": {"patient": "P-19"}})

        def on_disk(*names):
            with suppress(FileNotFoundError):
                held = b"".join(path.read_bytes() for path in service.data.rglob("*") if path.is_file())
                return [name.encode() in held for name in names]

        names = kept["id"], f"{gone['id']}:blocks", "P-19"
        assert on_disk(*names) == [True, True, True]
        client.delete(f"/v1/datasets/{gone['id']}")
        client.delete(f"/v1/jobs/{job['id']}")
        wait_for(lambda: on_disk(*names) == [True, False, False], 60)


def test_a_data_directory_keeps_to_a_server_that_can_read_it(tmp_path, monkeypatch):
    with Service(tmp_path, processes=1) as first:
        job = first.client.finish(first.client.submit(ROUTE, QUICK))
    (programs := tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", f"{programs}:{os.environ['PATH']}")
    # One that fails on the files, as Redis 7.0 does on Valkey's, and one so old that it would overlook them.
    for name, version in (("valkey-server", 7), ("redis-server", 6)):
        (programs / name).write_text(f'#!/bin/sh\necho v={version}.0.1\n[ $# = 1 ] || touch "$0.ran"\n')
        (programs / name).chmod(0o755)
    for tried in ([], [programs / "valkey-server.ran"]):
        with Service(tmp_path, processes=1) as later:
            assert later.client.job(job) == job
        assert list(programs.glob("*.ran")) == tried
        (later.data / "server").unlink()
