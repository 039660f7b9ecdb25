"""A request's cells, samples or dataset, each as columns that can be asked for by name."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from twolocus.engine.arrays import Flags, Ints
from twolocus.engine.data.dataset import Columns
from twolocus.engine.data.joining import ABSENT
from twolocus.engine.data.request import Cell, Sample
from twolocus.engine.data.sex import SEX_COLUMN, read_sexes
from twolocus.engine.data.table import Codes, Column
from twolocus.engine.data.variable import Variable
from twolocus.engine.errors import InputError


class DatasetSource:
    def __init__(self, dataset: Columns) -> None:
        self._dataset = dataset
        self._rows: Ints | None = None

    def select(self, samples: Flags) -> None:
        """From now on the others have no values, so that nothing in their rows is refused."""
        self._rows = np.where(samples, np.arange(len(samples)), -1)

    @cached_property
    def sexes(self) -> Codes | None:
        name = next(filter(SEX_COLUMN.fullmatch, self._dataset.names), None)
        return read_sexes(self._dataset.column(name, "")) if name else None

    def variable(self, role: str, name: str | None, pointer: str) -> Variable:
        """`role` is a locus, value, alleles, covariates, markers, strata or where; `name` is the column that the request gives it."""
        field = f"{pointer}/column" if role in ("a", "b", "value", "where") else pointer
        if name is None:
            raise InputError("With a dataset, name the column.", field)
        column, samples = self._dataset.column(name, field), self._dataset.samples
        column = column if self._rows is None else column.at(self._rows)

        def locate(message: str, sample: int) -> InputError:
            sources = samples.sources_of(column)
            source = next((each for each in sources if each.rows[sample] != ABSENT), sources[0])
            row = int(source.rows[sample])
            message += "" if row > 0 else f" The sample is {samples.name(sample)!r}."
            return InputError(
                message, field, file=source.file, row=row if row > 0 else None, column=column.name
            )

        return Variable(column, pointer, locate, samples.sources[column.source].decimal_mark)

    def duplicated(self) -> Flags:
        return self._dataset.samples.duplicated

    def unmatched(self, variables: Sequence[Variable]) -> Flags:
        """Samples that are not in the file of one of these variables."""
        lacking = [self._dataset.samples.absent_from(v.column) & v.missing[v.column.codes] for v in variables]
        return np.asarray(np.any(lacking, axis=0))

    def sample_name(self, sample: int) -> str:
        return self._dataset.samples.name(sample)


class ListSource:
    sexes = None

    def __init__(self, field: str, entries: Sequence[Cell] | Sequence[Sample]) -> None:
        self._field, self._entries = field, entries

    def variable(self, role: str, name: str | None, pointer: str) -> Variable:
        if role == "covariates":
            texts = [(getattr(entry, role, None) or {}).get(name) for entry in self._entries]
            if not any(texts):
                raise InputError(f"None of the {self._field} has the covariate {name!r}.", pointer)
        elif name is not None:
            field = pointer if role == "alleles" else f"{pointer}/column"
            raise InputError(f"A column belongs to a dataset, not to {self._field}.", field)
        else:
            texts = [getattr(entry, role) for entry in self._entries]

        def locate(message: str, sample: int) -> InputError:
            return InputError(message, f"/{self._field}/{sample}/{role}")

        column = Column.of(name or role, ((text or "").strip() for text in texts))
        return Variable(column, pointer, locate, typed=True, summarised=self._field == "cells")

    def duplicated(self) -> Flags:
        ids = [getattr(entry, "id", None) for entry in self._entries]
        uses = Counter(filter(None, ids))
        return np.array([uses[sample_id] > 1 for sample_id in ids])

    def unmatched(self, variables: Sequence[Variable]) -> Flags:
        return np.zeros(len(self._entries), dtype=np.bool_)

    def sample_name(self, sample: int) -> str:
        return getattr(self._entries[sample], "id", None) or f"/{self._field}/{sample}"
