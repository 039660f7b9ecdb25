"""Columns as numeric or categorical covariates."""

from dataclasses import dataclass, replace

import numpy as np
from natsort import natsorted

from twolocus.engine import limits
from twolocus.engine.arrays import Flags, Floats
from twolocus.engine.data.labels import level_of, read_numbers
from twolocus.engine.data.variable import Variable
from twolocus.engine.errors import InputError

MOST_MATRIX_VALUES = 50_000_000


@dataclass(frozen=True)
class Covariate:
    name: str
    values: Floats
    """Numbers, or indices into `levels`; NaN where missing."""
    levels: list[str] | None = None


def read_covariate(variable: Variable, *, categorical: bool) -> Covariate:
    column, missing = variable.column, variable.missing
    if column.plink_status and column.name.upper() == "PHENOTYPE" and "2" in column.labels:
        variable = replace(variable, column=(column := column.blanking("0".__eq__)))
        missing = variable.missing
    numbers, ambiguous = read_numbers(column.labels, variable.decimal_mark)
    is_number = (np.isfinite(numbers) | ambiguous)[~missing]
    # A stray word among numbers is a fault to point to, not a reason to make each number a category.
    if not (categorical or column.categorical) and 2 * is_number.sum() > len(is_number):
        return Covariate(column.name, variable.numbers())
    keys = [None if absent else level_of(label) for label, absent in zip(column.labels, missing, strict=True)]
    spelling = {
        key: label for label, key in sorted(zip(column.labels, keys, strict=True), reverse=True) if key
    }
    place_of = {key: level for level, key in enumerate(natsorted(spelling))}
    values = np.array([place_of[key] if key else np.nan for key in keys], dtype=np.float64)
    return Covariate(column.name, values[column.codes], [spelling[key] for key in place_of])


def design_columns(covariates: list[Covariate], used: Flags) -> tuple[list[str], Floats]:
    """A numeric covariate as it is; a categorical one as indicators against its commonest level."""
    names: list[str] = []
    columns: list[Floats | Flags] = []
    most = min(limits.COVARIATE_COLUMNS, MOST_MATRIX_VALUES // max(1, int(used.sum())))
    for covariate in covariates:
        values, levels = covariate.values[used], covariate.levels
        counts = np.bincount(values.astype(np.int64)) if levels else np.zeros(1)
        others = np.setdiff1d(np.flatnonzero(counts), counts.argmax())
        if len(names) + (len(others) if levels else 1) > most:
            message = f"With {covariate.name} the covariates need over {most} columns, the limit for this many samples."
            raise InputError(message, "/covariates")
        names += [f"{covariate.name}={levels[level]}" for level in others] if levels else [covariate.name]
        columns += [values == level for level in others] if levels else [values]
    return names, np.column_stack([np.empty((int(used.sum()), 0)), *columns])
