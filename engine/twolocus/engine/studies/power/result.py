"""The result of a power scan, and its finding in words."""

from twolocus.engine.models.presentation import name_of_test
from twolocus.engine.reports.phrases import listed, percent
from twolocus.engine.reports.result import JobResult
from twolocus.engine.schema import ReplyModel


class PowerPoint(ReplyModel):
    sample_size: int
    power_analytic: float | None = None
    power_simulated: float | None = None
    """With its 95% Monte Carlo interval."""
    power_simulated_lower: float | None = None
    power_simulated_upper: float | None = None
    untested_count: int | None = None
    """Simulated data sets whose empty cells left the test no degrees of freedom. They count as not rejected."""
    sparse: bool
    """Some cell expects under 10 affected, unaffected or samples, so large-sample theory may be off."""


class PowerCurve(ReplyModel):
    effect_factor: float
    frequency: float | None = None
    case_fraction: float | None = None
    alpha: float
    df: int
    sample_size_for_target: int | None = None
    """What `POST /v1/power` gives for the target, on the grid or off it. Absent if none does."""
    sample_size_for_target_simulated: int | None = None
    """Interpolated between the two simulated points on either side of the target, if there are such."""
    points: list[PowerPoint]


class PowerScanResult(JobResult):
    trait_type: str
    test: list[str]
    target_power: float
    dataset_count: int | None = None
    curves: list[PowerCurve]

    def finding(self) -> str:
        test = f"{name_of_test(self.test, self.curves[0].df)} at alpha {listed(self.options['alphas'])}"
        target = f"{percent(self.target_power)} power"
        sizes = sorted(
            filter(
                None, (c.sample_size_for_target or c.sample_size_for_target_simulated for c in self.curves)
            )
        )
        others = [
            c.points[0]
            for c in self.curves
            if not (c.sample_size_for_target or c.sample_size_for_target_simulated)
        ]
        already = [point for point in others if (point.power_simulated or 0) >= self.target_power]
        outcomes = []
        if sizes:
            span = (
                f"{sizes[0]:,} samples"
                if sizes[0] == sizes[-1]
                else f"{sizes[0]:,} to {sizes[-1]:,} samples, depending on the setting"
            )
            outcomes.append((len(sizes), f"reaches {target} with {span}"))
        if already:
            outcomes.append(
                (
                    len(already),
                    f"already has {target} with {already[0].sample_size:,} samples, the fewest tried",
                )
            )
        if len(already) < len(others):
            outcomes.append(
                (len(others) - len(already), f"does not reach {target} with the sample sizes tried")
            )
        total = len(self.curves)
        phrases = (
            words + f" (in {count} of {total} settings)" * (count < total) for count, words in outcomes
        )
        return f"The {test} {'; it '.join(phrases)}."
