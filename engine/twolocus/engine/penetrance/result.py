"""The result of a penetrance fit, and its finding in words."""

from twolocus.engine.data.accounting import Account
from twolocus.engine.models.mechanisms import model_named
from twolocus.engine.reports.phrases import evidence
from twolocus.engine.reports.result import JobResult
from twolocus.engine.schema import ReplyModel, ResultNote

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


class ObservedCell(ReplyModel):
    a: str
    b: str | None = None
    affected: int
    total: int
    penetrance: float
    lower: float
    """With `upper`, the exact (Clopper-Pearson) interval."""
    upper: float


class FittedCell(ReplyModel):
    a: str
    b: str | None = None
    penetrance: float
    """The probability of the model's phenotype."""
    internal_penetrance: float | None = None


class BootstrapTest(ReplyModel):
    df: int
    p_value: float | None = None
    """The one to report: bootstrapped, unless replicates was 0. Absent with no degrees of freedom."""
    p_value_standard_error: float | None = None
    p_value_asymptotic: float | None = None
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
    close_to_best: bool
    """Its AIC is within 2 of the best, so these data cannot tell the two apart."""
    same_fit_as: list[str]
    """Models with the same fitted penetrances on these data."""
    identical_to: list[str]
    """Those of them that would agree on any counts in these cells. They share one weight equally."""
    parameters: PenetranceParameters
    fixed_parameters: list[str]
    intervals: list[ProfileInterval]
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
    """One penetrance for every genotype. A small p-value says that genotype matters."""

    statistic: float


class HistogramBin(ReplyModel):
    lower: float
    upper: float
    count: int


class BootstrapDistribution(ReplyModel):
    """The best model's deviance on its replicates, or on the first 5,000 of them."""

    model: str
    observed: float
    bins: list[HistogramBin]


class PenetranceFitResult(Account, JobResult):
    any_model_fits: bool | None = None
    """Absent if none was found to fit but some could not be tested."""
    no_effect_test: NoEffectTest
    cells: list[ObservedCell]
    models: list[ModelFit]
    """In order of rising AIC."""
    nested_tests: list[DominanceTest]
    bootstrap_distribution: BootstrapDistribution | None = None

    def finding(self) -> str:
        """What fits, what ranks first, and how sure that is."""
        best, alpha = self.models[0], self.options["alpha"]
        if not (unrejected := [model for model in self.models if model.fits is not False]):
            return f"No model fits these data at alpha {alpha:g}. The least poor is {self._introduced(best)}"
        sentences = []
        if (p_value := self.no_effect_test.p_value) is None:
            sentences.append("All samples have one genotype, so the ranking says nothing.")
        elif p_value > alpha:
            sentences.append(
                f"These data do not show that genotype matters ({evidence(p_value)}), so the ranking says little."
            )
        sentences.append(f"The best model by AIC is {self._introduced(best)}")
        if unrejected[0] is not best:
            sentences.append(
                f"Its fit is rejected; the best that is not rejected is {self._introduced(unrejected[0])}"
            )
        mechanism = next((model for model in unrejected if model.family != "classical"), None)
        if mechanism and mechanism is not unrejected[0]:
            sentences.append(f"The best allelic model that is not rejected is {self._introduced(mechanism)}")
        elif not mechanism and any(model.family != "classical" for model in self.models):
            sentences.append("No allelic model fits.")
        if close := [model.label for model in self.models[1:] if model.close_to_best]:
            more = f" and {len(close) - 5} more" if len(close) > 5 else ""
            sentences.append(
                f"These data cannot tell {best.label} from {', '.join(close[:5])}{more} (AIC within 2)."
            )
        return " ".join(sentences)

    def _introduced(self, model: ModelFit) -> str:
        """With a caveat, if the interval of an acting allele's penetrance reaches 0."""
        loci = [locus.name for locus in (self.a, self.b) if locus]
        slots = model_named(model.name, len(loci)).slots if model.family != "classical" else {}
        idle = [
            loci[slots[each.name] // 2]
            for each in model.intervals
            if slots.get(each.name) in (0, 2) and each.lower == 0
        ]
        caveat = f" But within this model, the data do not show an effect of {' or of '.join(idle)}." * bool(
            idle
        )
        fit = (
            f"deviance {model.deviance:.1f} with no d.f."
            if model.p_value is None
            else f"goodness of fit {evidence(model.p_value)}"
        )
        return f"{model.label} ({fit}). {model.meaning}{caveat}"
