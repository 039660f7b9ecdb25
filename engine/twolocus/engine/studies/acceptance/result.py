"""The result of an acceptance study, and its finding in words."""

from twolocus.engine.models.presentation import truth_of
from twolocus.engine.reports.phrases import joined
from twolocus.engine.reports.presentation import Row
from twolocus.engine.reports.result import JobResult
from twolocus.engine.schema import ReplyModel

MOST_MODELS = 8


class SweptValue(ReplyModel):
    name: str
    value: float


class ModelAcceptance(ReplyModel):
    """Shares of the data sets. The limits are those of 95% Monte Carlo intervals."""

    name: str
    control: bool
    accepted: float
    accepted_lower: float
    accepted_upper: float
    ranked_first: float
    """By AIC, among the models fitted here. Models that tie share a data set."""
    ranked_first_lower: float
    ranked_first_upper: float
    plausible: float | None = None
    """How often it is in the plausible set of the models fitted here."""
    untested_count: int
    """Data sets that left the model no degrees of freedom. They count as accepted."""


class AcceptancePoint(ReplyModel):
    sample_size: int
    swept: list[SweptValue]
    models: list[ModelAcceptance]
    rivals: list[str] | None = None
    """The models that are wrong here: all but those that can give the true penetrances, or that come closest."""
    told_apart: float | None = None
    """The share of the data sets in which no rival is plausible, and some other model is."""
    told_apart_lower: float | None = None
    told_apart_upper: float | None = None

    @property
    def setting(self) -> Row:
        return {value.name: value.value for value in self.swept} | {"sample_size": self.sample_size}


class AcceptanceStudyResult(JobResult):
    dataset_count: int
    fixed_parameters: list[str]
    points: list[AcceptancePoint]
    sample_size_needed: int | None = None
    """About how many samples reach the `target` for `told_apart`. Absent with a sweep, or if none was found to."""

    def finding(self) -> str:
        first, truth = self.points[0], truth_of(self.options)
        if first.told_apart is None:
            return self._at_last_setting()
        if not (rivals := list(dict.fromkeys(name for point in self.points for name in point.rivals or ()))):
            return f"No number of samples tells {truth} from the other models: each of them can give its penetrances."
        others = joined(rivals if len(rivals) <= MOST_MODELS else [*rivals[:5], f"{len(rivals) - 5} more"])
        shares = sorted(self.points, key=lambda point: (point.told_apart, point.sample_size))
        ends = joined(
            [
                f"{each.told_apart:.0%} with {spelled(each.setting)}"
                for each in shares[:: max(len(shares) - 1, 1)]
            ],
            "to",
        )
        uncertain = ""
        if size := self.options.get("estimated_from"):
            uncertain = f" This allows for the model's having been estimated from {size:,} samples."
        if first.swept:
            return f"The share of studies that tell {truth} from {others} is {'from ' * (len(shares) > 1)}{ends}.{uncertain}"
        aim = f"it from {others} in {self.options['target']:.0%} of studies"
        needed = (
            f"If {truth} is true, it takes about {self.sample_size_needed:,} samples to tell {aim}."
            if self.sample_size_needed
            else f"If {truth} is true, no size that was tried tells {aim}."
        )
        had = self.options["model"].get("origin", {}).get("sample_size")
        if had and self.sample_size_needed and self.sample_size_needed > had:
            needed += f" That is about {self.sample_size_needed - had:,} more than it was fitted to."
        if alike := [model.name for model in first.models if not model.control and model.name not in rivals]:
            uncertain += f" No size rules out {joined(alike[:MOST_MODELS], 'or')}{', among others' * (len(alike) > MOST_MODELS)}."
        return f"{needed} At the {'sizes' if len(shares) > 1 else 'size'} asked for, that share is {'from ' * (len(shares) > 1)}{ends}.{uncertain}"

    def _at_last_setting(self) -> str:
        """For a stored result that has no `told_apart`."""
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
