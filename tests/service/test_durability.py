import signal
import subprocess

import psutil

from tests.running import TWOLOCUS, Service, environment, wait_for
from twolocus.engine.penetrance.request import LISTERIA

BODY = LISTERIA | {"models": ["IM(a2c/b2i)", "CAM3(a2/b1)"], "replicates": 20_000}


def all_gone(processes):
    return all(not process.is_running() or process.status() == psutil.STATUS_ZOMBIE for process in processes)


def test_a_job_survives_sigkill_of_everything_and_ends_the_same_on_fewer_workers(client, tmp_path):
    undisturbed = client.analyse("penetrance-fits", BODY)
    directory = tmp_path / ("a long name, with spaces & more " * 4)
    directory.mkdir()
    with Service(directory, lease_seconds=2) as first:
        job = first.client.submit("penetrance-fits", BODY)
        wait_for(lambda: first.client.get(f"/v1/jobs/{job['id']}").json()["progress"]["completed"] >= 2)
        assert not first.client.get(f"/v1/jobs/{job['id']}").json()["done"]
        family = first.family()
        # The supervisor's children must follow it by themselves, and by SIGKILL too.
        first.stop(signal.SIGKILL)
        wait_for(lambda: all_gone(family), 10)
    with Service(directory, lease_seconds=2, processes=1) as second:
        assert second.client.finish(job)["result"] == undisturbed
        family = second.family()
        assert second.stop(signal.SIGINT) == 0
        wait_for(lambda: all_gone(family), 10)


def test_a_second_start_on_one_data_directory_is_refused(service):
    command = [*TWOLOCUS, "serve", "--port", "0", "--data-dir", service.data]
    second = subprocess.run(command, env=environment(), capture_output=True, text=True, timeout=60)
    assert second.returncode == 1
    assert "already running" in second.stderr
    assert service.client.is_ready()


def test_a_page_in_the_user_s_browser_can_neither_read_nor_post(service, client):
    for headers in (
        {"Origin": "http://example.org"},
        {"Origin": "null"},
        {"Host": "rebound.example.org"},
        {"Sec-Fetch-Site": "cross-site"},
    ):
        assert client.get("/v1/jobs", headers=headers).status_code == 403
        assert (
            client.post("/v1/datasets", files={"files": ("t.csv", "a,b\n1,2")}, headers=headers).status_code
            == 403
        )
    assert (
        client.get("/v1/jobs", headers={"Origin": service.url, "Sec-Fetch-Site": "same-origin"}).status_code
        == 200
    )
