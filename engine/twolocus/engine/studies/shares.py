"""Shares of simulated data sets: how they are scheduled, reported and drawn."""

from twolocus.engine import limits
from twolocus.engine.cells import exact_interval
from twolocus.engine.stages import Schedule, require_time

INTERVALS = "Intervals are 95% Monte Carlo intervals."


def study_schedule(points: int, datasets: int, seconds_each: float, seconds_per_point: float = 0) -> Schedule:
    seconds_each += seconds_per_point / datasets
    work, advice = f"These {points * datasets:,} data sets", "Ask for fewer, or split the study."
    require_time(
        points * datasets * seconds_each, limits.STUDY_PROCESSOR_SECONDS, work, advice, "/dataset_count"
    )
    require_time(
        seconds_each,
        limits.STUDY_SECONDS_PER_DATASET,
        "One data set",
        "Lower replicates or sample_size.",
        "/replicates",
    )
    return Schedule.of(seconds_each, points=points, replicates=datasets)


def proportion(name: str, successes: float, trials: int) -> dict[str, float]:
    """A share of the data sets and its 95% Monte Carlo interval, as the fields name, name_lower and name_upper."""
    successes = min(successes, trials)
    lower, upper = exact_interval(successes, trials)
    return {name: successes / trials, f"{name}_lower": lower, f"{name}_upper": upper}


def with_limits(figures: object, name: str) -> tuple[float, float, float]:
    value = getattr(figures, name)
    lower, upper = (getattr(figures, f"{name}_{side}") for side in ("lower", "upper"))
    return value, value if lower is None else lower, value if upper is None else upper
