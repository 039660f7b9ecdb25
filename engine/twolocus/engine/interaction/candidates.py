"""A likelihood summed over the genotypes that each sample could have (Ibrahim, 1990).

Each sample has a row for each such genotype. Given the trait, a row's weight is the chance that it is the true one.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse, special

from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.data.observations import Observations

RIDGE = 1e-3
"""On the terms of the frequencies, which keeps them finite where a group lacks a genotype."""


@dataclass(frozen=True)
class Candidates:
    samples: Ints
    """Each row's, rising."""
    chances: Floats
    """Given the markers alone."""
    weights: Floats
    """The best that are known so far."""
    cells: Ints
    selective: bool
    """Whether being typed depends on the trait."""
    terms: Floats | None = None
    """Samples by cells by parameters: those of the cells' log frequencies, if they are to be fitted."""
    independent_terms: Floats | None = None
    """Those that they would have if the two loci were independent."""

    @property
    def size(self) -> int:
        return int(self.samples[-1]) + 1

    @property
    def parameter_count(self) -> int:
        return 0 if self.terms is None else self.terms.shape[2]

    @cached_property
    def firsts(self) -> Ints:
        return np.flatnonzero(np.diff(self.samples, prepend=-1))

    @cached_property
    def likeliest(self) -> Ints:
        """Each sample's row."""
        return np.lexsort((-self.weights, self.samples))[self.firsts]

    def sums(self, of_rows: Floats) -> Floats:
        """By sample."""
        return np.asarray(self._adding @ of_rows)

    def weigh(self, logs: Floats, parameters: Floats) -> tuple[float, Floats, Floats]:
        """From each row's log likelihood: the whole, the weights, and the gradient by the frequencies' parameters."""
        if self.terms is None:
            logs = logs + np.log(self.chances)
        else:
            logs = logs + special.log_softmax(self.terms @ parameters, axis=1)[self.samples, self.cells]
        peaks = np.maximum.reduceat(logs, self.firsts)
        weights = np.exp(logs - peaks[self.samples])
        totals = self.sums(weights)
        weights /= totals[self.samples]
        whole = float(peaks.sum() + np.log(totals).sum() - RIDGE * parameters @ parameters / 2)
        return whole, weights, weights @ self._frequency_scores(parameters)[0] - RIDGE * parameters

    def step(self, logs: Floats, parameters: Floats) -> tuple[float, Floats, Floats]:
        """As `weigh`, but with the frequencies' parameters after a step of EM."""
        whole, weights, pull = self.weigh(logs, parameters)
        step = np.linalg.solve(self._frequency_scores(parameters, with_information=True)[1], pull)
        return whole, weights, parameters + step / np.abs(step).max(initial=1)

    def known_information(self, complete: Floats, parameters: Floats) -> Floats:
        """With that on the frequencies after it."""
        return linalg.block_diag(complete, self._frequency_scores(parameters, with_information=True)[1])

    def expected_scores(self, scores: Floats, weights: Floats, parameters: Floats) -> Floats:
        """By sample, with those of the frequencies after them."""
        return self.sums(weights[:, None] * np.hstack([scores, self._frequency_scores(parameters)[0]]))

    def information(
        self,
        complete: Floats,
        scores: Floats,
        weights: Floats,
        parameters: Floats,
        moving: Floats | None = None,
    ) -> Floats:
        """That of known genotypes, less what their being unknown takes (Louis, 1982).

        If `scores` are not those of the likelihood that gives the weights, `moving` are.
        """
        of_frequencies = self._frequency_scores(parameters)[0]
        one, other = (
            np.hstack([each, of_frequencies]) for each in (scores, scores if moving is None else moving)
        )
        one = one * weights[:, None]
        lost = one.T @ other - self.sums(one).T @ self.sums(other * weights[:, None])
        return np.asarray(self.known_information(complete, parameters) - lost)

    def _frequency_scores(
        self, parameters: Floats, *, with_information: bool = False
    ) -> tuple[Floats, Floats]:
        information = RIDGE * np.eye(len(parameters))
        if self.terms is None:
            return np.empty((len(self.samples), 0)), information
        frequencies = special.softmax(self.terms @ parameters, axis=1)[..., None]
        centred = self.terms - (frequencies * self.terms).sum(axis=1, keepdims=True)
        if with_information:
            flat = (np.sqrt(frequencies) * centred).reshape(-1, len(parameters))
            information += flat.T @ flat
        return centred[self.samples, self.cells], information

    @cached_property
    def _adding(self) -> Any:
        count = len(self.samples)
        return sparse.csr_array((np.ones(count), np.arange(count), np.append(self.firsts, count)))


def as_candidates(data: Observations, going_with: Floats) -> tuple[Observations, Candidates]:
    """With a row for each. Free frequencies may change with `going_with`, which are combinations of the covariates."""
    assert data.untyped
    untyped = data.untyped
    samples, cells = np.nonzero(untyped.chances)
    chances, terms = untyped.chances[samples, cells], list[Floats]()
    if untyped.free_frequencies:
        genotypes = np.hstack([locus.codes[:, None] == np.unique(locus.codes)[1:] for locus in untyped.cells])
        changes = going_with[:, None, :, None] * genotypes[:, None] * np.sqrt(len(going_with))
        changes = changes.reshape(len(changes), len(genotypes), -1)
        terms = [
            np.concatenate([np.broadcast_to(own, (len(changes), *own.shape)), changes], axis=2)
            for own in (np.eye(len(genotypes))[:, 1:], genotypes)[: len(untyped.cells)]
        ]
    loci = [locus.taking(cells) for locus in untyped.cells]
    rows = replace(
        data.taking(samples),
        loci=loci + [locus.taking(samples) for locus in data.loci[len(loci) :]],
        untyped=None,
    )
    return rows, Candidates(samples, chances, chances, cells, untyped.selective, *terms)


def without_nuisance(information: Floats, count: int) -> Floats:
    """On the first `count` parameters, once the others have been estimated too."""
    across, own = information[:count, count:], information[count:, count:]
    return np.asarray(information[:count, :count] - across @ np.linalg.pinv(own, hermitian=True) @ across.T)


def at_least_a_share(observed: Floats, complete: Floats) -> Floats:
    """At a boundary, the observed information can be negative in some direction. There it is taken as next to none."""
    amounts, directions = np.linalg.eigh(complete)
    root = directions * np.sqrt(amounts.clip(1e-300))
    inverse = directions / np.sqrt(amounts.clip(1e-12))
    shares, turned = np.linalg.eigh(inverse.T @ observed @ inverse)
    return np.asarray((root @ turned * shares.clip(1e-3, 1)) @ (root @ turned).T)
