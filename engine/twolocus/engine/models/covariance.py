"""The covariance of a model's effects, as a request gives it."""

from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
from pydantic import Field

from twolocus.engine.arrays import Floats
from twolocus.engine.errors import InputError
from twolocus.engine.models.parameterizations import EFFECTS
from twolocus.engine.schema import RequestModel

EffectName = Literal["mean", "add_a", "dom_a", "add_b", "dom_b", "add_add", "add_dom", "dom_add", "dom_dom"]


class CovarianceEntry(RequestModel):
    row: EffectName
    column: EffectName
    value: float = Field(ge=-1e60, le=1e60)


def read_covariance(
    entries: Iterable[Any], effects: Iterable[tuple[str, float | None]], pointer: str
) -> Floats:
    """Over `EFFECTS`, with 0 for what is left out. Each of the effects that is given needs its variance."""
    matrix = np.full((9, 9), np.nan)
    for index, entry in enumerate(entries):
        row, column = EFFECTS.index(entry.row), EFFECTS.index(entry.column)
        if abs(matrix[row, column] - entry.value) > 1e-6 * abs(entry.value):
            message = (
                f"The covariance of {entry.row} and {entry.column} is given twice, with different values."
            )
            raise InputError(message, f"{pointer}/{index}")
        matrix[row, column] = matrix[column, row] = entry.value
    for name, effect in effects:
        if effect is not None and np.isnan(matrix[EFFECTS.index(name), EFFECTS.index(name)]):
            raise InputError(f"Give the variance of {name} too; 0 says that it is known exactly.", pointer)
    matrix = np.nan_to_num(matrix)
    scale = np.sqrt(np.abs(np.diag(matrix)))
    scale[scale == 0] = 1
    # The allowance is for matrices that were printed to a few digits.
    if np.linalg.eigvalsh(matrix / np.outer(scale, scale))[0] < -1e-3:
        raise InputError(
            "The covariance matrix is not positive semidefinite, so no set of estimates can have it. "
            "Variances cannot be negative, and no covariance can exceed the product of its standard errors.",
            pointer,
        )
    return np.asarray(matrix)
