"""The request of a genotype clustering."""

from typing import Any, Literal, Self

from pydantic import Field

from twolocus.engine import limits
from twolocus.engine.data.request import Cell, Locus, ObservedRequest, Sample, WithCovariates
from twolocus.engine.errors import InputError
from twolocus.engine.resampling import fewest_replicates, require_enough_replicates
from twolocus.engine.schema import Label, ObservedDesign, Replicates, RequestModel

STABILITY_REPLICATES, TRIAL_REPLICATES = 1000, 99


class FurtherGenotypes(RequestModel):
    c: Label | None = None
    d: Label | None = None
    e: Label | None = None
    f: Label | None = None


class ClusteringCell(FurtherGenotypes, Cell):
    """The samples of one genotype, by their `total`, `mean` and `sd`."""


class ClusteringSample(FurtherGenotypes, Sample):
    """One individual's genotypes and measurement."""


class GenotypeClusteringRequest(WithCovariates, ObservedRequest):
    cells: list[ClusteringCell] | None = Field(None, min_length=1, max_length=limits.CELLS_IN_REQUEST)  # type: ignore[assignment]
    samples: list[ClusteringSample] | None = Field(None, min_length=1, max_length=limits.SAMPLES_IN_REQUEST)  # type: ignore[assignment]
    c: Locus | None = None
    """With `d`, `e` and `f`, further loci of the joint genotype."""
    d: Locus | None = None
    e: Locus | None = None
    f: Locus | None = None
    design: ObservedDesign | None = None
    """As in a scan's `follow_up`. The animals of a cross are equally related, so no kinship is estimated for them."""
    method: Literal["mixture", "rpm"] = "mixture"
    """The penalised normal mixture, or the restricted partition method."""
    calibration: Literal["permutation", "parametric"] = "permutation"
    """`parametric` is the normal bootstrap. It can test cells, but skew or heavy tails give it false clusters."""
    replicates: Replicates = 5000
    """For each step of the test; up to 1,000 more measure stability. 0 turns both off."""
    alpha: float = Field(0.05, ge=1e-6, le=0.5)
    """The bound on the summed p-values; for `rpm`, also the level of its pairwise tests."""
    cluster_count: int | None = Field(None, ge=1, le=limits.CLUSTERS)
    """Fit a mixture of this many clusters, with no test."""
    max_clusters: int = Field(10, ge=2, le=limits.CLUSTERS)
    """The mixture's test stops at this many."""
    common_variance: bool = False
    """Give all of the mixture's clusters one SD, so that they differ only in mean."""
    comparison: Literal["tukey_kramer", "games_howell"] = "tukey_kramer"
    """The pairwise test of `rpm`. Games-Howell allows unequal variances."""
    stability: bool = True
    """Measure how often each genotype keeps its cluster under resampling."""
    robust: bool = True
    """Choose the scale, set gross outliers aside, and let the spread follow the covariates. Without it, values are taken as sent."""
    smallest_difference: float | None = Field(None, gt=0)
    """Merge clusters whose medians are closer than this, in the trait's own units."""
    smallest_ratio: float | None = Field(None, gt=1)
    """Merge clusters whose medians differ by less than this factor, such as 1.25."""
    reference_groups: Label | None = None
    """A column of known groups to compare the clusters with. With `samples`, a key of their `covariates`."""
    reference_allele: Label | None = None
    """The allele that the others are compared with, whose activity score is 1. By default *1, or the commonest."""
    null_allele: Label | None = None
    """The allele whose activity score is 0. By default, the one that differs most clearly from the reference."""

    def trial(self) -> Self | None:
        few = max(fewest_replicates(self.alpha), TRIAL_REPLICATES)
        return self.model_copy(update={"replicates": few}) if self.tested and few < self.replicates else None

    @property
    def tested(self) -> bool:
        return self.replicates > 0 and self.cluster_count is None

    @property
    def stability_replicates(self) -> int:
        return min(self.replicates, STABILITY_REPLICATES) if self.stability else 0

    def check(self, genotype_count: int) -> None:
        """Refuse choices that do not go together."""
        for name in ("cluster_count", "common_variance") if self.method == "rpm" else ("comparison",):
            if getattr(self, name) != type(self).model_fields[name].default:
                raise InputError(
                    f"This does not apply to the method {self.method!r}: leave out {name}.", f"/{name}"
                )
        if self.cluster_count and (self.smallest_difference or self.smallest_ratio):
            raise InputError("Merging would change the number of clusters: leave this out.", "/cluster_count")
        if (self.cluster_count or 1) > genotype_count:
            raise InputError(
                f"cluster_count must lie between 1 and the number of genotypes, {genotype_count}.",
                "/cluster_count",
            )
        if self.method == "mixture" and self.cluster_count is None and not self.replicates:
            raise InputError(
                "With no replicates nothing can choose the number of clusters: give cluster_count.",
                "/replicates",
            )
        if self.tested:
            require_enough_replicates(self.replicates, self.alpha)
        if self.tested and self.calibration == "permutation" and self.cells:
            raise InputError(
                "Cell summaries cannot be permuted. Send the samples, or set calibration to 'parametric', "
                "whose p-values hold only if the trait is normal within each genotype.",
                "/calibration",
            )


class Patient(FurtherGenotypes):
    id: Label | None = None
    a: Label | None = None
    b: Label | None = None
    covariates: dict[Label, Label | None] | None = Field(None, max_length=limits.COVARIATE_COLUMNS)


class PredictionRequest(RequestModel):
    samples: list[Patient] | None = Field(None, min_length=1, max_length=limits.PREDICTIONS, fail_fast=True)
    dataset_id: Label | None = None
    """In place of `samples`: a dataset whose columns are named like those that were clustered."""


_CLEARANCES = {
    "*1/*1": (41, 55, 38, 62, 47, 51, 36, 58),
    "*1/*2": (44, 60, 39, 53, 49),
    "*1/*4": (24, 19, 29, 22, 17, 26),
    "*2/*4": (21, 28, 18, 23),
    "*1/*41": (32,),
    "*4/*4": (4.1, 6.3, 5.2, 3.8),
    "*4/*5": (4.7, 5.9),
}

DIPLOTYPES: dict[str, Any] = {
    "samples": [{"a": a, "value": value} for a, values in _CLEARANCES.items() for value in values],
    "a": {"name": "CYP2D6"},
    "trait": {"transform": "log"},
    "seed": 1,
}
NEW_PATIENTS = {"samples": [{"id": "seen", "a": "*4/*1"}, {"id": "never seen", "a": "*2/*5"}]}
