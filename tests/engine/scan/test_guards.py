"""Scans of data in which something else could pass for interaction."""

import numpy as np
import pytest

import twolocus as tl
from tests import ordinary_data

MARKERS = [f"m{index}" for index in range(16)]


def scanned(kind, effect, seed=1, **options):
    frame, fields = getattr(ordinary_data, kind)(np.random.default_rng(seed), effect, **options)
    return frame, tl.scan_pairs(frame, **fields, markers=MARKERS, replicates=99, top=120, seed=1)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("sibships", {"families": 8, "sizes": (60, 60)}),
        ("visits", {}),
        ("visits", {"binary": 0.4, "patients": 1200}),
        ("hidden_ancestry", {"size": 1200}),
        ("ancestry", {"modifier": 1, "gradient": 0.7}),
        ("one_variant", {"size": 10_000}),
        ("one_variant", {"size": 20_000, "binary": 0.3}),
        ("variance_loci", {"factors": (2.5, 0.4)}),
    ],
)
def test_what_would_fool_the_plain_statistic_is_not_significant_and_a_real_pair_is(kind, options):
    _, null = scanned(kind, 0, **options)
    assert min(pair.p_value_asymptotic for pair in null.pairs) < 0.05 / 120
    assert not any(pair.significant for pair in null.pairs)
    assert null.pairs[0].verdict == "no_interaction"
    frame, real = scanned(kind, 1.2 if "patients" in options else 2.5, **options)
    best = real.pairs[0]
    assert (best.a, best.b, best.significant) == ("m0", "m1", True)
    follow_up = tl.interaction_test(frame, **best.follow_up, replicates=0)
    assert (best.statistic, best.df) == pytest.approx((follow_up.tests[0].statistic, follow_up.tests[0].df))
    assert best.verdict == follow_up.scale_check.verdict != "no_interaction"


def test_among_relatives_a_pair_s_unadjusted_p_value_is_near_that_of_its_mixed_model():
    frame, result = scanned("sibships", 0.7)
    best, *others = result.pairs
    alone = tl.interaction_test(frame, **best.follow_up).tests[0]
    assert np.log(best.p_value_unadjusted) == pytest.approx(np.log(alone.p_value_unadjusted), rel=0.3)
    assert np.mean([pair.p_value_unadjusted for pair in others]) == pytest.approx(0.5, abs=0.1)


def test_the_result_names_the_markers_that_it_allowed_for():
    assert scanned("ancestry", 0, modifier=1)[1].modified_markers[0] == "m0"
    assert set(scanned("variance_loci", 0, size=1500)[1].variance_markers[:2]) == {"m2", "m3"}


def test_markers_that_only_families_associate_are_not_taken_for_linked():
    frame, fields = ordinary_data.sibships(np.random.default_rng(3), 0, families=12, sizes=(50, 50))
    correlations = frame[MARKERS].corr().abs().to_numpy() - np.eye(16)
    a, b = (MARKERS[index] for index in np.unravel_index(correlations.argmax(), (16, 16)))
    frame.y += 0.6 * (frame[a] - 1) * (frame[b] - 1)
    best = tl.scan_pairs(frame, **fields, replicates=0).pairs[0]
    assert best.association.p_value_asymptotic < 1e-4
    assert (best.a, best.b, best.p_value < 1e-6) == (a, b, True)
