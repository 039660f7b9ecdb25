import signal
import subprocess
import sys
import tempfile

import pytest

import twolocus as tl
from tests.running import TWOLOCUS, environment, free_port, wait_for
from tests.system import faulty_worker
from twolocus.engine.penetrance.request import LISTERIA
from twolocus.engine.studies.simulation.stages import simulate

ROUTE = "penetrance-fits"
FAULTY = [sys.executable, faulty_worker.__file__]
QUICK = LISTERIA | {"models": ["logistic"], "replicates": 0}
LONG = LISTERIA | {"models": ["IM(a2c/b2i)", "CAM3(a2/b1)"], "replicates": 400_000}


@pytest.fixture(scope="module")
def undisturbed():
    return tl.fit_penetrance(**LONG).to_dict()["models"]


def under_way(client, body=LONG):
    job = client.submit(ROUTE, body)
    wait_for(lambda: client.get(f"/v1/jobs/{job['id']}").json()["progress"]["completed"] >= 4)
    assert not client.get(f"/v1/jobs/{job['id']}").json()["done"]
    return job


def test_an_error_a_poison_chunk_a_hung_chunk_and_a_redis_error_each_fail_their_own_job_alone(cluster):
    cluster.start_redis()
    cluster.start_api()
    worker = cluster.start_worker(FAULTY, chunk_seconds=3, processes=2)
    seeds = faulty_worker.RAISES, faulty_worker.DIES, faulty_worker.HANGS, faulty_worker.IS_REFUSED, 1
    jobs = [cluster.client.submit(ROUTE, QUICK | {"seed": seed}) for seed in seeds]
    *failed, sound = map(cluster.client.finish, jobs)
    raised, poisoned, hung, refused = (job["error"] for job in failed)
    assert (raised["code"], "ZeroDivisionError" in raised["detail"]) == ("engine_error", True)
    assert (poisoned["code"], "memory" in poisoned["detail"]) == ("worker_died", True)
    assert (hung["code"], "3 seconds" in hung["detail"], "memory" in hung["detail"]) == (
        "timed_out",
        True,
        False,
    )
    assert (refused["code"], "WRONGTYPE" in refused["detail"]) == ("store_error", True)
    assert "WRONGTYPE" in worker.log.read_text()
    assert sound["status"] == "succeeded"


def test_sigterm_in_mid_job_and_a_torn_append_only_file_lose_nothing(cluster, undisturbed):
    cluster.start_redis()
    cluster.start_api()
    worker = cluster.start_worker()
    job = under_way(cluster.client)
    assert worker.stop(signal.SIGTERM) == 0
    assert cluster.store.zcard("twolocus:leases") == 0
    cluster.redis.kill()
    reply = cluster.client.get(f"/v1/jobs/{job['id']}")
    assert (reply.status_code, reply.json()["code"], reply.headers["Retry-After"]) == (
        503,
        "store_unavailable",
        "5",
    )
    [journal] = cluster.directory.glob("appendonlydir/*.incr.aof")
    journal.write_bytes(journal.read_bytes() + b"*1\r\n$5\r\nMULTI\r\n*4\r\n$4\r\nHSET\r\n$40\r\ntwolo")
    cluster.start_redis()
    cluster.start_worker()
    assert cluster.client.finish(job)["result"]["models"] == undisturbed


def test_a_worker_that_stops_taking_tasks_is_replaced(cluster):
    cluster.start_redis()
    cluster.start_api()
    worker = cluster.start_worker()
    wait_for(cluster.client.is_ready)
    worker.members("worker --bare")[0].suspend()
    jobs = [cluster.client.submit(ROUTE, QUICK) for _ in range(2)]
    assert [cluster.client.finish(job)["status"] for job in jobs] == ["succeeded"] * 2


def test_an_upgrade_with_a_job_in_flight_never_mixes_engines(cluster, undisturbed):
    cluster.start_redis()
    cluster.start_api()
    old = cluster.start_worker(FAULTY, pose_as="0.0.1")
    job = under_way(cluster.client)
    old.kill()
    cluster.start_worker()
    result = cluster.client.finish(job)["result"]
    assert result["versions"] == cluster.client.get("/v1/service-info").json()["versions"]
    assert result["models"] == undisturbed


def test_a_full_store_refuses_new_work_and_finishes_what_it_took(cluster, undisturbed):
    cluster.start_redis(maxmemory="40mb")
    cluster.start_api(max_unfinished_jobs=2)
    job, other = (cluster.client.submit(ROUTE, body) for body in (LONG, QUICK))
    assert cluster.client.get("/readyz").status_code == 503
    reply = cluster.client.post(f"/v1/{ROUTE}", json=QUICK)
    assert (reply.status_code, reply.headers["Retry-After"]) == (429, "10")
    cluster.client.delete(f"/v1/jobs/{other['id']}")
    for block in range(31):
        cluster.store.set(f"ballast{block}", bytes(10**6))
    for reply in (
        cluster.client.post(f"/v1/{ROUTE}", json=QUICK),
        cluster.client.post("/v1/datasets", json=[{"a": 1}]),
    ):
        assert (reply.status_code, reply.json()["code"], "Retry-After" in reply.headers) == (
            503,
            "store_full",
            True,
        )
    cluster.start_worker()
    assert cluster.client.finish(job)["result"]["models"] == undisturbed


def test_an_unsafe_start_is_refused_with_what_to_change(cluster):
    def refusal(*arguments, **settings):
        env = environment(**cluster.settings | settings)
        ended = subprocess.run([*TWOLOCUS, *arguments], env=env, capture_output=True, text=True, timeout=60)
        assert (ended.returncode, "Traceback" in ended.stderr) == (1, False)
        return ended.stderr

    assert "Cannot use the Redis" in refusal("worker")
    cluster.start_redis(appendfsync="everysec", **{"maxmemory-policy": "allkeys-lru"})
    for command in ("serve", "api", "worker"):
        assert "`appendfsync always` and `maxmemory-policy noeviction`" in refusal(command)
    assert "TWOLOCUS_API_KEYS" in refusal("api", "--host", "0.0.0.0")
    assert "hunter2" not in refusal("api", api_keys="hunter2")
    assert "TWOLOCUS_WEBHOOK_SECRET" in refusal("api", webhook_targets="http://127.0.0.1:1/")
    assert "`protocol`" in refusal("api", redis_url=cluster.settings["redis_url"] + "?protocol=2")
    assert "hunter2" not in refusal("api", redis_url="redis://:hunter2/x@127.0.0.1/0")
    cluster.store.config_set("appendfsync", "always", "maxmemory-policy", "noeviction")
    cluster.store.set("twolocus:format", 999)
    assert "Upgrade twolocus" in refusal("worker")


@pytest.mark.parametrize("form", ["redis://127.0.0.1:{port}?db=3", "unix://{socket}?db=2"])
def test_the_database_and_the_password_may_be_in_the_query_of_a_redis_url(cluster, form):
    with tempfile.TemporaryDirectory() as short:
        cluster.start_redis(unixsocket=f"{short}/redis")
        cluster.store.config_set("requirepass", "p@ss/word")
        url = form.format(port=cluster.redis_port, socket=f"{short}/redis") + "&password=p%40ss%2Fword"
        cluster.start_api(redis_url=url)
        cluster.start_worker(redis_url=url)
        assert cluster.client.analyse(ROUTE, QUICK)["sample_size"] == 116
        assert cluster.store.dbsize() == 0
        assert "WARNING" not in cluster.api.log.read_text()


def test_a_redis_behind_tls_is_trusted_by_the_certificate_that_the_url_names(cluster, tmp_path):
    certificate, secret, port = tmp_path / "certificate.pem", tmp_path / "key.pem", free_port()
    making = (
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run([*making.split(), "-out", certificate, "-keyout", secret], check=True, capture_output=True)
    tls = {"port": port, "cert-file": certificate, "key-file": secret, "auth-clients": "no"}
    cluster.start_redis(**{f"tls-{name}": value for name, value in tls.items()})
    url = f"rediss://127.0.0.1:{port}?password=secret&ssl_ca_certs={certificate}"
    cluster.start_api(redis_url=url)
    cluster.start_worker(redis_url=url)
    assert cluster.client.analyse(ROUTE, QUICK, 60)["sample_size"] == 116


def test_a_value_that_redis_cannot_take_fails_its_job_with_the_cause(cluster):
    cluster.start_redis(**{"proto-max-bulk-len": "1mb"})
    cluster.start_api()
    cluster.start_worker()
    body = simulate.examples["An F2 with noise markers and missing calls"] | {"noise_markers": 50}
    job = cluster.client.finish(cluster.client.submit("simulations", body | {"sample_size": 200_000}))
    assert (job["status"], "`proto-max-bulk-len` is 1.0 MiB" in job["error"]["detail"]) == ("failed", True)
