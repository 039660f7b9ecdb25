"""The finding of a penetrance fit, in words."""

from typing import TYPE_CHECKING

from twolocus.engine.reports.phrases import evidence, joined

if TYPE_CHECKING:
    from twolocus.engine.penetrance.result import Agreement, ModelFit, PenetranceFitResult

MOST_NAMED = 4
FAMILIES = {
    "independent": "the loci act independently",
    "complementary": "both loci are needed together",
    "inhibition": "one locus inhibits the other",
    "cumulative": "the alleles of both loci accumulate",
    "classical": "the loci add up on some scale, and no allelic mechanism fits as well",
}
RATIOS = {
    "9:7": "complementary genes, in which a dominant allele is needed at both loci for the larger class",
    "15:1": "duplicate genes, in which a dominant allele at either locus is enough for the larger class",
    "13:3": "dominant suppression, in which the smaller class needs a dominant allele that the other locus can suppress",
}


def finding_of(result: "PenetranceFitResult") -> str:
    """Which loci matter; then what the plausible models agree on; then how many those are."""
    tests, alpha = {test.locus: test for test in result.locus_tests or ()}, result.options["alpha"]
    if result.no_effect_test.p_value is None:
        return "All samples have one genotype, so these data say nothing about the loci."
    named = {
        role: test.name + (f" ({evidence(test.p_value)})" if test.p_value is not None else "")
        for role, test in tests.items()
    }
    if result.loci_needed == "none":
        return f"These data do not show that {joined(list(named.values()), 'or')} matters, so no mechanism is named."
    if result.loci_needed == "both":
        opening = f"Both {named['a']} and {named['b']} matter."
    else:
        own, other = (
            tests[result.loci_needed or ""],
            next((name for role, name in named.items() if role != result.loci_needed), ""),
        )
        if (own.p_value or 1) > alpha:
            overall = evidence(result.no_effect_test.p_value)
            return f"Genotype matters ({overall}), but {joined([t.name for t in tests.values()])} go together too closely to tell which of them acts."
        opening = (
            f"{named[own.locus].replace('locus ', 'Locus ', own.name.startswith('locus '))} matters."
            + f" These data do not show that {other} does, so no mechanism of two loci is named."
            * bool(other)
        )
    members = [model for model in result.models if model.plausible]
    if not (result.agreement and members):
        best = result.models[0]
        return f"{opening} No model fits these data. The least poor is {best.label} ({_fit(best)})."
    whole = result.loci_needed == "both" or len(tests) == 1
    if len(result.models) == 1:
        return f"{opening} {members[0].label}, the only model that was asked for, {'does not fit' if members[0].fits is False else 'fits'} ({_fit(members[0])})."
    of_all = " that were asked for" * bool(result.options.get("models"))
    if whole and (
        alone := next((each for each in members if each.label == result.agreement.stands_alone), None)
    ):
        return f"{opening} {_standing_alone(alone, members, result.agreement, of_all)}"
    agreed = _agreed(result.agreement, "ab" if whole else result.loci_needed or "", members)
    sentences = [
        opening,
        *(
            [f"The {len(members)} plausible models{of_all} agree that {joined(agreed)}."]
            if agreed and members[1:]
            else []
        ),
    ]
    if whole:
        listed = [each.label for each in members[:MOST_NAMED]] + [f"{len(members) - MOST_NAMED} more"] * (
            len(members) > MOST_NAMED
        )
        sentences.append(f"These data do not single out a mechanism: it could be {joined(listed, 'or')}.")
        if all(each.fits is False for each in members):
            sentences.append(f"Yet none of them fits well (the best, {_fit(members[0])}).")
    return " ".join(sentences)


def _fit(model: "ModelFit") -> str:
    if model.p_value is None:
        return f"deviance {model.deviance:.1f} with no d.f."
    return f"goodness of fit {evidence(model.p_value)}"


def _standing_alone(model: "ModelFit", members: list["ModelFit"], agreement: "Agreement", of_all: str) -> str:
    ratio = (
        f"The counts follow the {agreement.ratio} ratio of {RATIOS[agreement.ratio]}. "
        if agreement.ratio
        else ""
    )
    others = " The other plausible models can only imitate it or add to it." * (len(members) > 1)
    poorly = ", though it fits poorly" * (model.fits is False)
    return f"{ratio}Of the models{of_all}, {model.label} stands alone{poorly} ({_fit(model)}). {model.meaning}{others}"


def _agreed(agreement: "Agreement", roles: str, members: list["ModelFit"]) -> list[str]:
    loci = [each for each in agreement.loci if each.locus in roles]
    raising = [f"allele {each.risk_allele} of {each.name}" for each in loci if each.risk_allele]
    agreed = [f"{joined(raising)} {'raise' if raising[1:] else 'raises'} the risk"] if raising else []
    agreed += (
        [f"that {FAMILIES[agreement.family]}" if agreed else FAMILIES[agreement.family]]
        if len(roles) > 1 and agreement.family in FAMILIES
        else []
    )
    kinds = {"recessive": "is recessive", "dominant": "may be dominant", None: "acts"}
    acting = [
        f"allele {each.acting_allele} of {each.name} {kinds[each.dominance]}"
        for each in loci
        if each.acting_allele and (each.dominance or each.acting_allele != each.risk_allele)
    ]
    if acting:
        allelic = all(
            "p_ext" in (each.name for each in [*model.intervals, *(model.strata or [])]) for model in members
        )
        agreed.append(
            "that " * bool(agreed) + "if the mechanism is allelic, " * (not allelic) + joined(acting)
        )
    return agreed
