import subprocess

from tests.inputs.reading import rows, text
from tests.running import TWOLOCUS, Service, environment

ROUTE = "penetrance-fits"


def run(*arguments, **settings):
    ended = subprocess.run(
        [*TWOLOCUS, *arguments], env=environment(**settings), capture_output=True, text=True
    )
    return ended.stdout + ended.stderr


def test_a_live_store_is_backed_up_and_restored_elsewhere(cluster, tmp_path):
    cluster.start_redis()
    cluster.start_api()
    worker, client, backup = cluster.start_worker(), cluster.client, tmp_path / "backup.zip"
    dataset = client.upload({"t.csv": text(rows())})
    body = {
        "dataset_id": dataset["id"],
        "design": "population",
        "a": {"column": "snp1"},
        "trait": {"column": "y", "affected_above": 10},
        "seed": 1,
    }
    finished = client.finish(client.submit(ROUTE, body, headers={"Idempotency-Key": "k"}))
    worker.kill()
    unfinished = client.submit(ROUTE, body | {"labels": {"state": "waiting"}})
    assert "Saved 2 jobs and 1 datasets" in run("backup", backup, **cluster.settings)
    assert "exists" in run("backup", backup, **cluster.settings)

    (elsewhere := tmp_path / "elsewhere").mkdir()
    (cut := tmp_path / "cut.zip").write_bytes(backup.read_bytes()[:-30])
    assert "not a whole twolocus backup" in run("restore", cut, "--data-dir", elsewhere / "data")
    assert "Restored 2 jobs and 1 datasets" in run("restore", backup, "--data-dir", elsewhere / "data")
    with Service(elsewhere, processes=1) as restored:
        assert "Restored 0 jobs and 0 datasets" in run("restore", backup, "--data-dir", restored.data)
        assert restored.client.submit(ROUTE, body, headers={"Idempotency-Key": "k"}) == finished
        assert restored.client.get(f"/v1/datasets/{dataset['id']}").json() == dataset
        assert restored.client.finish(unfinished)["result"] == finished["result"]
        assert [job["id"] for job in restored.client.get("/v1/jobs").json()["jobs"]] == [
            unfinished["id"],
            finished["id"],
        ]
