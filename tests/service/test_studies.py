import csv
import io

import pytest

import twolocus as tl
from tests.inputs.test_genetic_formats import FORMATS
from twolocus.engine.studies.acceptance.request import EXAMPLE as ACCEPTANCE
from twolocus.engine.studies.power.request import EXAMPLE as POWER
from twolocus.engine.studies.recovery.request import EXAMPLE as RECOVERY
from twolocus.engine.studies.simulation.request import EXAMPLE as SIMULATION

MEANS = {"form": "pattern", "name": "checkerboard", "levels": {"low": 1, "high": 2}, "residual_sd": 0.001}


def table(client, job, name):
    return list(csv.DictReader(io.StringIO(client.get(f"/v1/jobs/{job['id']}/artifacts/{name}").text)))


def test_a_simulated_data_set_is_the_same_downloaded_and_kept(client):
    body = SIMULATION | {"dataset_count": 3, "sample_size": 1000, "noise_markers": 900}
    job = client.finish(client.submit("simulations", body))
    assert job["progress"]["total"] == 3
    rows = table(client, job, "dataset-3.csv")
    kept = client.post(f"/v1/simulations/{job['id']}/datasets", json={"number": 3}).json()
    columns = {"a": {"column": "a"}, "b": {"column": "b"}, "trait": {"column": "trait", "affected": "1"}}
    result = client.analyse(
        "penetrance-fits",
        {"dataset_id": kept["id"], "design": "population", "models": ["additive"], "replicates": 0} | columns,
    )
    complete = [row for row in rows if row["a"] and row["b"]]
    assert (result["sample_size"], kept["column_count"]) == (len(complete), 904)
    assert sum(cell["affected"] for cell in result["cells"]) == sum(row["trait"] == "1" for row in complete)
    assert client.get(f"/v1/jobs/{job['id']}/artifacts/dataset-4.csv").status_code == 404
    assert client.post(f"/v1/simulations/{job['id']}/datasets", json={"number": 4}).status_code == 422


def test_fixed_numbers_of_cases_and_controls(client):
    body = {name: value for name, value in SIMULATION.items() if name != "sample_size"}
    job = client.finish(
        client.submit("simulations", body | {"cases": 30, "controls": 70, "dataset_count": 2})
    )
    rows = table(client, job, "data.csv")
    assert [sum(row["trait"] == "1" for row in rows if row["dataset"] == number) for number in "12"] == [
        30,
        30,
    ]


def test_traits_on_uploaded_genotypes(client):
    columns = {"a": {"column": "snp1"}, "b": {"column": "xm", "autosomal": True}}
    job = client.finish(
        client.submit(
            "simulations", {"model": MEANS, "dataset_id": client.upload(FORMATS["plink_bed"])["id"]} | columns
        )
    )
    rows = table(client, job, "dataset-1.csv")
    assert (job["result"]["excluded_count"], len(rows), rows[0]["id"]) == (1, 23, "s01")
    assert [float(row["trait"]) for row in rows] == pytest.approx([2] * 23, abs=0.01)


def test_the_control_keeps_the_truth_s_masking_and_a_point_does_not_depend_on_the_sweep(client):
    truth = {"form": "allelic", "name": "IAM(A2/b2)", "parameters": {"p_b1": 1, "p_ext": 0.1}}
    body = {"model": truth, "design": "f2", "sample_size": 250, "dataset_count": 730, "seed": 2}
    sweeps = (
        [{"parameters": ["p_a2", "p_b2"], "values": values}] for values in ([0.2, 0.5, 0.7] * 20, [0.7])
    )
    many, one = (client.analyse("acceptance-studies", body | {"sweep": sweep}) for sweep in sweeps)
    assert [model["accepted"] for model in many["points"][-1]["models"]] == [
        model["accepted"] for model in one["points"][0]["models"]
    ]
    control, additive, *_ = models = one["points"][0]["models"]
    assert (one["fixed_parameters"], control["name"], control["control"]) == (["p_b1"], "IAM(A2/b2)", True)
    assert additive["accepted_upper"] < 0.05 < 0.9 < control["accepted_lower"] < control["accepted"]
    assert sum(model["ranked_first"] for model in models) == pytest.approx(1)


def test_a_clear_partition_is_recovered_with_a_pooled_null(client):
    body = RECOVERY | {
        "model": MEANS | {"residual_sd": 0.3},
        "pooled_null": True,
        "dataset_count": 20,
    }
    # At 0.05, RPM's pairwise tests split a true cluster in about a fifth of data sets.
    for method in client.analyse("clustering-studies", body | {"comparison_alpha": 0.001})["methods"]:
        assert (method["power"], method["recovery"] >= 0.8, method["adjusted_rand_index"] > 0.9) == (
            1,
            True,
            True,
        )


def test_a_power_scan_agrees_with_the_power_route_and_with_itself(client):
    model = {"form": "genotype", "link": "logit", "effects": {"mean": -3, "add_add": 0.5}}
    plan = {"model": model, "parameterization": "genotype", "design": "case_control"}
    grid = {
        "frequencies": [0.3, 0.5],
        "case_fractions": [0.4],
        "effect_factors": [0, 1],
        "sample_sizes": [4000, 2000],
        "mode": "both",
        "seed": 1,
    }
    curves = client.analyse("power-scans", plan | grid)["curves"]
    assert [(curve["frequency"], curve["effect_factor"]) for curve in curves] == [
        (0.3, 0),
        (0.3, 1),
        (0.5, 0),
        (0.5, 1),
    ]
    single = plan | {
        "population": {"a": {"frequency": 0.5}, "b": {"frequency": 0.5}},
        "case_fraction": 0.4,
        "power": 0.8,
    }
    assert curves[3]["sample_size_for_target"] == client.post("/v1/power", json=single).json()["sample_size"]
    assert (curves[2]["points"][0]["power_analytic"], "sample_size_for_target" in curves[2]) == (0.05, False)
    for point in curves[3]["points"]:
        assert point["power_simulated"] == pytest.approx(point["power_analytic"], abs=0.05)


def test_a_power_scan_says_when_empty_cells_undo_the_theory(client):
    body = POWER | {
        "design": None,
        "frequencies": [0.1],
        "sample_sizes": [3000],
        "alphas": [0.05],
    }
    result = client.analyse("power-scans", body)
    [point] = result["curves"][0]["points"]
    assert point["untested_count"] / 1000 == pytest.approx((1 - 0.1**4) ** 3000, abs=0.05)
    assert {"untested_datasets", "simulation_disagrees"} <= {note["code"] for note in result["notes"]}


def test_a_power_report_says_when_the_target_is_already_reached(client):
    body = POWER | {
        "mode": "simulated",
        "sample_sizes": [50_000],
        "alphas": [0.05],
        "target_power": 0.995,
    }
    job = client.finish(client.submit("power-scans", body))
    assert "already has 99.5% power" in client.get(f"/v1/jobs/{job['id']}/artifacts/summary.txt").text


@pytest.mark.parametrize(
    ("route", "body", "words"),
    [
        (
            "simulations",
            SIMULATION | {"dataset_count": 100_000},
            "600,000,000 values, and the limit is",
        ),
        ("simulations", SIMULATION | {"cases": 5}, "either sample_size"),
        ("simulations", SIMULATION | {"errors": "gamma"}, "binary trait"),
        (
            "acceptance-studies",
            ACCEPTANCE | {"dataset_count": 10**7, "replicates": 99},
            "the limit is 20,000",
        ),
        ("acceptance-studies", ACCEPTANCE | {"model": MEANS}, "binary trait"),
        (
            "acceptance-studies",
            ACCEPTANCE | {"sweep": [{"parameters": ["p_a1"], "values": [1]}]},
            "not p_a1",
        ),
        ("clustering-studies", RECOVERY | {"dataset_count": 10**7}, "the limit is 20,000"),
        ("clustering-studies", RECOVERY | {"alpha": 0.001}, "4999 replicates"),
        ("power-scans", POWER | {"effect_factors": list(range(600))}, "1,200 curves"),
    ],
)
def test_a_study_is_refused_at_once(client, route, body, words):
    assert words in client.refusal(route, body)["detail"]


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("acceptance-studies", ACCEPTANCE | {"dataset_count": 200}),
        ("clustering-studies", RECOVERY | {"dataset_count": 20, "replicates": 99}),
        ("power-scans", POWER | {"dataset_count": 200}),
    ],
)
def test_a_drawn_seed_is_the_one_that_was_used(client, route, body):
    drawn = client.analyse(route, {name: value for name, value in body.items() if name != "seed"})
    assert client.analyse(route, body | {"seed": drawn["seed"]}) == drawn


def test_a_download_of_several_megabytes_arrives_whole(client):
    model = {"form": "variance_shares", "shares": {"add_a": 0.2}}
    body = {"model": model, "design": "f2", "sample_size": 60_000, "noise_markers": 10, "seed": 1}
    job = client.finish(client.submit("simulations", body))
    downloaded = client.get(f"/v1/jobs/{job['id']}/artifacts/dataset-1.csv").content
    assert downloaded == tl.simulate(**body).artifact("dataset-1.csv")
    assert client.post("/v1/simulations/latest/datasets", json={}).status_code == 404
