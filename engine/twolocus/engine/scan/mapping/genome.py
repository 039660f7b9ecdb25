"""What a scan of a cross takes, and the fits of its places and pairs."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy import linalg

from twolocus.engine import spans
from twolocus.engine.arrays import Flags, Floats, Ints
from twolocus.engine.binomial import BinomialRows
from twolocus.engine.covariates import CovariateBasis
from twolocus.engine.data.crosses.meiosis import WHOLE_CALLS, Chromosome
from twolocus.engine.data.loci import LocusEcho
from twolocus.engine.scan.mapping import em, screen
from twolocus.engine.scan.mapping.cells import Shape, Source, expected_counts
from twolocus.engine.scan.request import PairScanRequest

ADDITIVE, FULL, TREND = range(3)
TOLERANCE = 1e-3
"""Of a log likelihood."""


@dataclass(frozen=True)
class Genome:
    chromosomes: list[Chromosome]
    """With a marker at every place of the grid. With no map, they are runs of the dataset's markers."""
    one: Flags
    other: Flags
    """For the places of all chromosomes. A pair has one of each set."""
    mapped: bool
    trait: Floats
    binary: bool
    covariates: Floats
    strata: Ints
    """The trait is resampled within these."""
    request: PairScanRequest

    @cached_property
    def starts(self) -> Ints:
        return np.cumsum([0, *(len(each.markers) for each in self.chromosomes)])

    @cached_property
    def places(self) -> list[LocusEcho]:
        return [marker for each in self.chromosomes for marker in each.markers]

    @cached_property
    def chromosome_of(self) -> Ints:
        return np.repeat(np.arange(len(self.chromosomes)), np.diff(self.starts))

    @cached_property
    def centimorgans(self) -> Floats:
        return np.concatenate([each.centimorgans for each in self.chromosomes])

    @cached_property
    def fully_called(self) -> Flags:
        return np.concatenate([(WHOLE_CALLS[each.calls] >= 0).all(axis=1) for each in self.chromosomes])

    @cached_property
    def on_x(self) -> list[bool]:
        """Whether each chromosome is analysed within sex, and has thresholds apart."""
        return [each.within_sex for each in self.chromosomes]

    def groups(self, of_x: bool) -> Ints:
        return self.chromosomes[self.on_x.index(True)].groups if of_x else np.zeros(len(self.trait), np.int64)

    def scanned(self, chromosome: int) -> Ints:
        return self._scanned[chromosome]

    @cached_property
    def _scanned(self) -> list[Ints]:
        places = np.flatnonzero(self.one | self.other)
        return np.split(places, np.searchsorted(places, self.starts[1:-1]))

    def pairs(self, first: int, second: int) -> Ints:
        """Those between two chromosomes, or within one."""
        a, b = self.scanned(first)[:, None], self.scanned(second)
        rows, columns = np.nonzero((a < b) & ((self.one[a] & self.other[b]) | (self.other[a] & self.one[b])))
        return np.column_stack([a[rows, 0], b[columns]])

    def chances(self, chromosome: Chromosome) -> tuple[Floats, Floats | None]:
        """With the steps of its chain, if it has a map. With none, a missing call is any that its group shows."""
        if self.mapped:
            chain = chromosome.chain()
            return chain.chances, chain.steps
        called = chromosome.calls[:, None] >> np.arange(3)[:, None] & 1
        members = np.eye(len(chromosome.genotypes))[chromosome.groups]
        weights = np.where(chromosome.calls[:, None], called, called @ members @ members.T)
        weights[:, 0] += ~weights.any(axis=1)
        return weights / weights.sum(axis=1, keepdims=True), None


@cache
def terms_of(shape: Shape) -> tuple[Floats, Ints]:
    """Cells by terms, and how many of those make the additive model, the one with a trend, and the full one.

    Every group has terms of its own, so that nothing which differs by sex can pass for interaction.
    """
    groups, firsts, seconds, _ = shape
    contrasts = {1: [[1]], 2: [[1, 1], [-1, 1]], 3: [[1, 1, 1], [-1, 0, 1], [0, 1, 0]]}
    orders = sorted(np.ndindex(firsts, seconds), key=lambda order: (min(order) > 0, max(order)))
    columns = [np.kron(contrasts[firsts][a], contrasts[seconds][b]) for a, b in orders]
    basis = np.hstack([linalg.block_diag(*[column[:, None]] * groups) for column in columns])
    separate = firsts + seconds - 1
    return basis.astype(np.float64), groups * np.array(
        [separate, min(separate + 1, len(orders)), len(orders)]
    )


NESTED = [0, 2, 1]
"""Where each of the three models stands when they are in order of size."""


class Trial:
    """Some data sets, ready to be fitted at the places of some chromosomes. Those with X are fitted within its groups."""

    def __init__(self, genome: Genome, chromosomes: Sequence[int], of_x: bool) -> None:
        self.genome, self._groups, size = genome, genome.groups(of_x), len(genome.trait)
        counts = np.diff(genome.starts) * np.isin(np.arange(len(genome.chromosomes)), chromosomes)
        self._local = np.cumsum(counts.astype(np.bool_)[genome.chromosome_of]) - 1
        chances, steps = (
            np.zeros((counts.sum(), 3, size)),
            np.zeros((counts.sum() * genome.mapped, 3, 3, size)),
        )
        for index in chromosomes:
            of_states, of_steps = genome.chances(genome.chromosomes[index])
            places, states = self._local[slice(*genome.starts[index : index + 2])], of_states.shape[1]
            chances[places, :states] = of_states
            if of_steps is not None:
                steps[places, :states, :states] = of_steps
        self._source: Source = chances, steps, self._groups, not genome.mapped
        self._chained = genome.mapped
        self._states = np.array([each.state_count for each in genome.chromosomes])[genome.chromosome_of]
        sizes = np.bincount(self._groups).astype(np.float64)
        varying = CovariateBasis.of(genome.covariates, self._groups, sizes).varying
        self._indicators = np.eye(len(sizes))[self._groups] / np.sqrt(sizes)
        varying = varying - self._indicators @ (self._indicators.T @ varying)
        self._covariates = np.ascontiguousarray((varying / varying.std(axis=0)).T)
        self.take(genome.trait[None])
        self._spread = self._spread_of(self._traits[1][0], self._residuals[:, 0])

    @property
    def covariate_count(self) -> int:
        return len(self._covariates)

    @cached_property
    def shape_gain(self) -> float:
        """About the likelihood ratio that a mixture of normals could gain from the trait's shape, with no markers."""
        if self.genome.binary:
            return 0.0
        z = self._traits[0][0]
        return float(len(z) * (np.mean(z**3) ** 2 / 6 + (np.mean(z**4) - 3) ** 2 / 24))

    def as_called(self) -> "Trial":
        """With no allowance for errors at the markers that have all their calls."""
        trial, genome, chances = copy.copy(self), self.genome, self._source[0].copy()
        for at in np.flatnonzero(genome.fully_called & (np.diff(self._local, prepend=-1) > 0)):
            index = genome.chromosome_of[at]
            calls = genome.chromosomes[index].calls[at - genome.starts[index]]
            chances[self._local[at]] = WHOLE_CALLS[calls] == np.arange(3)[:, None]
        trial._source, trial._chained = (chances, *self._source[1:]), False
        return trial

    def take(self, outcomes: Floats) -> None:
        """From now on, these data sets are the ones that are fitted."""
        covariates, size = self._covariates, outcomes.shape[1]
        if self.genome.binary:
            predictors = np.array([self._null_predictors(each) for each in outcomes])
            residuals = outcomes - 1 / (1 + np.exp(-predictors))
        else:
            left = (
                outcomes
                - outcomes @ self._indicators @ self._indicators.T
                - outcomes @ covariates.T @ covariates / size
            )
            outcomes = predictors = residuals = left / left.std(axis=1, keepdims=True).clip(1e-300)
        self._traits: em.Traits = outcomes, predictors, covariates, self.genome.binary
        self._residuals = np.ascontiguousarray(residuals.T)

    def singles(self, places: Ints) -> Floats:
        """Places by data sets: the likelihood ratio of each alone."""
        count = len(self._traits[0])
        pairs = np.repeat(np.column_stack([places, places]), count, axis=0)
        return self.fit(pairs, np.tile(np.arange(count), len(places)), FULL).reshape(len(places), count)

    def fit(self, pairs: Ints, data_sets: Ints, model: int, tolerance: float = TOLERANCE) -> Floats:
        """Likelihood ratios. A place paired with itself stands alone."""
        ratios = np.empty(len(pairs))
        for shape, members in self._by_shape(pairs):
            basis, ranks = terms_of(shape)
            arguments = self._traits, self._local[pairs[members]], data_sets[members], tolerance
            ratios[members] = em.likelihood_ratios(
                self._source, shape, basis[:, : ranks[NESTED[model]]].copy(), *arguments
            )
        return ratios

    def screened(self, pairs: Ints) -> tuple[Floats, Ints, Floats]:
        """As `screen.explained` gives them, but as likelihood ratios, and in the order of the models' numbers."""
        (size, count), unknown = self._residuals.shape, np.empty(len(pairs))
        ratios, ranks = np.empty((3, len(pairs), count)), np.empty((3, len(pairs)), np.int64)
        for shape, members in self._by_shape(pairs):
            local = self._local[pairs[members]]
            found = screen.explained(
                self._source, shape, *terms_of(shape), local, self._residuals, self._spread
            )
            unknown[members] = found[2]
            for model, place in enumerate(NESTED):
                ratios[model, members], ranks[model, members] = found[0][place], found[1][place]
        if not self.genome.binary:
            ratios = -size * np.log1p(np.maximum(ratios / -size, -0.9999))
        return ratios, ranks, unknown

    def tables(self, pairs: Ints) -> Floats:
        tables = np.empty((len(pairs), 3, 3))
        for shape, members in self._by_shape(pairs):
            tables[members] = expected_counts(self._source, shape, self._local[pairs[members]])
        return tables

    def _by_shape(self, pairs: Ints) -> Iterator[tuple[Shape, Ints]]:
        (first, second), of = pairs.T, self.genome.chromosome_of
        linked = (of[first] == of[second]) & (first != second) & self._chained
        keys = 8 * self._states[first] + 2 * np.where(first == second, 1, self._states[second]) + linked
        for key in np.flatnonzero(np.bincount(keys)).tolist():
            yield (
                (self._indicators.shape[1], key // 8, key % 8 // 2, bool(key % 2)),
                np.flatnonzero(keys == key),
            )

    def _null_predictors(self, affected: Floats) -> Floats:
        rows = BinomialRows(self._groups, self._covariates.T, affected, np.ones(len(affected)), "logit")
        return rows.predictors(rows.pooled().fit(np.eye(self._indicators.shape[1])).parameters).clip(-30, 30)

    def _spread_of(self, predictors: Floats, residuals: Floats) -> screen.Spread:
        strata, informations = self.genome.strata, np.ones(len(residuals))
        if self.genome.binary:
            informations = 1 / (2 + 2 * np.cosh(predictors))
        shares = np.bincount(strata, residuals**2) / np.bincount(strata, informations)
        # The groups' own terms are among the cells', so the covariates are only scaled.
        directions = spans.weighted_span(self._covariates.T, informations) * np.sqrt(informations)[:, None]
        return informations, informations * shares[strata], np.ascontiguousarray(directions.T)
