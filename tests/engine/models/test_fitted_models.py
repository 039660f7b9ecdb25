"""A finished fit as the model of the next request."""

import numpy as np
import pytest
from scipy import stats

import twolocus as tl
from tests.cohorts import LEVEL, STATUS, analysed, cohort
from tests.inputs.reading import refusal
from twolocus.engine.penetrance.request import LISTERIA

FRAME = cohort(np.random.default_rng(1), 2000, 0.35)
SELECTED, MEASURED = analysed(FRAME), analysed(FRAME, LEVEL)
MICE = tl.fit_penetrance(**LISTERIA, replicates=0)


def table(cells):
    return [cell.value for cell in cells]


@pytest.mark.parametrize(
    "fields", [{}, {"trait": LEVEL}, {"design": "population", "link": "probit"}, {"prevalence": 0.01}]
)
@pytest.mark.parametrize("form", ["noia_statistical", "genotype"])
def test_a_conversion_gives_what_the_test_would_in_that_form(fields, form):
    direct, converted = (
        analysed(FRAME, parameterization=form, **fields),
        tl.convert(model=analysed(FRAME, parameterization="g2a", **fields), to=form),
    )
    for field in ("estimate", "standard_error"):
        assert [getattr(each, field) for each in converted.standard_errors] == pytest.approx(
            [getattr(each, field) for each in direct.effects], abs=1e-7
        )


def test_a_sample_of_unknown_selection_gives_risks_only_with_a_prevalence():
    for function, fields in (
        (tl.convert, {"to": "penetrance"}),
        (tl.power, {"design": "population", "power": 0.8}),
        (tl.acceptance_study, {}),
    ):
        assert "Give the model a prevalence" in refusal(function, model=SELECTED, **fields)
    later = tl.convert(model={"result": SELECTED, "prevalence": 0.01}, to="penetrance")
    assert later.prevalence == pytest.approx(0.01)
    assert table(later.model.cells) == pytest.approx(
        [cell.penetrance for cell in analysed(FRAME, prevalence=0.01).cells]
    )
    assert tl.convert(model=SELECTED).prevalence is None


@pytest.mark.parametrize("fit", [SELECTED, MEASURED])
def test_power_is_planned_for_the_lower_limit_of_the_fitted_effects(fit):
    statistic = stats.chi2.isf(fit.tests[0].p_value, 4)
    plain = tl.power(model={"result": fit, "as_estimated": True}, sample_size=2000)
    assert plain.noncentrality == pytest.approx(statistic, rel=0.1)
    planned = tl.power(model=fit, sample_size=2000)
    assert stats.ncx2.cdf(
        statistic, 4, statistic * planned.noncentrality / plain.noncentrality
    ) == pytest.approx(0.9, abs=0.01)
    assert "allows for the fit's optimism" in planned.summary
    curve = tl.power_scan(model=fit, sample_sizes=[2000])
    assert curve.curves[0].points[0].power_analytic == pytest.approx(planned.power)


def test_a_picked_pair_needs_a_larger_replication_and_a_doubtful_one_is_refused():
    p_value = SELECTED.tests[0].p_value
    sizes = [
        tl.power(model=fit, power=0.8).sample_size
        for fit in (SELECTED, analysed(FRAME, picked_from={"pair_count": int(0.02 / p_value)}))
    ]
    assert sizes[1] > 2 * sizes[0]
    assert "not significant" in refusal(
        tl.power, model=analysed(FRAME, picked_from={"pair_count": 10**15}), power=0.8
    )
    assert "could well be 0" in refusal(
        tl.power, model=analysed(cohort(np.random.default_rng(3), 500)), power=0.8
    )


@pytest.mark.parametrize("name", [None, "logistic", "IAM(a2/b1)"])
def test_any_model_of_a_penetrance_fit_can_be_named(name):
    fit = next(each for each in MICE.models if name in (None, each.name))
    found = tl.convert(model={"result": MICE, "name": name}, to="penetrance")
    assert table(found.model.cells) == pytest.approx([cell.penetrance for cell in fit.cells])
    assert "did not fit" in refusal(tl.convert, model={"result": MICE, "name": "dominant"})


def test_studies_take_the_fit_s_size_selection_and_rivals():
    study = tl.acceptance_study(model=MICE, dataset_count=30, seed=1)
    assert set(study.options["models"]) == set(MICE.follow_up["models"])
    assert (study.options["estimated_from"], study.points[0].models[0].control) == (116, True)
    assert "more than it was fitted to" in study.summary
    drawn = tl.simulate(model=SELECTED, seed=1)
    assert drawn.options["cases"] == FRAME.status.sum()
    again = analysed(
        tl.simulate(model=MEASURED, sample_size=200_000, seed=1).dataset(),
        LEVEL | {"column": "trait"},
        a="a",
        b="b",
    )
    assert [cell.mean for cell in again.cells] == pytest.approx(
        [cell.mean for cell in MEASURED.cells], abs=0.05
    )
    recovery = tl.clustering_study(model=MEASURED, sample_size=100, dataset_count=2, replicates=99, seed=1)
    assert 0.7 < recovery.options["model"]["origin"]["factor"] < 1


def test_a_job_with_a_smaller_model_is_converted_with_its_standard_error():
    fit = analysed(
        cohort(np.random.default_rng(3), 2000, 0.3), test=["add_add"], full_model=["add_a", "add_b"]
    )
    converted = tl.convert(model=fit, to=fit.parameterization).standard_errors
    own, carried = (
        next(each for each in both if each.name == "add_add") for both in (fit.effects, converted)
    )
    assert carried.standard_error == pytest.approx(own.standard_error)


def test_a_plan_allows_for_what_censoring_costs():
    frame = cohort(np.random.default_rng(3), 20_000, 0.2)
    fit = analysed(frame, LEVEL | {"floor": float(frame.level.quantile(0.8))})
    planned = tl.power(model=fit, power=0.9).sample_size
    # A test of 4 d.f. has 90% power at a noncentrality of 15.4, which grows with the sample as the job's χ² did.
    assert 1 < planned / (15.4 * len(frame) / stats.chi2.isf(fit.tests[0].p_value, 4)) < 1.6


def test_a_penetrance_fit_that_was_picked_is_shrunk_without_the_scans_p_value():
    frame = cohort(np.random.default_rng(3), 1000, 0.3)
    fields = {"a": "rs1", "b": "rs2", "trait": STATUS, "design": "population", "replicates": 0}
    plain, picked = (
        tl.convert(
            model=tl.fit_penetrance(frame, **fields, picked_from=each), link="logit"
        ).variance.interaction
        for each in (None, {"pair_count": 10**9})
    )
    assert picked < 1e-3 * plain
