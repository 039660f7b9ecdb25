"""One request after another, as a program sends them."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.multitest import multipletests

import twolocus as tl
from tests.cohorts import LEVEL, STATUS, cohort

RNG = np.random.default_rng(1)
PANEL = cohort(RNG, 600, 0.8).assign(rs3=RNG.choice(["AA", "AC", "CC"], 600), broken="x")
PANEL = pd.concat([PANEL, pd.DataFrame(RNG.normal(size=(600, 11)).round(3)).add_prefix("y")], axis=1)
TRAITS = ["broken", "level", *(f"y{number}" for number in range(11))]
PAIR = {"a": {"column": "rs1"}, "b": {"column": "rs2"}}


def upload(client, frame, **options):
    return client.upload({"study.csv": frame.to_csv(index=False)}, **options)["id"]


def finished(client, route, body):
    job = client.finish(client.submit(route, body))
    assert job["status"] == "succeeded", job
    return job


@pytest.fixture(scope="module")
def panel(service):
    return upload(service.client, PANEL)


def test_a_scan_s_pair_goes_on_to_every_analysis_and_to_its_replication(client, panel):
    for trait, route, more in (
        (LEVEL, "genotype-clusterings", {"replicates": 99}),
        (STATUS, "penetrance-fits", {"replicates": 0}),
    ):
        scan = client.analyse(
            "pair-scans",
            {"dataset_id": panel, "trait": trait, "design": "population", "exclude": ["status"], "seed": 1},
        )
        assert client.analyse(route, scan["pairs"][0]["follow_up"] | more)["sample_size"] == 600
    first = finished(client, "interaction-tests", {"dataset_id": panel, "trait": STATUS} | PAIR)
    size = client.post("/v1/power", json={"model": {"job_id": first["id"]}, "power": 0.9}).json()[
        "sample_size"
    ]
    second = finished(
        client,
        "interaction-tests",
        {"dataset_id": upload(client, cohort(RNG, size, 0.8)), "trait": STATUS} | PAIR,
    )
    body = {"studies": [{"job_id": job["id"]} for job in (first, second)]}
    pooled = client.post("/v1/meta-analyses", json=body).json()
    assert pooled["sample_size"] == 600 + size
    assert pooled["summary"] in client.post("/v1/meta-analyses/artifacts/report.html", json=body).text
    assert client.post("/v1/meta-analyses/artifacts/forest.png", json=body).content.startswith(b"\x89PNG")
    assert client.post("/v1/meta-analyses/artifacts/other.png", json=body).status_code == 404

    # A job keeps what it took from another, so its request outlives that one.
    planned = finished(client, "power-scans", {"model": {"job_id": first["id"]}, "sample_sizes": [size]})
    client.delete(f"/v1/jobs/{first['id']}")
    assert (
        client.analyse("power-scans", client.get(f"/v1/jobs/{planned['id']}/request").json())
        == planned["result"]
    )
    for job, cause in ((first, "no such job"), (planned, "Only an interaction test")):
        reply = client.post("/v1/power", json={"model": {"job_id": job["id"]}, "power": 0.9})
        assert (reply.status_code, reply.json()["errors"][0]["pointer"]) == (422, "/model/job_id")
        assert cause in reply.text


@pytest.mark.parametrize(
    ("analysis", "route", "shared"),
    [
        ("interaction_test", "interaction-tests", PAIR),
        ("genotype_clustering", "genotype-clusterings", PAIR | {"stability": False, "max_clusters": 2}),
        ("pair_scan", "pair-scans", {"exclude": ["status"]}),
    ],
)
def test_a_batch_adjusts_for_its_traits_and_each_item_is_its_own_job(client, panel, analysis, route, shared):
    fields = {
        "analysis": analysis,
        "request": shared | {"trait": {"type": "quantitative"}},
        "traits": TRAITS,
        "seed": 2,
    }
    job = finished(client, "batches", {"dataset_id": panel} | fields)
    refused, *rows = job["result"]["items"]
    assert "is not a number" in refused["refusal"]
    for method, field in (("fdr_bh", "p_value_false_discovery"), ("holm", "p_value_family_wise")):
        assert [row[field] for row in rows] == pytest.approx(
            multipletests([row["p_value"] for row in rows], method=method)[1]
        )
    assert job["result"]["summary"].startswith(
        f"Of 12 traits, {sum(row['p_value_false_discovery'] <= 0.05 for row in rows)} show"
    )
    assert rows[0]["p_value_family_wise"] < 1e-4

    item = client.get(f"/v1/batches/{job['id']}/items/2").json()
    assert item[analysis] == client.analyse(route, item["request"])
    assert client.get(f"/v1/batches/{job['id']}/items/13").json()[analysis]["summary"] == rows[-1]["summary"]
    assert [client.get(f"/v1/batches/{job['id']}/items/{number}").status_code for number in (1, 14)] == [
        404,
        404,
    ]
    report = client.get(f"/v1/jobs/{job['id']}/artifacts/item-2-report.html")
    assert "level" in report.text
    assert "default-src 'none'" in report.headers["content-security-policy"]
    local = tl.batch(PANEL, **fields)
    assert [row.p_value for row in local.items[1:]] == [row["p_value"] for row in rows]
    assert local.item(2).summary == rows[0]["summary"]


def test_a_batch_of_pairs_refuses_only_what_all_share_and_lends_its_items(client, panel):
    body = {
        "dataset_id": panel,
        "request": {"trait": STATUS},
        "pairs": [{"a": "rs1", "b": b} for b in ("rs3", "rs2", "rs7")],
    }
    job = finished(client, "batches", body)
    assert [("p_value" in row, row["b"]) for row in job["result"]["items"]] == [
        (True, "rs3"),
        (True, "rs2"),
        (False, "rs7"),
    ]
    assert client.post("/v1/power", json={"model": {"job_id": job["id"], "item": 2}, "power": 0.8}).is_success
    assert "which of its items" in client.post("/v1/conversions", json={"model": {"job_id": job["id"]}}).text
    reply = client.post("/v1/batches", json=body | {"request": {"trait": STATUS, "link": "cubic"}})
    assert (reply.status_code, reply.json()["errors"][0]["pointer"]) == (422, "/request/link")


def test_jobs_are_found_by_dataset_and_time_and_datasets_by_name_and_label(client):
    ids = [
        upload(client, PANEL[:99], name=f"Plate {number % 2}", label=[f"run:{number}", "lab:north, east"])
        for number in range(3)
    ]

    def found(what, **query):
        page = client.get(f"/v1/{what}", params=query | {"limit": 1}).raise_for_status().json()
        return [each["id"] for each in page[what]] + (
            found(what, **query | {"cursor": page["next_cursor"]}) if "next_cursor" in page else []
        )

    assert found("datasets", name="plate 0") == [ids[2], ids[0]]
    assert found("datasets", label=["lab:north, east", "run:1"]) == [ids[1]]
    jobs = [
        finished(client, "interaction-tests", {"dataset_id": ids[number % 2], "trait": LEVEL} | PAIR)
        for number in range(4)
    ]
    own, times = [job["id"] for job in jobs], [job["created_at"] for job in jobs]
    assert found("jobs", dataset_id=ids[1]) == [own[3], own[1]]
    assert found("jobs", created_from=times[1], created_before=times[3]) == [own[2], own[1]]
    assert found("jobs", created_from=str((datetime.now(UTC) + timedelta(days=2)).date())) == []
    client.delete(f"/v1/jobs/{own[3]}")
    assert found("jobs", dataset_id=ids[1]) == [own[1]]


def test_a_batchs_first_item_is_like_any_other_and_its_loci_keep_the_shared_settings():
    shared = PAIR | {"trait": {"type": "quantitative"}}
    mixed = tl.batch(PANEL, request=shared, traits=[STATUS, "level"])
    assert [bool(row.refusal) for row in mixed.items] == [True, False]
    coded = {"a": {"coding": "dominant"}, "trait": LEVEL}
    [row] = tl.batch(PANEL, request=coded, pairs=[PAIR], seed=1).items
    alone = tl.interaction_test(PANEL, a=PAIR["a"] | coded["a"], b="rs2", trait=LEVEL, seed=1)
    assert row.p_value == alone.tests[0].p_value
