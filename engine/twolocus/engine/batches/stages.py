"""A batch from end to end."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import stats

from twolocus.engine import limits
from twolocus.engine.analysis import Analysis
from twolocus.engine.arrays import Floats
from twolocus.engine.batches.items import BATCHED, run_item
from twolocus.engine.batches.presentation import present
from twolocus.engine.batches.request import EXAMPLE, BatchRequest
from twolocus.engine.batches.result import BatchResult, Finished
from twolocus.engine.data.dataset import Columns
from twolocus.engine.errors import InputError, validated
from twolocus.engine.stages import Chunk, Schedule, Stage

TESTS_PER_CHUNK = 10
ITEMS_TRIED = 100
STORED_BYTES = {"interaction_test": 8000, "genotype_clustering": 20_000, "pair_scan": 200_000}


def prepare(request: BatchRequest, dataset: Columns | None) -> Stage:
    """A batch is refused if none of its first items' requests is valid. Any other fault is one item's refusal."""
    assert dataset, "The request cannot be made without one"
    _require_a_valid_item(request)
    each = TESTS_PER_CHUNK if request.analysis == "interaction_test" else 1
    return RunItems(Schedule(request.count, 1, each, 1), request, dataset)


def _require_a_valid_item(request: BatchRequest) -> None:
    errors = []
    for index in range(min(request.count, ITEMS_TRIED)):
        try:
            validated(BATCHED[request.analysis].request_type, request.fields_of(index))
        except InputError as error:
            errors.append(error)
        else:
            return
    for fault in errors[0].faults:
        fault.pointer = f"/request{fault.pointer or ''}"
    raise errors[0]


@dataclass(frozen=True)
class RunItems(Stage):
    request: BatchRequest
    dataset: Columns

    @property
    def kept_bytes(self) -> int:
        return self.request.count * STORED_BYTES[self.request.analysis]

    @cached_property
    def _shared(self) -> Columns:
        return self.dataset.remembering(each.column or "" for each in self.request.traits or ())

    def run(self, chunk: Chunk) -> Finished:
        request, seconds = self.request, limits.BATCH_ITEM_SECONDS / self.schedule.points_per_chunk
        return [
            run_item(
                request.analysis, request.fields_of(index), self._shared, index + 1, request.alpha, seconds
            )
            for index in chunk.points
        ]

    def combine(self, parts: Iterator[Finished]) -> BatchResult:
        rows = [row.model_copy() for part in parts for row, _ in part]
        tested = [row for row in rows if row.p_value is not None]
        p_values = np.array([row.p_value for row in tested], np.float64)
        adjusted = zip(
            tested, stats.false_discovery_control(p_values).tolist(), holm(p_values).tolist(), strict=True
        )
        for row, false_discovery, family_wise in adjusted:
            row.p_value_false_discovery, row.p_value_family_wise = false_discovery, family_wise
        return BatchResult(
            items=rows, tested_count=len(tested), items_per_part=self.schedule.points_per_chunk, notes=[]
        )


def holm(p_values: Floats) -> Floats:
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted


batch = Analysis(
    name="batch",
    kind="batch",
    route="batches",
    description="Run an interaction test, a clustering or a scan for many traits or pairs, and adjust for their number.",
    request_type=BatchRequest,
    result_type=BatchResult,
    prepare=prepare,
    present=present,
    examples={"Three pairs of the built-in example dataset": EXAMPLE},
    keeps_parts=True,
)
