import gzip
import http.client
import json
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

from tests.inputs.reading import STUDY, rows, text
from tests.inputs.test_genetic_formats import BED_SET, VCF_HEADER, variant
from twolocus.engine import limits


def test_json_records_need_no_multipart(client):
    records = [{"id": i, "snp1": a, "y": y} for i, a, _, y in STUDY]
    reply = client.post("/v1/datasets?name=from+the+LIMS", json={"records": records})
    dataset = reply.json()
    assert (reply.status_code, dataset["name"], dataset["sample_count"]) == (201, "from the LIMS", 24)
    assert client.get(reply.headers["Location"]).json() == dataset


def test_a_file_set_is_analysed_and_every_sample_accounted_for(client):
    dataset = client.upload({f"../../{name}": content for name, content in BED_SET.items()})
    columns = {"a": {"column": "snp1"}, "b": {"column": "snp2"}, "trait": {"column": "PHENOTYPE"}}
    result = client.analyse(
        "penetrance-fits", {"dataset_id": dataset["id"], "design": "population", "replicates": 0} | columns
    )
    assert (result["sample_size"], result["excluded_count"], result["input_hash"]) == (
        12,
        12,
        dataset["content_hash"],
    )
    assert result["exclusions"][0]["samples"][:2] == ["s02", "s03"]


def test_a_fault_in_a_chosen_column_is_refused_before_queueing(client):
    dataset = client.upload({"t.csv.gz": gzip.compress(text(rows()).replace("s03,", "s03,C").encode())})
    body = {
        "dataset_id": dataset["id"],
        "a": {"column": "snp1"},
        "trait": {"column": "y", "affected_above": 9},
    }
    [fault] = client.refusal("penetrance-fits", body)["errors"]
    assert (fault["file"], fault["row"], fault["column"], fault["pointer"]) == (
        "t.csv",
        5,
        "snp1",
        "/a/column",
    )
    assert "Did you mean 'snp" in client.refusal("penetrance-fits", body | {"a": {"column": "snp"}})["detail"]


def test_a_bad_upload_is_a_problem_document(client):
    for request, words in (
        ({"files": {"files": ("t.csv", "")}}, "empty"),
        ({"files": {"file": ("t.csv", "a,b")}}, "`files`"),
        ({"files": {"files": ("t.csv", "a,b\n1,2")}, "data": {"shet": "1"}}, "/shet"),
        ({"json": {"rows": []}}, "records"),
    ):
        reply = client.post("/v1/datasets", **request)
        assert (reply.status_code, words in reply.json()["detail"]) == (422, True), reply.text


def test_a_vcf_that_makes_htslib_warn_on_every_line_is_read(client):
    variants = "".join(variant(f"v{n}", ["0/1"] * 24, chromosome=f"scaffold_{n}") for n in range(3000))
    assert client.upload({"s.vcf": VCF_HEADER + variants})["column_count"] == 3001


def test_too_large_a_body_is_refused_before_it_is_sent(service):
    for path, limit in (("/v1/datasets", limits.UPLOAD_BYTES), ("/v1/penetrance-fits", limits.JSON_BYTES)):
        connection = http.client.HTTPConnection(service.url.removeprefix("http://"), timeout=30)
        connection.request(
            "POST", path, headers={"Content-Length": limit + 1, "Content-Type": "application/json"}
        )
        reply = connection.getresponse()
        assert (reply.status, json.load(reply)["code"]) == (413, "too_large")
        connection.close()


def test_an_upload_that_is_repeated_under_one_key_gives_one_dataset(client):
    def upload(text, **options):
        files, headers = {"files": ("t.csv", text)}, {"Idempotency-Key": "plate 7"}
        return client.post("/v1/datasets", files=files, data=options, headers=headers)

    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(upload, ["a,b\n1,2\n"] * 4)
    assert [(other.status_code, other.json()) for other in others] == [(201, first.json())] * 3
    assert upload("a,b\n1,3\n").status_code == upload("a,b\n1,2\n", name="other").status_code == 422
    client.delete(first.headers["Location"])
    assert upload("a,b\n1,3\n").status_code == 201


def test_too_many_files_are_too_large(client):
    reply = client.post("/v1/datasets", files=[("files", (f"{n}.csv", "id,a\n1,2\n")) for n in range(201)])
    assert (reply.status_code, "200 files" in reply.json()["detail"]) == (413, True)


def test_an_analysis_names_its_dataset_by_id_and_the_example_is_always_there(client):
    client.upload({"t.csv": "status,x,y\ncase,0,1\ncontrol,1,2\n"})
    body = {"trait": {"column": "status", "affected": "case"}, "seed": 1}
    assert (
        client.refusal("pair-scans", body | {"dataset_id": "latest"})["errors"][0]["pointer"] == "/dataset_id"
    )
    assert client.delete("/v1/datasets/example").status_code == 409
    assert client.get("/v1/datasets/example").json()["sample_count"] == 400
    best = client.analyse("pair-scans", body | {"dataset_id": "example"})["pairs"][0]
    assert (best["a"], best["b"]) == ("snp1", "snp2")


def test_an_upload_larger_than_any_disk_is_too_large_and_not_one_to_retry(service):
    connection = HTTPConnection(service.url.removeprefix("http://"))
    connection.request(
        "POST", "/v1/datasets", headers={"Content-Type": "application/json", "Content-Length": 2**50}
    )
    assert connection.getresponse().status == 413
