"""One model in another form, with standard errors carried across by the delta method."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from twolocus.engine import links
from twolocus.engine.arrays import Floats
from twolocus.engine.errors import InputError
from twolocus.engine.links import Link
from twolocus.engine.models.model import Model
from twolocus.engine.models.parameterizations import Parameterization, design_matrix
from twolocus.engine.models.population import Population
from twolocus.engine.models.variance import standard_columns, standard_effects

TableForm = Literal["penetrance", "log_odds", "genotype_means"]
VarianceForm = Literal["variance_components", "variance_shares"]
Form = Literal[TableForm, Parameterization, VarianceForm]


@dataclass(frozen=True)
class Conversion:
    model: Model
    """Under the link that was asked for."""
    values: Floats
    """The nine cells row by row, the nine `EFFECTS`, or the eight `GENETIC_EFFECTS`' variances."""
    covariance: Floats | None


def rewrite(
    model: Model, population: Population, to: Form, link: Link | None = None, covariance: Floats | None = None
) -> Conversion:
    """`link` is the scale of the effects and variances; `covariance` is that of the model's predictors."""
    target = model.on_scale(link or ("logit" if to == "log_odds" else None), "/link" if link else "/to")
    match to:
        case "penetrance" | "log_odds" | "genotype_means":
            values, jacobian = _table(model, to)
        case "variance_components" | "variance_shares":
            values, jacobian = _variances(target, population, to)
            jacobian = jacobian * _stretch(model, target)
        case _:
            values = target.effects(to, population)
            jacobian = np.linalg.inv(design_matrix(to, population.a, population.b)) * _stretch(model, target)
    if covariance is not None:
        covariance = jacobian @ covariance @ jacobian.T
    return Conversion(target, values, covariance)


def marginal_means(model: Model, population: Population) -> tuple[dict[int, float], dict[int, float]]:
    """For each locus, the mean or penetrance of each genotype that occurs."""
    weighted = population.joint * model.means
    of_a, of_b = (
        {int(genotype): float(sums[genotype] / margin[genotype]) for genotype in np.flatnonzero(margin)}
        for sums, margin in ((weighted.sum(axis=1), population.a), (weighted.sum(axis=0), population.b))
    )
    return of_a, of_b


def _table(model: Model, form: TableForm) -> tuple[Floats, Floats]:
    if (form == "genotype_means") != (model.link is None):
        raise InputError(
            "This model is of a binary trait, so its table is `penetrance` or `log_odds`."
            if model.link
            else "This model has no link, so it is of a quantitative trait and its table is "
            "`genotype_means`. Give the model a link to make it binary.",
            "/to",
        )
    table = model.on_scale("logit" if form == "log_odds" else "identity", "/to")
    return table.predictors.ravel(), np.diag(_stretch(model, table))


def _variances(model: Model, population: Population, form: VarianceForm) -> tuple[Floats, Floats]:
    frequencies = population.joint.ravel()
    roots = standard_effects(model.predictors, population)
    jacobian = 2 * roots[:, None] * standard_columns(population).T * frequencies
    if form == "variance_components":
        return roots**2, jacobian
    totals = model.variance(population).variance
    if not (phenotypic := totals and totals.phenotypic):
        raise InputError(
            "This model's trait does not vary, so there is no variance to share out."
            if model.link
            else "Shares of a quantitative trait's variance need the model's `residual_sd`. "
            "Without it, `variance_components` are reachable.",
            "/to",
        )
    if model.link == "identity":
        of_total = (1 - 2 * population.mean(model.means)) * frequencies
    else:
        of_total = jacobian.sum(axis=0)
    shares = roots**2 / phenotypic
    return shares, (jacobian - np.outer(shares, of_total)) / phenotypic


def _stretch(source: Model, target: Model) -> Floats:
    """The derivative of each cell's predictor under one link by that under another."""
    if source.link is None or target.link is None or source.link == target.link:
        return np.ones(9)
    slopes = links.slope(source.link, source.predictors), links.slope(target.link, target.predictors)
    return (slopes[0] / np.maximum(slopes[1], 1e-300)).ravel()
