"""What an interaction test takes."""

from dataclasses import dataclass
from typing import Literal

from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.effects.links import Link
from twolocus.engine.effects.parameterizations import Parameterization
from twolocus.engine.errors import NoAnswerError
from twolocus.engine.resampling import fewest_replicates

Design = Literal["f2", "backcross", "population", "case_control"]


@dataclass(frozen=True)
class Locus:
    codes: Ints
    """Each row's genotype, as a position in `labels`."""
    labels: tuple[str, ...] = ("0", "1", "2")
    diallelic: bool = True
    """Whether the codes count copies of allele 2."""


@dataclass(frozen=True)
class Observations:
    """Rows are samples or, when `totals` is given, summaries of cells. Nothing is missing."""

    a: Locus
    b: Locus
    values: Floats
    """For a binary trait the number affected, and for a quantitative one the value or the mean."""
    binary: bool
    totals: Floats | None = None
    sds: Floats | None = None
    """The sample SD of each summary of a quantitative trait."""
    covariates: Floats | None = None
    """Samples by covariates, without a constant."""
    covariate_names: tuple[str, ...] = ()
    untransformed: Floats | None = None
    """The trait as it was measured, if `values` is a transform of it."""


@dataclass(frozen=True)
class Options:
    parameterization: Parameterization = "noia_statistical"
    link: Link = "logit"
    """For a binary trait."""
    design: Design | None = None
    prevalence: float | None = None
    """Corrects for the selection of cases."""
    tested: tuple[str, ...] = ()
    """Effects to test together, as the test `chosen`."""
    full_model: tuple[str, ...] | None = None
    """The effects to estimate, and within which to test `tested`. None stands for all."""
    alpha: float = 0.05
    confidence: float = 0.95
    replicates: int | None = None
    """None resamples just the tests whose χ² or F would not hold its level; a number, all or with 0 none."""
    seed: int = 0

    @property
    def describes_population(self) -> bool:
        """Whether a binary trait's penetrances can be read from the sample."""
        return self.prevalence is not None or self.design not in (None, "case_control")


def check_options(binary: bool, options: Options) -> None:
    if options.prevalence is not None and not binary:
        raise NoAnswerError("A `prevalence` is for a binary trait, and this one is quantitative.")
    if options.prevalence is not None and options.design not in (None, "case_control"):
        raise NoAnswerError(
            f"A `prevalence` corrects for the selection of cases, but the design {options.design} is "
            "unselected. Leave it out, or use the design case_control."
        )
    if binary and options.link != "logit" and not options.describes_population:
        raise NoAnswerError(
            f"If cases were selected, as in a case-control study, only the logit link is valid. For the "
            f"{options.link} link give the `prevalence`, or a `design` that says the sample is unselected."
        )
    if options.replicates and options.replicates < (fewest := fewest_replicates(options.alpha)):
        raise NoAnswerError(f"A decision at alpha {options.alpha:g} needs at least {fewest} `replicates`.")
