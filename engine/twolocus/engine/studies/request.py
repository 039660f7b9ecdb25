"""What the requests of simulations and studies share."""

from typing import Annotated, Literal

from pydantic import Field

from twolocus.engine import limits
from twolocus.engine.errors import InputError
from twolocus.engine.models.model import Model
from twolocus.engine.models.population import TableCell, read_table
from twolocus.engine.models.request import WithModel
from twolocus.engine.schema import JobRequest, RequestModel
from twolocus.engine.studies.sampling import Scatter

DatasetCount = Annotated[int, Field(ge=1, le=limits.STUDY_DATASETS)]
SampleSize = Annotated[int, Field(ge=2, le=limits.SIMULATED_SAMPLES)]


class StudyRequest(JobRequest, WithModel):
    """Its model is the truth, from which the data sets are drawn."""

    design: Literal["f2", "backcross", "population", "case_control"] | None = None
    """A cross stands for its population, with unlinked loci."""

    @property
    def cross(self) -> str | None:
        if self.population:
            return self.population.cross
        return self.design if self.design in ("f2", "backcross") else None

    def refuse_case_control(self) -> None:
        if self.design == "case_control":
            raise InputError("This analysis needs an unselected sample, not cases and controls.", "/design")


class WithErrors(RequestModel):
    errors: Literal["normal", "gamma"] = "normal"
    """Of a quantitative trait. Gamma values have their cell's mean and SD, so the means must be positive."""
    gamma_shape: float | None = Field(None, ge=0.01, le=1e6)
    """Makes the gamma errors centred and of this one shape, whatever the means."""
    cell_sds: list[TableCell] | None = Field(None, min_length=9, max_length=9)
    """Each cell's SD, in place of the model's `residual_sd`."""

    def scatter(self, model: Model) -> Scatter:
        if model.link and (self.errors != "normal" or self.cell_sds):
            raise InputError(
                "A binary trait has no errors to describe.", "/cell_sds" if self.cell_sds else "/errors"
            )
        if self.gamma_shape and self.errors != "gamma":
            raise InputError("This applies to gamma errors only.", "/gamma_shape")
        sds = read_table(self.cell_sds, "/cell_sds") if self.cell_sds else None
        if sds is not None and sds.min() < 1e-30:
            raise InputError("Every SD must be above 0.", "/cell_sds")
        return Scatter(self.errors, sds, self.gamma_shape)
