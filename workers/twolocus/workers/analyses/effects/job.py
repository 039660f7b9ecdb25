"""An interaction test as chunks: one examines the data, and if any p-value needs it, others then resample."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from twolocus.engine.arrays import Floats
from twolocus.engine.effects.interaction.analysis import Examination, conclude, examine, resample
from twolocus.engine.effects.interaction.bootstrap import Effort
from twolocus.engine.effects.interaction.hypotheses import effect_columns
from twolocus.engine.effects.interaction.inputs import Locus, Observations, Options, check_options
from twolocus.engine.effects.interaction.layout import Layout
from twolocus.engine.resampling import Tally
from twolocus.workers import limits
from twolocus.workers.analyses.definition import Analysis, Stage, require_enough_replicates
from twolocus.workers.analyses.effects.request import InteractionTestRequest
from twolocus.workers.analyses.effects.result import InteractionTestResult, build_result
from twolocus.workers.analyses.penetrance.request import LISTERIA
from twolocus.workers.errors import InputError, blaming
from twolocus.workers.observations.accounting import Account
from twolocus.workers.observations.loading import load_observations
from twolocus.workers.tables.dataset import Dataset

MOST_TESTS = 6


@dataclass(frozen=True)
class Plan:
    """The first stage holds the data, and the second their examination."""

    account: Account
    options: Options
    binary: bool
    data: Observations | None = None
    examination: Examination | None = None


@dataclass(frozen=True)
class Part:
    examination: Examination | None = None
    tally: Tally | None = None


def prepare(request: InteractionTestRequest, dataset: Dataset | None) -> Stage[Plan]:
    require_enough_replicates(request.replicates or 0, request.alpha)
    data, account = _observations(request, dataset)
    if not data.binary and request.link not in (None, "identity"):
        raise InputError(
            f"The {request.link} link is for a binary trait, and this one is quantitative.", "/link"
        )
    options = Options(
        link=request.link or "logit",
        tested=tuple(request.test or ()),
        full_model=None if request.full_model is None else tuple(request.full_model),
        **request.model_dump(
            include={"parameterization", "design", "prevalence", "alpha", "confidence", "replicates", "seed"}
        ),
    )
    _refuse_early(data, options, "/dataset_id" if dataset else "/cells" if request.cells else "/samples")
    return Stage(Plan(account, options, data.binary, data), 1)


def run_chunk(plan: Plan, index: int) -> Part:
    if plan.examination:
        return Part(tally=resample(plan.examination, plan.examination.runs()[index]))
    assert plan.data
    return Part(examination=examine(plan.data, plan.options))


def combine(plan: Plan, parts: Iterator[Part]) -> InteractionTestResult | Stage[Plan]:
    examination = plan.examination or next(parts).examination
    assert examination
    if plan.data and (runs := examination.runs()):
        return Stage(replace(plan, data=None, examination=examination), len(runs))
    found = conclude(examination, (part.tally for part in parts if part.tally))
    return build_result(found, plan.account, plan.options.link if plan.binary else None)


def _observations(request: InteractionTestRequest, dataset: Dataset | None) -> tuple[Observations, Account]:
    loaded = load_observations(request, dataset, trait_types=("binary", "quantitative"), diallelic=False)
    if len(loaded.loci) < 2:
        raise InputError("An interaction needs a second locus.", "/b")
    a, b = (Locus(locus.codes, tuple(locus.echo.genotypes), locus.diallelic) for locus in loaded.loci)
    binary = loaded.trait_type == "binary"
    data = Observations(a, b, loaded.affected if binary else loaded.values, binary)
    if not loaded.summarised:
        names = tuple(loaded.covariate_names)
        data = replace(
            data,
            covariates=loaded.covariates,
            covariate_names=names,
            untransformed=_untransformed(request, dataset),
        )
        return data, loaded.account
    for index, cell in enumerate(request.cells or ()):
        if not binary and cell.total > 1 and cell.sd is None:
            raise InputError("A cell of two or more samples needs its sd.", f"/cells/{index}/sd")
    sds = None if binary else np.sqrt(loaded.squares / np.maximum(loaded.sizes - 1, 1))
    return replace(data, totals=loaded.sizes.astype(np.float64), sds=sds), loaded.account


def _untransformed(request: InteractionTestRequest, dataset: Dataset | None) -> Floats | None:
    if not (request.trait and request.trait.transform):
        return None
    trait = request.trait.model_copy(update={"transform": None, "type": "quantitative"})
    plain = request.model_copy(update={"trait": trait})
    return load_observations(plain, dataset, trait_types=("quantitative",), diallelic=False).values


def _refuse_early(data: Observations, options: Options, source: str) -> None:
    with blaming("/prevalence"):
        check_options(data.binary, replace(options, link="logit"))
    with blaming("/link"):
        check_options(data.binary, options)
    for pointer, locus in (("/a", data.a), ("/b", data.b)):
        if (count := len(locus.labels)) > limits.INTERACTION_GENOTYPES:
            raise InputError(
                f"The locus has {count} genotypes, and the limit is {limits.INTERACTION_GENOTYPES}.", pointer
            )
    with blaming(source):
        layout = Layout.of(replace(data, covariates=None))
    if (count := len(layout.counts)) > limits.INTERACTION_CELLS:
        raise InputError(f"{count} cells are occupied, and the limit is {limits.INTERACTION_CELLS}.", source)
    joint = layout.table(layout.counts / layout.counts.sum())
    with blaming("/test"):
        effect_columns(data, layout, joint, replace(options, full_model=None))
    with blaming("/full_model"):
        effect_columns(data, layout, joint, options)
    effort = Effort.of(data, layout, options)
    most = int(limits.INTERACTION_RESAMPLING_SECONDS / effort.seconds_each / MOST_TESTS)
    if options.replicates != 0 and effort.replicates > most:
        message = f"For data this large the limit is {most:,} replicates, not {effort.replicates:,}. Ask for fewer, or for 0."
        raise InputError(message, "/replicates")


def warm_up() -> None:
    INTERACTION_TEST.run_here(LISTERIA | {"replicates": 99})


INTERACTION_TEST = Analysis(
    kind="interaction_test",
    route="interaction-tests",
    description="Test and estimate the main effects and the interaction of two loci.",
    request_type=InteractionTestRequest,
    plan_type=Plan,
    part_type=Part,
    result_type=InteractionTestResult,
    prepare=prepare,
    run_chunk=run_chunk,
    combine=combine,
    examples={"Deaths in a Listeria cross (Boyartchuk et al., 2001)": LISTERIA},
    warm_up=warm_up,
)
