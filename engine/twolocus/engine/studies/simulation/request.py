"""The request of a simulation."""

from typing import Any

from pydantic import Field

from twolocus.engine import limits
from twolocus.engine.data.request import Locus, Recode, WithConditions
from twolocus.engine.models.fitted import FittedModel
from twolocus.engine.schema import Label
from twolocus.engine.studies.request import SampleSize, StudyRequest, WithErrors
from twolocus.engine.studies.sampling import cases_among


class SimulationRequest(StudyRequest, WithErrors, WithConditions):
    sample_size: SampleSize | None = None
    cases: int | None = Field(None, ge=1, le=limits.SIMULATED_SAMPLES)
    """With `controls`, in place of `sample_size`."""
    controls: int | None = Field(None, ge=1, le=limits.SIMULATED_SAMPLES)
    dataset_id: Label | None = None
    """With `a` and `b`: put traits on this dataset's genotypes, in place of a population and a sample size."""
    a: Locus | None = None
    b: Locus | None = None
    recode: list[Recode] | None = Field(None, max_length=1000)
    dataset_count: int = Field(1, ge=1, le=limits.SIMULATED_DATASETS)
    noise_markers: int = Field(0, ge=0, le=limits.COLUMNS - 4)
    """Unlinked markers with no effect: Mendelian in a cross, and else with frequencies from 0.05 to 0.5."""
    missing_rate: float = Field(0, ge=0, le=0.99)
    """The chance that any one genotype call is missing."""

    def has_population(self) -> bool:
        return bool(self.dataset_id) or super().has_population()

    def defaults_from(self, fit: FittedModel) -> dict[str, Any]:
        if self.dataset_id or self.cases or self.controls:
            return {}
        size = self.sample_size or min(fit.sample_size, limits.SIMULATED_SAMPLES)
        if not fit.case_fraction or self.design not in (None, "case_control"):
            return {"sample_size": size}
        cases = cases_among(size, fit.case_fraction)
        return {"sample_size": None, "cases": cases, "controls": size - cases}


EXAMPLE: dict[str, Any] = {
    "model": {
        "form": "allelic",
        "name": "IAM(A2/B2)",
        "parameters": {"p_a2": 0.4, "p_b2": 0.3, "p_ext": 0.05},
    },
    "design": "f2",
    "sample_size": 200,
    "noise_markers": 20,
    "missing_rate": 0.02,
    "seed": 1,
}
