import numba
import numpy as np
from numpy.testing import assert_allclose

from twolocus.engine.elementary import exp, log


def apply(function, values):
    """In a compiled loop, as EM calls them."""

    @numba.njit
    def in_place(table):
        for i in range(len(table)):
            table[i] = function(table[i])
        return table

    return in_place(values.copy())


def test_exp_matches_numpy_down_to_its_floor():
    values = np.append(np.linspace(-400, 700, 7999), -np.inf)
    assert_allclose(apply(exp, values), np.exp(np.maximum(values, -300)), rtol=1e-12)


def test_log_matches_numpy():
    values = np.append(np.geomspace(1e-300, 1e300, 4000), np.linspace(0.5, 2, 4000))
    assert_allclose(apply(log, values), np.log(values), rtol=1e-14)
