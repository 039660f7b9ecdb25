"""What the readers of PLINK's files and of VCF share."""

from collections.abc import Sequence
from dataclasses import replace
from unicodedata import normalize

import numpy as np

from twolocus.engine.bitsets import UNCALLED
from twolocus.engine.data.blocks import Packer, Variant
from twolocus.engine.data.columns import Codes, Column, diallelic_column
from twolocus.engine.data.table import Table, require_calls, require_size

NO_ALLELE = -2
"""What htslib pads a call with, if it has fewer alleles than the widest. A no-call is -1."""


class MarkerTable:
    """A table of samples that gains its markers. Only those with over two alleles become plain columns."""

    def __init__(self, samples: Table) -> None:
        self._table, self._size = samples, samples.sample_count
        self._packer = Packer(self._size)

    def add(self, variant: Variant, copies: Codes) -> None:
        self._packer.add(variant, copies)
        require_calls(self._table.file, self._size, self._packer.count)

    def add_column(self, column: Column) -> None:
        if column.genotypes:
            return self.add(Variant.of(column), column.codes)
        self._table.markers_before[len(self._table.columns)] = self._packer.count
        self._table.columns.append(column)
        return require_size(self._table.file, self._size, len(self._table.columns))

    def whole(self) -> Table:
        return replace(self._table, markers=self._packer.blocks())


def marker_name(identifier: str | None, chromosome: str, position: str | int) -> str:
    return normalize("NFC", identifier) if identifier and identifier != "." else f"{chromosome}:{position}"


def called_column(name: str, calls: Codes, alleles: Sequence[str], chromosome: str | None) -> Column:
    """`calls` has a row of indices into `alleles` for each sample.

    Where every call is haploid, each is read as a homozygote. Otherwise only diploid calls count.
    """
    if calls.max() >= len(alleles):
        raise ValueError
    if not (calls[:, 1:] >= 0).any():
        haploid = np.where((calls[:, 1:] == NO_ALLELE).all(axis=1), calls[:, 0], -1)
        calls = np.column_stack([haploid, haploid])
    low, high = np.minimum(calls[:, 0], calls[:, 1]), np.maximum(calls[:, 0], calls[:, 1])
    diploid = (low >= 0) & (calls[:, 2:] == NO_ALLELE).all(axis=1)
    seen = [0, 1] if len(alleles) == 2 else np.unique(calls[diploid, :2]).tolist()
    if len(seen) <= 2:
        first, second = seen if len(seen) == 2 else (0, max(1, *seen, 0))
        copies = np.where(diploid, (low == second).astype(np.uint8) + (high == second), UNCALLED)
        return diallelic_column(name, copies, (alleles[first], alleles[second]), chromosome)
    texts = (
        f"{alleles[i]}/{alleles[j]}" if called else ""
        for i, j, called in zip(low, high, diploid, strict=True)
    )
    return replace(Column.of(name, texts), chromosome=chromosome)


def passes(filters: str | None) -> bool:
    return filters in (None, "", ".", "PASS")
