"""A small simulated dataset, so that every example of the API runs as it stands."""

import numpy as np

from twolocus.engine.data.columns import Column
from twolocus.engine.data.dataset import Dataset
from twolocus.engine.data.request import UploadOptions
from twolocus.engine.data.table import Table

EXAMPLE_ID = "example"
SAMPLES, MARKERS = 400, 6


def example_dataset() -> Dataset:
    """The risk is raised in those who carry a G at both snp1 and snp2."""
    random = np.random.default_rng(1)
    copies = random.binomial(2, 0.4, (MARKERS, SAMPLES))
    affected = random.random(SAMPLES) < np.where(copies[0] * copies[1], 0.7, 0.2)
    columns = [
        Column.of("id", (f"s{sample + 1}" for sample in range(SAMPLES))),
        Column.of("status", ("case" if is_case else "control" for is_case in affected)),
        *(Column.of(f"snp{n}", (("AA", "AG", "GG")[c] for c in calls)) for n, calls in enumerate(copies, 1)),
    ]
    return Dataset([Table("example", "simulation", columns, id_column="id")], UploadOptions(name="example"))
