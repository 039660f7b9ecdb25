import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import twolocus as tl
from tests.cohorts import analysed, cohort
from twolocus.engine.models.covariance import read_covariance


@pytest.mark.parametrize(("count", "spread"), [(3, 0.0), (8, 0.3)])
def test_fixed_and_random_effects_are_metafor_s(count, spread):
    rng = np.random.default_rng(count)
    frames = [
        cohort(rng, rng.integers(800, 4000), rng.normal(0.2, spread), rng.normal(0.2, spread))
        for _ in range(count)
    ]
    given = [
        {
            "estimates": [each.estimate for each in fit.effects[1:]],
            "covariance": read_covariance(fit.covariance, (), "")[1:, 1:].tolist(),
        }
        for fit in (analysed(frame, parameterization="f2") for frame in frames)
    ]
    script = Path(__file__).with_name("metafor.R")
    theirs = json.loads(
        subprocess.run(
            ["Rscript", script], input=json.dumps(given), stdout=subprocess.PIPE, text=True, check=True
        ).stdout
    )
    ours = tl.meta_analysis(studies=list(map(analysed, frames)), parameterization="f2")
    interaction, _, overall = ours.tests
    assert [each.estimate for each in ours.effects] == pytest.approx(theirs["estimates"])
    assert [each.standard_error for each in ours.effects] == pytest.approx(theirs["errors"])
    assert interaction.statistic == pytest.approx(theirs["statistic"])
    assert [test.heterogeneity.statistic for test in (overall, interaction)] == pytest.approx(
        [theirs["q_overall"], theirs["q_interaction"]]
    )
    for each, expected in zip(ours.effects, theirs["each"], strict=True):
        found = (
            each.random.estimate,
            each.random.lower,
            each.random.upper,
            each.random_p_value,
            each.tau,
            each.heterogeneity.statistic,
        )
        assert found == pytest.approx(expected, abs=1e-4)
    df = 4 * (count - 1)
    ratio = theirs["random_statistic"] / 4 / max(theirs["random_misfit"] / df, 1)
    assert interaction.random_p_value == pytest.approx(stats.f.sf(ratio, 4, df), rel=1e-3)
