"""Running one item of a batch from end to end, and summing it up in a row."""

from typing import Any

from twolocus.engine.analysis import Analysis
from twolocus.engine.batches.result import BatchItem, BatchRow
from twolocus.engine.clustering.result import GenotypeClusteringResult
from twolocus.engine.clustering.stages import cluster_genotypes
from twolocus.engine.data.dataset import Columns
from twolocus.engine.errors import InputError, validated
from twolocus.engine.interaction.result import InteractionTestResult
from twolocus.engine.interaction.stages import interaction_test
from twolocus.engine.reports.result import JobResult
from twolocus.engine.resampling import is_at_floor
from twolocus.engine.scan.result import PairScanResult
from twolocus.engine.scan.stages import scan_pairs
from twolocus.engine.stages import CHUNK_SECONDS, Stage, require_time

BATCHED: dict[str, Analysis[Any, Any]] = {
    each.kind: each for each in (interaction_test, cluster_genotypes, scan_pairs)
}
HOPELESS = 0.15
"""An item whose trial gives a larger p-value gets no more replicates. No adjustment could make it significant."""


def run_item(
    kind: str, fields: dict[str, Any], dataset: Columns, number: int, alpha: float, seconds: float
) -> tuple[BatchRow, bytes]:
    analysis = BATCHED[kind]
    names = {role: (fields.get(role) or {}).get("column") for role in ("trait", "a", "b")}
    try:
        request = validated(analysis.request_type, fields)
        trial = None if "replicates" in fields or max(alpha, request.alpha) > HOPELESS else request.trial()
        for attempt in filter(None, (trial, request)):
            result = _finished(analysis.prepare(attempt, dataset), seconds).stamp(
                attempt, dataset.content_hash
            )
            if ((row := _row_of(result)).get("p_value") or 0) > HOPELESS:
                break
    except InputError as error:
        return BatchRow(number=number, **names, refusal=str(error)), b""
    item = BatchItem(
        number=number, request=request.model_dump(mode="json", exclude_none=True), **{kind: result}
    )
    return BatchRow(number=number, **names | row, summary=result.summary), item.to_json()


def _finished(stage: Any, limit: float) -> JobResult:
    spent = 0.0
    while isinstance(stage, Stage):
        own = len(stage.schedule) * CHUNK_SECONDS
        spent += own + stage.combining_seconds
        require_time(spent + own * stage.later_share, limit, "This item", "Send it as a job of its own.", "")
        stage = stage.combine(map(stage.run, stage.schedule))
    assert isinstance(stage, JobResult)
    return stage


def _row_of(result: JobResult) -> dict[str, Any]:
    """A p-value at the floor of its replicates could never pass an adjustment for many items, so its tail stands in."""
    row = result.model_dump(include={"sample_size", "cluster_count"}) | {
        "trait": getattr(result, "trait_name", None)
    }
    match result:
        case InteractionTestResult(tests=tests):
            test = next((each for each in tests if each.name == "chosen"), tests[0])
            return row | {"p_value": test.p_value, "verdict": result.scale_check.verdict}
        case GenotypeClusteringResult(p_value=float(p_value), p_value_asymptotic=tail):
            at_floor = is_at_floor(p_value, result.options["replicates"])
            return row | {"p_value": _least(p_value, tail if at_floor else None)}
        case PairScanResult(peaks=[_, *_] as peaks, single_loci=[_, *_]) if result.test != "overall":
            peak = min(peaks, key=lambda each: (each.p_value or 1, -(each.lod_joint or 0)))
            row |= peak.model_dump(include={"a", "b", "verdict"})
            return row | {"p_value": _least(peak.p_value, peak.p_value_follow_up)}
        case PairScanResult(pairs=[best, *_]):
            p_value = best.p_value_adjusted or min(best.p_value * result.pair_count, 1)
            row |= best.model_dump(include={"a", "b", "verdict"})
            return row | {"p_value": _least(p_value, best.p_value_follow_up)}
    return row


def _least(p_value: float | None, tail: float | None) -> float | None:
    return p_value if p_value is None or tail is None else min(p_value, tail)
