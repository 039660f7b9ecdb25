"""Resampled p-values, in runs that separate processes can take."""

from dataclasses import dataclass, replace

from twolocus.engine import resampling
from twolocus.engine.arrays import Floats
from twolocus.engine.effects.interaction.binary import BinaryTrait
from twolocus.engine.effects.interaction.hypotheses import Hypothesis
from twolocus.engine.effects.interaction.inputs import Options
from twolocus.engine.effects.interaction.quantitative import QuantitativeTrait
from twolocus.engine.effects.interaction.results import Comparison
from twolocus.engine.errors import NoAnswerError
from twolocus.engine.resampling import Tally

Trait = BinaryTrait | QuantitativeTrait

# Times are those that `replicate_cost` estimates from the data's size, so they are the same on every machine.
BLOCK_SECONDS = 0.02
RUN_SECONDS = 1.0
DEFAULT_SECONDS = 1.0
MOST_SECONDS = 4 * 3600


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
    def of(cls, trait: Trait, hypothesis: Hypothesis, observed: float, options: Options) -> "Bootstrap":
        cost = trait.replicate_cost(hypothesis)
        usual = 9999 if 9999 * cost < DEFAULT_SECONDS else 999
        replicates = options.replicates or max(usual, resampling.fewest_replicates(options.alpha))
        if replicates * cost > MOST_SECONDS:
            raise NoAnswerError(
                f"{replicates:,} replicates of so large a data set are beyond the limit of "
                f"{int(MOST_SECONDS / cost):,}. Ask for fewer `replicates`."
            )
        block = min(max(int(BLOCK_SECONDS / cost), 1), 1000)
        run_length = block * max(int(RUN_SECONDS / (cost * block)), 1)
        return cls(hypothesis, observed, trait.null(hypothesis), replicates, block, run_length)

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
