"""A measured figure and the bounds it must keep."""

from dataclasses import dataclass

from scipy.stats import binom

FALSE_ALARM = 0.001
"""How often, on each side, chance alone may carry a simulated rate past its bound."""


@dataclass(frozen=True)
class Check:
    """A figure with no bound is only reported, for comparison with those that have one."""

    name: str
    measured: float
    at_least: float | None = None
    at_most: float | None = None

    @property
    def met(self) -> bool:
        high_enough = self.at_least is None or self.measured >= self.at_least
        low_enough = self.at_most is None or self.measured <= self.at_most
        return high_enough and low_enough

    def __str__(self) -> str:
        limits = (("at least", self.at_least), ("at most", self.at_most))
        bounds = ", ".join(f"{words} {limit:.4g}" for words, limit in limits if limit is not None)
        figure = f"{self.name}: {self.measured:.4g}"
        return f"{'ok' if self.met else 'MISS':4}  {figure} ({bounds})" if bounds else f"      {figure}"


def monte_carlo_range(rate: float, trials: int) -> tuple[float, float]:
    """The lowest and highest share of so many trials that agrees with a true rate."""
    low, high = binom.interval(1 - 2 * FALSE_ALARM, trials, rate)
    return float(low) / trials, float(high) / trials
