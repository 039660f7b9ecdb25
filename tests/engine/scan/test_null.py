from dataclasses import replace

import numpy as np
import pytest

import twolocus as tl
from tests.engine.scan.examples import null_of, packed, scan, tabled
from twolocus.engine.scan import stages
from twolocus.engine.scan.passes import resample
from twolocus.engine.scan.request import PairScanRequest
from twolocus.engine.stages import Schedule

SIZE = 1200
_rng = np.random.default_rng(2)
MARKERS, AGE, STRATA = _rng.binomial(2, 0.4, (30, SIZE)), _rng.normal(size=SIZE), _rng.integers(0, 3, SIZE)
CORNER = (MARKERS[10] == 2) & (MARKERS[20] == 2)
LIABILITY = 1.5 * (MARKERS[4] > 0) + 0.6 * MARKERS[7] + AGE + STRATA + _rng.logistic(size=SIZE)


def arrays(binary, liability=LIABILITY, covariates=None):
    return MARKERS, liability > 2.5 if binary else liability, covariates, STRATA


@pytest.mark.parametrize("binary", [True, False])
def test_replicates_keep_the_main_effects_the_covariates_and_the_strata(binary):
    study = packed(*arrays(binary, covariates=AGE[:, None]))
    null = null_of(study)[0]
    assert null.loci[:2] == [4, 7]
    drawn = np.array([null.draw(study, index) for index in range(200)])
    for group in (MARKERS[4] > 0, MARKERS[7] == 2, AGE > 0, STRATA == 2):
        assert drawn[:, group].mean() == pytest.approx(study.trait[group].mean(), abs=0.03)
    assert abs(np.corrcoef(drawn[0] - drawn.mean(axis=0), study.trait - drawn.mean(axis=0))[0, 1]) < 0.1


@pytest.mark.parametrize("binary", [True, False])
def test_with_nothing_to_keep_a_replicate_is_a_permutation_within_strata(binary):
    study = packed(*arrays(binary), test="overall")
    drawn = null_of(study)[0].draw(study, 0)
    for stratum in range(3):
        observed = np.sort(study.trait[stratum == STRATA])
        assert np.sort(drawn[stratum == STRATA]) == pytest.approx(observed, abs=0.01)
    assert np.mean(np.abs(drawn - study.trait) > 0.01) > 0.3


def test_the_null_has_the_unequal_variances_of_any_locus():
    rare = np.arange(SIZE) < 60
    markers = np.vstack([np.where(rare, 2, MARKERS[0] % 2), MARKERS[1:]])
    sds = np.where(rare, 4, 1) * 1.5 ** markers[9]
    null, scanned = null_of(packed(markers, 3 * markers[4] + AGE * sds))
    assert set(null.variance_loci[:2]) == {0, 9}
    assert np.corrcoef(null.spreads, sds)[0, 1] > 0.95
    for trait in (scanned.trait, null.draw(scanned, 0)):
        assert trait[rare].std() / trait[~rare].std() == pytest.approx(1, abs=0.3)


def test_replicates_keep_a_slight_inequality_that_leaves_the_ranking_alone():
    study = packed(*arrays(False, 3 * MARKERS[4] + AGE * 1.06 ** MARKERS[4]))
    null, scanned = null_of(study)
    assert scanned is study
    drawn = np.array([null.draw(study, index) for index in range(50)]) - null.predictors
    ratios = [
        each[..., MARKERS[4] == 2].std() / each[..., MARKERS[4] == 0].std()
        for each in (drawn, study.trait - null.predictors)
    ]
    assert ratios[0] == pytest.approx(ratios[1], rel=0.05)


def test_an_outlier_earns_its_genotype_no_effect():
    markers = np.vstack([np.arange(SIZE) < 5, MARKERS[1:]])
    result = scan(markers, AGE + 40 * (np.arange(SIZE) == 0), replicates=9, alpha=0.5)
    assert "m0" not in result.main_effect_markers


def test_an_outlier_earns_its_genotype_no_variance_and_so_stays_in_the_replicates():
    outlier = np.arange(SIZE) == np.argmax(MARKERS[4] == 2)
    study = packed(MARKERS, 3 * MARKERS[4] + AGE + 60 * outlier)
    null = null_of(study)[0]
    assert null.loci[0] == 4
    assert null.spreads[MARKERS[4] == 2].mean() / null.spreads[MARKERS[4] == 0].mean() < 1.25
    largest = [(null.draw(study, index) - null.predictors).max() for index in range(20)]
    assert largest == pytest.approx([(study.trait - null.predictors).max()] * 20, rel=0.25)


@pytest.mark.parametrize("width", [0, 1])
def test_replicates_vary_within_matched_pairs_as_much_as_the_trait(width):
    study = packed(MARKERS, LIABILITY, AGE[:, None][:, :width], np.arange(SIZE) // 2, test="overall")
    null = null_of(study)[0]
    drawn = np.array([null.draw(study, index) for index in range(20)])
    assert np.diff(drawn)[:, ::2].std() == pytest.approx(np.diff(study.trait)[::2].std(), rel=0.02)


def test_matched_pairs_do_not_make_false_findings():
    random, pairs, found = np.random.default_rng(1), np.arange(200) // 2, 0
    for seed in range(30):
        # The pairs come from two populations, which differ in the trait and in their alleles.
        markers = random.binomial(2, np.where(pairs < 50, 0.1, 0.7), (10, 200))
        trait = 2 * (pairs >= 50) + random.normal(size=200)
        result = scan(markers, trait, strata=pairs, test="overall", top=1, replicates=99, seed=seed)
        found += result.pairs[0].significant
    # At a true rate of 5%, more than 6 of 30 has a chance of 0.0006.
    assert found <= 6


@pytest.mark.parametrize("binary", [True, False])
def test_a_planted_pair_is_found_and_thresholds_agree_with_adjusted_p_values(binary):
    result = scan(*arrays(binary, LIABILITY - 9 * CORNER), replicates=99, top=435)
    assert (result.pairs[0].a, result.pairs[0].b, result.pairs[0].p_value_adjusted) == ("m10", "m20", 0.01)
    assert [threshold.alpha for threshold in result.thresholds] == [0.1, 0.05]
    loose = scan(*arrays(binary), replicates=9, alpha=0.5, top=435, test="overall")
    for found in (result, loose):
        for threshold in found.thresholds:
            for pair in found.pairs:
                passes = pair.p_value_unadjusted < threshold.p_value_asymptotic
                assert passes == (pair.p_value_adjusted <= threshold.alpha)


@pytest.mark.parametrize("binary", [True, False])
def test_the_division_into_chunks_changes_no_replicate(binary, monkeypatch):
    frame, fields = tabled(*arrays(binary))
    request = PairScanRequest(**fields, dataset_id="frame", replicates=60, alpha=0.1)
    observed = tl.scan_pairs.prepare(request, tl.read(frame)).combine(iter(()))
    stage = observed.combine(map(observed.run, observed.schedule))
    study, null = stage.search.scan, stage.search.null.get()
    blocks = study.pairs.split(100, 1)
    divided = replace(stage, blocks=blocks, schedule=Schedule(len(blocks), 60, 2, 25))
    # The result holds only what follows from the replicates' best scores, so take the scores themselves.
    monkeypatch.setattr(stages.Search, "examine", lambda *arguments: arguments[-1].scores)
    scores = divided.combine(map(divided.run, divided.schedule))
    assert scores == pytest.approx(resample(study, null, study.pairs, range(60)), rel=1e-10)


@pytest.mark.parametrize(
    ("words", "trait", "extra"),
    [
        ("same trait value", np.ones(SIZE), {}),
        ("covariates determine", 2 * AGE, {"covariates": AGE[:, None]}),
        ("within every stratum", STRATA, {"strata": STRATA}),
    ],
)
def test_a_trait_without_an_answer_is_refused(words, trait, extra):
    with pytest.raises(tl.InputError, match=words):
        scan(MARKERS, trait, **extra)


def test_a_scan_without_a_pair_is_refused():
    frame, fields = tabled(MARKERS, AGE)
    with pytest.raises(tl.InputError, match="No pair"):
        tl.scan_pairs(frame, **fields | {"markers": ["m3"], "against": ["m3"]})
