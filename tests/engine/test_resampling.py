import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from twolocus.engine.resampling import BLOCK, Tally, blocks, fewest_replicates
from twolocus.engine.stages import CHUNK_SECONDS, Schedule


def draw(seed, stream, replicates):
    return np.concatenate([rng.random(count) for rng, count in blocks(seed, stream, replicates)])


@given(st.integers(1, 1500), st.integers(1, 700))
def test_a_replicate_does_not_depend_on_chunk_size_or_on_how_many_follow(replicates, about):
    schedule = Schedule.of(CHUNK_SECONDS / about, replicates=replicates, block=BLOCK)
    in_chunks = np.concatenate([draw(7, "s", chunk.replicates) for chunk in schedule])
    assert np.array_equal(in_chunks, draw(7, "s", range(1500))[:replicates])


def test_seeds_streams_and_blocks_all_differ():
    draws = np.concatenate([draw(seed, stream, range(300)) for seed in (0, 1) for stream in "ab"])
    assert len(set(draws)) == 1200


def test_a_chunk_cannot_start_inside_a_block():
    with pytest.raises(ValueError, match="multiple"):
        draw(0, "s", range(50, 150))


def test_ties_and_failures_count_against_the_observed_statistic():
    tally = Tally.of(2.0, np.array([1.0, 2.0 - 1e-12])) + Tally.of(2.0, np.array([3.0, np.nan]))
    assert tally == Tally(replicates=4, exceedances=3, failures=1)
    assert tally.p_value == 4 / 5


@pytest.mark.parametrize(("alpha", "fewest"), [(0.05, 99), (0.01, 499), (0.001, 4999), (0.03, 166)])
def test_fewest_replicates(alpha, fewest):
    assert fewest_replicates(alpha) == fewest
