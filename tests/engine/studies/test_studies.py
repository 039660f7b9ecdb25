from itertools import combinations

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import twolocus as tl
from tests.engine.penetrance.definitions import DESIGN, cells_of, counts_of
from twolocus.engine.clustering.agreement import adjusted_rand_index
from twolocus.engine.models.model import Model
from twolocus.engine.models.patterns import with_levels
from twolocus.engine.models.planned_test import PlannedTest
from twolocus.engine.models.population import Population
from twolocus.engine.penetrance.request import LISTERIA
from twolocus.engine.resampling import generator
from twolocus.engine.studies.power.stages import simulated_p_values
from twolocus.engine.studies.recovery.measures import true_partition
from twolocus.engine.studies.sampling import Sampling, Scatter
from verification.clustering_data import clustered

F2 = Population.of_cross("f2")
RISKS = Model(np.array([[0.2, 0.3, 0.3], [0.3, 0.4, 0.8], [0.3, 0.7, 0.8]]), "identity")


def acceptances(risks, **fields):
    cells = [{"a": i // 3, "b": i % 3, "value": risk} for i, risk in enumerate(np.ravel(risks))]
    return (
        tl.acceptance_study(model={"form": "penetrance", "cells": cells}, design="f2", **fields)
        .points[0]
        .models
    )


def test_acceptance_is_that_of_fitting_each_data_set():
    names = ("CAM3(a2/b2)", "additive", "logistic")
    shared, expected = {"models": names, "replicates": 0, "alpha": 0.3, "seed": 1}, np.zeros((2, 3))
    for counts in map(counts_of, *Sampling(RISKS, F2, 45).counts(1, range(40))):
        ranked = {
            model.name: model
            for model in tl.fit_penetrance(cells=cells_of(counts), design="f2", **shared).models
        }
        first = np.array([ranked[name].rank == 1 for name in names])
        expected += [[ranked[name].fits for name in names], first / first.sum()]
    found = acceptances(RISKS.means, sample_size=45, dataset_count=40, **shared)
    assert np.transpose([(each.accepted, each.ranked_first) for each in found]) == pytest.approx(
        expected / 40
    )


def test_the_bootstrap_accepts_a_true_model_at_its_level():
    risks, test = DESIGN @ [0.05, 0.1, 0.3, 0.1, 0.3], {"alpha": 0.2, "replicates": 99, "seed": 0}
    [additive] = acceptances(risks, models=["additive"], sample_size=200, dataset_count=600, **test)
    assert additive.accepted == pytest.approx(0.8, abs=0.05)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=2, max_size=9))
def test_the_adjusted_rand_index_by_counting_pairs(labels):
    pairs = [(x[0] == y[0], x[1] == y[1]) for x, y in combinations(labels, 2)]
    both, first, second, neither = (pairs.count(kind) for kind in ((1, 1), (1, 0), (0, 1), (0, 0)))
    spread = (both + first) * (first + neither) + (both + second) * (second + neither)
    expected = 2 * (both * neither - first * second) / spread if first or second else 1
    assert adjusted_rand_index(*np.array(labels).T) == pytest.approx(expected)


def test_cells_that_differ_in_spread_alone_are_different_clusters():
    flat = Model(np.ones((3, 3)), None)
    sampling = Sampling(flat, F2, 9, errors=Scatter(sds=np.eye(3) + 1))
    assert true_partition(sampling).tolist() == [0, 1, 1, 1, 0, 1, 1, 1, 0]


@pytest.mark.parametrize("method", ["mixture", "rpm"])
def test_recovery_is_close_to_that_of_the_whole_analysis(method):
    sampling = Sampling(with_levels("checkerboard", 0, 0.7, None, 1.0), F2, 150)
    found = [
        clustered(
            *sampling.samples(generator(0, "samples", i)), method=method, replicates=299, stability=False
        )
        for i in range(40)
    ]
    model = {"form": "pattern", "name": "checkerboard", "levels": {"low": 0, "high": 0.7}, "residual_sd": 1}
    [study] = tl.clustering_study(
        model=model, design="f2", sample_size=150, dataset_count=40, methods=[method], replicates=299, seed=0
    ).methods
    power, clusters = round(40 * study.power), round(40 * study.mean_cluster_count)
    # The data sets are the same and the replicates differ, so a borderline test or two may too.
    assert power == pytest.approx(sum(each.steps[0].accepted for each in found), abs=2)
    assert clusters == pytest.approx(
        sum(len(each.clusters) if each.steps[0].accepted else 1 for each in found), abs=3
    )


def test_simulated_p_values_are_those_of_statsmodels():
    ours = simulated_p_values(PlannedTest(RISKS, F2), 60, range(20), seed=1)
    for p_value, affected, total in zip(ours, *Sampling(RISKS, F2, 60).counts(1, range(20)), strict=True):
        outcomes = np.column_stack([affected, total - affected])[total > 0]
        fit = sm.GLM(outcomes, DESIGN[total > 0], sm.families.Binomial()).fit()
        assert p_value == pytest.approx(stats.chi2.sf(fit.deviance, fit.df_resid), abs=1e-5)


def test_with_no_interaction_the_test_holds_its_level_even_with_empty_cells():
    additive = Model(1e6 + (DESIGN @ [0, 1, 3, 2, 1]).reshape(3, 3), None, 1.0)
    p_values = simulated_p_values(PlannedTest(additive, F2), 30, range(5000))
    assert np.isnan(p_values).mean() < 0.01
    assert 0.01 < np.mean(p_values <= 0.05) < 0.055
    ample = simulated_p_values(PlannedTest(additive, F2), 400, range(5000))
    assert stats.kstest(ample, "uniform").pvalue > 0.001


CUMULATIVE = {
    "form": "allelic",
    "name": "CAM3(a2/b2)",
    "parameters": {"p_a2": 0.95, "p_b2": 0.95, "p_ext": 0.2},
}


@pytest.mark.parametrize(
    "design", [{"design": "f2"}, {"design": "case_control", "population": {"cross": "f2"}}]
)
def test_the_size_that_is_needed_tells_the_mechanisms_apart_as_often_as_asked(design):
    fields = {"model": CUMULATIVE, "models": ["logistic", "COM(A2/B2)"], "dataset_count": 600} | design
    planned = tl.acceptance_study(**fields, sample_size=50, seed=1)
    assert (
        f"it takes about {planned.sample_size_needed:,} samples to tell it from logistic and COM(A2/B2)"
        in planned.summary
    )
    [point] = tl.acceptance_study(**fields, sample_size=planned.sample_size_needed, seed=2).points
    assert (point.told_apart, point.models[0].plausible) == pytest.approx((0.8, 0.98), abs=0.06)


def test_a_model_that_contains_the_truth_is_no_rival():
    truth = {"form": "allelic", "name": "IAM(A2/B2)", "parameters": {"p_a2": 0.5, "p_b2": 0.4, "p_ext": 0.1}}
    result = tl.acceptance_study(
        model=truth, design="f2", sample_size=100, models=["heterogeneity"], dataset_count=50
    )
    assert (result.points[0].rivals, result.sample_size_needed) == ([], None)
    assert result.summary.startswith("No number of samples")


def test_a_fitted_truth_promises_less_at_the_size_that_left_it_undecided():
    fit = tl.fit_penetrance(**LISTERIA, replicates=0)
    allowing, certain = (
        tl.acceptance_study(**fit.follow_up | each, dataset_count=300, seed=1)
        for each in ({}, {"estimated_from": None})
    )
    assert allowing.points[0].told_apart < 0.55 < 0.7 < certain.points[0].told_apart
    assert allowing.sample_size_needed > 1.5 * certain.sample_size_needed
