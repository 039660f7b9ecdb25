"""The occupied cells and, as columns over them, the effects to estimate and the models to compare."""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from twolocus.engine import spans
from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.covariates import CovariateBasis
from twolocus.engine.data.loci import CodedLocus
from twolocus.engine.data.observations import Observations
from twolocus.engine.errors import InputError
from twolocus.engine.interaction.candidates import Candidates
from twolocus.engine.interaction.request import InteractionTestRequest
from twolocus.engine.models.parameterizations import (
    EFFECTS,
    INTERACTION_EFFECTS,
    design_matrix,
    distinct_effects,
)

LARGEST_VALUE = 1e60
Array = TypeVar("Array", Floats, Ints)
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
    reference: int
    """The commonest cell, among those of any reference class."""
    blend: Floats | None
    """Rows by cells. With a continuous exposure, a row lies on the line through its genotype's two cells."""
    candidates: Candidates | None = None
    """Present if the rows are the genotypes that samples could have. `counts` are then expected ones."""

    @classmethod
    def of(cls, data: Observations, candidates: Candidates | None = None) -> "CellLayout":
        shape = len(data.a.labels), len(data.b.labels)
        flat = data.a.codes.astype(np.int64) * shape[1] + data.b.codes
        counts = np.bincount(flat, data.sizes).astype(np.float64)
        occupied, weights = np.flatnonzero(counts), candidates.weights if candidates else None
        cell_of_row = (np.cumsum(counts > 0) - 1)[flat]
        basis = CovariateBasis.of(data.covariates, cell_of_row, counts[occupied], weights)
        counts = np.bincount(flat, weights).clip(1e-9) if candidates else counts
        a, b = np.divmod(occupied, shape[1])
        matches = 1.0 * (a == data.a.reference) + (b == data.b.reference)
        reference = int(np.lexsort((-counts[occupied], -matches))[0])
        blend = None
        if data.gradient:
            shares, of_genotype = data.gradient.shares[:, None], data.a.codes[:, None] == a
            blend = of_genotype * np.where(np.bincount(a)[a] == 1, 1, np.where(b, shares, 1 - shares))
        return cls(shape, a, b, counts[occupied], cell_of_row, basis, reference, blend, candidates)

    @property
    def saturated(self) -> Floats:
        return np.eye(len(self.counts))

    @property
    def additive(self) -> Floats:
        return self.span(_factor(self.a), _factor(self.b))

    def design(self) -> Floats:
        """Rows by the parameters of a fit."""
        cells = self.saturated[self.cell_of_row] if self.blend is None else self.blend
        return np.column_stack([cells, self.covariates.varying])

    def with_slopes(self, basis: Floats) -> Floats:
        """A model of the cells, as one of all the parameters."""
        return spans.with_free_columns(basis, self.covariates.varying.shape[1])

    def sums(self, values: Floats) -> Floats:
        weighted = values * self.candidates.weights if self.candidates else values
        return np.bincount(self.cell_of_row, weighted).astype(np.float64)

    @property
    def size(self) -> int:
        """The number of samples, or of summaries."""
        return self.candidates.size if self.candidates else len(self.cell_of_row)

    def of_rows(self, of_samples: Array) -> Array:
        return of_samples[self.candidates.samples] if self.candidates else of_samples

    def of_samples(self, of_rows: Array) -> Array:
        return of_rows[self.candidates.firsts] if self.candidates else of_rows

    def row_sizes(self, data: Observations) -> Floats | None:
        """How many samples each row stands for, if not 1."""
        return self.candidates.weights if self.candidates else data.sizes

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
    if data.censoring is not None and len(set(values[data.censoring == 0])) < 2:
        raise InputError("Hardly any value is exact. Make the trait binary with a threshold.", "/trait")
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
    data: Observations,
    layout: CellLayout,
    effects: EffectColumns,
    request: InteractionTestRequest,
    tagged: Floats | None = None,
) -> list[Hypothesis]:
    """The interaction comes first. It is judged beyond `tagged`, the cells' doses of an untyped variant."""
    of_a, of_b, beyond = _factor(layout.a), _factor(layout.b), [] if tagged is None else [tagged]
    both, explained = layout.additive, layout.span(of_a, of_b, *beyond)
    ordered = data.a.ordered and data.b.ordered
    with_product = layout.span(*product_model(layout).values(), *beyond) if ordered else explained
    found = [
        Hypothesis("interaction", explained, layout.saturated),
        Hypothesis("additive_by_additive", explained, with_product),
        Hypothesis("overall", layout.span(), layout.saturated),
        Hypothesis("main_a", layout.span(of_b), both),
        Hypothesis("main_b", layout.span(of_a), both),
    ]
    if request.test:
        beyond *= any(is_interaction(name) for name in request.test)
        others = (column for name, column in effects.items() if name not in request.test)
        found.append(
            Hypothesis("chosen", layout.span(*others, *beyond), layout.span(*effects.values(), *beyond))
        )
    return found


def is_interaction(effect: str) -> bool:
    return effect in INTERACTION_EFFECTS or "]:b[" in effect


def estimable(effects: EffectColumns) -> EffectColumns:
    """Without those interactions, the last first, that empty cells keep from being told from the other effects."""
    design = np.column_stack(list(effects.values()))
    design = design / spans.column_sizes(design)
    aliased, basis = set(), np.empty((len(design), 0))
    for name, column in zip(effects, design.T, strict=True):
        new = column - basis @ (column @ basis)
        if (length := np.linalg.norm(new)) > 1e-7:
            basis = np.column_stack([basis, new / length])
        elif is_interaction(name):
            aliased.add(name)
    return {name: column * (name not in aliased) for name, column in effects.items()}


def diallelic(data: Observations) -> bool:
    return data.a.diallelic and data.b.diallelic


def product_model(layout: CellLayout, unit: float = 1.0) -> EffectColumns:
    """Both loci as factors, and last the product of their allele counts. One step at locus B is `unit` long."""
    factors = np.hstack([_factor(layout.a), _factor(layout.b)]).T
    columns = {f"genotype {index}": column for index, column in enumerate(factors)}
    return columns | {"add_add": unit * layout.a * layout.b}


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
    reference = np.bincount(genotypes, counts).argmax() if locus.reference is None else locus.reference
    return {
        f"{prefix}[{locus.labels[genotype]}]": (genotypes == genotype).astype(np.float64)
        for genotype in np.unique(genotypes)
        if genotype != reference
    }
