"""The one door through which an analysis gets its data."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from twolocus.engine.arrays import Flags, Ints
from twolocus.engine.data.accounting import Lacks, Reason, SampleAccount, settle
from twolocus.engine.data.covariates import Covariate, read_covariate
from twolocus.engine.data.dataset import Columns
from twolocus.engine.data.labels import comparable
from twolocus.engine.data.loci import AMBIGUOUS, CodedLocus, Wanted, code_locus
from twolocus.engine.data.pairing import paired
from twolocus.engine.data.relatives import discordant
from twolocus.engine.data.request import (
    ONE_SOURCE,
    Cell,
    Condition,
    Exposure,
    Locus,
    Recode,
    Trait,
    TraitType,
    WithCovariates,
)
from twolocus.engine.data.selection import meeting
from twolocus.engine.data.sources import DatasetSource, ListSource
from twolocus.engine.data.traits import Measured
from twolocus.engine.data.variable import Variable
from twolocus.engine.errors import InputError, all_of
from twolocus.engine.schema import JobRequest

WHERE_NEEDS_DATASET = "Conditions choose among the samples of a dataset."
LOCUS_ROLES = "abcdef"
"""Only a clustering request has more than the first two."""


class Loader:
    """Reads the columns that a request names. Then `close` settles which samples can be used.

    A request has only those of the fields `cells`, `samples`, `trait` and `covariates` that its analysis takes.
    """

    def __init__(self, request: JobRequest, dataset: Columns | None) -> None:
        fields = dict(request)
        if not request.data_fields and dataset is None:
            raise InputError(ONE_SOURCE, "")
        self._request, self._has_dataset = request, dataset is not None
        self._cells: list[Cell] = fields.get("cells") or []
        self._entries = self._cells or fields.get("samples") or []
        self.recodes: list[Recode] = fields.get("recode") or []
        self.source: DatasetSource | ListSource = (
            DatasetSource(dataset)
            if dataset
            else ListSource("cells" if self._cells else "samples", self._entries)
        )
        self.variables: list[Variable] = []
        self._lacking: Lacks = {}
        self._conditions: list[Condition] = fields.get("where") or []
        self._related_by: str | None = fields.get("related_by")
        self.selected = self._select()

    def _select(self) -> Flags:
        selected = np.ones(self.source.size, np.bool_)
        for index, condition in enumerate(self._conditions):
            if not isinstance(self.source, DatasetSource):
                raise InputError(WHERE_NEEDS_DATASET, "/where")
            variable = self.source.variable("where", condition.column, f"/where/{index}").recoded(
                self.recodes
            )
            met, unknown = meeting(condition, variable)
            self.exclude(~met & ~unknown, "not_selected", variable.column.name)
            self.exclude(unknown, "missing_condition", variable.column.name)
            selected &= met
        if isinstance(self.source, DatasetSource) and self._conditions:
            if not selected.any():
                raise InputError("No sample meets all of these conditions.", "/where")
            self.source.select(selected)
        return selected

    def variable(self, role: str, name: str | None, pointer: str) -> Variable:
        found = self.source.variable(role, name, pointer).recoded(self.recodes)
        # The strata may well be a covariate too.
        others = self.variables[:1] if role == "strata" else self.variables
        if self._has_dataset and any(found.column.name == other.column.name for other in others):
            raise InputError(f"The column {found.column.name!r} is used twice.", pointer)
        self.variables.append(found)
        return found

    def exclude(self, samples: Flags, reason: Reason, column: str | None = None) -> None:
        self._lacking[reason, column] = samples | self._lacking.get((reason, column), False)

    def loci(self, *, diallelic: bool) -> list[CodedLocus]:
        """With `diallelic`, a locus with more alleles is refused; without, it is coded by its genotypes."""
        described = {
            role: getattr(self._request, role) or Locus()
            for role in LOCUS_ROLES
            if role == "a"
            or getattr(self._request, role, None)
            or any(getattr(entry, role, None) is not None for entry in self._entries)
        }
        if getattr(self._request, "exposure", None):
            described.pop("b", None)
        if skipped := [role for role in LOCUS_ROLES[: len(described)] if role not in described]:
            raise InputError("Loci are named in order, so this one cannot be left out.", f"/{skipped[0]}")
        wanted: Wanted = "diallelic" if diallelic else "any"
        return all_of(*(partial(self._locus, role, locus, wanted) for role, locus in described.items()))

    def _locus(self, role: str, locus: Locus, wanted: Wanted) -> CodedLocus:
        if not (self._has_dataset or locus.name):
            locus = locus.model_copy(update={"name": f"locus {role.upper()}"})
        if locus.allele_columns:
            first, second = (
                self.variable("alleles", name, f"/{role}/allele_columns/{index}")
                for index, name in enumerate(locus.allele_columns)
            )
            name = first.column.part_of or f"{first.column.name} + {second.column.name}"
            variable = replace(first, column=paired(name, first.column, second.column), pointer=f"/{role}")
            self.variables.append(variable := variable.recoded(self.recodes))
        else:
            variable = self.variable(role, locus.column, f"/{role}")
        if locus.coding and wanted == "diallelic":
            raise InputError("This analysis needs all three genotypes.", f"/{role}/coding")
        coded = code_locus(variable, locus, "diallelic" if locus.coding else wanted, self.source.sexes)
        self.exclude_discordant([coded.codes])
        self.exclude(coded.codes == AMBIGUOUS, "ambiguous_genotype", variable.column.name)
        self.exclude(coded.codes < 0, "missing_genotype", variable.column.name)
        return coded.in_two_classes(locus.coding) if locus.coding else coded

    def exclude_discordant(self, genotypes: Sequence[Ints]) -> None:
        """Rows with one id and different genotypes are not one person's."""
        if self.source.persons is not None:
            self.exclude(discordant(self.source.persons, genotypes), "duplicate_id")

    def exposure(self, exposure: Exposure) -> Covariate:
        variable = self.variable("b", exposure.column, "/exposure")
        read = read_covariate(variable, categorical=exposure.categorical or bool(self._cells))
        self.exclude(np.isnan(read.values), "missing_covariate", read.name)
        return read if self._has_dataset else replace(read, name="exposure")

    def trait(self, trait: Trait, allowed: tuple[TraitType, ...], *, censored: bool = False) -> Measured:
        variable = self.variable("value", trait.column, "/trait")
        measured = Measured.of(variable, trait, allowed, censored=censored)
        self.exclude(np.isnan(measured.values), "missing_trait", measured.variable.column.name)
        return measured

    def covariate(self, role: str, name: str, pointer: str, *, categorical: bool) -> Covariate:
        covariate = read_covariate(self.variable(role, name, pointer), categorical=categorical)
        self.exclude(np.isnan(covariate.values), "missing_covariate", covariate.name)
        return covariate

    def covariates(self) -> list[Covariate]:
        request = self._request if isinstance(self._request, WithCovariates) else WithCovariates()
        given = {name for entry in self._entries for name in getattr(entry, "covariates", None) or ()}
        if request.covariates is None and given - {self._related_by}:
            if isinstance(self._request, WithCovariates):
                raise InputError(
                    "The samples have covariates. Name those to adjust for, or send [].", "/covariates"
                )
            raise InputError("The samples have covariates. This analysis takes none.", "/samples")
        names, categorical = request.covariates or [], request.categorical or []
        if strays := [name for name in categorical if name not in names]:
            raise InputError(f"{strays[0]!r} is not among the covariates.", "/categorical")
        return all_of(
            *(
                partial(
                    self.covariate,
                    "covariates",
                    name,
                    f"/covariates/{index}",
                    categorical=name in categorical,
                )
                for index, name in enumerate(names)
            )
        )

    def close(self, markers: Iterable[str] = ()) -> tuple[SampleAccount, Flags]:
        """The account, and the samples in use. `markers` are the columns that were read past the loader."""
        names = [*markers, *(v.column.name for v in self.variables), *(c.column for c in self._conditions)]
        names.append(self._related_by or "")
        in_use = {comparable(name) for name in names if self.recodes}
        for index, recode in enumerate(self.recodes):
            if comparable(recode.column) not in in_use:
                raise InputError(
                    f"This analysis does not use a column {recode.column!r}.", f"/recode/{index}/column"
                )
        self.exclude(self.source.unpairable(), "duplicate_id")
        self.exclude(self.source.unmatched(self.variables), "unmatched_id")
        sizes = np.array([cell.total for cell in self._cells] or np.ones(self.source.size, np.int64))
        return settle(sizes, self._lacking, self.source.sample_name)
