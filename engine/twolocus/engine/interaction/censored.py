"""A trait of which some values are known only to lie beyond a limit (Tobin, 1958)."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import optimize, special

from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.interaction.design import CellLayout, Hypothesis
from twolocus.engine.interaction.estimates import Fitted, RowNoise, Working
from twolocus.engine.interaction.result import EffectTest
from twolocus.engine.models.own_variances import MOST_UNCHECKED_DF, UNEQUAL

PRIOR_SQUARES, PRIOR_COUNT = 2.0, 0.5
"""Added to a cell with an SD of its own, in pooled variances and in samples. Each cell then counts as in a t test."""

SKEWED = 2.0
"""The gain in log likelihood at which skewed errors replace normal ones."""

Derivatives = tuple[Floats, Floats, Floats]
"""A log likelihood, and its first two derivatives by z."""


def _normal(z: Floats, sides: Ints) -> tuple[Derivatives, Derivatives]:
    """Of the density, and of the tail on each row's side."""
    inward = -sides * z
    hazards = math.sqrt(2 / math.pi) / special.erfcx(-inward / math.sqrt(2))
    density = -(z * z + math.log(2 * math.pi)) / 2, -z, -np.ones(len(z))
    return density, (special.log_ndtr(inward), -sides * hazards, -hazards * (hazards + inward))


def _gumbel(z: Floats, sides: Ints, skew: int) -> tuple[Derivatives, Derivatives]:
    """With a mean of 0 and an SD of 1. With its long tail below, it is that of the logs of Weibull survival times."""
    rate = -skew * math.pi / math.sqrt(6)
    logs = np.clip(rate * z - np.euler_gamma, -300, 40)
    hazards = np.exp(logs)
    reverse = hazards / np.expm1(hazards.clip(max=600)) * (hazards < 600)
    short = -hazards, -hazards, -hazards
    long = np.log(-np.expm1(-hazards)), reverse, reverse * (1 - hazards - reverse)
    value, slope, bend = np.where(sides == -skew, short, long)
    density = math.log(abs(rate)) + logs - hazards, rate * (1 - hazards), -(rate**2) * hazards
    return density, (value, rate * slope, rate**2 * bend)


@dataclass(frozen=True)
class _Likelihood:
    """Of the coefficients of `design`, and then each group's log SD."""

    design: Floats
    values: Floats
    sides: Ints
    exact: Floats
    """Each row's weight as an exact value."""
    groups: Ints
    skew: int
    """The side of the errors' long tail, or 0 if they are normal."""
    pooled: float | None = None
    """The variance that the groups' own are drawn towards."""

    def terms(self, point: Floats) -> tuple[Floats, Floats, Floats, Floats, Floats]:
        """Each row's SD, its z, its log likelihood, and the first two derivatives of that by z."""
        coefficients, log_sds = np.split(point, [self.design.shape[1]])
        sds = np.exp(log_sds)[self.groups]
        z = (self.values - self.design @ coefficients) / sds
        density, tail = _gumbel(z, self.sides, self.skew) if self.skew else _normal(z, self.sides)
        logs, slopes, bends = self.exact * np.array(density) + np.abs(self.sides) * np.array(tail)
        return sds, z, logs - self.exact * np.log(sds), slopes, bends

    def loss(self, point: Floats) -> tuple[float, Floats]:
        sds, z, logs, slopes, _ = self.terms(point)
        log_sds, pull = self._prior(point)
        loss = (pull / 2 + PRIOR_COUNT * log_sds).sum() - logs.sum()
        by_sd = np.bincount(self.groups, slopes * z + self.exact) + PRIOR_COUNT * bool(self.pooled) - pull
        return float(loss), np.concatenate([slopes / sds @ self.design, by_sd])

    def information(self, point: Floats) -> Floats:
        sds, z, _, slopes, bends = self.terms(point)
        mixed = -(bends * z + slopes) / sds
        across = np.array([np.bincount(self.groups, mixed * column) for column in self.design.T])
        of_sds = 2 * self._prior(point)[1] - np.bincount(self.groups, (bends * z + slopes) * z)
        return np.block(
            [[-(self.design.T * bends / sds**2) @ self.design, across], [across.T, np.diag(of_sds)]]
        )

    def maximum(self, start: Floats) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            best = optimize.minimize(
                self.loss,
                start,
                jac=True,
                hess=self.information,
                method="trust-exact",
                options={"gtol": 1e-9, "maxiter": 100},
            )
        return best.x

    def _prior(self, point: Floats) -> tuple[Floats, Floats]:
        log_sds = point[self.design.shape[1] :] * bool(self.pooled)
        return log_sds, PRIOR_SQUARES * (self.pooled or 0.0) * np.exp(-2 * log_sds)


class CensoredFits:
    """The models of one censored trait, each fitted once."""

    def __init__(
        self, values: Floats, sides: Ints, layout: CellLayout, padding: Floats | float = 0.0
    ) -> None:
        """`padding` gives censored rows some weight as exact values too."""
        self.layout, self._sides, self._values, self._design = layout, sides, values, layout.design()
        self._centre, self._unit = float(values.mean()), float(values.std())
        self._exact = (sides == 0) + padding
        self._fits: dict[tuple[bytes, bool, int], tuple[_Likelihood, Floats]] = {}

    def compare(self, hypothesis: Hypothesis) -> EffectTest:
        size, df = len(self._values), hypothesis.df
        residual_df = size - self.layout.with_slopes(hypothesis.full).shape[1]
        if df == 0 or residual_df < 1:
            return EffectTest(name=hypothesis.name, df=df)
        test = EffectTest.asymptotic(
            hypothesis.name, df, self._likelihood_ratio(hypothesis, own=False, skew=0)
        )
        if self._unsafe_to_pool:
            test.p_value = float(
                special.chdtrc(df, self._likelihood_ratio(hypothesis, own=True, skew=self.skew))
            )
            test.p_value_method = "own_variances"
        else:
            ratio = self._likelihood_ratio(hypothesis, own=False, skew=self.skew)
            # Without censoring, this would be F exactly.
            test.p_value = float(special.fdtrc(df, residual_df, math.expm1(ratio / size) * residual_df / df))
        return test

    def fitted(self, basis: Floats) -> Fitted:
        layout, fitted = self.layout, self._fitted(basis, own=self._unsafe_to_pool)
        pure = np.abs(layout.sums(self._sides.astype(np.float64))) == layout.counts
        infinite = pure & ~fitted.finite(np.eye(len(basis), len(fitted.parameters)))
        if not infinite.any():
            return fitted
        padded = CensoredFits(
            self._values, self._sides, layout, (infinite / 2 / layout.counts)[layout.cell_of_row]
        )
        return replace(padded._fitted(basis, own=self._unsafe_to_pool), padded=True)

    def working(self, basis: Floats, _: Floats) -> Working:
        likelihood, point = self._fit(basis, own=self._unsafe_to_pool)
        sds, z, _, slopes, bends = likelihood.terms(point)
        # A row's own curvature depends on its outcome, so its cell's mean stands in.
        curvatures = (self.layout.sums(-bends) / self.layout.counts).clip(1e-4)[self.layout.cell_of_row]
        sds = sds * self._unit
        return Working(self._values - z * sds, -slopes * sds / curvatures, curvatures / sds**2)

    @property
    def residual_variance(self) -> float:
        likelihood, point = self._fit(self.layout.saturated, own=False)
        size = len(self._values)
        return math.exp(2 * point[-1]) * self._unit**2 * size / max(size - likelihood.design.shape[1], 1)

    @cached_property
    def skew(self) -> int:
        """The wrong shape would bias each cell by as much as it is censored, and that would pass for interaction."""
        fits = {skew: self._fit(self.layout.saturated, own=False, skew=skew) for skew in (0, -1, 1)}
        return min(fits, key=lambda skew: fits[skew][0].loss(fits[skew][1])[0] + SKEWED * abs(skew))

    @cached_property
    def _unsafe_to_pool(self) -> bool:
        """Unequal variances would bias the means too, since a wide cell has more of its values censored."""
        layout = self.layout
        pooled, own = (self._fit(layout.saturated, own=own) for own in (False, True))
        gain = 2 * (own[0].terms(own[1])[2].sum() - pooled[0].terms(pooled[1])[2].sum())
        unequal = special.chdtrc(max(len(layout.counts) - 1, 1), max(gain, 0)) < UNEQUAL
        return bool(unequal or layout.counts.min() - 1 < MOST_UNCHECKED_DF)

    def _likelihood_ratio(self, hypothesis: Hypothesis, *, own: bool, skew: int) -> float:
        fits = (self._fit(basis, own=own, skew=skew) for basis in (hypothesis.reduced, hypothesis.full))
        reduced, full = (likelihood.loss(point)[0] for likelihood, point in fits)
        return max(2 * (reduced - full), 0.0)

    def _fitted(self, basis: Floats, *, own: bool) -> Fitted:
        (likelihood, point), free = self._fit(basis, own=own), self.layout.with_slopes(basis)
        rank, information = free.shape[1], likelihood.information(point)
        across, of_sds = information[:rank, rank:], np.diag(information)[rank:].clip(1e-9)
        efficient = free @ (information[:rank, :rank] - across / of_sds @ across.T) @ free.T
        parameters = self._unit * free @ point[:rank]
        parameters[: len(basis)] += self._centre
        df = max(len(self._values) - rank, 1)
        scaled = efficient * df / len(self._values) / self._unit**2
        fitted = Fitted.of_information(parameters, scaled, free, 1e-5 / self._unit**2)
        assert fitted.covariance is not None
        # A cell's SD rests on its exact values.
        rows = np.eye(len(parameters))
        dfs = np.concatenate([self.layout.sums(self._exact) + 1, np.full(len(rows) - len(basis), df)])
        return replace(fitted, noise=RowNoise(rows, np.diag(fitted.covariance), dfs if own else None, df))

    def _fit(self, basis: Floats, *, own: bool, skew: int | None = None) -> tuple[_Likelihood, Floats]:
        skew = self.skew if skew is None else skew
        if (key := (basis.tobytes(), own, skew)) not in self._fits:
            if own:
                likelihood, point = self._fit(basis, own=False)
                pooled = self.residual_variance / self._unit**2
                likelihood = replace(likelihood, groups=self.layout.cell_of_row, pooled=pooled)
                start = np.append(point[:-1], np.full(len(basis), point[-1]))
            else:
                design, values = (
                    self._design @ self.layout.with_slopes(basis),
                    (self._values - self._centre) / self._unit,
                )
                likelihood = _Likelihood(
                    design, values, self._sides, self._exact, np.zeros_like(self._sides), skew
                )
                start = np.append(np.linalg.lstsq(design, values)[0], 0.0)
            self._fits[key] = likelihood, likelihood.maximum(start)
        return self._fits[key]
