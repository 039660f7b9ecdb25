"""The request of a power scan."""

from typing import Annotated, Any, Literal

from pydantic import Field

from twolocus.engine import limits
from twolocus.engine.models.power import PlannedStudy
from twolocus.engine.schema import Alpha, JobRequest
from twolocus.engine.studies.request import DatasetCount

AXIS = Field(min_length=1, max_length=limits.STUDY_POINTS)


class PowerScanRequest(JobRequest, PlannedStudy):
    sample_sizes: Annotated[list[Annotated[int, Field(ge=2, le=limits.SAMPLES_IN_CELL)]], AXIS]
    effect_factors: Annotated[list[Annotated[float, Field(ge=0, le=1e6)]], AXIS] = Field([1])
    """Multiples of the tested effects, on the scale of the analysis. The other effects stay as they are."""
    frequencies: Annotated[list[Annotated[float, Field(ge=1e-6, le=1 - 1e-6)]], AXIS] | None = None
    """Of allele 2 at both loci, in place of `population`."""
    alphas: Annotated[list[Alpha], AXIS] = Field([0.05])
    case_fractions: Annotated[list[Annotated[float, Field(ge=1e-4, le=1 - 1e-4)]], AXIS] | None = None
    """In place of `case_fraction`."""
    mode: Literal["analytic", "simulated", "both"] = "analytic"
    dataset_count: DatasetCount = 1000
    """At each point that is simulated."""
    target_power: float = Field(0.8, gt=0, le=0.999999)

    def has_population(self) -> bool:
        return bool(self.frequencies) or super().has_population()


EXAMPLE: dict[str, Any] = {
    "model": {"form": "variance_shares", "shares": {"add_add": 0.0025}},
    "design": "f2",
    "test": ["add_add"],
    "sample_sizes": [2000, 5000, 10_000, 15_000, 20_000, 25_000],
    "alphas": [0.05, 1e-8],
    "mode": "both",
    "seed": 1,
}
