"""The one way a request states a two-locus model.

It is one flat object, whose `form` says which fields apply, since generated clients handle unions badly.
"""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from twolocus.engine.errors import InputError
from twolocus.engine.links import Link
from twolocus.engine.models import patterns
from twolocus.engine.models.expression import penetrance_table
from twolocus.engine.models.forms import Form
from twolocus.engine.models.mechanisms import AllelicModel, model_named
from twolocus.engine.models.model import Model
from twolocus.engine.models.parameterizations import FREQUENCY_FREE, PARAMETERIZATIONS, Parameterization
from twolocus.engine.models.population import Number, Population, TableCell, read_table
from twolocus.engine.schema import JobReference, Label, Probability, RequestModel, ResultNote

Size = Annotated[float, Field(ge=0, le=1e60)]
Sign = Literal["positive", "negative"]

LINK_OF_TABLE: dict[str, Link | None] = {
    "penetrance": "identity",
    "log_odds": "logit",
    "genotype_means": None,
}

# For each form, the fields that it needs and those that it may have.
_FROM_VARIANCE = {"link", "signs", "mean", "prevalence", "residual_sd"}
FIELDS: dict[str, tuple[set[str], set[str]]] = {
    "penetrance": ({"cells"}, set()),
    "log_odds": ({"cells"}, set()),
    "genotype_means": ({"cells"}, {"residual_sd"}),
    **{form: ({"effects"}, {"link", "residual_sd", "prevalence"}) for form in PARAMETERIZATIONS},
    "variance_components": ({"components"}, _FROM_VARIANCE),
    "variance_shares": ({"shares"}, _FROM_VARIANCE),
    "allelic": ({"name", "parameters"}, set()),
    "pattern": ({"name"}, {"levels", "heritability"} | _FROM_VARIANCE - {"signs"}),
}
WITH_JOB = {"job_id", "item", "name", "prevalence", "residual_sd", "as_estimated"}


class EffectValues(RequestModel):
    """Those left out are 0. `add_dom` is additive at locus A and dominance at B."""

    mean: Number | None = None
    add_a: Number | None = None
    dom_a: Number | None = None
    add_b: Number | None = None
    dom_b: Number | None = None
    add_add: Number | None = None
    add_dom: Number | None = None
    dom_add: Number | None = None
    dom_dom: Number | None = None


class VarianceValues(RequestModel):
    """Those left out are 0."""

    add_a: Size | None = None
    dom_a: Size | None = None
    add_b: Size | None = None
    dom_b: Size | None = None
    add_add: Size | None = None
    add_dom: Size | None = None
    dom_add: Size | None = None
    dom_dom: Size | None = None


class EffectSigns(RequestModel):
    """Those left out are positive."""

    add_a: Sign | None = None
    dom_a: Sign | None = None
    add_b: Sign | None = None
    dom_b: Sign | None = None
    add_add: Sign | None = None
    add_dom: Sign | None = None
    dom_add: Sign | None = None
    dom_dom: Sign | None = None


class AllelicParameters(RequestModel):
    p_a1: Probability | None = None
    p_a2: Probability | None = None
    p_b1: Probability | None = None
    p_b2: Probability | None = None
    p_ext: Probability | None = None


class PatternLevels(RequestModel):
    """On the scale of the link."""

    low: Number
    high: Number


class ModelOrigin(JobReference):
    """The fit that a model was taken from. It is filled in when `job_id` is given."""

    name: Label | None = None
    sample_size: int = Field(ge=1, le=2**31 - 1)
    factor: Probability = 1
    """The effects that are planned for are this share of those fitted."""
    selected: bool = False
    """Its risks and frequencies are those of a case-control sample, not of a population."""


class ModelSpec(JobReference):
    """Either a `form` with its fields, or the `job_id` of an interaction test or a penetrance fit."""

    form: Literal[Form, "allelic", "pattern"] | None = None
    cells: list[TableCell] | None = Field(None, min_length=9, max_length=9)
    """For the forms penetrance, log_odds and genotype_means."""
    effects: EffectValues | None = None
    """For the seven parameterisations."""
    components: VarianceValues | None = None
    shares: VarianceValues | None = None
    signs: EffectSigns | None = None
    """Those of the effects behind `components` or `shares`."""
    name: Label | None = None
    """An allelic model of `GET /v1/models`, or a pattern: checkerboard, diagonal, or M0 to M511. With `job_id`, one of a penetrance fit's models; by default its best."""
    parameters: AllelicParameters | None = None
    levels: PatternLevels | None = None
    heritability: Probability | None = None
    """Scales a pattern, in place of `levels`. It is broad-sense, on the scale of the link."""
    link: Link | None = None
    """Makes the trait binary. With neither a link nor a `prevalence`, it is quantitative."""
    mean: Number | None = None
    """On the scale of the link, for the variance forms and a scaled pattern."""
    prevalence: float | None = Field(None, ge=1e-12, le=1 - 1e-12)
    """In place of `mean`, or of the mean among `effects`. Without a link, it implies the identity link."""
    residual_sd: float | None = Field(None, ge=1e-30, le=1e30)
    """A quantitative trait's SD within each cell."""
    as_estimated: bool | None = None
    """With `job_id`: plan for the fitted effects as they are, with no allowance for their uncertainty."""
    origin: ModelOrigin | None = None

    @model_validator(mode="after")
    def _fits_its_form(self) -> Self:
        given = {name for name, value in self if value is not None} - {"form", "origin"}
        if self.form is None:
            if not self.job_id:
                raise ValueError("Give a form, or the job_id of a fit.")
            if stray := given - WITH_JOB:
                raise ValueError(f"{min(stray)} does not apply to a job's model.")
            return self
        needed, optional = FIELDS[self.form]
        if missing := needed - given:
            raise ValueError(f"The form {self.form} needs {' and '.join(sorted(missing))}.")
        if stray := given - needed - optional:
            raise ValueError(f"{min(stray)} does not apply to the form {self.form}.")
        if self.form == "pattern" and not given & {"levels", "heritability"}:
            raise ValueError("A pattern needs either levels or a heritability.")
        clashes = [("mean", "prevalence"), ("prevalence", "residual_sd")]
        for pair in (*clashes, *(("levels", other) for other in ("heritability", "mean", "prevalence"))):
            if given.issuperset(pair):
                raise ValueError(f"Give only one of {' and '.join(pair)}.")
        if self.prevalence and self.effects and self.effects.mean is not None:
            raise ValueError("Give only one of effects.mean and prevalence.")
        if self.residual_sd and self.link in ("logit", "probit"):
            raise ValueError(
                f"residual_sd is for a quantitative trait, and the {self.link} link for a binary one."
            )
        return self

    @property
    def is_selected(self) -> bool:
        return bool(self.origin and self.origin.selected)

    @property
    def needs_population(self) -> bool:
        if self.prevalence:
            return True
        return self.levels is None and self.form not in (*LINK_OF_TABLE, *FREQUENCY_FREE, "allelic")

    def build(self, population: Population, analysis_link: Link | None = None) -> Model:
        """A model that names no link takes `analysis_link`, if that is one that only a binary trait has."""
        link = self._link(analysis_link)
        if self.cells:
            return Model(
                read_table(self.cells, "/model/cells"), LINK_OF_TABLE[self.form or ""], self.residual_sd
            )
        if self.name and self.parameters:
            return _allelic(self.name, self.parameters)
        if self.name and self.levels:
            return patterns.with_levels(self.name, self.levels.low, self.levels.high, link, self.residual_sd)
        if self.effects:
            effects = self.effects.model_dump(exclude_none=True)
            if self.prevalence is None:
                return Model.from_effects(effects, self.parameterization, population, link, self.residual_sd)
            table = Model.from_effects(effects, self.parameterization, population).predictors
            deviations = table - population.mean(table)
            return Model.from_deviations(deviations, population, link, prevalence=self.prevalence)
        level = self.model_dump(include={"mean", "prevalence", "residual_sd"})
        if variances := self.components or self.shares:
            make = Model.from_components if self.components else Model.from_shares
            negative = [name for name, sign in self.signs or () if sign == "negative"]
            return make(variances.model_dump(exclude_none=True), population, link, negative=negative, **level)
        return patterns.with_heritability(self.name or "", self.heritability or 0, population, link, **level)

    @property
    def parameterization(self) -> Parameterization:
        """That of `effects`."""
        return PARAMETERIZATIONS[PARAMETERIZATIONS.index(self.form)]

    def assumptions(self, model: Model, population: Population) -> list[ResultNote]:
        """What `build` had to supply, for every result to echo."""
        notes = {}
        if self.link is None and model.link and "link" in FIELDS[self.form or ""][1]:
            notes["assumed_link"] = f"The model names no link, so it is read on the {model.link} scale."
        variances = self.components or self.shares
        if variances or self.heritability is not None:
            if self.mean is None and self.prevalence is None:
                mean = round(population.mean(model.predictors), 1) + 0.0
                notes["assumed_mean"] = f"With no mean or prevalence given, the mean is taken as {mean:g}."
            if self.residual_sd is None and model.residual_sd:
                notes["assumed_variance"] = "With no residual_sd given, the trait's variance is taken as 1."
        if model.link and self.effects and self.effects.mean is None and self.prevalence is None:
            notes["assumed_mean"] = (
                "With no mean or prevalence given, the mean is taken as 0 on the "
                f"{model.link} scale, a penetrance of {0 if model.link == 'identity' else 0.5}."
            )
        if self.is_selected:
            notes["selected_sample"] = (
                "The model's risks and frequencies are those of its case-control sample. Give it a prevalence for a population's."
            )
        signs = dict(self.signs or ())
        if unsigned := [name for name, size in variances or () if size and not signs.get(name)]:
            notes["assumed_signs"] = f"Variances have no signs; taken as positive: {', '.join(unsigned)}."
        return [ResultNote(*note) for note in notes.items()]

    def _link(self, analysis_link: Link | None) -> Link | None:
        if self.residual_sd:
            return None
        if self.link or self.prevalence:
            return self.link or "identity"
        return None if analysis_link == "identity" else analysis_link


def _allelic(name: str, parameters: AllelicParameters) -> Model:
    mechanism = model_named(name)
    if not isinstance(mechanism, AllelicModel):
        message = f"{name} is a classical model, not an allelic one. Give it as a table, as effects with a link, or with the job_id of its fit."
        raise InputError(message, "/model/name")
    table = penetrance_table(mechanism, parameters.model_dump(exclude_none=True))
    return Model(table.clip(0, 1), "identity")
