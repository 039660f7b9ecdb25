"""A pandas DataFrame, read as the file that it would be saved to."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from twolocus.engine.data.columns import Column
from twolocus.engine.data.formats.grid import tidied
from twolocus.engine.data.formats.layout import UNNAMED_FIRST_COLUMN
from twolocus.engine.data.table import Table, require_size
from twolocus.engine.errors import InputError


def read_frame(frame: pd.DataFrame, name: str = "the DataFrame") -> Table:
    """An index is a column too if it has a name, or one level of text. Rows are numbered from 1."""
    if not isinstance(frame, pd.DataFrame):
        raise TypeError(f"Data are a dataset, a pandas DataFrame or a path, not a {type(frame).__name__}.")
    if frame.empty:
        raise InputError("There are no samples.", file=name)
    require_size(name, *frame.shape)
    columns = [_column(heading, values) for heading, values in frame.items()]
    for level in range(frame.index.nlevels):
        values = frame.index.get_level_values(level)
        if values.name is not None or (values.inferred_type == "string" and frame.index.nlevels == 1):
            unnamed = UNNAMED_FIRST_COLUMN if "id" in frame.columns else "id"
            columns.insert(level, _column(unnamed if values.name is None else values.name, values))
    return Table(name, "dataframe", columns, 1 + np.arange(len(frame)), decimal_mark=".")


def _column(name: object, values: Any) -> Column:
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "iuf":
        values = np.asarray(
            values,
            np.float64
            if values.dtype.kind == "f" and values.dtype != np.float32
            else values.dtype.newbyteorder("="),
        )
    try:
        codes, distinct = pd.factorize(values)
    except TypeError:  # Lists, for example.
        codes, distinct = pd.factorize(values.map(str, na_action="ignore"))
    if distinct.dtype.kind in "iuf":
        numbers = np.asarray(distinct)
        whole = numbers.dtype.kind == "f" and bool(
            np.all((abs(numbers) < 2**53) & (numbers == numbers.round()))
        )
        texts = pa.array(numbers.astype(np.int64) if whole else numbers).cast(pa.string())
    else:
        encoded = tidied(pa.array(list(map(_text, distinct.tolist())), pa.string())).dictionary_encode()
        texts, codes = encoded.dictionary, np.append(encoded.indices, -1).astype(np.int64)[codes]
    labels = [*texts.to_pylist(), ""]
    codes = (codes % len(labels)).astype(np.min_scalar_type(len(labels)))
    return Column(
        " ".join(str(name).split()), labels, codes, categorical=isinstance(values.dtype, pd.CategoricalDtype)
    )


def _text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
