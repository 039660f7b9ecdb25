"""The verdict on scale, and the fits that it rests on."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special

from tests.engine.interaction.examples import A, B, analyse, binary_table, codes, cohort, named, summaries
from tests.engine.models.examples import seeds
from twolocus.engine.binomial import BinomialRows
from twolocus.engine.links import LINKS
from twolocus.engine.spans import span

STEPS = np.array([0.2, 0.7, 0.9])


@pytest.mark.parametrize(
    ("risks", "design", "verdict", "words"),
    [
        (0.2 + 0.1 * A, "f2", "no_interaction", "do not show"),
        (special.expit(-3 + A + B), "f2", "scale_dependent", "their odds ratios multiplied"),
        (0.02 + 0.2 * A + 0.2 * B, "f2", "scale_dependent", "their risks added"),
        (STEPS[A] * STEPS[B], "f2", "scale_dependent", "their risks multiplied"),
        (1 - STEPS[A] * STEPS[B], "f2", "scale_dependent", "independent causes"),
        (1 - 1 / (1.05 + 0.5 * A + 0.5 * B), "case_control", "scale_dependent", "on the odds scale"),
        (0.1 + 0.15 * A * B, "case_control", "undetermined", "cannot say"),
        (
            0.1 + 0.15 * A * B,
            "f2",
            "survives",
            "do not add up on the log-odds, liability, risk, log or log-complement scale",
        ),
        (0.3 + 0.2 * ((A + B) % 2), "case_control", "survives", "change order"),
    ],
)
def test_a_binary_interaction_and_its_scale(risks, design, verdict, words):
    result = analyse(binary_table(np.rint(1000 * risks), 1000), design=design)
    assert result.scale_check.verdict == verdict
    assert words in result.summary


@pytest.mark.parametrize("design", ["f2", None])
def test_nine_to_seven_is_not_headlined_as_no_interaction(design):
    totals = 10 * (1 + (A == 1)) * (1 + (B == 1))
    result = analyse(binary_table(totals * (A * B > 0), totals), design=design, replicates=99)
    assert result.scale_check.verdict == "scale_dependent"
    assert result.summary.startswith(
        "Whether locus A and locus B interact depends on the scale. They do on the"
    )


@settings(max_examples=8)
@given(seeds)
def test_the_verdict_is_the_same_whichever_link_is_asked_for(seed):
    random = np.random.default_rng(seed)
    table = binary_table(random.binomial(15, random.uniform(0.2, 0.8, 9)), 15)
    first, *others = (analyse(table, design="f2", link=link, replicates=199).scale_check for link in LINKS)
    assert others == [first, first]


@settings(max_examples=15)
@given(seeds, st.sampled_from(["log", "log_complement"]))
def test_the_log_scales_find_the_constrained_optimum(seed, scale):
    random = np.random.default_rng(seed)
    totals = np.outer(*random.integers(2, 8, (2, 3))).ravel()
    affected = random.binomial(totals, random.beta(0.8, 0.8, 9)).clip(0, totals - (A + B == 0))
    affected[1] = 1
    events = affected if scale == "log" else totals - affected
    design = np.column_stack([np.ones(9), A == 1, A == 2, B == 1, B == 2])

    def deviance(coefficients):
        expected = totals * np.exp(np.minimum(design @ coefficients, -1e-12))
        return (
            2
            * (
                special.rel_entr(events, expected) + special.rel_entr(totals - events, totals - expected)
            ).sum()
        )

    below_one = optimize.LinearConstraint(design, ub=-1e-10)
    outside = optimize.minimize(deviance, [-1, 0, 0, 0, 0], method="SLSQP", constraints=below_one, tol=1e-12)
    found = named(analyse(binary_table(affected, totals), design="f2", replicates=0).scale_check.scales)[
        scale
    ]
    # SLSQP may stall, so it only bounds the deviance, which must be that of a fit within the model.
    assert found.statistic <= outside.fun + 2e-3
    logs = BinomialRows.of_table(1.0 * affected, 1.0 * totals, scale, 1.0).fit(span(design)).parameters
    assert found.statistic == pytest.approx(deviance(np.linalg.lstsq(design, logs)[0]), abs=2e-3)


def test_a_verdict_of_no_interaction_says_what_it_leaves_out():
    assert "additive_by_additive_only" in codes(analyse(summaries(0.14 * (A - 1) * (B - 1), 1, 100)))


def test_with_covariates_the_other_scales_are_judged_at_their_average():
    random = np.random.default_rng(1)
    a, b = random.integers(3, size=(2, 20_000))
    age = random.normal(size=(20_000, 1))
    status = random.random(20_000) < special.expit(special.logit(0.03 + 0.2 * a + 0.2 * b) + age[:, 0])
    scales = named(analyse(cohort(a, b, status, age), design="f2").scale_check.scales)
    assert scales["logit"].p_value < 1e-20
    assert scales["identity"].p_value > 0.01


def test_a_multiplicative_trait_adds_up_on_the_log_scale_however_it_is_sent():
    random = np.random.default_rng(1)
    a, b = random.integers(3, size=(2, 2000))
    raw = cohort(a, b, np.exp(0.6 * a + 0.5 * b + random.normal(0, 0.3, 2000)))
    measured, logged = analyse(raw), analyse(raw, trait={"column": "y", "transform": "log"})
    assert measured.scale_check.verdict == logged.scale_check.verdict == "scale_dependent"
    assert "adding up on the log" in measured.summary
    assert named(measured.scale_check.scales)["log"].p_value == pytest.approx(logged.tests[0].p_value)
