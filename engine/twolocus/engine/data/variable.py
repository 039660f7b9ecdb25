"""A column that knows where it came from, so that a fault in it can be pointed to."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import filterfalse

import numpy as np

from twolocus.engine.arrays import Flags, Floats, Ints
from twolocus.engine.data.columns import Column
from twolocus.engine.data.labels import comparable, missing_labels, read_numbers
from twolocus.engine.data.request import Recode
from twolocus.engine.data.table import examples
from twolocus.engine.errors import InputError

MOST_LISTED = 50
CENSORED = re.compile(r"[<>≤≥].*|b?l?lo[dq]|u?loq|blq|bql|bdl|alq|aql|n\.?d\.?", re.IGNORECASE)
WITH_LIMIT = re.compile(r"([<>≤≥])=?\s*([-+−]?[.,]?\d.*)")
BELOW_LIMIT = re.compile(r"([<≤]=?\s*|below )?b?l?lo[dq]|blq|bql|bdl|not detected", re.IGNORECASE)
ABOVE_LIMIT = re.compile(r"([>≥]=?\s*|above )?uloq|alq|aql", re.IGNORECASE)
NO_LIMIT = "is a censored value with no limit. State the limit as the trait's floor or ceiling."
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
    summarised: bool = False
    """Each entry is a cell, whose label was written on purpose."""
    when_censored: str = "is a censored value, which cannot be taken here."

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

    def error(self, labels: Sequence[str], cause: str, recode_to: str | None = None) -> InputError:
        """Points to the first sample with the first label, names the others, and shows how to declare them."""
        first, *others = dict.fromkeys(labels)
        codes = [code for code, label in enumerate(self.column.labels) if label == first]
        entry = json.dumps({"column": self.column.name, "label": first[:200]}, ensure_ascii=False)
        alike = f" The same goes for {examples(others, MOST_LISTED)}." * bool(others)
        advice = f"If it is missing, add {entry} to recode" + (
            f'; if not, also give "to": {recode_to}.' if recode_to else "."
        )
        return self.locate(
            f"{first[:200]!r} {cause}{alike} {advice}", int(np.isin(self.column.codes, codes).argmax())
        )

    def numbers(self) -> Floats:
        """Each sample's number, or NaN where it is missing."""
        labels, missing = self.column.labels, self.missing
        values, ambiguous = read_numbers(labels, self.decimal_mark)
        unread = np.flatnonzero(np.isnan(values) & ~missing & ~ambiguous)
        words = [labels[code] for code in unread]
        values[missing] = np.nan
        codes = [] if self.typed else self._missing_codes(values)
        kinds = [
            (
                [labels[code] for code in np.flatnonzero(ambiguous & ~missing)],
                "could hold a decimal mark or a thousands separator.",
                "its value",
            ),
            (filter(CENSORED.fullmatch, words), self.when_censored, "the number to use"),
            (filterfalse(CENSORED.fullmatch, words), "is not a number.", "its value"),
            ([labels[code] for code in np.flatnonzero(abs(values) > 1e100)], "is beyond 1e100.", None),
            (codes, "looks like a code for a missing value.", json.dumps(codes[0] if codes else "")),
        ]
        found = [(list(culprits), cause, recode_to) for culprits, cause, recode_to in kinds]
        if errors := [self.error(*kind) for kind in found if kind[0]]:
            raise InputError.joined(errors)
        return values[self.column.codes]

    def censored_numbers(self, floor: float | None, ceiling: float | None) -> tuple[Floats, Ints]:
        """Each sample's number or limit, and where its value lies: -1 below that, 1 above, and 0 at it."""
        labels, sides = list(self.column.labels), np.zeros(len(self.column.labels), np.int64)
        stated, words = np.full(len(labels), np.nan), np.isnan(read_numbers(labels, self.decimal_mark)[0])
        for code in np.flatnonzero(words & ~self.missing).tolist():
            if found := WITH_LIMIT.fullmatch(labels[code]):
                labels[code], sides[code] = found[2], -1 if found[1] in "<≤" else 1
            for side, pattern, limit in ((-1, BELOW_LIMIT, floor), (1, ABOVE_LIMIT, ceiling)):
                if limit is not None and pattern.fullmatch(labels[code]):
                    labels[code], sides[code], stated[code] = "", side, limit
        codes, declared = self.column.codes, {f"{limit:g}" for limit in (floor, ceiling) if limit is not None}
        plain = replace(self, when_censored=NO_LIMIT)
        if sides.any() or declared:
            vouched = self.declared | declared | {labels[code] for code in np.flatnonzero(sides)} - {""}
            plain = replace(plain, column=replace(self.column, labels=labels), declared=vouched)
        values, sides = np.fmax(plain.numbers(), stated[codes]), sides[codes]
        for side, limit in ((-1, floor), (1, ceiling)):
            if limit is not None:
                beyond = (side * values >= side * limit) & (sides != -side)
                values[beyond], sides[beyond] = limit, side
        return values, sides

    def _missing_codes(self, values: Floats) -> list[str]:
        found = []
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
                found.append(label)
        return found
