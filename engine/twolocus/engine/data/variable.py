"""A column that knows where it came from, so that a fault in it can be pointed to."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from twolocus.engine.arrays import Flags, Floats
from twolocus.engine.data.labels import comparable, missing_labels, read_numbers
from twolocus.engine.data.request import Recode
from twolocus.engine.data.table import Column
from twolocus.engine.errors import InputError

CENSORED = re.compile(r"[<>≤≥].*|b?l?lo[dq]|u?loq|blq|bql|bdl|n\.?d\.?", re.IGNORECASE)
REPEATED_DIGITS = [
    float(digit * count + tenth) for digit in "789" for count in range(2, 7) for tenth in ("", f".{digit}")
]
MISSING_CODES = [-1, -7, -8, -9, *REPEATED_DIGITS, *(-code for code in REPEATED_DIGITS)]


@dataclass(frozen=True)
class Variable:
    column: Column
    pointer: str
    """The part of the request that describes it."""
    locate: Callable[[str, int], InputError]
    """Makes an error that points to one sample's value."""
    decimal_mark: str | None = None
    typed: bool = False
    """It came as JSON, where a missing value has no need of a code."""
    declared: frozenset[str] = frozenset()
    """Labels that the caller vouches for."""

    def recoded(self, recodes: Sequence[Recode]) -> "Variable":
        meant = {
            comparable(r.label): r.to or ""
            for r in recodes
            if comparable(r.column) == comparable(self.column.name)
        }
        if not meant:
            return self
        exact = {r.label: r.to or "" for r in recodes if comparable(r.column) == comparable(self.column.name)}
        labels = [exact.get(label, meant.get(comparable(label), label)) for label in self.column.labels]
        return replace(
            self, column=replace(self.column, labels=labels), declared=frozenset(meant.values()) - {""}
        )

    @cached_property
    def missing(self) -> Flags:
        """For each label. One that no sample has counts as missing."""
        labels = self.column.labels
        missing = missing_labels(labels)
        if self.declared:
            missing &= [label not in self.declared for label in labels]
        return np.asarray(missing | (np.bincount(self.column.codes, minlength=len(labels)) == 0))

    def error(self, label: str, cause: str, recode_to: str | None = None) -> InputError:
        """Points to the first sample with this label, and shows how to declare it."""
        codes = [code for code, other in enumerate(self.column.labels) if other == label]
        entry = json.dumps({"column": self.column.name, "label": label[:200]}, ensure_ascii=False)
        advice = f"If it is missing, add {entry} to recode" + (
            f'; if not, also give "to": {recode_to}.' if recode_to else "."
        )
        return self.locate(
            f"{label[:200]!r} {cause} {advice}", int(np.isin(self.column.codes, codes).argmax())
        )

    def numbers(self) -> Floats:
        """Each sample's number, or NaN where it is missing."""
        labels, missing = self.column.labels, self.missing
        values, ambiguous = read_numbers(labels, self.decimal_mark)
        if (unread := np.isnan(values) & ~missing).any():
            label = labels[unread.argmax()]
            if ambiguous[unread.argmax()]:
                raise self.error(label, "could hold a decimal mark or a thousands separator.", "its value")
            if CENSORED.fullmatch(label):
                raise self.error(label, "is a censored value.", "the number to use")
            raise self.error(label, "is not a number.", "its value")
        values[missing] = np.nan
        if (huge := abs(values) > 1e100).any():
            raise self.error(labels[huge.argmax()], "is beyond 1e100.")
        if not self.typed:
            self._refuse_missing_codes(values)
        return values[self.column.codes]

    def _refuse_missing_codes(self, values: Floats) -> None:
        suspects = np.isin(values, MISSING_CODES)
        others = values[~suspects & ~np.isnan(values)]
        for code in np.flatnonzero(suspects) if len(others) else ():
            if values[code] == -1:
                # Contrasts and log ratios reach -1 honestly, and a few samples may miss 0 or -2 by chance.
                many = len(self.column.codes) >= 50
                positive = others.min() > 0 and len(others) > 2 - many
                stands_out = positive or (many and others.min() == 0 and len(others) > 3)
            elif values[code] < 0:
                stands_out = others.min() >= 0 or (values[code] <= -99 and values[code] < 5 * others.min())
            else:
                stands_out = values[code] > 5 * abs(others).max()
            label = self.column.labels[code]
            if stands_out and comparable(label) not in map(comparable, self.declared):
                raise self.error(label, "looks like a code for a missing value.", json.dumps(label))
