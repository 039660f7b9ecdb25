"""A request's cells, samples or dataset, each as columns that can be asked for by name."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from twolocus.engine import limits
from twolocus.engine.arrays import Flags, Ints
from twolocus.engine.bitsets import calls_at, pack_flags
from twolocus.engine.data.blocks import MarkerBlock, Variant
from twolocus.engine.data.columns import Codes, Column
from twolocus.engine.data.dataset import Columns
from twolocus.engine.data.joining import ABSENT, Repeats
from twolocus.engine.data.sex import DIRECTION_COLUMN, SEX_COLUMN, SexGroups, read_sexes
from twolocus.engine.data.variable import Variable
from twolocus.engine.errors import InputError
from twolocus.engine.schema import RequestModel

NEIGHBOURS = 40


class DatasetSource:
    def __init__(self, dataset: Columns, sex: str | None = None) -> None:
        self.dataset, self._plain_names = dataset, dataset.plain_names
        self.sex_column = dataset.column(sex, "/sex").name if sex else None
        self._rows: Ints | None = None

    @property
    def size(self) -> int:
        return len(self.dataset.samples.duplicated)

    @cached_property
    def persons(self) -> Ints | None:
        """Rows with one id share a number. None if no id repeats."""
        return self.dataset.samples.persons()

    @cached_property
    def _repeats(self) -> Repeats | None:
        return None if self.persons is None else Repeats.of(self.dataset.samples, self.persons)

    def unpairable(self) -> Flags:
        """Rows whose id repeats in two files, so that nothing says which row goes with which."""
        return self._repeats.unpairable if self._repeats else np.zeros(self.size, np.bool_)

    @property
    def family_column(self) -> str | None:
        return next((name for name in self._plain_names if name.upper() == "FID"), None)

    def neighbours(self, names: Iterable[str]) -> list[str]:
        """The columns among which a description of the samples may stand: at either end, or by one of these."""
        places = [
            0,
            len(self._plain_names),
            *(self._plain_names.index(name) for name in names if name in self._plain_names),
        ]
        near = {place + step for place in places for step in range(-NEIGHBOURS, NEIGHBOURS)}
        return [self._plain_names[place] for place in sorted(near) if 0 <= place < len(self._plain_names)]

    def _column(self, name: str, pointer: str) -> Column:
        """A file with one row for a person lends it to each of that person's rows in another."""
        column, samples = self.dataset.column(name, pointer), self.dataset.samples
        if self._repeats is None or len(samples.sources) == 1:
            return column
        return replace(column, codes=column.codes[self._repeats.rows_for(samples.absent_from(column))])

    def as_seen(self, block: MarkerBlock) -> MarkerBlock:
        """With the calls that `variable` would give for each of its markers."""
        calls, samples = block.calls, self.dataset.samples
        if self._repeats and len(samples.sources) > 1:
            calls = calls.copy()
            for column in block.of_each_source():
                own = block.variants.sources == Variant.of(column).sources
                calls[own] = calls_at(
                    calls[own], self.size, self._repeats.rows_for(samples.absent_from(column))
                )
        return replace(block, calls=calls if self._rows is None else calls | pack_flags(self._rows < 0))

    def every_column(self) -> list[str]:
        """The names, for work that holds all the columns unpacked."""
        if (count := self.dataset.column_count) > 2 * limits.COLUMNS or count * self.size > 2 * limits.VALUES:
            raise InputError(
                f"A cross of {count:,} markers is too large. Upload some of them, with markers or regions.",
                "/design",
            )
        return self.dataset.names

    def select(self, samples: Flags) -> None:
        """From now on the others have no values, so that nothing in their rows is refused."""
        self._rows = np.where(samples, np.arange(len(samples)), -1)

    @cached_property
    def sexes(self) -> Codes | None:
        return read_sexes(self._sex) if self._sex else None

    def sex_groups(self, *, crossed: bool) -> SexGroups | None:
        direction = next(filter(DIRECTION_COLUMN.fullmatch, self._plain_names), None) if crossed else None
        if not self._sex:
            return None
        return SexGroups.of(self._sex, self._column(direction, "") if direction else None)

    @cached_property
    def _sex(self) -> Column | None:
        name = self.sex_column or next(filter(SEX_COLUMN.fullmatch, self._plain_names), None)
        return self._column(name, "/sex") if name else None

    def variable(self, role: str, name: str | None, pointer: str) -> Variable:
        """`role` is a locus, value, alleles, covariates, markers, strata, related_by or where; `name` is the column that the request gives it."""
        field = f"{pointer}/column" if role in ("a", "b", "value", "where") else pointer
        if name is None:
            raise InputError("With a dataset, name the column.", field)
        column, samples = self._column(name, field), self.dataset.samples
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

    def unmatched(self, variables: Sequence[Variable]) -> Flags:
        """Samples that are not in the file of one of these variables."""
        absences = [self.dataset.samples.absent_from(variable.column) for variable in variables]
        if self._repeats:
            absences = [absent[self._repeats.rows_for(absent)] for absent in absences]
        lacking = [absent & v.missing[v.column.codes] for absent, v in zip(absences, variables, strict=True)]
        return np.asarray(np.any([np.zeros(self.size, np.bool_), *lacking], axis=0))

    def sample_name(self, sample: int) -> str:
        return self.dataset.samples.name(sample)


class ListSource:
    sexes = family_column = None

    def __init__(self, field: str, entries: Sequence[RequestModel]) -> None:
        self._field, self._entries, self.size = field, entries, len(entries)

    def variable(self, role: str, name: str | None, pointer: str) -> Variable:
        if role == "strata" and self._field == "cells":
            role, texts = "stratum", [getattr(entry, "stratum", None) for entry in self._entries]
            if None in texts:
                raise InputError("With strata, every cell needs this.", f"/cells/{texts.index(None)}/stratum")
        elif role in ("covariates", "related_by", "strata"):
            role = "covariates"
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

    @cached_property
    def persons(self) -> Ints | None:
        ids = [getattr(entry, "id", None) or place for place, entry in enumerate(self._entries)]
        numbers = {sample_id: place for place, sample_id in enumerate(ids)}
        return np.array([numbers[sample_id] for sample_id in ids]) if len(numbers) < len(ids) else None

    def unpairable(self) -> Flags:
        return np.zeros(self.size, dtype=np.bool_)

    def unmatched(self, variables: Sequence[Variable]) -> Flags:
        return np.zeros(self.size, dtype=np.bool_)

    def sample_name(self, sample: int) -> str:
        return getattr(self._entries[sample], "id", None) or f"/{self._field}/{sample}"
