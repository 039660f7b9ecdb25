"""Resampled p-values, in runs that separate processes can take."""

from dataclasses import dataclass, replace

import numpy as np

from twolocus.engine import resampling
from twolocus.engine.arrays import Floats
from twolocus.engine.effects.interaction.binary import SCORE_BINS, BinaryTrait, pools_samples
from twolocus.engine.effects.interaction.hypotheses import Hypothesis
from twolocus.engine.effects.interaction.inputs import Observations, Options
from twolocus.engine.effects.interaction.layout import Layout
from twolocus.engine.effects.interaction.quantitative import LARGEST_DRAWN_CELL, QuantitativeTrait
from twolocus.engine.effects.interaction.results import Comparison
from twolocus.engine.resampling import Tally

Trait = BinaryTrait | QuantitativeTrait

BLOCK_SECONDS = 0.02
RUN_SECONDS = 1.0


@dataclass(frozen=True)
class Effort:
    """What it takes to resample one test. Times are reckoned from the data's size, so no machine changes them."""

    replicates: int
    seconds_each: float

    @classmethod
    def of(cls, data: Observations, layout: Layout, options: Options) -> "Effort":
        cells, size = len(layout.counts), float(layout.counts.sum())
        width = 0 if data.covariates is None else data.covariates.shape[1]
        rank = len(np.unique(layout.a)) + len(np.unique(layout.b))
        if data.binary:
            rows = size if width else cells
            if pools_samples(data.values.sum(), size, width, options.link):
                rows, width = cells * SCORE_BINS, 1
            passes = 12 if options.link != "identity" else 300 if options.prevalence else 60
            nanoseconds = passes * (rows * (40 + width**2 / 2) + cells * (rank + width) ** 2 / 2 + 500)
        else:
            drawn = np.minimum(layout.counts, LARGEST_DRAWN_CELL).sum()
            nanoseconds = (cells + width) * (1000 + (rank + width) ** 2 / 2) + 15 * drawn
        seconds = float(1e-9 * nanoseconds)
        usual = 9999 if seconds < 1e-4 else 999 if seconds < 0.5 else 199
        enough = min(resampling.fewest_replicates(options.alpha), 10 * usual + 9)
        return cls(options.replicates or max(usual, enough), seconds)


@dataclass(frozen=True)
class Bootstrap:
    hypothesis: Hypothesis
    observed: float
    null: Floats
    replicates: int
    block: int
    """Replicates that share a generator. With many samples it is one, so that a run stays short."""
    run_length: int

    @classmethod
    def of(cls, trait: Trait, hypothesis: Hypothesis, observed: float, effort: Effort) -> "Bootstrap":
        block = min(max(int(BLOCK_SECONDS / effort.seconds_each), 1), 1000)
        run_length = block * max(int(RUN_SECONDS / (effort.seconds_each * block)), 1)
        return cls(hypothesis, observed, trait.null(hypothesis), effort.replicates, block, run_length)

    def runs(self) -> list[range]:
        starts = range(0, self.replicates, self.run_length)
        return [range(start, min(start + self.run_length, self.replicates)) for start in starts]

    def tally(self, trait: Trait, seed: int, run: range) -> Tally:
        """The run starts at a multiple of `block`."""
        tally = Tally()
        for start in run[:: self.block]:
            random = resampling.generator(seed, self.hypothesis.name, start // self.block)
            # The whole block is drawn, so that a replicate does not depend on how many follow it.
            statistics = trait.simulate(self.hypothesis, self.null, random, self.block)
            tally += Tally.of(self.observed, statistics[: run.stop - start])
        return tally


def resampled(test: Comparison, tally: Tally, trait: Trait) -> Comparison:
    by_residuals = isinstance(trait, QuantitativeTrait) and len(trait.residuals) > 0
    return replace(
        test,
        p_value=tally.p_value,
        p_value_method="residual_bootstrap" if by_residuals else "parametric_bootstrap",
        p_value_standard_error=tally.standard_error,
        replicates=tally.replicates,
        failed_replicates=tally.failures,
    )
