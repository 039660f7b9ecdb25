"""The loci, the trait and the covariates of an analysis, for the samples that have them all."""

from dataclasses import dataclass, field, replace

import numpy as np

from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.data.accounting import Account
from twolocus.engine.data.covariates import design_columns
from twolocus.engine.data.dataset import Columns
from twolocus.engine.data.exposures import Gradient, code_exposure
from twolocus.engine.data.loading import LOCUS_ROLES, Loader
from twolocus.engine.data.loci import CodedLocus, joint_codes
from twolocus.engine.data.relating import relate
from twolocus.engine.data.request import Cell, Exposure, ObservedRequest, Trait, TraitType
from twolocus.engine.errors import InputError, all_of
from twolocus.engine.mixed import Relatedness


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
    censoring: Ints | None = None
    relatedness: Relatedness = field(default_factory=Relatedness)
    gradient: Gradient | None = None

    @property
    def a(self) -> CodedLocus:
        return self.loci[0]

    @property
    def b(self) -> CodedLocus:
        return self.loci[1]

    def by_person(self) -> "Observations":
        """A row for each group of related samples that share their genotypes, with their means."""
        if not self.relatedness.groupings:
            return self
        units = self.relatedness.units(joint_codes([locus.codes for locus in self.loci]))
        _, firsts, counts = np.unique(units, return_index=True, return_counts=True)
        if len(firsts) == len(units):
            return self
        kept = np.isin(np.arange(len(units)), firsts)
        columns = np.column_stack([self.values, self.covariates]).T
        means = np.column_stack([np.bincount(units, column) / counts for column in columns])[units[kept]]
        return replace(
            self,
            loci=[locus.among(kept) for locus in self.loci],
            values=means[:, 0],
            covariates=means[:, 1:],
            untransformed=None,
            relatedness=self.relatedness.among(kept),
        )


def load_observations(
    request: ObservedRequest,
    dataset: Columns | None,
    *,
    trait_types: tuple[TraitType, ...],
    diallelic: bool,
    censored: bool = False,
) -> Observations:
    loader, trait = Loader(request, dataset), request.trait or Trait()
    exposure: Exposure | None = getattr(request, "exposure", None)
    loci, exposed, measured, covariates = all_of(
        lambda: loader.loci(diallelic=diallelic),
        lambda: exposure and loader.exposure(exposure),
        lambda: None if request.cells else loader.trait(trait, trait_types, censored=censored),
        loader.covariates,
    )
    cells = request.cells or []
    kind = measured.kind if measured else _type_of_cells(cells, trait, trait_types, two_loci=len(loci) > 1)
    counted, used = loader.close()
    loci, gradient = [locus.among(used) for locus in loci], None
    sizes, values, squares = (
        (None, measured.transformed(used), None) if measured else _summaries(cells)[:, used]
    )
    relatedness, relatives = relate(
        request, loader, used, [locus.codes for locus in loci], values, [locus.echo for locus in loci]
    )
    if exposure:
        second, gradient = code_exposure(exposed, exposure, used, loci[0])
        loci.append(second)
        relatedness = relatedness if gradient else relatedness.within(second.codes)
    echoes = dict(zip(LOCUS_ROLES[:2], (locus.echo for locus in loci), strict=False))
    trait_name = measured.name if measured else "trait"
    account = Account(**dict(counted) | {"relatives": relatives}, **echoes, trait_name=trait_name)
    names, matrix = design_columns(covariates, used)
    return Observations(
        loci,
        kind == "binary",
        values,
        matrix,
        names,
        account,
        sizes,
        squares,
        untransformed=measured.values[used] if trait.transform else None,
        censoring=measured and measured.censoring_of(used),
        relatedness=relatedness,
        gradient=gradient,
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
