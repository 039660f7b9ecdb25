import html
import subprocess

import pytest

from tests.running import TWOLOCUS, environment
from tests.system.stored_formats import STORES, load
from twolocus.workers.store.opening import FORMAT


def holds(now, then):
    """A later release may add fields and artifacts, but must keep every one."""
    if isinstance(then, dict) and isinstance(then.get("artifacts"), list):
        now, then = (
            job | {"artifacts": {each["name"]: each for each in job["artifacts"]}} for job in (now, then)
        )
    if isinstance(then, dict):
        return all(name in now and holds(now[name], value) for name, value in then.items())
    return len(now) == len(then) and all(map(holds, now, then)) if isinstance(then, list) else now == then


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_store_of_every_format_opens_whole(cluster, number):
    cluster.start_redis()
    saved, client = load(STORES / f"format-{number}.json.xz", cluster.store), cluster.client
    cluster.start_api()
    for path, reply in saved["replies"].items():
        assert holds(now := client.get(path).json(), reply), path
        for artifact in reply.get("artifacts", []):
            assert client.get(artifact["url"]).raise_for_status().content
        if "result" in reply:
            report = html.unescape(client.get(f"{path}/artifacts/report.html").text)
            assert f'<p class="finding">{now["result"]["summary"]}</p>' in report
            assert now["result"]["summary"].endswith(".")
    earlier = next(iter(saved["replies"].values()))
    assert (
        client.submit("penetrance-fits", saved["on_dataset"], headers={"Idempotency-Key": "kept"})["id"]
        == earlier["id"]
    )
    of_dataset = client.get(
        "/v1/jobs", params={"dataset_id": earlier["dataset_id"], "created_from": "2020-01-01"}
    )
    assert earlier["id"] in [job["id"] for job in of_dataset.json()["jobs"]]
    cluster.start_worker()
    again = client.analyse("penetrance-fits", saved["on_dataset"] | {"design": "population"})
    assert holds(again["cells"], earlier["result"]["cells"])
    assert client.finish({"id": saved["unfinished"]})["status"] == "succeeded"


def test_a_backup_leaves_an_old_store_as_it_is_and_restores_into_a_new_one(cluster, tmp_path):
    cluster.start_redis()
    saved = load(STORES / "format-1.json.xz", cluster.store)
    env, backup = environment(**cluster.settings), tmp_path / "backup.zip"
    subprocess.run([*TWOLOCUS, "backup", backup], env=env, check=True)
    assert cluster.store.get("twolocus:format") == b"1"
    cluster.store.flushdb()
    subprocess.run([*TWOLOCUS, "restore", backup], env=env, check=True)
    cluster.start_api()
    assert all(holds(cluster.client.get(path).json(), reply) for path, reply in saved["replies"].items())
