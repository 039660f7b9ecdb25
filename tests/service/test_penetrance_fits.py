import json

import pytest

import twolocus as tl
from twolocus.engine.penetrance.request import LISTERIA

ROUTE = "penetrance-fits"
QUICK = LISTERIA | {"models": ["IAM(a2/b1)"], "replicates": 0}


def with_cell(**fields):
    return QUICK | {"cells": [LISTERIA["cells"][0], LISTERIA["cells"][1] | fields]}


def test_the_job_gives_what_the_library_gives(client):
    result = client.analyse(ROUTE, LISTERIA | {"replicates": 200})
    assert result == tl.fit_penetrance(**LISTERIA, replicates=200).to_dict()
    assert (len(result["models"]), len(result["nested_tests"]), result["sample_size"]) == (96, 60, 116)
    assert "allele B of D5M357" in result["summary"]
    assert "null" not in json.dumps(result)


def test_a_result_says_how_to_reproduce_it(client):
    body = {name: value for name, value in QUICK.items() if name != "seed"} | {"replicates": 99}
    job = client.finish(client.submit(ROUTE, body))
    assert job["result"]["options"]["alpha"] == 0.05
    assert client.analyse(ROUTE, client.get(f"/v1/jobs/{job['id']}/request").json()) == job["result"]
    assert client.analyse(ROUTE, QUICK)["input_hash"] == job["result"]["input_hash"]
    assert client.analyse(ROUTE, with_cell())["input_hash"] != job["result"]["input_hash"]


def test_cells_samples_and_a_file_agree(client):
    samples = [
        {"a": cell["a"], "b": cell["b"], "value": int(i < cell["affected"])}
        for cell in LISTERIA["cells"]
        for i in range(cell["total"])
    ]
    text = "x,y,dead\n" + "".join("{a},{b},{value}\n".format(**sample) for sample in samples)
    columns = {"a": {"column": "x", "name": "D5M357"}, "b": {"column": "y", "name": "D13M147"}}
    from_file = {
        "dataset_id": client.upload({"cross.csv": text})["id"],
        "trait": {"column": "dead", "affected": "1"},
    }
    options = {name: value for name, value in QUICK.items() if name != "cells"}
    models = client.analyse(ROUTE, QUICK)["models"]
    assert client.analyse(ROUTE, options | {"samples": samples})["models"] == models
    assert client.analyse(ROUTE, options | columns | from_file)["models"] == models


def test_one_locus_and_both_outcomes(client):
    cells = [{"a": a, "affected": y, "total": 40} for a, y in (("AA", 38), ("Aa", 20), ("aa", 9))]
    result = client.analyse(ROUTE, {"cells": cells, "design": "f2", "phenotype": "both", "replicates": 0})
    assert len({(model["name"], model["phenotype"]) for model in result["models"]}) == 12
    assert result["a"]["alleles"] == ["A", "a"]
    assert "b" not in result
    saturated = next(
        m for m in result["models"] if (m["name"], m["phenotype"]) == ("recessive(a1)", "affected")
    )
    assert [cell["penetrance"] for cell in saturated["cells"]] == pytest.approx([38 / 40, 20 / 40, 9 / 40])
    assert "p_value" not in saturated


@pytest.mark.parametrize(
    "cells", [[("A", "A", 0, 5)], [("A", "A", 5, 5), ("B", "H", 7, 7)], [("H", "B", 1, 10**8)]]
)
def test_degenerate_tables_get_an_answer(client, cells):
    cells = [dict(zip(("a", "b", "affected", "total"), cell, strict=True)) for cell in cells]
    assert (
        len(client.analyse(ROUTE, {"cells": cells, "design": "population", "replicates": 99})["models"]) == 96
    )


@pytest.mark.parametrize(
    ("body", "pointer", "words"),
    [
        (with_cell(affected=19), "/cells/1/affected", "more than the total"),
        (with_cell(total=-1), "/cells/1/total", "greater than or equal to 0"),
        (with_cell(total=18.5), "/cells/1/total", "integer"),
        (with_cell(b=None), "/cells/1/b", "Every cell"),
        (with_cell(a="Q"), "/cells/1/a", "declare genotypes"),
        (with_cell(afected=1), "/cells/1/afected", "no such field"),
        (QUICK | {"models": ["logistic", "IAM(A3/b1)"]}, "/models/1", "no model named"),
        (QUICK | {"design": "case_control"}, "/prevalence", "without the prevalence"),
        (QUICK | {"design": "backcross"}, "/design", "both homozygotes"),
        (QUICK | {"replicates": 98}, "/replicates", "at least 99"),
        (QUICK | {"seed": 2**31}, "/seed", "less than or equal"),
        (QUICK | {"dataset_id": "x"}, "", "exactly one"),
        ({"dataset_id": "nothing"}, "/dataset_id", "no such dataset"),
    ],
)
def test_a_refusal_points_to_the_field(client, body, pointer, words):
    [fault] = client.refusal(ROUTE, body)["errors"]
    assert fault["pointer"] == pointer
    assert words in fault["detail"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('{"cells": [{"a": "A", "affected": NaN, "total": 3}]}', "/cells/0/affected"),
        ('{"samples": [{"a": "A", "value": NaN}]}', "/samples/0/value"),
        ('{"cells": [', "not valid JSON"),
        ('{"\\ud800": 1}', "unicode"),
        ("[" * 100_000, "nested"),
    ],
    ids=lambda value: value[:20],
)
def test_broken_json_gets_a_422(client, content, words):
    reply = client.post(f"/v1/{ROUTE}", content=content, headers={"Content-Type": "application/json"})
    assert reply.status_code == 422
    assert words in reply.json()["detail"]


def test_the_catalogue_lists_every_model(client):
    models = {model["name"]: model for model in client.get("/v1/models").json()["models"]}
    assert len(models) == 96
    assert models["IM(a2c/B1i)"]["parameters"] == ["p_a2", "p_a1", "p_b1", "p_ext"]
