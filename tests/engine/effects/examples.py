"""Strategies and small builders that the tests of this subject share."""

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from twolocus.engine.interaction.inputs import Locus, Observations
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


def binary_table(affected, totals):
    return Observations(
        Locus(A), Locus(B), np.ravel(affected) * 1.0, True, np.broadcast_to(np.ravel(totals), 9) * 1.0
    )


def samples(seed, size=400, *, binary, covariates=2, genotypes=(3, 3)):
    random = np.random.default_rng(seed)
    a, b = (random.integers(count, size=size) for count in genotypes)
    columns = random.normal(size=(size, covariates)) + 0.3 * a[:, None]
    signal = random.normal(0, 0.3, genotypes)[a, b] + columns @ random.normal(0, 0.2, covariates)
    values = signal + random.logistic(size=size)
    loci = (
        Locus(codes, tuple(map(str, range(count))), count == 3)
        for codes, count in zip((a, b), genotypes, strict=True)
    )
    return Observations(*loci, (values > 0.3) * 1.0 if binary else values + 20, binary, covariates=columns)


def named(items):
    return {item.name: item for item in items}


def codes(result):
    return {note.code for note in result.notes}
