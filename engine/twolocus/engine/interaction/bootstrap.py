"""Resampled p-values, and how many replicates they take."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from twolocus.engine.arrays import Floats
from twolocus.engine.data.observations import Observations
from twolocus.engine.interaction.binary import (
    SCORE_BINS,
    BinaryFits,
    BinaryTrait,
    alike_samples,
    pools_samples,
)
from twolocus.engine.interaction.design import CellLayout, Hypothesis
from twolocus.engine.interaction.quantitative import LARGEST_DRAWN_CELL, QuantitativeTrait
from twolocus.engine.interaction.request import InteractionTestRequest
from twolocus.engine.interaction.result import EffectTest
from twolocus.engine.newton import MANY_ROWS
from twolocus.engine.resampling import Tally, blocks, fewest_replicates
from twolocus.engine.stages import Chunk, Schedule

SMALL_DESIGN, LARGE_DESIGN = 500, 5_000_000
CONSTRAINED_WEIGHT = 30
"""A design counts this many times under the identity link with covariates or a prevalence, where fits are hard."""
BLOCK_VALUES = 100_000
BLENDED_OVERHEAD = 300
"""In rows, for a replicate whose fits are called one by one."""

FEWEST_EXCEEDANCES = 20
"""Past the statistic that so many replicates should reach, the p-value follows the shape of χ²'s tail."""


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
        if data.binary and data.gradient:
            rows, width = samples + BLENDED_OVERHEAD, width + rank
        elif data.binary and pools_samples(
            layout.sums(data.values).sum(), samples, width, request.binary_link
        ):
            rows, width = cells * SCORE_BINS, 1
        elif data.binary and width:
            rows = min(len(alike_samples(data, layout)[0]), samples) if identity else samples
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
    seconds = _fitting_seconds(passes, rows, 0, 0, data.covariates.shape[1])
    if is_dense(data):
        passes = 600 if data.censoring is not None else 60
        if data.untyped:
            passes = 1500 * int(np.count_nonzero(data.untyped.chances)) // len(data.values)
        seconds += _fitting_seconds(
            passes, len(data.values), 0, 0, len(layout.counts) + data.covariates.shape[1]
        )
    kinship = (each for likeness in data.relatedness.by_markers for each in likeness)
    return seconds + 2e-9 * sum(each.vectors.size for each in kinship) * (len(layout.counts) + 20)


def is_dense(data: Observations) -> bool:
    """Whether its fits need a matrix of samples by parameters."""
    return bool(data.relatedness or data.gradient or data.untyped or data.censoring is not None)


def _fitting_seconds(passes: int, rows: float, cells: int, rank: int, width: int) -> float:
    return 1e-9 * passes * (rows * (40 + width**2 / 2) + cells * (rank + width) ** 2 / 2 + 500)


def _drawing_seconds(counts: Floats, rank: int, width: int) -> float:
    drawn = float(np.minimum(counts, LARGEST_DRAWN_CELL).sum())
    return 1e-9 * ((len(counts) + width) * (1000 + (rank + width) ** 2 / 2) + 15 * drawn)


@dataclass(frozen=True)
class Bootstrap:
    hypothesis: Hypothesis
    observed: float
    threshold: float
    """What the replicates are compared with: the observed statistic, unless too few would reach it."""
    null: Floats

    def tally(
        self, trait: BinaryTrait | QuantitativeTrait, seed: int, replicates: range, block: int
    ) -> Tally:
        # The whole block is drawn, so that a replicate does not depend on how many follow it.
        runs = blocks(seed, self.hypothesis.name, replicates, block)
        drawn = [trait.simulate(self.hypothesis, self.null, random, block)[:count] for random, count in runs]
        return Tally.of(self.threshold, np.concatenate(drawn))

    def concluded(self, test: EffectTest, tally: Tally, method: str) -> EffectTest:
        reached, observed = special.chdtrc(self.hypothesis.df, [self.threshold, self.observed]).tolist()
        return test.model_copy(
            update={
                "p_value": tally.p_value * observed / reached,
                "p_value_method": method,
                "p_value_standard_error": tally.standard_error * observed / reached,
                "replicates": tally.replicates,
                "failed_replicates": tally.failures,
            }
        )


@dataclass(frozen=True)
class Round:
    """The bootstraps of one trait on one scale."""

    bootstraps: list[Bootstrap]
    plan: Resampling
    binary: BinaryTrait | None
    quantitative: QuantitativeTrait | None
    of_scale: bool = False
    """It serves only the logit scale of the verdict, since another link was asked for."""

    @classmethod
    def of(
        cls, fits: BinaryFits | QuantitativeTrait, questions: list[Hypothesis], plan: Resampling
    ) -> "Round":
        trait = fits.for_resampling() if isinstance(fits, BinaryFits) else fits
        furthest = min(FEWEST_EXCEEDANCES / (plan.replicates + 1), 0.5)
        bootstraps = [
            Bootstrap(
                each, observed, min(observed, float(special.chdtri(each.df, furthest))), trait.null(each)
            )
            for each in questions
            if (observed := fits.resampled_statistic(each)) is not None
        ]
        return cls(bootstraps, plan, *((trait, None) if isinstance(trait, BinaryTrait) else (None, trait)))

    @property
    def schedule(self) -> Schedule:
        plan = self.plan
        return Schedule.of(
            plan.seconds_each, points=len(self.bootstraps), replicates=plan.replicates, block=plan.block
        )

    def tallies(self, chunk: Chunk, seed: int) -> list[Tally]:
        trait = self.binary or self.quantitative
        assert trait
        return [
            self.bootstraps[point].tally(trait, seed, chunk.replicates, self.plan.block)
            for point in chunk.points
        ]

    def concluded(self, tests: list[EffectTest], tallies: list[Tally]) -> list[EffectTest]:
        by_residuals = self.quantitative is not None and len(self.quantitative.residuals) > 0
        method = "residual_bootstrap" if by_residuals else "parametric_bootstrap"
        named = {test.name: test for test in tests}
        for bootstrap, tally in zip(self.bootstraps, tallies, strict=True):
            name = "logit" if self.of_scale else bootstrap.hypothesis.name
            named[name] = bootstrap.concluded(named[name], tally, method)
        return list(named.values())
