"""Which samples meet a condition."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

import numpy as np

from twolocus.engine.arrays import Flags
from twolocus.engine.data.alleles import NUCLEOTIDES, split_alleles
from twolocus.engine.data.labels import level_of
from twolocus.engine.data.request import Condition
from twolocus.engine.data.table import examples
from twolocus.engine.data.variable import Variable
from twolocus.engine.errors import InputError


def meeting(condition: Condition, variable: Variable) -> tuple[Flags, Flags]:
    """Those that meet it, and those that have no value to tell by."""
    if condition.one_of is None:
        values = variable.numbers()
        above, below = condition.above, condition.below
        within = (values > (-np.inf if above is None else above)) & (
            values < (np.inf if below is None else below)
        )
        return within, np.isnan(values)
    column = variable.column
    cased = _is_cased(column.labels)
    wanted = {_key(label, cased=cased) for label in condition.one_of}
    listed = np.array([_key(label, cased=cased) in wanted for label in column.labels])
    if not (met := listed[column.codes]).any():
        found = sorted(
            {label for label, missing in zip(column.labels, variable.missing, strict=True) if not missing}
        )
        message = f"No sample has {examples(condition.one_of)} in {column.name}, only {examples(found, 20)}."
        raise InputError(message, f"{variable.pointer}/one_of")
    unlisted = [label for label, taken in zip(column.labels[:1000], listed, strict=False) if not taken]
    present = {_key(column.labels[code], cased=cased) for code in np.flatnonzero(listed)}
    # One list may serve many datasets, so a label that no sample has is refused only if it looks mistyped.
    for label in [each for each in condition.one_of[:100] if _key(each, cased=cased) not in present]:
        close = get_close_matches(label, unlisted, 1, 0.85)
        if close and re.findall(r"\d", label) == re.findall(r"\d", close[0]):
            raise InputError(
                f"No sample has {label!r} in {column.name}. Did you mean {close[0]!r}?",
                f"{variable.pointer}/one_of",
            )
    return met, (variable.missing & ~listed)[column.codes]


def are_exclusive(first: Condition, second: Condition) -> bool:
    """Whether no sample can meet both."""
    if level_of(first.column) != level_of(second.column):
        return False
    if first.one_of and second.one_of:
        cased = _is_cased([*first.one_of, *second.one_of])
        ours, theirs = ({_key(label, cased=cased) for label in each.one_of or ()} for each in (first, second))
        return ours.isdisjoint(theirs)
    return any(
        low.below is not None and high.above is not None and low.below <= high.above
        for low, high in ((first, second), (second, first))
    )


def _is_cased(labels: Iterable[str]) -> bool:
    """Beside Aa, the letter case is the allele."""
    return any(len(label) == 2 and label.isalpha() and label[0] == label[1].swapcase() for label in labels)


def _key(label: str, *, cased: bool) -> object:
    """A genotype is the same in either order of its alleles."""
    pair = split_alleles(label)
    if pair and (cased or "/" in label or "|" in label or {pair[0].upper(), pair[1].upper()} <= NUCLEOTIDES):
        return tuple(sorted(pair if cased else map(level_of, pair)))
    return level_of(label)
