"""`POST /v1/simulations`: data sets to download or to analyse."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import Field
from scipy import special

from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.effects.population import Population
from twolocus.engine.studies.sampling import Sampling
from twolocus.engine.studies.simulation import SimulatedData, Simulation
from twolocus.workers import limits
from twolocus.workers.analyses.definition import Analysis, Stage
from twolocus.workers.analyses.studies.request import SampleSize, StudyRequest, WithErrors
from twolocus.workers.analyses.studies.schedule import proportion
from twolocus.workers.errors import InputError, blaming
from twolocus.workers.observations.accounting import Exclusion, Ledger
from twolocus.workers.observations.loading import exclude_uncalled
from twolocus.workers.observations.loci import LocusEcho, code_locus
from twolocus.workers.observations.request import Locus, Recode
from twolocus.workers.observations.sources import DatasetSource
from twolocus.workers.schema import Label, ReplyModel, ResultNote
from twolocus.workers.specs.population import population_for
from twolocus.workers.tables.dataset import Dataset

VALUES_PER_CHUNK = 2_000_000
DATASETS_PER_CHUNK = 2000
SELECTED = ResultNote(
    code="case_control", message="Cases and controls were selected, so a share affected is not a penetrance."
)


class SimulationRequest(StudyRequest, WithErrors):
    sample_size: SampleSize | None = None
    cases: int | None = Field(None, ge=1, le=limits.SIMULATED_SAMPLES)
    """With `controls`, in place of `sample_size`."""
    controls: int | None = Field(None, ge=1, le=limits.SIMULATED_SAMPLES)
    dataset_id: Label | None = None
    """With `a` and `b`: put traits on this dataset's genotypes, in place of a population and a sample size."""
    a: Locus | None = None
    b: Locus | None = None
    recode: list[Recode] | None = Field(None, max_length=1000)
    dataset_count: int = Field(1, ge=1, le=limits.SIMULATED_DATASETS)
    noise_markers: int = Field(0, ge=0, le=limits.COLUMNS - 4)
    """Unlinked markers with no effect: Mendelian in a cross, and else with frequencies from 0.05 to 0.5."""
    missing_rate: float = Field(0, ge=0, le=0.99)
    """The chance that any one genotype call is missing."""

    def dataset_used(self) -> str | None:
        return self.dataset_id


class SimulatedCell(ReplyModel):
    """All the data sets together, by their true genotypes."""

    a: str
    b: str
    total: int
    model_mean: float
    """The model's mean or penetrance. In a case-control sample the share affected differs from it."""
    mean: float
    """For a binary trait, the share affected. Its interval is the 95% Monte Carlo one."""
    mean_lower: float | None = None
    mean_upper: float | None = None
    frequency: float
    frequency_lower: float
    frequency_upper: float


class SimulationResult(ReplyModel):
    dataset_count: int
    sample_size: int
    trait_type: str
    noise_markers: int
    cells: list[SimulatedCell]
    a: LocusEcho | None = None
    b: LocusEcho | None = None
    excluded_count: int
    exclusions: list[Exclusion]
    notes: list[ResultNote]


@dataclass(frozen=True)
class Plan:
    simulation: Simulation
    per_chunk: int
    ids: list[str] | None
    result: SimulationResult
    """All but its cells."""


@dataclass(frozen=True)
class Part:
    """Kept with the finished job, so its fields are part of the store's format."""

    datasets: list[SimulatedData]
    ids: list[str] | None
    sums: Floats
    """Each cell's samples, and the sums of their deviations from the model's mean and of the squares."""


def prepare(request: SimulationRequest, dataset: Dataset | None) -> Stage[Plan]:
    ways = [("sample_size",), ("cases", "controls"), ("dataset_id", "a", "b")]
    if tuple(name for way in ways for name in way if getattr(request, name)) not in ways:
        raise InputError(
            "Give either sample_size, or cases and controls, or dataset_id with a and b.", "/sample_size"
        )
    if (
        request.design
        and (request.design == "case_control") != bool(request.cases)
        and not (request.cross and request.cases)
    ):
        raise InputError("The design case_control goes with numbers of cases and controls.", "/design")
    cells, ids, account = None, None, {"excluded_count": 0, "exclusions": []}
    if dataset:
        if request.population or request.design:
            raise InputError(
                "The dataset's genotypes are the population.",
                "/population" if request.population else "/design",
            )
        cells, ids, account = _genotypes_of(request, dataset)
        with blaming("/dataset_id"):
            population = Population(np.bincount(cells, minlength=9).reshape(3, 3) / len(cells))
    else:
        population = population_for(request.population, request.design)
    size = (
        len(cells)
        if cells is not None
        else request.sample_size or (request.cases or 0) + (request.controls or 0)
    )
    model = request.model.build(population)
    with blaming("/model"):
        sampling = Sampling(model, population, size, request.cases, request.scatter(model))

    # A trait takes as much room as eight genotypes, and a marker has a fixed cost however few its samples.
    values_each = max(size, 100) * (10 + request.noise_markers)
    if (values := values_each * request.dataset_count) > limits.SIMULATED_VALUES:
        message = f"These data sets come to {values:,} values, and the limit is {limits.SIMULATED_VALUES:,}."
        raise InputError(message, "/dataset_count")
    result = SimulationResult.model_validate(
        request.model_dump(include={"dataset_count", "noise_markers"})
        | account
        | {"sample_size": size, "trait_type": "binary" if model.link else "quantitative", "cells": []}
        | {"notes": [*request.model.assumptions(model, population), *[SELECTED] * bool(request.cases)]}
    )
    simulation = Simulation(
        sampling, request.seed, request.noise_markers, request.missing_rate, request.cross, cells
    )
    per_chunk = min(max(1, VALUES_PER_CHUNK // values_each), DATASETS_PER_CHUNK)
    return Stage(Plan(simulation, per_chunk, ids, result), -(-request.dataset_count // per_chunk))


def _genotypes_of(request: SimulationRequest, dataset: Dataset) -> tuple[Ints, list[str], dict[str, Any]]:
    source = DatasetSource(dataset)
    ledger = Ledger(np.ones(len(source.duplicated()), dtype=np.int64), source.sample_name)
    ledger.exclude(source.duplicated(), "duplicate_id")
    loci = {}
    for role, locus in (("a", request.a or Locus()), ("b", request.b or Locus())):
        variable = source.variable(role, locus.column, f"/{role}").recoded(request.recode or [])
        loci[role] = code_locus(variable, locus, diallelic=True)
        exclude_uncalled(ledger, loci[role], variable.column.name)
    account = dict(ledger.close()) | {role: coded.echo for role, coded in loci.items()}
    ids = list(map(source.sample_name, np.flatnonzero(ledger.used).tolist()))
    return (3 * loci["a"].codes + loci["b"].codes)[ledger.used], ids, account


def run_chunk(plan: Plan, index: int) -> Part:
    datasets, sums = [], np.zeros((3, 9))
    for number in range(plan.result.dataset_count)[index * plan.per_chunk :][: plan.per_chunk]:
        cells, data = plan.simulation.draw(number)
        deviations = data.values - plan.simulation.sampling.means[cells]
        sums += [np.bincount(cells, deviations**power, 9) for power in range(3)]
        datasets.append(data)
    return Part(datasets, plan.ids, sums)


def combine(plan: Plan, parts: Iterator[Part]) -> SimulationResult:
    sums, sampling = sum((part.sums for part in parts), np.zeros((3, 9))), plan.simulation.sampling
    cells = []
    for cell in np.flatnonzero(sums[0]):
        total, shift, squares = int(sums[0, cell]), sums[1, cell] / sums[0, cell], sums[2, cell]
        fields = {"model_mean": sampling.means[cell], "mean": sampling.means[cell] + shift}
        if sampling.model.link:
            fields |= proportion("mean", round(fields["mean"] * total), total)
        elif total > 1:
            margin = special.stdtrit(total - 1, 0.975) * np.sqrt(
                max(squares / total - shift**2, 0) / (total - 1)
            )
            fields |= {"mean_lower": fields["mean"] - margin, "mean_upper": fields["mean"] + margin}
        fields |= proportion("frequency", total, int(sums[0].sum()))
        cells.append(SimulatedCell(a=str(cell // 3), b=str(cell % 3), total=total, **fields))
    return plan.result.model_copy(update={"cells": cells})


EXAMPLE = {
    "model": {
        "form": "allelic",
        "name": "IAM(A2/B2)",
        "parameters": {"p_a2": 0.4, "p_b2": 0.3, "p_ext": 0.05},
    },
    "design": "f2",
    "sample_size": 200,
    "noise_markers": 20,
    "missing_rate": 0.02,
    "seed": 1,
}

SIMULATION = Analysis(
    kind="simulation",
    route="simulations",
    description="Draw data sets from a model, to download or to keep for any analysis.",
    request_type=SimulationRequest,
    plan_type=Plan,
    part_type=Part,
    result_type=SimulationResult,
    prepare=prepare,
    run_chunk=run_chunk,
    combine=combine,
    examples={"An F2 with noise markers and missing calls": EXAMPLE},
    keeps_parts=True,
)
