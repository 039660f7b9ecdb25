"""An array in the store: a small reply, pages of columns, and scans that keep their genotypes apart."""

import json

import pytest

import twolocus as tl
from tests.plink import write_array
from tests.running import wait_for

COUNT, SIZE = 33_000, 1200
STATUS = {"column": "PHENOTYPE"}


@pytest.fixture(scope="module")
def array(service, tmp_path_factory):
    folder = tmp_path_factory.mktemp("array")
    pair = write_array(folder / "array", COUNT, SIZE)
    files = {path.name: path.read_bytes() for path in folder.iterdir()}
    return service.client.upload(files), tl.read(folder), pair, files


def test_the_reply_is_small_and_the_rest_is_paged(client, array):
    dataset, local, *_ = array
    assert (dataset["column_count"], len(dataset["columns"])) == (COUNT + 6, 1000)
    assert 8 * dataset["stored_bytes"] < 2.4 * COUNT * SIZE
    for query in (
        {"cursor": dataset["next_cursor"]},
        {"search": "RS3299"},
        {"region": "chr22:1-20000", "limit": 3},
    ):
        page = client.get(f"/v1/datasets/{dataset['id']}/columns", params=query).json()
        assert page == local.columns(**query).to_dict()
        assert page["columns"]
    assert client.get(f"/v1/datasets/{dataset['id']}/columns?region=1:9-2").status_code == 422
    assert client.get("/v1/datasets/none/columns").status_code == 404


def test_a_list_of_markers_may_be_repeated_or_sent_as_a_file(client, array):
    files = [*(("files", item) for item in array[3].items()), ("markers", ("keep.txt", "rs7\r\nrs8\r\n"))]
    for sent in ({"data": {"regions": ["2:5000", "3:5000"]}}, {"params": {"regions": ["2:5000", "3:5000"]}}):
        reply = client.post("/v1/datasets", files=files, **sent)
        assert reply.is_success, reply.text
        columns = reply.json()["columns"]
        assert [column["name"] for column in columns[6:]] == ["rs7", "rs8", "rs1500", "rs3000"]


def test_the_store_gives_the_answers_of_the_files(client, array):
    dataset, local, (a, b), _ = array
    fields = {"trait": STATUS, "seed": 1}
    for route, function, own in (
        ("interaction-tests", tl.interaction_test, {"a": {"column": a}, "b": {"column": b.upper()}}),
        ("pair-scans", tl.scan_pairs, {"regions": ["5", "17"], "max_r2": 0.3, "resampling": "tail"}),
    ):
        served = client.analyse(route, {"dataset_id": dataset["id"]} | fields | own)
        found = (
            function(local, **fields | own).to_json().decode().replace(f'"{local.id}"', f'"{dataset["id"]}"')
        )
        assert served == json.loads(found)
    assert served["peaks"][0]["name"] == "5:17"


def test_a_running_scan_shows_its_time_left_and_gives_its_room_back(client, array):
    job = client.submit("pair-scans", {"dataset_id": array[0]["id"], "trait": STATUS, "resampling": "full"})
    wait_for(lambda: "seconds_left" in client.job(job)["progress"])
    running = client.job(job)
    assert running["progress"]["seconds_left"] > 60
    assert 1.5 < 8 * running["stored_bytes"] / COUNT / SIZE < 3
    cancelled = client.post(f"/v1/jobs/{job['id']}/cancel").json()
    assert "seconds_left" not in cancelled["progress"]
    assert cancelled["stored_bytes"] < 5000
