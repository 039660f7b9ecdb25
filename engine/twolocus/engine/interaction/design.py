"""The occupied cells and, as columns over them, the effects to estimate and the models to compare."""

from dataclasses import dataclass

import numpy as np

from twolocus.engine import spans
from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.covariates import CovariateBasis
from twolocus.engine.data.loading import Observations
from twolocus.engine.data.loci import CodedLocus
from twolocus.engine.errors import InputError
from twolocus.engine.interaction.request import InteractionTestRequest
from twolocus.engine.models.parameterizations import EFFECTS, design_matrix, distinct_effects

LARGEST_VALUE = 1e60
EffectColumns = dict[str, Floats]


@dataclass(frozen=True)
class CellLayout:
    shape: tuple[int, int]
    a: Ints
    b: Ints
    """Each occupied cell's genotypes."""
    counts: Floats
    cell_of_row: Ints
    covariates: CovariateBasis
    """Every model includes the combinations that the genotypes determine."""

    @classmethod
    def of(cls, data: Observations) -> "CellLayout":
        shape = len(data.a.labels), len(data.b.labels)
        flat = data.a.codes.astype(np.int64) * shape[1] + data.b.codes
        counts = np.bincount(flat, data.sizes).astype(np.float64)
        occupied = np.flatnonzero(counts)
        cell_of_row = (np.cumsum(counts > 0) - 1)[flat]
        basis = CovariateBasis.of(data.covariates, cell_of_row, counts[occupied])
        return cls(shape, occupied // shape[1], occupied % shape[1], counts[occupied], cell_of_row, basis)

    @property
    def reference(self) -> int:
        """The commonest cell."""
        return int(self.counts.argmax())

    def sums(self, values: Floats) -> Floats:
        return np.bincount(self.cell_of_row, values).astype(np.float64)

    def table(self, values: Floats, empty: float = 0.0) -> Floats:
        table = np.full(self.shape, empty)
        table[self.a, self.b] = values
        return table

    def span(self, *columns: Floats) -> Floats:
        return spans.span(np.column_stack([np.ones(len(self.a)), *columns, self.covariates.confounded]))


def require_variation(data: Observations, pointer: str) -> None:
    values = data.values
    if data.binary:
        if values.sum() in (0, len(values) if data.sizes is None else data.sizes.sum()):
            raise InputError(
                "The samples are all affected or all unaffected, so there is nothing to test.", pointer
            )
        return
    spread = 0.0 if data.sizes is None else float(np.sqrt(data.squares / np.maximum(data.sizes - 1, 1)).max())
    if max(np.abs(values).max(), spread) > LARGEST_VALUE:
        raise InputError(f"The trait exceeds {LARGEST_VALUE:g} in size. Give it in larger units.", pointer)
    if max(np.ptp(values), spread) < 1 / LARGEST_VALUE:
        raise InputError("Every sample has the same trait value, so there is nothing to test.", pointer)


@dataclass(frozen=True)
class Hypothesis:
    name: str
    reduced: Floats
    full: Floats
    """Orthonormal bases."""

    @property
    def df(self) -> int:
        return int(self.full.shape[1] - self.reduced.shape[1])


def hypotheses(
    data: Observations, layout: CellLayout, effects: EffectColumns, request: InteractionTestRequest
) -> list[Hypothesis]:
    """The interaction comes first."""
    of_a, of_b = _factor(layout.a), _factor(layout.b)
    both, saturated = layout.span(of_a, of_b), np.eye(len(layout.counts))
    with_product = layout.span(*product_model(layout).values()) if diallelic(data) else both
    found = [
        Hypothesis("interaction", both, saturated),
        Hypothesis("additive_by_additive", both, with_product),
        Hypothesis("overall", layout.span(), saturated),
        Hypothesis("main_a", layout.span(of_b), both),
        Hypothesis("main_b", layout.span(of_a), both),
    ]
    if request.test:
        others = (column for name, column in effects.items() if name not in request.test)
        found.append(Hypothesis("chosen", layout.span(*others), layout.span(*effects.values())))
    return found


def diallelic(data: Observations) -> bool:
    return data.a.diallelic and data.b.diallelic


def product_model(layout: CellLayout) -> EffectColumns:
    """Both loci as factors, and last the product of their allele counts."""
    factors = np.hstack([_factor(layout.a), _factor(layout.b)]).T
    columns = {f"genotype {index}": column for index, column in enumerate(factors)}
    return columns | {"add_add": (layout.a * layout.b).astype(np.float64)}


def effect_columns(
    data: Observations, layout: CellLayout, joint: Floats, request: InteractionTestRequest
) -> EffectColumns:
    """The effects of the full model, the mean first. One that the genotypes cannot show is all zero."""
    if diallelic(data):
        a, b = joint.sum(axis=1), joint.sum(axis=0)
        distinct = distinct_effects(request.parameterization, a, b)
        # A monomorphic locus has no columns that count, so any frequencies will do for it.
        a, b = (margin if np.count_nonzero(margin) > 1 else np.full(3, 1 / 3) for margin in (a, b))
        design = design_matrix(request.parameterization, a, b)[3 * layout.a + layout.b] * distinct
        columns = dict(zip(EFFECTS, design.T, strict=True))
    else:
        of_a = _indicators("a", data.a, layout.a, layout.counts)
        of_b = _indicators("b", data.b, layout.b, layout.counts)
        pairs = {f"{a}:{b}": of_a[a] * of_b[b] for a in of_a for b in of_b if of_a[a] @ of_b[b]}
        columns = {"mean": np.ones(len(layout.counts))} | of_a | of_b | pairs

    named = dict.fromkeys(request.test or (), "/test")
    named |= {name: "/full_model" for name in request.full_model or () if name not in named}
    if unknown := [name for name in named if name == "mean" or name not in columns]:
        known = ", ".join(list(columns)[1:13]) + (", and so on" if len(columns) > 13 else "")
        raise InputError(
            f"These loci have no genetic effect {unknown[0]!r}. Theirs are {known}.", named[unknown[0]]
        )
    if request.full_model is None:
        return columns
    return {name: column for name, column in columns.items() if name in ("mean", *named)}


def _factor(genotypes: Ints) -> Floats:
    return np.asarray(genotypes[:, None] == np.unique(genotypes), dtype=np.float64)


def _indicators(prefix: str, locus: CodedLocus, genotypes: Ints, counts: Floats) -> EffectColumns:
    commonest = np.bincount(genotypes, counts).argmax()
    return {
        f"{prefix}[{locus.labels[genotype]}]": (genotypes == genotype).astype(np.float64)
        for genotype in np.unique(genotypes)
        if genotype != commonest
    }
