"""Whole data sets, with noise markers and missing calls: drawn, and written out as tables."""

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import csv

from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.data.columns import Column
from twolocus.engine.data.table import Table
from twolocus.engine.reports.spreadsheets import as_csv_text
from twolocus.engine.resampling import generator
from twolocus.engine.studies.sampling import Sampling

NO_CALL = 3
CALLS = ["0", "1", "2", ""]


@dataclass(frozen=True)
class SimulatedData:
    genotypes: NDArray[np.uint8]
    """One row a marker, loci A and B first: each sample's copies of allele 2, or NO_CALL."""
    values: Floats


@dataclass(frozen=True)
class SimulatedBatch:
    """One chunk's data sets. They stay with the finished job, so these fields are part of the store's format."""

    datasets: list[SimulatedData]
    ids: list[str] | None


@dataclass(frozen=True)
class Simulation:
    sampling: Sampling
    seed: int = 0
    noise_markers: int = 0
    missing_rate: float = 0.0
    cross: str | None = None
    cells: Ints | None = None
    """Given genotypes, to put traits on."""

    def draw(self, number: int) -> tuple[Ints, SimulatedData]:
        """Each sample's true cell, and the data as a lab would see them."""
        rng = generator(self.seed, "samples", number)
        if self.cells is None:
            cells, values = self.sampling.samples(rng)
        else:
            cells, values = self.cells, self.sampling.traits(rng, self.cells)
        genotypes = np.empty((2 + self.noise_markers, len(cells)), np.uint8)
        genotypes[:2] = np.divmod(cells, 3)
        for marker, frequency in zip(genotypes[2:], self._noise_frequencies(), strict=True):
            marker[:] = rng.binomial(1 if self.cross == "backcross" else 2, frequency, len(cells))
        for marker in genotypes if self.missing_rate else ():
            marker[rng.random(len(cells)) < self.missing_rate] = NO_CALL
        return cells, SimulatedData(genotypes, values)

    def _noise_frequencies(self) -> Floats:
        """Unlinked markers, which keep their allele frequencies from one data set to the next."""
        if self.cross:
            return np.full(self.noise_markers, 0.5)
        return generator(self.seed, "noise frequencies").uniform(0.05, 0.5, self.noise_markers)


def _table(data: SimulatedData, ids: list[str] | None, number: int) -> Table:
    names = ["a", "b", *(f"noise{marker}" for marker in range(1, len(data.genotypes) - 1))]
    values, codes = np.unique(data.values, return_inverse=True)
    columns = [
        Column.of("id", ids or (f"s{sample + 1}" for sample in range(len(codes)))),
        Column(
            "trait", [repr(value).removesuffix(".0") for value in values.tolist()], codes.astype(np.uint32)
        ),
        *(
            Column(name, CALLS, calls, ("0", "1", "2"))
            for name, calls in zip(names, data.genotypes, strict=True)
        ),
    ]
    return Table(f"data set {number}", "simulation", columns, id_column="id", decimal_mark=".")


def simulated_tables(batch: Callable[[int], SimulatedBatch], numbers: range) -> Iterator[Table]:
    """The data sets with these numbers, from 1. One batch is in memory at a time."""
    batch = lru_cache(1)(batch)
    length = len(batch(0).datasets)
    for number in numbers:
        index, offset = divmod(number - 1, length)
        yield _table(batch(index).datasets[offset], batch(index).ids, number)


def as_csv(tables: Iterator[Table], *, numbered: bool) -> Iterator[bytes]:
    for number, table in enumerate(tables, 1):
        ids, *others = table.columns
        columns: dict[str, Any] = {"dataset": pa.repeat(number, table.sample_count)} if numbered else {}
        columns["id"] = pa.array(map(as_csv_text, ids.labels), pa.string()).take(ids.codes)
        for column in others:
            columns[column.name] = pa.array(
                [float(label) if label else None for label in column.labels]
            ).take(column.codes)
        csv.write_csv(pa.table(columns), stream := io.BytesIO(), csv.WriteOptions(include_header=number == 1))
        yield stream.getvalue()
