"""A conversion: its request, its result, and the way from one to the other."""

from typing import Any, cast

import numpy as np
from pydantic import Field

from twolocus.engine.analysis import Analysis
from twolocus.engine.arrays import Floats
from twolocus.engine.data.dataset import Columns
from twolocus.engine.errors import InputError
from twolocus.engine.links import Link
from twolocus.engine.models.covariance import CovarianceEntry, read_covariance
from twolocus.engine.models.fitted import FittedModel
from twolocus.engine.models.forms import Conversion, Form, marginal_means, rewrite
from twolocus.engine.models.model import Model
from twolocus.engine.models.parameterizations import (
    EFFECTS,
    FREQUENCY_FREE,
    GENETIC_EFFECTS,
    PARAMETERIZATIONS,
    design_matrix,
)
from twolocus.engine.models.population import Population, PopulationSpec
from twolocus.engine.models.presentation import present_conversion
from twolocus.engine.models.replies import (
    CellValue,
    Covariance,
    EffectFigures,
    GeneticFigures,
    WithVariance,
    cell_values,
    covariances,
)
from twolocus.engine.models.request import WithModel
from twolocus.engine.models.spec import LINK_OF_TABLE
from twolocus.engine.models.variance import standard_effects
from twolocus.engine.reports.phrases import percent
from twolocus.engine.reports.result import Result
from twolocus.engine.schema import ReplyModel, ResultNote

CELL_NAMES = tuple(f"a{a}_b{b}" for a in range(3) for b in range(3))


class ConversionRequest(WithModel):
    population: PopulationSpec | None = None
    """Needed for prevalence and variances, and for the forms that depend on frequencies."""
    to: Form = "noia_statistical"
    link: Link | None = None
    """The scale of the converted effects and of the variances. By default it is the model's own."""
    covariance: list[CovarianceEntry] | None = Field(None, min_length=1, max_length=81)
    """Of the model's `effects`. One triangle is enough, and entries left out are 0."""
    design_matrix: bool = False
    """Also return the design matrix of `to`, which must be a parameterisation."""

    def suits_selected_fit(self) -> bool:
        return self.to in ("log_odds", *PARAMETERIZATIONS) and self.link in (None, "logit")

    def defaults_from(self, fit: FittedModel) -> dict[str, Any]:
        """A covariance is that of effects, so the model is written as those."""
        if fit.covariance is None:
            return {}
        found = rewrite(fit.model, fit.population, "f_infinity", None, fit.covariance)
        covariance = cast(Floats, found.covariance)
        # An effect that a smaller model held at 0 has only rounding for its variance.
        varies = np.diag(covariance) > 1e-13 * np.diag(covariance).max()
        effects = dict(zip(EFFECTS, found.values.tolist(), strict=True))
        model = {
            "form": "f_infinity",
            "effects": effects,
            "link": fit.model.link,
            "residual_sd": fit.model.residual_sd,
        }
        return {
            "model": model,
            "covariance": [
                each.to_dict() for each in covariances(EFFECTS, covariance * np.outer(varies, varies))
            ],
        }


class ConvertedSigns(ReplyModel):
    """Each is positive or negative."""

    add_a: str
    dom_a: str
    add_b: str
    dom_b: str
    add_add: str
    add_dom: str
    dom_add: str
    dom_dom: str


class ConvertedModel(ReplyModel):
    """Complete, so that it can be sent back as any request's `model`."""

    form: str
    cells: list[CellValue] | None = None
    effects: EffectFigures | None = None
    components: GeneticFigures | None = None
    shares: GeneticFigures | None = None
    signs: ConvertedSigns | None = None
    link: str | None = None
    mean: float | None = None
    residual_sd: float | None = None


class StandardError(ReplyModel):
    name: str
    """An effect, or a cell such as a0_b2."""
    estimate: float
    standard_error: float


class Marginal(ReplyModel):
    locus: str
    genotype: str
    frequency: float
    value: float
    """The penetrance or the mean, averaged over the other locus."""


class DesignRow(EffectFigures):
    a: str
    b: str


class ConversionResult(WithVariance, Result):
    model: ConvertedModel
    trait_type: str
    prevalence: float | None = None
    mean: float | None = None
    """That of a quantitative trait."""
    marginals: list[Marginal] | None = None
    standard_errors: list[StandardError] | None = None
    covariance: list[Covariance] | None = None
    design_matrix: list[DesignRow] | None = None

    def finding(self) -> str:
        scale = f", on the {self.model.link} scale" if self.model.link else ""
        sentences = [
            f"The model of a {self.trait_type} trait is rewritten in the {self.model.form} form{scale}."
        ]
        if self.prevalence is not None:
            sentences.append(f"Its prevalence in this population is {self.prevalence:.3g}.")
        if self.variance and self.variance.phenotypic:
            genetic, interaction = (
                percent(part / self.variance.phenotypic, 3)
                for part in (self.variance.genetic, self.variance.interaction)
            )
            sentences.append(
                f"The two loci explain {genetic} of the variance on the {self.variance.scale} scale, and their interaction alone {interaction}."
            )
        return " ".join(sentences)


def _answer(request: ConversionRequest, _: Columns | None) -> ConversionResult:
    population = _population(request)
    model = request.model.build(population, request.link)
    covariance = _covariance(request, population)
    converted = rewrite(model, population, request.to, request.link, covariance)

    fields: dict[str, Any] = {}
    split = converted.model.variance(population)
    if request.population and not request.model.is_selected:
        fields |= dict(split) | {"marginals": _marginals(model, population)}
        fields["prevalence" if model.link else "mean"] = population.mean(model.means)
    if converted.covariance is not None:
        names = _names(request.to)
        errors = np.sqrt(np.maximum(np.diag(converted.covariance), 0))
        fields["covariance"] = covariances(names, converted.covariance)
        fields["standard_errors"] = [
            StandardError(name=name, estimate=value, standard_error=error)
            for name, value, error in zip(names, converted.values, errors, strict=True)
        ]
    return ConversionResult(
        model=_converted_model(converted, request.to, population),
        trait_type="binary" if model.link else "quantitative",
        design_matrix=_design_rows(request.to, population) if request.design_matrix else None,
        notes=[
            *request.model.assumptions(model, population),
            *_notes(request, converted.model, population, split),
        ],
        **fields,
    )


def _population(request: ConversionRequest) -> Population:
    if request.population:
        return request.population.build()
    if request.model.prevalence:
        raise InputError("A prevalence is that of a population, so give the population.", "/population")
    if request.model.needs_population or request.to not in (*LINK_OF_TABLE, *FREQUENCY_FREE):
        form = request.model.form if request.model.needs_population else request.to
        raise InputError(
            f"The form {form} depends on genotype frequencies, so give the population.", "/population"
        )
    # Nothing that is reported depends on it, so any population will do.
    return Population.of_cross("f2")


def _covariance(request: ConversionRequest, population: Population) -> Floats | None:
    if not request.covariance:
        return None
    if not request.model.effects:
        raise InputError(
            "A covariance matrix is that of effects, so the model must give effects.", "/covariance"
        )
    if request.model.prevalence:
        message = "A mean that follows from the prevalence has no covariances, so give effects.mean instead."
        raise InputError(message, "/model/prevalence")
    matrix = read_covariance(request.covariance, request.model.effects, "/covariance")
    design = design_matrix(request.model.parameterization, population.a, population.b)
    return design @ matrix @ design.T


def _names(form: Form) -> tuple[str, ...]:
    return CELL_NAMES if form in LINK_OF_TABLE else EFFECTS if form in PARAMETERIZATIONS else GENETIC_EFFECTS


def _converted_model(converted: Conversion, form: Form, population: Population) -> ConvertedModel:
    model = converted.model
    fields: dict[str, Any] = {"form": form, "residual_sd": model.residual_sd}
    if form in LINK_OF_TABLE:
        return ConvertedModel(cells=cell_values(converted.values), **fields)
    values = dict(zip(_names(form), converted.values.tolist(), strict=True))
    if form in PARAMETERIZATIONS:
        fields["effects"] = values
    else:
        signs = np.where(standard_effects(model.predictors, population) < 0, "negative", "positive")
        fields[form.removeprefix("variance_")] = values
        fields["signs"] = dict(zip(GENETIC_EFFECTS, signs.tolist(), strict=True))
        fields["mean"] = population.mean(model.predictors)
    return ConvertedModel(link=model.link, **fields)


def _marginals(model: Model, population: Population) -> list[Marginal]:
    loci = zip("ab", (population.a, population.b), marginal_means(model, population), strict=True)
    return [
        Marginal(locus=locus, genotype=str(genotype), frequency=frequencies[genotype], value=value)
        for locus, frequencies, means in loci
        for genotype, value in means.items()
    ]


def _design_rows(form: Form, population: Population) -> list[DesignRow]:
    if form not in PARAMETERIZATIONS:
        raise InputError(
            f"Only a parameterisation has a design matrix, and {form} is not one.", "/design_matrix"
        )
    return [
        DesignRow(a=str(cell // 3), b=str(cell % 3), **dict(zip(EFFECTS, row, strict=True)))
        for cell, row in enumerate(design_matrix(form, population.a, population.b).tolist())
    ]


def _notes(
    request: ConversionRequest, model: Model, population: Population, split: WithVariance
) -> list[ResultNote]:
    notes = {}
    if not request.population:
        notes["no_population"] = "Prevalence, marginal values and variances need the population."
    elif split.heritability is None and not request.model.is_selected:
        why = "the trait does not vary" if model.link else "the model has no residual_sd"
        notes["no_shares"] = f"There are no shares and no heritability, since {why}."
    if split.variance and split.variance.decomposition == "joint":
        notes["loci_associated"] = (
            "The loci are correlated, so variance that two effects share is divided between them."
        )
    if request.model.origin and not request.covariance and not population.joint.all():
        notes["filled_cells"] = (
            "Cells without samples got what the main effects give them. Effects that need those cells are not "
            "estimates, and there are no standard errors here; the job's own result has them."
        )
    if request.covariance and request.to.startswith("variance_"):
        notes["first_order_errors"] = (
            "A variance is a square, so its standard error misleads unless the effect is several standard "
            "errors from 0. Pool effects, and convert afterwards."
        )
    return [ResultNote(*note) for note in notes.items()]


EXAMPLE = {
    "model": {"form": "f_infinity", "link": "logit", "effects": {"mean": -2, "add_a": 0.4, "add_add": 0.3}},
    "population": {"a": {"frequency": 0.3}, "b": {"frequency": 0.2}},
    "to": "penetrance",
}


convert = Analysis(
    name="convert",
    kind="convert_model",
    route="conversions",
    description="Rewrite a two-locus model as a table, as effects in any parameterisation, or as variances.",
    request_type=ConversionRequest,
    result_type=ConversionResult,
    prepare=_answer,
    present=present_conversion,
    examples={"Effects to penetrances": EXAMPLE},
)
