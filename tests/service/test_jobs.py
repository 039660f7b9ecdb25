from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import twolocus as tl
from tests.running import wait_for
from twolocus.engine.penetrance.request import LISTERIA

ROUTE = "penetrance-fits"
QUICK = LISTERIA | {"models": ["logistic"], "replicates": 0}
ENDLESS = LISTERIA | {"replicates": 1_000_000}


def test_a_job_is_found_at_its_location_and_among_all_jobs(client):
    reply = client.post(f"/v1/{ROUTE}?wait=600", json=QUICK)
    job = reply.json()
    assert (reply.status_code, job["status"], job["done"]) == (202, "succeeded", True)
    assert job["progress"]["completed"] == job["progress"]["total"]
    assert client.get(reply.headers["Location"]).json() == client.get(f"/v1/jobs/{job['id']}").json() == job
    assert client.post(f"/v1/jobs/{job['id']}/cancel").json() == job


def test_a_small_job_overtakes_a_large_one_which_can_be_cancelled(client):
    large = client.submit(ROUTE, ENDLESS, params={"wait": 0.1})
    url = f"/v1/jobs/{large['id']}"
    wait_for(lambda: client.get(url).json()["progress"]["completed"])
    assert client.analyse(ROUTE, QUICK)["models"][0]["name"] == "logistic"
    assert client.get(url).json()["status"] == "running"
    cancelled = client.post(f"{url}/cancel").json()
    assert (cancelled["status"], cancelled["done"]) == ("cancelled", True)
    client.analyse(ROUTE, QUICK)
    assert client.get(url).json() == cancelled


def test_a_deleted_job_is_gone_even_if_it_was_running(client):
    job = client.submit(ROUTE, ENDLESS | {"labels": {"fate": "deleted"}})
    wait_for(lambda: client.get(f"/v1/jobs/{job['id']}").json()["status"] == "running")
    assert client.delete(f"/v1/jobs/{job['id']}").status_code == 204
    client.analyse(ROUTE, QUICK)
    assert (
        client.get(f"/v1/jobs/{job['id']}").status_code
        == client.delete(f"/v1/jobs/{job['id']}").status_code
        == 404
    )
    assert client.get("/v1/jobs", params={"label": "fate:deleted"}).json() == {"jobs": []}


def test_the_list_pages_and_filters(client):
    labels = [{"study": "S:1 ü", "even": i % 2 == 0} for i in range(5)]
    ids = [client.finish(client.submit(ROUTE, QUICK | {"labels": label}))["id"] for label in labels][::-1]

    def page(*more_labels, **query):
        found = client.get("/v1/jobs", params={"label": ["study:S:1 ü", *more_labels], **query}).json()
        return [job["id"] for job in found["jobs"]], found.get("next_cursor")

    first, cursor = page(limit=3)
    assert (first, page(limit=2, cursor=cursor)) == (ids[:3], (ids[3:], None))
    assert page("even:true", status="succeeded", kind="penetrance_fit") == (ids[::2], None)
    assert page(status="failed") == page(kind="simulation") == ([], None)


def test_an_idempotency_key_gives_one_job_even_in_a_race(client):
    body, headers = (
        {"cells": LISTERIA["cells"], "design": "f2", "models": ["logistic"]},
        {"Idempotency-Key": "race"},
    )
    with ThreadPoolExecutor(8) as pool:
        ids = set(pool.map(lambda _: client.submit(ROUTE, body, headers=headers)["id"], range(8)))
    assert ids == {client.submit(ROUTE, dict(reversed(body.items())), headers=headers)["id"]}
    assert client.post(f"/v1/{ROUTE}", json=QUICK, headers=headers).status_code == 422
    client.delete(f"/v1/jobs/{ids.pop()}")
    assert client.post(f"/v1/{ROUTE}", json=QUICK, headers=headers).status_code == 202


def test_a_dataset_stays_while_a_job_needs_it(client):
    dataset = client.upload({"t.csv": "a,b,y\n0,0,1\n1,2,0\n2,1,1\n"})
    columns = {"a": {"column": "a"}, "b": {"column": "b"}, "trait": {"column": "y", "affected": "1"}}
    job = client.submit(
        ROUTE, {"dataset_id": dataset["id"], "design": "population", "replicates": 1_000_000} | columns
    )
    url = f"/v1/datasets/{dataset['id']}"
    assert client.delete(url).status_code == 409
    client.post(f"/v1/jobs/{job['id']}/cancel")
    assert client.get(url).json() == dataset
    assert client.get("/v1/datasets?limit=1").json()["datasets"][0]["id"] == dataset["id"]
    assert client.delete(url).status_code == 204
    assert client.get(url).status_code == 404


@pytest.mark.parametrize(
    ("path", "parameter"),
    [
        ("/v1/jobs?labels=x:y", "labels"),
        ("/v1/jobs?label=", "label"),
        ("/v1/jobs?label=x", "label"),
        ("/v1/jobs?status=", "status"),
        ("/v1/jobs?status=failed&status=queued", "status"),
        ("/v1/jobs?kind=penetrance-fits", "kind"),
        ("/v1/datasets?kind=x", "kind"),
    ],
)
def test_a_filter_that_would_be_ignored_is_refused(client, path, parameter):
    reply = client.get(path)
    assert (reply.status_code, reply.json()["errors"][0]["parameter"]) == (422, parameter)


def test_every_route_refuses_a_parameter_that_it_does_not_know(client):
    for path, operations in client.get("/openapi.json").json()["paths"].items():
        for method in operations:
            reply = client.request(method, path.format(id="0" * 24, name="x", number=1), params={"wiat": 5})
            assert (reply.status_code, reply.json()["errors"][0]["parameter"]) == (422, "wiat"), path


def test_a_job_is_sent_again_only_once_it_has_changed(client):
    url = f"/v1/jobs/{client.submit(ROUTE, ENDLESS)['id']}"
    unfinished = client.get(url).headers["ETag"]
    client.post(f"{url}/cancel")
    cancelled = client.get(url, headers={"If-None-Match": unfinished})
    assert cancelled.json()["status"] == "cancelled"
    assert client.get(url, headers={"If-None-Match": cancelled.headers["ETag"]}).status_code == 304

    url = f"/v1/jobs/{client.finish(client.submit(ROUTE, QUICK))['id']}"
    unchanged = client.get(url, headers={"If-None-Match": f"W/{client.get(url).headers['ETag']}"})
    assert (unchanged.status_code, unchanged.content) == (304, b"")
    client.delete(url)
    assert client.get(url).status_code == 404


def test_the_identity_link_with_many_sites_runs_as_a_job(client):
    random, size = np.random.default_rng(1), 50_000
    a, b, site = (random.integers(count, size=size) for count in (3, 3, 20))
    table = pd.DataFrame(
        {"a": a, "b": b, "site": site, "y": 1 * (random.random(size) < 0.3 + 0.1 * a + site / 100)}
    )
    body = {role: {"column": role} for role in "ab"} | {"trait": {"column": "y", "affected": 1}, "seed": 1}
    body |= {"covariates": ["site"], "categorical": ["site"], "link": "identity", "prevalence": 0.01}
    dataset = client.upload({"t.csv": table.to_csv(index=False)})
    tests = client.analyse("interaction-tests", body | {"dataset_id": dataset["id"]})["tests"]
    assert tests == tl.interaction_test(table, **body).to_dict()["tests"]
    p_values = {test["name"]: test["p_value"] for test in tests}
    assert p_values["main_a"] < 0.01 < p_values["main_b"]
