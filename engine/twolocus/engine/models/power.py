"""Power and sample size: the request, the result, and the way from one to the other."""

from dataclasses import replace
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from twolocus.engine.analysis import Analysis
from twolocus.engine.data.dataset import Columns
from twolocus.engine.errors import InputError
from twolocus.engine.links import Link
from twolocus.engine.models.fitted import FittedModel
from twolocus.engine.models.parameterizations import (
    EFFECTS,
    GENETIC_EFFECTS,
    INTERACTION_EFFECTS,
    Parameterization,
)
from twolocus.engine.models.planned_test import FEWEST_EXPECTED, LARGEST_SAMPLE, Method, PlannedTest
from twolocus.engine.models.population import population_for
from twolocus.engine.models.presentation import name_of_test, present_power
from twolocus.engine.models.replies import CellValue, GeneticFigures, cell_values
from twolocus.engine.models.request import WithModel
from twolocus.engine.reports.phrases import percent
from twolocus.engine.reports.result import Result
from twolocus.engine.schema import Alpha, Design, ReplyModel, ResultNote

GeneticEffect = Literal["add_a", "dom_a", "add_b", "dom_b", "add_add", "add_dom", "dom_add", "dom_dom"]


class PlannedStudy(WithModel):
    """A true model, a way of sampling it, and a test."""

    design: Design | None = None
    """A cross stands for its population. By default the sample is unselected, unless `case_fraction` is given."""
    case_fraction: float | None = Field(None, ge=1e-4, le=1 - 1e-4)
    """The share of cases in a case-control sample; by default a half."""
    test: list[GeneticEffect] | None = Field(None, min_length=1, max_length=8)
    """The effects that are tested together; by default the four interactions."""
    full_model: list[GeneticEffect] | None = Field(None, max_length=8)
    """The effects that the analysis fits, beside the mean and those tested; by default all."""
    parameterization: Parameterization = "noia_statistical"
    link: Link | None = None
    """That of the analysis. By default it is the model's `link`, given or implied by a prevalence, in an unselected sample, and else logit."""
    method: Method = "likelihood_ratio"
    """For a binary trait: the deviance on expected counts, or the expected information as in Epi2Loc."""

    def planned_test(self) -> PlannedTest:
        population = population_for(self.population, self.design)
        model = self.model.build(population, self.link)
        if self.case_fraction and self.design not in (None, "case_control"):
            raise InputError(f"The design {self.design} does not select cases.", "/case_fraction")
        case_fraction = self.case_fraction or (0.5 if self.design == "case_control" else None)
        if model.link is None:
            model.on_scale(self.link)
            if case_fraction:
                message = "Cases and controls need a binary trait, so give the model a link."
                raise InputError(message, "/case_fraction" if self.case_fraction else "/design")
        own_link = model.link if self.model.link or self.model.prevalence else None
        link = self.link or (None if case_fraction else own_link) or "logit"
        return PlannedTest(
            model, population, *self._effects(), self.parameterization, link, case_fraction, self.method
        )

    def _effects(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Those tested, and those of the full model."""
        tested = tuple(name for name in GENETIC_EFFECTS if name in (self.test or INTERACTION_EFFECTS))
        others = GENETIC_EFFECTS if self.full_model is None else self.full_model
        return tested, tuple(name for name in GENETIC_EFFECTS if name in (*others, *tested))

    def suits_selected_fit(self) -> bool:
        return super().suits_selected_fit() and self.link in (None, "logit")

    def test_to_plan(self, own: PlannedTest) -> PlannedTest | None:
        tested, full_model = self._effects()
        return replace(
            own,
            tested=tested,
            full_model=full_model,
            parameterization=self.parameterization,
            link=self.link or own.link,
        )

    def defaults_from(self, fit: FittedModel) -> dict[str, Any]:
        return super().defaults_from(fit) | ({"link": self.link or fit.link} if fit.model.link else {})


class PowerRequest(PlannedStudy):
    alpha: Alpha = 0.05
    sample_size: int | None = Field(None, ge=2, le=LARGEST_SAMPLE)
    """Give this for the power, `power` for the sample size, or both for the smallest detectable effect."""
    power: float | None = Field(None, gt=0, le=0.999999)

    @model_validator(mode="after")
    def _has_a_question(self) -> Self:
        if self.sample_size is None and self.power is None:
            raise ValueError("Give sample_size, power, or both.")
        if self.power is not None and self.power <= self.alpha:
            raise ValueError("power must be above alpha, which is the power when there is no effect.")
        return self

    def test_to_plan(self, own: PlannedTest) -> PlannedTest | None:
        """The search for a detectable effect scales the tested effects itself."""
        return None if self.sample_size and self.power else super().test_to_plan(own)


class DetectableEffect(ReplyModel):
    factor: float
    """The model's tested effects times this reach the power. Its other effects stay as they are."""
    effects: GeneticFigures
    """The tested effects at that size, on the scale of the analysis."""
    variance_share: float | None = None
    """Their components' share of the phenotypic variance, on that scale."""
    cells: list[CellValue]
    """The penetrances or means at that size."""


class PowerResult(Result):
    solved_for: str
    """power, sample_size or effect."""
    power: float
    """That reached with `sample_size` by the default test."""
    power_asymptotic: float | None = None
    """By the noncentral distribution alone. It is higher where `power` allows for rare cells."""
    sample_size: int
    alpha: float
    df: int
    residual_df: int | None = None
    noncentrality: float
    f_squared: float | None = None
    """Cohen's effect size, for a quantitative trait."""
    detectable_effect: DetectableEffect | None = None
    trait_type: str
    prevalence: float | None = None
    case_fraction: float | None = None
    test: list[str]
    full_model: list[str]
    parameterization: str
    link: str
    method: str
    """noncentral_f, likelihood_ratio or expected_information."""

    def finding(self) -> str:
        test = f"{name_of_test(self.test, self.df)} at alpha {self.alpha:g}"
        power = f"{percent(self.power, 3)} power" if self.power < 0.999 else "over 99.9% power"
        samples = f"{self.sample_size:,} samples"
        samples += f", {percent(self.case_fraction, 3)} of them cases" if self.case_fraction else ""
        if self.solved_for == "sample_size":
            return f"The {test} reaches {power} with {samples}."
        effect = self.detectable_effect
        scaled = f" if the tested effects are {effect.factor:.3g} times those given" if effect else ""
        return f"With {samples}, the {test} has {power}{scaled}."


def _answer(request: PowerRequest, _: Columns | None) -> PowerResult:
    study, alpha = request.planned_test(), request.alpha
    notes = request.model.assumptions(study.model, study.population)
    fields: dict[str, Any] = {"solved_for": "power"}
    df = study.df
    size = request.sample_size or study.sample_size(request.power or alpha, alpha)
    if request.sample_size is None:
        fields["solved_for"] = "sample_size"
    elif request.power:
        study, factor = study.detectable(size, request.power, alpha)
        fields |= {"solved_for": "effect", "detectable_effect": _detectable(study, factor)}
    power = study.power(size, alpha)

    if study.model.link:
        prevalence = None if request.model.is_selected else study.population.mean(study.model.means)
        fields |= {
            "trait_type": "binary",
            "prevalence": prevalence,
            "link": study.link,
            "method": study.method,
        }
    else:
        fields |= {"trait_type": "quantitative", "link": "identity", "method": "noncentral_f"}
        fields["f_squared"] = study.noncentrality
    return PowerResult(
        power=power,
        power_asymptotic=study.analytic_power(size, alpha),
        sample_size=size,
        alpha=alpha,
        df=df,
        residual_df=study.residual_df(size),
        noncentrality=study.noncentrality * size,
        case_fraction=study.case_fraction,
        test=list(study.tested),
        full_model=list(study.full_model),
        parameterization=study.parameterization,
        notes=[*notes, *_on_sparse_cells(study, size)],
        **fields,
    )


def _detectable(study: PlannedTest, factor: float) -> DetectableEffect:
    effects = dict(zip(EFFECTS, study.model.effects(study.parameterization, study.population), strict=True))
    shares = dict(study.model.variance(study.population).variance_shares or ())
    # Only an orthogonal parameterisation's effects have variances of their own.
    orthogonal = study.parameterization == "noia_statistical" and not study.population.correlated
    return DetectableEffect(
        factor=factor,
        effects=GeneticFigures(**{name: effects[name] for name in study.tested}),
        variance_share=sum(shares[name] for name in study.tested) if shares and orthogonal else None,
        cells=cell_values(study.model.means),
    )


def _on_sparse_cells(study: PlannedTest, size: int) -> list[ResultNote]:
    if (fewest := study.fewest_expected(size)) >= FEWEST_EXPECTED:
        return []
    message = f"A cell expects only {fewest:.3g} affected or unaffected samples, and this power rests on large-sample theory."
    if study.is_simulated(size):
        message = (
            f"A cell expects only {fewest:.3g} samples, so the power comes from simulating the default test."
        )
    return [ResultNote(code="sparse_cells", message=message)]


EXAMPLE = {
    "model": {"form": "variance_shares", "shares": {"add_add": 0.0025}},
    "design": "f2",
    "test": ["add_add"],
    "alpha": 1e-8,
    "power": 0.8,
}


power = Analysis(
    name="power",
    kind="calculate_power",
    route="power",
    description="Solve for a test's power, its sample size, or the smallest effect that it can detect.",
    request_type=PowerRequest,
    result_type=PowerResult,
    prepare=_answer,
    present=present_power,
    examples={"The sample size of a genome-wide test": EXAMPLE},
)
