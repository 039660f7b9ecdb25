"""A meta-analysis from end to end."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from twolocus.engine.analysis import Analysis
from twolocus.engine.arrays import Floats
from twolocus.engine.data.dataset import Columns
from twolocus.engine.data.table import examples
from twolocus.engine.errors import InputError
from twolocus.engine.interaction.result import EffectEstimate, GenotypeFrequency, Interval
from twolocus.engine.models.parameterizations import GENETIC_EFFECTS
from twolocus.engine.models.replies import covariances
from twolocus.engine.pooling.cohorts import Cohort, Cohorts
from twolocus.engine.pooling.least_squares import Evidence, RandomEffects, disagreement
from twolocus.engine.pooling.presentation import present
from twolocus.engine.pooling.request import EXAMPLE, MetaAnalysisRequest
from twolocus.engine.pooling.result import (
    Heterogeneity,
    MetaAnalysisResult,
    PooledEffect,
    PooledLocus,
    PooledStudy,
    PooledTest,
)
from twolocus.engine.schema import ResultNote

EVERY = np.eye(len(GENETIC_EFFECTS))
MAIN, INTERACTION, NONE = EVERY[:, :4], EVERY[:, 4:], EVERY[:, :0]
OWN_MAIN_EFFECTS = 0.2
"""If the studies' main effects differ at this level, each keeps its own in the test of interaction."""


@dataclass(frozen=True)
class Question:
    name: str
    tested: Floats
    beside: Floats

    def in_each(self, cohorts: Sequence[Cohort]) -> list[Evidence]:
        return [cohort.evidence.about(self.tested, self.beside) for cohort in cohorts]

    def in_all(self, cohorts: Sequence[Cohort]) -> Evidence:
        return Evidence.together([cohort.evidence for cohort in cohorts]).about(self.tested, self.beside)


class Asked:
    """One question, and what each study says to it."""

    def __init__(self, question: Question, cohorts: list[Cohort]) -> None:
        self.question, self.cohorts, self.parts = question, cohorts, question.in_each(cohorts)
        (every, every_df), (own, own_df) = (
            disagreement([each.evidence for each in cohorts]),
            disagreement(self.parts),
        )
        # Estimates of the two kinds are correlated, so main effects that differ would leak into the pooled interaction.
        self.apart = (
            every_df > own_df and special.chdtrc(every_df - own_df, max(every - own, 0)) < OWN_MAIN_EFFECTS
        )

    def p_value(self, members: Sequence[int]) -> float | None:
        """A study that picked the pair brings its own adjusted p-value, which joins the others' by Fisher's rule."""
        picked = {index: spec for index in members if (spec := self.cohorts[index].spec.picked)}
        p_values = [
            p_value for spec in picked.values() if (p_value := getattr(spec, self.question.name)) is not None
        ]
        if fair := [index for index in members if index not in picked]:
            found = (
                Evidence.together([self.parts[index] for index in fair]).reduced()
                if self.apart
                else self.question.in_all([self.cohorts[index] for index in fair])
            )
            p_values += [_p_value(found)] if found.df else []
        if len(p_values) < 2:
            return next(iter(p_values), None)
        return float(special.chdtrc(2 * len(p_values), -2 * np.log(np.clip(p_values, 1e-300, 1)).sum()))

    def test(self) -> PooledTest | None:
        counted = [index for index, cohort in enumerate(self.cohorts) if cohort.counts]
        whole, parts = (
            self.question.in_all([self.cohorts[index] for index in counted]),
            [self.parts[index] for index in counted],
        )
        if not whole.df:
            return None
        random = RandomEffects.of(parts, Evidence.together(parts).solved()[1])
        p_value = self.p_value(range(len(self.cohorts)))
        return PooledTest(
            name=self.question.name,
            df=whole.df,
            statistic=whole.squares,
            p_value=1.0 if p_value is None else p_value,
            p_value_asymptotic=_p_value(whole),
            random_p_value=random and random.p_value,
            heterogeneity=_heterogeneity(parts),
        )

    def studies(self, confidence: float) -> Iterator[PooledStudy]:
        parts = [
            part if cohort.counts else Evidence(part.design[:0], part.values[:0])
            for part, cohort in zip(self.parts, self.cohorts, strict=True)
        ]
        whole, everyone = Evidence.together(parts), range(len(parts))
        covariance, (misfit, df) = whole.solved()[1], disagreement(parts)
        for index, cohort in enumerate(self.cohorts):
            others = [other for other in everyone if other != index]
            left, left_df = disagreement([parts[other] for other in others])
            estimates, own_covariance, known = cohort.evidence.solved()
            yield PooledStudy(
                name=cohort.name,
                sample_size=cohort.spec.sample_size,
                loci_swapped=cohort.alignment.swapped,
                flipped_a=cohort.alignment.flipped[0],
                flipped_b=cohort.alignment.flipped[1],
                weight=np.trace(parts[index].design @ covariance @ parts[index].design.T)
                / max(whole.df - df, 1),
                p_value=self.p_value([index]),
                p_value_without=self.p_value(others),
                p_value_outlier=special.chdtrc(df - left_df, max(misfit - left, 0)) if df > left_df else None,
                effects=[
                    EffectEstimate(
                        name=GENETIC_EFFECTS[at],
                        **dict(_interval(estimates[at], own_covariance[at, at], confidence)),
                    )
                    for at in np.flatnonzero(known)
                ],
            )


def _answer(request: MetaAnalysisRequest, _: Columns | None) -> MetaAnalysisResult:
    found = Cohorts.of(request)
    if not (counted := [cohort for cohort in found.members if cohort.counts]):
        raise InputError(
            "Every study's pair was picked by a search in which it was not significant.", "/studies"
        )
    questions = (
        Question("interaction", INTERACTION, MAIN),
        Question("additive_by_additive", found.product[:, None], MAIN),
        Question("overall", EVERY, NONE),
    )
    asked = [
        (each, test)
        for each in (Asked(question, found.members) for question in questions)
        if (test := each.test())
    ]
    estimates, covariance, known = Evidence.together([cohort.evidence for cohort in counted]).solved()
    places, sizes = np.flatnonzero(known).tolist(), [cohort.spec.sample_size for cohort in found.members]
    a, b = (PooledLocus(name=locus.name, alleles=locus.alleles) for locus in found.loci)
    return MetaAnalysisResult(
        a=a,
        b=b,
        trait_type="binary" if found.link else "quantitative",
        link=found.link or "identity",
        parameterization=found.parameterization,
        genotype_frequencies=found.population
        and [
            GenotypeFrequency(locus=role, genotype=str(genotype), frequency=frequency)
            for role in "ab"
            for genotype, frequency in enumerate(getattr(found.population, role))
        ],
        sample_size=sum(filter(None, sizes)) if all(sizes) else None,
        tests=[test for _, test in asked],
        effects=[
            _effect(at, estimates[at], covariance[at, at], counted, request.confidence) for at in places
        ],
        covariance=covariances([GENETIC_EFFECTS[at] for at in places], covariance[np.ix_(places, places)]),
        studies=list(asked[0][0].studies(request.confidence)),
        notes=list(_notes(found.members, bool(asked[0][0].apart), all_known=bool(known.all()))),
    )


def _p_value(found: Evidence) -> float:
    return float(special.chdtrc(found.df, found.squares))


def _heterogeneity(parts: Sequence[Evidence]) -> Heterogeneity | None:
    statistic, df = disagreement(parts)
    if not df:
        return None
    return Heterogeneity(
        statistic=statistic,
        df=df,
        p_value=special.chdtrc(df, statistic),
        i_squared=1 - df / max(statistic, df),
    )


def _interval(estimate: float, variance: float, confidence: float, df: float = np.inf) -> Interval:
    margin = np.sqrt(variance) * special.stdtrit(df, (1 + confidence) / 2)
    return Interval(
        estimate=estimate, standard_error=np.sqrt(variance), lower=estimate - margin, upper=estimate + margin
    )


def _effect(
    at: int, estimate: float, variance: float, cohorts: list[Cohort], confidence: float
) -> PooledEffect:
    parts = Question("", EVERY[:, [at]], np.delete(EVERY, at, axis=1)).in_each(cohorts)
    effect = PooledEffect(
        name=GENETIC_EFFECTS[at],
        **dict(_interval(estimate, variance, confidence)),
        p_value=special.chdtrc(1, estimate**2 / variance),
        heterogeneity=_heterogeneity(parts),
    )
    if random := RandomEffects.of(parts, np.eye(1)):
        [mean], [[spread]], _ = random.evidence.solved()
        effect.random = _interval(mean, spread, confidence, random.residual_df)
        effect.random_p_value, effect.tau = random.p_value, random.variance**0.5
    return effect


def _notes(cohorts: list[Cohort], apart: bool, *, all_known: bool) -> Iterator[ResultNote]:
    if names := [cohort.name for cohort in cohorts if cohort.alignment.unchecked]:
        message = f"In {examples(names)}, neither names nor frequencies settle every locus and allele, so those are taken as given."
        yield ResultNote("assumed_alignment", message)
    if len(traits := {cohort.spec.trait.casefold() for cohort in cohorts if cohort.spec.trait}) > 1:
        message = f"The traits are named {examples(sorted(traits))}. They are taken to be one trait, in the same units and direction."
        yield ResultNote("assumed_trait", message)
    if apart:
        message = "The studies' main effects may differ, so in the p-values of interaction each keeps its own. Prefer the random effects' estimates."
        yield ResultNote("own_main_effects", message)
    if names := [cohort.name for cohort in cohorts if cohort.spec.picked]:
        yield ResultNote(
            "picked_pair",
            f"A search picked the pair in {examples(names)}, whose p-values are adjusted for that. Its effects enter the "
            "estimates only if it was significant there, and a job's enter as they were shrunk.",
        )
    if not all_known:
        yield ResultNote(
            "not_estimable",
            "The studies do not determine the effects that are absent. Those that none of them reports are taken as 0.",
        )


meta_analysis = Analysis(
    name="meta_analysis",
    kind="meta_analysis",
    route="meta-analyses",
    description="Pool interaction tests, or published effects in any parameterisations, with fixed and random effects.",
    request_type=MetaAnalysisRequest,
    result_type=MetaAnalysisResult,
    prepare=_answer,
    present=present,
    examples={"Three published estimates (made-up values)": EXAMPLE},
)
