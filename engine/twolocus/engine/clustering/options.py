"""What a user may choose, and which choices go together."""

from dataclasses import dataclass
from typing import Literal

from twolocus.engine.clustering.trait import GroupedTrait
from twolocus.engine.errors import NoAnswerError
from twolocus.engine.resampling import fewest_replicates

STABILITY_REPLICATES = 1000


@dataclass(frozen=True)
class Options:
    method: Literal["mixture", "rpm"] = "mixture"
    calibration: Literal["permutation", "parametric"] = "permutation"
    alpha: float = 0.05
    replicates: int = 5000
    """For each step of the test. 0 turns off all resampling."""
    seed: int = 0
    stability: bool = True
    cluster_count: int | None = None
    """The mixture's number of clusters, in place of a test."""
    max_clusters: int = 10
    common_variance: bool = False
    comparison: Literal["tukey_kramer", "games_howell"] = "tukey_kramer"
    """The test by which the restricted partition method tells two means apart, at level `alpha`."""

    @property
    def tested(self) -> bool:
        return self.replicates > 0 and self.cluster_count is None

    @property
    def stability_replicates(self) -> int:
        return min(self.replicates, STABILITY_REPLICATES) if self.stability else 0


def check(options: Options, trait: GroupedTrait) -> None:
    """Raise `NoAnswerError` if these options give no answer for this trait."""
    if not 0 < options.alpha < 1 or options.replicates < 0 or options.max_clusters < 2:
        raise NoAnswerError(
            "alpha must lie between 0 and 1, replicates be 0 or more, max_clusters 2 or more."
        )
    if options.cluster_count is not None:
        if options.method == "rpm":
            raise NoAnswerError("The method 'rpm' finds its own number of clusters: leave out cluster_count.")
        if not 1 <= options.cluster_count <= trait.group_count:
            raise NoAnswerError(
                f"cluster_count is {options.cluster_count}, but must lie between 1 and the number of "
                f"genotypes, {trait.group_count}."
            )
    elif options.method == "mixture" and not options.replicates:
        raise NoAnswerError(
            "With no replicates nothing can choose the number of clusters: give cluster_count."
        )
    if options.tested and options.replicates < fewest_replicates(options.alpha):
        raise NoAnswerError(
            f"A test at alpha {options.alpha:g} needs at least {fewest_replicates(options.alpha)} "
            f"replicates, not {options.replicates}."
        )
    if options.tested and options.calibration == "permutation" and trait.samples is None:
        raise NoAnswerError(
            "Cell summaries cannot be permuted. Send the samples, or set calibration to 'parametric', "
            "whose p-values hold only if the trait is normal within each genotype."
        )
