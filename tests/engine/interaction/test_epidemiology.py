"""Odds ratios, codings, exposures, censored values, variance, and the words of a report."""

import html
import re

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import optimize, stats

import twolocus as tl
from tests import ordinary_data
from tests.engine.interaction.examples import (
    A,
    B,
    analyse,
    binary_table,
    codes,
    cohort,
    even_errors,
    named,
    samples,
    summaries,
)


def test_odds_ratios_of_cells_and_carriers_are_those_of_logistic_regression():
    data = samples(1, 2000, binary=True, confounded=False)
    result, frame = analyse(data), data.assign(y=1.0 * data.y, group=(data.a > 0) + 2 * (data.b > 0))
    outside = smf.glm("y ~ C(group) + x0 + x1", frame, family=sm.families.Binomial()).fit()
    ratios = np.exp(np.column_stack([outside.params, outside.conf_int()]))[1:4]
    assert np.array(
        [list(dict(group.odds_ratio).values()) for group in result.carriers[1:]]
    ) == pytest.approx(ratios)
    assert [(group.a, group.b) for group in result.carriers[::3]] == [("0", "0"), ("1 or 2", "1 or 2")]
    (only_a, only_b, both), scale = ratios[:, 0], result.additive_scale
    reri = both - only_a - only_b + 1
    assert [
        each.estimate for each in (scale.reri, scale.attributable_proportion, scale.synergy_index)
    ] == pytest.approx([reri, reri / both, (both - 1) / (only_a + only_b - 2)])
    for cell in result.cells:
        assert cell.odds_ratio.estimate == pytest.approx(np.exp(cell.contrast.estimate))
    other_link = analyse(data, design="population", link="probit")
    assert other_link.carriers == result.carriers


def test_the_additive_scale_of_a_published_example():
    """Smoking and alcohol in oral cancer, with the limits of Zou (2008), American Journal of Epidemiology 168:212."""
    scale = analyse(
        binary_table([3, 6, 8, 225], [23, 18, 26, 391], [0, 1, 0, 1], [0, 0, 1, 1]), design="case_control"
    ).additive_scale
    assert list(dict(scale.reri).values()) == pytest.approx([3.74, -11.41, 21.84], rel=0.003)
    assert list(dict(scale.attributable_proportion).values()) == pytest.approx([0.41, -0.38, 0.81], abs=0.01)
    assert list(dict(scale.synergy_index).values()) == pytest.approx([1.87, 0.65, 5.42], abs=0.01)


def test_in_an_unselected_sample_risks_that_add_have_no_excess():
    table = binary_table(np.rint(4000 * (0.05 + 0.15 * (A > 0) + 0.15 * (B > 0))), 4000)
    of_risks, of_odds = (analyse(table, design=design).additive_scale for design in ("population", None))
    assert (of_risks.ratios, of_odds.ratios) == ("risk", "odds")
    assert of_risks.reri.lower < of_risks.reri.estimate == pytest.approx(0, abs=1e-6)
    assert of_odds.reri.lower > 1


def test_survival_times_get_their_own_shape_of_errors():
    cells = np.repeat(np.arange(9), 5000)
    times = even_errors(len(cells), stats.expon) * np.exp(0.8 * A + 0.8 * B)[cells]
    result = analyse(
        cohort(A[cells], B[cells], times), trait={"column": "y", "ceiling": 2, "transform": "log"}
    )
    assert result.tests[0].p_value_asymptotic < 0.01 < 0.5 < result.tests[0].p_value
    assert result.cells[3].fitted.estimate - result.cells[0].fitted.estimate == pytest.approx(0.8, abs=0.02)


def test_a_coding_makes_two_classes():
    data = samples(2, binary=False, covariates=0)
    result = analyse(data, a={"column": "a", "coding": "dominant"}, b={"column": "b", "coding": "recessive"})
    outside = smf.ols("y ~ I(a > 0) * I(b == 2)", data).fit()
    assert (result.a.genotypes, result.b.genotypes) == (["0", "1 or 2"], ["0 or 1", "2"])
    assert result.tests[0].p_value_asymptotic == pytest.approx(outside.pvalues.iloc[3])
    assert [effect.estimate for effect in result.effects] == pytest.approx(outside.params.tolist())
    with pytest.raises(tl.InputError, match="all three genotypes"):
        tl.fit_penetrance(
            data, a={"column": "a", "coding": "dominant"}, trait={"column": "y", "affected_above": 20}
        )


def test_a_categorical_exposure_is_compared_with_the_unexposed():
    data = samples(3, binary=True, covariates=0)
    data["smoking"] = np.array(["current", "former", "Never"])[data.b]
    fields = {"a": "a", "trait": {"column": "y", "affected": "true"}, "replicates": 0}
    result = tl.interaction_test(data, **fields, exposure="smoking")
    assert result.b.genotypes == ["Never", "current", "former"]
    assert result.tests[0].statistic == pytest.approx(analyse(data, replicates=0).tests[0].statistic)
    assert result.carriers[2].b == "current or former"
    chosen = tl.interaction_test(data, **fields, exposure={"column": "smoking", "reference": "FORMER"})
    assert chosen.b.genotypes[0] == "former"
    with pytest.raises(tl.InputError, match="only one"):
        tl.interaction_test(data, **fields, exposure="smoking", b="b")


@pytest.mark.parametrize("binary", [False, True])
def test_a_continuous_exposure_has_a_slope_in_each_genotype(binary):
    data = samples(4, 900, binary=binary, confounded=False)
    trait = {"column": "y"} | ({"affected": "true"} if binary else {"type": "quantitative"})
    result = tl.interaction_test(data, a="a", exposure="x0", covariates=["x1"], trait=trait, replicates=99)
    family = sm.families.Binomial() if binary else sm.families.Gaussian()
    reduced, trend, full = (
        smf.glm(f"y ~ C(a) + x1 + {terms}", data.assign(y=1.0 * data.y), family=family).fit()
        for terms in ("x0", "x0 + a:x0", "C(a):x0")
    )
    assert result.tests[0].statistic == pytest.approx(
        (reduced.deviance - full.deviance) / (1 if binary else 2 * full.scale)
    )
    assert result.tests[0].p_value == pytest.approx(result.tests[0].p_value_asymptotic, abs=0.15)
    assert result.tests[1].coefficient.estimate == pytest.approx(trend.params["a:x0"])
    slopes = result.exposure_gradient.slopes
    assert [slope.estimate for slope in slopes] == pytest.approx(full.params.iloc[-3:].tolist())
    assert [s.standard_error for s in slopes] == pytest.approx(
        full.bse.iloc[-3:].tolist(), rel=1e-5 if binary else 0.2
    )


def tobit(design, values, sides):
    def loss(point):
        z = (values - design @ point[:-1]) / np.exp(point[-1])
        return -np.where(sides == 0, stats.norm.logpdf(z) - point[-1], stats.norm.logcdf(-sides * z)).sum()

    return optimize.minimize(loss, np.append(np.linalg.lstsq(design, values)[0], 0), jac="3-point")


def test_censored_values_enter_the_likelihood_as_such():
    cells = np.repeat(np.arange(9), 50)
    latent = 2 + 0.6 * A[cells] + 0.5 * B[cells] + even_errors(450)
    sides, values = (latent >= 4.5) * 1 - (latent < 2), latent.clip(2, 4.5)
    written = np.where(sides < 0, np.where(cells % 2, "< 2", "BLQ"), latent.astype(str))
    result = analyse(cohort(A[cells], B[cells], written), trait={"column": "y", "floor": 2, "ceiling": 4.5})
    main = np.column_stack([np.ones(9), A == 1, A == 2, B == 1, B == 2])
    reduced, full = (tobit(design[cells], values, sides) for design in (main, np.eye(9)))
    assert result.censored_count == np.count_nonzero(sides)
    assert result.tests[0].statistic == pytest.approx(2 * (reduced.fun - full.fun), abs=1e-5)
    assert [cell.fitted.estimate for cell in result.cells] == pytest.approx(full.x[:9], abs=1e-4)
    assert result.scale_check.verdict != "survives"
    assert result.tests[0].p_value > 0.5


def test_a_wholly_censored_cell_does_not_empty_the_estimates():
    data = samples(5, binary=False, covariates=0)
    data.y += 30 * (data.a + data.b == 4)
    result = analyse(data, trait={"column": "y", "ceiling": 25})
    assert all(effect.standard_error for effect in result.effects)
    assert "separation" in codes(result)
    assert result.tests[0].p_value < 1e-6


def test_variance_components_lose_their_noise_and_have_the_interval_of_noncentral_f():
    totals = 20 * (1 + (A == 1)) * (1 + (B == 1))
    result = analyse(summaries(0.5 * A, 1, totals))
    assert result.variance_components.add_a == pytest.approx(0.125 - 1 / 320)
    assert result.variance.genetic == pytest.approx(0.125 - 8 / 320)
    interval = named(result.variance_intervals)["genetic"]
    tails = stats.ncf.cdf(0.125 * 320 / 8, 8, 311, 320 * np.array([interval.lower, interval.upper]))
    assert tails == pytest.approx([0.975, 0.025], abs=1e-3)
    assert interval.share_lower < result.heritability < interval.share_upper


@pytest.mark.parametrize("kind", ["ancestry", "one_variant", "sibships", "exposed"])
@pytest.mark.parametrize("binary", [0, 0.4])
def test_a_report_speaks_in_the_caller_s_names_and_no_field_s(kind, binary):
    frame, fields = getattr(ordinary_data, kind)(np.random.default_rng(1), 0.5, binary=binary)
    loci = {"a": {"column": "m0", "name": "APOE"}} | ({} if kind == "exposed" else {"b": "m1"})
    result = tl.interaction_test(frame, **fields, **loci, design="population", replicates=0)
    report = result.artifact("report.html").decode()
    prose = html.unescape(
        re.sub(r"<[^>]*>", " ", report[report.index("<h1>") : report.index("<h2>To reproduce")])
    )
    assert not re.findall(r"\w*[_`]\w*|[Ll]ocus [AB]\b", prose)
    assert ("Odds ratios for carriers" in prose) == bool(binary)


def test_the_figure_has_adjusted_means_and_no_line_across_an_empty_cell():
    data = samples(6, binary=False)
    result = analyse(data[(data.a != 1) | (data.b != 2)])
    lines = [
        bars.lines[0].get_ydata().astype(float) for bars in result.figures["interaction"].axes[0].containers
    ]
    assert lines[0] == pytest.approx([cell.adjusted_mean for cell in result.cells if cell.b == "0"])
    assert np.isnan(lines[2]).tolist() == [False, True, False]
