"""The result of a simulation, and its finding in words."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from pydantic import PrivateAttr

from twolocus.engine.data.accounting import Exclusion
from twolocus.engine.data.dataset import Dataset
from twolocus.engine.data.loci import LocusEcho
from twolocus.engine.data.request import UploadOptions
from twolocus.engine.errors import InputError
from twolocus.engine.models.presentation import truth_of
from twolocus.engine.reports.phrases import counted
from twolocus.engine.reports.result import JobResult
from twolocus.engine.schema import ReplyModel
from twolocus.engine.studies.simulation.datasets import SimulatedBatch, as_csv, simulated_tables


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


class SimulationResult(JobResult):
    dataset_count: int
    sample_size: int
    trait_type: str
    noise_markers: int
    cells: list[SimulatedCell]
    a: LocusEcho | None = None
    b: LocusEcho | None = None
    excluded_count: int
    exclusions: list[Exclusion]
    _batch: Callable[[int], SimulatedBatch] = PrivateAttr()

    @property
    def extent(self) -> str:
        sets = f"{counted(self.dataset_count, 'data set')} of {self.sample_size:,} samples"
        return sets + (
            " ({cases:,} cases and {controls:,} controls)".format(**self.options)
            if "cases" in self.options
            else ""
        )

    def finding(self) -> str:
        return f"Drew {self.extent} from {truth_of(self.options)}."

    def keep(self, part: Callable[[type, int], Any]) -> None:
        self._batch = partial(part, SimulatedBatch)

    def dataset(self, number: int = 1, name: str | None = None) -> Dataset:
        """One of the data sets, from 1, for any analysis. Its columns are id, trait, a, b, noise1 and so on."""
        if not 1 <= number <= self.dataset_count:
            raise InputError(f"The simulation has {counted(self.dataset_count, 'data set')}.", "/number")
        return Dataset(
            list(simulated_tables(self._batch, range(number, number + 1))), UploadOptions(name=name)
        )

    def download(self, name: str) -> Iterator[bytes] | None:
        """`data.csv` holds every data set, and `dataset-N.csv` one."""
        if not (wanted := re.fullmatch(r"data\.csv|dataset-([1-9][0-9]{0,8})\.csv", name)):
            return None
        numbers = range(1, self.dataset_count + 1)
        numbers = numbers[int(wanted[1]) - 1 :][:1] if wanted[1] else numbers
        return as_csv(simulated_tables(self._batch, numbers), numbered=not wanted[1]) if numbers else None
