"""Whether the default test and scan reach true verdicts on ordinary data, and still find what is there."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import expit

import twolocus as tl
from tests import ordinary_data as data
from tests.engine.interaction.examples import A, B, analyse, binary_table, cohort
from twolocus.engine.interaction.request import InteractionTestRequest
from twolocus.engine.resampling import generator
from verification.checks import Check, monte_carlo_range
from verification.verify_effects import briefly_resampled

ALPHA, WORST = 0.05, 0.075
LEAST_POWER = 0.4
"""A guard that never rejects would hold any level."""


@dataclass(frozen=True)
class Kind:
    name: str
    draw: Callable
    effect: float
    """That of the test's power. A scan's is 1.5 times as large."""
    tested: bool = True
    scanned: bool = True
    in_quick: bool = False
    trials: int = 400


KINDS = [
    Kind("60 sibships of 2 to 14", data.sibships, 0.6, in_quick=True),
    Kind("250 sib pairs", partial(data.sibships, families=250, sizes=(2, 2), shared=0.7), 0.6),
    Kind("6 sibships of 80", partial(data.sibships, families=6, sizes=(80, 80)), 0.8),
    Kind("150 sibships, 30% affected", partial(data.sibships, families=150, binary=0.3), 0.8),
    Kind("1 to 6 visits", data.visits, 1.1),
    Kind("visits, SD by genotype", partial(data.visits, spread=1.4), 1.5),
    Kind("visits, 25% affected", partial(data.visits, patients=1000, binary=0.25), 0.7, trials=200),
    Kind("a herd that only markers reveal", data.herd, 0.8),
    Kind("the herd, 40% affected", partial(data.herd, binary=0.4), 1.2, trials=200),
    Kind("inbred lines of five stocks", data.inbred_panel, 1.0),
    Kind("an effect that follows ancestry", data.ancestry, 0.45, in_quick=True),
    Kind("the same, but slight", partial(data.ancestry, modifier=0.1), 0.45),
    Kind("the same, 35% affected", partial(data.ancestry, binary=0.35), 0.65, trials=200),
    Kind("ancestry that only markers reveal", data.hidden_ancestry, 1.0, trials=200),
    Kind("one untyped variant, no map", data.one_variant, 0.7, in_quick=True),
    Kind("the same, 30% affected", partial(data.one_variant, binary=0.3), 1.0),
    Kind("the same, with three alleles", data.star_alleles, 0.8, scanned=False),
    Kind("a dominant locus between two in an F2", data.flanked_locus, 1.8),
    Kind("two loci that change the SD", data.variance_loci, 0.7, tested=False),
    Kind("the same, but slight", partial(data.variance_loci, factors=(1.15, 0.9)), 0.7, tested=False),
    Kind("a third censored", data.censored, 1.0, scanned=False),
    Kind("censored, SD by genotype", partial(data.censored, spread=1.4), 1.5, scanned=False),
    Kind("censored, in 25 sibships", partial(data.censored, families=25), 1.0, scanned=False),
    Kind("survival times", data.survival, 0.35, scanned=False),
    Kind("a treatment within patients", data.crossover, 0.5, scanned=False),
    Kind("a continuous exposure", data.exposed, 0.3, scanned=False),
    Kind("the same, 30% affected", partial(data.exposed, binary=0.3), 0.9, scanned=False, trials=200),
]


def tested(frame, fields, seed):
    """The p-value to report, and the plain one."""
    loci = {"a": {"column": "m0"}} | ({} if "exposure" in fields else {"b": {"column": "m1"}})
    stage = tl.interaction_test.prepare(InteractionTestRequest(**loci, **fields, seed=seed), tl.read(frame))
    test = briefly_resampled(stage.combine(iter(()))).tests[0]
    return (1, 1) if test.p_value is None else (test.p_value, test.p_value_asymptotic)


def scanned(frame, fields, seed):
    """The best pair's adjusted p-value, and Bonferroni's for the best plain one."""
    markers = [f"m{index}" for index in range(16)]
    result = tl.scan_pairs(
        frame, **fields, markers=markers, replicates=39, alpha=0.2, top=20, seed=seed, cores=1
    )
    return result.pairs[0].p_value, min(pair.p_value_asymptotic for pair in result.pairs) * result.pair_count


def rejections(analysis, draw, effect, trials):
    p_values = [analysis(*draw(generator(seed, "ordinary data"), effect), seed) for seed in range(trials)]
    return np.mean(np.array(p_values) <= ALPHA, axis=0)


def removable(random, penetrances, size, slope):
    """The verdict where the loci add up on some scale. A covariate with this slope acts on the log odds."""
    cells = random.choice(9, size, p=np.outer([1, 2, 1], [1, 2, 1]).ravel() / 16)
    age = random.normal(size=(size, 1))
    odds = penetrances[cells] / (1 - penetrances[cells])
    affected = random.random(size) < expit(np.log(odds) + slope * age[:, 0])
    table = binary_table(np.bincount(cells, affected, 9).astype(int), np.bincount(cells, minlength=9))
    result = analyse(
        cohort(A[cells], B[cells], affected, age) if slope else table,
        design="f2",
        replicates=0 if slope else 199,
    )
    return result.scale_check.verdict


SCALES = {
    "risks that multiply": np.array([0.2, 0.7, 0.95])[A] * np.array([0.15, 0.8, 0.9])[B],
    "independent causes": 1 - np.array([0.97, 0.5, 0.3])[A] * np.array([0.95, 0.4, 0.35])[B],
    "risks that add": 0.02 + 0.2 * A + 0.25 * B,
}


def follow_up(random, effect):
    """Of a scan's best pair: whether it is said to interact, and its estimate's error without and with shrinking."""
    markers = data.unlinked(random, 400, 24, (0.5, 0.5))
    liability = effect * (markers[0] - 1) * (markers[1] - 1) + random.normal(size=400)
    frame, fields = data.study(markers, liability, 0)
    best = tl.scan_pairs(frame, **fields, top=1, replicates=99, seed=0, cores=1).pairs[0]
    truth = effect * ((best.a, best.b) == ("m0", "m1"))
    picked, naive = (
        tl.interaction_test(frame, **best.follow_up | changes, seed=0)
        for changes in ({}, {"picked_from": None})
    )
    estimate, unshrunk = picked.effects[5], naive.effects[5]
    interacts = picked.scale_check.verdict != "no_interaction"
    covered = [each.lower <= truth <= each.upper for each in (estimate, unshrunk)]
    return interacts, *covered, estimate.estimate - truth, unshrunk.estimate - truth


def checks_of(kind: Kind, quick: bool) -> Iterator[Check]:
    trials = 40 if quick else kind.trials
    highest = max(monte_carlo_range(ALPHA, trials)[1], WORST)
    for name, analysis, factor in [("test", tested, 1)] * kind.tested + [
        ("scan", scanned, 1.5)
    ] * kind.scanned:
        level, plain = rejections(analysis, kind.draw, 0, trials)
        yield Check(f"{kind.name}: {name}", level, at_most=highest)
        yield Check("    by the plain p-value", plain)
        power = rejections(analysis, kind.draw, factor * kind.effect, trials // 4)[0]
        yield Check("    power", power, at_least=0.2 if quick else LEAST_POWER)


def scale_checks() -> Iterator[Check]:
    for name, penetrances in SCALES.items():
        for size, slope in ((300, 0), (5000, 0), (5000, 0.6)):
            random = generator(1, name)
            verdicts = [removable(random, penetrances, size, slope) for _ in range(400)]
            title = f"{name}, F2 of {size:,}{', a covariate' * bool(slope)}: survives"
            yield Check(title, verdicts.count("survives") / 400, at_most=WORST)


def follow_up_checks() -> Iterator[Check]:
    random = generator(1, "follow-up")
    noise, real = (np.array([follow_up(random, effect) for _ in range(400)]) for effect in (0, 0.42))
    yield Check("follow-up of noise: said to interact", noise[:, 0].mean(), at_most=WORST)
    yield Check("    its interval covers", noise[:, 1].mean(), at_least=0.93)
    yield Check("    without the scan's memory", noise[:, 2].mean())
    found = real[real[:, 0] > 0]
    yield Check("follow-up of an effect of 0.42: said to interact", len(found) / len(real), at_least=0.3)
    yield Check("    the error of its estimate then", found[:, 3].mean(), -0.08, 0.04)
    yield Check("    without the scan's memory", found[:, 4].mean())
    yield Check("    its interval covers", real[:, 1].mean(), at_least=0.93)


def checks(quick: bool) -> Iterator[Check]:
    for kind in KINDS:
        yield from checks_of(kind, quick) if kind.in_quick or not quick else ()
    if not quick:
        yield from scale_checks()
        yield from follow_up_checks()
