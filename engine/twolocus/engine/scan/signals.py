"""Pairs that repeat one signal through linkage, gathered around the best of them."""

import numpy as np

from twolocus.engine.arrays import Floats, Ints, Texts, Words
from twolocus.engine.compiled import inner
from twolocus.engine.interaction.tagging import ASSOCIATED_Z, may_share_variant
from twolocus.engine.scan.linked import correlation_of
from twolocus.engine.scan.packed import PackedScan
from twolocus.engine.scan.panel import ScannedLoci
from twolocus.engine.scan.peaks import Peak
from twolocus.engine.scan.result import ScannedPair

MOST_PEAKS = 100


def gather(
    scan: PackedScan, names: Texts, sexes: Texts, pairs: Ints, scores: Floats, threshold: float
) -> list[tuple[Ints, Ints]]:
    """For each peak, its pairs' ranks, and their markers with those that go with its best pair's first on the left.

    `pairs` has the markers of each, best first. A pair repeats a better one unless what that leaves of it is significant.
    """
    peaks, left, roots = list[tuple[Ints, Ints]](), np.arange(len(pairs)), np.sqrt(scores)
    while len(left) and len(peaks) < MOST_PEAKS:
        one, other = (_linkage(scan, names, sexes, marker) for marker in pairs[left[0]].tolist())
        a, b = pairs[left].T
        alike, crossed = one[a] * other[b], one[b] * other[a]
        shared = np.maximum(alike, crossed)
        repeats = (shared > 0) & (roots[left] - shared * roots[left[0]] <= np.sqrt(threshold))
        peaks.append(
            (left[repeats], np.where((alike >= crossed)[:, None], pairs[left], pairs[left, ::-1])[repeats])
        )
        left = left[~repeats]
    return peaks


def _linkage(scan: PackedScan, names: Texts, sexes: Texts, marker: int) -> Floats:
    """Each marker's absolute correlation with this one, or 0 if they are not linked."""
    places, found = scan.marker_map.places, np.empty(len(names))
    _correlate(scan.planes, places, marker, found)
    # The sexes' copies of a stretch of X have no sample in common.
    near = (places[:, 0] == places[marker, 0]) & (abs(places[:, 1] - places[marker, 1]) <= 1)
    found[
        (names == names[marker])
        | (near & sexes.astype(np.bool_) & (sexes != sexes[marker]) & bool(sexes[marker]))
    ] = 1
    return found


@inner
def _correlate(planes: Words, places: Floats, marker: int, found: Floats) -> None:
    for other in range(len(planes)):
        correlation, z = correlation_of(planes[marker], planes[other])
        linked = abs(z) > ASSOCIATED_Z and may_share_variant(places[marker], places[other], correlation, z)
        found[other] = abs(correlation) * linked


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
