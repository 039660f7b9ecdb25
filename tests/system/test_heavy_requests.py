"""The API's own process leaves heavy work to its helpers."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import numpy as np
import psutil
import pytest

from tests.running import Client, wait_for
from twolocus.engine.penetrance.request import LISTERIA

JSON = {"Content-Type": "application/json"}


def body(count, **fields):
    samples = [{"a": n % 3, "b": n // 3 % 3, "value": n % 7} | fields for n in range(count)]
    return json.dumps({"samples": samples, "trait": {"type": "quantitative"}})


@pytest.fixture
def client(cluster):
    cluster.start_redis()
    cluster.start_api()
    return cluster.client


def test_large_bodies_are_parsed_elsewhere_two_at_a_time_and_others_pass_them(cluster, client):
    api = psutil.Process(cluster.api.popen.pid)
    refused = client.post(
        "/v1/interaction-tests", content=body(200_000, mouse=1, cage=2), headers=JSON
    ).json()
    assert [fault["pointer"] for fault in refused["errors"]] == ["/samples/0/mouse", "/samples/0/cage"]

    for helper in cluster.api.helpers():
        helper.kill()
    resting, valid = api.memory_info().rss, body(200_000)
    with ThreadPoolExecutor(4) as pool, ExitStack() as at_the_end:
        posts = [
            pool.submit(client.post, "/v1/interaction-tests", content=valid, headers=JSON) for _ in range(4)
        ]

        def heavy():
            return [helper for helper in cluster.api.helpers() if helper.memory_full_info().uss > 8e7]

        wait_for(lambda: len(heavy()) == 2)
        stopped = heavy()
        for helper, release in zip(stopped, (psutil.Process.kill, psutil.Process.resume), strict=True):
            helper.suspend()
            at_the_end.callback(release, helper)
        Client(cluster.url).submit("penetrance-fits", LISTERIA)
        assert client.refusal("penetrance-fits", LISTERIA | {"models": ["x"]})
        assert (len(heavy()), [post.done() for post in posts]) == (2, [False] * 4)
    assert sorted(post.result().status_code for post in posts) == [202, 202, 202, 503]
    assert api.memory_info().rss < resting + 1e8


def test_retries_that_overlap_share_one_preparation(cluster, client):
    headers, content = JSON | {"Idempotency-Key": "k"}, body(50_000)
    with ThreadPoolExecutor(3) as pool:
        replies = pool.map(
            lambda _: client.post("/v1/interaction-tests", content=content, headers=headers), range(3)
        )
    assert len({reply.json()["id"] for reply in replies}) == 1
    assert cluster.api.log.read_text().count("Job accepted") == 1


def test_the_markers_of_a_wide_scan_are_read_by_a_worker_and_its_other_faults_found_at_once(cluster, client):
    calls = np.random.default_rng(1).integers(0, 3, (40, 8000))
    header = ["y", *(f"m{marker}" for marker in range(calls.shape[1]))]
    rows = [header, *([sample % 2, *row] for sample, row in enumerate(calls.tolist()))]
    dataset = client.upload({"t.csv": "\n".join(",".join(map(str, row)) for row in rows)})
    scan = {"dataset_id": dataset["id"], "trait": {"column": "y", "affected": 1}, "replicates": 0}
    assert client.refusal("pair-scans", scan | {"against": ["m"]})["errors"][0]["pointer"] == "/against/0"
    job = client.submit("pair-scans", scan)
    assert not cluster.store.exists(f"twolocus:job:{job['id']}:plan")
    cluster.start_worker()
    wait_for(lambda: cluster.store.hget(f"twolocus:job:{job['id']}", "is_long") == b"0")
    assert 0 < cluster.store.strlen(f"twolocus:job:{job['id']}:plan") < job["stored_bytes"]
    client.post(f"/v1/jobs/{job['id']}/cancel")
    assert client.analyse("pair-scans", scan | {"against": ["m0"]})["pair_count"] == 7999


def test_an_upload_that_is_cut_off_or_killed_leaves_no_file_and_is_no_server_error(
    cluster, tmp_path, monkeypatch
):
    (temporary := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    cluster.start_redis()
    cluster.start_api()

    def begin_upload():
        connection = socket.create_connection(("127.0.0.1", cluster.port))
        head = b"POST /v1/datasets HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        connection.sendall(head + b"Content-Length: 900000\r\n\r\n" + b'[{"id": "P-17"}' * 20_000)
        wait_for(scratch)
        return connection

    def scratch():
        return list(temporary.glob("twolocus-upload-*"))

    begin_upload().close()
    wait_for(lambda: '"status":499' in cluster.api.log.read_text())
    assert not scratch()
    assert "ERROR" not in cluster.api.log.read_text()
    with begin_upload():
        cluster.api.kill()
    assert scratch()
    cluster.start_api()
    wait_for(lambda: not scratch(), 30)


def test_a_download_that_nobody_reads_is_dropped(cluster, client):
    cluster.start_worker()
    simulation = {"model": {"form": "variance_shares", "shares": {"add_a": 0.2}}, "design": "f2"}
    job = client.finish(
        client.submit("simulations", simulation | {"sample_size": 100_000, "dataset_count": 20})
    )
    with client.stream("GET", f"/v1/jobs/{job['id']}/artifacts/data.csv") as reply:
        wait_for(lambda: "/artifacts/" in cluster.api.log.read_text(), 90)
        wait_for(lambda: not cluster.api.helpers(), 10)
        with pytest.raises(httpx.RemoteProtocolError):
            reply.read()
