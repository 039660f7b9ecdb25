"""A scan's leading pairs, each examined as its follow-up test would."""

from typing import Any

from twolocus.engine.bitsets import UNCALLED, unpack_flags
from twolocus.engine.data.accounting import Account
from twolocus.engine.data.loci import CodedLocus
from twolocus.engine.data.observations import Observations
from twolocus.engine.data.traits import rescaled
from twolocus.engine.errors import InputError
from twolocus.engine.interaction.design import require_variation
from twolocus.engine.interaction.examination import Examination, concluded
from twolocus.engine.interaction.request import InteractionTestRequest
from twolocus.engine.interaction.result import InteractionTestResult
from twolocus.engine.scan.loading import Reading
from twolocus.engine.scan.packed import PackedScan
from twolocus.engine.scan.result import ScannedPair

MOST_VERDICTS = 10


def leading_among(pairs: list[ScannedPair]) -> list[int]:
    """The ranks of the best pair and, unless they are not significant, of the first pairs and of the first peaks' best."""
    of_peaks = sorted(
        {pair.peak: rank for rank, pair in reversed(list(enumerate(pairs))) if pair.peak}.values()
    )
    ranks = {*range(len(pairs))[:MOST_VERDICTS], *of_peaks[:MOST_VERDICTS]}
    return sorted(rank for rank in ranks if rank == 0 or pairs[rank].significant is not False)


def verdict_on(
    scan: PackedScan, reading: Reading, pair: ScannedPair, markers: list[int]
) -> tuple[str, float | None]:
    """`markers` are the pair's, by their order in the scan. The scan's own replicates stand in for a bootstrap."""
    calls = unpack_flags(scan.genotypes.planes(markers), len(scan.trait)).argmax(axis=1)
    used = (calls != UNCALLED).all(axis=0)
    a, b = (
        CodedLocus(codes, reading.loci[place], scan.marker_map.crossed).among(used)
        for codes, place in zip(calls, scan.places[markers].tolist(), strict=True)
    )
    measured, transform = reading.measured[used], scan.request.trait.rescaling
    data = Observations(
        [a, b],
        scan.binary,
        rescaled(transform, measured) if transform else measured,
        scan.covariates[used],
        [],
        Account(**dict(reading.account), a=a.echo, b=b.echo, trait_name=reading.trait_name),
        untransformed=measured,
        relatedness=reading.relatedness.among(used),
    )
    return verdict_of(followed_up(data, pair.follow_up, scan.request.alpha), scan.request.test)


def followed_up(data: Observations, follow_up: dict[str, Any], alpha: float) -> InteractionTestResult | None:
    """None if the test would be refused."""
    request = InteractionTestRequest(**follow_up, alpha=alpha, replicates=0)
    try:
        require_variation(data, "")
        return concluded(Examination(data, request).result(), request)
    except InputError:
        return None


def verdict_of(result: InteractionTestResult | None, scanned: str) -> tuple[str, float | None]:
    """With its p-value for the test that was scanned."""
    if not result:
        return "undetermined", None
    return result.scale_check.verdict, next(test.p_value for test in result.tests if test.name == scanned)
