import json

import numpy as np
import pytest

import twolocus as tl
from tests.inputs.reading import upload
from twolocus.engine.clustering.request import DIPLOTYPES, NEW_PATIENTS
from twolocus.engine.penetrance.request import LISTERIA
from verification.clustering_data import Study
from verification.pharmacogenetic_data import Cohort

ROUTE = "genotype-clusterings"
FIXED = {"cluster_count": 2, "replicates": 0}
CELLS = [{"a": f"*1/*{g + 1}", "total": 20, "mean": mean, "sd": 1} for g, mean in enumerate([0, 0.1, 3, 3.1])]


def samples_of(groups, values):
    return [{"a": f"*1/*{g + 1}", "value": float(value)} for g, value in zip(groups, values, strict=True)]


@pytest.mark.parametrize("choices", [{}, {"method": "rpm"}, {"calibration": "parametric"}])
def test_the_job_gives_what_the_library_gives(client, choices):
    groups, values, covariates, *_ = Study(35, means=(0, 3, 6), covariates=True).draw(
        np.random.default_rng(0)
    )[1]
    samples = [
        sample | {"covariates": {"age": age, "inhibitor": "yes" if medicated else "no"}}
        for sample, (age, medicated) in zip(samples_of(groups, values), covariates.tolist(), strict=True)
    ]
    choices = choices | {"replicates": 300, "seed": 5}
    result = client.analyse(ROUTE, {"samples": samples, "covariates": ["age", "inhibitor"]} | choices)
    assert (
        result == tl.cluster_genotypes(samples=samples, covariates=["age", "inhibitor"], **choices).to_dict()
    )
    assert result["cluster_count"] >= 3
    assert [slope["name"] for slope in result["covariates"]] == ["age", "inhibitor=yes"]
    assert sum(cluster["sample_share"] for cluster in result["clusters"]) == pytest.approx(1)
    assert "null" not in json.dumps(result)


def test_the_example_finds_three_clusters_and_doubts_the_singleton(client):
    result = client.analyse(ROUTE, DIPLOTYPES)
    assert result["clusters"][0]["genotypes"] == ["*4/*4", "*4/*5"]
    assert result["summary"].startswith("Genotype matters (p = ")
    assert "The 7 genotypes fall into 3 clusters (p = 0.0" in result["summary"]
    assert [g["name"] for g in result["genotypes"] if g["stability"] < 0.8] == ["*1/*41"]
    assert result["options"]["replicates"] == 5000


def test_a_step_that_takes_several_chunks_adds_them_up(client):
    body = {"cells": CELLS, "calibration": "parametric", "max_clusters": 2, "stability": False, "seed": 1}
    job = client.finish(client.submit(ROUTE, body | {"method": "rpm", "replicates": 120_000}))
    assert job["progress"]["total"] > 4
    assert job["result"]["p_value"] == 1 / 120_001


def test_cells_agree_with_their_samples_even_when_a_genotype_is_split(client):
    groups, values = Study(9, means=(0, 2)).draw(np.random.default_rng(0))[1]
    parts = [(g, part) for g in range(9) for part in np.array_split(values[groups == g], 2)]
    cells = [{"a": f"*1/*{g + 1}", "total": len(p), "mean": p.mean(), "sd": p.std(ddof=1)} for g, p in parts]
    summarised = client.analyse(ROUTE, FIXED | {"cells": cells})
    whole = client.analyse(ROUTE, FIXED | {"samples": samples_of(groups, values)})
    assert summarised["penalized_log_likelihood"] == pytest.approx(whole["penalized_log_likelihood"])
    assert [c["genotypes"] for c in summarised["clusters"]] == [c["genotypes"] for c in whole["clusters"]]
    assert "p_value" not in whole


def test_three_loci_from_samples_or_a_file(client):
    random = np.random.default_rng(0)
    samples = [
        {"id": f"s{i}", "a": ("AA", "AG")[a], "b": ("CC", "CT")[b], "c": ("*1/*4", "*2/*1")[c]}
        | {"value": round(10 * ((a + b + c) % 2) + random.normal(), 3)}
        for i, (a, b, c) in enumerate(random.integers(0, 2, (80, 3)).tolist())
    ]
    samples[3]["value"], samples[7]["c"] = "", "failed run"
    text = "id,x,y,z,dose\n" + "".join("{id},{a},{b},{c},{value}\n".format(**sample) for sample in samples)
    columns = {role: {"column": name} for role, name in zip("abc", "xyz", strict=True)}
    from_file = {
        "dataset_id": client.upload({"three.csv": text})["id"],
        "trait": {"column": "dose"},
    } | columns
    for data, column in (({"samples": samples}, "c"), (from_file, "z")):
        result = client.analyse(ROUTE, FIXED | data | {"recode": [{"column": column, "label": "failed run"}]})
        assert set(result["clusters"][0]["genotypes"]) == {
            "AA & CC & *1/*4",
            "AA & CT & *1/*2",
            "AG & CC & *1/*2",
            "AG & CT & *1/*4",
        }
        assert result["variance_explained"] > 0.9
        assert (result["sample_size"], result["excluded_count"]) == (78, 2)
        assert [(e["reason"], e["samples"]) for e in result["exclusions"]] == [
            ("missing_trait", ["s3"]),
            ("missing_genotype", ["s7"]),
        ]
    twice = client.refusal(ROUTE, FIXED | from_file | {"c": {"column": "x"}})
    assert "used twice" in twice["detail"]


def test_an_empty_cell_does_not_shift_a_third_locus(client):
    cells = [{"a": "AA", "b": "CC", "c": "*9/*9", "total": 0}]
    cells += [cell | {"a": "AA", "b": "CC", "c": cell["a"]} for cell in CELLS]
    result = client.analyse(ROUTE, FIXED | {"cells": cells})
    assert [(g["by_locus"][2], g["mean"]) for g in result["genotypes"]] == [
        (cell["a"], pytest.approx(cell["mean"])) for cell in CELLS
    ]


SITES = [sample | {"covariates": {"site": sample["a"] == "*4/*4"}} for sample in DIPLOTYPES["samples"]]


@pytest.mark.parametrize(
    ("body", "pointer", "words"),
    [
        ({"cells": CELLS}, "/calibration", "parametric"),
        (FIXED | {"cells": [*CELLS, {"a": "*5/*5", "total": 2, "mean": 1}]}, "/cells/4/sd", "sd"),
        (
            FIXED
            | {"cells": [cell | {"mean": 0.1, "sd": 0, "total": 3 + i} for i, cell in enumerate(CELLS)]},
            "/cells",
            "constant",
        ),
        ({"samples": samples_of(range(6), [0.1] * 6)}, "/trait", "constant"),
        ({"samples": samples_of([1] * 6, range(6))}, "/a", "have 1"),
        ({"samples": samples_of(range(1001), range(1001))}, "/a", "1,000 genotypes"),
        ({"samples": samples_of(range(1000), range(1000)), "replicates": 10**6}, "/replicates", "limit"),
        ({"samples": SITES, "covariates": ["site"]}, "/covariates", "fixed by the genotype"),
        (DIPLOTYPES | {"replicates": 0}, "/replicates", "cluster_count"),
        (DIPLOTYPES | {"replicates": 500, "alpha": 0.001}, "/replicates", "4999"),
        (DIPLOTYPES | {"cluster_count": 8}, "/cluster_count", "genotypes, 7"),
        (DIPLOTYPES | {"method": "rpm", "common_variance": True}, "/common_variance", "does not apply"),
        (DIPLOTYPES | {"comparison": "games_howell"}, "/comparison", "does not apply"),
    ],
)
def test_refusals_point_to_the_fault(client, body, pointer, words):
    (fault,) = client.refusal(ROUTE, body)["errors"]
    assert fault["pointer"] == pointer
    assert words in fault["detail"]


def test_a_measured_ratio_goes_from_a_file_to_predictions(client):
    cohort = Cohort(age_slope=-0.3, visits=2, slips=(1000,), below_limit=0.1)
    text = (
        cohort.study(np.random.default_rng(0))
        .assign(guideline=lambda rows: rows.gene.str[:2])
        .to_csv(index=False)
    )
    fields = {"a": {"column": "gene"}, "trait": {"column": "level"}, "covariates": ["age"], "seed": 1}
    fields |= {
        "related_by": "patient",
        "reference_groups": "guideline",
        "smallest_ratio": 1.5,
        "replicates": 199,
    }
    dataset = client.upload({"study.csv": text})
    job = client.finish(client.submit(ROUTE, fields | {"dataset_id": dataset["id"]}))
    here = tl.cluster_genotypes(upload({"study.csv": text}), **fields)
    assert job["result"] == here.to_dict() | {"options": job["result"]["options"]}
    assert (here.cluster_count, len(here.outliers), here.transform) == (3, 1, "log")

    client.delete(f"/v1/datasets/{dataset['id']}").raise_for_status()
    path, samples = (
        f"/v1/{ROUTE}/{job['id']}/predictions",
        [{"id": "p1", "a": "*2/*1", "covariates": {"age": 70}}],
    )
    reply = client.post(path, json={"samples": samples}).raise_for_status().json()
    assert reply == here.predict(samples=samples).to_dict()
    assert reply["predictions"][0]["cluster"] == 2
    patients = client.upload({"new.csv": "id;gene;age\np1;*2/*1;70,0\n"})
    assert client.post(path, json={"dataset_id": patients["id"]}).json() == reply
    for body, pointer in [
        ({}, ""),
        ({"dataset_id": dataset["id"]}, "/dataset_id"),
        ({"samples": []}, "/samples"),
    ]:
        assert client.post(path, json=body).json()["errors"][0]["pointer"] == pointer


def test_only_a_finished_clustering_predicts(client):
    other = client.submit("penetrance-fits", LISTERIA | {"models": ["logistic"], "replicates": 0})
    endless = client.submit(ROUTE, DIPLOTYPES | {"replicates": 10**6})
    statuses = [
        client.post(f"/v1/{ROUTE}/{job['id']}/predictions", json=NEW_PATIENTS).status_code
        for job in (other, endless)
    ]
    client.post(f"/v1/jobs/{endless['id']}/cancel")
    assert statuses == [404, 409]
