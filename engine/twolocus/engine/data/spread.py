"""Common autosomal markers from all over a dataset, which stand for the whole genome."""

from collections.abc import Callable

import numpy as np

from twolocus.engine.arrays import Flags, Ints
from twolocus.engine.bitsets import UNCALLED, allele_frequencies, call_counts
from twolocus.engine.data.blocks import MarkerBlock
from twolocus.engine.data.sex import not_autosomal

FEWEST_MARKERS, MOST_MARKERS = 400, 3000
MOST_CALLS = 100_000_000
RAREST_ALLELE, LEAST_CALLED = 0.05, 0.8


def markers_wanted(samples: int) -> int:
    return max(min(MOST_MARKERS, MOST_CALLS // samples), 2 * FEWEST_MARKERS)


def are_common(counts: Ints) -> Flags:
    frequencies, called = allele_frequencies(counts)
    varies = np.count_nonzero(counts[:, :UNCALLED], axis=1) > 1
    return np.asarray((called >= LEAST_CALLED) & (frequencies >= RAREST_ALLELE) & varies)


def spread_over(load: Callable[[int], MarkerBlock], blocks: range) -> MarkerBlock | None:
    if not blocks:
        return None
    suitable = [np.flatnonzero(_are_suitable(load(index))) for index in blocks]
    starts = np.cumsum([0, *map(len, suitable)])
    wanted = min(markers_wanted(load(0).samples), starts[-1])
    chosen = np.arange(wanted) * starts[-1] // max(wanted, 1)
    ranks = np.split(chosen, np.searchsorted(chosen, starts[1:-1]))
    return MarkerBlock.joined(
        [load(index).take(suitable[index][ranks[index] - starts[index]]) for index in blocks]
    )


def _are_suitable(block: MarkerBlock) -> Flags:
    counts = call_counts(block.calls, np.ones(block.samples, np.bool_))
    # Many samples may have no genotypes at all.
    counts[:, UNCALLED] -= counts[:, UNCALLED].min()
    return are_common(counts) & ~not_autosomal(block.variants.chromosomes)
