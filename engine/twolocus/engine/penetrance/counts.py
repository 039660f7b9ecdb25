"""The table that the models are fitted to, and what stands behind it where some genotypes are unknown."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from twolocus.engine.arrays import Flags, Floats, Ints

CELLS = 9
"""Cell 3a + b holds the samples with a copies of allele 2 at locus A and b copies at locus B."""

MOST_STEPS = 1000
TOLERANCE = 1e-8


@dataclass(frozen=True)
class Counts:
    """Affected and total samples in the nine cells of each stratum. One locus uses the cells with b = 0."""

    affected: Floats
    total: Floats
    loci: int = 2
    oversampling: float = 1.0
    """How many times likelier a case was to be sampled than a control."""

    @property
    def strata(self) -> int:
        return len(self.total) // CELLS

    @property
    def occupied(self) -> Flags:
        return self.total > 0

    def genotypes_seen(self, locus: int) -> Flags:
        return np.asarray(self.occupied.reshape(-1, 3, 3).any(axis=(0, 2 - locus)))

    def swapped(self) -> "Counts":
        """With the other outcome as the affected one."""
        return replace(self, affected=self.total - self.affected, oversampling=1 / self.oversampling)

    def scaled(self, share: float) -> "Counts":
        return replace(self, affected=share * self.affected, total=share * self.total)

    def shown(self, penetrances: Floats) -> Floats:
        """The chances that a sample is affected."""
        return self.oversampling * penetrances / (1 + (self.oversampling - 1) * penetrances)

    def behind(self, chances: Floats) -> Floats:
        """The penetrances that are shown so."""
        return chances / (self.oversampling - (self.oversampling - 1) * chances)

    def saturated_log_likelihood(self) -> float:
        affected, total = self.affected[self.occupied], self.total[self.occupied]
        log_choices = -np.log1p(total) - special.betaln(affected + 1, total - affected + 1)
        return float(log_choices.sum() + best_log_likelihoods(affected, total))


def best_log_likelihoods(affected: Floats, total: Floats) -> Floats:
    """Of tables along the last axis, with a penetrance for each cell."""
    healthy = np.maximum(total - affected, 0)
    return np.asarray(
        (
            special.xlogy(affected, affected) + special.xlogy(healthy, healthy) - special.xlogy(total, total)
        ).sum(-1)
    )


def pooled(counts: Floats, loci: tuple[int, ...]) -> Floats:
    """Tables along the last axis, summed within each stratum over the genotypes of all but these loci."""
    tables = counts.reshape(*counts.shape[:-1], -1, 3, 3)
    sums = tables.sum(axis=tuple(locus - 2 for locus in (0, 1) if locus not in loci), keepdims=True)
    return np.pad(
        sums, [(0, whole - part) for whole, part in zip(tables.shape, sums.shape, strict=True)]
    ).reshape(counts.shape)


def lost_by_pooling(affected: Floats, total: Floats, loci: tuple[int, ...]) -> Floats:
    """The deviance of a penetrance for each genotype of just these loci, in each stratum."""
    kept = best_log_likelihoods(pooled(affected, loci), pooled(total, loci))
    return np.asarray(np.maximum(2 * (best_log_likelihoods(affected, total) - kept), 0))


@dataclass(frozen=True)
class Unknowns:
    """The samples, by kind, with their chances of each cell. A fit to them is by EM, whose steps are fits to tables."""

    chances: Floats
    affected: Flags
    sizes: Floats
    strata: Ints
    free_frequencies: bool

    def expected(self, shown: Floats, before: Counts) -> tuple[Counts, float]:
        """The table that is expected with these chances of being affected, and the log likelihood."""
        of_strata, chances = shown.clip(1e-14, 1 - 1e-14).reshape(-1, CELLS)[self.strata], self.chances
        if self.free_frequencies:
            frequencies = before.total.reshape(-1, CELLS)
            chances = (chances > 0) * (frequencies / frequencies.sum(axis=1, keepdims=True) + 1e-300)[
                self.strata
            ]
        joint = chances * np.where(self.affected[:, None], of_strata, 1 - of_strata)
        totals = joint.sum(axis=1)
        members = (self.strata == np.arange(before.strata)[:, None]) * (self.sizes / totals)
        affected, total = ((members * self.affected) @ joint).ravel(), (members @ joint).ravel()
        return replace(before, affected=np.minimum(affected, total), total=total), float(
            self.sizes @ np.log(totals)
        )

    def saturated(self, counts: Counts, loci: tuple[int, ...] = (0, 1)) -> tuple[Counts, float]:
        """With a penetrance for each genotype of these loci in each stratum."""
        height, firsts = -np.inf, pooled_cell(len(counts.total), loci)
        for _ in range(MOST_STEPS):
            shown = pooled(counts.affected, loci) / pooled(counts.total, loci).clip(1e-300)
            before, (counts, height) = height, self.expected(shown[firsts], counts)
            if height - before < TOLERANCE:
                break
        return counts, height

    def known_share(self, counts: Counts) -> float:
        """About the share of the information on the cells that is left: how much of their variance the calls explain."""
        frequencies = counts.total.reshape(-1, CELLS)
        blind = ((frequencies**2).sum(axis=1) / frequencies.sum(axis=1)).sum()
        return float(
            np.clip(
                (self.sizes @ (self.chances**2).sum(axis=1) - blind) / max(self.sizes.sum() - blind, 1e-9),
                0.05,
                1,
            )
        )


def pooled_cell(count: int, loci: tuple[int, ...]) -> Ints:
    """The cell that `pooled` adds each one to."""
    stratum, a, b = np.unravel_index(np.arange(count), (count // CELLS, 3, 3))
    return CELLS * stratum + 3 * a * (0 in loci) + b * (1 in loci)
