"""Every sample is either used, or excluded for one stated reason."""

from collections.abc import Callable
from typing import Literal, get_args

import numpy as np

from twolocus.engine.arrays import Flags, Ints
from twolocus.engine.data.loci import LocusEcho
from twolocus.engine.errors import InputError
from twolocus.engine.schema import ReplyModel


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


Reason = Literal[
    "duplicate_id",
    "unmatched_id",
    "missing_trait",
    "ambiguous_genotype",
    "missing_genotype",
    "missing_covariate",
]
Lacks = dict[tuple[Reason, str | None], Flags]
"""The samples that cannot be used, by the reason and the column at fault."""
PRECEDENCE = {reason: place for place, reason in enumerate(get_args(Reason))} | {"missing_genotype": 3}
"""The two faults of a call rank alike, so that they are listed locus by locus."""


def settle(sizes: Ints, lacks: Lacks, name: Callable[[int], str]) -> tuple[SampleAccount, Flags]:
    """The account, and the entries in use. `sizes` counts the samples of each entry, which for a cell is not 1."""
    used, exclusions = sizes > 0, []
    for reason, column in sorted(lacks, key=lambda lack: PRECEDENCE[lack[0]]):
        if (newly := lacks[reason, column] & used).any():
            names = list(map(name, np.flatnonzero(newly).tolist()))
            exclusions.append(
                Exclusion(reason=reason, column=column, count=sizes[newly].sum(), samples=names)
            )
            used = used & ~newly
    if not used.any():
        reasons = ", ".join(f"{e.count} {e.reason}" + f" in {e.column}" * bool(e.column) for e in exclusions)
        hint = " If each row is its own sample, upload or read the data again with ignore_ids." * (
            "duplicate_id" in reasons
        )
        raise InputError(f"No sample is left to analyse ({reasons or 'every total is 0'}).{hint}")
    excluded = sum(exclusion.count for exclusion in exclusions)
    return SampleAccount(sample_size=sizes[used].sum(), excluded_count=excluded, exclusions=exclusions), used
