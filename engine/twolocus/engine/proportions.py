"""Intervals for a proportion."""

from scipy import special


def exact_interval(successes: float, trials: int, confidence: float = 0.95) -> tuple[float, float]:
    """Clopper and Pearson's."""
    tail, failures = (1 - confidence) / 2, trials - successes
    lower = special.betaincinv(successes, failures + 1, tail) if successes else 0.0
    upper = special.betaincinv(successes + 1, failures, 1 - tail) if failures else 1.0
    return float(lower), float(upper)
