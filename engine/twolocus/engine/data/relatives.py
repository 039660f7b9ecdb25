"""Which samples belong together: one person's rows, a declared group, or a column that may name either."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from twolocus.engine.arrays import Flags, Ints
from twolocus.engine.data.labels import comparable
from twolocus.engine.data.variable import Variable
from twolocus.engine.schema import ReplyModel

FEWEST_PERSONS = 8
MOST_DISCORDANT = 0.05
"""Of the repeated rows, for slips in typing or genotyping."""

BY_CHANCE = 1e-6


class Relatives(ReplyModel):
    """What was known of how the samples are related."""

    related_by: str | None = None
    group_count: int | None = None
    """Of that column."""
    person_count: int | None = None
    """Present if sample ids repeat."""
    kinship_markers: int | None = None
    """How many markers kinship was estimated from. Absent if there were too few, or if they showed none."""
    shared_variance: float | None = None
    """About the share of the trait's unexplained variance that goes with relatedness."""

    def in_words(self) -> list[str]:
        kinds = (
            (self.person_count, f"repeated measurements of {self.person_count or 0:,} individuals"),
            (self.related_by, f"the {self.group_count or 0:,} groups of {self.related_by}"),
            (self.kinship_markers, f"kinship estimated from {self.kinship_markers or 0:,} markers"),
        )
        return [words for present, words in kinds if present]


def groups_of(variable: Variable, *, of_plink: bool = False) -> Ints:
    """A sample without a value is a group by itself. Letter case tells groups apart only if many differ by it."""
    labels, codes = variable.column.labels, variable.column.codes
    exact = np.unique(np.array(labels, dtype=object), return_inverse=True)[1]
    if len(labels) < len(codes):
        loose = np.unique(np.array(list(map(comparable, labels)), dtype=object), return_inverse=True)[1]
        exact = loose if len(set(loose)) > 0.75 * len(set(exact)) else exact
    alone = variable.missing.copy()
    if of_plink:
        # There 0 stands for no family, unless it is of a size with the others.
        sizes, zero = np.bincount(codes, minlength=len(labels)), np.isin(labels, ["0", "-9"])
        alone |= zero & (sizes > 2 * sizes[~zero].max(initial=0))
    return np.where(alone[codes], len(labels) + np.arange(len(codes)), exact[codes])


def discordant(persons: Ints, genotypes: Sequence[Ints]) -> Flags:
    """The rows of each person who has two different calls at over a tenth of these loci."""
    differences = np.zeros(persons.max() + 1)
    for calls in genotypes:
        highest = np.full(len(differences), -1)
        np.maximum.at(highest, persons, calls)
        differences[persons[(calls >= 0) & (calls != highest[persons])]] += 1
    return differences[persons] > len(genotypes) / 10


def may_name_persons(variable: Variable, used: Flags, genotypes: Ints, known: Sequence[Ints]) -> bool:
    """Whether its values repeat with the same genotype, more than chance or the `known` groupings explain."""
    column = variable.column
    if column.genotypes or column.chromosome or not FEWEST_PERSONS <= len(column.labels) < len(column.codes):
        return False
    if any("*" in label for label in column.labels[:FEWEST_PERSONS]):
        return False
    named = np.flatnonzero(~variable.missing[column.codes[used]])
    groups, genotypes = column.codes[used][named], genotypes[named]
    sizes, firsts = np.bincount(groups), np.empty(len(column.labels), np.int64)
    firsts[groups[::-1]] = np.arange(len(groups))[::-1]
    shares = np.bincount(genotypes) / max(len(genotypes), 1)
    # Another name for the genotype has as few values as the genotype, or some very common ones.
    if (
        np.count_nonzero(sizes) <= 1.1 * np.count_nonzero(shares)
        or sizes.max() > len(groups) / FEWEST_PERSONS
    ):
        return False
    repeats = firsts[groups] != np.arange(len(groups))
    for grouping in known:
        repeats &= grouping[named] != grouping[named][firsts[groups]]
    alike = repeats & (genotypes == genotypes[firsts[groups]])
    if not repeats.any() or alike.sum() < (1 - MOST_DISCORDANT) * repeats.sum():
        return False
    return bool(
        special.bdtrc(int(alike.sum()) - 1, int(repeats.sum()), min(float(shares @ shares), 1.0)) < BY_CHANCE
    )
