"""How the clusters agree with groups that were known before."""

import numpy as np
from scipy import special

from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.clustering.grouping import ReferenceGroups
from twolocus.engine.clustering.result import Disagreement, ReferenceCell, ReferenceComparison


def cross_table(one: Ints, other: Ints, rows: int = 0) -> Floats:
    table = np.zeros((max(one.max() + 1, rows), other.max() + 1))
    np.add.at(table, (one, other), 1)
    return table


def adjusted_rand_index(one: Ints, other: Ints) -> float:
    """Hubert and Arabie's: 1 for the same partition, and 0 on average for unrelated ones."""
    table = cross_table(one, other)
    both, in_one, in_other = (special.comb(counts, 2).sum() for counts in (table, table.sum(1), table.sum(0)))
    if both == in_one == in_other:
        return 1.0
    by_chance = in_one * in_other / special.comb(len(one), 2)
    return float((both - by_chance) / ((in_one + in_other) / 2 - by_chance))


def compared(
    reference: ReferenceGroups, names: list[str], labels: Ints, placed: Floats
) -> ReferenceComparison | None:
    """Each cluster stands for the group that most of its samples have. `placed` is genotypes by clusters."""
    groups, codes = (each[reference.codes >= 0] for each in (reference.groups, reference.codes))
    if not len(codes):
        return None
    by_genotype, table = cross_table(groups, codes), cross_table(labels[groups], codes, placed.shape[1])
    matches = np.where(table.any(axis=1), table.argmax(axis=1), -1)
    return ReferenceComparison(
        sample_size=len(codes),
        agreement=table.max(axis=1).sum() / len(codes),
        adjusted_rand_index=adjusted_rand_index(labels[groups], codes),
        table=[
            ReferenceCell(
                group=reference.names[code],
                cluster=cluster + 1,
                sample_size=table[cluster, code],
                matched=matches[cluster] == code,
            )
            for code in np.unique(codes)
            for cluster in range(len(table))
        ],
        disagreements=[
            Disagreement(
                name=names[group],
                sample_size=by_genotype[group, code],
                group=reference.names[code],
                cluster=labels[group] + 1,
                group_of_cluster=reference.names[matches[labels[group]]],
                probability=min(placed[group, matches != code].sum(), 1.0),
            )
            for group, code in np.argwhere(by_genotype)
            if matches[labels[group]] != code
        ],
    )
