"""Each study as evidence on the pooled effects: its estimates, and what they are estimates of."""

from dataclasses import dataclass, replace

import numpy as np

from twolocus.engine.arrays import Flags, Floats
from twolocus.engine.errors import InputError
from twolocus.engine.models.covariance import read_covariance
from twolocus.engine.models.parameterizations import EFFECTS, FREQUENCY_FREE, Parameterization, design_matrix
from twolocus.engine.models.population import Population, PopulationSpec
from twolocus.engine.pooling.alignment import Alignment, Known, align
from twolocus.engine.pooling.least_squares import Evidence
from twolocus.engine.pooling.request import MetaAnalysisRequest, StudySpec

ANY_POPULATION = Population.of_cross("f2")


@dataclass(frozen=True)
class Cohort:
    name: str
    spec: StudySpec
    alignment: Alignment
    evidence: Evidence
    counts: bool
    """Its estimates are pooled, unless they are those of a search that found nothing."""


@dataclass(frozen=True)
class Cohorts:
    members: list[Cohort]
    loci: list[Known]
    parameterization: Parameterization
    population: Population | None
    link: str | None

    @classmethod
    def of(cls, request: MetaAnalysisRequest) -> "Cohorts":
        studies, link = request.studies, _shared_scale(request.studies)
        populations = [_built(study.population, f"/studies/{index}") for index, study in enumerate(studies)]
        loci, alignments = align(
            [
                Known.both(study, own.joint if own else None)
                for study, own in zip(studies, populations, strict=True)
            ]
        )
        population = _built(request.population, "") or _average(studies, populations, alignments)
        forms = {study.model.parameterization for study in studies if study.model}
        form = request.parameterization or (forms.pop() if len(forms) == 1 else "f_infinity")
        if form not in FREQUENCY_FREE and not population:
            raise InputError(
                f"The form {form} depends on genotype frequencies, so give the population.", "/population"
            )
        at = population or ANY_POPULATION
        design, members = design_matrix(form, at.a, at.b), []
        # No interaction is claimed on the assumption that a locus has no additive effect.
        spoken_of = np.isin(EFFECTS, ("add_a", "add_b"))
        for index, (study, own, alignment) in enumerate(zip(studies, populations, alignments, strict=True)):
            if not own and request.population and population:
                own = Population(population.joint.ravel()[alignment.cells].reshape(3, 3))
            contrasts, estimates, covariance = _reported(study, own, f"/studies/{index}")
            evidence = Evidence.of(contrasts @ design[alignment.cells, 1:], estimates, covariance)
            spoken_of |= _spoken_of(study, own, design[alignment.cells])
            counts = not study.picked or any(
                p is not None and p <= request.alpha
                for p in (study.picked.interaction, study.picked.additive_by_additive)
            )
            members.append(Cohort(study.name or f"Study {index + 1}", study, alignment, evidence, counts))
        # Small differences in the studies' frequencies would otherwise pass for information on the other effects.
        members = [
            replace(each, evidence=replace(each.evidence, design=each.evidence.design * spoken_of[1:]))
            for each in members
        ]
        return cls(members, loci, form, population, link)

    @property
    def product(self) -> Floats:
        """The pooled effects of the product of the two allele counts."""
        at, counts = self.population or ANY_POPULATION, np.arange(3.0)
        return np.linalg.solve(
            design_matrix(self.parameterization, at.a, at.b), np.outer(counts, counts).ravel()
        )[1:]


def _built(spec: PopulationSpec | None, pointer: str) -> Population | None:
    try:
        return spec.build() if spec else None
    except InputError as error:
        raise InputError(error.faults[0].detail, f"{pointer}{error.faults[0].pointer}") from None


def _shared_scale(studies: list[StudySpec]) -> str | None:
    def link_of(study: StudySpec) -> str | None:
        assert study.model
        return study.model.link or ("identity" if study.model.prevalence else None)

    def scale(study: StudySpec) -> str:
        link = link_of(study)
        return (
            f"a binary trait on the {link} scale"
            if link
            else f"a quantitative trait, {study.transform or 'as measured'}"
        )

    for index, study in enumerate(studies):
        if scale(study) != scale(studies[0]):
            raise InputError(
                f"This study's effects are of {scale(study)}, and the first's of {scale(studies[0])}. "
                "Analyse or convert them to one scale.",
                f"/studies/{index}",
            )
    return link_of(studies[0])


def _average(
    studies: list[StudySpec], populations: list[Population | None], alignments: list[Alignment]
) -> Population | None:
    joint, sized = np.zeros(9), all(study.sample_size for study in studies)
    for study, own, alignment in zip(studies, populations, alignments, strict=True):
        if own:
            joint[alignment.cells] += own.joint.ravel() * ((sized and study.sample_size) or 1)
    return Population(joint.reshape(3, 3) / joint.sum()) if joint.any() else None


def _spoken_of(study: StudySpec, population: Population | None, pooled_design: Floats) -> Flags:
    """Which of the pooled effects it takes to write those that the study reports."""
    assert study.model
    at = population or ANY_POPULATION
    given = [EFFECTS.index(name) for name, value in study.model.effects or () if value is not None]
    own = design_matrix(study.model.parameterization, at.a, at.b)[:, given]
    return np.asarray((abs(np.linalg.solve(pooled_design, own)) > 1e-7).any(axis=1))


def _reported(study: StudySpec, population: Population | None, pointer: str) -> tuple[Floats, Floats, Floats]:
    """Its genetic effects as contrasts of its cells, their estimates and their covariance. The mean is its own."""
    assert study.model
    form, effects = (
        study.model.parameterization,
        {name: value for name, value in study.model.effects or () if value is not None and name != "mean"},
    )
    if not effects:
        raise InputError("Give at least one effect besides the mean.", f"{pointer}/model/effects")
    given = [EFFECTS.index(name) for name in effects]
    fitted = [
        i
        for i, name in enumerate(EFFECTS)
        if study.full_model is None or name in ("mean", *effects, *study.full_model)
    ]
    for needs, why in (
        (form not in FREQUENCY_FREE, f"The form {form} depends"),
        (len(fitted) < 9, "The effects of a smaller model depend"),
        (study.standard_errors and len(given) > 1, "The correlations between its effects depend"),
    ):
        if needs and not population:
            raise InputError(
                f"{why} on genotype frequencies, so give this study's population.", f"{pointer}/population"
            )
    at = population or ANY_POPULATION
    # A saturated model's effects do not depend on the weights, and an empty cell must not make them undefined.
    roots = np.sqrt(at.joint.ravel().clip(1e-6 if len(fitted) == 9 else 0))
    inverse = np.linalg.pinv(design_matrix(form, at.a, at.b)[:, fitted] * roots[:, None])[
        [fitted.index(i) for i in given]
    ]
    if study.standard_errors:
        errors = np.array([getattr(study.standard_errors, name) or 0.0 for name in effects])
        directions = inverse / np.linalg.norm(inverse, axis=1, keepdims=True).clip(1e-300)
        covariance, field = directions @ directions.T * np.outer(errors, errors), "standard_errors"
    else:
        whole = read_covariance(study.covariance or [], effects.items(), f"{pointer}/covariance")
        covariance, field = whole[np.ix_(given, given)], "covariance"
        errors = np.sqrt(np.diag(covariance))
    if not (errors > 1e-30).all():
        name = list(effects)[int(errors.argmin())]
        raise InputError(
            f"{name} needs a standard error above 0, or else leave it out.", f"{pointer}/{field}"
        )
    return inverse * roots, np.array(list(effects.values())), covariance
