"""Whether a true effect is reported at its real strength: far tails, planned power, and intervals."""

from collections.abc import Iterator

import numpy as np
from scipy.special import chdtri, expit

import twolocus as tl
from tests.engine.interaction.examples import A, B, analyse, binary_table, cohort, named
from twolocus.engine import spans
from twolocus.engine.binomial import BinomialRows
from twolocus.engine.models.own_variances import default_p_values
from twolocus.engine.resampling import generator
from verification.checks import Check
from verification.verify_effects import MAIN_EFFECTS, analysed, cell_sizes

FAR = 1e-5
BATCH, BATCHES = 20_000, 150
SCREEN = 6 * FAR
"""Only data sets with a quick p-value below this are analysed in full."""

ADDITIVE = spans.span(np.column_stack([np.ones(9), A == 1, A == 2, B == 1, B == 2]))
CORNER = np.where(A + B == 4, 3, np.where(A + B == 3, 3**0.5, 1))
CARRIERS = 1.0 * (A > 0) * (B > 0)


def expected_sizes(size, frequency):
    genotypes = np.array([(1 - frequency) ** 2, 2 * frequency * (1 - frequency), frequency**2])
    return np.rint(size * np.outer(genotypes, genotypes).ravel()).astype(int)


def binary_tail(random, size, frequency, baseline):
    totals, chances = expected_sizes(size, frequency), expit(baseline + MAIN_EFFECTS)
    rows, found = BinomialRows.of_table(totals * chances, 1.0 * totals, "logit", 1.0), 0
    for _ in range(BATCHES):
        tables = random.binomial(totals, chances, (BATCH, 9))
        ratios = rows.likelihood_ratios(1.0 * tables, ADDITIVE, np.eye(9), baseline + MAIN_EFFECTS)
        for affected in tables[ratios > chdtri(4, SCREEN)]:
            found += analyse(binary_table(affected, totals), design="f2").tests[0].p_value <= FAR
    return found / (BATCH * BATCHES * FAR)


def quantitative_tail(random, size, frequency, sds=1.0, skewed=False):
    totals = expected_sizes(size, frequency)
    cells, starts, found = np.repeat(np.arange(9), totals), np.cumsum(totals) - totals, 0
    for _ in range(BATCHES):
        shape = BATCH, len(cells)
        errors = random.standard_exponential(shape) - 1 if skewed else random.standard_normal(shape)
        errors *= np.broadcast_to(sds, 9)[cells]
        means = np.add.reduceat(errors, starts, axis=1) / totals
        squares = np.add.reduceat(errors**2, starts, axis=1) - totals * means**2
        sizes = np.broadcast_to(1.0 * totals, means.shape)
        quick = default_p_values(sizes, means, squares, ADDITIVE, np.eye(9))
        if skewed:
            # Allowing for skew moves a p-value towards F's, so the screen takes that too, and is wider.
            pooled = squares.sum(axis=1, keepdims=True) / (totals - 1).sum() * (totals - 1)
            quick = np.minimum(quick, default_p_values(sizes, means, pooled, ADDITIVE, np.eye(9))) / 5
        for values in errors[quick < SCREEN]:
            found += (
                analyse(cohort(A[cells], B[cells], MAIN_EFFECTS[cells] + values), design="f2")
                .tests[0]
                .p_value
                <= FAR
            )
    return found / (BATCH * BATCHES * FAR)


TAILS = {
    "binary, F2 of 100": (binary_tail, 100, 0.5, -0.8),
    "binary, 800 at frequency 0.25": (binary_tail, 800, 0.25, -1.5),
    "binary, F2 of 1,500": (binary_tail, 1500, 0.5, -0.8),
    "normal, 300 at frequency 0.35": (quantitative_tail, 300, 0.35),
    "normal, F2 of 160, corner SD 3": (quantitative_tail, 160, 0.5, CORNER),
    "normal, 400 at frequency 0.35, SD 1.5 times an allele": (quantitative_tail, 400, 0.35, 1.5**B),
    "exponential, F2 of 240": (quantitative_tail, 240, 0.5, 1.0, True),
}


def drawn(random, size, frequency, means, sds=1.0):
    cells = np.repeat(np.arange(9), cell_sizes(random, size, frequency))
    errors = np.broadcast_to(sds, 9)[cells] * random.normal(size=size)
    return cohort(A[cells], B[cells], means[cells] + errors)


def planned_power(random, frequency, values, binary, trials):
    """That of the default test and of the plain one, at the size that is planned for 80%."""
    cells = [{"a": a, "b": b, "value": value} for a, b, value in zip(A, B, values, strict=True)]
    model = {"form": "penetrance"} if binary else {"form": "genotype_means", "residual_sd": 1}
    population = {locus: {"frequency": frequency} for locus in "ab"}
    size, found = tl.power(model=model | {"cells": cells}, population=population, power=0.8).sample_size, []
    for trial in range(trials):
        totals = cell_sizes(random, size, frequency)
        data = (
            binary_table(random.binomial(totals, values), totals)
            if binary
            else drawn(random, size, frequency, values)
        )
        test = analysed(data, seed=trial).tests[0]
        found.append([(p_value or 1) <= 0.05 for p_value in (test.p_value, test.p_value_asymptotic)])
    return size, *np.mean(found, axis=0)


PLANS = {
    "carriers up 0.9 SD, frequency 0.15": (0.15, 0.9 * CARRIERS, False),
    "carriers up 1.8 SD, F2": (0.5, 1.8 * CARRIERS, False),
    "the corner up 1.5 SD, frequency 0.3": (0.3, 1.5 * (A + B == 4), False),
    "carriers' odds ratio 4, frequency 0.2": (0.2, expit(np.log(4) * CARRIERS - 1), True),
    "the corner's odds ratio 12, F2": (0.5, expit(np.log(12) * (A + B == 4) - 1.5), True),
}


def effects_covered(random, size, frequency, sds, trials):
    """The worst coverage among the effects against the commonest genotypes."""
    covered = []
    for _ in range(trials):
        effects = analyse(
            drawn(random, size, frequency, 0 * MAIN_EFFECTS, sds), parameterization="genotype"
        ).effects
        covered.append([np.nan if each.lower is None else each.lower <= 0 <= each.upper for each in effects])
    return np.nanmean(covered, axis=0).min()


def heritability(random, size, scale, trials, binary=False):
    """Its mean error in an F2, and how often its interval covers it."""
    values = scale * (MAIN_EFFECTS + CARRIERS)
    genetic = np.cov(values, aweights=expected_sizes(16, 0.5), ddof=0)
    truth, found = genetic / (genetic + (np.pi**2 / 3 if binary else 1)), []
    for _ in range(trials):
        totals = cell_sizes(random, size, 0.5)
        data = (
            binary_table(random.binomial(totals, expit(values - 0.8)), totals)
            if binary
            else drawn(random, size, 0.5, values)
        )
        result = analyse(data, design="f2", replicates=0)
        interval = named(result.variance_intervals)["genetic"]
        found.append((result.heritability - truth, interval.share_lower <= truth <= interval.share_upper))
    return np.mean(found, axis=0)


def reri_covered(random, trials):
    shares, ratios = expected_sizes(10**6, 0.25) / 10**6, 1.6 ** (A > 0) * 1.4 ** (B > 0) * 1.5**CARRIERS
    truth, covered = 1.6 * 1.4 * 1.5 - 1.6 - 1.4 + 1, 0
    for _ in range(trials):
        cases, controls = (random.multinomial(300, each / each.sum()) for each in (shares * ratios, shares))
        reri = analyse(
            binary_table(cases, cases + controls), design="case_control", replicates=0
        ).additive_scale.reri
        covered += reri.lower <= truth <= reri.upper
    return covered / trials


def checks(quick: bool) -> Iterator[Check]:
    random, trials = generator(1, "strength"), 100 if quick else 1000
    least = 0.88 if quick else 0.93
    for name, (frequency, values, binary) in list(PLANS.items())[: 1 if quick else None]:
        size, power, plain = planned_power(random, frequency, values, binary, trials)
        yield Check(
            f"{name}: power at the planned {size:,}", power, *((0.68, 0.92) if quick else (0.75, 0.86))
        )
        yield Check("    of the plain test", plain)
    settings = [
        ("F2 of 200, SD 2 times an allele", 200, 0.5, 2.0**B),
        ("400 at frequency 0.3, corner SD 3", 400, 0.3, CORNER),
    ]
    for name, *setting in settings[: 1 if quick else None]:
        yield Check(f"{name}: worst coverage of an effect", effects_covered(random, *setting, trials), least)
    if quick:
        return
    for size, scale, binary in (
        (80, 0, False),
        (200, 0.4, False),
        (200, 1.2, False),
        (200, 0, True),
        (400, 1.2, True),
    ):
        bias, covered = heritability(random, size, scale, trials, binary)
        name = f"{'binary' if binary else 'normal'}, F2 of {size}, effects times {scale}"
        yield Check(f"{name}: error of the heritability", bias, -0.01, 0.025 if binary else 0.01)
        yield Check("    its interval covers", covered, least)
    yield Check("coverage of RERI in 300 cases and 300 controls", reri_covered(random, trials), least)
    for name, (rate, *setting) in TAILS.items():
        yield Check(
            f"{name}: rejections at 1e-5, over the nominal", rate(generator(1, name), *setting), 1 / 3, 3
        )
