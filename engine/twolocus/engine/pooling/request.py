"""The request of a meta-analysis."""

from itertools import product, starmap
from typing import Any, Self

from pydantic import Field, model_validator
from scipy import special

from twolocus.engine import limits
from twolocus.engine.data.request import Condition, Trait
from twolocus.engine.data.selection import are_exclusive
from twolocus.engine.errors import InputError
from twolocus.engine.interaction.as_model import table_of, wald_of_interaction
from twolocus.engine.interaction.result import InteractionTestResult
from twolocus.engine.models.covariance import CovarianceEntry
from twolocus.engine.models.parameterizations import (
    GENETIC_EFFECTS,
    Parameterization,
)
from twolocus.engine.models.population import PopulationSpec
from twolocus.engine.models.power import GeneticEffect
from twolocus.engine.models.replies import request_cells
from twolocus.engine.models.spec import EffectValues, ModelSpec
from twolocus.engine.schema import (
    Alpha,
    Confidence,
    FindResult,
    JobReference,
    Label,
    Probability,
    RequestModel,
)

SET_BESIDE_JOB = {"job_id", "item", "name", "a", "b"}


class StudyLocus(RequestModel):
    name: Label | None = None
    alleles: list[Label] | None = Field(None, min_length=2, max_length=2)
    """Alleles 1 and 2. Additive effects are those of allele 2."""


class SearchEvidence(RequestModel):
    """The study's own p-values, allowing for the search that picked the pair."""

    interaction: Probability | None = None
    additive_by_additive: Probability | None = None
    overall: Probability | None = None


class StudySpec(JobReference):
    """Either an interaction test's `job_id`, or a `model` of effects with their `covariance` or `standard_errors`."""

    name: Label | None = None
    a: StudyLocus | None = None
    b: StudyLocus | None = None
    """With a job, these rename its loci or alleles."""
    model: ModelSpec | None = None
    """An effect that is left out counts as not reported. The mean is not needed."""
    covariance: list[CovarianceEntry] | None = Field(None, min_length=1, max_length=81)
    standard_errors: EffectValues | None = None
    """The correlations between the effects then follow from the genotypes' frequencies."""
    population: PopulationSpec | None = None
    """The study's frequencies, for the parameterisations that depend on them, `standard_errors` and `full_model`."""
    full_model: list[GeneticEffect] | None = Field(None, max_length=8)
    """The effects that the study fitted, beside the mean and those given; by default all."""
    sample_size: int | None = Field(None, ge=1, le=2**31 - 1)
    trait: Label | None = None
    transform: Label | None = None
    """Of a quantitative trait, such as log. All the studies must have the same."""
    picked: SearchEvidence | None = None
    """If a search of this study's own data picked the pair."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        given = {name for name, value in self if value is not None}
        if self.job_id and (stray := given - SET_BESIDE_JOB):
            raise ValueError(f"{min(stray)} comes from the job, so leave it out.")
        if not self.job_id and not (self.model and self.model.effects):
            raise ValueError(
                "Give a job_id, or a model with effects. A conversion turns a table into effects."
            )
        if not self.job_id and len(given & {"covariance", "standard_errors"}) != 1:
            raise ValueError("Give either covariance or standard_errors.")
        return self

    def written_out(self, result: InteractionTestResult, pointer: str) -> "StudySpec":
        frequencies = table_of(result, "frequency", pointer)
        effects = {each.name: each.estimate for each in result.effects if each.standard_error}
        if not result.covariance or not effects.keys() - {"mean"}:
            raise InputError("That job has no effects with standard errors.", pointer)
        # An effect that the empty cells leave undetermined was held at 0.
        fitted = [
            each.name for each in result.effects if each.name in GENETIC_EFFECTS and each.estimate is not None
        ]
        binary, trait = result.trait_type == "binary", Trait(**result.options.get("trait", {}))
        loci = {
            role: {"name": echo.name, "alleles": echo.alleles}
            | (own.model_dump(exclude_none=True) if own else {})
            for role, echo, own in (("a", result.a, self.a), ("b", result.b, self.b))
            if echo
        }
        inflation = _inflation(result)
        origin = self.model_dump(include={"job_id", "item"}) | {"sample_size": result.sample_size}
        picked = {
            test.name: test.p_value for test in result.tests if test.name in SearchEvidence.model_fields
        }
        return StudySpec.model_validate(
            loci
            | {
                "name": self.name,
                "model": {
                    "form": result.parameterization,
                    "effects": effects,
                    "link": result.link if binary else None,
                    "origin": origin,
                },
                "covariance": [
                    each.to_dict() | {"value": inflation * each.value} for each in result.covariance
                ],
                "population": {"joint": request_cells(frequencies)},
                "full_model": fitted,
                "sample_size": result.sample_size,
                "trait": result.trait_name and _defined(result.trait_name, trait),
                "transform": trait.rescaling,
                "picked": picked if "picked_from" in result.options else None,
            }
        )


def _defined(name: str, trait: Trait) -> str:
    """One column can make two traits."""
    settings = trait.model_dump(include={"affected", "affected_below", "affected_above"}, exclude_none=True)
    return name[:100] + "".join(f" ({key}: {value!s:.50})" for key, value in settings.items())


def _inflation(result: InteractionTestResult) -> float:
    """What makes Wald's χ² of interaction no stronger than the job's own test, which knows that small cells' variances are noisy."""
    test, (wald, df) = result.tests[0], wald_of_interaction(result)
    if result.trait_type == "binary" or test.p_value_method in ("asymptotic", "mixed_model") or not df:
        return 1.0
    return float(max(wald / special.chdtri(df, min(max(test.p_value_before_search or 0, 1e-300), 0.9)), 1))


class MetaAnalysisRequest(RequestModel):
    studies: list[StudySpec] = Field(min_length=2, max_length=limits.POOLED_STUDIES)
    """The loci and their alleles are put in the order of the first that names them."""
    parameterization: Parameterization | None = None
    """That of the pooled effects. By default the studies' own if they share one, and else f_infinity."""
    population: PopulationSpec | None = None
    """The frequencies at which the pooled effects are defined; by default the studies' average."""
    alpha: Alpha = 0.05
    confidence: Confidence = 0.95

    def resolved(self, find: FindResult) -> Self:
        studies, seen = list(self.studies), dict[str | None, list[tuple[int, list[Condition]]]]()
        for index, study in enumerate(self.studies):
            if not study.job_id:
                continue
            result, pointer = find(study, f"/studies/{index}"), f"/studies/{index}/job_id"
            if not isinstance(result, InteractionTestResult):
                raise InputError("Only an interaction test has effects to pool.", pointer)
            where = [Condition(**each) for each in result.options.get("where", ())]
            for earlier, theirs in seen.setdefault(result.input_hash, []):
                if not any(starmap(are_exclusive, product(where, theirs))):
                    message = f"This job may share samples with study {earlier + 1}, and they would count twice. Parts of one dataset need a where that keeps them apart."
                    raise InputError(message, pointer)
            seen[result.input_hash].append((index, where))
            studies[index] = study.written_out(result, pointer)
        return self.model_copy(update={"studies": studies})


def _published(name: str, effect: float, error: float, frequencies: tuple[float, float]) -> dict[str, Any]:
    return {
        "name": name,
        "a": {"name": "rs1", "alleles": ["A", "G"]},
        "b": {"name": "rs2", "alleles": ["C", "T"]},
        "model": {"form": "noia_statistical", "link": "logit", "effects": {"add_add": effect}},
        "standard_errors": {"add_add": error},
        "full_model": ["add_a", "dom_a", "add_b", "dom_b"],
        "population": {locus: {"frequency": each} for locus, each in zip("ab", frequencies, strict=True)},
    }


EXAMPLE = {
    "studies": [
        _published("North", 0.31, 0.11, (0.3, 0.4)),
        _published("South", 0.18, 0.09, (0.33, 0.41)),
        _published("West", 0.26, 0.15, (0.28, 0.44)),
    ]
}
