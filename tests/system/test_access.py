import base64
import json
import re
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from standardwebhooks import Webhook

from tests.running import Client, wait_for
from tests.system import faulty_worker
from twolocus.engine.penetrance.request import LISTERIA
from twolocus.service.webhooks import is_allowed
from twolocus.workers.settings import Settings

ROUTE = "penetrance-fits"
SECRET = "whsec_" + base64.b64encode(b"a secret of enough bytes for HMAC").decode()
COLUMNS = {"design": "population", "a": {"column": "g"}, "trait": {"column": "y", "affected": "1"}}


def test_each_name_owns_its_work_across_a_rotation_and_nothing_private_is_logged(cluster):
    cluster.start_redis()
    cluster.start_api(api_keys="lab:old-key-1,other:other-key-2")
    lab, other = Client(cluster.url, "old-key-1"), Client(cluster.url, "other-key-2")
    dataset = lab.upload({"t.csv": "g,y\n*17/*29,1\n*17/*17,0\n"})
    body, headers = (
        {"dataset_id": dataset["id"], "labels": {"study": "one"}} | COLUMNS,
        {"Idempotency-Key": "k"},
    )
    job = lab.submit(ROUTE, body, headers=headers)
    assert (
        "*17/*29" in lab.refusal(ROUTE, body | {"a": {"column": "g", "genotypes": ["x", "y", "z"]}})["detail"]
    )

    for stranger in (cluster.client, Client(cluster.url, "wrong-key-3")):
        assert [stranger.get(path).status_code for path in ("/v1/jobs", "/metrics", "/healthz")] == [
            401,
            401,
            200,
        ]
    job_path, dataset_path = f"/v1/jobs/{job['id']}", f"/v1/datasets/{dataset['id']}"
    attempts = [
        other.get(path) for path in (job_path, f"{job_path}/request", "/v1/jobs/latest", dataset_path)
    ]
    attempts += [other.delete(job_path), other.delete(dataset_path), other.post(f"{job_path}/cancel")]
    assert {reply.status_code for reply in attempts} == {404}
    assert (other.get("/v1/jobs?label=study:one").json(), other.get("/v1/datasets").json()) == (
        {"jobs": []},
        {"datasets": []},
    )
    assert "no such dataset" in other.refusal(ROUTE, body)["detail"]
    assert other.submit(ROUTE, LISTERIA, headers=headers)["id"] != job["id"]
    assert 'twolocus_jobs_total{event="accepted"} 2.0' in lab.get("/metrics").text

    log = cluster.api.log.read_text()
    assert not any(secret in log for secret in ("-key-", "*17", "secret"))
    assert any(
        line.get("job_id") == job["id"] and line["request_id"] for line in map(json.loads, log.splitlines())
    )
    cluster.api.kill()
    cluster.start_api(api_keys="lab:new-key-4")
    assert (lab.get(job_path).status_code, Client(cluster.url, "new-key-4").get(job_path).status_code) == (
        401,
        200,
    )


def test_a_webhook_is_signed_retried_across_a_restart_and_not_redirected(cluster):
    received = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            received.append(
                (self.path, self.headers["webhook-id"], Webhook(SECRET).verify(body, dict(self.headers)))
            )
            self.send_response(204 if len(received) > 1 else 307)
            self.send_header("Location", "/lims/elsewhere")
            self.end_headers()

    receiver = cluster.enter_context(HTTPServer(("127.0.0.1", 0), Receiver))
    threading.Thread(target=receiver.serve_forever, daemon=True).start()
    cluster.callback(receiver.shutdown)
    target = f"http://127.0.0.1:{receiver.server_port}/lims"
    cluster.start_redis()
    cluster.start_api(webhook_targets=target, webhook_secret=SECRET)
    assert "allow-list" in cluster.client.refusal(ROUTE, LISTERIA | {"webhook_url": target + "x"})["detail"]
    job = cluster.client.submit(ROUTE, LISTERIA | {"webhook_url": target + "/done"})
    cluster.client.post(f"/v1/jobs/{job['id']}/cancel")
    wait_for(lambda: cluster.store.hget(f"twolocus:job:{job['id']}", "webhook_attempts"))
    cluster.api.kill()
    cluster.redis.kill()
    cluster.start_redis()
    cluster.start_api(webhook_targets=target, webhook_secret=SECRET)
    wait_for(lambda: cluster.client.get(f"/v1/jobs/{job['id']}").json()["webhook_status"] == "delivered")
    first, second = received
    assert first == second
    assert (first[0], first[2]["type"], first[2]["data"]["id"]) == ("/lims/done", "job.cancelled", job["id"])


def test_a_webhook_tells_the_error_heeds_retry_after_and_stops_at_a_410(cluster):
    received = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append((self.path, json.loads(self.rfile.read(int(self.headers["content-length"])))))
            self.send_response(int(self.path[-3:]))
            self.send_header("Retry-After", "5000")
            self.end_headers()

    receiver = cluster.enter_context(HTTPServer(("127.0.0.1", 0), Receiver))
    threading.Thread(target=receiver.serve_forever, daemon=True).start()
    cluster.callback(receiver.shutdown)
    target, client = f"http://127.0.0.1:{receiver.server_port}", cluster.client
    cluster.start_redis()
    cluster.start_api(webhook_targets=target, webhook_secret=SECRET)

    def submit(status, **fields):
        return client.submit(ROUTE, LISTERIA | {"webhook_url": f"{target}/{status}"} | fields)

    def cancelled(job):
        client.post(f"/v1/jobs/{job['id']}/cancel")
        wait_for(lambda: cluster.store.hget(f"twolocus:job:{job['id']}", "webhook_attempts"))
        return client.job(job)["webhook_status"]

    busy = [submit(503) for _ in range(5)]
    assert {cancelled(job) for job in busy} == {"pending"}
    now = time.time()
    pauses = [
        due / 1000 - now for _, due in cluster.store.zrange("twolocus:webhooks", 0, -1, withscores=True)
    ]
    assert 4900 < min(pauses) < max(pauses) - 30 < 6250

    received.clear()
    assert [cancelled(job) for job in [submit(410), submit(410)]] == ["abandoned"] * 2
    assert len(received) == 1
    cancelled(submit(410))
    assert len(received) == 2

    cluster.start_worker([sys.executable, faulty_worker.__file__])
    job = submit(204, seed=faulty_worker.RAISES, replicates=0)
    wait_for(lambda: client.job(job)["webhook_status"] == "delivered")
    assert received[-1][1]["data"]["error"] == client.job(job)["error"]


def test_under_a_subpath_links_lead_back_and_keys_are_still_needed(cluster):
    cluster.start_redis()
    cluster.start_api(root_path="genetics/twolocus/", api_keys="lab:key")
    cluster.start_worker()
    root, client = "/genetics/twolocus", Client(cluster.url, "key")
    for path in ("/v1/jobs", f"{root}/v1/jobs"):  # A proxy may strip the root, or not.
        assert (client.get(path).status_code, cluster.client.get(path).status_code) == (200, 401)
    assert cluster.client.get(f"{root}{root}/v1/jobs").status_code == 404
    posted = client.post("/v1/penetrance-fits?wait=60", json=LISTERIA | {"replicates": 0})
    uploaded = client.post("/v1/datasets", json=[{"a": 1}])
    links = [posted.headers["Location"], uploaded.headers["Location"], posted.json()["artifacts"][0]["url"]]
    links += re.findall(r"""(?:src=|href=|url: )["']([^"']+)""", client.get("/docs").text)
    assert len(links) >= 6
    assert all(link.startswith(root) and client.get(link).is_success for link in links), links
    assert client.get("/openapi.json").json()["servers"] == [{"url": root}]


@pytest.mark.parametrize(
    ("url", "allowed"),
    [
        ("https://lims.example/hooks", True),
        ("https://LIMS.example:443/hooks/a?b=1", True),
        ("http://lims.example/hooks", False),
        ("https://lims.example:8443/hooks", False),
        ("https://lims.example.other.example/hooks", False),
        ("https://lims.example@other.example/hooks", False),
        ("https://lims.example/hooks/../admin", False),
        ("https://lims.example/hooks/..%2fadmin", False),
        ("lims.example/hooks", False),
    ],
)
def test_the_allow_list(url, allowed):
    assert is_allowed(url, Settings(webhook_targets="https://lims.example/hooks/")) == allowed
    assert not is_allowed(url, Settings())


def test_retention_takes_what_is_old_and_spares_what_is_in_use(cluster):
    cluster.start_redis()
    cluster.start_api(retention_days=3 / 86_400)
    client = cluster.client
    used = client.upload({"t.csv": "g,y\n0,1\n1,0\n"})
    waiting = client.submit(ROUTE, {"dataset_id": used["id"]} | COLUMNS)
    unused, ended = client.upload({"t.csv": "g,y\n0,1\n1,0\n"}), client.submit(ROUTE, LISTERIA)
    client.post(f"/v1/jobs/{ended['id']}/cancel")
    for path in (f"/v1/jobs/{ended['id']}", f"/v1/datasets/{unused['id']}"):
        wait_for(lambda path=path: client.get(path).status_code == 404)
    assert client.get(f"/v1/jobs/{waiting['id']}").is_success
    assert client.get(f"/v1/datasets/{used['id']}").is_success
    assert not list(cluster.store.scan_iter(f"*{ended['id']}*")) + list(
        cluster.store.scan_iter(f"*{unused['id']}*")
    )
