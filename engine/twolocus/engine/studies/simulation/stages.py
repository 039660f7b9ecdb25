"""A simulation from end to end."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from twolocus.engine import limits
from twolocus.engine.analysis import Analysis
from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.cells import MEAN, SIZE, mean_interval, pool, sample_sds, summarise
from twolocus.engine.data.dataset import Columns
from twolocus.engine.data.loading import WHERE_NEEDS_DATASET, Loader
from twolocus.engine.errors import InputError
from twolocus.engine.models.population import Population, population_for
from twolocus.engine.schema import ResultNote
from twolocus.engine.stages import Chunk, Schedule, Stage
from twolocus.engine.studies.sampling import Sampling
from twolocus.engine.studies.shares import proportion
from twolocus.engine.studies.simulation.datasets import SimulatedBatch, Simulation
from twolocus.engine.studies.simulation.presentation import present
from twolocus.engine.studies.simulation.request import EXAMPLE, SimulationRequest
from twolocus.engine.studies.simulation.result import SimulatedCell, SimulationResult

SECONDS_PER_VALUE = 2.5e-7
"""Far more than drawing takes, since a chunk's values must also be stored in one piece."""
SELECTED = ResultNote(
    code="case_control", message="Cases and controls were selected, so a share affected is not a penetrance."
)


def prepare(request: SimulationRequest, dataset: Columns | None) -> Stage:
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
        population = Population.of(np.bincount(cells, minlength=9).reshape(3, 3) / len(cells), "/dataset_id")
    elif request.where:
        raise InputError(WHERE_NEEDS_DATASET, "/where")
    else:
        population = population_for(request.population, request.design)
    size = (
        len(cells)
        if cells is not None
        else request.sample_size or (request.cases or 0) + (request.controls or 0)
    )
    model = request.model.build(population)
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
    schedule = Schedule.of(SECONDS_PER_VALUE * values_each, replicates=request.dataset_count)
    return DrawDatasets(schedule, simulation, ids, result)


def _genotypes_of(request: SimulationRequest, dataset: Columns) -> tuple[Ints, list[str], dict[str, Any]]:
    loader = Loader(request, dataset)
    a, b = (each.locus for each in loader.loci(diallelic=True))
    account, used = loader.close()
    ids = list(map(loader.source.sample_name, np.flatnonzero(used).tolist()))
    return (3 * a.codes + b.codes)[used], ids, dict(account) | {"a": a.echo, "b": b.echo}


@dataclass(frozen=True)
class SummarisedBatch(SimulatedBatch):
    cells: Floats
    """Of the values less the model's means, by the true genotypes."""


@dataclass(frozen=True)
class DrawDatasets(Stage):
    simulation: Simulation
    ids: list[str] | None
    result: SimulationResult
    """All but its cells."""

    @property
    def kept_bytes(self) -> int:
        # Compression leaves under 3 bits of a genotype, a byte of a status, and all of a measurement.
        sample = (2 + self.result.noise_markers) * 3 / 8 + (1 if self.simulation.sampling.model.link else 8)
        drawn = self.result.dataset_count * (100 + self.result.sample_size * sample)
        return round(drawn) + len(self.schedule) * (500 + sum(map(len, self.ids or ())))

    def run(self, chunk: Chunk) -> SummarisedBatch:
        cells, datasets = zip(*map(self.simulation.draw, chunk.replicates), strict=True)
        true = np.concatenate(cells)
        deviations = np.concatenate([data.values for data in datasets]) - self.simulation.sampling.means[true]
        return SummarisedBatch(list(datasets), self.ids, summarise(true, deviations, count=9))

    def combine(self, parts: Iterator[SummarisedBatch]) -> SimulationResult:
        summaries, sampling = np.hstack([part.cells for part in parts]), self.simulation.sampling
        pooled, cells = pool(summaries, np.arange(summaries.shape[1]) % 9), []
        for cell, sd in enumerate(sample_sds(pooled)):
            if not (total := int(pooled[SIZE, cell])):
                continue
            mean = sampling.means[cell] + pooled[MEAN, cell]
            fields = {"model_mean": sampling.means[cell], "mean": mean}
            if sampling.model.link:
                fields |= proportion("mean", round(mean * total), total)
            elif sd is not None:
                fields["mean_lower"], fields["mean_upper"] = mean_interval(total, mean, sd)
            fields |= proportion("frequency", total, int(pooled[SIZE].sum()))
            cells.append(SimulatedCell(a=str(cell // 3), b=str(cell % 3), total=total, **fields))
        return self.result.model_copy(update={"cells": cells})


simulate = Analysis(
    name="simulate",
    kind="simulation",
    route="simulations",
    description="Draw data sets from a model, to download or to keep for any analysis.",
    request_type=SimulationRequest,
    result_type=SimulationResult,
    prepare=prepare,
    present=present,
    examples={"An F2 with noise markers and missing calls": EXAMPLE},
    keeps_parts=True,
)
