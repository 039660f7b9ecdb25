import numba
import numpy as np
from numpy.testing import assert_allclose

from twolocus.engine.clustering.lanes import WIDTH, exp, load, log, store


def apply(function, values):
    @numba.njit
    def in_place(table):
        for row in range(len(table)):
            store(table, row, function(load(table, row)))
        return table

    return in_place(values.reshape(-1, WIDTH).copy()).ravel()


def test_exp_matches_numpy_down_to_its_floor():
    values = np.append(np.linspace(-400, 700, 1000 * WIDTH - 1), -np.inf)
    assert_allclose(apply(exp, values), np.exp(np.maximum(values, -300)), rtol=1e-12)


def test_log_matches_numpy():
    values = np.append(np.geomspace(1e-300, 1e300, 500 * WIDTH), np.linspace(0.5, 2, 500 * WIDTH))
    assert_allclose(apply(log, values), np.log(values), rtol=1e-14)
