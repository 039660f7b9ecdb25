"""Telling from its name or its calls that a marker is not autosomal, and the groups that it is analysed within."""

import re
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from twolocus.engine.arrays import Flags, Ints, Texts
from twolocus.engine.data.columns import Codes, Column
from twolocus.engine.data.labels import level_of, missing_labels
from twolocus.engine.errors import InputError

SEX_COLUMN = re.compile(r"(.*[\W_])?(sex|gender)([\W_](code|\(1\)))?|(is[\W_]?)?(fe)?male", re.IGNORECASE)
DIRECTION_COLUMN = re.compile(r"pgm|(cross[\W_]?)?direction|cross[\W_]?(info|dir)", re.IGNORECASE)
X_OR_Z = re.compile(r"(chr(om(osome)?)?)?[ ._]?[xz](_\w+)?", re.IGNORECASE)
NOT_AUTOSOMAL = re.compile(r"(chr(om(osome)?)?)?[ ._]?(x|y|z|w|m|mt|mito)(_\w+)?", re.IGNORECASE)
X_MARKER_NAME = re.compile(r"DX(Mit|Nds|Rat|M|S)\d+|(chr)?X[:_]\d+.*")
FEWEST_IN_GROUP = 10
ERROR_RATIO = 0.1
"""Heterozygous calls in the hemizygous sex are errors, and at most this common beside those of the other sex."""


class SexLinkedError(InputError):
    def __init__(self, name: str, evidence: str, pointer: str, *, with_sex: bool) -> None:
        """`with_sex` says that the marker could be analysed if the sexes were known."""
        message = f"{name} {evidence}. It is not autosomal: a hemizygote would be counted as a homozygote"
        if with_sex:
            message += ", and sex would pass for a genetic effect. Name the column of sexes as sex or, if all are of one sex, set autosomal."
        else:
            message += ". If only samples of one sex have it, or all have it alike, set autosomal."
        if "chromosome" in evidence:
            message += " If a chromosome's number was mistaken, upload again with species."
        super().__init__(message, f"{pointer}/column")
        self.in_short = f"It {evidence}" + ", and the samples have no sexes" * with_sex + "."


@dataclass(frozen=True)
class SexGroups:
    """The samples by sex and, in a cross, by its direction."""

    codes: Ints
    sexes: list[str | None]
    """Each group's, or None if that is not known."""
    directions: list[str | None]
    sex_column: str
    direction_column: str | None = None

    @classmethod
    def of(cls, sex: Column, direction: Column | None = None) -> "SexGroups | None":
        if (codes := read_sexes(sex)) is None:
            return None
        of_direction, spellings = np.zeros(len(codes), np.int64), [""]
        if direction:
            keys = np.where(missing_labels(direction.labels), "", list(map(level_of, direction.labels)))
            _, firsts, levels = np.unique(keys, return_index=True, return_inverse=True)
            of_direction = levels[direction.codes]
            spellings = [direction.labels[code] * bool(keys[code]) for code in firsts]
        _, samples, groups = np.unique(codes + 3 * of_direction, return_index=True, return_inverse=True)
        spelt = {code: sex.labels[sex.codes[(codes == code).argmax()]] for code in (0, 1)}
        sexes = [spelt.get(code) for code in codes[samples].tolist()]
        directions = [spellings[code] or None for code in of_direction[samples]]
        return cls(groups, sexes, directions, sex.name, direction.name if direction else None)

    @property
    def names(self) -> list[str]:
        return [
            f"{self.sex_column}={sex}" + f", {self.direction_column}={direction}" * bool(direction)
            for sex, direction in zip(self.sexes, self.directions, strict=True)
        ]

    def names_among(self, rows: Flags | Ints) -> list[str] | None:
        """Those of these samples' groups, if there are several."""
        present = np.unique(self.codes[rows])
        return [self.names[group] for group in present] if len(present) > 1 else None

    @property
    def unknown(self) -> Flags:
        return np.array([sex is None for sex in self.sexes])[self.codes]

    def too_few(self, usable: Flags) -> Flags:
        """The samples of a group that is too small for effects of its own, and is not needed beside the others."""
        sizes = np.bincount(self.codes, usable)
        return np.asarray(usable & ((sizes < FEWEST_IN_GROUP) & (5 * sizes <= sizes.max()))[self.codes])

    def lacks_direction(self, group: int) -> bool:
        return bool(self.direction_column) and self.directions[group] is None

    def merged(self, numbers: list[int], sexes: list[str | None]) -> "SexGroups":
        """Each group gets a new number. One that joins several directions has none."""
        directions = [
            self.directions[numbers.index(new)] if numbers.count(new) == 1 else None
            for new in range(len(sexes))
        ]
        return replace(self, codes=np.array(numbers)[self.codes], sexes=sexes, directions=directions)


def is_x(column: Column) -> bool:
    """Or Z, which is to birds what X is to mammals."""
    return bool(
        X_OR_Z.fullmatch(column.chromosome) if column.chromosome else X_MARKER_NAME.fullmatch(column.name)
    )


def named_linkage(column: Column) -> str | None:
    if column.chromosome is None:
        return "is named as a marker of chromosome X" if X_MARKER_NAME.fullmatch(column.name) else None
    return f"lies on chromosome {column.chromosome}" if NOT_AUTOSOMAL.fullmatch(column.chromosome) else None


def not_autosomal(chromosomes: Texts) -> Flags:
    named = {each for each in set(chromosomes) if each and NOT_AUTOSOMAL.fullmatch(each)}
    return np.array(
        [each in named for each in chromosomes] if named else np.zeros(len(chromosomes)), np.bool_
    )


def read_sexes(column: Column) -> Codes | None:
    """0 and 1 for the two commonest sexes, in no set order, and -1 for the rest."""
    initials = np.where(missing_labels(column.labels), "", [label[:1].lower() for label in column.labels])
    uses = Counter[str]()
    for initial, count in zip(initials, np.bincount(column.codes, minlength=len(initials)), strict=True):
        uses[initial] += count * bool(initial)
    if not (seen := [initial for initial, count in uses.most_common(2) if count]):
        return None
    return np.select([initials == each for each in seen], range(len(seen)), -1).astype(np.int8)[column.codes]


def is_hemizygous(copies: Ints, sexes: Codes) -> bool:
    """One sex has both homozygotes and no heterozygotes. At an autosome, a rare allele would be in heterozygotes."""
    counts = _by_sex(copies, sexes)
    sex = _never_heterozygous(counts[:, 1], counts.sum(axis=1))
    return sex is not None and bool(counts[sex, ::2].all())


def may_be_hemizygous(one: Ints, other: Ints) -> Flags:
    """For many markers at once, from each sex's counts of genotypes. It holds wherever `is_hemizygous` does."""
    rates = [counts[:, 1] / counts[:, :3].sum(axis=1).clip(1) for counts in (one, other)]
    first, second = (
        (counts[:, 0] > 0) & (counts[:, 2] > 0) & (own <= 1.01 * ERROR_RATIO * theirs) & (theirs > 0)
        for counts, own, theirs in ((one, *rates), (other, *rates[::-1]))
    )
    return np.asarray(first | second)


def false_heterozygotes(copies: Ints, sexes: Codes) -> Flags:
    """Those of the sex that has one copy of the chromosome."""
    counts = _by_sex(copies, sexes)
    return np.asarray((copies == 1) & (sexes == _never_heterozygous(counts[:, 1], counts.sum(axis=1))))


def differs_by_sex(copies: Ints, sexes: Codes, *, crossed: bool) -> bool:
    """Whether both sexes are called at a marker of X, unless they are heterozygous alike, as in a PAR."""
    counts = _by_sex(copies, sexes)
    rates = counts[:, 1] / counts.sum(axis=1).clip(1)
    return bool(counts.sum(axis=1).all()) and (crossed or rates.min() <= 3 * ERROR_RATIO * rates.max())


def _by_sex(copies: Ints, sexes: Codes) -> Ints:
    return np.bincount(5 * sexes + copies + 7, minlength=15).reshape(3, 5)[1:, 2:]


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
