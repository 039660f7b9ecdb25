"""A power scan from end to end."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np
from scipy import special

from twolocus.engine import limits, spans
from twolocus.engine.analysis import Analysis
from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.binomial import BinomialRows, oversampling_of
from twolocus.engine.cells import by_occupancy
from twolocus.engine.data.dataset import Columns
from twolocus.engine.errors import InputError
from twolocus.engine.models.planned_test import FEWEST_EXPECTED, PlannedTest
from twolocus.engine.models.population import PopulationSpec
from twolocus.engine.schema import ResultNote
from twolocus.engine.stages import NO_CHUNKS, Chunk, Stage
from twolocus.engine.studies.power.presentation import present
from twolocus.engine.studies.power.request import EXAMPLE, PowerScanRequest
from twolocus.engine.studies.power.result import PowerCurve, PowerPoint, PowerScanResult
from twolocus.engine.studies.sampling import Sampling, cases_among
from twolocus.engine.studies.shares import proportion, study_schedule


@dataclass(frozen=True)
class Setting:
    study: PlannedTest
    effect_factor: float
    frequency: float | None


def prepare(request: PowerScanRequest, _: Columns | None) -> Stage:
    for axis, single in (("frequencies", "population"), ("case_fractions", "case_fraction")):
        if getattr(request, axis) and getattr(request, single):
            raise InputError(f"Give only one of {axis} and {single}.", f"/{axis}")
    sizes = sorted(set(request.sample_sizes))
    axes: list[Sequence[float | None]] = [
        request.frequencies or [None],
        request.case_fractions or [request.case_fraction],
    ]
    curves = math.prod(map(len, axes)) * len(request.effect_factors) * len(request.alphas)
    for what, count, limit in (
        ("curves", curves, limits.POWER_CURVES),
        ("points", curves * len(sizes), limits.POWER_POINTS),
    ):
        if count > limit:
            raise InputError(f"The grid has {count:,} {what}, and the limit is {limit:,}.", "/sample_sizes")

    settings = []
    for frequency, case_fraction in product(*axes):
        spec = frequency and PopulationSpec.model_validate(
            {locus: {"frequency": frequency} for locus in "ab"}
        )
        study = request.model_copy(
            update={"population": spec or request.population, "case_fraction": case_fraction}
        ).planned_test()
        study.require_size(sizes[0], "/sample_sizes")
        if study.model.link is None and study.model.residual_sd is None:
            raise InputError(
                "Power for a quantitative trait needs residual_sd; a binary one needs a link.", "/model"
            )
        try:
            settings += [
                Setting(study if f == 1 else study.scaled(f), f, frequency) for f in request.effect_factors
            ]
        except InputError as error:
            raise InputError(error.faults[0].detail, "/effect_factors") from None
    for study in (setting.study for setting in settings):
        if study.fewest_expected(1) == 0 and study.method == "expected_information":
            raise InputError(
                "The expected information is not defined where a penetrance is 0 or 1.", "/model"
            )
    schedule = NO_CHUNKS
    if request.mode != "analytic":
        schedule = study_schedule(
            len(settings) * len(sizes), request.dataset_count, 1e-4 if study.model.link else 2e-5, 2e-3
        )
    return TraceCurves(
        schedule, request, settings, sizes, request.model.assumptions(study.model, study.population)
    )


@dataclass(frozen=True)
class TraceCurves(Stage):
    """The points run over the sample sizes within each setting. One simulation serves every alpha."""

    request: PowerScanRequest
    settings: list[Setting]
    sample_sizes: list[int]
    notes: list[ResultNote]

    @property
    def combining_seconds(self) -> float:
        return (
            0.3
            * len(self.request.alphas)
            * sum(setting.study.model.link is None for setting in self.settings)
        )

    def run(self, chunk: Chunk) -> list[Ints]:
        """The rejections at each alpha, and then the data sets with no test."""
        counts = []
        for setting, size in (divmod(point, len(self.sample_sizes)) for point in chunk.points):
            p_values = simulated_p_values(
                self.settings[setting].study, self.sample_sizes[size], chunk.replicates, self.request.seed
            )
            counts.append(
                np.append((p_values[:, None] <= self.request.alphas).sum(axis=0), np.isnan(p_values).sum())
            )
        return counts

    def combine(self, parts: Iterator[list[Ints]]) -> PowerScanResult:
        request, first = self.request, self.settings[0].study
        shape = len(self.settings), len(self.sample_sizes), len(request.alphas) + 1
        rejections = np.reshape(self.schedule.add_up(parts), shape) if self.schedule else None
        curves = [
            self._curve(setting, alpha, None if rejections is None else rejections[row][:, [column, -1]])
            for row, setting in enumerate(self.settings)
            for column, alpha in enumerate(request.alphas)
        ]
        return PowerScanResult(
            trait_type="binary" if first.model.link else "quantitative",
            test=list(first.tested),
            target_power=request.target_power,
            dataset_count=request.dataset_count if self.schedule else None,
            curves=curves,
            notes=[*self.notes, *_warnings([point for curve in curves for point in curve.points])],
        )

    def _curve(self, setting: Setting, alpha: float, rejections: Floats | None) -> PowerCurve:
        request, study = self.request, setting.study
        analytic, needed = request.mode != "simulated", None
        if analytic:
            with suppress(InputError):
                needed = study.sample_size(request.target_power, alpha)
        points = [
            PowerPoint(
                sample_size=size,
                power_analytic=study.analytic_power(size, alpha) if analytic else None,
                untested_count=None if rejections is None else round(rejections[index, 1]),
                sparse=study.fewest_expected(size) < FEWEST_EXPECTED,
                **(
                    {}
                    if rejections is None
                    else proportion("power_simulated", rejections[index, 0], request.dataset_count)
                ),
            )
            for index, size in enumerate(self.sample_sizes)
        ]
        return PowerCurve(
            effect_factor=setting.effect_factor,
            frequency=setting.frequency,
            case_fraction=study.case_fraction,
            alpha=alpha,
            df=study.df,
            sample_size_for_target=needed,
            sample_size_for_target_simulated=_crossing(points, request.target_power),
            points=points,
        )


def _warnings(points: list[PowerPoint]) -> Iterator[ResultNote]:
    if any(point.untested_count for point in points):
        message = (
            "In some data sets, empty cells left the test no degrees of freedom, and they count as not rejected. "
            "A smaller full_model needs fewer cells."
        )
        yield ResultNote(code="untested_datasets", message=message)
    if any((point.power_analytic or 0) > (point.power_simulated_upper or 1) + 0.05 for point in points):
        message = "Simulated power is well below analytic power at some points, so the analytic sample size may be too small."
        yield ResultNote(code="simulation_disagrees", message=message)


def _crossing(points: list[PowerPoint], target: float) -> int | None:
    """The last one, so that noise below it does not flatter the curve."""
    simulated = [
        (point.sample_size, point.power_simulated) for point in points if point.power_simulated is not None
    ]
    for (fewer, less), (more, greater) in reversed(list(pairwise(simulated))):
        if less < target <= greater:
            return math.ceil(fewer + (more - fewer) * (target - less) / (greater - less))
    return None


def simulated_p_values(study: PlannedTest, sample_size: int, datasets: range, seed: int = 0) -> Floats:
    """With d.f. from each data set's occupied cells; NaN where that leaves none. A binary trait's are asymptotic."""
    cases = cases_among(sample_size, study.case_fraction) if study.case_fraction else None
    sampling = Sampling(study.model, study.population, sample_size, cases)
    overall, occurs = study.population.mean(study.model.means), sampling.frequencies > 0
    if not study.model.link:
        sizes, means, squares = sampling.normal_summaries(seed, datasets).swapaxes(0, 1)[..., occurs]
        return study.default_p_values(sizes, means - overall, squares)
    affected, sizes = sampling.counts(seed, datasets)
    oversampling = oversampling_of(cases / sample_size, overall) if cases else 1.0
    p_values = np.full(len(datasets), np.nan)
    for occupied, members in by_occupancy(sizes):
        reduced, full = (spans.span(basis[occupied[occurs]]) for basis in study.bases)
        if df := full.shape[1] - reduced.shape[1]:
            counts = zip(affected[members][:, occupied], sizes[members][:, occupied], strict=True)
            tables = (BinomialRows.of_table(y, n, study.link, oversampling) for y, n in counts)
            ratios = [table.fit(reduced).deviance - table.fit(full).deviance for table in tables]
            p_values[members] = special.chdtrc(df, np.maximum(ratios, 0))
    return p_values


power_scan = Analysis(
    name="power_scan",
    kind="power_scan",
    route="power-scans",
    description="Power over a grid of sample sizes, effects, allele frequencies, alphas and case fractions.",
    request_type=PowerScanRequest,
    result_type=PowerScanResult,
    prepare=prepare,
    present=present,
    examples={"An interaction that explains 0.25% of the variance": EXAMPLE},
)
