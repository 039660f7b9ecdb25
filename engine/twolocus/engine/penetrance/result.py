"""The result of a penetrance fit."""

from twolocus.engine.data.accounting import Account
from twolocus.engine.models.fitted import FittedModel
from twolocus.engine.penetrance.wording import finding_of
from twolocus.engine.reports.result import JobResult
from twolocus.engine.schema import AnyObject, ReplyModel, ResultNote

CLOSE_AIC = 2.0
"""Models this near the best have substantial support too (Burnham and Anderson, 2002)."""


class PenetranceParameters(ReplyModel):
    """An allelic model has the p_ fields; a classical one has the others, on its own scale."""

    p_a1: float | None = None
    p_a2: float | None = None
    p_b1: float | None = None
    p_b2: float | None = None
    p_ext: float | None = None
    baseline: float | None = None
    a_het: float | None = None
    a_hom2: float | None = None
    b_het: float | None = None
    b_hom2: float | None = None


class ProfileInterval(ReplyModel):
    """A limit is absent where the data set none."""

    name: str
    lower: float | None = None
    upper: float | None = None


class StratumEstimate(ProfileInterval):
    """The p_ext or the baseline of one stratum."""

    stratum: str
    estimate: float | None = None


class ObservedCell(ReplyModel):
    """Where genotypes are unknown, the counts are expected ones."""

    a: str
    b: str | None = None
    stratum: str | None = None
    affected: int
    total: int
    penetrance: float
    """In the population, if the sample is one of cases and controls."""
    lower: float
    """With `upper`, the exact (Clopper-Pearson) interval."""
    upper: float
    averaged: float | None = None
    """The plausible models' penetrance, averaged by their AIC weights."""
    averaged_lower: float | None = None
    averaged_upper: float | None = None


class FittedCell(ReplyModel):
    a: str
    b: str | None = None
    stratum: str | None = None
    penetrance: float
    """The probability of the model's phenotype."""
    internal_penetrance: float | None = None


class BootstrapTest(ReplyModel):
    df: int
    p_value: float | None = None
    """The one to report: bootstrapped, unless replicates was 0. Absent with no degrees of freedom."""
    p_value_standard_error: float | None = None
    p_value_asymptotic: float | None = None
    replicates: int | None = None
    failed_replicates: int | None = None
    """Replicates whose fit failed; each counts as an exceedance."""


class ModelFit(BootstrapTest):
    name: str
    family: str
    phenotype: str
    meaning: str
    rank: int
    fits: bool | None = None
    """Whether `p_value` is above alpha. With no d.f. it is absent, or false if the deviance is plainly too large."""
    deviance: float
    log_likelihood: float
    parameter_count: int
    aic: float
    delta_aic: float
    aic_weight: float
    plausible: bool | None = None
    """Whether it is in the set that holds the true model in at least nine data sets of ten."""
    close_to_best: bool
    """Its AIC is within 2 of the best. Such models often leave out the true one."""
    same_fit_as: list[str]
    """Models with the same fitted penetrances on these data."""
    identical_to: list[str]
    """Those of them that would agree on any counts in these cells. They share one weight equally."""
    parameters: PenetranceParameters
    fixed_parameters: list[str]
    intervals: list[ProfileInterval]
    strata: list[StratumEstimate] | None = None
    internal_share: float | None = None
    cells: list[FittedCell]
    notes: list[ResultNote]

    @property
    def label(self) -> str:
        return self.name + ("" if self.phenotype == "affected" else " for the unaffected")


class DominanceTest(BootstrapTest):
    """A dominant model against the recessive one that contains it. A small p-value favours the recessive."""

    reduced: str
    full: str
    phenotype: str
    statistic: float


class NoEffectTest(BootstrapTest):
    """One penetrance for every genotype of a stratum. A small p-value says that genotype matters."""

    statistic: float


class LocusTest(ReplyModel):
    """Whether a locus matters, given the other one."""

    locus: str
    """a or b."""
    name: str
    statistic: float | None = None
    """The likelihood ratio of the saturated model against the other locus alone."""
    df: int
    p_value: float | None = None
    """The one to report. It also weighs a test that has more power if the effect is alike throughout."""
    p_value_asymptotic: float | None = None


class LocusAgreement(ReplyModel):
    locus: str
    name: str
    risk_allele: str | None = None
    """The one that makes being affected likelier, in every plausible model."""
    acting_allele: str | None = None
    """The one that acts in every allelic one, whether to confer the phenotype or to inhibit it."""
    dominance: str | None = None
    """recessive, if it is so in all of those; or dominant, if none of them needs it to be recessive."""


class Agreement(ReplyModel):
    """What the plausible models have in common. Whatever they differ on is absent."""

    loci: list[LocusAgreement]
    family: str | None = None
    stands_alone: str | None = None
    """The simplest one, if every other can give its very penetrances."""
    ratio: str | None = None
    """9:7, 15:1 or 13:3, if that model's penetrances are as good as complete."""


class HistogramBin(ReplyModel):
    lower: float
    upper: float
    count: int


class BootstrapDistribution(ReplyModel):
    """The best model's deviance on its replicates, or on the first 1,000 of them."""

    model: str
    observed: float
    bins: list[HistogramBin]


class PenetranceFitResult(Account, JobResult):
    allows_for_picking = True

    loci_needed: str | None = None
    """none, a, b or both."""
    locus_tests: list[LocusTest] | None = None
    agreement: Agreement | None = None
    any_model_fits: bool | None = None
    """Absent if none was found to fit but some could not be tested."""
    no_effect_test: NoEffectTest
    cells: list[ObservedCell]
    models: list[ModelFit]
    """In order of rising AIC."""
    nested_tests: list[DominanceTest]
    bootstrap_distribution: BootstrapDistribution | None = None
    follow_up: AnyObject | None = None
    """The request to `POST /v1/acceptance-studies` for how many samples would tell the plausible models apart."""

    def fitted_model(self, name: str | None) -> FittedModel:
        from twolocus.engine.penetrance.as_model import model_in

        return model_in(self, name)

    def finding(self) -> str:
        return finding_of(self)
