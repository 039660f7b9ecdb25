"""The two models that each test compares, as functions on the nine cells. Cell 3a + b has genotypes a and b."""

from functools import cache
from typing import Literal, NamedTuple

import numpy as np

from twolocus.engine.arrays import Floats, Ints

Test = Literal["interaction", "additive_by_additive", "overall"]


class Models(NamedTuple):
    basis: Floats
    """Terms by cells, for the full model."""
    reduced: int
    """The reduced model has this many of the first terms."""
    ranks: Ints
    dfs: Ints
    """The full model's rank and the test's d.f., by the occupied cells: cell c is bit c of the index."""


@cache
def models(test: Test) -> Models:
    a, b = np.divmod(np.arange(9), 3)
    both = [np.ones(9), a == 1, a == 2, b == 1, b == 2]
    products = [a * b] if test == "additive_by_additive" else [x * y for x in both[1:3] for y in both[3:]]
    basis = np.array([*both, *products], dtype=np.float64)
    reduced = 1 if test == "overall" else len(both)
    seen = basis * (np.arange(512)[:, None, None] >> np.arange(9) & 1)
    ranks = np.linalg.matrix_rank(seen).astype(np.int64)
    return Models(basis, reduced, ranks, ranks - np.linalg.matrix_rank(seen[:, :reduced]))
