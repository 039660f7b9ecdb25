"""What the requests that state a model share: that model may be the fit of a finished job."""

from dataclasses import replace
from typing import Any, Self

from twolocus.engine.errors import InputError, validated
from twolocus.engine.models.fitted import FittedModel
from twolocus.engine.models.planned_test import PlannedTest
from twolocus.engine.models.population import PopulationSpec
from twolocus.engine.models.replies import request_cells
from twolocus.engine.models.spec import ModelSpec
from twolocus.engine.schema import FindResult, RequestModel

NEEDS_PREVALENCE = (
    "That job's samples may be selected cases and controls, so its risks are not a population's. "
    "Give the model a prevalence, or plan for cases and controls from the same population."
)


class WithModel(RequestModel):
    model: ModelSpec
    population: PopulationSpec | None = None
    """With a job's model, by default that job's."""

    def resolved(self, find: FindResult) -> Self:
        if not (spec := self.model).job_id:
            return self
        if not hasattr(result := find(spec, "/model"), "fitted_model"):
            raise InputError(
                "Only an interaction test or a penetrance fit has a model to give.", "/model/job_id"
            )
        fit: FittedModel = result.fitted_model(spec.name)
        if spec.prevalence:
            fit = fit.at_prevalence(spec.prevalence)
        if spec.residual_sd:
            if fit.model.link:
                raise InputError("That job's trait is binary.", "/model/residual_sd")
            fit = replace(fit, model=replace(fit.model, residual_sd=spec.residual_sd))
        if fit.selected and not self.suits_selected_fit():
            raise InputError(NEEDS_PREVALENCE, "/model/prevalence")
        factor = 1.0
        if not spec.as_estimated and (test := self.test_to_plan(fit.own_test())):
            fit = fit.scaled(test, factor := fit.assured_share(test))
        origin = spec.model_dump(include={"job_id", "item"}) | {
            "name": fit.name,
            "sample_size": fit.sample_size,
            "factor": factor,
            "selected": fit.selected,
        }
        fields = self.model_dump(exclude_none=True) | {"model": written_out(fit)}
        fields |= (
            {} if self.has_population() else {"population": {"joint": request_cells(fit.population.joint)}}
        )
        fields |= self.defaults_from(fit)
        return validated(type(self), fields | {"model": fields["model"] | {"origin": origin}})

    def has_population(self) -> bool:
        return bool(self.population) or getattr(self, "design", None) in ("f2", "backcross")

    def suits_selected_fit(self) -> bool:
        """Whether it needs no more than the genotypes' frequencies among cases and among controls."""
        return not self.has_population() and getattr(self, "design", None) in (None, "case_control")

    def test_to_plan(self, own: PlannedTest) -> PlannedTest | None:
        """The one whose effects a noisy fit would make look too large."""
        return None

    def defaults_from(self, fit: FittedModel) -> dict[str, Any]:
        """By default the new sample is selected as the old one was."""
        fields = dict(self)
        if (
            not fit.case_fraction
            or "case_fraction" not in fields
            or fields["design"] not in (None, "case_control")
        ):
            return {}
        given = fields["case_fraction"] or fields.get("case_fractions")
        return {"design": "case_control"} | ({} if given else {"case_fraction": fit.case_fraction})


def written_out(fit: FittedModel) -> dict[str, Any]:
    model = fit.model
    if model.link is None:
        return {
            "form": "genotype_means",
            "cells": request_cells(model.means),
            "residual_sd": model.residual_sd,
        }
    if model.link == "logit":
        return {"form": "log_odds", "cells": request_cells(model.predictors)}
    return fit.mechanism or {"form": "penetrance", "cells": request_cells(model.means)}
