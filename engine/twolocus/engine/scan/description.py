"""A finished scan: its pairs, its thresholds, and what a reader should know before trusting it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.bitsets import UNCALLED, pack_flags, set_sizes
from twolocus.engine.data.labels import comparable
from twolocus.engine.data.loci import LocusEcho
from twolocus.engine.data.table import examples
from twolocus.engine.interaction.description import association
from twolocus.engine.reports.phrases import counted
from twolocus.engine.resampling import fewest_replicates
from twolocus.engine.scan.family_wise import FamilyWise
from twolocus.engine.scan.loading import Reading
from twolocus.engine.scan.null import Null
from twolocus.engine.scan.packed import PackedScan
from twolocus.engine.scan.panel import ScannedLoci, SkippedMarker
from twolocus.engine.scan.passes import Findings
from twolocus.engine.scan.records import DF, EARLIER, LATER, RESIDUAL_DF, SCORE, STATISTIC
from twolocus.engine.scan.request import PairScanRequest
from twolocus.engine.scan.result import GridCell, MarkerBin, PairScanResult, ScannedPair, ScanThreshold
from twolocus.engine.scan.signals import gather, peak_of
from twolocus.engine.scan.tails import chi_square_score, f_score
from twolocus.engine.schema import ResultNote

USUAL_ALPHAS = (0.1, 0.05, 0.01)
SPARSE_CELL = 5
LINKED = 1e-4
HEAVY_TAIL = 1.6
Record = Sequence[float] | Mapping[int, float]


@dataclass(frozen=True)
class Draft:
    """A result whose `pairs` go on past the best, with those that lead a peak. None has its verdict yet."""

    result: PairScanResult
    markers: Ints
    """Each pair's, by their order in the scan."""

    def finished(self, examined: list[ScannedPair], top: int) -> PairScanResult:
        verdicts = {
            pair.peak: pair.model_dump(include={"verdict", "p_value_follow_up"})
            for pair in reversed(examined)
        }
        peaks = [
            peak.model_copy(update=verdicts[number]) for number, peak in enumerate(self.result.peaks or [], 1)
        ]
        return self.result.model_copy(update={"pairs": examined[:top], "peaks": peaks})


def _candidates(findings: Findings, least: float) -> Floats:
    """The best pairs, and then the significant leaders of the heat map, which one wide signal may have crowded out."""
    listed = set(map(tuple, findings.top[:, [EARLIER, LATER]].tolist()))
    leaders = findings.leaders[findings.leaders[:, SCORE] > least]
    return np.vstack(
        [findings.top, leaders[[tuple(each) not in listed for each in leaders[:, [EARLIER, LATER]].tolist()]]]
    )


def describe(
    scan: PackedScan, reading: Reading, findings: Findings, null: Null, family: FamilyWise | None
) -> Draft:
    """The pairs have the statistics that were scanned."""
    request, listed = scan.request, len(findings.top)
    threshold = (
        family.threshold(request.alpha)
        if family and family.replicates >= 1 / request.alpha
        else math.log(scan.pairs.pair_count / request.alpha)
    )
    records = _candidates(findings, threshold)
    places = records[:, [EARLIER, LATER]].astype(np.int64)
    by_place = np.argsort(scan.places)
    markers = by_place[np.searchsorted(scan.places, places, sorter=by_place)]
    distinct, own = np.unique(markers, return_inverse=True)
    part = scan.among(distinct)
    sexes = np.array(list(map(reading.sexes.get, part.places.tolist())), object)
    gathered = gather(
        part, reading.loci.variants.names[part.places], sexes, own, records[:, SCORE], max(threshold, 0)
    )
    peak_numbers = {rank: number for number, (ranks, _) in enumerate(gathered, 1) for rank in ranks.tolist()}
    shown = sorted({*range(listed), *(int(ranks[0]) for ranks, _ in gathered)})
    follow_ups = FollowUps(request, scan.pairs.pair_count - findings.untestable)
    cases, pairs, tables = pack_flags(scan.trait > 0), {}, []
    for rank in shown:
        (a, b), (one, other) = places[rank].tolist(), part.planes[own[rank], :UNCALLED]
        tables.append(totals := set_sizes(cells := one[:, None] & other))
        controls = (
            totals - set_sizes(cells & cases) if scan.binary and request.design == "case_control" else None
        )
        pair = scanned_pair(
            follow_ups, reading.loci[a], reading.loci[b], records[rank].tolist(), totals, controls, family
        )
        pair.within, pair.peak = reading.sexes.get(a) or reading.sexes.get(b), peak_numbers.get(rank)
        pairs[rank] = pair
    leading = [index for index, pair in enumerate(pairs.values()) if pair.significant] or range(len(pairs))[
        :1
    ]
    if relatives := reading.account.relatives:
        shared = null.whitening.correlation.shared_variance(len(scan.trait)) if null.whitening else 0.0
        relatives = relatives.model_copy(update={"shared_variance": shared})

    def names(markers: list[int]) -> list[str]:
        return [reading.loci[place].name for place in scan.places[markers].tolist()]

    result = PairScanResult(
        **dict(reading.account) | {"relatives": relatives},
        trait_name=reading.trait_name,
        trait_type="binary" if scan.binary else "quantitative",
        test=request.test,
        covariate_names=reading.covariate_names,
        marker_count=len(scan.places),
        pair_count=scan.pairs.pair_count,
        untestable_pair_count=findings.untestable,
        pairs=list(pairs.values()),
        peaks=[
            peak_of(pairs[ranks[0]], part.places[sides], reading.loci, request.test)
            for ranks, sides in gathered
        ],
        replicates=request.replicates,
        resampling=family and family.method,
        thresholds=thresholds_of(family, request.alpha),
        main_effect_markers=names(null.loci),
        modified_markers=names(null.modified) or None,
        variance_markers=names(null.variance_loci) or None,
        loci=[reading.loci[place] for place in np.unique(places[shown]).tolist()],
        skipped_markers=reading.skipped,
        skipped_counts=reading.skipped_counts,
        bins=bins_from(np.bincount(scan.bins).tolist(), reading.loci),
        grid=[
            GridCell(bin_a=a, bin_b=b, **p_values_of(score))
            for (a, b), score in sorted(
                zip(findings.squares.tolist(), findings.leaders[:, SCORE].tolist(), strict=True)
            )
        ],
        notes=[
            *_notes(scan, reading, [tables[index] for index in leading]),
            *_on_the_tail(scan, family, null),
        ],
    )
    return Draft(result, markers[shown])


def p_values_of(score: float) -> dict[str, float]:
    return {"p_value_asymptotic": math.exp(-score), "log10_p_value": 0.0 - score / math.log(10)}


def plain_figures(record: Record) -> dict[str, Any]:
    statistic, df, residual_df = record[STATISTIC], int(record[DF]), record[RESIDUAL_DF]
    score = f_score(statistic, df, residual_df) if residual_df else chi_square_score(statistic, df)
    return {"statistic": statistic, "df": df, "residual_df": int(residual_df) or None} | p_values_of(score)


def thresholds_of(family: FamilyWise | None, chosen: float) -> list[ScanThreshold]:
    return [
        ScanThreshold(alpha=alpha, **p_values_of(family.threshold(alpha)))
        for alpha in sorted({chosen, *USUAL_ALPHAS}, reverse=True)
        if family and family.replicates >= fewest_replicates(alpha)
    ]


class FollowUps:
    """The requests that test a scan's pairs."""

    def __init__(self, request: PairScanRequest, tested: int) -> None:
        self.request, self._tested = request, tested
        shared = {"dataset_id", "trait", "covariates", "categorical", "design", "where", "related_by", "sex"}
        self._shared = request.model_dump(include=shared, exclude_none=True)
        self._shared |= request.model_dump(include={"kinship"}, exclude_defaults=True)
        self._coding = request.model_dump(include={"genotypes", "autosomal"}, exclude_defaults=True)

    def of(self, a: str, b: str, score: float, adjusted: float | None, test: str) -> dict[str, Any]:
        request, body = self.request, dict(self._shared)
        if request.recode:
            others = [*(request.covariates or []), *(condition.column for condition in request.where or [])]
            used = set(map(comparable, [a, b, request.trait.column or "", request.related_by or "", *others]))
            recodes = [
                each.model_dump(exclude_none=True)
                for each in request.recode
                if comparable(each.column) in used
            ]
            body |= {"recode": recodes} if recodes else {}
        picking = {
            "pair_count": max(self._tested, 1),
            "test": test,
            "p_value_unadjusted": math.exp(-max(score, 0)),
        }
        picking |= (
            {} if adjusted is None else {"p_value_adjusted": adjusted, "replicates": request.replicates}
        )
        return body | {
            "a": {"column": a} | self._coding,
            "b": {"column": b} | self._coding,
            "picked_from": picking,
        }


def scanned_pair(
    follow_ups: FollowUps,
    a: LocusEcho,
    b: LocusEcho,
    record: Record,
    totals: Ints | Floats,
    controls: Ints | None,
    family: FamilyWise | None,
) -> ScannedPair:
    request, score, occupied = follow_ups.request, record[SCORE], totals[totals >= 0.5]
    adjusted, error = family.p_value(score) if family else (None, None)
    counts, among = (controls, "controls") if controls is not None and controls.any() else (totals, "all")
    return ScannedPair(
        a=a.name,
        b=b.name,
        **{
            f"{field}_{role}": getattr(locus, field)
            for role, locus in (("a", a), ("b", b))
            for field in ("chromosome", "position", "centimorgans")
        },
        **plain_figures(record),
        p_value=adjusted or math.exp(-score),
        p_value_unadjusted=math.exp(-score),
        p_value_adjusted=adjusted,
        p_value_standard_error=error,
        significant=adjusted <= request.alpha if adjusted else None,
        sample_size=round(totals.sum()),
        occupied_cells=len(occupied),
        smallest_cell=math.floor(occupied.min() + 0.5),
        association=association(counts.astype(np.float64), True, among),
        follow_up=follow_ups.of(a.name, b.name, score, adjusted, request.test),
    )


def bins_from(sizes: list[int], loci: list[LocusEcho] | ScannedLoci) -> list[MarkerBin]:
    ends = [
        (size, loci[end - size], loci[end - 1]) for size, end in zip(sizes, accumulate(sizes), strict=True)
    ]
    return [
        MarkerBin(
            index=index,
            marker_count=size,
            first_marker=first.name,
            last_marker=last.name,
            first_chromosome=first.chromosome,
            last_chromosome=last.chromosome,
        )
        for index, (size, first, last) in enumerate(ends)
    ]


def common_notes(
    request: PairScanRequest, pair_count: int, skipped: list[SkippedMarker]
) -> Iterator[ResultNote]:
    if not request.replicates:
        yield ResultNote(
            "not_adjusted",
            f"Without replicates no p-value allows for the {counted(pair_count, 'pair')}, and asymptotic ones can be "
            "far too small where cells are sparse. Use them to rank the pairs only.",
        )
    if request.test == "overall":
        yield ResultNote(
            "includes_main_effects",
            "The overall test reacts to either locus alone, so a strong locus leads the pairs with almost any partner.",
        )
    if names := [marker.name for marker in skipped if marker.reason == "unreadable"]:
        yield ResultNote(
            "unreadable_columns",
            f"Some labels in {examples(names)} are not genotypes of two alleles. The table of skipped markers says which.",
        )


def _notes(scan: PackedScan, reading: Reading, leading: list[Ints]) -> Iterator[ResultNote]:
    """`leading` holds the cell counts of the significant pairs or, without any, of the best."""
    yield from common_notes(scan.request, scan.pairs.pair_count, reading.skipped)
    if any(totals[totals > 0].min() < SPARSE_CELL for totals in leading):
        yield ResultNote(
            "sparse_cells",
            f"A leading pair has a cell of under {SPARSE_CELL} samples, and may rest on it. Its interaction test "
            "shows the cells, and allows for a rare genotype's own variance.",
        )
    if scan.request.test != "overall" and any(
        (association(totals.astype(float), True).p_value_asymptotic or 0.0) < LINKED for totals in leading
    ):
        yield ResultNote(
            "associated_loci",
            "The loci of a leading pair are associated with each other. Where they may be linked, their "
            "interaction was judged beyond what one untyped variant could explain.",
        )


def _on_the_tail(scan: PackedScan, family: FamilyWise | None, null: Null) -> Iterator[ResultNote]:
    if null.ranked:
        yield ResultNote(
            "ranked_residuals",
            "The trait has extreme values, so the pairs were ranked and judged by the normal scores of what the covariates "
            "and single loci leave of it. The plain statistics are those of the values as they are.",
        )
    alpha = scan.request.alpha
    if (
        family
        and family.passes
        and family.threshold(alpha) > HEAVY_TAIL * math.log(scan.pairs.pair_count / alpha)
    ):
        yield ResultNote(
            "strict_threshold",
            "In these data rare genotypes give very small p-values by chance, so the threshold is strict. "
            "The rank_normal transform, or a higher min_allele_frequency, would gain power.",
        )
