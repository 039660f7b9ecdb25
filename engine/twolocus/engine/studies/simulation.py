"""Whole data sets, sample by sample, with noise markers and missing calls."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.resampling import generator
from twolocus.engine.studies.sampling import Sampling

NO_CALL = 3


@dataclass(frozen=True)
class SimulatedData:
    genotypes: NDArray[np.uint8]
    """One row a marker, loci A and B first: each sample's copies of allele 2, or NO_CALL."""
    values: Floats


@dataclass(frozen=True)
class Simulation:
    sampling: Sampling
    seed: int = 0
    noise_markers: int = 0
    missing_rate: float = 0.0
    cross: str | None = None
    cells: Ints | None = None
    """Given genotypes, to put traits on."""

    def draw(self, number: int) -> tuple[Ints, SimulatedData]:
        """Each sample's true cell, and the data as a lab would see them."""
        rng = generator(self.seed, "samples", number)
        if self.cells is None:
            cells, values = self.sampling.samples(rng)
        else:
            cells, values = self.cells, self.sampling.traits(rng, self.cells)
        genotypes = np.empty((2 + self.noise_markers, len(cells)), np.uint8)
        genotypes[:2] = np.divmod(cells, 3)
        for marker, frequency in zip(genotypes[2:], self._noise_frequencies(), strict=True):
            marker[:] = rng.binomial(1 if self.cross == "backcross" else 2, frequency, len(cells))
        for marker in genotypes if self.missing_rate else ():
            marker[rng.random(len(cells)) < self.missing_rate] = NO_CALL
        return cells, SimulatedData(genotypes, values)

    def _noise_frequencies(self) -> Floats:
        """Unlinked markers, which keep their allele frequencies from one data set to the next."""
        if self.cross:
            return np.full(self.noise_markers, 0.5)
        return generator(self.seed, "noise frequencies").uniform(0.05, 0.5, self.noise_markers)
