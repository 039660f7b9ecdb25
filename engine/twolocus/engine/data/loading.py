"""The one door through which an analysis gets its data."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from twolocus.engine.arrays import Flags, Floats
from twolocus.engine.data.accounting import Account, Lacks, Reason, SampleAccount, settle
from twolocus.engine.data.covariates import Covariate, design_columns, read_covariate
from twolocus.engine.data.dataset import Columns
from twolocus.engine.data.labels import comparable
from twolocus.engine.data.loci import AMBIGUOUS, CodedLocus, Wanted, code_locus
from twolocus.engine.data.pairing import paired
from twolocus.engine.data.request import (
    ONE_SOURCE,
    Cell,
    Condition,
    Locus,
    ObservedRequest,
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
        self._recodes: list[Recode] = fields.get("recode") or []
        self.source: DatasetSource | ListSource = (
            DatasetSource(dataset)
            if dataset
            else ListSource("cells" if self._cells else "samples", self._entries)
        )
        self.variables: list[Variable] = []
        self._lacking: Lacks = {}
        self._conditions: list[Condition] = fields.get("where") or []
        self.selected = self._select()

    def _select(self) -> Flags:
        selected = np.ones(len(self.source.duplicated()), np.bool_)
        for index, condition in enumerate(self._conditions):
            if not isinstance(self.source, DatasetSource):
                raise InputError(WHERE_NEEDS_DATASET, "/where")
            variable = self.source.variable("where", condition.column, f"/where/{index}").recoded(
                self._recodes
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
        found = self.source.variable(role, name, pointer).recoded(self._recodes)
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
            self.variables.append(variable := variable.recoded(self._recodes))
        else:
            variable = self.variable(role, locus.column, f"/{role}")
        coded = code_locus(variable, locus, wanted, self.source.sexes)
        self.exclude(coded.codes == AMBIGUOUS, "ambiguous_genotype", variable.column.name)
        self.exclude(coded.codes < 0, "missing_genotype", variable.column.name)
        return coded

    def trait(self, trait: Trait, allowed: tuple[TraitType, ...]) -> Measured:
        measured = Measured.of(self.variable("value", trait.column, "/trait"), trait, allowed)
        self.exclude(np.isnan(measured.values), "missing_trait", measured.variable.column.name)
        return measured

    def covariate(self, role: str, name: str, pointer: str, *, categorical: bool) -> Covariate:
        covariate = read_covariate(self.variable(role, name, pointer), categorical=categorical)
        self.exclude(np.isnan(covariate.values), "missing_covariate", covariate.name)
        return covariate

    def covariates(self) -> list[Covariate]:
        request = self._request if isinstance(self._request, WithCovariates) else WithCovariates()
        if request.covariates is None and any(getattr(entry, "covariates", None) for entry in self._entries):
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
        in_use = {comparable(name) for name in names if self._recodes}
        for index, recode in enumerate(self._recodes):
            if comparable(recode.column) not in in_use:
                raise InputError(
                    f"This analysis does not use a column {recode.column!r}.", f"/recode/{index}/column"
                )
        self.exclude(duplicated := self.source.duplicated(), "duplicate_id")
        self.exclude(self.source.unmatched(self.variables), "unmatched_id")
        sizes = (
            np.array([cell.total for cell in self._cells])
            if self._cells
            else np.ones(len(duplicated), np.int64)
        )
        return settle(sizes, self._lacking, self.source.sample_name)


@dataclass(frozen=True)
class Observations:
    """Complete rows only. A row is one sample or, if there are `sizes`, one cell; two cells may share a genotype."""

    loci: list[CodedLocus]
    binary: bool
    values: Floats
    """For a binary trait the number affected, and for a quantitative one the value or the mean."""
    covariates: Floats
    """Rows by covariates, without a constant."""
    covariate_names: list[str]
    account: Account
    sizes: Floats | None = None
    squares: Floats | None = None
    """Each cell's sum of squares about its mean, for a quantitative trait."""
    untransformed: Floats | None = None
    """The trait as it was measured, if `values` is a transform of it."""

    @property
    def a(self) -> CodedLocus:
        return self.loci[0]

    @property
    def b(self) -> CodedLocus:
        return self.loci[1]


def load_observations(
    request: ObservedRequest, dataset: Columns | None, *, trait_types: tuple[TraitType, ...], diallelic: bool
) -> Observations:
    loader, trait = Loader(request, dataset), request.trait or Trait()
    loci, measured, covariates = all_of(
        lambda: loader.loci(diallelic=diallelic),
        lambda: None if request.cells else loader.trait(trait, trait_types),
        loader.covariates,
    )
    kind = (
        measured.kind
        if measured
        else _type_of_cells(request.cells or [], trait, trait_types, two_loci=len(loci) > 1)
    )
    counted, used = loader.close()
    loci = [_in_use(locus, used) for locus in loci]
    echoes = dict(zip(LOCUS_ROLES[:2], (locus.echo for locus in loci), strict=False))
    account = Account(**dict(counted), **echoes, trait_name=measured.name if measured else "trait")
    names, matrix = design_columns(covariates, used)
    if measured is None:
        sizes, values, squares = _summaries(request.cells or [])[:, used]
        return Observations(loci, kind == "binary", values, matrix, names, account, sizes, squares)
    untransformed = measured.values[used] if trait.transform else None
    return Observations(
        loci,
        kind == "binary",
        measured.transformed(used),
        matrix,
        names,
        account,
        untransformed=untransformed,
    )


def _in_use(locus: CodedLocus, used: Flags) -> CodedLocus:
    """A multi-allelic locus keeps only the genotypes that some remaining sample has."""
    if locus.diallelic:
        return CodedLocus(locus.codes[used], locus.echo)
    seen, codes = np.unique(locus.codes[used], return_inverse=True)
    return CodedLocus(
        codes, locus.echo.model_copy(update={"genotypes": [locus.echo.genotypes[code] for code in seen]})
    )


def _type_of_cells(
    cells: list[Cell], trait: Trait, allowed: tuple[TraitType, ...], *, two_loci: bool
) -> TraitType:
    if unusable := trait.model_dump(exclude_none=True).keys() - {"type"}:
        raise InputError("Cells are already summarised, so this does not apply.", f"/trait/{min(unusable)}")
    binary = any(cell.affected is not None for cell in cells)
    for index, cell in enumerate(cells):
        needed = {"b": two_loci, "affected": binary, "mean": not binary and cell.total > 0}
        if lacking := [
            field for field, is_needed in needed.items() if is_needed and getattr(cell, field) is None
        ]:
            message = "Every cell needs this. A binary trait has affected; a quantitative one has mean."
            raise InputError(message, f"/cells/{index}/{lacking[0]}")
        if binary and (cell.mean is not None or cell.sd is not None):
            raise InputError("A cell has affected, or mean and sd, but not both.", f"/cells/{index}")
        if (cell.affected or 0) > cell.total:
            raise InputError(
                f"{cell.affected} affected is more than the total of {cell.total}.",
                f"/cells/{index}/affected",
            )
    kind: TraitType = "binary" if binary else "quantitative"
    if trait.type not in (None, kind):
        raise InputError(f"The cells are those of a {kind} trait.", "/trait/type")
    if kind not in allowed:
        raise InputError(
            f"This needs a {allowed[0]} trait, and the cells are those of a {kind} one.", "/cells"
        )
    return kind


def _summaries(cells: list[Cell]) -> Floats:
    rows = []
    for index, cell in enumerate(cells):
        if cell.affected is None and cell.sd is None and cell.total > 1:
            raise InputError("A cell of two or more samples needs its sd.", f"/cells/{index}/sd")
        rows.append(
            (cell.total, cell.affected or cell.mean or 0.0, max(cell.total - 1, 0) * (cell.sd or 0) ** 2)
        )
    return np.array(rows, dtype=np.float64).T
