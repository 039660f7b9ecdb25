"""The request of an acceptance study."""

from typing import Any, Literal

from pydantic import Field

from twolocus.engine import limits
from twolocus.engine.models.fitted import FittedModel
from twolocus.engine.models.mechanisms import CLASSICAL_NAMES
from twolocus.engine.schema import Alpha, Label, Probability, Replicates, RequestModel
from twolocus.engine.studies.request import DatasetCount, SampleSize, StudyRequest

ParameterName = Literal["p_a1", "p_a2", "p_b1", "p_b2", "p_ext"]


class Sweep(RequestModel):
    """These parameters of an allelic model take each value together."""

    parameters: list[ParameterName] = Field(min_length=1, max_length=5)
    values: list[Probability] = Field(min_length=1, max_length=limits.STUDY_POINTS)


class AcceptanceStudyRequest(StudyRequest):
    sample_size: SampleSize | None = None
    sample_sizes: list[SampleSize] | None = Field(None, min_length=1, max_length=limits.STUDY_POINTS)
    """In place of `sample_size`, to see how the shares grow."""
    case_fraction: float | None = Field(None, ge=1e-4, le=1 - 1e-4)
    """The share of cases in a case-control sample; by default a half. The prevalence is the model's."""
    estimated_from: SampleSize | None = None
    """If the model is a fit to data: their number of samples. The study then allows for that fit's uncertainty."""
    target: float = Field(0.8, ge=0.5, le=0.99)
    """The share of studies that should tell the mechanisms apart."""
    sweep: list[Sweep] | None = Field(None, min_length=1, max_length=5)
    """Several sweeps make a grid."""
    dataset_count: DatasetCount = 1000
    """At each point."""
    models: list[Label] = Field(list(CLASSICAL_NAMES), min_length=1, max_length=100)
    """Those to fit. An allelic truth is always fitted too, as the control."""
    fixed_parameters: list[ParameterName] | None = Field(None, max_length=5)
    """Those that the control keeps at their true values; by default, masking alleles' that are 1 and not swept."""
    full_masking: bool = False
    """Fix the masking allele's penetrance at 1 in the other recessive models, as a backcross always does."""
    alpha: Alpha = 0.05
    replicates: Replicates = 0
    """0 is the paper's χ² test of fit; more bootstraps each data set."""

    def defaults_from(self, fit: FittedModel) -> dict[str, Any]:
        size = min(max(fit.sample_size, 2), limits.SIMULATED_SAMPLES)
        fields = {
            name: value
            for name, value in fit.contest.items()
            if name not in self.model_fields_set or not getattr(self, name)
        }
        fields |= {} if self.sample_size or self.sample_sizes else {"sample_size": size}
        fields |= {} if self.model.as_estimated or self.estimated_from else {"estimated_from": size}
        return super().defaults_from(fit) | fields

    def suits_selected_fit(self) -> bool:
        return False


EXAMPLE: dict[str, Any] = {
    "model": {
        "form": "allelic",
        "name": "CAM3(a2/b2)",
        "parameters": {"p_a2": 0.7, "p_b2": 0.7, "p_ext": 0.1},
    },
    "design": "f2",
    "sample_sizes": [125, 250, 500, 1000],
    "seed": 1,
}
