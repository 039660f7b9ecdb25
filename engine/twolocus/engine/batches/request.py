"""The request of a batch, and that of each of its items."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from twolocus.engine import limits
from twolocus.engine.data.example import EXAMPLE_ID
from twolocus.engine.data.loading import LOCUS_ROLES
from twolocus.engine.data.request import Locus, Picking, Trait
from twolocus.engine.schema import Alpha, AnyObject, JobRequest, Label, RequestModel

NOT_SHARED = {"cells", "samples", "seed", "labels", "webhook_url"}


def _as_column(given: object) -> object:
    return {"column": given} if isinstance(given, str) else given


class LocusPair(RequestModel):
    a: Annotated[Locus, BeforeValidator(_as_column)]
    b: Annotated[Locus | None, BeforeValidator(_as_column)] = None
    picked_from: Picking | None = None
    """That of its `follow_up`, if a scan picked it."""


class BatchRequest(JobRequest):
    dataset_id: Label
    analysis: Literal["interaction_test", "genotype_clustering", "pair_scan"] = "interaction_test"
    request: AnyObject = Field(default_factory=dict)
    """The fields of that analysis which all the items share."""
    traits: list[Annotated[Trait, BeforeValidator(_as_column)]] | None = Field(
        None, min_length=1, max_length=limits.BATCH_ITEMS
    )
    """Each adds its fields to those of the request's `trait`. A name stands for its column."""
    pairs: list[LocusPair] | None = Field(None, min_length=1, max_length=limits.BATCH_ITEMS)
    """Each adds its fields to those of the request's `a` and `b`. With `traits` too, each pair is analysed for each trait."""
    alpha: Alpha = 0.05
    """The false discovery rate, and the family-wise error rate, over all the items."""

    @model_validator(mode="after")
    def _has_items(self) -> Self:
        if not (self.traits or self.pairs):
            raise ValueError("Give traits, pairs or both.")
        if self.pairs and self.analysis == "pair_scan":
            raise ValueError("A scan takes every pair. To test some, use the analysis interaction_test.")
        if self.count > limits.BATCH_ITEMS:
            raise ValueError(f"These are {self.count:,} items, and the limit is {limits.BATCH_ITEMS:,}.")
        if stray := NOT_SHARED & self.request.keys():
            raise ValueError(f"{min(stray)} does not belong in the request of a batch's items.")
        if self.request.get("dataset_id", self.dataset_id) != self.dataset_id:
            raise ValueError("The request names another dataset than the batch does.")
        return self

    @property
    def count(self) -> int:
        return len(self.traits or [None]) * len(self.pairs or [None])

    def fields_of(self, index: int) -> dict[str, Any]:
        """The traits change fastest."""
        named = {
            name: _as_column(self.request[name])
            for name in (*LOCUS_ROLES, "trait", "exposure")
            if name in self.request
        }
        fields = self.request | named | {"dataset_id": self.dataset_id, "seed": self.seed}
        pair, trait = divmod(index, len(self.traits or [None]))
        if self.pairs:
            for name, own in self.pairs[pair].model_dump(exclude_defaults=True).items():
                fields[name] = (shared if isinstance(shared := fields.get(name), dict) else {}) | own
        if self.traits and isinstance(shared := fields.get("trait") or {}, dict):
            fields["trait"] = shared | self.traits[trait].model_dump(exclude_none=True)
        # A status coded 0 and 1 would pass for a marker in the scans of the other traits.
        if (
            self.analysis == "pair_scan"
            and not fields.get("markers")
            and isinstance(excluded := fields.get("exclude") or [], list)
        ):
            fields["exclude"] = [
                *excluded,
                *dict.fromkeys(each.column for each in self.traits or () if each.column),
            ]
        return fields


EXAMPLE = {
    "dataset_id": EXAMPLE_ID,
    "request": {"trait": {"column": "status", "affected": "case"}},
    "pairs": [{"a": {"column": f"snp{number}"}, "b": {"column": f"snp{number + 1}"}} for number in (1, 3, 5)],
    "seed": 1,
}
