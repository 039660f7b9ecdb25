"""The effects to estimate and the pairs of models to compare, as columns over the occupied cells."""

from dataclasses import dataclass

import numpy as np

from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.effects.interaction.inputs import Locus, Observations, Options
from twolocus.engine.effects.interaction.layout import Layout
from twolocus.engine.effects.parameterizations import EFFECTS, design_matrix, distinct_effects
from twolocus.engine.errors import NoAnswerError

Columns = dict[str, Floats]


@dataclass(frozen=True)
class Hypothesis:
    name: str
    reduced: Floats
    full: Floats
    """Orthonormal bases."""

    @property
    def df(self) -> int:
        return int(self.full.shape[1] - self.reduced.shape[1])


def hypotheses(data: Observations, layout: Layout, effects: Columns, options: Options) -> list[Hypothesis]:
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
    if options.tested:
        others = (column for name, column in effects.items() if name not in options.tested)
        found.append(Hypothesis("chosen", layout.span(*others), layout.span(*effects.values())))
    return found


def diallelic(data: Observations) -> bool:
    return data.a.diallelic and data.b.diallelic


def product_model(layout: Layout) -> Columns:
    """Both loci as factors, and last the product of their allele counts."""
    factors = np.hstack([_factor(layout.a), _factor(layout.b)]).T
    columns = {f"genotype {index}": column for index, column in enumerate(factors)}
    return columns | {"add_add": (layout.a * layout.b).astype(np.float64)}


def effect_columns(data: Observations, layout: Layout, joint: Floats, options: Options) -> Columns:
    """The effects of the full model, the mean first. One that the genotypes cannot show is all zero."""
    if diallelic(data):
        a, b = joint.sum(axis=1), joint.sum(axis=0)
        distinct = distinct_effects(options.parameterization, a, b)
        # A monomorphic locus has no columns that count, so any frequencies will do for it.
        a, b = (margin if np.count_nonzero(margin) > 1 else np.full(3, 1 / 3) for margin in (a, b))
        design = design_matrix(options.parameterization, a, b)[3 * layout.a + layout.b] * distinct
        columns = dict(zip(EFFECTS, design.T, strict=True))
    else:
        of_a = _indicators("a", data.a, layout.a, layout.counts)
        of_b = _indicators("b", data.b, layout.b, layout.counts)
        pairs = {f"{a}:{b}": of_a[a] * of_b[b] for a in of_a for b in of_b if of_a[a] @ of_b[b]}
        columns = {"mean": np.ones(len(layout.counts))} | of_a | of_b | pairs

    named = (*options.tested, *(options.full_model or ()))
    if unknown := [name for name in named if name == "mean" or name not in columns]:
        known = ", ".join(list(columns)[1:13]) + (", and so on" if len(columns) > 13 else "")
        raise NoAnswerError(f"These loci have no genetic effect {unknown[0]!r}. Theirs are {known}.")
    if options.full_model is None:
        return columns
    return {name: column for name, column in columns.items() if name in ("mean", *named)}


def _factor(genotypes: Ints) -> Floats:
    return np.asarray(genotypes[:, None] == np.unique(genotypes), dtype=np.float64)


def _indicators(prefix: str, locus: Locus, genotypes: Ints, counts: Floats) -> Columns:
    commonest = np.bincount(genotypes, counts).argmax()
    return {
        f"{prefix}[{locus.labels[genotype]}]": (genotypes == genotype).astype(np.float64)
        for genotype in np.unique(genotypes)
        if genotype != commonest
    }
