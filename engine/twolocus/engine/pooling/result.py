"""The result of a meta-analysis, and its finding in words."""

from twolocus.engine.interaction.result import EffectEstimate, GenotypeFrequency, Interval
from twolocus.engine.interaction.wording import on_scales
from twolocus.engine.models.replies import Covariance
from twolocus.engine.reports.phrases import evidence
from twolocus.engine.reports.result import Result
from twolocus.engine.schema import ReplyModel

DIFFERING = 0.1
"""Tests of heterogeneity have little power, so they are judged at this level."""


class Heterogeneity(ReplyModel):
    statistic: float
    """Cochran's Q."""
    df: int
    p_value: float
    i_squared: float
    """The share of the studies' scatter that is beyond chance, as (Q - d.f.) / Q."""


class PooledEffect(EffectEstimate):
    """Its own figures are those of fixed effects."""

    p_value: float | None = None
    random: Interval | None = None
    """The mean of this effect over studies like these, if it differs between them."""
    random_p_value: float | None = None
    tau: float | None = None
    """Its SD between studies."""
    heterogeneity: Heterogeneity | None = None


class PooledTest(ReplyModel):
    name: str
    df: int
    statistic: float
    """Wald's χ² of fixed effects."""
    p_value: float
    """The one to report: that no study has these effects."""
    p_value_asymptotic: float
    random_p_value: float | None = None
    """That these effects are 0 on average over studies like these."""
    heterogeneity: Heterogeneity | None = None


class PooledLocus(ReplyModel):
    name: str | None = None
    alleles: list[str] | None = None


class PooledStudy(ReplyModel):
    name: str
    sample_size: int | None = None
    loci_swapped: bool
    flipped_a: bool
    flipped_b: bool
    """Whether it counted the other allele."""
    weight: float
    """Its share of the information on the first test's effects."""
    p_value: float | None = None
    """Of the first test, in this study alone."""
    p_value_without: float | None = None
    """The same in all the others."""
    p_value_outlier: float | None = None
    """Small if its effects differ from those of the others."""
    effects: list[EffectEstimate]
    """Its own, aligned and in the pooled parameterisation."""


class MetaAnalysisResult(Result):
    a: PooledLocus
    b: PooledLocus
    trait_type: str
    link: str
    parameterization: str
    genotype_frequencies: list[GenotypeFrequency] | None = None
    sample_size: int | None = None
    tests: list[PooledTest]
    """interaction, additive_by_additive and overall, as far as the studies report their effects."""
    effects: list[PooledEffect]
    covariance: list[Covariance]
    studies: list[PooledStudy]

    def finding(self) -> str:
        test, alpha, count = self.tests[0], self.request_fields()["alpha"], len(self.studies)
        loci = f"{self.a.name or 'locus A'} and {self.b.name or 'locus B'}"
        scale = on_scales([self.link]) if self.trait_type == "binary" else "on the scale analysed"
        claim = (
            f"{loci} are associated with the trait" if test.name == "overall" else f"{loci} interact {scale}"
        )
        if test.p_value > alpha:
            sentences = [
                f"Pooled, these {count} studies do not show that {claim} ({evidence(test.p_value)})."
            ]
        else:
            sentences = [f"Pooled over {count} studies, {claim} ({evidence(test.p_value)})."]
        sentences += ["They do not report enough to test for interaction."] * (test.name == "overall")
        if (spread := test.heterogeneity) and spread.p_value < DIFFERING:
            doubt = "differ" if spread.p_value < alpha else "may differ"
            sentences.append(
                f"The studies {doubt} in these effects ({evidence(spread.p_value)}, I² = {spread.i_squared:.0%}); "
                f"allowing for that, their average has {evidence(test.random_p_value or 0)}."
            )
            if any(note.code == "assumed_alignment" for note in self.notes):
                sentences.append("Check that they count the same alleles, which their names do not settle.")
        elif spread:
            sentences.append(f"They are not shown to differ in these effects ({evidence(spread.p_value)}).")
        needed = max(self.studies, key=lambda study: study.p_value_without or 0)
        if test.p_value <= alpha < (needed.p_value_without or 0):
            sentences.append(
                f"The finding depends on {needed.name}: without it, {evidence(needed.p_value_without or 0)}."
            )
        return " ".join(sentences)

    def allowed_for(self) -> list[str]:
        picked = any("picked" in study for study in self.request_fields()["studies"])
        return ["the search that picked these loci"] * picked
