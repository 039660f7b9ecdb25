"""An interaction test from end to end: examine the data and, where a p-value needs it, resample."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from twolocus.engine import limits
from twolocus.engine.analysis import Analysis
from twolocus.engine.data.dataset import Columns
from twolocus.engine.data.kinship import deferred_for_kinship
from twolocus.engine.data.loading import Loader
from twolocus.engine.data.observations import Observations, load_observations
from twolocus.engine.errors import InputError
from twolocus.engine.interaction.bootstrap import Resampling, Round, examining_seconds, is_dense
from twolocus.engine.interaction.design import CellLayout, effect_columns, require_variation
from twolocus.engine.interaction.examination import Examination, concluded
from twolocus.engine.interaction.presentation import present
from twolocus.engine.interaction.request import InteractionTestRequest
from twolocus.engine.interaction.result import InteractionTestResult
from twolocus.engine.interaction.tagging import haplotype_doses, weaker
from twolocus.engine.penetrance.request import LISTERIA
from twolocus.engine.resampling import Tally, require_enough_replicates
from twolocus.engine.stages import NO_CHUNKS, Chunk, Stage, require_time

MOST_TESTS = 6


def prepare(request: InteractionTestRequest, dataset: Columns | None) -> Stage:
    require_enough_replicates(request.replicates or 0, request.alpha)
    if request.exposure and request.b:
        raise InputError("An exposure stands in place of locus B. Give only one of them.", "/exposure")
    data = load_observations(
        request,
        Loader(request, dataset),
        trait_types=("binary", "quantitative"),
        diallelic=False,
        censored=True,
        untyped=True,
    )
    if len(data.loci) < 2:
        raise InputError("An interaction needs a second locus, or an exposure.", "/b")
    request.check(binary=data.binary)
    for pointer, locus in (("/a", data.a), ("/b", data.b)):
        if (count := len(locus.labels)) > limits.INTERACTION_GENOTYPES:
            raise InputError(
                f"The locus has {count} genotypes, and the limit is {limits.INTERACTION_GENOTYPES}.", pointer
            )
    source = "/" + next(iter(request.data_fields), "dataset_id")
    require_variation(data, source)
    layout = CellLayout.of(replace(data, covariates=data.covariates[:, :0], gradient=None))
    if (count := len(layout.counts)) > limits.INTERACTION_CELLS:
        raise InputError(f"{count} cells are occupied, and the limit is {limits.INTERACTION_CELLS}.", source)
    if (
        is_dense(data)
        and (size := len(data.values) * (count + data.covariates.shape[1])) > limits.DESIGN_VALUES
    ):
        message = f"Samples times cells and covariate terms come to {size:,}. With relatives, untyped samples, censored values or a"
        raise InputError(f"{message} continuous exposure, the limit is {limits.DESIGN_VALUES:,}.", source)
    effect_columns(data, layout, layout.table(layout.counts / layout.counts.sum()), request)
    seconds, advice = examining_seconds(data, layout, request), "Use fewer covariates, or the logit link."
    require_time(seconds, limits.INTERACTION_FITTING_SECONDS, "Fitting these data", advice, "/covariates")
    if request.replicates or (data.binary and request.replicates is None):
        resampling, limit = Resampling.of(data, layout, request), limits.INTERACTION_RESAMPLING_SECONDS
        each, work = MOST_TESTS * resampling.seconds_each, f"{resampling.replicates:,} replicates"
        advice = (
            f"For data this large the limit is {int(limit / each):,} replicates. Ask for fewer, or for 0."
        )
        require_time(each * resampling.replicates, limit, work, advice, "/replicates")
    return ExamineData(NO_CHUNKS, request.without_data(), data, seconds)


@dataclass(frozen=True)
class ExamineData(Stage):
    request: InteractionTestRequest
    data: Observations
    seconds: float

    @property
    def combining_seconds(self) -> float:
        return self.seconds

    def combine(self, parts: Iterator[None]) -> Stage | InteractionTestResult:
        examination = Examination(self.data, self.request)
        return _resample(self.request, examination.result(), examination.rounds())


@dataclass(frozen=True)
class ResampleTests(Stage):
    """The points are the bootstraps of the first round."""

    request: InteractionTestRequest
    result: InteractionTestResult
    rounds: list[Round]

    def run(self, chunk: Chunk) -> list[Tally]:
        return self.rounds[0].tallies(chunk, self.request.seed)

    def combine(self, parts: Iterator[list[Tally]]) -> Stage | InteractionTestResult:
        (current, *later), result = self.rounds, self.result.model_copy(deep=True)
        tests = result.scale_check.scales if current.of_scale else result.tests
        tests[:] = current.concluded(tests, self.schedule.add_up(parts))
        return _resample(self.request, result, later)


def _resample(
    request: InteractionTestRequest, result: InteractionTestResult, rounds: list[Round]
) -> Stage | InteractionTestResult:
    return (
        ResampleTests(rounds[0].schedule, request, result, rounds) if rounds else concluded(result, request)
    )


def _warm_up() -> None:
    interaction_test(**LISTERIA, replicates=99)
    haplotype_doses(np.ones(9), False)
    weaker((0.0, 0.0), (0.0, 0.0))


interaction_test = Analysis(
    name="interaction_test",
    kind="interaction_test",
    route="interaction-tests",
    description="Test and estimate the main effects and the interaction of two loci.",
    request_type=InteractionTestRequest,
    result_type=InteractionTestResult,
    prepare=prepare,
    deferred_bytes=partial(deferred_for_kinship, prepare),
    present=present,
    examples={"Deaths in a Listeria cross (Boyartchuk et al., 2001)": LISTERIA},
    warm_up=_warm_up,
)
