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


class OptionError(NoAnswerError):
    def __init__(self, option: str, message: str) -> None:
        super().__init__(message)
        self.option = option


def check(options: Options, trait: GroupedTrait) -> None:
    """Raise `OptionError` if these options give no answer for this trait."""
    if not 0 < options.alpha < 1:
        raise OptionError("alpha", "alpha must lie between 0 and 1.")
    for name, least in (("replicates", 0), ("max_clusters", 2)):
        if getattr(options, name) < least:
            raise OptionError(name, f"{name} must be at least {least}.")
    for name in ("cluster_count", "common_variance") if options.method == "rpm" else ("comparison",):
        if getattr(options, name) != getattr(Options, name):
            raise OptionError(
                name, f"This does not apply to the method {options.method!r}: leave out {name}."
            )
    if options.cluster_count is not None and not 1 <= options.cluster_count <= trait.group_count:
        message = f"cluster_count must lie between 1 and the number of genotypes, {trait.group_count}."
        raise OptionError("cluster_count", message)
    if options.method == "mixture" and options.cluster_count is None and not options.replicates:
        message = "With no replicates nothing can choose the number of clusters: give cluster_count."
        raise OptionError("replicates", message)
    if options.tested and options.replicates < (fewest := fewest_replicates(options.alpha)):
        raise OptionError(
            "replicates", f"A test at alpha {options.alpha:g} needs at least {fewest} replicates."
        )
    if options.tested and options.calibration == "permutation" and trait.samples is None:
        raise OptionError(
            "calibration",
            "Cell summaries cannot be permuted. Send the samples, or set calibration to 'parametric', "
            "whose p-values hold only if the trait is normal within each genotype.",
        )
