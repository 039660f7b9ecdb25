from itertools import combinations

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from tests.engine.penetrance.definitions import DESIGN
from twolocus.engine.clustering.stages import cluster_genotypes
from twolocus.engine.clustering.options import Options
from twolocus.engine.clustering.trait import from_samples
from twolocus.engine.models.model import Model
from twolocus.engine.models.patterns import with_levels
from twolocus.engine.models.population import Population
from twolocus.engine.models.planned_test import Study as PlannedStudy
from twolocus.engine.penetrance.comparison import compare_models
from twolocus.engine.penetrance.counts import Counts
from twolocus.engine.models.mechanisms import model_named
from twolocus.engine.penetrance.study import Study
from twolocus.engine.resampling import generator
from twolocus.engine.studies.acceptance.counting import count_acceptances
from twolocus.engine.studies.recovery.measures import adjusted_rand_index, measure_recovery, true_partition
from twolocus.engine.studies.power.rejection import simulated_p_values
from twolocus.engine.studies.sampling import Errors, Sampling

F2 = Population.of_cross("f2")
RISKS = Model(np.array([[0.2, 0.3, 0.3], [0.3, 0.4, 0.8], [0.3, 0.7, 0.8]]), "identity")


def test_acceptance_is_that_of_fitting_each_data_set():
    names, sampling = ("CAM3(a2/b2)", "additive", "logistic"), Sampling(RISKS, F2, 45)
    expected = np.zeros((2, 3))
    for counts in map(Counts, *sampling.counts(1, range(40))):
        ranked = {
            m.candidate.model.name: m
            for m in compare_models(Study(counts, names, replicates=0, alpha=0.3)).models
        }
        first = np.array([ranked[name].rank == 1 for name in names])
        expected += [[ranked[name].fits for name in names], first / first.sum()]
    assert count_acceptances(sampling, list(map(model_named, names)), range(40), alpha=0.3, seed=1)[
        :2
    ] == pytest.approx(expected)


def test_the_bootstrap_accepts_a_true_model_at_its_level():
    sampling = Sampling(Model((DESIGN @ [0.05, 0.1, 0.3, 0.1, 0.3]).reshape(3, 3), "identity"), F2, 200)
    accepted = count_acceptances(sampling, [model_named("additive")], range(600), alpha=0.2, replicates=99)[
        0, 0
    ]
    assert accepted / 600 == pytest.approx(0.8, abs=0.05)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=2, max_size=9))
def test_the_adjusted_rand_index_by_counting_pairs(labels):
    pairs = [(x[0] == y[0], x[1] == y[1]) for x, y in combinations(labels, 2)]
    both, first, second, neither = (pairs.count(kind) for kind in ((1, 1), (1, 0), (0, 1), (0, 0)))
    spread = (both + first) * (first + neither) + (both + second) * (second + neither)
    expected = 2 * (both * neither - first * second) / spread if first or second else 1
    assert adjusted_rand_index(*np.array(labels).T) == pytest.approx(expected)


def test_cells_that_differ_in_spread_alone_are_different_clusters():
    flat = Model(np.ones((3, 3)), None)
    assert true_partition(Sampling(flat, F2, 9, errors=Errors(sds=np.eye(3) + 1))).tolist() == [
        0,
        1,
        1,
        1,
        0,
        1,
        1,
        1,
        0,
    ]


@pytest.mark.parametrize("method", ["mixture", "rpm"])
def test_recovery_is_close_to_that_of_the_whole_analysis(method):
    sampling, options = (
        Sampling(with_levels("checkerboard", 0, 0.7, None, 1.0), F2, 150),
        Options(method, replicates=299, stability=False),
    )
    found = [
        cluster_genotypes(from_samples(*sampling.samples(generator(0, "samples", i))), options)
        for i in range(40)
    ]
    power, *_, clusters = measure_recovery(sampling, options, range(40), 0.05)
    # The data sets are the same and the replicates differ, so a borderline test or two may too.
    assert power == pytest.approx(sum(each.steps[0].accepted for each in found), abs=2)
    assert clusters == pytest.approx(
        sum(len(each.clusters) if each.steps[0].accepted else 1 for each in found), abs=3
    )


def test_simulated_p_values_are_those_of_statsmodels():
    ours = simulated_p_values(PlannedStudy(RISKS, F2), 60, range(20), seed=1)
    for p_value, affected, total in zip(ours, *Sampling(RISKS, F2, 60).counts(1, range(20)), strict=True):
        outcomes = np.column_stack([affected, total - affected])[total > 0]
        fit = sm.GLM(outcomes, DESIGN[total > 0], sm.families.Binomial()).fit()
        assert p_value == pytest.approx(stats.chi2.sf(fit.deviance, fit.df_resid), abs=1e-5)


def test_with_no_interaction_the_f_test_is_uniform_even_with_empty_cells():
    additive = Model(1e6 + (DESIGN @ [0, 1, 3, 2, 1]).reshape(3, 3), None, 1.0)
    p_values = simulated_p_values(PlannedStudy(additive, F2), 30, range(5000))
    assert np.isnan(p_values).mean() < 0.01
    assert stats.kstest(p_values, "uniform", nan_policy="omit").pvalue > 0.001
