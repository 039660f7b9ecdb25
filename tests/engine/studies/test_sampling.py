import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from twolocus.engine.errors import InputError
from twolocus.engine.models.model import Model
from twolocus.engine.models.population import Population
from twolocus.engine.resampling import generator
from twolocus.engine.studies.sampling import Sampling, Scatter
from twolocus.engine.studies.simulation.datasets import NO_CALL, Simulation

F2 = Population.of_cross("f2")
RISKS = Model(np.linspace(0.1, 0.9, 9).reshape(3, 3), "identity")
MEANS = Model(np.arange(1.0, 10).reshape(3, 3), None, 2.0)


@given(st.integers(0, 350), st.integers(1, 150), st.sampled_from([None, 20]))
def test_a_data_set_does_not_depend_on_its_chunk(start, count, cases):
    sampling, chunk = Sampling(RISKS, F2, 50, cases), slice(start, start + count)
    assert np.array_equal(
        sampling.counts(1, range(500)[chunk]), np.array(sampling.counts(1, range(500)))[:, chunk]
    )


@pytest.mark.parametrize("cases", [None, 30_000])
def test_counts_and_samples_both_follow_bayes_rule(cases):
    sampling = Sampling(RISKS, Population.of_cross("f2", 0.2), 100_000, cases)
    expected = sampling.frequencies * np.array([sampling.means, 1 - sampling.means])
    expected *= (
        100_000 if cases is None else np.array([[30_000], [70_000]]) / expected.sum(axis=1, keepdims=True)
    )
    [affected], [total] = sampling.counts(2, range(1))
    cells, values = sampling.samples(generator(2, "test"))
    for drawn in ([affected, total - affected], [np.bincount(cells, values), np.bincount(cells, 1 - values)]):
        assert stats.chisquare(np.ravel(drawn), expected.ravel()).pvalue > 0.001
        assert cases in (None, drawn[0].sum())


@pytest.mark.parametrize(
    ("errors", "distribution"),
    [
        (Scatter(), stats.norm(5, 2)),
        (Scatter(sds=np.arange(9.0) + 3), stats.norm(5, 7)),
        (Scatter("gamma"), stats.gamma(25 / 4, scale=4 / 5)),
        (Scatter("gamma", gamma_shape=1), stats.expon(3, 2)),
    ],
)
def test_a_cell_s_values_have_the_stated_distribution(errors, distribution):
    cells, values = Sampling(MEANS, F2, 40_000, errors=errors).samples(generator(3, "test"))
    assert stats.kstest(values[cells == 4], distribution.cdf).pvalue > 0.001


def test_summaries_have_the_distribution_of_summarised_samples():
    sizes, means, squares = Sampling(MEANS, F2, 40).normal_summaries(4, range(5000))[:, :, 4].T
    t = ((means - 5) / np.sqrt(squares / np.maximum(sizes - 1, 1) / sizes + 1e-300))[sizes == 10]
    assert stats.kstest(t, stats.t(9).cdf).pvalue > 0.001
    assert squares.sum() / (sizes - 1).sum() == pytest.approx(4, rel=0.03)


def test_a_linked_backcross_with_noise_and_missing_calls():
    sampling = Sampling(RISKS, Population.of_cross("backcross", 0.1), 20_000)
    cells, data = Simulation(sampling, 5, noise_markers=3, missing_rate=0.2, cross="backcross").draw(0)
    called = data.genotypes != NO_CALL
    assert np.mean(cells // 3 != cells % 3) == pytest.approx(0.1, abs=0.01)
    assert np.array_equal(data.genotypes[0, called[0]], cells[called[0]] // 3)
    assert (called.mean(), data.genotypes[called].mean()) == pytest.approx((0.8, 0.5), abs=0.01)


def test_what_cannot_be_drawn_is_refused():
    with pytest.raises(InputError, match="positive means"):
        Sampling(Model(np.zeros((3, 3)), None, 1.0), F2, 10, errors=Scatter("gamma"))
    with pytest.raises(InputError, match="no cases"):
        Sampling(Model(np.zeros((3, 3)), "identity"), F2, 10, cases=5)
