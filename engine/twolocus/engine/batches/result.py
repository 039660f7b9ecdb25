"""The result of a batch: one row for each item, and the items' own results on request."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from pydantic import PrivateAttr

from twolocus.engine.clustering.result import GenotypeClusteringResult
from twolocus.engine.errors import InputError
from twolocus.engine.interaction.result import InteractionTestResult
from twolocus.engine.reports.phrases import counted, evidence, joined
from twolocus.engine.reports.result import JobResult, Result
from twolocus.engine.scan.result import PairScanResult
from twolocus.engine.schema import AnyObject, JobReference, ReplyModel

MOST_NAMED = 5
SOUGHT = {
    "interaction_test": "an interaction",
    "genotype_clustering": "an effect of genotype",
    "pair_scan": "an interacting pair",
}


class BatchRow(ReplyModel):
    number: int
    """From 1."""
    trait: str | None = None
    a: str | None = None
    b: str | None = None
    """Of a scan, its best pair."""
    sample_size: int | None = None
    p_value: float | None = None
    """The item's own: of interaction, that genotype matters, or of a scan's best pair."""
    p_value_false_discovery: float | None = None
    """Benjamini and Hochberg's."""
    p_value_family_wise: float | None = None
    """Holm's."""
    verdict: str | None = None
    cluster_count: int | None = None
    summary: str | None = None
    """The item's own, which does not allow for the other items."""
    refusal: str | None = None
    """Why it has no result."""


class BatchItem(ReplyModel):
    """It has the one result that the batch's analysis gives."""

    number: int
    request: AnyObject
    """Posting this to the analysis's own route gives the item as a job of its own."""
    interaction_test: InteractionTestResult | None = None
    genotype_clustering: GenotypeClusteringResult | None = None
    pair_scan: PairScanResult | None = None


Finished = list[tuple[BatchRow, bytes]]
"""Some items' rows, each with the JSON of its `BatchItem` unless it was refused."""


class BatchResult(JobResult):
    items: list[BatchRow]
    tested_count: int
    """The items with a p-value, which the adjustments allow for."""
    items_per_part: int
    """How the service stores them."""
    _part: Callable[[int], Finished] = PrivateAttr()

    def keep(self, part: Callable[[type, int], Any]) -> None:
        self._part = partial(part, Finished)

    def stored_item(self, number: int, pointer: str = "/item") -> bytes:
        if not 1 <= number <= len(self.items):
            raise InputError(f"The batch has {counted(len(self.items), 'item')}.", pointer)
        if refusal := self.items[number - 1].refusal:
            raise InputError(f"Item {number} was refused. {refusal}", pointer)
        part, place = divmod(number - 1, self.items_per_part)
        return self._part(part)[place][1]

    def item(self, number: int, pointer: str = "/item") -> JobResult:
        """The full result of one item, from 1."""
        found: JobResult = getattr(
            BatchItem.model_validate_json(self.stored_item(number, pointer)), self.options["analysis"]
        )
        return found

    def referred_to(self, reference: JobReference, pointer: str) -> Result:
        if not reference.item:
            raise InputError("That job is a batch, so say which of its items is meant.", f"{pointer}/item")
        return self.item(reference.item, f"{pointer}/item")

    def download(self, name: str) -> Iterator[bytes] | None:
        """`item-3-report.html` is the report of the third item, and so for its other artifacts."""
        wanted = re.fullmatch(r"item-([1-9][0-9]{0,8})-(.+)", name)
        if not wanted or int(wanted[1]) > len(self.items) or self.items[int(wanted[1]) - 1].refusal:
            return None
        item = self.item(int(wanted[1]))
        return map(item.artifact, [wanted[2]]) if wanted[2] in item.presentation().artifacts() else None

    def ranked(self) -> list[BatchRow]:
        return sorted(self.items, key=lambda row: 2 if row.p_value is None else row.p_value)

    def label(self, row: BatchRow) -> str:
        pair = joined([name for name in (row.a, row.b) if name], "with") * ("pairs" in self.options)
        return joined(
            [part for part in (pair, (row.trait or "") * ("traits" in self.options)) if part], "for"
        )

    def finding(self) -> str:
        refused = [row for row in self.items if row.refusal]
        ending = (
            f" {counted(len(refused), 'item was', 'items were')} refused; the first is {self.label(refused[0])}: {(refused[0].refusal or '').splitlines()[0]}"
            if refused
            else ""
        )
        if untested := len(self.items) - len(refused) - self.tested_count:
            ending = f" {counted(untested, 'item has', 'items have')} no p-value.{ending}"
        if not self.tested_count:
            return f"Nothing could be tested.{ending}"
        alpha, ranked, asked = (
            self.options["alpha"],
            self.ranked()[: self.tested_count],
            self.options["request"],
        )
        found = [row for row in ranked if (row.p_value_false_discovery or 0) <= alpha]
        tested = counted(
            self.tested_count,
            "test"
            if {"traits", "pairs"} <= self.options.keys() or "exposure" in asked
            else "trait"
            if "traits" in self.options
            else "pair",
        )
        sought = SOUGHT[self.options["analysis"]]
        if asked.get("test") and self.options["analysis"] == "interaction_test":
            sought = "the chosen effects"
        elif asked.get("test") == "overall":
            sought = "an associated pair"
        level = f"at a false discovery rate of {alpha:g}"
        if not found:
            best = (
                f"The best is {self.label(ranked[0])} ({evidence(ranked[0].p_value or 0)} before adjustment)."
            )
            if self.tested_count == 1:
                return f"The one test does not show {sought} ({evidence(ranked[0].p_value or 0)}).{ending}"
            return f"None of {tested} shows {sought} {level}. {best}{ending}"
        names = joined(
            [
                *map(self.label, found[:MOST_NAMED]),
                *[f"{len(found) - MOST_NAMED:,} more"] * (len(found) > MOST_NAMED),
            ]
        )
        firm = sum((row.p_value_family_wise or 0) <= alpha for row in found)
        on_scale = sum(row.verdict == "scale_dependent" for row in found)
        return (
            f"Of {tested}, {counted(len(found), 'shows', 'show')} {sought} {level}: {names}. "
            f"At that family-wise error rate, {counted(firm, 'does', 'do')}."
            + f" In {on_scale:,} the loci may add up on another scale." * bool(on_scale)
            + ending
        )
