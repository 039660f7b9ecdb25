import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize, stats

import twolocus as tl
from tests.engine.penetrance import definitions as slow
from tests.engine.penetrance.definitions import LISTERIA, NF1, cells_of, counts_of
from twolocus.engine import stages
from twolocus.engine.models.mechanisms import CLASSICAL_NAMES, LocusNames, meaning, model_named

CRITICAL = stats.chi2.ppf(0.95, 1)


def compared(data, *models, **fields):
    cells = data if isinstance(data, list) else cells_of(data)
    return tl.fit_penetrance(
        cells=cells, models=models or None, **{"design": "population", "replicates": 0, "seed": 0} | fields
    )


def ranked(data, *models, **fields):
    return {model.name: model for model in compared(data, *models, **fields).models}


def one_locus(affected, total):
    return [{"a": copies, "affected": affected[copies], "total": total[copies]} for copies in range(3)]


def values(model):
    """A parameter that the data do not determine is left out."""
    return model.parameters.to_dict()


def test_the_logistic_fit_is_that_of_statsmodels():
    outcomes = np.column_stack([LISTERIA.affected, LISTERIA.total - LISTERIA.affected])
    theirs = sm.GLM(outcomes, slow.DESIGN, sm.families.Binomial()).fit()
    ours = ranked(LISTERIA, "logistic")["logistic"]
    assert list(values(ours).values()) == pytest.approx(theirs.params, abs=1e-5)
    assert (ours.aic, ours.df) == pytest.approx((theirs.aic, theirs.df_resid))


@pytest.mark.parametrize("name", CLASSICAL_NAMES)
def test_classical_limits_lie_where_the_slow_profile_crosses(name):
    fit = ranked(LISTERIA, name)[name]
    assert len(fit.intervals) == 5
    for slot, estimate in enumerate(fit.intervals):
        for limit in (estimate.lower, estimate.upper):
            excess = slow.classical_search(name, LISTERIA, (slot, limit)) - fit.deviance
            assert excess == pytest.approx(CRITICAL, abs=1e-3)


@pytest.mark.parametrize("name", ["IAM(a2/b1)", "IM(a2c/B2i)", "CAM2(a2/b1)"])
def test_allelic_limits_lie_on_a_wall_or_where_the_slow_profile_crosses(name):
    fit, shows = ranked(LISTERIA, name)[name], slow.shows_phenotype(name)

    def deviance(theta):
        return slow.deviance(
            slow.penetrances(shows, theta).clip(1e-12, 1 - 1e-12), LISTERIA.affected, LISTERIA.total
        )

    assert {each.name for each in fit.intervals} == values(fit).keys()
    assert len(fit.intervals) == fit.parameter_count
    for estimate in fit.intervals:
        for limit in (estimate.lower, estimate.upper):
            bounds = [(limit, limit) if p == estimate.name else (0, 1) for p in slow.PARAMETERS]
            searches = [
                optimize.minimize(deviance, np.full(5, x), bounds=bounds, method="SLSQP") for x in (0.2, 0.8)
            ]
            excess = min(search.fun for search in searches) - fit.deviance
            assert excess < CRITICAL if limit in (0, 1) else excess == pytest.approx(CRITICAL, abs=1e-3)


def test_rough_tables_give_finite_ordered_answers():
    names = (*CLASSICAL_NAMES, "IAM(a2/b1)", "IM(a1i/b2c)", "CAM3(a1/b2)", "CAM4(a2/b2)")
    for counts in slow.rough_tables(30, seed=5):
        models = ranked(counts, *names).values()
        assert sum(model.aic_weight for model in models) == pytest.approx(1)
        for model in models:
            fitted = {3 * int(cell.a) + int(cell.b): cell.penetrance for cell in model.cells}
            assert all(0 <= fitted[cell] <= 1 for cell in np.flatnonzero(counts.occupied))
            for each in model.intervals:
                known = [x for x in (each.lower, values(model).get(each.name), each.upper) if x is not None]
                assert np.all(np.diff(known) >= -1e-6), (model.name, counts, each)


def test_cam4_identifies_only_a_product():
    model = ranked(LISTERIA, "CAM4(a2/b1)")["CAM4(a2/b1)"]
    assert model.df == 7
    assert values(model) == {"p_ext": pytest.approx(68 / 103)}
    assert "do not determine p_a2, p_b1:" in model.notes[0].message


def test_an_inhibitor_of_nothing_has_no_estimate():
    model = ranked(LISTERIA, "IM(a1c/b1i)")["IM(a1c/b1i)"]
    assert values(model) == {"p_a1": 0, "p_ext": pytest.approx(81 / 116)}
    assert "do not determine p_a2, p_b1, p_b2:" in model.notes[0].message


def test_separation_leaves_a_one_sided_interval_and_no_estimate():
    counts = counts_of([[2, 3, 4], [5, 5, 6], [10, 10, 10]], np.full((3, 3), 10))
    model = ranked(counts, "logistic")["logistic"]
    estimate = model.intervals[2]
    assert (estimate.name, model.parameters.a_hom2, estimate.upper) == ("a_hom2", None, None)
    least = slow.classical_search("logistic", counts)
    assert slow.classical_search("logistic", counts, (2, estimate.lower)) - least == pytest.approx(
        CRITICAL, abs=1e-3
    )


def test_identical_models_share_one_weight_and_a_chance_tie_does_not():
    alone = ranked(LISTERIA, "IAM(A2/B1)", "IAM(a2/b1)", "heterogeneity")
    twice = ranked(LISTERIA, "IAM(A2/B1)", "CAM1(a2/b1)", "IAM(a2/b1)", "heterogeneity")
    assert twice["IAM(A2/B1)"].identical_to == ["CAM1(a2/b1)"]
    assert twice["heterogeneity"].aic_weight == pytest.approx(alone["heterogeneity"].aic_weight)
    assert twice["heterogeneity"].same_fit_as == ["IAM(a2/b1)"]
    assert twice["heterogeneity"].identical_to == []


def test_a_backcross_fixes_masking_and_nests_nothing_in_either_direction():
    mirrored = counts_of(NF1.affected[::-1], NF1.total[::-1])
    for counts, name, masking in ((NF1, "IAM(a1/b1)", "p_a2"), (mirrored, "IAM(a2/b2)", "p_a1")):
        comparison = compared(counts, design="backcross")
        model = next(model for model in comparison.models if model.name == name)
        assert (model.deviance, model.df) == pytest.approx((0.046391, 1), abs=1e-6)
        assert values(model)[masking] == 1
        assert comparison.nested_tests == []
    with pytest.raises(tl.InputError, match="both homozygotes") as refusal:
        compared(LISTERIA, design="backcross")
    assert refusal.value.faults[0].pointer == "/design"


def test_full_masking_in_an_f2_leaves_three_parameters():
    assert ranked(LISTERIA, "IAM(a2/b1)", full_masking=True)["IAM(a2/b1)"].df == 6


def test_a_saturated_one_locus_model_has_no_p_value():
    models = ranked(one_locus([2, 9, 18], [20, 40, 20]), replicates=99)
    assert (models["recessive(a2)"].df, models["recessive(a2)"].p_value) == (0, None)
    assert values(models["recessive(a2)"])["p_ext"] == pytest.approx(0.1)
    assert models["dominant(A1)"].p_value == 0.01


def test_the_internal_share_weighs_cells_by_the_design():
    for design, weights in (("f2", np.outer([1, 2, 1], [1, 2, 1]).ravel()), ("population", LISTERIA.total)):
        fit = ranked(LISTERIA, "CAM2(a2/b1)", design=design)["CAM2(a2/b1)"]
        internal, overall = weights @ [(cell.internal_penetrance, cell.penetrance) for cell in fit.cells]
        assert fit.internal_share == pytest.approx(internal / overall)


def test_the_other_outcome_is_the_same_as_swapped_counts():
    swapped = counts_of(LISTERIA.total - LISTERIA.affected, LISTERIA.total)
    ours = ranked(LISTERIA, "IM(a1c/b1i)", phenotype="unaffected")["IM(a1c/b1i)"]
    assert values(ours) == values(ranked(swapped, "IM(a1c/b1i)")["IM(a1c/b1i)"])


def test_the_nested_test_halves_its_p_value_or_gives_one():
    names = ("IAM(a2/b1)", "IAM(A2/b1)", "IAM(a1/B1)", "IAM(A1/B1)")
    tests = compared(LISTERIA, *names, replicates=200).nested_tests
    found = {test.reduced: test for test in tests}
    assert found.keys() == {"IAM(A2/b1)", "IAM(A1/B1)"}
    assert found["IAM(A2/b1)"].p_value_asymptotic == pytest.approx(stats.chi2.sf(3.210606, 1) / 2, rel=1e-5)
    assert found["IAM(A2/b1)"].p_value < 0.15
    assert (found["IAM(A1/B1)"].p_value_asymptotic, found["IAM(A1/B1)"].p_value) == (1, 1)


def test_the_bootstrap_agrees_with_chi_squared_far_from_any_boundary():
    total = np.full(9, 2000.0)
    counts = counts_of(
        np.random.default_rng(3).binomial(2000, 0.2 + slow.DESIGN[:, 1:] @ [0.1, 0.2, 0.1, 0.3]), total
    )
    for phenotype in ("affected", "unaffected"):
        test = ranked(counts, "additive", replicates=5000, phenotype=phenotype)["additive"]
        assert test.p_value == pytest.approx(test.p_value_asymptotic, abs=4 * test.p_value_standard_error)


def test_chunks_and_other_models_do_not_change_a_tally(monkeypatch):
    def run(*names):
        return compared(LISTERIA, *names, replicates=350, seed=4)

    whole = run("IAM(a2/b1)", "IAM(A2/b1)")
    monkeypatch.setattr(stages, "CHUNK_SECONDS", 1e-9)
    assert run("IAM(a2/b1)", "IAM(A2/b1)") == whole
    [alone], [beside] = run("IAM(A2/b1)").models, [m for m in whole.models if m.name == "IAM(A2/b1)"]
    assert (alone.p_value, alone.failed_replicates) == (beside.p_value, beside.failed_replicates)


def test_the_summary_says_when_nothing_fits_and_when_nothing_is_there():
    checkerboard = counts_of(np.resize([4, 36], (3, 3)), np.full((3, 3), 40))
    assert "No model fits these data." in compared(checkerboard).summary
    flat = counts_of(np.full((3, 3), 20), np.full((3, 3), 40))
    assert "do not show that locus A (p = 1) or locus B (p = 1) matters" in compared(flat).summary


def test_a_model_with_no_df_is_still_rejected_when_it_plainly_misfits():
    overdominant = compared(one_locus([2, 76, 2], [40, 80, 40]))
    assert {model.fits for model in overdominant.models if model.name != "locus_a"} == {False}


def test_the_summary_claims_no_effect_that_is_estimated_at_zero():
    only_a = counts_of(np.repeat([2, 20, 30], 3).reshape(3, 3), np.full((3, 3), 40))
    assert "do not show that locus B (p = 1) does" in compared(only_a, "IAM(A2/B1)").summary


def test_a_meaning_uses_the_caller_s_names():
    names = LocusNames("Berr1", ("WLA", "B6")), LocusNames("{b}", ("x", "y"))
    assert meaning(model_named("IM(A1i/b2c)"), names) == (
        "The recessive allele y of {b} leads to being affected, unless the dominant allele WLA of Berr1 blocks it."
    )
