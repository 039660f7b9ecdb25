"""The result of an acceptance study, and its finding in words."""

from twolocus.engine.models.presentation import truth_of
from twolocus.engine.reports.presentation import Row
from twolocus.engine.reports.result import JobResult
from twolocus.engine.schema import ReplyModel

MOST_MODELS = 8


class SweptValue(ReplyModel):
    name: str
    value: float


class ModelAcceptance(ReplyModel):
    """Shares of the data sets, each with its 95% Monte Carlo interval."""

    name: str
    control: bool
    accepted: float
    accepted_lower: float
    accepted_upper: float
    ranked_first: float
    """By AIC, among the models fitted here. Models that tie share a data set."""
    ranked_first_lower: float
    ranked_first_upper: float
    untested_count: int
    """Data sets that left the model no degrees of freedom. They count as accepted."""


class AcceptancePoint(ReplyModel):
    sample_size: int
    swept: list[SweptValue]
    models: list[ModelAcceptance]

    @property
    def setting(self) -> Row:
        return {value.name: value.value for value in self.swept} | {"sample_size": self.sample_size}


class AcceptanceStudyResult(JobResult):
    dataset_count: int
    fixed_parameters: list[str]
    points: list[AcceptancePoint]

    def finding(self) -> str:
        last = self.points[-1]
        best = max(last.models, key=lambda model: model.ranked_first)
        leading = [last.models[index] for index in self.leading_models()]
        accepted = ", ".join(
            f"{m.name} in {m.accepted:.0%}" + " (not always tested)" * bool(m.untested_count) for m in leading
        )
        which = f" (the last of {len(self.points):,} settings)" * (len(self.points) > 1)
        return (
            f"With data from {truth_of(self.options)} at {spelled(last.setting)}{which}, the test of fit accepts {accepted} of the data "
            f"sets. {best.name} ranks first most often, in {best.ranked_first:.0%}."
        )

    def leading_models(self) -> list[int]:
        """The places of the control, and of the models that most often rank first or pass."""

        def standing(index: int) -> tuple[bool, float, float]:
            fits = [point.models[index] for point in self.points]
            return fits[0].control, max(fit.ranked_first for fit in fits), sum(fit.accepted for fit in fits)

        return sorted(sorted(range(len(self.points[0].models)), key=standing, reverse=True)[:MOST_MODELS])


def spelled(setting: Row) -> str:
    return ", ".join(
        f"{value:,} samples" if name == "sample_size" else f"{name} = {value:g}"
        for name, value in setting.items()
    )
