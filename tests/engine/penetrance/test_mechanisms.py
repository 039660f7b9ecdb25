"""What a fit says of the mechanism, and the designs that it takes."""

from functools import cache

import numpy as np
import pytest
from scipy import optimize, special

import twolocus as tl
from tests.crosses import BINARY, simulated
from tests.engine.crosses.definitions import chances_of
from tests.engine.penetrance import definitions as slow
from tests.engine.penetrance.definitions import LISTERIA, cells_of, counts_of
from tests.inputs.reading import refusal
from twolocus.engine.models.mechanisms import model_named
from twolocus.engine.penetrance import bootstrap
from twolocus.engine.penetrance.fitting import fit_tables

A, B = np.divmod(np.arange(9), 3)
F2 = np.outer([1, 2, 1], [1, 2, 1]).ravel()


def expected(risks, size, **fields):
    total = size * F2 // 16
    return tl.fit_penetrance(
        cells=cells_of(counts_of(np.rint(risks * total), total)), **{"design": "f2", "replicates": 0} | fields
    )


shows_phenotype = cache(slow.shows_phenotype)


def of_model(name, *theta):
    return slow.penetrances(shows_phenotype(name), np.array(theta))


def least_deviance(shown, starts, affected, total, bounds):
    """`shown` gives the chances of being affected for some parameters."""

    def loss(x):
        inside = (chances := shown(x)).clip(1e-12, 1 - 1e-12)
        return slow.deviance(inside, affected, total) + 1e3 * np.abs(chances - inside).sum()

    searches = (
        optimize.minimize(
            loss,
            start,
            bounds=bounds,
            method="SLSQP" if bounds else "Nelder-Mead",
            tol=1e-9,
            options={"maxiter": 4000},
        )
        for start in starts
    )
    return min(search.fun for search in searches)


@pytest.mark.parametrize(
    ("risks", "needed", "words"),
    [
        (np.full(9, 0.3), "none", "so no mechanism is named."),
        (np.array([0.15, 0.6, 0.6])[A], "a", "so no mechanism of two loci is named. The "),
        (np.array([0.5, 0.2, 0.2])[B], "b", "allele 1 of locus B raises the risk"),
        (np.array([0.2, 0.7, 0.2])[A], "a", "so no mechanism of two loci is named."),
        (special.expit(A + B - 2.0), "both", "do not single out a mechanism"),
    ],
)
def test_the_summary_names_no_more_than_the_data_show(risks, needed, words):
    result = expected(risks, 320, replicates=199, seed=1)
    assert (result.loci_needed, words in result.summary) == (needed, True)
    assert ("(A" in result.summary or "(a" in result.summary or "logistic" in result.summary) == (
        needed == "both"
    )
    assert len(result.models) == 96


@pytest.mark.parametrize("other_outcome", [False, True])
@pytest.mark.parametrize(
    ("classes", "words"),
    [
        (
            (A > 0) & (B < 2),
            "9:7 ratio of complementary genes, in which a dominant allele is needed at both loci",
        ),
        ((A > 0) | (B > 0), "15:1 ratio of duplicate genes"),
        ((A == 0) | (B > 0), "13:3 ratio of dominant suppression"),
    ],
)
def test_each_textbook_ratio_is_named(classes, words, other_outcome):
    result = expected(1.0 * (classes ^ other_outcome), 320)
    assert words in result.summary
    assert "blocks it" not in result.summary or "13:3" in words


def test_one_model_is_named_when_it_stands_alone():
    risks = of_model("IM(a2c/B1i)", 0.5, 0.9, 0.7, 0, 0.1)
    assert expected(risks, 16_000).agreement.stands_alone == "IM(a2c/B1i)"
    assert expected(risks, 96).agreement.stands_alone is None


def test_linked_loci_that_stand_in_for_each_other_are_not_said_to_do_nothing():
    total = np.array([60, 1, 0, 1, 120, 1, 0, 1, 60])
    result = tl.fit_penetrance(
        cells=cells_of(counts_of(np.rint(total * (0.1 + 0.35 * A)), total)), design="f2", replicates=0
    )
    assert result.loci_needed in "ab"
    assert "too closely to tell which" in result.summary


def test_a_search_is_allowed_for():
    risks = special.expit(0.5 * (A + B) - 1)
    assert expected(risks, 320).loci_needed == "both"
    assert expected(risks, 320, picked_from={"pair_count": 10**5}).loci_needed == "none"


def test_the_average_lies_among_the_plausible_fits_and_is_surer_than_a_cell():
    result = tl.fit_penetrance(cells=cells_of(LISTERIA), design="f2", replicates=0)
    members = [model for model in result.models if model.plausible]
    fitted, weights = (
        np.array([[cell.penetrance for cell in model.cells] for model in members]),
        [each.aic_weight for each in members],
    )
    assert [cell.averaged for cell in result.cells] == pytest.approx(np.average(fitted, 0, weights))
    assert all(cell.averaged_lower <= cell.averaged <= cell.averaged_upper for cell in result.cells)


def test_a_doubtful_verdict_gets_more_replicates_and_hardly_depends_on_the_seed():
    results = [
        tl.fit_penetrance(
            cells=cells_of(LISTERIA), design="f2", models=["IAM(A2/b1)", "CAM2(a2/b1)"], seed=seed
        ).models
        for seed in range(8)
    ]
    assert {(model.name, model.fits) for models in results for model in models} == {
        ("IAM(A2/b1)", False),
        ("CAM2(a2/b1)", False),
    }
    assert {models[1].replicates for models in results} == {1000}
    assert max(models[0].replicates for models in results) > 2000


@pytest.mark.parametrize("fields", [{"design": "f2"}, {"design": "case_control", "prevalence": 0.02}])
def test_the_p_values_are_those_of_fitting_every_replicate(monkeypatch, fields):
    names = [
        "IM(a2c/B2i)",
        "IM(A2c/B2i)",
        "IM(a2c/b2i)",
        "COM(A2/B1)",
        "COM(a2/B1)",
        "CAM3(a2/b1)",
        "additive",
        "locus_a",
    ]
    fields = {
        "cells": cells_of(
            counts_of([[6, 5, 2], [20, 17, 5], [13, 14, 4]], [[12, 24, 12], [24, 36, 24], [20, 24, 12]])
        ),
        "models": names,
        "replicates": 300,
        "seed": 2,
    } | fields
    quick = tl.fit_penetrance(**fields)
    monkeypatch.setattr(bootstrap, "deviances_at", lambda shown, affected, total: np.full(len(total), np.inf))
    monkeypatch.setattr(bootstrap, "fit_tables", lambda *given, near: fit_tables(*given[:4]))
    every = tl.fit_penetrance(**fields)
    assert [each.p_value for each in (*quick.models, *quick.nested_tests)] == [
        each.p_value for each in (*every.models, *every.nested_tests)
    ]
    assert len({each.p_value for each in quick.models}) > 3


@pytest.mark.parametrize(
    ("fields", "pointer"),
    [
        ({}, "/design"),
        ({"design": "case_control"}, "/prevalence"),
        ({"design": "f2", "prevalence": 0.1}, "/prevalence"),
    ],
)
def test_the_design_has_to_be_known(fields, pointer):
    with pytest.raises(tl.InputError) as refused:
        tl.fit_penetrance(cells=cells_of(LISTERIA), **fields)
    assert refused.value.faults[0].pointer == pointer


def cases_and_controls(risks, size, seed=1):
    rng, frequencies = np.random.default_rng(seed), np.outer([0.36, 0.48, 0.16], [0.49, 0.42, 0.09]).ravel()
    prevalence = frequencies @ risks
    cases, controls = (
        rng.multinomial(size, frequencies * each / (frequencies @ each)) for each in (risks, 1 - risks)
    )
    return counts_of(cases, cases + controls), prevalence


@pytest.mark.parametrize(
    "name",
    [
        "COM(A2/b2)",
        "IM(a2c/B1i)",
        "IAM(a2/b2)",
        "additive",
        "multiplicative",
        "heterogeneity",
        "liability",
        "logistic",
    ],
)
@pytest.mark.parametrize("phenotype", ["affected", "unaffected"])
def test_a_case_control_fit_is_that_of_a_general_optimiser(name, phenotype):
    counts, prevalence = cases_and_controls(0.01 + 0.008 * A * B, 500)
    ratio = (1 - prevalence) / prevalence
    [fit] = tl.fit_penetrance(
        cells=cells_of(counts), prevalence=prevalence, models=[name], phenotype=phenotype, replicates=0
    ).models
    fitted = np.array([cell.penetrance for cell in fit.cells])

    def shown(penetrances):
        risks = (penetrances if phenotype == "affected" else 1 - penetrances).clip(0, 1)
        return ratio * risks / (ratio * risks + 1 - risks)

    assert fit.deviance == pytest.approx(
        slow.deviance(shown(fitted), counts.affected, counts.total), abs=1e-5
    )
    if "(" in name:
        table, bounds, starts = (
            lambda x: of_model(name, *x),
            [(0, 1)] * 5,
            [np.full(5, x) for x in (0.01, 0.1, 0.98)],
        )
    else:
        level = {
            "additive": fitted[0],
            "multiplicative": np.log(fitted[0]),
            "heterogeneity": np.log1p(-fitted[0]),
        }.get(name, 0.0)
        table, bounds, starts = (
            lambda x: slow.INVERSE_LINKS[name](slow.DESIGN @ x),
            None,
            [[level, 0, 0, 0, 0]],
        )
    assert (
        fit.deviance
        <= least_deviance(lambda x: shown(table(x)), starts, counts.affected, counts.total, bounds) + 1e-4
    )


def test_cases_and_controls_give_the_population_s_penetrances():
    risks = of_model("COM(A2/B2)", 0, 0.15, 0, 0.2, 0.005)
    counts, prevalence = cases_and_controls(risks, 20_000)
    result = tl.fit_penetrance(
        cells=cells_of(counts), design="case_control", prevalence=prevalence, replicates=199, seed=1
    )
    truth = next(model for model in result.models if model.name == "COM(A2/B2)")
    assert (truth.plausible, truth.fits) == (True, True)
    assert [cell.averaged for cell in result.cells] == pytest.approx(risks, rel=0.1)
    assert [cell.penetrance for cell in result.cells] == pytest.approx(risks, rel=0.15)


def stratified(seed=1):
    rng, total = np.random.default_rng(seed), np.tile(12 * F2, 2)
    risks = np.concatenate([of_model("IAM(a2/B2)", 0.6, 0.5, 0, 0.3, external) for external in (0.05, 0.45)])
    return rng.binomial(total, risks), total


@pytest.mark.parametrize("name", ["IAM(a2/B2)", "COM(A2/B2)", "logistic", "additive", "locus_a", "no_effect"])
def test_each_stratum_has_its_own_external_penetrance_or_baseline(name):
    affected, total = stratified()
    cells = [
        cell | {"stratum": sex}
        for sex, part in zip("fm", (slice(9), slice(9, 18)), strict=True)
        for cell in cells_of(counts_of(affected[part], total[part]))
    ]
    [fit] = tl.fit_penetrance(cells=cells, design="f2", models=[name], replicates=99, seed=1).models
    if "(" in name:
        bounds, start = [(0, 1)] * 6, np.full(6, 0.3)
        shown = lambda x: np.concatenate([of_model(name, *x[:4], external) for external in x[4:]])  # noqa: E731
    else:
        design = slow.DESIGN[:, 1 : {"locus_a": 3, "no_effect": 1}.get(name, 5)]
        inverse, bounds, start = (
            slow.INVERSE_LINKS.get(name, special.expit),
            None,
            np.r_[0.3, 0.6, np.zeros(design.shape[1])],
        )
        shown = lambda x: np.concatenate([inverse(baseline + design @ x[2:]) for baseline in x[:2]])  # noqa: E731
    assert fit.deviance == pytest.approx(least_deviance(shown, [start], affected, total, bounds), abs=2e-3)
    assert fit.df == 18 - len(fit.strata) - len(fit.parameters.to_dict())
    assert fit.strata[0].estimate < fit.strata[1].estimate
    # The additive fit has a penetrance of 0, where Wald's limits do not hold.
    assert name == "additive" or all(each.lower <= each.estimate <= each.upper for each in fit.strata)


def test_strata_may_be_a_column_or_a_covariate_but_only_here():
    affected, total = stratified()
    rows = [
        (cell // 3 % 3, cell % 3, int(each < affected[cell]), "fm"[cell // 9])
        for cell in range(18)
        for each in range(total[cell])
    ]
    samples = [{"a": a, "b": b, "value": y, "covariates": {"batch": batch}} for a, b, y, batch in rows]
    result = tl.fit_penetrance(samples=samples, design="f2", strata="batch", replicates=0)
    assert ([cell.affected for cell in result.cells], result.cells[9].stratum) == (affected.tolist(), "m")
    assert result.artifact("report.html")
    assert "Only a penetrance fit" in refusal(
        tl.interaction_test, cells=[cell | {"stratum": "f"} for cell in cells_of(LISTERIA)]
    )


def test_sex_does_not_pass_for_an_effect_of_x():
    rng = np.random.default_rng(1)
    cross = simulated(rng, size=800, x=True)
    risks = np.where(cross.traits.sex == "m", 0.6, 0.1) + 0.15 * cross["1_1"]
    dataset = cross.with_traits(y=1 * (rng.random(800) < risks)).at_random(rng, 0.1).dataset()
    result = tl.fit_penetrance(dataset, a="X_1", b="1_1", trait=BINARY, replicates=0)
    assert (result.loci_needed, {cell.stratum for cell in result.cells}) == (
        "b",
        {"sex=f, pgm=0", "sex=m, pgm=0"},
    )


@pytest.mark.parametrize("name", ["COM(A2/B2)", "CAM2(a2/b2)", "IM(a2c/B1i)"])
def test_untyped_animals_are_in_the_likelihood(name):
    rng = np.random.default_rng(2)
    cross = simulated(rng, size=400, spacing=25)
    y = rng.random(400) < of_model("COM(A2/B2)", 0, 0.7, 0, 0.7, 0.1)[3 * cross["1_1"] + cross["2_1"]]
    dataset = cross.with_traits(y=1 * y).hiding(~y & (rng.random(400) < 0.7)).at_random(rng, 0.2).dataset()
    result = tl.fit_penetrance(dataset, a="1_1", b="2_1", trait=BINARY, models=[name], replicates=199, seed=1)
    chances = chances_of(dataset, "1_1", "2_1")

    def least_loss(table, size):
        def loss(x):
            return -2 * np.log(np.where(y, chances @ table(x), chances @ (1 - table(x)))).sum()

        return min(
            optimize.minimize(loss, np.full(size, x), bounds=[(1e-9, 1 - 1e-9)] * size, tol=1e-12).fun
            for x in (0.3, 0.7)
        )

    theirs = least_loss(lambda x: of_model(name, *x), 5) - least_loss(np.array, 9)
    assert (result.sample_size, result.loci_needed, result.models[0].deviance) == (
        400,
        "both",
        pytest.approx(theirs, abs=2e-3),
    )


def test_a_name_says_which_loci_a_model_has():
    assert [model_named(name).loci for name in ("no_effect", "recessive(b1)", "locus_a", "COM(a1/B2)")] == [
        (),
        (1,),
        (0,),
        (0, 1),
    ]
    assert "needs locus B" in refusal(model_named, "dominant(B2)", 1)


def test_a_limit_is_found_where_the_likelihood_is_steep_near_1():
    counts = counts_of([1572, 778, 88, 338, 175, 12, 22, 9, 0], [1572, 778, 90, 338, 175, 15, 22, 9, 1])
    result = tl.fit_penetrance(cells=cells_of(counts), design="population", replicates=0)
    limits = [
        (each.lower, each.upper) for model in result.models if "(" in model.name for each in model.intervals
    ]
    assert all(0 <= lower <= upper <= 1 for lower, upper in limits if lower is not None)
    assert any(0.99 < (lower or 0) < 1 for lower, _ in limits)


def test_strata_of_cases_and_controls_are_refused_as_they_may_be_matched():
    cells = [cell | {"stratum": sex} for sex in "fm" for cell in cells_of(LISTERIA)]
    assert "prevalence of its own" in refusal(tl.fit_penetrance, cells=cells, prevalence=0.01)


def test_a_backcross_does_not_tell_complementary_genes_from_inhibition():
    counts = counts_of([5, 5, 0, 5, 80, 0, 0, 0, 0], [100, 100, 0, 100, 100, 0, 0, 0, 0])
    result = tl.fit_penetrance(cells=cells_of(counts), design="backcross", replicates=0)
    assert (result.loci_needed, result.agreement.stands_alone) == ("both", None)
    assert "dominant" not in result.summary


def test_no_study_is_proposed_for_a_mechanism_that_was_not_shown():
    assert expected(np.array([0.15, 0.6, 0.6])[A], 320).follow_up is None
