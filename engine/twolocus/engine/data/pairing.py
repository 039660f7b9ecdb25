"""Two columns with one allele each, as one column of genotypes."""

import numpy as np

from twolocus.engine.data.columns import Column
from twolocus.engine.data.labels import missing_labels


def paired(name: str, first: Column, second: Column) -> Column:
    """One allele alone is a partial call. But some programs write a homozygote so, and then never in full."""
    combinations, codes = np.unique(
        first.codes.astype(np.int64) * len(second.labels) + second.codes, return_inverse=True
    )
    of_first, of_second = _alleles(first), _alleles(second)
    pairs = [
        (of_first[i], of_second[j]) for i, j in zip(*divmod(combinations, len(second.labels)), strict=True)
    ]
    if any(map(all, pairs)) and not any(two and one in ("", two) for one, two in pairs):
        pairs = [(one, two or one) for one, two in pairs]
    labels = ["/".join(pair) if all(pair) else "" for pair in pairs]
    return Column(
        name,
        labels,
        codes.astype(np.min_scalar_type(len(labels))),
        chromosome=first.chromosome,
        source=first.source,
        position=first.position,
        centimorgans=first.centimorgans,
    )


def _alleles(column: Column) -> list[str]:
    """A dash stays, since it may be a deletion."""
    missing = missing_labels(column.labels)
    return [
        "" if absent and label != "-" else label for label, absent in zip(column.labels, missing, strict=True)
    ]
