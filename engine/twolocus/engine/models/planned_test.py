"""The power of a test of some effects, and the sample or the effect that reaches a given power."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Literal

import numpy as np
from scipy import special, stats
from scipy.optimize import brentq

from twolocus.engine import spans
from twolocus.engine.arrays import Flags, Floats
from twolocus.engine.binomial import BinomialRows, oversampling_of
from twolocus.engine.cells import by_occupancy
from twolocus.engine.errors import InputError
from twolocus.engine.links import Link
from twolocus.engine.models.model import Model, room_to_grow
from twolocus.engine.models.own_variances import default_p_values
from twolocus.engine.models.parameterizations import (
    EFFECTS,
    GENETIC_EFFECTS,
    INTERACTION_EFFECTS,
    Parameterization,
    design_matrix,
    distinct_effects,
)
from twolocus.engine.models.population import Population
from twolocus.engine.resampling import generator

Method = Literal["likelihood_ratio", "expected_information"]

LARGEST_SAMPLE = 2_000_000_000

FITTED_SIZE = 1e6
"""Expected counts are fitted at this total, at which the fit's tolerances are negligible."""

SMALL_POWER = 1e-6
"""Below this, 1 − cdf has too few digits, and scipy's far slower survival functions take over."""

FEWEST_EXPECTED = 10
PLANNING_DATASETS = 3000

NO_EFFECT = 1e-13
"""A noncentrality per sample below this is rounding."""


@dataclass(frozen=True)
class PlannedTest:
    """A test of the effects `tested` within `full_model`, when `model` is the truth."""

    model: Model
    population: Population
    tested: tuple[str, ...] = INTERACTION_EFFECTS
    full_model: tuple[str, ...] = GENETIC_EFFECTS
    parameterization: Parameterization = "noia_statistical"
    link: Link = "logit"
    """That of the analysis, for a binary trait."""
    case_fraction: float | None = None
    """None when the sample is unselected."""
    method: Method = "likelihood_ratio"

    @property
    def df(self) -> int:
        reduced, full = self.bases
        return int(full.shape[1] - reduced.shape[1])

    @property
    def smallest_sample(self) -> int:
        return int(self.bases[1].shape[1]) + 1

    def residual_df(self, sample_size: int) -> int | None:
        return None if self.model.link else sample_size - self.smallest_sample + 1

    @cached_property
    def noncentrality(self) -> float:
        """That of one sample. For a quantitative trait it is Cohen's f²."""
        return self._noncentrality(self.model)

    def power(self, sample_size: int, alpha: float) -> float:
        """That of the test which an analysis would run by default."""
        analytic = self.analytic_power(sample_size, alpha)
        if not self.is_simulated(sample_size) or self.noncentrality == 0:
            return analytic
        return min(analytic, self._simulated_power(sample_size, alpha))

    def analytic_power(self, sample_size: int, alpha: float) -> float:
        self.require_size(sample_size)
        return self._power(self.noncentrality, sample_size, alpha)

    def is_simulated(self, sample_size: int) -> bool:
        """F's formula overlooks that a rare cell may be empty, and that the test does not take it at its word."""
        return self.model.link is None and self.fewest_expected(sample_size) < FEWEST_EXPECTED

    def _simulated_power(self, sample_size: int, alpha: float) -> float:
        """The same draws serve every size and effect, so power rises smoothly with either."""
        uniform, errors, chi_squares = _latin_draws()[..., self._occurs]
        expected = sample_size * self.population.joint.ravel()[self._occurs]
        sizes = np.column_stack([_poisson_quantiles(*each) for each in zip(expected, uniform.T, strict=True)])
        sd = self.model.residual_sd or 1.0
        truth = (self.model.means - self.population.mean(self.model.means)).ravel()[self._occurs] / sd
        means = truth + special.ndtri(errors) / np.sqrt(sizes.clip(1))
        # Wilson and Hilferty's cube is χ²'s quantile closely enough, and far quicker.
        spread = 2 / (9 * (sizes - 1).clip(1))
        squares = (sizes - 1).clip(0) * (1 - spread + special.ndtri(chi_squares) * np.sqrt(spread)).clip(
            0.02
        ) ** 3
        return float(np.mean(self.default_p_values(sizes, means, squares) <= alpha))

    def default_p_values(self, sizes: Floats, means: Floats, squares: Floats) -> Floats:
        """Of normal data sets, by the cells that occur. NaN where empty cells leave no test."""
        p_values = np.full(len(sizes), np.nan)
        for occupied, members in by_occupancy(sizes):
            if not occupied.any():
                continue
            reduced, full = (spans.span(basis[occupied]) for basis in self.bases)
            if full.shape[1] > reduced.shape[1]:
                counts, values, spreads = (each[members][:, occupied] for each in (sizes, means, squares))
                p_values[members] = default_p_values(counts, values, spreads, reduced, full)
        return p_values

    def require_size(self, sample_size: int, pointer: str = "/sample_size") -> None:
        if sample_size < self.smallest_sample:
            raise InputError(f"The full model needs at least {self.smallest_sample} samples.", pointer)

    def sample_size(self, power: float, alpha: float) -> int:
        """The smallest that reaches the power."""
        if self.noncentrality == 0:
            raise InputError(
                "The tested effects are zero in this model, on the scale of the analysis, so power equals "
                "alpha at every sample size.",
                "/model",
            )
        if (most := self.analytic_power(LARGEST_SAMPLE, alpha)) < power:
            raise InputError(f"Even {LARGEST_SAMPLE:,} samples reach a power of only {most:.4g}.", "/model")
        enough = _smallest(
            lambda size: self.analytic_power(size, alpha) >= power, self.smallest_sample - 1, LARGEST_SAMPLE
        )
        too_few = enough - 1
        while enough < LARGEST_SAMPLE and self.power(enough, alpha) < power:
            too_few, enough = enough, min(enough + 2 * max(enough - too_few, enough // 20), LARGEST_SAMPLE)
        return _smallest(lambda size: self.power(size, alpha) >= power, too_few, enough)

    def detectable(self, sample_size: int, power: float, alpha: float) -> tuple["PlannedTest", float]:
        """The study with the tested effects scaled to reach the power, and the factor. Other effects stay."""
        self.require_size(sample_size)
        truth, direction = self._tested_part
        size = np.abs(direction.ravel()[self._occurs]).max()
        if size <= 1e-12 * np.abs(truth.predictors).max() + 1e-100:
            raise InputError(
                "The tested effects are zero in this model. Give them any size: their signs and proportions "
                "are kept, and the search scales them.",
                "/model",
            )

        def power_at(factor: float) -> float:
            return self._power(self._noncentrality(self._scaled_model(factor)), sample_size, alpha)

        if truth.link == "identity":
            largest = 1 + room_to_grow(truth.predictors, direction)
            smallest = max(1 - room_to_grow(truth.predictors, -direction), 0.0)
        else:
            smallest, largest = 0.0, (16 if truth.link else 1e12 * (truth.residual_sd or 1)) / size
        factor = _first_crossing(power_at, power, smallest, largest, doublings=10 if truth.link else 44)
        if self.is_simulated(sample_size):
            factor = _first_crossing(
                lambda factor: self.scaled(factor).power(sample_size, alpha),
                power,
                0.99 * factor,
                9 * factor,
                5,
                2e-3,
            )
        return self.scaled(factor), factor

    def scaled(self, factor: float) -> "PlannedTest":
        """The study with the tested effects multiplied by a factor. Other effects stay."""
        return replace(self, model=self._scaled_model(factor))

    def fewest_expected(self, sample_size: int) -> float:
        """The least that any cell expects of affected or of unaffected, or of samples for a quantitative trait."""
        if self.model.link:
            return float(np.min(self.expected_counts(sample_size)))
        return float(sample_size * self.population.joint.ravel()[self._occurs].min())

    def expected_counts(self, sample_size: float) -> tuple[Floats, Floats]:
        """The affected and the unaffected of a binary trait, in each cell that occurs."""
        affected, unaffected, _ = self._sampled(self.model)
        return sample_size * affected, sample_size * unaffected

    def _scaled_model(self, factor: float) -> Model:
        truth, direction = self._tested_part
        table = truth.predictors - direction + factor * direction
        if truth.link == "identity":
            table = np.where(np.abs(table - 0.5) < 0.5 + 1e-9, np.clip(table, 0, 1), table)
        return replace(truth, predictors=table)

    @cached_property
    def _tested_part(self) -> tuple[Model, Floats]:
        """The truth on the scale of the analysis, and what the tested effects add to each cell there."""
        truth = self.model.on_scale(self.link if self.model.link else None, "/model")
        effects = truth.effects(self.parameterization, self.population)
        return truth, (self._design @ np.where(np.isin(EFFECTS, self.tested), effects, 0.0)).reshape(3, 3)

    @cached_property
    def _occurs(self) -> Flags:
        return self.population.joint.ravel() > 0

    @cached_property
    def _design(self) -> Floats:
        return design_matrix(self.parameterization, self.population.a, self.population.b)

    @cached_property
    def bases(self) -> tuple[Floats, Floats]:
        """Those of the reduced and the full model, over the cells that occur."""
        design = self._design[self._occurs]
        in_full = np.isin(EFFECTS, ("mean", *self.full_model, *self.tested))
        in_full &= distinct_effects(self.parameterization, self.population.a, self.population.b)
        reduced = spans.span(design[:, in_full & ~np.isin(EFFECTS, self.tested)])
        full = spans.span(design[:, in_full])
        if reduced.shape == full.shape:
            raise InputError(
                "Among the genotypes that occur in this population, the tested effects cannot be told from "
                "the others, so the test has no degrees of freedom.",
                "/test",
            )
        return reduced, full

    def _sampled(self, model: Model) -> tuple[Floats, Floats, float]:
        frequencies = self.population.joint.ravel()[self._occurs]
        penetrances = model.means.ravel()[self._occurs]
        affected, unaffected = frequencies * penetrances, frequencies * (1 - penetrances)
        if self.case_fraction is None:
            return affected, unaffected, 1.0
        prevalence = affected.sum()
        if not 1e-12 < prevalence < 1 - 1e-12:
            raise InputError(
                f"At a prevalence of {prevalence:.3g} there is no case-control sample to draw.", "/model"
            )
        return (
            affected * self.case_fraction / prevalence,
            unaffected * (1 - self.case_fraction) / unaffected.sum(),
            oversampling_of(self.case_fraction, prevalence),
        )

    def _noncentrality(self, model: Model) -> float:
        value = self._binary_noncentrality(model) if model.link else self._cohens_f_squared(model)
        return value if value > NO_EFFECT else 0.0

    def _cohens_f_squared(self, model: Model) -> float:
        if model.residual_sd is None:
            raise InputError(
                "Power for a quantitative trait needs the model's `residual_sd`. If the trait is binary, "
                "give the model a link.",
                "/model",
            )
        frequencies = self.population.joint.ravel()[self._occurs]
        means = (model.means - self.population.mean(model.means)).ravel()[self._occurs]
        reduced, full = (spans.lack_of_fit(basis, frequencies, means) for basis in self.bases)
        return (reduced - full) / (model.residual_sd**2 + full)

    def _binary_noncentrality(self, model: Model) -> float:
        affected, unaffected, oversampling = self._sampled(model)
        totals = FITTED_SIZE * (affected + unaffected)
        rows = BinomialRows.of_table(FITTED_SIZE * affected, totals, self.link, oversampling)
        reduced, full = self.bases
        fit = rows.fit(full)
        if self.method == "likelihood_ratio":
            return (rows.fit(reduced).deviance - fit.deviance) / FITTED_SIZE
        if (np.minimum(affected, unaffected) == 0).any():
            raise InputError(
                "The expected information is not defined where a penetrance is 0 or 1. "
                "The likelihood-ratio method takes any penetrances.",
                "/model",
            )
        return spans.lack_of_fit(reduced, rows.weights(fit.parameters)[0], fit.parameters) / FITTED_SIZE

    def _power(self, noncentrality: float, sample_size: int, alpha: float) -> float:
        if noncentrality == 0:
            return alpha
        return max(_tail(noncentrality * sample_size, self.df, self.residual_df(sample_size), alpha), alpha)


def _smallest(is_enough: Callable[[int], bool], too_few: int, enough: int) -> int:
    while enough - too_few > 1:
        middle = max(math.isqrt(too_few * enough), too_few + 1)
        too_few, enough = (too_few, middle) if is_enough(middle) else (middle, enough)
    return enough


@cache
def _latin_draws() -> Floats:
    """Three sets of uniform values, data sets by cells. Each column is evenly spread, which lessens the error."""
    evenly = np.broadcast_to(
        ((np.arange(PLANNING_DATASETS) + 0.5) / PLANNING_DATASETS)[:, None], (3, PLANNING_DATASETS, 9)
    )
    return generator(0, "planning").permuted(evenly, axis=1)


def _poisson_quantiles(mean: float, shares: Floats) -> Floats:
    if mean > 1000:
        return np.rint(mean + math.sqrt(mean) * special.ndtri(shares))
    return np.searchsorted(special.pdtr(np.arange(mean + 6 * math.sqrt(mean) + 6), mean), shares).astype(
        np.float64
    )


def _tail(noncentrality: float, df: int, residual_df: int | None, alpha: float) -> float:
    """The chance that a noncentral χ², or F if there are residual d.f., passes its critical value."""
    if residual_df is None:
        chi_square = special.chdtri(df, alpha), df, min(noncentrality, 1e4)
        rest = 1 - special.chndtr(*chi_square)
        return float(rest if rest > SMALL_POWER else stats.ncx2.sf(*chi_square))
    # Each part of the beta quantile comes from its own tail, so that neither loses digits at a tiny alpha.
    ratio = special.betainccinv(df / 2, residual_df / 2, alpha) / special.betaincinv(
        residual_df / 2, df / 2, alpha
    )
    if noncentrality > 1e6:
        # The series for F is slow out here, where its numerator is as good as constant.
        return float(special.chdtr(residual_df, (noncentrality + df) / ratio))
    critical = ratio * residual_df / df
    rest = 1 - special.ncfdtr(df, residual_df, noncentrality, critical)
    return float(rest if rest > SMALL_POWER else stats.ncf.sf(critical, df, residual_df, noncentrality))


def _first_crossing(
    power_at: Callable[[float], float],
    power: float,
    smallest: float,
    largest: float,
    doublings: int,
    precision: float = 1e-9,
) -> float:
    """Climb from small effects, since a binary trait's power can fall again as penetrances saturate."""
    if (best := power_at(smallest)) >= power:
        raise InputError(
            f"Power is already {best:.4g} with the tested effects as small as the other effects allow. "
            "Only a greater power has a smallest detectable effect.",
            "/model",
        )
    below = smallest
    for factor in smallest + (largest - smallest) / 2.0 ** np.arange(doublings, -1, -1):
        if (reached := power_at(factor)) >= power:
            return float(brentq(lambda x: power_at(x) - power, below, factor, xtol=precision * factor))
        below, best = factor, max(best, reached)
    raise InputError(
        f"No size of the tested effects reaches that power with this sample; the most is about {best:.3g}.",
        "/model",
    )
