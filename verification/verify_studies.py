"""Analytic against simulated power, and a pooled null against resampling each data set."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from twolocus.engine.clustering.request import GenotypeClusteringRequest
from twolocus.engine.models.model import Model
from twolocus.engine.models.parameterizations import GENETIC_EFFECTS, INTERACTION_EFFECTS
from twolocus.engine.models.patterns import with_levels
from twolocus.engine.models.planned_test import PlannedTest
from twolocus.engine.models.population import Population, hardy_weinberg
from twolocus.engine.studies.power.stages import simulated_p_values
from twolocus.engine.studies.recovery.measures import measure_recovery, pooled_null
from twolocus.engine.studies.sampling import Sampling, Scatter
from verification.checks import Check

EFFECTS = {"add_a": 0.2, "add_b": 0.1, "add_add": 0.2, "dom_dom": 0.1}
DESIGNS = {
    "cohort, logit": ("logit", -0.8, None),
    "cohort, probit": ("probit", -0.5, None),
    "case-control": ("logit", -4.0, 0.4),
}
TESTS = {"1 d.f.": ("add_add",), "4 d.f.": INTERACTION_EFFECTS, "8 d.f.": GENETIC_EFFECTS}


def checks(quick: bool) -> Iterator[Check]:
    yield from _analytic_power(quick)
    yield from _pooling(quick)


def _analytic_power(quick: bool) -> Iterator[Check]:
    """The sample is the smallest in which every cell expects 10 of each outcome, where theory is at its worst."""
    datasets = range(10_000 if quick else 20_000)
    for design, (link, mean, case_fraction) in DESIGNS.items():
        gaps = []
        for frequency, tested in [(0.5, TESTS["4 d.f."])] if quick else product((0.5, 0.3), TESTS.values()):
            population = Population.independent(hardy_weinberg(frequency), hardy_weinberg(frequency))
            model = Model.from_effects(EFFECTS | {"mean": mean}, "noia_statistical", population, link)
            for factor in (1,) if quick else (0.5, 1, 2):
                study = PlannedTest(model, population, tested, link=link, case_fraction=case_fraction).scaled(
                    factor
                )
                size = int(np.ceil(10 / study.fewest_expected(1)))
                p_values = simulated_p_values(study, size, datasets, seed=1)
                gaps += [
                    abs(np.mean(p_values <= alpha) - study.power(size, alpha)) for alpha in (0.05, 1e-3, 1e-6)
                ]
        yield Check(
            f"{design}: largest gap of analytic and simulated power at {len(gaps)} points",
            max(gaps),
            at_most=0.02,
        )


def _pooling(quick: bool) -> Iterator[Check]:
    """The same data sets both ways, so the two differ only where a test is borderline."""
    count, alpha, replicates = (200, 0.01, 499) if quick else (400, 0.001, 4999)
    settings = {
        "checkerboard 0.5": ("checkerboard", 1.5, Scatter()),
        "diagonal 0.25, gamma": ("diagonal", 1.5, Scatter("gamma")),
    }
    for (name, (pattern, high, errors)), method in product(settings.items(), ("mixture", "rpm")):
        sampling = Sampling(
            with_levels(pattern, 1, high, None, 1.0), Population.of_cross("f2"), 500, errors=errors
        )
        calibration = "parametric" if method == "mixture" else "permutation"
        request = GenotypeClusteringRequest(
            method=method, calibration=calibration, replicates=replicates, seed=1
        )
        pool = pooled_null(sampling, request, range(round(1 / alpha)))
        each, pooled = (
            measure_recovery(sampling, request, range(count), alpha, null) / count for null in (None, pool)
        )
        yield Check(f"{name}, {method}: power resampling each data set", each[0])
        yield Check(
            "  largest change from pooling, in power, recovery or Rand index",
            abs(each - pooled)[:4].max(),
            at_most=0.03,
        )
        if quick:
            return
