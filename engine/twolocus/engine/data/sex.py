"""Telling from its name or its calls that a marker is not autosomal."""

import re
from collections import Counter

import numpy as np
from scipy import special

from twolocus.engine.arrays import Flags, Ints
from twolocus.engine.data.labels import missing_labels
from twolocus.engine.data.table import Codes, Column
from twolocus.engine.errors import InputError

SEX_COLUMN = re.compile(r"(.*[\W_])?(sex|gender)([\W_](code|\(1\)))?|(is[\W_]?)?(fe)?male", re.IGNORECASE)
NOT_AUTOSOMAL = re.compile(r"(chr(om(osome)?)?)?[ ._]?(x|y|z|w|m|mt|mito)(_\w+)?", re.IGNORECASE)
X_MARKER_NAME = re.compile(r"DX(Mit|Nds|Rat|M|S)\d+|(chr)?X[:_]\d+.*")
ERROR_RATIO = 0.1
"""Heterozygous calls in the hemizygous sex are errors, and at most this common beside those of the other sex."""


class SexLinkedError(InputError):
    def __init__(self, name: str, evidence: str, pointer: str) -> None:
        message = (
            f"{name} {evidence}. It is not autosomal: a hemizygote would be counted as a homozygote, and sex would "
            "pass for a genetic effect. For females alone, or in a pseudoautosomal region, set autosomal."
        )
        if "chromosome" in evidence:
            message += " If a chromosome's number was mistaken, upload again with species."
        super().__init__(message, f"{pointer}/column")
        self.evidence = evidence


def named_linkage(column: Column) -> str | None:
    if column.chromosome is None:
        return "is named as a marker of chromosome X" if X_MARKER_NAME.fullmatch(column.name) else None
    return f"lies on chromosome {column.chromosome}" if NOT_AUTOSOMAL.fullmatch(column.chromosome) else None


def read_sexes(column: Column) -> Codes | None:
    """0 and 1 for the two commonest sexes, in no set order, and -1 for the rest."""
    initials = np.where(missing_labels(column.labels), "", [label[:1].lower() for label in column.labels])
    uses = Counter[str]()
    for initial, count in zip(initials, np.bincount(column.codes, minlength=len(initials)), strict=True):
        uses[initial] += count * bool(initial)
    if len(both := [initial for initial, count in uses.most_common(2) if count]) < 2:
        return None
    return np.select([initials == both[0], initials == both[1]], [0, 1], -1).astype(np.int8)[column.codes]


def is_hemizygous(copies: Ints, sexes: Codes) -> bool:
    """One sex has both homozygotes and no heterozygotes. At an autosome, a rare allele would be in heterozygotes."""
    counts = np.bincount(5 * sexes + copies + 7, minlength=15).reshape(3, 5)[1:, 2:]
    sex = _never_heterozygous(counts[:, 1], counts.sum(axis=1))
    return sex is not None and bool(counts[sex, ::2].all())


def in_one_sex(heterozygous: Flags, sexes: Codes) -> bool:
    totals = np.bincount(sexes + 1, minlength=3)[1:]
    return _never_heterozygous(np.bincount(sexes[heterozygous] + 1, minlength=3)[1:], totals) is not None


def _never_heterozygous(heterozygotes: Ints, totals: Ints) -> int | None:
    """The sex that lacks them, if that would happen by chance less than once in a thousand times."""
    (first, second), (of_first, of_second) = heterozygotes.tolist(), totals.tolist()
    sex = int(first * of_second > second * of_first)
    few, of_few, many, of_many = (
        (second, of_second, first, of_first) if sex else (first, of_first, second, of_second)
    )
    if not many or few * of_many > ERROR_RATIO * many * of_few:
        return None
    return sex if special.bdtr(few, few + many, of_few / (of_few + of_many)) < 1e-3 else None
