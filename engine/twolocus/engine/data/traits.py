"""A column as a binary or a quantitative trait."""

import json
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from twolocus.engine.arrays import Flags, Floats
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

    @classmethod
    def of(cls, variable: Variable, trait: Trait, allowed: tuple[TraitType, ...]) -> "Measured":
        kind = _trait_type(trait, allowed, fixed_as_binary=variable.column.plink_status)
        return cls(variable, kind, _values(variable, trait, kind), trait.transform)

    @property
    def name(self) -> str:
        name = "trait" if self.variable.typed else self.variable.column.name
        return f"{self.transform}({name})" if self.transform else name

    def transformed(self, used: Flags) -> Floats:
        """The values of the samples in use; ranks are taken among those."""
        if self.transform is None:
            return self.values[used]
        transform, is_defined = TRANSFORMS[self.transform]
        if (outside := used & ~is_defined(self.values)).any():
            column = self.variable.column
            raise self.variable.error(
                [column.labels[code] for code in column.codes[outside]],
                f"has no {self.transform}.",
                "another value",
            )
        return transform(self.values[used])


def _normal_scores(values: Floats) -> Floats:
    """Blom's, with tied values sharing their mean rank."""
    _, group, ties = np.unique(values, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(ties) - (ties - 1) / 2)[group]
    return np.asarray(special.ndtri((ranks - 0.375) / (len(values) + 0.25)))


TRANSFORMS: dict[str, tuple[Callable[[Floats], Floats], Callable[[Floats], Flags]]] = {
    "sqrt": (np.sqrt, lambda values: values >= 0),
    "log": (np.log, lambda values: values > 0),
    "rank_normal": (_normal_scores, np.isfinite),
}
"""Each with the values that it takes."""


def _trait_type(trait: Trait, allowed: tuple[TraitType, ...], *, fixed_as_binary: bool) -> TraitType:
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
        column = json.dumps(trait.column, ensure_ascii=False)
        forms = f', as in {{"column": {column}, "type": "quantitative"}} or {{"column": {column}, "affected": "case"}}'
        hint = forms if trait.column else ""
        raise InputError(f"Say whether the trait's type is binary or quantitative{hint}.", "/trait/type")
    return declared or ("binary" if "binary" in allowed else "quantitative")


def _values(variable: Variable, trait: Trait, kind: TraitType) -> Floats:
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
