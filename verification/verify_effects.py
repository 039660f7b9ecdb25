"""The level of the interaction tests' `p_value` where χ² and F fail, and the coverage of their intervals."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from scipy.special import expit

from tests.engine.interaction.examples import A, B, analyse, binary_table, cohort, examined, kinds, summaries
from twolocus.engine.interaction.result import InteractionTestResult
from twolocus.engine.interaction.stages import ResampleTests
from twolocus.engine.models.population import hardy_weinberg
from twolocus.engine.resampling import generator
from verification.checks import Check, monte_carlo_range

ALPHA = 0.05
REPLICATES = 199

MAIN_EFFECTS = np.array([0, 0.6, 0.7])[A] + np.array([0, 0.1, 0.6])[B]

Draw = Callable[[np.random.Generator], pd.DataFrame]


@dataclass(frozen=True)
class Setting:
    name: str
    draw: Draw
    options: dict[str, str] = field(default_factory=dict)
    in_quick: bool = False


def cell_sizes(random: np.random.Generator, size: int, frequency: float) -> np.ndarray:
    return random.multinomial(size, np.outer(hardy_weinberg(frequency), hardy_weinberg(frequency)).ravel())


def table(size: int, frequency: float, penetrances: np.ndarray) -> Draw:
    def draw(random):
        totals = cell_sizes(random, size, frequency)
        return binary_table(random.binomial(totals, penetrances), totals)

    return draw


def multi_allelic_table(random: np.random.Generator) -> pd.DataFrame:
    a, b = np.repeat(np.arange(6), 3), np.tile(np.arange(3), 6)
    totals = random.multinomial(
        300, np.outer([0.62, 0.2, 0.12, 0.03, 0.02, 0.01], hardy_weinberg(0.4)).ravel()
    )
    affected = random.binomial(totals, expit(-1.2 + 0.2 * a + 0.4 * b))
    return binary_table(affected, totals, kinds(a), b)


def samples_with_covariates(size: int, frequency: float, baseline: float, count: int = 3) -> Draw:
    def draw(random):
        cells = np.repeat(np.arange(9), cell_sizes(random, size, frequency))
        covariates = random.normal(size=(size, count)) + 0.4 * A[cells, None]
        status = random.random(size) < expit(
            baseline + MAIN_EFFECTS[cells] + covariates[:, :3] @ [0.7, 0, -0.3]
        )
        return cohort(A[cells], B[cells], status, covariates)

    return draw


def measurements(
    size: int,
    frequency: float,
    corner_sd: float = 1,
    *,
    skewed: bool = False,
    summarised: bool = False,
    covariate: bool = False,
    corner_shift: float = 0,
) -> Draw:
    """The corner is the double homozygote. Its neighbours' SD is the root of its own."""
    sds = np.where(A + B == 4, corner_sd, np.where(A + B == 3, corner_sd**0.5, 1))

    def draw(random):
        totals = cell_sizes(random, size, frequency)
        cells = np.repeat(np.arange(9), totals)
        errors = random.exponential(size=size) - 1 if skewed else random.normal(size=size)
        values = MAIN_EFFECTS[cells] + corner_shift * (cells == 8) + sds[cells] * errors
        if summarised:
            groups = [values[cells == cell] for cell in np.flatnonzero(totals)]
            means = np.array([group.mean() for group in groups])
            spreads = np.array([group.std(ddof=1) if len(group) > 1 else 0 for group in groups])
            seen = totals > 0
            return summaries(means, spreads, totals[seen], A[seen], B[seen])
        if covariate:
            age = random.normal(size=(size, 1)) + 0.5 * A[cells, None]
            return cohort(A[cells], B[cells], values + age[:, 0], age)
        return cohort(A[cells], B[cells], values)

    return draw


LEVELS = [
    Setting("binary, F2 of 60", table(60, 0.5, expit(MAIN_EFFECTS - 0.8)), in_quick=True),
    Setting("binary, F2 of 150", table(150, 0.5, expit(MAIN_EFFECTS - 0.8))),
    Setting("binary, F2 of 500", table(500, 0.5, expit(MAIN_EFFECTS - 0.8))),
    Setting("binary, 500 at frequency 0.2", table(500, 0.2, expit(MAIN_EFFECTS - 0.8))),
    Setting("binary, 600 with 6% affected", table(600, 0.35, expit(MAIN_EFFECTS - 3.4))),
    Setting("binary, 6 × 3 genotypes in 300", multi_allelic_table),
    Setting("binary, 150 with 3 covariates", samples_with_covariates(150, 0.35, -1.2)),
    Setting("binary, 6,000 at frequency 0.15 with 3 covariates", samples_with_covariates(6000, 0.15, -3.5)),
    Setting(
        "binary, 1,200 with 6% affected and 12 covariates", samples_with_covariates(1200, 0.35, -3.8, 12)
    ),
    Setting(
        "binary, F2 of 100, identity link",
        table(100, 0.5, 0.08 + 0.4 * MAIN_EFFECTS),
        {"link": "identity", "design": "f2"},
    ),
    Setting("normal, 400 at frequency 0.3, equal SDs", measurements(400, 0.3)),
    Setting("normal, 400 at frequency 0.3, corner SD 3", measurements(400, 0.3, 3), in_quick=True),
    Setting("the same as summaries", measurements(400, 0.3, 3, summarised=True)),
    Setting("the same with a covariate", measurements(400, 0.3, 3, covariate=True)),
    Setting("normal, 200 at frequency 0.25, corner SD 3", measurements(200, 0.25, 3)),
    Setting("skewed, 400 at frequency 0.3, equal SDs", measurements(400, 0.3, skewed=True)),
    Setting("skewed, 400 at frequency 0.3, corner SD 3", measurements(400, 0.3, 3, skewed=True)),
    Setting("skewed, 1,000 at frequency 0.3, corner SD 3", measurements(1000, 0.3, 3, skewed=True)),
    Setting("normal, F2 of 60, equal SDs", measurements(60, 0.5)),
    Setting("normal, F2 of 60, corner SD 3", measurements(60, 0.5, 3)),
    Setting("normal, F2 of 280, equal SDs", measurements(280, 0.5)),
    Setting("normal, F2 of 280, corner SD 3", measurements(280, 0.5, 3)),
    Setting("skewed, F2 of 280, corner SD 3", measurements(280, 0.5, 3, skewed=True)),
    Setting("normal, 1,500 at frequency 0.3, corner SD 3", measurements(1500, 0.3, 3)),
    Setting("normal, F2 of 800, corner SD 2", measurements(800, 0.5, 2)),
]

POWERS = [
    Setting("normal, 400 at frequency 0.3, corner up 2 SD", measurements(400, 0.3, corner_shift=2)),
    Setting("normal, F2 of 70, corner up 2.5 SD", measurements(70, 0.5, corner_shift=2.5)),
    Setting("normal, F2 of 200, corner up 1.5 SD", measurements(200, 0.5, corner_shift=1.5)),
]


def analysed(data: pd.DataFrame, **options: object) -> InteractionTestResult:
    return briefly_resampled(examined(data, **options))


def briefly_resampled(stage: ResampleTests | InteractionTestResult) -> InteractionTestResult:
    """The default analysis, but with fewer replicates, and those for the two tests of interaction only."""
    if not isinstance(stage, ResampleTests):
        return stage
    [whole] = [each for each in stage.rounds if not each.of_scale] or [None]
    tested = ("interaction", "additive_by_additive")
    wanted = [each for each in whole.bootstraps if each.hypothesis.name in tested] if whole else []
    if not wanted:
        return stage.result
    fewer = replace(
        whole, bootstraps=wanted, plan=replace(whole.plan, replicates=REPLICATES, block=REPLICATES)
    )
    stage = replace(stage, schedule=fewer.schedule, rounds=[fewer])
    return stage.combine(map(stage.run, stage.schedule))


def rejection_rates(setting: Setting, trials: int) -> np.ndarray:
    """The 4-d.f. and the 1-d.f. test, by `p_value` and by `p_value_asymptotic`."""
    random, rejections = generator(1, setting.name), np.zeros((2, 2))
    for trial in range(trials):
        tests = analysed(setting.draw(random), **setting.options, seed=trial).tests[:2]
        rejections += [
            [p is not None and p <= ALPHA for p in (test.p_value, test.p_value_asymptotic)] for test in tests
        ]
    return rejections / trials


def case_control_coverage(trials: int) -> float:
    """Of the 95% intervals of risk differences in the population, from 1,000 cases and 1,000 controls."""
    frequencies = np.outer(hardy_weinberg(0.4), hardy_weinberg(0.4)).ravel()
    penetrances = 0.1 + 0.1 * MAIN_EFFECTS
    prevalence = frequencies @ penetrances
    truth = [penetrances[0], penetrances[3] - penetrances[0]]
    options = {"parameterization": "genotype", "link": "identity", "design": "case_control", "replicates": 0}
    random, covered = generator(1, "coverage"), 0
    for _ in range(trials):
        cases = random.multinomial(1000, frequencies * penetrances / prevalence)
        controls = random.multinomial(1000, frequencies * (1 - penetrances) / (1 - prevalence))
        effects = analyse(binary_table(cases, cases + controls), **options, prevalence=prevalence).effects
        covered += sum(e.lower <= value <= e.upper for e, value in zip(effects[:2], truth, strict=True))
    return covered / (2 * trials)


def checks(quick: bool) -> Iterator[Check]:
    trials = 500 if quick else 1000
    highest = monte_carlo_range(ALPHA, trials)[1]
    for setting in LEVELS:
        if setting.in_quick or not quick:
            interaction, product = rejection_rates(setting, trials)
            yield Check(f"{setting.name}: interaction", interaction[0], ALPHA / 5, highest)
            yield Check(f"{setting.name}: interaction, asymptotic", interaction[1])
            if setting.draw is not multi_allelic_table:
                yield Check(f"{setting.name}: additive_by_additive", product[0], ALPHA / 5, highest)
    if quick:
        return
    for setting in POWERS:
        interaction, _ = rejection_rates(setting, trials)
        yield Check(f"{setting.name}: power", interaction[0])
        yield Check(f"{setting.name}: power, asymptotic", interaction[1])
    coverage = case_control_coverage(trials)
    yield Check("coverage of risks from a case-control sample", coverage, *monte_carlo_range(0.95, trials))
