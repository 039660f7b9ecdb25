"""Taking turns, and freeing a worker. The order of events is checked here, and the times in the benchmarks."""

import sys
from concurrent.futures import ThreadPoolExecutor

from tests.running import Client, wait_for
from tests.system import faulty_worker
from twolocus.engine.penetrance.request import LISTERIA

ROUTE = "penetrance-fits"
FAULTY = [sys.executable, faulty_worker.__file__]
QUICK = LISTERIA | {"models": ["logistic"], "replicates": 0}
HANGING = QUICK | {"seed": faulty_worker.HANGS}
ENDLESS = LISTERIA | {"models": ["IM(a2c/b2i)"], "replicates": 1_000_000}


def steps(client, kind="completed"):
    return [job["progress"][kind] for job in client.get("/v1/jobs").json()["jobs"]]


def test_keys_take_turns_and_then_their_jobs_and_a_small_job_passes_them_all(cluster):
    cluster.start_redis()
    cluster.start_api(api_keys="many:1,few:2")
    many, few = Client(cluster.url, "1"), Client(cluster.url, "2")
    for client in [many] * 40 + [few]:
        client.submit(ROUTE, ENDLESS)
    cluster.start_worker()
    # Each job's first stage is small, and several of its steps fit in one turn.
    wait_for(lambda: min(steps(many, "total") + steps(few, "total")) > 10)
    # The turn in which a first stage ended is a small job's, which is longer and goes on for some steps.
    settled = sum(steps(few)) + 5
    wait_for(lambda: sum(steps(few)) >= settled)
    before, [alone] = steps(many), steps(few)
    wait_for(lambda: sum(steps(few)) >= alone + 6)
    gains = [now - then for now, then in zip(steps(many), before, strict=True)]
    assert 4 <= sum(gains) <= sum(steps(few)) - alone + 2
    assert max(gains) == 1
    for client in (many, few):
        client.analyse(ROUTE, QUICK)
    assert sum(steps(many)) < sum(before) + 20


def test_a_small_job_passes_steps_that_never_end_and_a_cancel_stops_those(cluster):
    cluster.start_redis()
    cluster.start_api()
    worker, client = cluster.start_worker(FAULTY), cluster.client
    hanging = [client.submit(ROUTE, HANGING) for _ in range(2)]
    wait_for(lambda: client.metric("tasks_running") == 2)
    assert client.analyse(ROUTE, QUICK, 30)["sample_size"] == 116

    # Larger jobs go on too, in the seat that is kept for small ones.
    assert client.analyse(ROUTE, ENDLESS | {"replicates": 60_000}, 90)["sample_size"] == 116

    busy = worker.pool()
    for job in hanging:
        assert client.post(f"/v1/jobs/{job['id']}/cancel").json()["status"] == "cancelled"
    wait_for(lambda: not all(process.is_running() for process in busy), 30)
    client.submit(ROUTE, ENDLESS)
    wait_for(lambda: any("/all/" in token.decode() for token in cluster.store.hvals("twolocus:holders")), 30)
    assert '"ERROR"' not in worker.log.read_text()


def test_waiting_asks_redis_nothing_until_the_job_ends(cluster):
    cluster.start_redis()
    cluster.start_api()
    client = cluster.client
    url = f"/v1/jobs/{client.submit(ROUTE, QUICK)['id']}"

    with cluster.store.monitor() as monitor:
        assert client.get(url, params={"wait": 2}).json()["status"] == "queued"
        cluster.store.echo("over")
        commands = list(iter(lambda: monitor.next_command()["command"], "ECHO over"))
    assert sum(command.startswith("HGETALL twolocus:job:") for command in commands) <= 4

    cluster.redis.kill()
    cluster.start_redis()
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(Client(cluster.url).get, url, params={"wait": 60})
        cluster.start_worker()
        assert waiting.result(45).json()["status"] == "succeeded"
