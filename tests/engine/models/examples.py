"""Populations, tables and strategies that the tests of models share."""

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from twolocus.engine.models.population import Population, hardy_weinberg

A, B = np.repeat(np.arange(3), 3), np.tile(np.arange(3), 3)
F2 = Population.of_cross("f2")
COMMON = Population.independent(hardy_weinberg(0.3), hardy_weinberg(0.4))
RISKS = np.array([[0.05, 0.1, 0.3], [0.12, 0.4, 0.2], [0.5, 0.25, 0.8]])

seeds = st.integers(0, 2**31 - 1)
penetrances = arrays(np.float64, (3, 3), elements=st.floats(0.001, 0.999))
margins = arrays(np.float64, 3, elements=st.floats(0.01, 1))
uncorrelated = st.builds(Population.independent, margins, margins)
correlated = arrays(np.float64, (3, 3), elements=st.floats(0.01, 1)).map(lambda w: Population(w / w.sum()))
populations = uncorrelated | correlated
