import numpy as np
import pytest

from twolocus.engine.errors import InputError
from twolocus.engine.scan.passes import best_scores, resample, scan_pairs
from twolocus.engine.scan.effort import Runs
from twolocus.engine.scan.null import fit_null
from twolocus.engine.scan.packed import Options, Study

SIZE = 1200
_rng = np.random.default_rng(2)
MARKERS, AGE, STRATA = _rng.binomial(2, 0.4, (30, SIZE)), _rng.normal(size=SIZE), _rng.integers(0, 3, SIZE)
CORNER = (MARKERS[10] == 2) & (MARKERS[20] == 2)
LIABILITY = 1.5 * (MARKERS[4] > 0) + 0.6 * MARKERS[7] + AGE + STRATA + _rng.logistic(size=SIZE)


def study_of(binary, liability=LIABILITY, covariates=AGE[:, None], **options):
    trait = liability > 2.5 if binary else liability
    return Study.of(MARKERS, trait, Options(**options), binary=binary, covariates=covariates, strata=STRATA)


@pytest.mark.parametrize("binary", [True, False])
def test_replicates_keep_the_main_effects_the_covariates_and_the_strata(binary):
    study = study_of(binary)
    null = fit_null(study)
    assert null.loci[:2] == [4, 7]
    drawn = np.array([null.draw(study, index) for index in range(200)])
    for group in (MARKERS[4] > 0, MARKERS[7] == 2, AGE > 0, STRATA == 2):
        assert drawn[:, group].mean() == pytest.approx(study.trait[group].mean(), abs=0.03)
    assert abs(np.corrcoef(drawn[0] - drawn.mean(axis=0), study.trait - drawn.mean(axis=0))[0, 1]) < 0.1


@pytest.mark.parametrize("binary", [True, False])
def test_with_nothing_to_keep_a_replicate_is_a_permutation_within_strata(binary):
    study = study_of(binary, covariates=None, test="overall")
    drawn = fit_null(study).draw(study, 0)
    for stratum in range(3):
        observed = np.sort(study.trait[stratum == STRATA])
        assert np.sort(drawn[stratum == STRATA]) == pytest.approx(observed, abs=0.01)
    assert np.mean(np.abs(drawn - study.trait) > 0.01) > 0.3


def test_replicates_keep_the_strongest_locus_s_unequal_variances():
    study = study_of(False, 3 * MARKERS[4] + AGE * (1 + 2 * (MARKERS[4] == 2)), covariates=None)
    drawn = fit_null(study).draw(study, 0)
    assert drawn[MARKERS[4] == 2].std() / drawn[MARKERS[4] == 0].std() == pytest.approx(3, rel=0.2)


@pytest.mark.parametrize("binary", [True, False])
def test_a_planted_pair_is_found_and_thresholds_agree_with_adjusted_p_values(binary):
    result = scan_pairs(study_of(binary, LIABILITY - 9 * CORNER, covariates=None, replicates=99, top=435))
    assert (result.pairs[0].a, result.pairs[0].b, result.pairs[0].adjusted.p_value) == (10, 20, 0.01)
    assert list(result.thresholds) == [0.1, 0.05]
    loose = scan_pairs(study_of(binary, covariates=None, replicates=9, alpha=0.5, top=435, test="overall"))
    for found in (result, loose):
        for alpha, score in found.thresholds.items():
            assert all((pair.score > score) == (pair.adjusted.p_value <= alpha) for pair in found.pairs)


@pytest.mark.parametrize("binary", [True, False])
def test_the_division_into_runs_changes_no_replicate(binary):
    study = study_of(binary, covariates=None)
    null, runs = fit_null(study), Runs(study.pairs.split(100), 60, 25)
    scores = best_scores(runs, (resample(study, null, *runs[index]) for index in range(len(runs))))
    assert scores == pytest.approx(resample(study, null, study.pairs, range(60)), rel=1e-10)


def test_questions_without_an_answer_are_refused():
    for message, trait, extra in [
        ("same trait value", np.ones(SIZE), {}),
        ("covariates determine", 2 * AGE, {"covariates": AGE[:, None]}),
        ("within every stratum", STRATA, {"strata": STRATA}),
        ("no pair", AGE, {"sets": ([3], [3])}),
    ]:
        with pytest.raises(InputError, match=message):
            Study.of(MARKERS, trait, Options(), binary=False, **extra)
