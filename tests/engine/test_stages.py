from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

import twolocus as tl
from twolocus.engine import stages
from twolocus.engine.clustering.request import DIPLOTYPES
from twolocus.engine.penetrance.request import LISTERIA
from twolocus.engine.stages import CHUNK_SECONDS, NO_CHUNKS, Schedule
from twolocus.engine.studies.acceptance.request import EXAMPLE as ACCEPTANCE
from twolocus.engine.studies.power.request import EXAMPLE as POWER
from twolocus.engine.studies.recovery.request import EXAMPLE as RECOVERY
from twolocus.engine.studies.simulation.request import EXAMPLE as SIMULATION

seconds = st.floats(-6, 2).map(lambda power: 10**power)
sizes = st.fixed_dictionaries(
    {"points": st.integers(1, 12), "replicates": st.integers(1, 350), "block": st.sampled_from([1, 7, 100])}
)


@given(seconds, sizes)
def test_every_replicate_of_every_point_is_in_exactly_one_chunk(each, size):
    schedule = Schedule.of(each, **size)
    done = [pair for chunk in schedule for pair in product(chunk.points, chunk.replicates)]
    assert sorted(done) == list(product(range(size["points"]), range(size["replicates"])))
    assert all(chunk.points and chunk.replicates for chunk in schedule)
    assert list(schedule) == [schedule[index] for index in range(len(schedule))]
    with pytest.raises(IndexError):
        schedule[len(schedule)]


@given(seconds, sizes)
def test_a_chunk_starts_on_a_block_s_edge_and_holds_whole_points_or_a_part_of_one(each, size):
    for chunk in Schedule.of(each, **size):
        assert chunk.replicates.start % size["block"] == 0
        assert len(chunk.points) == 1 or len(chunk.replicates) == size["replicates"]


@given(seconds, sizes)
def test_a_chunk_runs_over_its_time_by_at_most_a_block(each, size):
    for chunk in Schedule.of(each, **size):
        assert len(chunk.points) * len(chunk.replicates) <= CHUNK_SECONDS / each + size["block"]


@given(seconds, sizes)
def test_adding_up_gives_each_point_its_own_replicates_in_order(each, size):
    schedule, points, replicates = Schedule.of(each, **size), range(size["points"]), range(size["replicates"])
    parts = ([[(point, r) for r in chunk.replicates] for point in chunk.points] for chunk in schedule)
    assert schedule.add_up(parts) == [[(point, r) for r in replicates] for point in points]
    parts = ([point + chunk.replicates[-1] for point in chunk.points] for chunk in schedule)
    assert schedule.add_up(parts, max) == [point + replicates[-1] for point in points]


@pytest.mark.parametrize("parts", [[[1]], [[1], [1], [1]], [[1], [1, 1]], [[1], []]])
def test_adding_up_refuses_parts_that_do_not_match_the_chunks(parts):
    with pytest.raises(ValueError, match="zip"):
        Schedule.of(CHUNK_SECONDS, points=2).add_up(parts)


def test_no_chunks():
    assert list(NO_CHUNKS) == NO_CHUNKS.add_up([]) == []


CASES = {
    "penetrance": (
        tl.fit_penetrance,
        LISTERIA
        | {"models": ["IAM(a2/b1)", "IAM(A2/b1)", "additive"], "phenotype": "both", "replicates": 250},
    ),
    "mixture": (tl.cluster_genotypes, DIPLOTYPES | {"replicates": 250}),
    "normal bootstrap": (tl.cluster_genotypes, DIPLOTYPES | {"replicates": 250, "calibration": "parametric"}),
    "rpm": (tl.cluster_genotypes, DIPLOTYPES | {"replicates": 250, "method": "rpm"}),
    "binary simulation": (tl.simulate, SIMULATION | {"dataset_count": 5}),
    "quantitative simulation": (tl.simulate, SIMULATION | {"dataset_count": 5, "model": RECOVERY["model"]}),
    "acceptance": (tl.acceptance_study, ACCEPTANCE | {"sample_sizes": [30, 125], "dataset_count": 110}),
    "bootstrapped acceptance": (
        tl.acceptance_study,
        ACCEPTANCE | {"sample_sizes": [60], "dataset_count": 20, "replicates": 19, "alpha": 0.25},
    ),
    "recovery": (tl.clustering_study, RECOVERY | {"dataset_count": 6}),
    "pooled recovery": (tl.clustering_study, RECOVERY | {"dataset_count": 6, "pooled_null": True}),
    "quantitative power": (tl.power_scan, POWER | {"sample_sizes": [2000, 5000], "dataset_count": 110}),
    "binary power": (
        tl.power_scan,
        POWER | {"model": ACCEPTANCE["model"], "sample_sizes": [60, 200], "dataset_count": 110},
    ),
}


def leaves(value, path=""):
    if not isinstance(value, dict | list):
        return {path: value}
    inner = value.items() if isinstance(value, dict) else enumerate(value)
    return {place: leaf for key, each in inner for place, leaf in leaves(each, f"{path}/{key}").items()}


@pytest.mark.parametrize(("analysis", "fields"), CASES.values(), ids=CASES)
def test_the_length_of_chunks_changes_no_result(analysis, fields, monkeypatch):
    def run(chunk_seconds):
        monkeypatch.setattr(stages, "CHUNK_SECONDS", chunk_seconds)
        result = analysis(**fields)
        data = b"".join(result.download("data.csv")) if analysis is tl.simulate else None
        return leaves(result.to_dict()) | {"data": data}

    expected = {
        place: pytest.approx(leaf, rel=1e-11, abs=1e-13) if isinstance(leaf, float) else leaf
        for place, leaf in run(1e9).items()
    }
    for chunk_seconds in (1e-9, 0.002):
        assert run(chunk_seconds) == expected
