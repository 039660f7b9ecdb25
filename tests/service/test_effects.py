import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import twolocus as tl
from twolocus.engine.models.parameterizations import PARAMETERIZATIONS

ROUTE = "interaction-tests"
A, B = np.divmod(np.arange(9), 3)
RISKS = np.array([[0.05, 0.1, 0.3], [0.12, 0.4, 0.2], [0.5, 0.25, 0.8]])
POPULATION = {"a": {"hom1": 0.5, "het": 0.3, "hom2": 0.2}, "b": {"frequency": 0.3}}
AFFECTED = [2, 4, 6, 4, 8, 10, 6, 10, 17]
COUNTS = [{"a": cell // 3, "b": cell % 3, "affected": y, "total": 20} for cell, y in enumerate(AFFECTED)]
MEANS = [{"a": cell // 3, "b": cell % 3, "mean": y, "sd": 3, "total": 6} for cell, y in enumerate(AFFECTED)]


def table(values, form="penetrance"):
    cells = [{"a": str(a), "b": str(b), "value": value} for (a, b), value in np.ndenumerate(values)]
    return {"form": form, "cells": cells}


def ask(client, route, **body):
    reply = client.post(f"/v1/{route}", json=body)
    assert reply.status_code == 200, reply.text
    assert "null" not in reply.text
    return reply.json()


def values(model):
    return [cell["value"] for cell in model["cells"]]


def named(items, field):
    return {item["name"]: item.get(field) for item in items}


@pytest.mark.parametrize("to", ["log_odds", *PARAMETERIZATIONS, "variance_components", "variance_shares"])
@pytest.mark.parametrize("population", [POPULATION, {"cross": "f2", "recombination_fraction": 0.1}])
def test_a_converted_model_can_be_sent_back(client, to, population):
    quantitative = table(100 * RISKS, "genotype_means") | {"residual_sd": 7}
    for model, link in [(table(RISKS), "probit"), (table(RISKS), "identity"), (quantitative, "identity")]:
        if to != "log_odds" or model is not quantitative:
            there = ask(client, "conversions", model=model, population=population, to=to, link=link)
            back = ask(
                client,
                "conversions",
                model=there["model"],
                population=population,
                to=model["form"],
                link=link,
            )
            assert values(back["model"]) == pytest.approx(values(model), abs=1e-11)
            assert back["heritability"] == pytest.approx(there["heritability"])
            assert not [note for note in back["notes"] if note["code"].startswith("assumed")]


def test_a_conversion_describes_the_population(client):
    joint = table(np.outer([0.5, 0.3, 0.2], [0.49, 0.42, 0.09]))["cells"]
    reply = ask(client, "conversions", model=table(RISKS), population={"joint": joint}, design_matrix=True)
    frequencies = np.array([cell["value"] for cell in joint])
    prevalence = frequencies @ RISKS.ravel()
    assert reply["prevalence"] == pytest.approx(prevalence)
    assert reply["marginals"][0]["value"] == pytest.approx(RISKS[0] @ [0.49, 0.42, 0.09])
    genetic = frequencies @ (RISKS.ravel() - prevalence) ** 2
    assert reply["heritability"] == pytest.approx(genetic / prevalence / (1 - prevalence))
    assert (reply["variance"]["scale"], reply["variance"]["decomposition"]) == ("identity", "orthogonal")
    effects = reply["model"]["effects"]
    rebuilt = [sum(row[name] * effect for name, effect in effects.items()) for row in reply["design_matrix"]]
    assert rebuilt == pytest.approx(RISKS.ravel())


def test_allelic_models_and_patterns(client):
    parameters = {"p_a2": 0.7, "p_b2": 0.5, "p_ext": 0.1}
    model = {"form": "allelic", "name": "IAM(A2/B2)", "parameters": parameters}
    reply = ask(client, "conversions", model=model, to="penetrance")
    assert values(reply["model"]) == pytest.approx(1 - 0.9 * 0.3**A * 0.5**B)
    assert "prevalence" not in reply
    model = {"form": "pattern", "name": "M27", "prevalence": 0.05, "heritability": 0.02}
    reply = ask(client, "conversions", model=model, population=POPULATION, to="penetrance")
    assert (reply["prevalence"], reply["heritability"]) == pytest.approx((0.05, 0.02))
    model = {"form": "pattern", "name": "diagonal", "levels": {"low": 1, "high": 3}}
    reply = ask(client, "conversions", model=model, to="genotype_means")
    assert values(reply["model"]) == [3, 1, 1, 1, 2, 1, 1, 1, 3]


def test_what_is_assumed_is_echoed(client):
    model = {
        "form": "variance_shares",
        "shares": {"add_a": 0.1, "add_b": 0.1},
        "signs": {"add_b": "negative"},
    }
    reply = ask(client, "conversions", model=model, population=POPULATION)
    assert {note["code"] for note in reply["notes"]} == {"assumed_mean", "assumed_variance", "assumed_signs"}
    assert reply["model"]["effects"]["add_a"] > 0 > reply["model"]["effects"]["add_b"]
    assert reply["model"]["residual_sd"] == pytest.approx(0.8**0.5)


@pytest.mark.parametrize("link", ["logit", "identity"])
def test_carried_standard_errors_are_those_of_a_direct_fit(client, link):
    body = {"cells": COUNTS, "design": "f2", "replicates": 0}
    first = client.analyse(ROUTE, body | {"parameterization": "f2"})
    direct = client.analyse(ROUTE, body | {"parameterization": "genotype", "link": link})
    model = {"form": "f2", "link": "logit", "effects": named(first["effects"], "estimate")}
    carried = ask(
        client, "conversions", model=model, covariance=first["covariance"], to="genotype", link=link
    )
    for field in ("estimate", "standard_error"):
        assert named(carried["standard_errors"], field) == pytest.approx(
            named(direct["effects"], field), abs=1e-7
        )


@pytest.mark.parametrize("link", ["logit", "identity"])
def test_a_prevalence_stands_in_for_the_mean_of_effects(client, link):
    model = {"form": "genotype", "link": link, "effects": {"add_a": 0.02, "dom_dom": 0.4}}
    body = {"population": POPULATION, "to": "genotype"}
    found = ask(client, "conversions", model=model | {"prevalence": 0.03}, **body)
    assert found["prevalence"] == pytest.approx(0.03)
    assert found["model"]["effects"]["dom_dom"] == pytest.approx(0.4)
    assert found["notes"] == []
    assert [note["code"] for note in ask(client, "conversions", model=model, **body)["notes"]] == [
        "assumed_mean"
    ]


def test_power_solves_for_what_is_missing(client):
    body = {"model": table(RISKS / 10), "population": POPULATION, "design": "case_control", "alpha": 1e-12}
    sized = ask(client, "power", **body, power=0.9)
    size = sized["sample_size"]
    assert ask(client, "power", **body, sample_size=size - 1)["power"] < 0.9 <= sized["power"]
    assert (sized["df"], sized["case_fraction"], sized["link"]) == (4, 0.5, "logit")
    smallest = ask(client, "power", **body, sample_size=3 * size, power=0.9)["detectable_effect"]
    body["model"] = {"form": "penetrance", "cells": smallest["cells"]}
    assert ask(client, "power", **body, sample_size=3 * size)["power"] == pytest.approx(0.9)


def test_the_detectable_share_of_the_papers_example(client):
    model = {"form": "variance_shares", "shares": {"add_add": 0.1}}
    reply = ask(
        client, "power", model=model, design="f2", test=["add_add"], alpha=1e-8, power=0.8, sample_size=17_252
    )
    assert reply["detectable_effect"]["variance_share"] == pytest.approx(0.0025, rel=1e-3)


def test_the_job_gives_what_the_library_gives(client):
    result = client.analyse(ROUTE, {"cells": COUNTS, "design": "f2", "seed": 4})
    assert result == tl.interaction_test(cells=COUNTS, design="f2", seed=4).to_dict()
    assert result["tests"][0]["p_value_method"] == "parametric_bootstrap"
    assert result["cells"][8]["penetrance"] == 17 / 20
    assert "null" not in json.dumps(result)


def test_summaries_of_a_quantitative_trait(client):
    result = client.analyse(ROUTE, {"cells": MEANS, "test": ["add_a"], "replicates": 99})
    assert named(result["tests"], "statistic")["overall"] == pytest.approx(6 * np.var(AFFECTED, ddof=1) / 9)
    assert named(result["tests"], "p_value_method")["chosen"] == "parametric_bootstrap"


def test_star_alleles_with_covariates_and_a_transform(client):
    rng = np.random.default_rng(1)
    patients = pd.DataFrame(
        {
            "CYP2C9": rng.choice(["*1/*1", "*1/*2", "*1/*3", "*2/*3"], 300),
            "VKORC1": rng.choice(["AA", "AG", "GG"], 300),
            "dose": rng.lognormal(size=300),
            "age": rng.normal(size=300),
            "site": rng.choice(["north", "south"], 300, p=[0.7, 0.3]),
        }
    )
    dataset = client.upload({"warfarin.csv": patients.to_csv(index=False)})
    body = {
        "dataset_id": dataset["id"],
        "a": {"column": "CYP2C9"},
        "b": {"column": "VKORC1"},
        "replicates": 0,
    }
    result = client.analyse(
        ROUTE, body | {"trait": {"column": "dose", "transform": "log"}, "covariates": ["age", "site"]}
    )
    reduced, full = (
        smf.ols(f"np.log(dose) ~ CYP2C9 {joint} VKORC1 + age + site", patients).fit() for joint in "+*"
    )
    statistic = full.compare_f_test(reduced)[0]
    assert (result["tests"][0]["df"], result["tests"][0]["statistic"]) == (6, pytest.approx(statistic))
    assert named(result["scale_check"]["scales"], "statistic")["log"] == pytest.approx(statistic)
    assert (result["parameterization"], len(result["effects"])) == ("indicator", 12)
    assert [covariate["name"] for covariate in result["covariates"]] == ["age", "site=south"]


F2 = {"population": {"cross": "f2"}}
RISKY = F2 | {"model": table(RISKS)}
EFFECTS = {"model": {"form": "f2", "effects": {"add_a": 1, "add_b": 1}}, "to": "genotype"}
MANY_CELLS = [
    {"a": f"*1/*{a}", "b": f"*1/*{b}", "affected": 1, "total": 2} for a in range(1, 31) for b in range(1, 21)
]


@pytest.mark.parametrize(
    ("route", "body", "pointer", "words"),
    [
        ("conversions", F2 | {"model": table(np.eye(3)), "link": "logit"}, "/link", "infinite"),
        ("conversions", F2 | {"model": table(2 * RISKS)}, "/model", "penetrance of 1.6"),
        ("conversions", {"model": table(RISKS)}, "/population", "frequencies"),
        (
            "conversions",
            RISKY | {"population": {"joint": table(RISKS)["cells"]}},
            "/population/joint",
            "sum to",
        ),
        ("conversions", F2 | {"model": table(RISKS) | {"mean": 1}}, "/model", "does not apply"),
        (
            "conversions",
            F2 | {"model": {"form": "pattern", "name": "M1", "prevalence": 0.5, "heritability": 0.5}},
            "/model",
            "at most 0.0666667",
        ),
        (
            "conversions",
            F2 | {"model": {"form": "allelic", "name": "IAM(A2/B2)", "parameters": {}}},
            "/model/parameters",
            "p_a2",
        ),
        (
            "conversions",
            EFFECTS | {"covariance": [{"row": "add_a", "column": "add_a", "value": 1}]},
            "/covariance",
            "add_b",
        ),
        ("power", RISKY | {"power": 0.01}, "", "above alpha"),
        (
            "power",
            RISKY | {"power": 0.8, "design": "f2", "case_fraction": 0.5},
            "/case_fraction",
            "does not select",
        ),
        ("power", RISKY | {"sample_size": 5}, "/sample_size", "at least 10"),
        (
            "power",
            F2 | {"model": EFFECTS["model"] | {"residual_sd": 1}, "power": 0.8},
            "/model",
            "equals alpha",
        ),
        (ROUTE, {"cells": COUNTS, "design": "case_control", "link": "identity"}, "/link", "only the logit"),
        (ROUTE, {"cells": COUNTS, "test": ["add_c"]}, "/test", "add_c"),
        (ROUTE, {"cells": [{"a": "0", "affected": 1, "total": 2}]}, "/b", "second locus"),
        (ROUTE, {"cells": [MEANS[0], MEANS[1] | {"sd": None}]}, "/cells/1/sd", "needs its sd"),
        (ROUTE, {"cells": MEANS, "prevalence": 0.1}, "/prevalence", "quantitative"),
        (ROUTE, {"cells": MANY_CELLS}, "/cells", "limit is 500"),
        (ROUTE, {"cells": MANY_CELLS[:480], "replicates": 10**6}, "/replicates", "Ask for fewer"),
    ],
)
def test_a_refusal_says_where_and_why(client, route, body, pointer, words):
    fault = client.refusal(route, body)["errors"][0]
    assert fault.get("pointer", "") == pointer
    assert words in fault["detail"]


def test_a_link_that_a_prevalence_implies_is_that_of_the_analysis(client):
    model = {"form": "variance_shares", "shares": {"add_a": 0.02, "add_b": 0.02}, "prevalence": 0.2}
    reply = client.post("/v1/power", json={"model": model, "design": "f2", "sample_size": 20_000}).json()
    assert (reply["link"], reply["power"]) == ("identity", 0.05)
