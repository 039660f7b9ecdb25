"""The request of an interaction test."""

from pydantic import Field

from twolocus.engine import limits
from twolocus.engine.data.request import Exposure, ObservedRequest, WithCovariates
from twolocus.engine.errors import InputError
from twolocus.engine.links import Link
from twolocus.engine.models.parameterizations import Parameterization
from twolocus.engine.schema import Alpha, Confidence, Label, ObservedDesign, Replicates


class InteractionTestRequest(ObservedRequest, WithCovariates):
    exposure: Exposure | None = None
    design: ObservedDesign | None = None
    """A binary trait's penetrances are given only if this says the sample is unselected, or with `prevalence`."""
    prevalence: float | None = Field(None, ge=1e-9, le=1 - 1e-9)
    """The share affected in the population that a case-control sample came from."""
    link: Link | None = None
    """By default logit for a binary trait. A quantitative one has only the identity."""
    parameterization: Parameterization = "noia_statistical"
    test: list[Label] | None = Field(None, min_length=1, max_length=limits.INTERACTION_CELLS)
    """Effects to test together, as the test named `chosen`."""
    full_model: list[Label] | None = Field(None, max_length=limits.INTERACTION_CELLS)
    """The effects to estimate, beside the mean and those in `test`; by default all."""
    replicates: Replicates | None = None
    """By default just the tests that need it are resampled. A number resamples every test, and 0 none."""
    alpha: Alpha = 0.05
    """The level at which the verdict on scale and the association of the loci are judged."""
    confidence: Confidence = 0.95

    @property
    def binary_link(self) -> Link:
        return self.link or "logit"

    @property
    def describes_population(self) -> bool:
        """Whether a binary trait's penetrances can be read from the sample."""
        return self.prevalence is not None or self.design not in (None, "case_control")

    def check(self, *, binary: bool) -> None:
        """Refuse choices that do not suit the trait, or each other."""
        if not binary and self.link not in (None, "identity"):
            raise InputError(
                f"The {self.link} link is for a binary trait, and this one is quantitative.", "/link"
            )
        if not binary and self.prevalence is not None:
            raise InputError(
                "A `prevalence` is for a binary trait, and this one is quantitative.", "/prevalence"
            )
        if self.prevalence is not None and self.design not in (None, "case_control"):
            raise InputError(
                f"A `prevalence` corrects for the selection of cases, but the design {self.design} is "
                "unselected. Leave it out, or use the design case_control.",
                "/prevalence",
            )
        if binary and self.binary_link != "logit" and not self.describes_population:
            raise InputError(
                "If cases were selected, as in a case-control study, only the logit link is valid. For the "
                f"{self.link} link give the `prevalence`, or a `design` that says the sample is unselected.",
                "/link",
            )
