"""The sufficient statistics of a binary trait at two diallelic loci."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from twolocus.engine.arrays import Flags, Floats
from twolocus.engine.errors import NoAnswerError

CELLS = 9
"""Cell 3a + b holds the samples with a copies of allele 2 at locus A and b copies at locus B."""


@dataclass(frozen=True)
class Counts:
    """Affected and total samples in each of the nine cells. One locus uses the cells with b = 0."""

    affected: Floats
    total: Floats
    loci: int = 2

    @classmethod
    def of(cls, affected: ArrayLike, total: ArrayLike) -> "Counts":
        """From two 3 × 3 tables, or from two vectors of three for one locus."""
        tables = np.array([affected, total], dtype=np.float64)
        if tables.shape[1:] not in ((3,), (3, 3)):
            raise NoAnswerError("Counts come as 3 × 3 tables, or as vectors of three for one locus.")
        if not (np.all(tables % 1 == 0) and np.all(tables[0] >= 0) and np.all(tables[0] <= tables[1])):
            raise NoAnswerError("Counts are whole numbers, with affected between 0 and total.")
        if not tables.any():
            raise NoAnswerError("There are no samples.")
        loci = tables.ndim - 1
        if loci == 1:
            tables = np.pad(tables[:, :, None], ((0, 0), (0, 0), (0, 2)))
        return cls(tables[0].ravel(), tables[1].ravel(), loci)

    @property
    def occupied(self) -> Flags:
        return self.total > 0

    def genotypes_seen(self, locus: int) -> Flags:
        return np.asarray(self.occupied.reshape(3, 3).any(axis=1 - locus))

    def saturated_log_likelihood(self) -> float:
        affected, total = self.affected[self.occupied], self.total[self.occupied]
        healthy = total - affected
        log_choices = -np.log1p(total) - special.betaln(affected + 1, healthy + 1)
        return float(
            np.sum(
                log_choices
                + special.xlogy(affected, affected / total)
                + special.xlogy(healthy, healthy / total)
            )
        )
