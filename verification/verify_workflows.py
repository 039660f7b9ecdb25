"""Pooling, planning from a fit, and batches, on cohorts whose truth is known."""

from contextlib import suppress

import numpy as np
import pandas as pd

import twolocus as tl
from tests.cohorts import LEVEL, STATUS, analysed, cohort
from twolocus.engine.resampling import generator
from verification.checks import Check, monte_carlo_range

ALPHA, WORST = 0.05, 0.065


POOLS = {
    "3 cohorts of 1,000": lambda random, effect: [analysed(cohort(random, 1000, effect)) for _ in range(3)],
    "4 cohorts whose main effects and frequencies differ": lambda random, effect: [
        analysed(
            cohort(random, 1500, effect, main, (frequency, frequency), -main), parameterization="genotype"
        )
        for main, frequency in ((0.0, 0.5), (0.7, 0.3), (-0.3, 0.4), (0.4, 0.7))
    ],
    "10 cohorts of 300, rare alleles": lambda random, effect: [
        analysed(cohort(random, 300, effect, frequencies=(0.15, 0.2))) for _ in range(10)
    ],
    "8 cohorts of 200, quantitative, rare alleles": lambda random, effect: [
        analysed(cohort(random, 200, effect / 2, frequencies=(0.2, 0.25)), LEVEL) for _ in range(8)
    ],
    "3 cohorts of 400, log-normal": lambda random, effect: [
        analysed(
            (frame := cohort(random, 400, effect, frequencies=(0.3, 0.3))).assign(
                level=frame.level + random.lognormal(size=400)
            ),
            LEVEL,
        )
        for _ in range(3)
    ],
}


def pooling(trials):
    for name, fits in POOLS.items():
        random = generator(1, name)
        null, real = (
            [tl.meta_analysis(studies=fits(random, effect)).tests[0] for _ in range(count)]
            for effect, count in ((0, trials), (0.25, trials // 4))
        )
        most = monte_carlo_range(WORST, trials)[1]
        yield Check(f"pooled level, {name}", np.mean([test.p_value <= ALPHA for test in null]), at_most=most)
        yield Check("  by the plain χ²", np.mean([test.p_value_asymptotic <= ALPHA for test in null]))
        yield Check(
            "  called heterogeneous",
            np.mean([test.heterogeneity.p_value <= ALPHA for test in null]),
            at_most=most,
        )
        yield Check("  power", np.mean([test.p_value <= ALPHA for test in real]))
        yield Check("  by the plain χ²", np.mean([test.p_value_asymptotic <= ALPHA for test in real]))


def planning(trials):
    """Only significant findings get a replication. Its true power is that under the model which drew the data."""
    for name, trait, effect, pairs in (
        ("binary, a study of 50% power", STATUS, 0.22, 1),
        ("quantitative, a study of 90% power", LEVEL, 0.17, 1),
        ("binary, the best of a million pairs", STATUS, 0.48, 10**6),
        ("quantitative, a study of 25% power", LEVEL, 0.075, 1),
        ("quantitative, the best of a thousand pairs", LEVEL, 0.19, 1000),
    ):
        random, powers = generator(1, name), {False: [], True: []}
        truth = tl.convert(
            model=analysed(cohort(random, 400_000, effect), trait, design="population"), to="f_infinity"
        ).model
        for _ in range(trials):
            fit = unpicked = analysed(frame := cohort(random, 2000, effect), trait, design="population")
            if pairs > 1:
                fit = analysed(frame, trait, design="population", picked_from={"pair_count": pairs})
            for as_estimated in (False, True) if fit.tests[0].p_value <= ALPHA else ():
                with suppress(tl.InputError):
                    size = tl.power(
                        model={"result": unpicked if as_estimated else fit, "as_estimated": as_estimated},
                        power=0.8,
                    ).sample_size
                    population = {"a": {"frequency": 0.4}, "b": {"frequency": 0.45}}
                    powers[as_estimated].append(
                        tl.power(model=truth, population=population, sample_size=size).power
                    )
        yield Check(
            f"true power of a replication planned for 80%, {name}", np.mean(powers[False]), at_least=0.75
        )
        yield Check("  planned on the plain estimate", np.mean(powers[True]))


def batches(trials):
    for analysis, request in (
        ("interaction_test", {"a": "m0", "b": "m1"}),
        ("genotype_clustering", {"a": "m0", "b": "m1", "stability": False}),
        ("pair_scan", {}),
    ):
        random, errors = generator(1, analysis), []
        for seed in range(trials):
            markers = pd.DataFrame(random.binomial(2, random.uniform(0.15, 0.5, 8), (400, 8))).add_prefix("m")
            traits = pd.DataFrame(
                np.exp(0.6 * (random.normal(size=(400, 30)) + random.normal(size=(400, 1))))
            ).add_prefix("y")
            shared = request | {"trait": {"type": "quantitative"}}
            found = tl.batch(
                markers.join(traits),
                analysis=analysis,
                request=shared,
                traits=list(traits),
                seed=seed,
                cores=1,
            )
            errors.append(min(row.p_value_false_discovery for row in found.items) <= ALPHA)
        yield Check(
            f"any discovery among 30 log-normal traits, {analysis}",
            np.mean(errors),
            at_most=monte_carlo_range(ALPHA, trials)[1],
        )


def checks(quick):
    yield from pooling(40 if quick else 400)
    yield from () if quick else planning(300)
    yield from () if quick else batches(60)
