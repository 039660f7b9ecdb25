"""Every analysis from Python: the service's reply, shown in every way."""

import html
import inspect
import io
import json
import pickle
import re

import numpy as np
import pandas as pd
import pytest

import twolocus as tl
from tests.service.test_artifacts import AWKWARD
from twolocus.engine import running
from twolocus.engine.penetrance.request import LISTERIA
from twolocus.engine.registry import ANALYSES
from twolocus.service.routes.datasets import EXAMPLE_RECORDS

SMALLER = {"fit_penetrance": {"replicates": 99}, "clustering_study": {"dataset_count": 10}}


def plain(reply):
    """A dataset's id is the store's own."""
    return json.loads(re.sub(r'"dataset_id": "\w+"', '"dataset_id": ""', json.dumps(reply)))


@pytest.mark.parametrize("analysis", ANALYSES, ids=repr)
def test_a_call_gives_the_reply_and_the_files_of_the_service(client, tmp_path, analysis):
    fields, data = next(iter(analysis.examples.values())) | SMALLER.get(analysis.name, {}), None
    if "dataset_id" in fields:
        data = pd.DataFrame(EXAMPLE_RECORDS)
        fields = fields | {"dataset_id": client.post("/v1/datasets", json=EXAMPLE_RECORDS).json()["id"]}
    result = getattr(tl, analysis.name)(data, **fields)
    if analysis.is_job:
        job = client.finish(client.submit(analysis.route, fields))
        reply = job["result"]
        for artifact in job["artifacts"]:
            if artifact["name"].endswith((".txt", ".csv")):
                assert result.artifact(artifact["name"]) == client.get(artifact["url"]).content
    else:
        reply = client.post(f"/v1/{analysis.route}", json=fields).json()
    assert plain(result.to_dict()) | {"input_hash": ""} == plain(reply) | {"input_hash": ""}
    assert data is not None or reply.get("input_hash") == getattr(result, "input_hash", None)

    result.report(tmp_path / "report.html")
    assert len(result.summary) > 40
    for shown in (repr(result), result._repr_html_(), (tmp_path / "report.html").read_text()):
        assert result.summary in " ".join(html.unescape(shown).split())
    assert len(repr(result)) < 3000
    assert not any(table.empty for table in result.tables.values())
    assert all(figure.axes for figure in result.figures.values())
    assert pickle.loads(pickle.dumps(result)).summary == result.summary
    assert set(fields) - {"dataset_id"} <= set(inspect.signature(analysis).parameters)
    assert analysis.name in dir(tl)


def test_a_refusal_is_that_of_the_service(client):
    for change in (
        {"replicates": 5},
        {"replicates": -1, "alpha": 2},
        {"models": ["CAM5"]},
        {"design": "backcross"},
    ):
        problem = client.refusal("penetrance-fits", LISTERIA | change)
        with pytest.raises(tl.InputError) as refusal:
            tl.fit_penetrance(**LISTERIA | change)
        assert str(refusal.value) == problem["detail"]
        assert [fault.to_dict() for fault in refusal.value.faults] == problem["errors"]


def test_tables_hold_numbers_as_numbers_and_labels_as_they_are():
    result = tl.cluster_genotypes(**AWKWARD)
    table = result.tables["genotypes"]
    assert table["name"].tolist() == [genotype.name for genotype in result.genotypes]
    assert table["mean"].tolist() == [genotype.mean for genotype in result.genotypes]
    assert "<b>" in table["name"].tolist()
    assert "<b>" not in result._repr_html_()
    assert result.figures["clusters"]._repr_png_()[0].startswith(b"\x89PNG")


def test_what_a_notebook_holds_is_welcome_as_a_field():
    fields = {"cells": pd.DataFrame(LISTERIA["cells"]), "models": np.array(["logistic"]), "seed": np.int64(1)}
    expected = tl.fit_penetrance(**LISTERIA, models=["logistic"])
    assert tl.fit_penetrance(**LISTERIA | fields) == expected
    model = {"form": "variance_shares", "shares": {"add_add": 0.0025}}
    converted = tl.convert(model=model, population={"cross": "f2"}, to="f2").model
    assert (
        tl.power(model=converted, design="f2", test=("add_add",), alpha=1e-8, power=0.8).sample_size == 17_252
    )


def test_a_simulated_data_set_is_ready_for_analysis():
    model = {"form": "pattern", "name": "checkerboard", "levels": {"low": 0, "high": 3}, "residual_sd": 1}
    drawn = tl.simulate(model=model, design="f2", sample_size=200, dataset_count=3, seed=1)
    frame = pd.read_csv(io.BytesIO(drawn.artifact("dataset-3.csv")))
    assert drawn.dataset(3).to_frame().trait.tolist() == pytest.approx(frame.trait.tolist(), rel=1e-14)
    assert (
        tl.cluster_genotypes(
            drawn.dataset(3), a="a", b="b", trait="trait", replicates=199, seed=1
        ).cluster_count
        == 2
    )
    with pytest.raises(tl.InputError, match="has 3 data sets"):
        drawn.dataset(4)


def test_cores_and_progress_change_no_result(monkeypatch, capsys):
    monkeypatch.setattr(running, "QUIET_SECONDS", 0)
    fields = LISTERIA | {"models": ["IM(a2c/b2i)", "CAM3(a2/b1)"], "replicates": 100_000}
    quiet = tl.fit_penetrance(**fields, cores=1)
    assert capsys.readouterr().err == ""
    assert tl.fit_penetrance(**fields, cores=3, progress=True) == quiet
    assert re.search(r"fit_penetrance: +\d+%", capsys.readouterr().err)
