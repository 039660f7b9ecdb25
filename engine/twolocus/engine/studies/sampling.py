"""Drawing data sets from a model. Data set i depends on the seed and on i alone."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.random import Generator

from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.errors import InputError
from twolocus.engine.models.model import Model
from twolocus.engine.models.population import Population
from twolocus.engine.resampling import BLOCK, generator


@dataclass(frozen=True)
class Scatter:
    """How a quantitative trait scatters about its cell's mean."""

    distribution: Literal["normal", "gamma"] = "normal"
    sds: Floats | None = None
    """Each cell's, in place of the model's one residual SD."""
    gamma_shape: float | None = None
    """Without it the values themselves are gamma, with their cell's mean and SD."""


@dataclass(frozen=True)
class Sampling:
    model: Model
    population: Population
    sample_size: int
    cases: int | None = None
    """A fixed number of the samples, in a case-control design."""
    errors: Scatter = Scatter()

    def __post_init__(self) -> None:
        if self.model.link is None:
            if self.cases is not None:
                raise InputError(
                    "Cases and controls need a binary trait, so give the model a link.", "/model"
                )
            if self.errors.sds is None and self.model.residual_sd is None:
                raise InputError("A quantitative trait needs the model's residual_sd, or cell_sds.", "/model")
            if (
                self.errors.distribution == "gamma"
                and not self.errors.gamma_shape
                and (self.means <= 0).any()
            ):
                raise InputError(
                    "Gamma values need positive means. For other means, give gamma_shape.", "/model"
                )
        elif self.cases is not None and not 1e-12 < self.frequencies @ self.means < 1 - 1e-12:
            raise InputError("This model has no cases, or no controls, to sample.", "/model")

    @property
    def frequencies(self) -> Floats:
        return self.population.joint.ravel()

    @property
    def means(self) -> Floats:
        return self.model.means.ravel()

    @property
    def sds(self) -> Floats:
        return np.full(9, self.model.residual_sd) if self.errors.sds is None else self.errors.sds.ravel()

    def of_size(self, size: int) -> "Sampling":
        """With the same share of cases."""
        return replace(
            self, sample_size=size, cases=self.cases and cases_among(size, self.cases / self.sample_size)
        )

    def counts(self, seed: int, datasets: range, means: Floats | None = None) -> tuple[Floats, Floats]:
        """The affected and the total in each cell, one row a data set. Each of the whole blocks' may have its own `means`."""
        generators = _block_generators(seed, datasets)
        of_blocks = [self.means] * len(generators) if means is None else np.split(means, len(generators))
        drawn = np.vstack(list(map(self._block_of_counts, generators, of_blocks)))
        affected, unaffected = np.hsplit(_within_blocks(drawn.astype(np.float64), datasets), 2)
        return affected.copy(), affected + unaffected

    def normal_summaries(self, seed: int, datasets: range) -> Floats:
        """Each data set's cell sizes, means and sums of squares, drawn without drawing its samples."""
        tables = []
        for rng in _block_generators(seed, datasets):
            sizes = rng.multinomial(self.sample_size, self.frequencies, BLOCK)
            means = rng.normal(self.means, self.sds / np.sqrt(np.maximum(sizes, 1)))
            squares = 2 * self.sds**2 * rng.standard_gamma(np.maximum(sizes - 1, 0) / 2)
            tables.append(np.stack([sizes, means, squares], axis=1))
        return _within_blocks(np.vstack(tables), datasets)

    def samples(self, rng: Generator) -> tuple[Ints, Floats]:
        """Each sample's cell and trait."""
        if self.cases is None:
            cells = rng.choice(9, self.sample_size, p=self.frequencies)
            return cells, self.traits(rng, cells)
        among_cases, among_controls = self._by_status(self.means)
        sizes = self.cases, self.sample_size - self.cases
        cells = np.append(rng.choice(9, sizes[0], p=among_cases), rng.choice(9, sizes[1], p=among_controls))
        return cells, np.repeat([1.0, 0.0], sizes)

    def traits(self, rng: Generator, cells: Ints) -> Floats:
        means = self.means[cells]
        if self.model.link:
            return (rng.random(len(cells)) < means).astype(np.float64)
        sds = self.sds[cells]
        if self.errors.distribution == "normal":
            return rng.normal(means, sds)
        shape = self.errors.gamma_shape or (means / sds) ** 2
        return np.asarray(means + sds * (rng.standard_gamma(shape, len(cells)) - shape) / np.sqrt(shape))

    def _by_status(self, means: Floats) -> tuple[Floats, Floats]:
        affected, unaffected = (self.frequencies * each.clip(1e-200) for each in (means, 1 - means))
        return affected / affected.sum(-1, keepdims=True), unaffected / unaffected.sum(-1, keepdims=True)

    def _block_of_counts(self, rng: Generator, means: Floats) -> Ints:
        if self.cases is None:
            chances = np.concatenate([self.frequencies * means, self.frequencies * (1 - means)], axis=-1)
            return rng.multinomial(self.sample_size, chances / chances.sum(-1, keepdims=True), BLOCK)
        sizes = self.cases, self.sample_size - self.cases
        return np.hstack(
            [rng.multinomial(n, p, BLOCK) for n, p in zip(sizes, self._by_status(means), strict=True)]
        )


def cases_among(size: int, case_fraction: float) -> int:
    return min(max(round(case_fraction * size), 1), size - 1)


def _block_generators(seed: int, datasets: range) -> list[Generator]:
    return [
        generator(seed, "data sets", block)
        for block in range(datasets.start // BLOCK, -(-datasets.stop // BLOCK))
    ]


def _within_blocks(rows: Floats, datasets: range) -> Floats:
    """Blocks are always drawn whole, so that where a chunk begins or ends changes no data set."""
    return rows[datasets.start % BLOCK :][: len(datasets)]
