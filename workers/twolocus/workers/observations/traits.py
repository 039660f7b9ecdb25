"""A column as a binary or a quantitative trait."""

import re
from collections import Counter

import numpy as np
from scipy import special

from twolocus.engine.arrays import Flags, Floats
from twolocus.workers.errors import InputError
from twolocus.workers.observations.request import Trait, TraitType
from twolocus.workers.observations.variable import Variable, comparable
from twolocus.workers.tables.table import examples

NO_STATUS = re.compile(
    r"-?9+|un(known|sure|certain|clear|determined)|indeterminate|inconclusive|pending|n\.?d|not (tested|done|known)"
)


def trait_type(trait: Trait, allowed: tuple[TraitType, ...], *, fixed_as_binary: bool = False) -> TraitType:
    """Never guessed from the values: declared, implied by other fields, or the only one that is allowed."""
    says_binary = any(
        field is not None for field in (trait.affected, trait.affected_below, trait.affected_above)
    )
    declared = trait.type or ("binary" if says_binary else "quantitative" if trait.transform else None)
    if declared and declared not in allowed:
        hint = (
            " A threshold, affected_below or affected_above, makes one binary."
            if declared == "quantitative"
            else ""
        )
        raise InputError(f"This needs a {allowed[0]} trait, not a {declared} one.{hint}", "/trait")
    if not declared and len(allowed) > 1 and not fixed_as_binary:
        raise InputError("Say whether the trait's type is binary or quantitative.", "/trait/type")
    return declared or ("binary" if "binary" in allowed else "quantitative")


def read_trait(variable: Variable, trait: Trait, kind: TraitType) -> Floats:
    """Each sample's value before any transform: 1 or 0 for a binary trait, and NaN where it is missing."""
    if kind == "quantitative":
        return variable.numbers()
    for threshold, beyond in ((trait.affected_below, np.less), (trait.affected_above, np.greater)):
        if threshold is not None:
            values = variable.numbers()
            return np.where(np.isnan(values), np.nan, beyond(values, threshold))
    return _statuses(variable, trait)


def _statuses(variable: Variable, trait: Trait) -> Floats:
    column = variable.column
    affected, unaffected = (label and comparable(label) for label in (trait.affected, trait.unaffected))
    statuses = [
        None if missing and comparable(label) not in (affected, unaffected) else comparable(label)
        for label, missing in zip(column.labels, variable.missing(), strict=True)
    ]
    if column.plink_status and "2" in statuses and affected in (None, "2", "1") and unaffected != "0":
        statuses = [None if status == "0" else status for status in statuses]
        affected = affected or "2"
    seen: Counter[str] = Counter()
    for status, count in zip(
        statuses, np.bincount(column.codes, minlength=len(statuses)).tolist(), strict=True
    ):
        if status:
            seen[status] += count
    if affected is None and variable.typed and seen.keys() <= {"0", "1", "false", "true"}:
        statuses = [{"true": "1", "false": "0", None: None}.get(status, status) for status in statuses]
        return np.array([float(status or "nan") for status in statuses])[column.codes]
    if not seen:
        return np.full(len(column.codes), np.nan)
    if affected is None:
        message = f"Say which status of {column.name} is affected, or give a threshold. It has {examples(sorted(seen))}."
        raise InputError(message, "/trait/affected")
    if affected not in seen and seen.keys() != {unaffected}:
        raise InputError(
            f"No sample has the status {trait.affected!r}, only {examples(sorted(seen))}.", "/trait/affected"
        )
    others = [status for status, _ in seen.most_common() if status != affected]
    unaffected = unaffected or next((status for status in others if not NO_STATUS.fullmatch(status)), None)
    if third := [status for status in others if status != unaffected]:
        label = column.labels[statuses.index(third[-1])]
        cause = (
            f"is a third status, neither {affected!r} nor clearly unaffected (all: {examples(sorted(seen))})."
        )
        raise variable.error(label, cause, "its status")
    return np.array([status == affected if status else np.nan for status in statuses], dtype=np.float64)[
        column.codes
    ]


def transformed(variable: Variable, trait: Trait, values: Floats, used: Flags) -> Floats:
    """The values of the samples in use; ranks are taken among those."""
    kept = values[used]
    if trait.transform == "rank_normal":
        # Blom's scores, with tied values sharing their mean rank.
        _, group, ties = np.unique(kept, return_inverse=True, return_counts=True)
        ranks = (np.cumsum(ties) - (ties - 1) / 2)[group]
        return np.asarray(special.ndtri((ranks - 0.375) / (len(kept) + 0.25)))
    if trait.transform is None:
        return kept
    if (outside := used & (values <= 0 if trait.transform == "log" else values < 0)).any():
        label = variable.column.labels[variable.column.codes[outside.argmax()]]
        raise variable.error(label, f"has no {trait.transform}.", "another value")
    return np.log(kept) if trait.transform == "log" else np.sqrt(kept)
