"""The request of a clustering study."""

from dataclasses import replace
from typing import Any, Literal

from pydantic import Field

from twolocus.engine import limits
from twolocus.engine.clustering.request import GenotypeClusteringRequest
from twolocus.engine.models.parameterizations import GENETIC_EFFECTS
from twolocus.engine.models.planned_test import PlannedTest
from twolocus.engine.resampling import fewest_replicates
from twolocus.engine.schema import Alpha
from twolocus.engine.studies.request import DatasetCount, SampleSize, StudyRequest, WithErrors


class ClusteringStudyRequest(StudyRequest, WithErrors):
    sample_size: SampleSize
    dataset_count: DatasetCount = 1000
    methods: list[Literal["mixture", "rpm"]] = Field(["mixture", "rpm"], min_length=1, max_length=2)
    alpha: float = Field(0.05, ge=1e-4, le=0.5)
    replicates: int | None = Field(None, ge=1, le=limits.REPLICATES)
    """For each step of each test; by default 999, or the fewest that alpha allows if that is more."""
    calibration: Literal["permutation", "parametric"] = "permutation"
    """The mixture's. RPM is always tested by permutation."""
    pooled_null: bool = False
    """Judge each first step against replicates pooled across data sets, which is far quicker at a small alpha."""
    common_variance: bool = False
    comparison: Literal["tukey_kramer", "games_howell"] = "tukey_kramer"
    comparison_alpha: Alpha | None = None
    """The level of RPM's pairwise tests; by default `alpha`, as in a genotype clustering."""

    def test_to_plan(self, own: PlannedTest) -> PlannedTest | None:
        return None if own.model.link else replace(own, tested=GENETIC_EFFECTS)

    @property
    def step_replicates(self) -> int:
        return self.replicates or max(999, fewest_replicates(self.alpha))

    def clusterings(self) -> list[GenotypeClusteringRequest]:
        """What is asked of each data set, by each method."""
        shared = GenotypeClusteringRequest(replicates=self.step_replicates, seed=self.seed)
        choices = {
            "mixture": self.model_dump(include={"alpha", "calibration", "common_variance"}),
            "rpm": {"comparison": self.comparison, "alpha": self.comparison_alpha or self.alpha},
        }
        return [
            shared.model_copy(update={"method": name} | choices[name]) for name in dict.fromkeys(self.methods)
        ]


EXAMPLE: dict[str, Any] = {
    "model": {"form": "pattern", "name": "checkerboard", "levels": {"low": 1, "high": 1.5}, "residual_sd": 1},
    "design": "f2",
    "sample_size": 300,
    "dataset_count": 50,
    "replicates": 199,
    "seed": 1,
}
