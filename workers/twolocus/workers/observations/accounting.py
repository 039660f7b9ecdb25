"""Every sample is either used, or excluded for one stated reason."""

from collections.abc import Callable

import numpy as np

from twolocus.engine.arrays import Flags, Ints
from twolocus.workers.errors import InputError
from twolocus.workers.observations.loci import LocusEcho
from twolocus.workers.schema import ReplyModel


class Exclusion(ReplyModel):
    reason: str
    """duplicate_id, unmatched_id, missing_trait, missing_genotype, ambiguous_genotype or missing_covariate."""
    column: str | None = None
    count: int
    samples: list[str]
    """Their ids or, without ids, their rows."""


class SampleAccount(ReplyModel):
    sample_size: int
    excluded_count: int
    exclusions: list[Exclusion]
    """A sample is listed under the first reason that applies."""


class Account(SampleAccount):
    """The base of every result of observed data."""

    a: LocusEcho
    b: LocusEcho | None = None
    trait_name: str


class Ledger:
    def __init__(self, sizes: Ints, name: Callable[[int], str]) -> None:
        """`sizes` gives the number of samples in each entry, which for cells is not 1."""
        self._sizes, self._name = sizes, name
        self._exclusions: list[Exclusion] = []
        self.used: Flags = sizes > 0

    def exclude(self, which: Flags, reason: str, column: str | None = None) -> None:
        if (newly := which & self.used).any():
            names = list(map(self._name, np.flatnonzero(newly).tolist()))
            count = int(self._sizes[newly].sum())
            self._exclusions.append(Exclusion(reason=reason, column=column, count=count, samples=names))
            self.used = self.used & ~newly

    def close(self) -> SampleAccount:
        if not self.used.any():
            reasons = ", ".join(
                f"{e.count} {e.reason}" + (f" in {e.column}" if e.column else "") for e in self._exclusions
            )
            hint = (
                " If each row is its own sample, upload again with ignore_ids."
                if "duplicate_id" in reasons
                else ""
            )
            raise InputError(f"No sample is left to analyse ({reasons or 'every total is 0'}).{hint}")
        excluded = sum(exclusion.count for exclusion in self._exclusions)
        return SampleAccount(
            sample_size=self._sizes[self.used].sum(), excluded_count=excluded, exclusions=self._exclusions
        )
