"""One of a finished penetrance fit's models, as a model to plan with."""

from dataclasses import replace

import numpy as np
from scipy import special

from twolocus.engine.binomial import oversampling_of
from twolocus.engine.data.table import examples
from twolocus.engine.errors import InputError
from twolocus.engine.models.fitted import FittedModel, cell_numbers, completed
from twolocus.engine.models.mechanisms import AllelicModel, model_named
from twolocus.engine.models.model import Model
from twolocus.engine.models.optimism import share_to_keep
from twolocus.engine.models.parameterizations import GENETIC_EFFECTS, INTERACTION_EFFECTS
from twolocus.engine.models.population import Population
from twolocus.engine.penetrance.request import PenetranceFitRequest
from twolocus.engine.penetrance.result import ModelFit, PenetranceFitResult

POINTER = "/model/job_id"
SEARCHED = {
    "interaction": INTERACTION_EFFECTS,
    "additive_by_additive": ("add_add",),
    "overall": GENETIC_EFFECTS,
}
AS_GOOD_AS_ALL = 0.95


def model_in(result: PenetranceFitResult, name: str | None) -> FittedModel:
    """Strata are averaged, each cell by its own samples."""
    request, cells = PenetranceFitRequest(**result.options), result.cells
    if not (fit := next((each for each in result.models if name in (None, each.name)), None)):
        names = examples(each.name for each in result.models)
        raise InputError(f"That job did not fit a model {name!r}. Its best are {names}.", "/model/name")
    affected, total = np.array([(cell.affected, cell.total) for cell in cells], np.float64).T
    case_fraction = float(affected.sum() / total.sum()) if request.prevalence else None
    oversampling = (
        oversampling_of(case_fraction, request.prevalence) if case_fraction and request.prevalence else 1.0
    )
    sizes = total - affected + affected / oversampling
    joint = np.bincount(cell_numbers(result, cells, POINTER), sizes, 9) / sizes.sum()
    size_of = {(cell.a, cell.b, cell.stratum): size for cell, size in zip(cells, sizes, strict=True)}
    weights = np.array([size_of.get((cell.a, cell.b, cell.stratum), 0) + 1e-9 for cell in fit.cells])
    numbers, risks = (
        cell_numbers(result, fit.cells, POINTER),
        np.array([cell.penetrance for cell in fit.cells]),
    )
    with np.errstate(invalid="ignore"):
        table = np.bincount(numbers, weights * risks, 9) / np.bincount(numbers, weights, 9)
    table = completed(table if fit.phenotype == "affected" else 1 - table, joint).clip(0, 1)
    rivals = [each.name for each in result.models if each.plausible and each.phenotype == "affected"]
    cross = request.design or (result.genotyping and result.genotyping.cross)
    found = FittedModel(
        Model(table, "identity"),
        Population.of(joint.reshape(3, 3), POINTER),
        result.sample_size,
        case_fraction,
        name=fit.name,
        mechanism=_as_allelic(fit),
        contest={"full_masking": request.full_masking or cross == "backcross"}
        | ({"models": list(dict.fromkeys([fit.name, *rivals]))[:100]} if set(rivals) - {fit.name} else {}),
    )
    if not (picked := request.picked_from):
        return found
    searched = replace(found.own_test(), tested=SEARCHED[picked.test])
    if (p_value := picked.p_value_unadjusted) is None:
        p_value = float(special.chdtrc(searched.df, result.sample_size * searched.noncentrality))
    share = share_to_keep(p_value, searched.df, picked, request.alpha)
    found = replace(found, interaction_p_value=p_value if picked.test == "interaction" else None)
    return found if share > AS_GOOD_AS_ALL else found.scaled(searched, share)


def _as_allelic(fit: ModelFit) -> dict[str, object] | None:
    model, parameters = model_named(fit.name), fit.parameters.to_dict()
    whole = (
        isinstance(model, AllelicModel) and len(model.loci) == 2 and parameters.keys() == model.slots.keys()
    )
    return (
        {"form": "allelic", "name": fit.name, "parameters": parameters}
        if whole and fit.phenotype == "affected"
        else None
    )
