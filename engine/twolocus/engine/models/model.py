"""A two-locus model, whichever way it was written: the common ground of conversion, power and simulation."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import brentq

from twolocus.engine import links
from twolocus.engine.arrays import Flags, Floats
from twolocus.engine.errors import InputError
from twolocus.engine.links import LATENT_VARIANCE, Link
from twolocus.engine.models.parameterizations import EFFECTS, GENETIC_EFFECTS, Parameterization, design_matrix
from twolocus.engine.models.population import Population
from twolocus.engine.models.replies import WithVariance
from twolocus.engine.models.variance import (
    components,
    split_variance,
    standard_columns,
    standard_effects,
    without_dust,
)

ROUNDING = 1e-12
"""How far arithmetic alone may carry a penetrance past 0 or 1."""


@dataclass(frozen=True)
class Model:
    predictors: Floats
    """3 × 3, on the scale of the link."""
    link: Link | None
    """None for a quantitative trait."""
    residual_sd: float | None = None

    def __post_init__(self) -> None:
        if self.link == "identity" and (outside := np.abs(self.predictors - 0.5) > 0.5).any():
            raise InputError(
                f"{name_cell(outside)} would have a penetrance of {self.predictors[outside][0]:.6g}, but a "
                "penetrance lies between 0 and 1. Use smaller effects, or the logit or probit link. "
                "For a quantitative trait, leave out the model's link.",
                "/model",
            )

    @classmethod
    def from_effects(
        cls,
        effects: Mapping[str, float],
        parameterization: Parameterization,
        population: Population,
        link: Link | None = None,
        residual_sd: float | None = None,
    ) -> "Model":
        """Effects that are left out are zero."""
        design = design_matrix(parameterization, population.a, population.b)
        table = (design @ [effects.get(name, 0.0) for name in EFFECTS]).reshape(3, 3)
        return cls(_without_rounding(table, link), link, residual_sd)

    @classmethod
    def from_deviations(
        cls,
        deviations: Floats,
        population: Population,
        link: Link | None,
        *,
        mean: float | None = None,
        prevalence: float | None = None,
        residual_sd: float | None = None,
    ) -> "Model":
        """Put a table with mean zero at a mean or a prevalence; by default at 0, or at a prevalence of ½."""
        if mean is None:
            mean = _mean_for(prevalence, link, deviations, population)
        if link == "identity":
            _check_reachable(deviations, mean, population)
        return cls(_without_rounding(mean + deviations, link), link, residual_sd)

    @classmethod
    def from_components(
        cls,
        variances: Mapping[str, float],
        population: Population,
        link: Link | None = None,
        *,
        negative: Collection[str] = (),
        **level: float | None,
    ) -> "Model":
        """Effects are positive unless named in `negative`. `level` is as for `from_deviations`."""
        roots = np.sqrt([variances.get(name, 0.0) for name in GENETIC_EFFECTS])
        wanted = np.where([name in negative for name in GENETIC_EFFECTS], -roots, roots)
        deviations = (standard_columns(population) @ wanted).reshape(3, 3)
        missed = np.abs(standard_effects(deviations, population) - wanted)
        if missed.max() > 1e-6 * roots.max():
            raise InputError(
                f"The genotypes that occur in this population cannot give {GENETIC_EFFECTS[missed.argmax()]} "
                "that variance of its own. Leave it out, or use a population in which all nine cells occur.",
                "/model",
            )
        return cls.from_deviations(deviations, population, link, **level)

    @classmethod
    def from_shares(
        cls, shares: Mapping[str, float], population: Population, link: Link | None = None, **choices: Any
    ) -> "Model":
        """As `from_components`. A quantitative trait has variance 1 unless `residual_sd` is given."""
        phenotypic, choices["residual_sd"] = phenotypic_variance(sum(shares.values()), link, choices)
        return cls.from_components(
            {name: share * phenotypic for name, share in shares.items()}, population, link, **choices
        )

    @property
    def means(self) -> Floats:
        """Each cell's mean, which for a binary trait is its penetrance."""
        return links.from_scale(self.link or "identity", self.predictors)

    def on_scale(self, link: Link | None, pointer: str = "/link") -> "Model":
        """The same model under another link, which the field at `pointer` asks for."""
        if self.link is None:
            if link not in (None, "identity"):
                raise InputError(
                    f"The {link} link is for binary traits, and this model is of a quantitative one. "
                    "Use the identity link, or give the model a link of its own to make it binary.",
                    pointer,
                )
            return self
        if link is None:
            return self
        predictors = links.change_scale(self.link, link, self.predictors)
        if (infinite := np.isinf(predictors)).any():
            raise InputError(
                f"{name_cell(infinite)} has a penetrance of {self.means[infinite][0]:g}, whose {link} is "
                "infinite. Only penetrances strictly between 0 and 1 have one; the identity link takes any.",
                pointer,
            )
        return Model(predictors, link)

    def effects(self, parameterization: Parameterization, population: Population) -> Floats:
        """In the order of `EFFECTS`."""
        design = design_matrix(parameterization, population.a, population.b)
        return without_dust(np.linalg.solve(design, self.predictors.ravel()).astype(np.float64))

    def variance(self, population: Population) -> WithVariance:
        return split_variance(
            components(self.predictors, population),
            correlated=population.correlated,
            link=self.link,
            prevalence=population.mean(self.means),
            residual=None if self.residual_sd is None else self.residual_sd**2,
        )


def phenotypic_variance(
    heritability: float, link: Link | None, level: Mapping[str, Any]
) -> tuple[float, float | None]:
    """The total variance that goes with a heritability, and a quantitative trait's residual SD."""
    if link == "identity":
        prevalence = next(
            (level[name] for name in ("mean", "prevalence") if level.get(name) is not None), 0.5
        )
        return max(prevalence * (1 - prevalence), 0.0), None
    if heritability >= 1:
        raise InputError(
            f"A heritability of {heritability:.6g} is not reachable: some variance is always residual, so "
            "the shares must sum to less than 1.",
            "/model",
        )
    if link:
        return LATENT_VARIANCE[link] / (1 - heritability), None
    if (residual_sd := level.get("residual_sd")) is None:
        return 1.0, math.sqrt(1 - heritability)
    return residual_sd**2 / (1 - heritability), residual_sd


def room_to_grow(base: Floats, direction: Floats) -> float:
    """The largest multiple of `direction` that can be added to penetrances without leaving [0, 1]."""
    moving = np.abs(direction) > ROUNDING * np.abs(direction).max()
    room = np.where(direction > 0, 1 - base, base)
    return float(np.min(room[moving] / np.abs(direction[moving]), initial=np.inf))


def name_cell(flags: Flags) -> str:
    a, b = np.argwhere(flags)[0]
    return f"The cell a={a}, b={b}"


def _mean_for(
    prevalence: float | None, link: Link | None, deviations: Floats, population: Population
) -> float:
    if link == "identity":
        return 0.5 if prevalence is None else prevalence
    if link is None or prevalence is None:
        return 0.0
    centre = float(links.to_scale(link, np.array(prevalence)))
    reach = np.abs(deviations).max() + 1

    def excess(mean: float) -> float:
        return population.mean(links.from_scale(link, mean + deviations)) - prevalence

    return float(brentq(excess, centre - reach, centre + reach, xtol=1e-14, maxiter=500))


def _check_reachable(deviations: Floats, prevalence: float, population: Population) -> None:
    if not 0 < prevalence < 1:
        raise InputError(
            f"On the identity scale the mean is the prevalence, and cannot be {prevalence:g}.", "/model"
        )
    if np.abs(prevalence + deviations - 0.5).max() > 0.5 + ROUNDING:
        heritability = population.mean(deviations**2) / (prevalence * (1 - prevalence))
        most = heritability * room_to_grow(np.full((3, 3), prevalence), deviations) ** 2
        raise InputError(
            f"A heritability of {heritability:.6g} is not reachable at a prevalence of {prevalence:.6g}: a "
            f"penetrance would leave the range 0 to 1. With effects in these proportions it is at most "
            f"{most:.6g}. The logit and probit links reach any heritability below 1 on their own scale.",
            "/model",
        )


def _without_rounding(table: Floats, link: Link | None) -> Floats:
    """A penetrance that is 0 or 1 but for rounding becomes so exactly."""
    if link != "identity":
        return table
    noise = ROUNDING * np.abs(table).max()
    return np.where(np.abs(table) < noise, 0.0, np.where(np.abs(table - 1) < noise, 1.0, table))
