"""Models and findings in plain words."""

from dataclasses import dataclass

from twolocus.engine.penetrance.comparison import CLOSE_AIC, Comparison, RankedModel
from twolocus.engine.penetrance.models import AllelicModel, Model
from twolocus.engine.penetrance.study import Candidate

CLASSICAL_MEANINGS = {
    "additive": "{a} and {b} each add a fixed amount to the probability of {phenotype}.",
    "multiplicative": "{a} and {b} each multiply the probability of {phenotype} by a fixed factor.",
    "heterogeneity": "{a} and {b} are separate causes of {phenotype}, and either is enough.",
    "logistic": "{a} and {b} each multiply the odds of {phenotype} by a fixed factor.",
    "liability": "{a} and {b} each add to a hidden normal liability, which leads to {phenotype} past a threshold.",
}


@dataclass(frozen=True)
class LocusNames:
    locus: str
    alleles: tuple[str, str] = ("1", "2")


UNNAMED = (LocusNames("locus A"), LocusNames("locus B"))


def meaning(model: Model, names: tuple[LocusNames, ...] = UNNAMED, phenotype: str = "affected") -> str:
    outcome = f"being {phenotype}"
    if not isinstance(model, AllelicModel):
        return "The genotypes at " + CLASSICAL_MEANINGS[model.name].format(
            a=names[0].locus, b=names[1].locus, phenotype=outcome
        )
    alleles = [
        f"allele {name.alleles[action.allele - 1]} of {name.locus}"
        for action, name in zip(model.actions, names, strict=False)
    ]
    if model.family == "cumulative":
        enough = (
            "at least one copy is",
            "at least two copies are",
            "at least three copies are",
            "all four copies are",
        )
        return f"Copies of {alleles[0]} and {alleles[1]} lead to {outcome} when {enough[model.threshold - 1]} expressed."
    acting = [
        f"{'recessive' if action.recessive else 'dominant'} {allele}"
        for action, allele in zip(model.actions, alleles, strict=True)
    ]
    if model.family == "one_locus":
        return f"The {acting[0]} leads to {outcome}."
    if model.family == "independent":
        return f"The {acting[0]} and the {acting[1]} each lead to {outcome}, independently."
    conferring, inhibiting = acting[::-1] if model.actions[0].inhibits else acting
    return f"The {conferring} leads to {outcome}, unless the {inhibiting} blocks it."


def label(candidate: Candidate) -> str:
    return candidate.model.name + ("" if candidate.phenotype == "affected" else " for the unaffected")


def _idle_loci(model: RankedModel, names: tuple[LocusNames, ...]) -> str:
    """A caveat, if the interval of an acting allele's penetrance reaches 0."""
    if not isinstance(mechanism := model.candidate.model, AllelicModel):
        return ""
    idle = [
        names[slot // 2].locus
        for e in model.fit.estimates
        if (slot := mechanism.slots[e.name]) in (0, 2) and e.lower == 0
    ]
    return (
        f" But within this model, the data do not show an effect of {' or of '.join(idle)}." if idle else ""
    )


def summary(comparison: Comparison, alpha: float, names: tuple[LocusNames, ...] = UNNAMED) -> str:
    """The finding: what fits, what ranks first, and how sure that is."""

    def introduced(model: RankedModel) -> str:
        p_value = model.goodness.p_value
        fit = (
            f"deviance {model.fit.deviance:.1f} with no d.f."
            if p_value is None
            else f"goodness of fit p = {p_value:.2g}"
        )
        return f"{label(model.candidate)} ({fit}). {meaning(model.candidate.model, names, model.candidate.phenotype)}{_idle_loci(model, names)}"

    best = comparison.models[0]
    unrejected = [model for model in comparison.models if model.fits is not False]
    if not unrejected:
        return f"No model fits these data at alpha {alpha:g}. The least poor is {introduced(best)}"
    sentences = []
    if (p_value := comparison.no_effect.p_value) is None:
        sentences.append("All samples have one genotype, so the ranking says nothing.")
    elif p_value > alpha:
        sentences.append(
            f"These data do not show that genotype matters (p = {p_value:.2g}), so the ranking says little."
        )
    sentences.append(f"The best model by AIC is {introduced(best)}")
    if unrejected[0] is not best:
        sentences.append(f"Its fit is rejected; the best that is not rejected is {introduced(unrejected[0])}")
    mechanism = next((model for model in unrejected if isinstance(model.candidate.model, AllelicModel)), None)
    if mechanism and mechanism is not unrejected[0]:
        sentences.append(f"The best allelic model that is not rejected is {introduced(mechanism)}")
    elif not mechanism and any(
        isinstance(model.candidate.model, AllelicModel) for model in comparison.models
    ):
        sentences.append("No allelic model fits.")
    if close := [label(model.candidate) for model in comparison.models[1:] if model.delta_aic <= CLOSE_AIC]:
        more = f" and {len(close) - 5} more" if len(close) > 5 else ""
        sentences.append(
            f"These data cannot tell {label(best.candidate)} from {', '.join(close[:5])}{more} (AIC within 2)."
        )
    return " ".join(sentences)
