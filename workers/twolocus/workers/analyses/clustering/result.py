"""The result of a genotype clustering."""

import numpy as np

from twolocus.engine.clustering.result import Clustering
from twolocus.engine.clustering.trait import GroupedTrait
from twolocus.workers.analyses.clustering.grouping import ClusteringAccount, Grouping
from twolocus.workers.schema import ReplyModel, ResultNote

BETWEEN_LOCI = " & "
MOST_VALUES = 50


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


class GenotypeClusteringResult(ClusteringAccount):
    """Means, SDs and variances are those of the trait after any transform and adjustment for covariates."""

    summary: str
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
    notes: list[ResultNote]


def build_result(clustering: Clustering, grouping: Grouping) -> GenotypeClusteringResult:
    names = [BETWEEN_LOCI.join(genotype) for genotype in grouping.genotypes]
    return GenotypeClusteringResult(
        **dict(grouping.account),
        summary=_summary(clustering),
        cluster_count=len(clustering.clusters),
        p_value=clustering.p_value,
        p_value_standard_error=clustering.p_value_standard_error,
        penalized_log_likelihood=clustering.penalized_log_likelihood,
        variance_explained=clustering.variance_explained,
        variance_explained_by_genotypes=clustering.variance_explained_by_genotypes,
        clusters=[
            GenotypeCluster(
                cluster=number,
                mean=cluster.mean,
                sd=cluster.sd,
                weight=cluster.weight,
                sample_size=cluster.sample_size,
                sample_share=cluster.sample_size / grouping.account.sample_size,
                genotypes=[names[group] for group in cluster.groups],
            )
            for number, cluster in enumerate(clustering.clusters, 1)
        ],
        genotypes=[
            ClusteredGenotype(
                name=name,
                by_locus=genotype,
                sample_size=group.sample_size,
                mean=group.mean,
                sd=group.sd,
                cluster=group.cluster + 1,
                memberships=[
                    ClusterMembership(cluster=number, probability=probability)
                    for number, probability in enumerate(group.memberships, 1)
                ],
                stability=group.stability,
                values=_values(grouping.trait, index),
            )
            for index, (name, genotype, group) in enumerate(
                zip(names, grouping.genotypes, clustering.groups, strict=True)
            )
        ],
        steps=[
            ClusteringStep(
                cluster_count=step.count,
                statistic=step.statistic,
                p_value=step.tally.p_value,
                p_value_standard_error=step.tally.standard_error,
                summed_p_value=step.summed_p_value,
                accepted=step.accepted,
                failed_replicates=step.tally.failures,
            )
            for step in clustering.steps
        ],
        covariates=list(map(CovariateSlope.model_validate, clustering.slopes)),
        notes=list(map(ResultNote.model_validate, clustering.notes)),
    )


def _values(trait: GroupedTrait, group: int) -> list[TraitValue]:
    if trait.samples is None:
        return []
    values = trait.samples.values[trait.samples.edges[group] : trait.samples.edges[group + 1]]
    quantiles = np.quantile(values, np.linspace(0, 1, min(len(values), MOST_VALUES)))
    return [TraitValue(value=value) for value in trait.centre + trait.scale * quantiles]


def _summary(clustering: Clustering) -> str:
    genotypes, count = (
        f"{len(clustering.groups)} genotypes",
        len({group.cluster for group in clustering.groups}),
    )
    evidence = "not tested" if clustering.p_value is None else f"p = {clustering.p_value:.2g}"
    if clustering.steps and not clustering.steps[0].accepted:
        return f"These data do not show that the trait differs among the {genotypes} ({evidence})."
    if count == 1:
        return f"The {genotypes} form one cluster ({evidence})."
    share = f"{clustering.variance_explained:.0%} of the trait's variance"
    if clustering.penalized_log_likelihood is None:
        return f"RPM parts the {genotypes} into {count} clusters, which explain {share} (for any effect at all, {evidence})."
    how = (
        "differ in spread rather than in mean"
        if clustering.variance_explained < 0.005
        else f"explain {share}"
    )
    return f"The {genotypes} fall into {count} clusters ({evidence}), which {how}."
