"""The result of a genotype clustering, and its finding in words."""

import math
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from twolocus.engine.analysis import plain
from twolocus.engine.clustering.model import ClusterModel
from twolocus.engine.clustering.patients import Patients
from twolocus.engine.clustering.prediction import ClusterMembership, Predictions, predicted
from twolocus.engine.clustering.request import PredictionRequest
from twolocus.engine.data.accounting import Account
from twolocus.engine.data.dataset import Columns, Dataset
from twolocus.engine.data.formats.local import read
from twolocus.engine.data.loading import LOCUS_ROLES
from twolocus.engine.data.loci import LocusEcho
from twolocus.engine.errors import InputError, validated
from twolocus.engine.reports.phrases import counted, evidence, joined, rounded
from twolocus.engine.reports.result import JobResult
from twolocus.engine.resampling import is_at_floor
from twolocus.engine.schema import AnyObject, ReplyModel

if TYPE_CHECKING:
    import pandas as pd

SCALE_NAMES = {
    "log": "the log scale",
    "sqrt": "the scale of square roots",
    "rank_normal": "the scale of normal scores",
}
MOST_NAMED = 3
STABLE = 0.8
"""An assignment that holds in fewer replicates than this is not to be trusted."""


class Outlier(ReplyModel):
    sample: str
    value: float
    genotype: str
    sole: bool
    """Its genotype has no ordinary value, so this could also be that genotype's true effect."""
    left_out: bool
    """A sole value is kept if few genotypes are seen once, since a slip would seldom fall on one."""


class ClusteringAccount(Account):
    c: LocusEcho | None = None
    d: LocusEcho | None = None
    e: LocusEcho | None = None
    f: LocusEcho | None = None
    transform: str | None = None
    """The scale that was clustered: none, log, sqrt or rank_normal."""
    transform_chosen: bool | None = None
    """Whether the data chose it. Means, SDs and values are then in the units that were sent."""
    outliers: list[Outlier] | None = None
    censored_count: int | None = None

    def loci(self) -> list[LocusEcho]:
        return [echo for role in LOCUS_ROLES if (echo := getattr(self, role))]


class GenotypeCluster(ReplyModel):
    """For the mixture, a fitted component. For `rpm`, the plain statistics of its samples."""

    cluster: int
    """Its number, from 1."""
    mean: float
    sd: float | None = None
    median: float | None = None
    """Of one measurement in the trait's own units, at the result's `reference_covariates`."""
    lower: float | None = None
    upper: float | None = None
    """The range that 95% of such measurements fall in."""
    censored: str | None = None
    """`below` or `above`, if most of its values are beyond a limit. Its figures are then extrapolations."""
    weight: float
    """The mixing probability; for `rpm`, its share of the genotypes."""
    sample_size: int
    sample_share: float
    genotypes: list[str]


class TraitValue(ReplyModel):
    value: float
    censored: str | None = None
    """`below` or `above`, if the value is a limit."""


class Placement(ReplyModel):
    """From its own values and from the other genotypes that share its alleles. Predictions use this."""

    cluster: int
    memberships: list[ClusterMembership]


class ClusteredGenotype(ReplyModel):
    name: str
    """The genotype at each locus, joined by ` & `."""
    by_locus: list[str]
    sample_size: int
    mean: float
    sd: float | None = None
    cluster: int
    memberships: list[ClusterMembership]
    """From its own values alone."""
    placement: Placement | None = None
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
    """On the scale that was clustered."""
    standard_error: float
    log_sd_slope: float | None = None
    """Its effect on the log of the trait's SD, if the spread follows it."""


class ReferenceCovariate(ReplyModel):
    name: str
    level: str | None = None
    value: float | None = None

    def in_words(self) -> str:
        return f"{self.name} = {self.level or f'{self.value:.12g}'}"


class AlleleEffect(ReplyModel):
    """Intervals are 95%. The figures are absent if the genotypes that were seen leave them open."""

    locus: str
    name: str
    copies: int
    role: str | None = None
    """`reference` or `null`: the alleles whose activity scores are 1 and 0."""
    effect: float | None = None
    """Of one copy in place of the reference allele, on the scale that was clustered."""
    effect_lower: float | None = None
    effect_upper: float | None = None
    fold_change: float | None = None
    """The same as a factor, on the log scale."""
    activity_score: float | None = None
    activity_score_lower: float | None = None
    activity_score_upper: float | None = None


class GradedFit(ReplyModel):
    """The model in which each copy of an allele adds its effect."""

    scale: str
    """On which the alleles add: that which was clustered or, for logs, `none` or `reciprocal` if that fits better."""
    variance_explained: float
    lack_of_fit_p_value: float
    df: int
    fits_as_well: bool
    """It is not rejected at 0.05, or it explains at least 98% of what the clusters do."""


class ReferenceCell(ReplyModel):
    group: str
    cluster: int
    sample_size: int
    matched: bool
    """This group is the cluster's commonest."""


class Disagreement(ReplyModel):
    name: str
    sample_size: int
    group: str
    cluster: int
    group_of_cluster: str
    probability: float
    """By its placement, that it lies in no cluster of its own group."""


class ReferenceComparison(ReplyModel):
    sample_size: int
    agreement: float
    """The share of samples whose group is their cluster's commonest."""
    adjusted_rand_index: float
    table: list[ReferenceCell]
    disagreements: list[Disagreement]


class GenotypeClusteringResult(ClusteringAccount, JobResult):
    """Means and SDs are adjusted for covariates, and are on the scale that the request named, if it named one."""

    cluster_count: int
    fitted_cluster_count: int | None = None
    """Before clusters that were too close to matter were merged, if any were."""
    p_value: float | None = None
    """That genotype does not matter. It is the first step's, so its least is 1 / (1 + replicates)."""
    p_value_standard_error: float | None = None
    p_value_asymptotic: float | None = None
    """The same question with no floor, by an F test of normal scores or, for cells, of their means."""
    cluster_count_p_value: float | None = None
    """That there are fewer clusters: the sum over the steps that it took to reach their number."""
    penalized_log_likelihood: float | None = None
    variance_explained: float
    """The share of the variance that lies between the clusters, on the scale that was clustered."""
    variance_explained_by_genotypes: float
    """The share that lies between the genotypes, which no clustering can exceed."""
    clusters: list[GenotypeCluster]
    """From the lowest to the highest."""
    reference_covariates: list[ReferenceCovariate] | None = None
    """The values at which the clusters' medians and ranges hold."""
    genotypes: list[ClusteredGenotype]
    steps: list[ClusteringStep]
    covariates: list[CovariateSlope]
    alleles: list[AlleleEffect] | None = None
    graded: GradedFit | None = None
    """Absent if it would have a parameter for every genotype."""
    reference_groups: ReferenceComparison | None = None
    model: AnyObject | None = None
    """What predictions are made from. Its layout is not part of the API."""

    def predict(
        self, data: "Dataset | pd.DataFrame | str | os.PathLike[str] | None" = None, *, samples: Any = None
    ) -> Predictions:
        """Place new patients: a table whose columns are named like the study's, or `samples` as in the HTTP request."""
        dataset = data if data is None or isinstance(data, Dataset) else read(data)
        return self.predictions_for(validated(PredictionRequest, {"samples": plain(samples)}), dataset)

    def predictions_for(self, request: PredictionRequest, dataset: Columns | None) -> Predictions:
        if self.model is None:
            raise InputError(
                "This result was stored without a model to predict from. Run the clustering again."
            )
        found = predicted(ClusterModel(**self.model), self.loci(), Patients(request, dataset, self.options))
        doubts = [
            note for note in self.notes if note.code in ("not_tested", "not_significant", "normality_assumed")
        ]
        return Predictions(predictions=found, notes=doubts)

    def finding(self) -> str:
        return " ".join([*self._on_clusters(), *self._on_values()])

    def _on_clusters(self) -> Iterator[str]:
        genotypes, count = f"{len(self.genotypes)} genotypes", len({each.cluster for each in self.genotypes})
        if self.steps and not self.steps[0].accepted:
            yield f"These data do not show that the trait differs among the {genotypes} ({self._any_effect()})."
            return
        if self.steps:
            yield f"Genotype matters ({self._any_effect()})."
        fitted = self.fitted_cluster_count
        merged = f"Of the {fitted} clusters that were fitted, those too close to matter are merged."
        if count == 1:
            yield (
                merged * bool(fitted)
                + f"{' ' * bool(fitted)}The {genotypes} form one cluster{' (not tested)' * (not self.steps)}."
            )
            return
        explained, of_mixture = self.variance_explained, self.penalized_log_likelihood is not None
        how = f"explain {_percent(explained)} of the trait's variance"
        if alike := self.steps and sum(note.code == "similar_means" for note in self.notes) == count - 1:
            how = "differ in spread, and not clearly in mean"
        if of_mixture:
            yield f"The {genotypes} fall into {count} clusters ({self._on_count()}), which {how}."
        else:
            yield f"RPM parts the {genotypes} into {count} clusters, which {how}; their number is not tested."
        if fitted:
            yield merged
        if medians := [
            f"{each.censored} the limit" if each.censored else rounded(each.median)
            for each in self.clusters
            if each.median is not None and each.sample_size and not alike
        ]:
            at = joined([each.in_words() for each in self.reference_covariates or ()])
            yield f"Their medians are {joined(medians)}{f', at {at}' * bool(at)}."
        if self.graded and self.graded.fits_as_well and not alike:
            yield (
                f"A graded model, in which each allele adds its effect, fits as well ({_percent(self.graded.variance_explained)} of "
                "the variance), so these data do not show that the clusters are more than steps along a gradient."
            )
        if known := self.reference_groups:
            others = len({each.name for each in known.disagreements})
            agreement = f"{math.floor(100 * known.agreement + 1e-9)}% of samples (adjusted Rand index {known.adjusted_rand_index:.2f})"
            yield f"They agree with the reference groups in {agreement}, and disagree on {counted(others, 'genotype')}."

    def _any_effect(self) -> str:
        p_value, tail = self.steps[0].p_value, self.p_value_asymptotic
        if not is_at_floor(p_value, self.options["replicates"]):
            return evidence(p_value)
        floor = f"none of {self.options['replicates']:,} replicates did as well"
        return (
            f"{evidence(tail)}; {floor}"
            if tail is not None and tail < p_value
            else f"{evidence(p_value)}; {floor}"
        )

    def _on_count(self) -> str:
        if not self.steps:
            return "not tested"
        last, summed = self.steps[-1], self.cluster_count_p_value or self.p_value or 1
        more = not last.accepted and not self.fitted_cluster_count
        return f"{evidence(summed)} against fewer" + f", and {evidence(last.p_value)} for one more" * more

    def _on_values(self) -> Iterator[str]:
        if self.transform_chosen and self.transform in SCALE_NAMES:
            yield f"The values were clustered on {SCALE_NAMES[self.transform]}, which fits them best."
        if self.censored_count:
            yield f"{counted(self.censored_count, 'value is', 'values are')} known only to lie beyond a limit."
        for kept in [each for each in self.outliers or () if not each.left_out][:MOST_NAMED]:
            yield f"The only value of {kept.genotype}, {kept.value:g} in {kept.sample}, is extreme; it was kept, and should be checked."
        if outliers := [each for each in self.outliers or () if each.left_out]:
            named = [
                f"{each.value:g} in {each.sample}" + f" ({each.genotype} has no ordinary value)" * each.sole
                for each in outliers[:MOST_NAMED]
            ]
            listed = joined(named + [f"{len(outliers) - MOST_NAMED:,} more"] * (len(outliers) > MOST_NAMED))
            yield f"{counted(len(outliers), 'gross outlier was', 'gross outliers were')} left out: {listed}."


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 else "under 1%"
