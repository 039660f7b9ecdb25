"""The request of `POST /v1/interaction-tests`."""

from pydantic import Field

from twolocus.engine.effects.interaction.inputs import Design
from twolocus.engine.effects.links import Link
from twolocus.engine.effects.parameterizations import Parameterization
from twolocus.workers import limits
from twolocus.workers.observations.request import ObservedRequest, WithCovariates
from twolocus.workers.schema import Confidence, Label, Replicates


class InteractionTestRequest(ObservedRequest, WithCovariates):
    design: Design | None = None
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
    alpha: float = Field(0.05, ge=1e-12, le=0.5)
    """The level at which the verdict on scale and the association of the loci are judged."""
    confidence: Confidence = 0.95
