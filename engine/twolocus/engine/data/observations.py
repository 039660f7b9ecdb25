"""The loci, the trait and the covariates of an analysis, for the samples that have them all."""

from dataclasses import dataclass, field, replace

import numpy as np

from twolocus.engine import spans
from twolocus.engine.arrays import Flags, Floats, Ints
from twolocus.engine.data.accounting import Account, Genotyping
from twolocus.engine.data.covariates import Covariate, design_columns
from twolocus.engine.data.exposures import Gradient, code_exposure
from twolocus.engine.data.loading import LOCUS_ROLES, Loader
from twolocus.engine.data.located import Located, with_untyped
from twolocus.engine.data.loci import CodedLocus, joint_codes
from twolocus.engine.data.relating import relate
from twolocus.engine.data.request import Cell, Exposure, ObservedRequest, Trait, TraitType
from twolocus.engine.data.sex import SexGroups
from twolocus.engine.data.untyped import Untyped, depends_on_trait
from twolocus.engine.errors import InputError, all_of
from twolocus.engine.mixed import Relatedness

AS_GOOD_AS_CALLED = 0.8


@dataclass(frozen=True)
class Observations:
    """A row is one sample or, if there are `sizes`, one cell; two cells may share a genotype."""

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
    sex_groups: Ints | None = None
    """Each row's, if a locus is sex-linked and there are several. They are among the covariates too."""
    strata: Covariate | None = None
    """The levels of the request's `strata`, parted by sex too if a locus is sex-linked."""
    crossed: bool = False
    untyped: Untyped | None = None
    """If some genotypes are not known. `loci` then have the likeliest."""

    @property
    def a(self) -> CodedLocus:
        return self.loci[0]

    @property
    def b(self) -> CodedLocus:
        return self.loci[1]

    def taking(self, rows: Ints) -> "Observations":
        """These rows of samples. The account and the relatedness stay those of the samples as they were."""
        arrays = ("values", "covariates", "untransformed", "censoring", "sex_groups")
        return replace(
            self,
            **{name: getattr(self, name)[rows] for name in arrays if getattr(self, name) is not None},
            loci=[locus.taking(rows) for locus in self.loci],
            strata=self.strata and replace(self.strata, values=self.strata.values[rows]),
            gradient=self.gradient and replace(self.gradient, shares=self.gradient.shares[rows]),
            untyped=self.untyped and self.untyped.among(rows),
        )

    def by_person(self) -> "Observations":
        """A row for each group of related samples that share their genotypes, with their means."""
        if not self.relatedness.groupings:
            return self
        genotypes = joint_codes([locus.codes for locus in self.loci])
        kept, means = self.relatedness.by_unit(genotypes, np.column_stack([self.values, self.covariates]))
        if kept.all():
            return self
        return replace(
            self.taking(np.flatnonzero(kept)),
            values=means[:, 0],
            covariates=means[:, 1:],
            untransformed=None,
            relatedness=self.relatedness.among(kept),
        )


def load_observations(
    request: ObservedRequest,
    loader: Loader,
    *,
    trait_types: tuple[TraitType, ...],
    diallelic: bool,
    censored: bool = False,
    untyped: bool = False,
) -> Observations:
    """`censored` and `untyped` say whether the analysis can take such samples."""
    trait = request.trait or Trait()
    exposure: Exposure | None = getattr(request, "exposure", None)
    located, exposed, measured, covariates, strata = all_of(
        lambda: loader.loci(diallelic=diallelic, positions=untyped),
        lambda: exposure and loader.exposure(exposure),
        lambda: None if request.cells else loader.trait(trait, trait_types, censored=censored),
        loader.covariates,
        loader.strata,
    )
    cells = request.cells or []
    kind = measured.kind if measured else _type_of_cells(cells, trait, trait_types, two_loci=len(located) > 1)
    crossed, groups = (
        loader.is_cross(all(each.of_cross_file for each in located)),
        loader.sex_groups(located),
    )
    keeps = (
        untyped and measured and _keeps_untyped(loader, located, measured.values, covariates, crossed=crossed)
    )
    if keeps:
        loader.keep_untyped(located)
    counted, used = loader.close()
    unknown = with_untyped(located, loader.cross if crossed else None, groups, used) if keeps else None
    loci = unknown.likeliest() if unknown else [each.coded(each.locus).among(used) for each in located]
    sizes, values, squares = (
        (None, measured.transformed(used), None) if measured else _summaries(cells)[:, used]
    )
    called = [each.locus.codes[used] for each in located]
    telling = called
    if unknown and not unknown.free_frequencies:
        sure = unknown.chances.max(axis=1) > AS_GOOD_AS_CALLED
        telling = [np.where(sure, locus.codes, own) for locus, own in zip(loci, called, strict=True)]
    relatedness, relatives = relate(request, loader, used, telling, values, [locus.echo for locus in loci])
    gradient = None
    if exposure:
        second, gradient = code_exposure(exposed, exposure, used, loci[0])
        loci.append(second)
        relatedness = relatedness if gradient else relatedness.within(second.codes)
    names, matrix = design_columns(covariates, used)
    within = groups.names_among(used) if groups else None
    if groups and within:
        count, (names, matrix) = len(names), _with_groups(names, matrix, groups, used)
        if len(names) > count and not groups.direction_column:
            loader.adjusted_for.append(
                Covariate(groups.sex_column, groups.codes.astype(np.float64), list(map(str, groups.sexes)))
            )
    if unknown:
        typed = np.array(called) >= 0
        typed = typed if unknown.free_frequencies else np.vstack([typed, loader.typed_share(located)[used]])
        unknown = replace(unknown, selective=depends_on_trait(typed, values, matrix))
    genotyping = Genotyping(
        cross=loader.cross.kind if unknown and loader.cross and not unknown.free_frequencies else None,
        untyped_count=np.count_nonzero(np.min(called, axis=0) < 0),
        x_within=within,
    )
    account = Account(
        **dict(counted)
        | {"relatives": relatives, "genotyping": genotyping if genotyping.in_words() else None},
        **dict(zip(LOCUS_ROLES[:2], (locus.echo for locus in loci), strict=False)),
        trait_name=measured.name if measured else "trait",
    )
    return Observations(
        loci,
        kind == "binary",
        values,
        matrix,
        names,
        account,
        sizes,
        squares,
        untransformed=measured.values[used] if trait.rescaling else None,
        censoring=measured and measured.censoring_of(used),
        relatedness=relatedness,
        gradient=gradient,
        sex_groups=groups.codes[used] if groups and within else None,
        strata=_levels(strata, groups if within else None, used),
        crossed=crossed,
        untyped=unknown,
    )


def _keeps_untyped(
    loader: Loader, loci: list[Located], trait: Floats, covariates: list[Covariate], *, crossed: bool
) -> bool:
    """Outside a cross they add next to nothing, unless leaving them out would bias the rest."""
    usable = loader.usable()
    called = np.array([each.locus.codes[usable] >= 0 for each in loci])
    if called.all():
        return False
    return crossed or depends_on_trait(called, trait[usable], design_columns(covariates, usable)[1])


def _levels(strata: Covariate | None, groups: SexGroups | None, used: Flags) -> Covariate | None:
    """Each combination that occurs. Strata that only repeat the sexes add nothing to their names."""
    parts = [(groups.codes[used], groups.names)] if groups else []
    if strata:
        codes = strata.values[used].astype(np.int64)
        if not parts or joint_codes([codes, parts[0][0]]).max() >= len(set(parts[0][0].tolist())):
            parts.append((codes, strata.levels or []))
    if not parts:
        return None
    _, firsts, joint = np.unique(
        joint_codes([codes for codes, _ in parts]), return_index=True, return_inverse=True
    )
    return Covariate(
        "strata",
        joint.astype(np.float64),
        [", ".join(names[codes[row]] for codes, names in parts) for row in firsts],
    )


def _with_groups(
    names: list[str], matrix: Floats, groups: SexGroups, used: Flags
) -> tuple[list[str], Floats]:
    """An indicator for each group, unless the covariates hold it already."""
    constant = np.ones((len(matrix), 1))
    for group in np.unique(groups.codes[used])[1:]:
        if not spans.contains(np.hstack([constant, matrix]), column := 1.0 * (groups.codes[used] == group)):
            names, matrix = [*names, groups.names[group]], np.column_stack([matrix, column])
    return names, matrix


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
