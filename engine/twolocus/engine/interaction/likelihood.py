"""A measured trait by maximum likelihood, for values beyond a limit (Tobin, 1958) and for unknown genotypes."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import optimize, special

from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.interaction.binary import NEXT_TO_NONE
from twolocus.engine.interaction.candidates import Candidates, without_nuisance
from twolocus.engine.interaction.design import CellLayout, Hypothesis
from twolocus.engine.interaction.estimates import Fitted, RowNoise, Working
from twolocus.engine.interaction.quantitative import QuantitativeTrait
from twolocus.engine.interaction.result import EffectTest
from twolocus.engine.interaction.untyped_means import ScoreTests, rows_of_means
from twolocus.engine.models.own_variances import MOST_UNCHECKED_DF, UNEQUAL

PRIOR_SQUARES, PRIOR_COUNT = 2.0, 0.5
"""Added to a cell with an SD of its own, in pooled variances and in samples. Each cell then counts as in a t test."""

FAR_FROM_NORMAL = 0.001
LOOKS_NORMAL = 0.1
"""The p-value of the errors' skewness and kurtosis above which the estimates are those of a normal mixture."""

SKEWED = 2.0
"""The gain in log likelihood at which skewed errors replace normal ones."""

Derivatives = tuple[Floats, Floats, Floats]
"""A log likelihood, and its first two derivatives by z."""


def _normal(z: Floats, sides: Ints) -> tuple[Derivatives, Derivatives]:
    """Of the density, and of the tail on each row's side."""
    density = -(z * z + math.log(2 * math.pi)) / 2, -z, -np.ones(len(z))
    if not sides.any():
        return density, density
    inward = -sides * z
    hazards = math.sqrt(2 / math.pi) / special.erfcx(-inward / math.sqrt(2))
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
    """Of the coefficients of `design`, each group's log SD, and then any parameters of the `candidates`."""

    design: Floats
    values: Floats
    sides: Ints
    exact: Floats
    """Each row's weight as an exact value."""
    groups: Ints
    skew: int
    """The side of the errors' long tail, or 0 if they are normal."""
    candidates: Candidates | None
    pooled: float | None = None
    """The variance that the groups' own are drawn towards."""

    def split(self, point: Floats) -> list[Floats]:
        return np.split(point, [self.design.shape[1], self.design.shape[1] + self.groups.max() + 1])

    def terms(self, point: Floats) -> tuple[Floats, Floats, Floats, Floats, Floats]:
        """Each row's SD, its z, its log likelihood, and the first two derivatives of that by z."""
        coefficients, log_sds, _ = self.split(point)
        sds = np.exp(log_sds)[self.groups]
        z = (self.values - self.design @ coefficients) / sds
        density, tail = _gumbel(z, self.sides, self.skew) if self.skew else _normal(z, self.sides)
        logs, slopes, bends = self.exact * np.array(density) + np.abs(self.sides) * np.array(tail)
        return sds, z, logs - self.exact * np.log(sds), slopes, bends

    def weigh(self, logs: Floats, point: Floats) -> tuple[float, Floats, Floats]:
        """The log likelihood, each row's weight, and the gradient by the candidates' parameters."""
        if self.candidates:
            return self.candidates.weigh(logs, self.split(point)[2])
        return float(logs.sum()), np.ones(len(logs)), np.empty(0)

    def loss(self, point: Floats) -> tuple[float, Floats]:
        sds, z, logs, slopes, _ = self.terms(point)
        (log_sds, pull), (whole, weights, by_frequencies) = self._prior(point), self.weigh(logs, point)
        loss = (pull / 2 + PRIOR_COUNT * log_sds).sum() - whole
        by_sd = np.bincount(self.groups, weights * (slopes * z + self.exact)) + PRIOR_COUNT * bool(
            self.pooled
        )
        return float(loss), np.concatenate(
            [weights * slopes / sds @ self.design, by_sd - pull, -by_frequencies]
        )

    def information(self, point: Floats) -> Floats:
        sds, z, logs, slopes, bends = self.terms(point)
        weights = self.weigh(logs, point)[1]
        mixed = -weights * (bends * z + slopes)
        across = np.array([np.bincount(self.groups, mixed / sds * column) for column in self.design.T])
        of_sds = 2 * self._prior(point)[1] + np.bincount(self.groups, mixed * z)
        of_means = -(self.design.T * (weights * bends / sds**2)) @ self.design
        complete = np.block([[of_means, across], [across.T, np.diag(of_sds)]])
        if not self.candidates:
            return complete
        by_sds = np.eye(len(of_sds))[self.groups] * (slopes * z + self.exact)[:, None]
        scores = -np.hstack([self.design * (slopes / sds)[:, None], by_sds])
        return self.candidates.information(complete, scores, weights, self.split(point)[2])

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
        log_sds = self.split(point)[1] * bool(self.pooled)
        return log_sds, PRIOR_SQUARES * (self.pooled or 0.0) * np.exp(-2 * log_sds)


class LikelihoodFits:
    """The models of one trait, each fitted once."""

    def __init__(
        self, values: Floats, sides: Ints, layout: CellLayout, padding: Floats | float = 0.0
    ) -> None:
        """`padding` gives censored rows some weight as exact values too."""
        self.layout, self._sides, self._values, self._design = layout, sides, values, layout.design()
        self._centre, self._unit = float(values.mean()), float(values.std())
        self._exact = (sides == 0) + padding
        self._fits: dict[tuple[bytes, bool, int], tuple[_Likelihood, Floats]] = {}

    def compare(self, hypothesis: Hypothesis) -> EffectTest:
        size, df = self.layout.size, hypothesis.df
        residual_df = size - self.layout.with_slopes(hypothesis.full).shape[1]
        if df == 0 or residual_df < 1:
            return EffectTest(name=hypothesis.name, df=df)

        def as_f(ratio: float) -> float:
            """With exact values and known genotypes, this would be F itself."""
            return float(math.expm1(min(ratio / size, 300)) * residual_df / df)

        plain = self._likelihood_ratio(hypothesis, own=False, skew=0)
        test = (
            EffectTest.asymptotic(hypothesis.name, df, plain)
            if self._sides.any()
            else EffectTest.asymptotic(hypothesis.name, df, as_f(plain), residual_df)
        )
        if self._means:
            test.p_value, test.p_value_method = self._means.compare(hypothesis).p_value, "least_squares"
            if self._scores:
                test.p_value = max(test.p_value or 0.0, self._scores.p_value(hypothesis))
            return test
        ratio = self._likelihood_ratio(hypothesis, own=self._unsafe_to_pool, skew=self.skew)
        if self._unsafe_to_pool:
            test.p_value, test.p_value_method = float(special.chdtrc(df, ratio)), "own_variances"
        else:
            test.p_value = float(special.fdtrc(df, residual_df, as_f(ratio)))
        return test

    def posterior(self) -> tuple[Floats, Floats]:
        """Each row's weight and its score, under the saturated model."""
        likelihood, point = self._fit(self.layout.saturated, own=False)
        sds, _, logs, slopes, _ = likelihood.terms(point)
        return likelihood.weigh(logs, point)[1], -slopes / sds / self._unit

    def fitted(self, basis: Floats) -> Fitted:
        if self._means:
            fitted = self._means.fitted(basis)
            return (
                fitted
                if self._is_not_normal
                else replace(fitted, parameters=self._parameters(basis, own=False))
            )
        layout, fitted = self.layout, self._fitted(basis, own=self._unsafe_to_pool)
        pure = np.abs(layout.sums(self._sides.astype(np.float64))) > layout.counts - NEXT_TO_NONE
        infinite = pure & ~fitted.finite(np.eye(len(basis), len(fitted.parameters)))
        if not infinite.any():
            return fitted
        padded = LikelihoodFits(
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
        if self._means and self._is_not_normal:
            return self._means.rows.pooled_squares / self._means.rows.pooled_df
        size: int = self.layout.size
        return (
            math.exp(2 * likelihood.split(point)[1][0])
            * self._unit**2
            * size
            / max(size - likelihood.design.shape[1], 1)
        )

    @cached_property
    def _means(self) -> QuantitativeTrait | None:
        """Where genotypes are unknown, least squares gives the p-values and the standard errors."""
        layout = self.layout
        if not layout.candidates or self._sides.any():
            return None
        return QuantitativeTrait(rows_of_means(self._values, layout), layout.blend is not None)

    @cached_property
    def _scores(self) -> ScoreTests | None:
        selective = self.layout.candidates and self.layout.candidates.selective
        return (
            ScoreTests(self._values, self.layout) if selective and self._normality < FAR_FROM_NORMAL else None
        )

    @property
    def _is_not_normal(self) -> bool:
        return self._normality < LOOKS_NORMAL

    @cached_property
    def _normality(self) -> float:
        """Its p-value. Interaction could hide the errors' shape, and so could any effect where the genotypes are poorly known."""
        layout, candidates = self.layout, self.layout.candidates
        assert candidates
        likelihood, point = self._fit(layout.additive, own=False)
        _, z, logs, _, _ = likelihood.terms(point)
        expected = candidates.sums(candidates.chances[:, None] * likelihood.design)
        values = layout.of_samples(likelihood.values)
        left = values - expected @ np.linalg.lstsq(expected, values)[0]
        weighed = ((z, likelihood.weigh(logs, point)[1]), (left / (left.std() or 1.0), np.ones(len(left))))
        misfit = max((weights @ z**3) ** 2 / 6 + (weights @ (z**4 - 3)) ** 2 / 24 for z, weights in weighed)
        return float(special.chdtrc(2, misfit / layout.size))

    @cached_property
    def skew(self) -> int:
        """The wrong shape would bias each cell by as much as it is censored, and that would pass for interaction."""
        if not self._sides.any():
            return 0
        fits = {skew: self._fit(self.layout.saturated, own=False, skew=skew) for skew in (0, -1, 1)}
        return min(fits, key=lambda skew: fits[skew][0].loss(fits[skew][1])[0] + SKEWED * abs(skew))

    @cached_property
    def _unsafe_to_pool(self) -> bool:
        """Unequal variances would bias the means too, since a wide cell has more of its values censored."""
        layout = self.layout
        fits = (self._fit(layout.saturated, own=own) for own in (False, True))
        pooled, own = (likelihood.weigh(likelihood.terms(point)[2], point)[0] for likelihood, point in fits)
        gain = 2 * (own - pooled)
        unequal = special.chdtrc(max(len(layout.counts) - 1, 1), max(gain, 0)) < UNEQUAL
        return bool(unequal or layout.counts.min() - 1 < MOST_UNCHECKED_DF)

    def _likelihood_ratio(self, hypothesis: Hypothesis, *, own: bool, skew: int) -> float:
        fits = (self._fit(basis, own=own, skew=skew) for basis in (hypothesis.reduced, hypothesis.full))
        reduced, full = (likelihood.loss(point)[0] for likelihood, point in fits)
        return max(2 * (reduced - full), 0.0)

    def _parameters(self, basis: Floats, *, own: bool) -> Floats:
        free = self.layout.with_slopes(basis)
        parameters: Floats = self._unit * free @ self._fit(basis, own=own)[1][: free.shape[1]]
        parameters[: len(basis)] += self._centre
        return parameters

    def _fitted(self, basis: Floats, *, own: bool) -> Fitted:
        (likelihood, point), free = self._fit(basis, own=own), self.layout.with_slopes(basis)
        rank = free.shape[1]
        efficient = free @ without_nuisance(likelihood.information(point), rank) @ free.T
        parameters = self._parameters(basis, own=own)
        df = max(self.layout.size - rank, 1)
        scaled = efficient * df / self.layout.size / self._unit**2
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
                coefficients, log_sds, frequencies = likelihood.split(point)
                pooled = self.residual_variance / self._unit**2
                likelihood = replace(likelihood, groups=self.layout.cell_of_row, pooled=pooled)
                start = np.concatenate([coefficients, np.full(len(basis), log_sds[0]), frequencies])
            else:
                design, candidates = self._design @ self.layout.with_slopes(basis), self.layout.candidates
                values = (self._values - self._centre) / self._unit
                likelihood = _Likelihood(
                    design, values, self._sides, self._exact, np.zeros_like(self._sides), skew, candidates
                )
                root = np.sqrt(candidates.weights) if candidates else np.ones(len(values))
                start = np.linalg.lstsq(root[:, None] * design, root * values)[0]
                start = np.pad(start, (0, 1 + (candidates.parameter_count if candidates else 0)))
            self._fits[key] = likelihood, likelihood.maximum(start)
        return self._fits[key]
