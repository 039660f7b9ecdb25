"""A finished interaction test's estimates, as a model."""

import math
from dataclasses import replace

import numpy as np

from twolocus.engine.arrays import Floats
from twolocus.engine.errors import InputError
from twolocus.engine.interaction.request import InteractionTestRequest
from twolocus.engine.interaction.result import InteractionTestResult
from twolocus.engine.models.covariance import read_covariance
from twolocus.engine.models.fitted import FittedModel, cell_numbers, completed
from twolocus.engine.models.model import Model
from twolocus.engine.models.parameterizations import EFFECTS, INTERACTION_EFFECTS, design_matrix
from twolocus.engine.models.population import Population


def table_of(result: InteractionTestResult, field: str, pointer: str) -> Floats:
    """One figure of each cell as 3 × 3, with 0 for a cell that has no samples."""
    table = np.zeros(9)
    table[cell_numbers(result, result.cells, pointer)] = [getattr(cell, field) for cell in result.cells]
    return table.reshape(3, 3)


def model_in(result: InteractionTestResult) -> FittedModel:
    request, pointer = InteractionTestRequest(**result.options), "/model/job_id"
    population = Population.of(table_of(result, "frequency", pointer), pointer)
    binary, occurs = result.trait_type == "binary", population.joint.ravel() > 0
    link = request.binary_link if binary else None
    design, effects = (
        design_matrix(request.parameterization, population.a, population.b),
        {e.name: e.estimate for e in result.effects},
    )
    if effects["mean"] is None or (request.full_model is not None and None in effects.values()):
        raise InputError(
            "That job's data do not determine each cell's mean or risk, so it has no model.", pointer
        )
    predictors = design @ [effects.get(name) or 0.0 for name in EFFECTS]
    table = completed(np.where(occurs, predictors, np.nan), population.joint.ravel())
    selected = binary and not request.describes_population
    covariance = read_covariance(result.covariance or [], (), pointer)
    whole = occurs.all() and all(each.standard_error for each in result.effects)
    test, cases = result.tests[0], sum(cell.affected or 0 for cell in result.cells)
    fit = FittedModel(
        Model(
            table.clip(0, 1) if link == "identity" else table, link, None if binary else _residual_sd(result)
        ),
        population,
        result.sample_size,
        cases / result.sample_size if selected or request.prevalence else None,
        selected,
        request.binary_link,
        test.p_value_before_search,
        design @ covariance @ design.T if whole else None,
    )
    wald, df = wald_of_interaction(result)
    if df and fit.model.residual_sd and (plain := fit.sample_size * fit.own_test().noncentrality) > 1e-6:
        return replace(fit, efficiency=min(wald / plain, 1))
    return fit


def wald_of_interaction(result: InteractionTestResult) -> tuple[float, int]:
    """The χ² of its interaction effects by their own covariance, and its d.f."""
    effects = [each for each in result.effects if each.name in INTERACTION_EFFECTS and each.standard_error]
    places, estimates = (
        [EFFECTS.index(each.name) for each in effects],
        np.array([each.estimate for each in effects]),
    )
    covariance = read_covariance(result.covariance or [], (), "")[np.ix_(places, places)]
    return float(estimates @ np.linalg.pinv(covariance) @ estimates), len(places)


def _residual_sd(result: InteractionTestResult) -> float | None:
    if (variance := result.variance) and variance.phenotypic and variance.phenotypic > variance.genetic:
        return math.sqrt(variance.phenotypic - variance.genetic)
    return None
