"""Pairs that repeat one signal through linkage, gathered around the best of them."""

import numpy as np

from twolocus.engine.arrays import Flags, Floats, Ints, Words
from twolocus.engine.compiled import inner
from twolocus.engine.interaction.tagging import ASSOCIATED_Z, may_share_variant
from twolocus.engine.scan.linked import correlation_of
from twolocus.engine.scan.packed import PackedScan
from twolocus.engine.scan.panel import ScannedLoci
from twolocus.engine.scan.peaks import Peak
from twolocus.engine.scan.result import ScannedPair

MOST_PEAKS = 100


def gather(scan: PackedScan, pairs: Ints) -> list[tuple[Ints, Ints]]:
    """For each peak, its pairs' ranks, and their markers with those that go with its best pair's first on the left.

    `pairs` has the markers of each, best first.
    """
    peaks, left = list[tuple[Ints, Ints]](), np.arange(len(pairs))
    linked = np.empty((2, len(scan.places)), np.bool_)
    while len(left) and len(peaks) < MOST_PEAKS:
        for marker, flags in zip(pairs[left[0]].tolist(), linked, strict=True):
            _find_linked(scan.planes, scan.marker_map.places, marker, flags)
        a, b = pairs[left].T
        alike = linked[0, a] & linked[1, b]
        repeats = alike | (linked[0, b] & linked[1, a])
        peaks.append((left[repeats], np.where(alike[:, None], pairs[left], pairs[left, ::-1])[repeats]))
        left = left[~repeats]
    return peaks


@inner
def _find_linked(planes: Words, places: Floats, marker: int, linked: Flags) -> None:
    for other in range(len(planes)):
        correlation, z = correlation_of(planes[marker], planes[other])
        associated = abs(z) > ASSOCIATED_Z and may_share_variant(
            places[marker], places[other], correlation, z
        )
        linked[other] = other == marker or associated


def peak_of(best: ScannedPair, places: Ints, loci: ScannedLoci, test: str) -> Peak:
    """`places` are those of its pairs' markers."""
    spans = dict[str, int]()
    for role, own in zip("ab", places.T, strict=True):
        variants = loci.variants.take(own)
        known = variants.positions[
            (variants.chromosomes == variants.chromosomes[0]) & ~np.isnan(variants.positions)
        ]
        spans |= {f"start_{role}": int(known.min()), f"end_{role}": int(known.max())} if len(known) else {}
    return Peak(
        **best.model_dump(include=set(Peak.model_fields)),
        **spans,
        name=f"{best.chromosome_a or best.a}:{best.chromosome_b or best.b}",
        pair_count=len(places),
        finding="interact" if best.significant and test != "overall" else None,
    )
