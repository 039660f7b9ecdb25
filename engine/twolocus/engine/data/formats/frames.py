"""A pandas DataFrame, read as the file that it would be saved to."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from twolocus.engine.data.formats.grid import tidied
from twolocus.engine.data.formats.layout import UNNAMED_FIRST_COLUMN
from twolocus.engine.data.formats.plink import as_plink_table, is_plink_table
from twolocus.engine.data.table import Column, Table, require_size
from twolocus.engine.errors import InputError

NAME = "the DataFrame"


def read_frame(frame: pd.DataFrame) -> Table:
    """An index that has a name, or holds text, is a column too. Rows are numbered from 1."""
    if not isinstance(frame, pd.DataFrame):
        raise TypeError(f"Data are a dataset, a pandas DataFrame or a path, not a {type(frame).__name__}.")
    if frame.empty:
        raise InputError("There are no samples.", file=NAME)
    require_size(NAME, *frame.shape)
    columns = [_column(name, values) for name, values in frame.items()]
    for level in range(frame.index.nlevels):
        values = frame.index.get_level_values(level)
        if values.name is not None or values.inferred_type == "string":
            unnamed = UNNAMED_FIRST_COLUMN if "id" in frame.columns else "id"
            columns.insert(level, _column(unnamed if values.name is None else values.name, values))
    table = Table(NAME, "dataframe", columns, 1 + np.arange(len(frame)), decimal_mark=".")
    return as_plink_table(table) if is_plink_table([column.name for column in columns]) else table


def _column(name: object, values: Any) -> Column:
    codes, distinct = pd.factorize(values)
    if distinct.dtype.kind in "iuf" and distinct.dtype != np.float16:
        texts = pa.array(distinct.to_numpy()).cast(pa.string())
    else:
        texts = tidied(pa.array(list(map(_text, distinct.tolist())), pa.string()))
    labels = [*texts.to_pylist(), ""]
    return Column(
        " ".join(str(name).split()), labels, (codes % len(labels)).astype(np.min_scalar_type(len(labels)))
    )


def _text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
