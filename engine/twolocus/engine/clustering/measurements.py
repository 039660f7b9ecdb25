"""The samples as they were measured, and what they become on each scale that they could be clustered on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from twolocus.engine.arrays import Flags, Floats, Ints
from twolocus.engine.cells import summarise
from twolocus.engine.clustering.censoring import FEWEST_DISTINCT, blind_depths, piled_at_limits
from twolocus.engine.clustering.curves import curve_of
from twolocus.engine.clustering.outliers import gross_outliers
from twolocus.engine.clustering.trait import GroupedTrait, from_samples, in_sds, within_and_between
from twolocus.engine.data.traits import rescaled
from twolocus.engine.mixed import Relatedness

AS_MEASURED = "none"
MOST_NOT_POSITIVE = 0.1
NARROW = 1.5
"""Values within this factor of each other look the same on every scale."""


@dataclass(frozen=True)
class Measurements:
    groups: Ints
    values: Floats
    """A censored one is its limit."""
    sides: Ints
    covariates: Floats
    names: list[str]
    relatedness: Relatedness

    def among(self, rows: Flags | Ints) -> "Measurements":
        arrays = {name: getattr(self, name)[rows] for name in ("groups", "values", "sides", "covariates")}
        return replace(self, **arrays, relatedness=self.relatedness.among(rows))

    def unrelated(self) -> "Measurements":
        return replace(self, relatedness=Relatedness())

    def with_piles_censored(self) -> "Measurements":
        values, sides = piled_at_limits(self.values, self.sides)
        return replace(self, values=values, sides=sides)

    def transforms(self) -> list[str]:
        """Those to choose from, the plainest first."""
        positive = self.values[self.values > 0]
        if len(np.unique(positive)) < FEWEST_DISTINCT or positive.max() < NARROW * self.values.min():
            return [AS_MEASURED]
        logs = len(positive) >= (1 - MOST_NOT_POSITIVE) * len(self.values)
        return [AS_MEASURED, *["log"] * logs, *["sqrt"] * bool(self.values.min() >= 0)]

    def positive(self) -> "Measurements":
        """A value of 0 or less has no log, and is censored at the least that has."""
        if (usable := self.values > 0).all():
            return self
        values = np.where(usable, self.values, self.values[usable].min())
        return replace(self, values=values, sides=np.where(usable, self.sides, -1))

    def on_scale(self, transform: str) -> Floats:
        return self.values if transform == AS_MEASURED else rescaled(transform, self.values, self.sides)

    def log_jacobian(self, transform: str) -> float:
        """What turns a log-likelihood on a scale that can be chosen into one of the values as measured."""
        if transform == AS_MEASURED:
            return 0.0
        exact = self.values[self.sides == 0].clip(self.values[self.values > 0].min() / 4)
        return -float(np.log(exact if transform == "log" else 2 * np.sqrt(exact)).sum())

    def verdicts(self, transform: str) -> Ints:
        """On each value, as an outlier."""
        within, between, _ = within_and_between(self.covariates, self.groups, self.names)
        standardised = in_sds(self.covariates)[0]
        return gross_outliers(
            self.groups, self.on_scale(transform), self.sides, standardised, within, between
        )

    def with_curves(self, columns: Sequence[int]) -> "Measurements":
        curves = [curve_of(self.names[column], self.covariates[:, column]) for column in columns]
        covariates = np.column_stack([self.covariates, *(values for _, values in curves)])
        return replace(self, covariates=covariates, names=self.names + [name for name, _ in curves])

    def trait(self, transform: str, *, robust: bool = False) -> GroupedTrait:
        """With censored values filled in, and one row for each individual. `robust` allows for spread and rounding."""
        data = self.among(np.lexsort((*self.covariates.T, self.sides, self.values, self.groups)))
        groups, values, covariates = data.groups, data.on_scale(transform), data.covariates
        depths = blind_depths(groups, values, data.sides, covariates - covariates.mean(axis=0))
        columns = np.column_stack([values + depths, depths, data.sides, covariates])
        kept, means = data.relatedness.by_unit(groups, columns)
        trait = from_samples(
            groups[kept],
            means[:, 0],
            np.ascontiguousarray(means[:, 3:]),
            self.names,
            data.relatedness.among(kept),
            means[:, 1] * (np.abs(means[:, 2]) == 1),
            fit_spread=robust,
            rounding=_rounding(data.values, values, data.sides == 0) * kept.mean() ** 0.5 * robust,
        )
        if kept.all():
            return trait
        adjusted = columns[:, 0] - covariates @ np.array([term.estimate for term in trait.slopes])
        units = data.relatedness.units(groups)
        sizes, _, squares = summarise(units, adjusted / trait.scale)
        # Values that were filled in vary too little.
        told = (sizes > 1) & (np.bincount(units, data.sides != 0) == 0)
        variance = squares[told].sum() / max((sizes - 1)[told].sum(), 1)
        return replace(trait, repeat_variance=float(variance * (1 - 1 / sizes).mean()))


def _rounding(measured: Floats, values: Floats, exact: Flags) -> float:
    """The SD of the errors of rounding, on the scale of `values`, if most measurements are tied."""
    distinct, firsts, ties = np.unique(measured[exact], return_index=True, return_counts=True)
    if not 1 < len(distinct) <= exact.sum() / 2:
        return 0.0
    steps = np.diff(distinct).min() * np.gradient(values[exact][firsts]) / np.gradient(distinct)
    return float(np.hypot.reduce(steps * np.sqrt(ties / ties.sum() / 12)))
