"""Splitting the genetic variance into components that sum to it, whatever the joint frequencies.

Effects enter in tiers: additive, dominance, additive by additive, the two mixed interactions, dominance by
dominance. Each tier is made orthogonal to those before it. Within a tier no effect goes first: they are
orthogonalised symmetrically (Löwdin). For uncorrelated loci neither step changes anything, and the result is
the NOIA decomposition of Álvarez-Castro and Carlborg (2007).
"""

from typing import Any

import numpy as np

from twolocus.engine.arrays import Floats
from twolocus.engine.links import LATENT_VARIANCE, Link
from twolocus.engine.models.parameterizations import GENETIC_EFFECTS, INTERACTION_EFFECTS, design_matrix
from twolocus.engine.models.population import Population
from twolocus.engine.models.replies import ComponentFigures, VarianceTotals, WithVariance

# Positions in GENETIC_EFFECTS.
TIERS = ([0, 2], [1, 3], [4], [5, 6], [7])

NEGLIGIBLE = 1e-7


def split_variance(
    components: dict[str, float],
    *,
    correlated: bool,
    link: Link | None,
    prevalence: float,
    residual: float | None,
) -> WithVariance:
    """`link` is None for a quantitative trait, whose phenotypic variance is unknown without a `residual`."""

    def total(*names: str) -> Any:
        parts = [components[name] for name in names if name in components]
        return sum(parts) if parts else None

    genetic, additive = sum(components.values()), total("add_a", "add_b")
    if link == "identity":
        phenotypic = max(prevalence * (1 - prevalence), genetic)
    elif link:
        phenotypic = max(genetic, 0) + LATENT_VARIANCE[link]
    else:
        phenotypic = 0.0 if residual is None else max(genetic, 0) + residual
    totals = VarianceTotals(
        scale=link or "trait",
        decomposition="joint" if correlated else "orthogonal",
        additive=additive,
        dominance=total("dom_a", "dom_b"),
        interaction=total("interaction", *INTERACTION_EFFECTS),
        genetic=genetic,
        phenotypic=phenotypic or None,
    )
    split = WithVariance(variance=totals, variance_components=ComponentFigures(**components))
    if phenotypic:
        split.variance_shares = ComponentFigures(**{name: v / phenotypic for name, v in components.items()})
        split.heritability, split.narrow_heritability = (
            genetic / phenotypic,
            additive and additive / phenotypic,
        )
    return split


def standard_columns(population: Population) -> Floats:
    """Nine cells against the genetic effects: uncorrelated columns of unit variance.

    The column of an effect that cannot vary in this population is zero.
    """
    root = np.sqrt(population.joint.reshape(9, 1))
    columns = design_matrix("noia_statistical", population.a, population.b)[:, 1:]
    columns = columns * _inverse_norms(root * columns)
    if not population.correlated:
        return columns
    standard = np.zeros((9, 8))
    for tier in TIERS:
        earlier = np.column_stack([np.ones(9), standard])
        new = columns[:, tier] - earlier @ ((root * earlier).T @ (root * columns[:, tier]))
        new *= _inverse_norms(root * new, NEGLIGIBLE)
        standard[:, tier] = new @ _symmetric_whitening(root * new)
    return standard


def standard_effects(table: Floats, population: Population) -> Floats:
    """The signed square roots of a table's variance components."""
    weighted = population.joint * (table - population.mean(table))
    return without_dust(weighted.ravel() @ standard_columns(population))


def without_dust(effects: Floats) -> Floats:
    """An effect that is 0 but for rounding becomes so exactly."""
    return np.where(np.abs(effects) < 1e-15 * np.abs(effects).max(), 0.0, effects)


def components(table: Floats, population: Population) -> dict[str, float]:
    return dict(zip(GENETIC_EFFECTS, (standard_effects(table, population) ** 2).tolist(), strict=True))


def component_maps(joint: Floats) -> dict[str, Floats]:
    """For each component, a matrix from the means of the cells that occur to effects whose squares add up to it."""
    weighted = (joint.reshape(9, 1) * standard_columns(Population(joint)))[joint.ravel() > 0]
    return dict(zip(GENETIC_EFFECTS, weighted.T[:, None], strict=True))


def factor_maps(joint: Floats) -> dict[str, Floats]:
    """The same, for two loci with any number of genotypes and their interaction."""
    a, b = np.nonzero(joint)
    weights = joint[a, b]
    root = np.sqrt(weights)
    deviations = root[:, None] * (np.eye(len(weights)) - weights)
    spans = []
    for codes in (a, b):
        indicators = codes[:, None] == np.unique(codes)[1:]
        spans.append(np.linalg.qr(root[:, None] * (indicators - weights @ indicators))[0])
    main = np.hstack(spans) @ _symmetric_whitening(np.hstack(spans))
    of_a, of_b = np.split(main.T @ deviations, [spans[0].shape[1]])
    return {"locus_a": of_a, "locus_b": of_b, "interaction": deviations - main @ main.T @ deviations}


def _inverse_norms(columns: Floats, smallest: float = 0.0) -> Floats:
    norms = np.linalg.norm(columns, axis=0)
    return np.asarray(np.divide(1, norms, out=np.zeros_like(norms), where=norms > smallest))


def _symmetric_whitening(columns: Floats) -> Floats:
    """The inverse square root of the columns' Gram matrix, over the directions they span."""
    _, lengths, directions = np.linalg.svd(columns, full_matrices=False)
    kept = lengths > NEGLIGIBLE
    return np.asarray((directions[kept].T / lengths[kept]) @ directions[kept])
