"""The result of `POST /v1/pair-scans`."""

import math
from typing import Any

import numpy as np

from twolocus.engine.arrays import Floats
from twolocus.engine.effects.interaction.association import association
from twolocus.engine.notes import Note
from twolocus.engine.scan.analysis import Pair, ScanResult
from twolocus.engine.scan.remarks import remarks
from twolocus.engine.scan.study import Study
from twolocus.workers.analyses.effects.result import LocusAssociation
from twolocus.workers.analyses.scan.loading import Reading
from twolocus.workers.analyses.scan.markers import SkippedMarker
from twolocus.workers.analyses.scan.request import PairScanRequest
from twolocus.workers.observations.accounting import SampleAccount
from twolocus.workers.observations.loci import LocusEcho
from twolocus.workers.observations.variable import comparable
from twolocus.workers.schema import AnyObject, ReplyModel, ResultNote
from twolocus.workers.tables.table import examples


class ScannedPair(ReplyModel):
    a: str
    """The earlier column."""
    b: str
    chromosome_a: str | None = None
    chromosome_b: str | None = None
    statistic: float
    """The likelihood ratio for a binary trait, and F for a quantitative one."""
    df: int
    residual_df: int | None = None
    p_value: float
    """The one to report: `p_value_adjusted`, or without replicates the unadjusted `p_value_asymptotic`."""
    p_value_asymptotic: float
    """Of this pair alone, from χ² or F."""
    log10_p_value: float
    """Of `p_value_asymptotic`, and exact even where that is too small for a number to hold."""
    p_value_adjusted: float | None = None
    """The chance that a scan without the tested effect finds any pair as good."""
    p_value_standard_error: float | None = None
    """Of `p_value_adjusted`, from the number of replicates."""
    significant: bool | None = None
    """Whether `p_value_adjusted` is within alpha."""
    sample_size: int
    """The samples that are called at both markers."""
    occupied_cells: int
    smallest_cell: int
    """The samples in the smallest occupied cell."""
    association: LocusAssociation
    follow_up: AnyObject
    """The request for this pair to `POST /v1/interaction-tests`. Without covariates, other analyses take it too."""


class ScanThreshold(ReplyModel):
    alpha: float
    p_value_asymptotic: float
    """A pair below this is significant at this family-wise error rate."""
    log10_p_value: float


class MarkerBin(ReplyModel):
    """A run of scanned markers, in the order of the dataset."""

    index: int
    marker_count: int
    first_marker: str
    last_marker: str
    first_chromosome: str | None = None
    last_chromosome: str | None = None


class GridCell(ReplyModel):
    """The smallest asymptotic p-value among the pairs of two bins."""

    bin_a: int
    bin_b: int
    """At least `bin_a`."""
    p_value_asymptotic: float
    log10_p_value: float


class PairScanResult(SampleAccount):
    summary: str
    trait_name: str
    trait_type: str
    test: str
    covariate_names: list[str]
    marker_count: int
    pair_count: int
    untestable_pair_count: int
    """Those of the pairs whose occupied cells leave the test no d.f., or that fit the trait exactly."""
    pairs: list[ScannedPair]
    """The best, by rising asymptotic p-value."""
    replicates: int
    thresholds: list[ScanThreshold]
    main_effect_markers: list[str]
    """Those whose single-locus effects the replicates keep, strongest first."""
    loci: list[LocusEcho]
    """How each marker of `pairs` was read."""
    skipped_markers: list[SkippedMarker]
    bins: list[MarkerBin]
    grid: list[GridCell]
    """Two bins with no tested pair between them have no entry."""
    notes: list[ResultNote]


def build_result(
    request: PairScanRequest, study: Study, reading: Reading, scan: ScanResult
) -> PairScanResult:
    pairs = [_pair(request, reading, pair) for pair in scan.pairs]
    shown = sorted({place for pair in scan.pairs for place in (pair.a, pair.b)})
    return PairScanResult(
        **dict(reading.account),
        summary=_summary(request, pairs, scan),
        trait_name=reading.trait_name,
        trait_type="binary" if study.binary else "quantitative",
        test=request.test,
        covariate_names=reading.covariate_names,
        marker_count=len(study.places),
        pair_count=scan.pair_count,
        untestable_pair_count=scan.untestable_count,
        pairs=pairs,
        replicates=request.replicates,
        thresholds=[
            ScanThreshold(alpha=alpha, **_p_values(score)) for alpha, score in scan.thresholds.items()
        ],
        main_effect_markers=[reading.loci[place].name for place in scan.null_loci],
        loci=[reading.loci[place] for place in shown],
        skipped_markers=reading.skipped,
        bins=_bins(study, reading),
        grid=_grid(scan.grid),
        notes=list(map(ResultNote.model_validate, [*remarks(study, scan), *_on_skipped(reading)])),
    )


def _on_skipped(reading: Reading) -> list[Note]:
    names = [marker.name for marker in reading.skipped if marker.reason == "unreadable"]
    message = f"Not scanned, for they do not read as markers of two alleles: {examples(names)}. See skipped_markers."
    return [Note("unreadable_columns", message)] if names else []


def _p_values(score: float) -> dict[str, float]:
    return {"p_value_asymptotic": math.exp(-score), "log10_p_value": 0.0 - score / math.log(10)}


def _pair(request: PairScanRequest, reading: Reading, pair: Pair) -> ScannedPair:
    a, b, tally = reading.loci[pair.a].name, reading.loci[pair.b].name, pair.adjusted
    counts, among = pair.totals, "all"
    if request.design == "case_control" and pair.affected is not None and (counts > pair.affected).any():
        counts, among = counts - pair.affected, "controls"
    return ScannedPair(
        a=a,
        b=b,
        chromosome_a=reading.chromosomes[pair.a],
        chromosome_b=reading.chromosomes[pair.b],
        statistic=pair.statistic,
        df=pair.df,
        residual_df=pair.residual_df,
        p_value=tally.p_value if tally else math.exp(-pair.score),
        **_p_values(pair.score),
        p_value_adjusted=tally.p_value if tally else None,
        p_value_standard_error=tally.standard_error if tally else None,
        significant=tally.p_value <= request.alpha if tally else None,
        sample_size=int(pair.totals.sum()),
        occupied_cells=int(np.count_nonzero(pair.totals)),
        smallest_cell=pair.smallest_cell,
        association=LocusAssociation.model_validate(association(counts.astype(np.float64), True, among)),
        follow_up=_follow_up(request, a, b),
    )


def _follow_up(request: PairScanRequest, a: str, b: str) -> dict[str, Any]:
    shared = {"dataset_id", "trait", "covariates", "categorical", "design"}
    body = request.model_dump(include=shared, exclude_none=True)
    coding = request.model_dump(include={"genotypes", "autosomal"}, exclude_defaults=True)
    used = set(map(comparable, [a, b, request.trait.column or "", *(request.covariates or [])]))
    if recodes := [recode for recode in request.recode or [] if comparable(recode.column) in used]:
        body["recode"] = [recode.model_dump(exclude_none=True) for recode in recodes]
    return body | {"a": {"column": a} | coding, "b": {"column": b} | coding}


def _bins(study: Study, reading: Reading) -> list[MarkerBin]:
    sizes = np.bincount(study.bins).tolist()
    return [
        MarkerBin(
            index=index,
            marker_count=size,
            first_marker=reading.loci[end - size].name,
            last_marker=reading.loci[end - 1].name,
            first_chromosome=reading.chromosomes[end - size],
            last_chromosome=reading.chromosomes[end - 1],
        )
        for index, (size, end) in enumerate(zip(sizes, np.cumsum(sizes).tolist(), strict=True))
    ]


def _grid(scores: Floats) -> list[GridCell]:
    return [
        GridCell(bin_a=a, bin_b=b, **_p_values(scores[a, b])) for a, b in np.argwhere(scores >= 0).tolist()
    ]


def _summary(request: PairScanRequest, pairs: list[ScannedPair], scan: ScanResult) -> str:
    if not pairs:
        return "No pair has enough occupied cells to be tested."
    best, tested = pairs[0], scan.pair_count - scan.untestable_count
    nominal = f"= {best.p_value_asymptotic:.2g}" if best.p_value_asymptotic > 1e-300 else "< 1e-300"
    opening = f"The best of {tested:,} tested pairs is {best.a} with {best.b} (asymptotic p {nominal}"
    if best.p_value_adjusted is None:
        return f"{opening}, not adjusted for the number of pairs)."
    count = sum(bool(pair.significant) for pair in pairs)
    verdict = {0: "No pair is", 1: "It alone is"}.get(count, f"{count:,} pairs are")
    if count == len(pairs) < tested:
        verdict = "Every listed pair, and perhaps more, is"
    level = f"significant at a family-wise error rate of {request.alpha:g}"
    return f"{opening}, adjusted p = {best.p_value_adjusted:.2g}). {verdict} {level}."
