"""A column as a binary or a quantitative trait."""

import json
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from twolocus.engine.arrays import Flags, Floats, Ints
from twolocus.engine.data.labels import comparable
from twolocus.engine.data.request import Trait, TraitType
from twolocus.engine.data.table import examples
from twolocus.engine.data.variable import MOST_LISTED, Variable
from twolocus.engine.errors import InputError

NO_STATUS = re.compile(
    r"-?9+|un(known|sure|certain|clear|determined)|indeterminate|inconclusive|pending|n\.?d|not (tested|done|known)"
)


@dataclass(frozen=True)
class Measured:
    variable: Variable
    kind: TraitType
    values: Floats
    """Before any transform: 1 or 0 for a binary trait, and NaN where it is missing."""
    transform: str | None
    censoring: Ints | None = None
    """If any value is only a limit: -1 where the truth is below it, 1 above, and else 0."""

    @classmethod
    def of(
        cls, variable: Variable, trait: Trait, allowed: tuple[TraitType, ...], *, censored: bool = False
    ) -> "Measured":
        """`censored` says whether the analysis can take a quantitative trait with such values."""
        kind = _trait_type(trait, allowed, fixed_as_binary=variable.column.plink_status)
        if trait.affected_below is not None or trait.affected_above is not None:
            return cls(variable, kind, _beyond_threshold(variable, trait), None)
        if kind == "quantitative" and censored:
            values, sides = variable.censored_numbers(trait.floor, trait.ceiling)
            return cls(variable, kind, values, trait.rescaling, sides if sides.any() else None)
        if limits := trait.model_dump(include={"floor", "ceiling"}, exclude_none=True):
            message = "Only a clustering, an interaction test of a measurement, or a threshold, takes censored values."
            raise InputError(message, f"/trait/{min(limits)}")
        values = variable.numbers() if kind == "quantitative" else _statuses(variable, trait)
        return cls(variable, kind, values, trait.rescaling)

    @property
    def name(self) -> str:
        name = "trait" if self.variable.typed else self.variable.column.name
        return f"{self.transform}({name})" if self.transform else name

    def transformed(self, used: Flags) -> Floats:
        """The values of the samples in use; ranks are taken among those."""
        if self.transform is None:
            return self.values[used]
        if (outside := used & ~DOMAINS[self.transform](self.values)).any():
            column = self.variable.column
            raise self.variable.error(
                [column.labels[code] for code in column.codes[outside]],
                f"has no {self.transform}.",
                "another value",
            )
        return rescaled(self.transform, self.values[used], self.censoring_of(used))

    def censoring_of(self, used: Flags) -> Ints | None:
        return None if self.censoring is None or not self.censoring[used].any() else self.censoring[used]


DOMAINS: dict[str, Callable[[Floats], Flags]] = {
    "sqrt": lambda values: values >= 0,
    "log": lambda values: values > 0,
    "rank_normal": np.isfinite,
}
"""The values that each transform takes."""


def rescaled(transform: str, values: Floats, censoring: Ints | None = None) -> Floats:
    if transform != "rank_normal":
        return np.log(values) if transform == "log" else np.sqrt(values)
    # Blom's scores. Tied values share their mean rank, but a limit stands at the inner edge of its ties.
    _, group, ties = np.unique(values, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(ties) - (ties - 1) / 2)[group]
    if censoring is not None:
        ranks -= censoring * ties[group] / 2
    return np.asarray(special.ndtri((ranks - 0.375) / (len(values) + 0.25)))


def _trait_type(trait: Trait, allowed: tuple[TraitType, ...], *, fixed_as_binary: bool) -> TraitType:
    """Never guessed from the values: declared, implied by other fields, or the only one that is allowed."""
    says_binary = any(
        field is not None for field in (trait.affected, trait.affected_below, trait.affected_above)
    )
    measured = trait.transform or trait.floor is not None or trait.ceiling is not None
    declared = trait.type or ("binary" if says_binary else "quantitative" if measured else None)
    if declared and declared not in allowed:
        hint = (
            " A threshold, affected_below or affected_above, makes one binary."
            if declared == "quantitative"
            else ""
        )
        raise InputError(f"This needs a {allowed[0]} trait, not a {declared} one.{hint}", "/trait")
    if not declared and len(allowed) > 1 and not fixed_as_binary:
        column = json.dumps(trait.column, ensure_ascii=False)
        forms = f', as in {{"column": {column}, "type": "quantitative"}} or {{"column": {column}, "affected": "case"}}'
        hint = forms if trait.column else ""
        raise InputError(f"Say whether the trait's type is binary or quantitative{hint}.", "/trait/type")
    return declared or ("binary" if "binary" in allowed else "quantitative")


def _beyond_threshold(variable: Variable, trait: Trait) -> Floats:
    """A censored value has a status if all that it could be lies on one side of the threshold."""
    values, sides = variable.censored_numbers(trait.floor, trait.ceiling)
    side, threshold = (
        (1, trait.affected_above) if trait.affected_below is None else (-1, trait.affected_below)
    )
    assert threshold is not None
    if (open_ := sides * (threshold - values) > 0).any():
        labels = [variable.column.labels[code] for code in variable.column.codes[open_]]
        raise variable.error(
            labels, f"is censored, and could lie on either side of {threshold:g}.", "a number"
        )
    affected = (side * (values - threshold) > 0) | (sides == side)
    return np.where(np.isnan(values), np.nan, affected)


def _statuses(variable: Variable, trait: Trait) -> Floats:
    column = variable.column
    affected, unaffected = (label and comparable(label) for label in (trait.affected, trait.unaffected))
    statuses = [
        None if missing and comparable(label) not in (affected, unaffected) else comparable(label)
        for label, missing in zip(column.labels, variable.missing, strict=True)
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
        labels = [column.labels[statuses.index(status)] for status in third[::-1][: MOST_LISTED + 2]]
        cause = (
            f"is a third status, neither {affected!r} nor clearly unaffected (all: {examples(sorted(seen))})."
        )
        raise variable.error(labels, cause, "its status")
    return np.array([status == affected if status else np.nan for status in statuses], dtype=np.float64)[
        column.codes
    ]
