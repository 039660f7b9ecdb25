"""Every sample is either used, or excluded for one stated reason."""

from collections.abc import Callable, Sequence
from typing import Literal, get_args

import numpy as np

from twolocus.engine.arrays import Flags, Ints
from twolocus.engine.data.loci import LocusEcho
from twolocus.engine.data.relatives import Relatives
from twolocus.engine.errors import InputError
from twolocus.engine.schema import ReplyModel


class Exclusion(ReplyModel):
    reason: str
    """not_selected, missing_condition, duplicate_id, unmatched_id, missing_trait, missing_genotype, ambiguous_genotype, missing_covariate, small_group or outlier."""
    column: str | None = None
    count: int
    samples: list[str]
    """Their ids or, without ids, their rows."""


class Genotyping(ReplyModel):
    """How missing calls and sex chromosomes were dealt with."""

    cross: str | None = None
    """f2, backcross, riself, risib or dh, if the markers of a cross gave the genotypes' probabilities."""
    untyped_count: int = 0
    """The samples that lack a call, and were used all the same."""
    x_within: list[str] | None = None
    """The groups that X was analysed within."""

    def in_words(self) -> list[str]:
        words = [f"the unknown genotypes of {self.untyped_count:,} sample{'s' * (self.untyped_count > 1)}"]
        return words * bool(self.untyped_count) + ["sex, within which X was analysed"] * bool(self.x_within)


class SampleAccount(ReplyModel):
    sample_size: int
    excluded_count: int
    exclusions: list[Exclusion]
    """A sample is listed under the first reason that applies."""
    relatives: Relatives | None = None
    """Absent if the samples were taken to be unrelated."""
    genotyping: Genotyping | None = None

    def allowed_for(self) -> list[str]:
        return [words for part in (self.genotyping, self.relatives) if part for words in part.in_words()]


class Account(SampleAccount):
    """The base of every result of observed data."""

    a: LocusEcho
    b: LocusEcho | None = None
    trait_name: str


Reason = Literal[
    "not_selected",
    "missing_condition",
    "duplicate_id",
    "unmatched_id",
    "missing_trait",
    "ambiguous_genotype",
    "missing_genotype",
    "missing_covariate",
    "small_group",
]
Lacks = dict[tuple[Reason, str | None], Flags]
"""The samples that cannot be used, by the reason and the column at fault."""
PRECEDENCE = {reason: place for place, reason in enumerate(get_args(Reason))}
PRECEDENCE["missing_genotype"] = PRECEDENCE["ambiguous_genotype"]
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


IN_WORDS = {
    "missing_condition": "with no {} to select them by",
    "duplicate_id": "whose id repeats with other genotypes or in two files",
    "unmatched_id": "absent from one of the files",
    "missing_trait": "with no value of {}",
    "ambiguous_genotype": "with an ambiguous call at {}",
    "missing_genotype": "with no call at {}",
    "missing_covariate": "with no value of {}",
    "small_group": "in a group of {} that is too small for a test of X",
    "outlier": "with a gross outlier in {}",
}


def heavy_losses(sample_size: int, exclusions: Sequence[Exclusion]) -> str:
    """A sentence to open a summary with, if over a fifth of the samples that were asked for could not be used."""
    lost = sorted(
        (each for each in exclusions if each.reason != "not_selected"), key=lambda each: -each.count
    )
    count = sum(each.count for each in lost)
    if 5 * count <= (total := sample_size + count):
        return ""
    causes = [
        f"{each.count:,} {IN_WORDS[each.reason].format(each.column or 'any marker')}" for each in lost[:3]
    ]
    listed = ", ".join(causes) + ", and others" * (len(lost) > 3)
    return f"Of {total:,} samples, {count:,} ({count / total:.0%}) could not be used: {listed}. "
