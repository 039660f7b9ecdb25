"""The one door through which an analysis gets its data."""

from dataclasses import dataclass

import numpy as np

from twolocus.engine.arrays import Flags, Floats, Ints
from twolocus.workers.errors import InputError
from twolocus.workers.observations.accounting import Account, Ledger
from twolocus.workers.observations.covariates import Covariate, design_columns, read_covariate
from twolocus.workers.observations.loci import AMBIGUOUS, CodedLocus, code_locus
from twolocus.workers.observations.request import (
    Cell,
    Locus,
    ObservedRequest,
    Recode,
    Trait,
    TraitType,
    WithCovariates,
)
from twolocus.workers.observations.sources import DatasetSource, ListSource, Source
from twolocus.workers.observations.traits import read_trait, trait_type, transformed
from twolocus.workers.observations.variable import Variable, comparable
from twolocus.workers.tables.dataset import Dataset

LOCUS_ROLES = "abcdef"
"""Only a clustering request has more than the first two."""


@dataclass(frozen=True)
class Observations:
    """Complete rows only. A row is one sample or, if `summarised`, one cell; two cells may share a genotype."""

    loci: list[CodedLocus]
    trait_type: TraitType
    summarised: bool
    sizes: Ints
    """The samples in each row."""
    values: Floats
    """Each row's mean: for a binary trait, the share affected."""
    squares: Floats
    """Each row's sum of squares about its mean, for a quantitative trait; NaN where a cell gave no sd."""
    covariate_names: list[str]
    covariates: Floats
    account: Account

    @property
    def affected(self) -> Floats:
        return np.rint(self.values * self.sizes)


def load_observations(
    request: ObservedRequest, dataset: Dataset | None, *, trait_types: tuple[TraitType, ...], diallelic: bool
) -> Observations:
    """With `diallelic`, a locus with more alleles is refused; without, it is coded by its genotypes."""
    entries = request.cells or request.samples or []
    source: Source = (
        DatasetSource(dataset) if dataset else ListSource("cells" if request.cells else "samples", entries)
    )
    variables: list[Variable] = []

    def variable(role: str, name: str | None, pointer: str) -> Variable:
        found = source.variable(role, name, pointer)
        if dataset and any(found.column.name == other.column.name for other in variables):
            raise InputError(f"The column {found.column.name!r} is used twice.", pointer)
        variables.append(found.recoded(request.recode or []))
        return variables[-1]

    described = {
        role: getattr(request, role) or Locus()
        for role in LOCUS_ROLES
        if role == "a"
        or getattr(request, role, None)
        or any(getattr(entry, role, None) is not None for entry in entries)
    }
    if skipped := [role for role in LOCUS_ROLES[: len(described)] if role not in described]:
        raise InputError("Loci are named in order, so this one cannot be left out.", f"/{skipped[0]}")
    loci = []
    for role, locus in described.items():
        named = locus if dataset or locus.name else locus.model_copy(update={"name": f"locus {role.upper()}"})
        loci.append(code_locus(variable(role, locus.column, f"/{role}"), named, diallelic=diallelic))

    trait = request.trait or Trait()
    if request.cells:
        kind = _type_of_cells(request.cells, trait, trait_types, two_loci=len(loci) > 1)
        sizes, values, squares = _summaries(request.cells)
        measured = None
    else:
        measured = variable("value", trait.column, "/trait")
        kind = trait_type(trait, trait_types, fixed_as_binary=measured.column.plink_status)
        values = read_trait(measured, trait, kind)
        sizes, squares = np.ones(len(values), dtype=np.int64), np.zeros(len(values))
    covariates = [
        read_covariate(variable("covariates", name, f"/covariates/{index}"), categorical=categorical)
        for index, (name, categorical) in enumerate(covariate_names(request))
    ]
    require_recodes_in_use(request.recode, [variable.column.name for variable in variables])
    if getattr(request, "covariates", None) is None and any(
        sample.covariates for sample in request.samples or ()
    ):
        advice = (
            "Name those to adjust for, or send []."
            if isinstance(request, WithCovariates)
            else "This analysis takes none."
        )
        raise InputError(
            f"The samples have covariates. {advice}",
            "/covariates" if isinstance(request, WithCovariates) else "/samples",
        )

    ledger = Ledger(sizes, source.sample_name)
    ledger.exclude(source.duplicated(), "duplicate_id")
    ledger.exclude(source.unmatched(variables), "unmatched_id")
    ledger.exclude(np.isnan(values), "missing_trait", measured.column.name if measured else None)
    for coded, of_locus in zip(loci, variables, strict=False):
        exclude_uncalled(ledger, coded, of_locus.column.name)
    exclude_incomplete(ledger, covariates)
    counted, used = ledger.close(), ledger.used

    loci = [_in_use(coded, used) for coded in loci]
    account = Account(
        **dict(counted),
        a=loci[0].echo,
        b=loci[1].echo if loci[1:] else None,
        trait_name=trait_name(trait, measured),
    )
    values = transformed(measured, trait, values, used) if measured else values[used]
    names, matrix = design_columns(covariates, used)
    return Observations(loci, kind, not measured, sizes[used], values, squares[used], names, matrix, account)


def trait_name(trait: Trait, measured: Variable | None) -> str:
    name = measured.column.name if measured and not measured.typed else "trait"
    return f"{trait.transform}({name})" if trait.transform else name


def covariate_names(request: object) -> list[tuple[str, bool]]:
    """Each covariate, and whether it is declared categorical."""
    if not isinstance(request, WithCovariates):
        return []
    names, categorical = request.covariates or [], request.categorical or []
    if strays := [name for name in categorical if name not in names]:
        raise InputError(f"{strays[0]!r} is not among the covariates.", "/categorical")
    return [(name, name in categorical) for name in names]


def exclude_uncalled(ledger: Ledger, locus: CodedLocus, column: str) -> None:
    ledger.exclude(locus.codes == AMBIGUOUS, "ambiguous_genotype", column)
    ledger.exclude(locus.codes < 0, "missing_genotype", column)


def exclude_incomplete(ledger: Ledger, covariates: list[Covariate]) -> None:
    for covariate in covariates:
        ledger.exclude(np.isnan(covariate.values), "missing_covariate", covariate.name)


def require_recodes_in_use(recodes: list[Recode] | None, columns: list[str]) -> None:
    in_use = set(map(comparable, columns))
    for index, recode in enumerate(recodes or []):
        if comparable(recode.column) not in in_use:
            raise InputError(
                f"This analysis does not use a column {recode.column!r}.", f"/recode/{index}/column"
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


def _summaries(cells: list[Cell]) -> tuple[Ints, Floats, Floats]:
    sizes = np.array([cell.total for cell in cells])
    means = [cell.mean if cell.affected is None else cell.affected / max(1, cell.total) for cell in cells]
    sds = np.array([cell.sd for cell in cells], dtype=np.float64)
    return sizes, np.array(means, dtype=np.float64), np.where(sizes > 1, (sizes - 1) * sds**2, 0.0)
