"""An estimate of time sizes the chunks, and so must change no result."""

import pytest

from tests.engine.interaction.examples import analyse, binary_table, examined, is_binary, samples, summaries
from tests.engine.scan.examples import awkward, packed, scan
from twolocus.engine import stages
from twolocus.engine.interaction import bootstrap
from twolocus.engine.scan.effort import ScanEffort, divide

SPARSE = {
    "table": (binary_table([2, 4, 6, 4, 8, 10, 6, 10, 20], 20), 9999),
    "binary with covariates": (samples(1, 220, binary=True), 999),
    "measurements": (samples(1, 60, binary=False), 2999),
    "summaries": (summaries([0, 0, 0, 0, 1, 0, 0, 0, 3], [1] * 8 + [5], [60] * 8 + [4]), 2999),
}


def retime_tests(patch, seconds, chunk_seconds):
    patch.setattr(bootstrap, "_fitting_seconds", lambda *_: seconds)
    patch.setattr(bootstrap, "_drawing_seconds", lambda *_: seconds)
    patch.setattr(stages, "CHUNK_SECONDS", chunk_seconds)


def retime_scans(patch, pair_seconds, outcome_seconds, chunk_seconds):
    patch.setattr(
        ScanEffort, "pass_seconds", lambda _, block, *__: pair_seconds * block.pair_count + outcome_seconds
    )
    patch.setattr(ScanEffort, "outcome_seconds", outcome_seconds)
    patch.setattr(stages, "CHUNK_SECONDS", chunk_seconds)


@pytest.mark.parametrize("name", SPARSE)
def test_an_interaction_test_keeps_its_replicates_and_p_values(name, monkeypatch):
    data, replicates = SPARSE[name]
    options = {"seed": 3} | ({} if is_binary(data) else {"replicates": replicates})
    expected, chunks = analyse(data, **options), []
    assert expected.tests[0].replicates == replicates
    for estimates in ((1e-12, 0.5), (0.05, 0.5), (1e-4, 1e-9), (0.05, 1e9)):
        retime_tests(monkeypatch, *estimates)
        assert analyse(data, **options).to_dict() == expected.to_dict()
        chunks.append(len(examined(data, **options).schedule))
    assert min(chunks) == 1
    assert max(chunks) >= 10


@pytest.mark.parametrize(("binary", "width"), [(True, 0), (True, 2), (False, 0), (False, 2)])
def test_a_scan_keeps_its_pairs_and_thresholds(binary, width, monkeypatch):
    data = awkward(1, 120, 6, binary, width)
    options = {"top": 5, "replicates": 59, "alpha": 0.1, "seed": 3}
    expected, blocks, chunks = scan(*data, **options), [], []
    for estimates in ((1e-12, 1e-12, 0.5), (0.2, 1e-4, 0.5), (1e-6, 10, 0.5), (0.2, 10, 1e9)):
        retime_scans(monkeypatch, *estimates)
        assert scan(*data, **options).to_dict() == expected.to_dict()
        schedule, parts = divide(packed(*data), 59)
        blocks.append(len(parts))
        chunks.append(len(schedule))
    assert min(blocks) == min(chunks) == 1
    assert min(max(blocks), max(chunks)) >= 5
