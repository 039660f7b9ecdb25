"""The guards' stages pass through the store, and a job gives what a call in Python does."""

import numpy as np
import pytest

import twolocus as tl
from tests import ordinary_data

MARKERS = [f"m{index}" for index in range(16)]
PAIR = {"a": {"column": "m0"}, "b": {"column": "m1"}}


def uploaded(client, kind, effect, **options):
    frame, fields = getattr(ordinary_data, kind)(np.random.default_rng(1), effect, **options)
    dataset = client.upload({"study.csv": frame.to_csv(index=False)})
    return frame, fields | {"dataset_id": dataset["id"], "seed": 1}


@pytest.mark.parametrize(
    ("kind", "options"), [("herd", {"size": 200}), ("visits", {"binary": 0.4, "patients": 1200})]
)
def test_a_scan_of_relatives_and_its_follow_up(client, kind, options):
    frame, fields = uploaded(client, kind, 3 if kind == "herd" else 1.2, **options)
    body = fields | {"markers": MARKERS, "replicates": 99, "top": 3}
    scan, here = client.analyse("pair-scans", body), tl.scan_pairs(frame, **body)
    assert [pair["p_value"] for pair in scan["pairs"]] == [pair.p_value for pair in here.pairs]
    assert scan["summary"] == here.summary
    best = scan["pairs"][0]
    follow_up = client.analyse("interaction-tests", best["follow_up"])
    assert follow_up["tests"][0]["p_value_method"] == "mixed_model"
    assert follow_up["scale_check"]["verdict"] == best["verdict"] != "no_interaction"
    assert "the search of 120 pairs" in follow_up["summary"]


def test_a_clustering_of_families_says_what_it_allows_for(client):
    frame, fields = uploaded(client, "sibships", 1)
    body = fields | PAIR | {"replicates": 199, "picked_from": {"pair_count": 45}}
    result = client.analyse("genotype-clusterings", body)
    assert result["p_value"] == tl.cluster_genotypes(frame, **body).p_value
    assert (
        "allows for the 60 groups of family. The p-values do not allow for the search of 45"
        in result["summary"]
    )


@pytest.mark.parametrize(("kind", "options"), [("exposed", {"binary": 0.3}), ("censored", {"families": 20})])
def test_an_exposure_and_censored_values(client, kind, options):
    frame, fields = uploaded(client, kind, 0.5, **options)
    body = fields | ({"a": PAIR["a"], "replicates": 99} if kind == "exposed" else PAIR)
    job = client.finish(client.submit("interaction-tests", body))
    assert job["result"]["tests"][0]["p_value"] == pytest.approx(
        tl.interaction_test(frame, **body).tests[0].p_value
    )
    assert all(client.get(artifact["url"]).is_success for artifact in job["artifacts"])
