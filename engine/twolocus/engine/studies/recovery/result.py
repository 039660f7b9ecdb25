"""The result of a clustering study, and its finding in words."""

from twolocus.engine.models.presentation import truth_of
from twolocus.engine.reports.result import JobResult
from twolocus.engine.schema import ReplyModel

METHODS = {"mixture": "the mixture", "rpm": "RPM"}


class MethodRecovery(ReplyModel):
    """Shares of the data sets, and the mean index, each with its 95% Monte Carlo interval."""

    name: str
    power: float
    """The first test is significant."""
    power_lower: float
    power_upper: float
    recovery: float
    """The partition that the analysis reports is exactly the true one. With no significant test, it is one cluster."""
    recovery_lower: float
    recovery_upper: float
    recovery_without_test: float
    """The same for the mixture told the true number of clusters, and for RPM's partition, significant or not."""
    recovery_without_test_lower: float
    recovery_without_test_upper: float
    adjusted_rand_index: float
    """Between the reported and the true partition of the occupied cells."""
    adjusted_rand_index_lower: float | None = None
    adjusted_rand_index_upper: float | None = None
    mean_cluster_count: float


class TrueCell(ReplyModel):
    a: str
    b: str
    mean: float
    sd: float
    cluster: int


class ClusteringStudyResult(JobResult):
    sample_size: int
    dataset_count: int
    replicates: int
    methods: list[MethodRecovery]
    cells: list[TrueCell]

    def finding(self) -> str:
        outcomes = (
            f"{METHODS[m.name]} finds an effect in {m.power:.0%} of data sets, and the exact partition in {m.recovery:.0%}"
            for m in self.methods
        )
        return f"With {self.sample_size:,} samples from {truth_of(self.options)}, {'; '.join(outcomes)}."
