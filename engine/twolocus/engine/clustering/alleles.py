"""Genotypes as sums of their alleles."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from twolocus.engine.arrays import Floats
from twolocus.engine.data.alleles import NUCLEOTIDES, split_alleles
from twolocus.engine.data.loci import LocusEcho

Allele = tuple[int, str]
"""Its locus's place, and its name."""


@dataclass(frozen=True)
class Alleles:
    """At a locus whose genotypes are only names, such as PM and IM, each name stands for one allele."""

    loci: Sequence[LocusEcho]
    paired: list[bool]
    seen: dict[Allele, int]
    """Each one's column."""

    @classmethod
    def of(cls, loci: Sequence[LocusEcho], genotypes: Sequence[Sequence[str]]) -> "Alleles":
        alleles = cls(loci, list(map(_names_pairs, loci)), {})
        for genotype in genotypes:
            for allele in alleles.carried_by(genotype):
                alleles.seen.setdefault(allele, len(alleles.seen))
        return alleles

    def carried_by(self, genotype: Sequence[str]) -> Counter[Allele]:
        carried = Counter[Allele]()
        for place, (locus, label) in enumerate(zip(self.loci, genotype, strict=True)):
            if locus.alleles and label in locus.genotypes:
                copies = locus.genotypes.index(label)
                names: Sequence[str] = locus.alleles[:1] * (2 - copies) + locus.alleles[1:] * copies
            else:
                names = (self.paired[place] and split_alleles(label)) or [label]
            carried.update((place, name) for name in names)
        return carried

    def counts(self, genotypes: Sequence[Sequence[str]]) -> Floats:
        """Genotypes by alleles, all of which must have been seen."""
        counts = np.zeros((len(genotypes), len(self.seen)))
        for row, genotype in zip(counts, genotypes, strict=True):
            for allele, copies in self.carried_by(genotype).items():
                row[self.seen[allele]] = copies
        return counts


def _names_pairs(locus: LocusEcho) -> bool:
    labels = locus.genotypes
    spelt_so = all("/" in label or set(label) <= NUCLEOTIDES for label in labels)
    return bool(locus.alleles) or (spelt_so and all(map(split_alleles, labels)))
