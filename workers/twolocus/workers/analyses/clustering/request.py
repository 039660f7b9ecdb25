"""The request of `POST /v1/genotype-clusterings`."""

from typing import Any, Literal

from pydantic import Field

from twolocus.engine.clustering.options import Options
from twolocus.workers import limits
from twolocus.workers.observations.request import Cell, Locus, ObservedRequest, Sample, WithCovariates
from twolocus.workers.schema import Label, Replicates, RequestModel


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
    method: Literal["mixture", "rpm"] = Options.method
    """The penalised normal mixture, or the restricted partition method."""
    calibration: Literal["permutation", "parametric"] = Options.calibration
    """`parametric` is the normal bootstrap. It can test cells, but skew or heavy tails give it false clusters."""
    replicates: Replicates = Options.replicates
    """For each step of the test; up to 1,000 more measure stability. 0 turns both off."""
    alpha: float = Field(Options.alpha, ge=1e-6, le=0.5)
    """The bound on the summed p-values; for `rpm`, also the level of its pairwise tests."""
    cluster_count: int | None = Field(None, ge=1, le=limits.CLUSTERS)
    """Fit a mixture of this many clusters, with no test."""
    max_clusters: int = Field(Options.max_clusters, ge=2, le=limits.CLUSTERS)
    """The mixture's test stops at this many."""
    common_variance: bool = Options.common_variance
    """Give all of the mixture's clusters one SD, so that they differ only in mean."""
    comparison: Literal["tukey_kramer", "games_howell"] = Options.comparison
    """The pairwise test of `rpm`. Games-Howell allows unequal variances."""
    stability: bool = Options.stability
    """Measure how often each genotype keeps its cluster under resampling."""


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
