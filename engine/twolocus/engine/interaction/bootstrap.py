"""Resampled p-values, and how many replicates they take."""

from dataclasses import dataclass

import numpy as np

from twolocus.engine.arrays import Floats
from twolocus.engine.data.loading import Observations
from twolocus.engine.interaction.binary import SCORE_BINS, BinaryTrait, alike_samples, pools_samples
from twolocus.engine.interaction.design import CellLayout, Hypothesis
from twolocus.engine.interaction.quantitative import LARGEST_DRAWN_CELL, QuantitativeTrait
from twolocus.engine.interaction.request import InteractionTestRequest
from twolocus.engine.interaction.result import EffectTest
from twolocus.engine.newton import MANY_ROWS
from twolocus.engine.resampling import Tally, blocks, fewest_replicates

SMALL_DESIGN, LARGE_DESIGN = 1500, 5_000_000
CONSTRAINED_WEIGHT = 30
"""A design counts this many times under the identity link with covariates or a prevalence, where fits are hard."""
BLOCK_VALUES = 100_000


@dataclass(frozen=True)
class Resampling:
    """How each test of one data set is resampled."""

    replicates: int
    block: int
    """Replicates that share a generator, and are drawn together. With many samples it is one."""
    seconds_each: float

    @classmethod
    def of(cls, data: Observations, layout: CellLayout, request: InteractionTestRequest) -> "Resampling":
        """The replicates and the blocks follow from the size of the design, its rows times its terms."""
        cells, samples, width = len(layout.counts), float(layout.counts.sum()), data.covariates.shape[1]
        rank, rows = len(np.unique(layout.a)) + len(np.unique(layout.b)), float(cells + width)
        identity = data.binary and request.binary_link == "identity"
        if data.binary and pools_samples(data.values.sum(), samples, width, request.binary_link):
            rows, width = cells * SCORE_BINS, 1
        elif data.binary and width:
            rows = len(alike_samples(data, layout)[0]) if identity else samples
        size = (
            rows * (rank + width) * (CONSTRAINED_WEIGHT if identity and (width or request.prevalence) else 1)
        )
        usual = 9999 if size <= SMALL_DESIGN else 999 if size <= LARGE_DESIGN else 199
        replicates = request.replicates or max(usual, min(fewest_replicates(request.alpha), 10 * usual + 9))
        block = next((block for block in (1000, 100, 10) if block * size <= BLOCK_VALUES), 1)
        if data.binary:
            starts = 5 if request.prevalence else 1
            passes = 12 if not identity else starts * (60 if rows <= MANY_ROWS else 150)
            return cls(replicates, block, _fitting_seconds(passes, rows, cells, rank, width))
        return cls(replicates, block, _drawing_seconds(layout.counts, rank, width))


def examining_seconds(data: Observations, layout: CellLayout, request: InteractionTestRequest) -> float:
    """For the fits to the data themselves, which are one step."""
    identity = data.binary and request.binary_link == "identity"
    rows = len(alike_samples(data, layout)[0]) if identity else len(data.values)
    passes = (1200 if request.prevalence else 300) if identity else 25 if data.binary else 1
    return _fitting_seconds(passes, rows, 0, 0, data.covariates.shape[1])


def _fitting_seconds(passes: int, rows: float, cells: int, rank: int, width: int) -> float:
    return 1e-9 * passes * (rows * (40 + width**2 / 2) + cells * (rank + width) ** 2 / 2 + 500)


def _drawing_seconds(counts: Floats, rank: int, width: int) -> float:
    drawn = float(np.minimum(counts, LARGEST_DRAWN_CELL).sum())
    return 1e-9 * ((len(counts) + width) * (1000 + (rank + width) ** 2 / 2) + 15 * drawn)


@dataclass(frozen=True)
class Bootstrap:
    hypothesis: Hypothesis
    observed: float
    null: Floats

    def tally(
        self, trait: BinaryTrait | QuantitativeTrait, seed: int, replicates: range, block: int
    ) -> Tally:
        # The whole block is drawn, so that a replicate does not depend on how many follow it.
        runs = blocks(seed, self.hypothesis.name, replicates, block)
        drawn = [trait.simulate(self.hypothesis, self.null, random, block)[:count] for random, count in runs]
        return Tally.of(self.observed, np.concatenate(drawn))


def resampled(test: EffectTest, tally: Tally, trait: BinaryTrait | QuantitativeTrait) -> EffectTest:
    by_residuals = isinstance(trait, QuantitativeTrait) and len(trait.residuals) > 0
    return test.model_copy(
        update={
            "p_value": tally.p_value,
            "p_value_method": "residual_bootstrap" if by_residuals else "parametric_bootstrap",
            "p_value_standard_error": tally.standard_error,
            "replicates": tally.replicates,
            "failed_replicates": tally.failures,
        }
    )
