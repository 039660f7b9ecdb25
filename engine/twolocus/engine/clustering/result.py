"""The result of a genotype clustering, and its finding in words."""

from twolocus.engine.data.accounting import Account
from twolocus.engine.data.loci import LocusEcho
from twolocus.engine.reports.phrases import evidence
from twolocus.engine.reports.result import JobResult
from twolocus.engine.schema import ReplyModel

STABLE = 0.8
"""An assignment that holds in fewer replicates than this is not to be trusted."""


class ClusteringAccount(Account):
    c: LocusEcho | None = None
    d: LocusEcho | None = None
    e: LocusEcho | None = None
    f: LocusEcho | None = None


class GenotypeCluster(ReplyModel):
    """For the mixture, a fitted component. For `rpm`, the plain statistics of its samples."""

    cluster: int
    """Its number, from 1."""
    mean: float
    sd: float | None = None
    weight: float
    """The mixing probability; for `rpm`, its share of the genotypes."""
    sample_size: int
    sample_share: float
    genotypes: list[str]


class ClusterMembership(ReplyModel):
    cluster: int
    probability: float


class TraitValue(ReplyModel):
    value: float


class ClusteredGenotype(ReplyModel):
    name: str
    """The genotype at each locus, joined by ` & `."""
    by_locus: list[str]
    sample_size: int
    mean: float
    sd: float | None = None
    cluster: int
    memberships: list[ClusterMembership]
    stability: float | None = None
    """The share of resampled data sets in which it keeps its cluster. Do not trust it below 0.8."""
    values: list[TraitValue]
    """Its samples' values in rising order or, of more than 50, that many quantiles. Cells have none."""


class ClusteringStep(ReplyModel):
    """A test of `cluster_count` clusters against one more; for `rpm`, of one against the partition found."""

    cluster_count: int
    statistic: float
    """Twice the gain in penalised log-likelihood; for `rpm`, R²."""
    p_value: float
    p_value_standard_error: float
    summed_p_value: float
    """The sum of this step's p-value and those before it."""
    accepted: bool
    """Whether that sum is within alpha, so that there are more than `cluster_count` clusters."""
    failed_replicates: int
    """Replicates that had no statistic; each counts as an exceedance."""


class CovariateSlope(ReplyModel):
    """Its effect on the trait among samples of the same genotype."""

    name: str
    estimate: float
    standard_error: float


class GenotypeClusteringResult(ClusteringAccount, JobResult):
    """Means, SDs and variances are those of the trait after any transform and adjustment for covariates."""

    cluster_count: int
    p_value: float | None = None
    """The sum over the accepted steps, or the first step's if none was. Absent if there was no test."""
    p_value_standard_error: float | None = None
    penalized_log_likelihood: float | None = None
    variance_explained: float
    """The share of the variance that lies between the clusters."""
    variance_explained_by_genotypes: float
    """The share that lies between the genotypes, which no clustering can exceed."""
    clusters: list[GenotypeCluster]
    """In order of rising mean."""
    genotypes: list[ClusteredGenotype]
    steps: list[ClusteringStep]
    covariates: list[CovariateSlope]

    def finding(self) -> str:
        genotypes, count = f"{len(self.genotypes)} genotypes", len({each.cluster for each in self.genotypes})
        tested = "not tested" if self.p_value is None else evidence(self.p_value)
        if self.steps and not self.steps[0].accepted:
            return f"These data do not show that the trait differs among the {genotypes} ({tested})."
        if count == 1:
            return f"The {genotypes} form one cluster ({tested})."
        explained = self.variance_explained
        share = f"{f'{explained:.0%}' if explained >= 0.01 else 'under 1%'} of the trait's variance"
        if self.penalized_log_likelihood is None:
            return f"RPM parts the {genotypes} into {count} clusters, which explain {share} (for any effect at all, {tested})."
        alike = sum(note.code == "similar_means" for note in self.notes) == count - 1
        how = (
            "differ in spread, and not clearly in mean"
            if alike and self.p_value is not None
            else f"explain {share}"
        )
        return f"The {genotypes} fall into {count} clusters ({tested}), which {how}."
