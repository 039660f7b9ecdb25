"""A finished simulation's data sets, as tables."""

from collections.abc import Callable, Iterator

import numpy as np

from twolocus.engine.studies.simulation import SimulatedData
from twolocus.workers.analyses.studies.simulation import Part
from twolocus.workers.packing import unpack
from twolocus.workers.tables.table import Column, Table

CALLS = ["0", "1", "2", ""]


def simulated_tables(kept_part: Callable[[int], bytes], numbers: range) -> Iterator[Table]:
    """The data sets with these numbers, from 1. One part is in memory at a time."""
    loaded, part = 0, unpack(kept_part(0), Part)
    per_part = len(part.datasets)
    for number in numbers:
        index, offset = divmod(number - 1, per_part)
        if index != loaded:
            loaded, part = index, unpack(kept_part(index), Part)
        yield _table(part.datasets[offset], part.ids, number)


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
