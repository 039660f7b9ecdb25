"""The parts that the replies about effects share."""

from collections.abc import Sequence
from typing import Any

from twolocus.engine.arrays import Floats
from twolocus.engine.schema import ReplyModel


class GeneticFigures(ReplyModel):
    """One figure for each genetic effect. `add_dom` is additive at locus A and dominance at B."""

    add_a: float | None = None
    dom_a: float | None = None
    add_b: float | None = None
    dom_b: float | None = None
    add_add: float | None = None
    add_dom: float | None = None
    dom_add: float | None = None
    dom_dom: float | None = None


class EffectFigures(GeneticFigures):
    mean: float | None = None


class ComponentFigures(GeneticFigures):
    """With a multi-allelic locus, `locus_a`, `locus_b` and `interaction` stand in for the eight."""

    locus_a: float | None = None
    locus_b: float | None = None
    interaction: float | None = None


class VarianceTotals(ReplyModel):
    scale: str
    """trait, identity, logit or probit. Components, shares and heritability are all on this scale."""
    decomposition: str
    """orthogonal for uncorrelated loci, else joint."""
    additive: float | None = None
    """V_A"""
    dominance: float | None = None
    """V_D"""
    interaction: float
    """V_I"""
    genetic: float
    """V_G"""
    phenotypic: float | None = None


class WithVariance(ReplyModel):
    variance: VarianceTotals | None = None
    variance_components: ComponentFigures | None = None
    variance_shares: ComponentFigures | None = None
    """Of the phenotypic variance."""
    heritability: float | None = None
    """Broad-sense, of these two loci: V_G over the phenotypic variance."""
    narrow_heritability: float | None = None


class Covariance(ReplyModel):
    row: str
    column: str
    value: float


class CellValue(ReplyModel):
    a: str
    b: str
    value: float


def covariances(names: Sequence[str], matrix: Floats) -> list[Covariance]:
    """The upper triangle, with the diagonal."""
    values = matrix.tolist()
    return [
        Covariance(row=names[row], column=names[column], value=values[row][column])
        for row in range(len(names))
        for column in range(row, len(names))
    ]


def request_cells(table: Floats) -> list[dict[str, Any]]:
    """A table as the JSON of a request's `cells` or `joint`."""
    return [cell.to_dict() for cell in cell_values(table)]


def cell_values(table: Floats) -> list[CellValue]:
    return [
        CellValue(a=str(cell // 3), b=str(cell % 3), value=value) for cell, value in enumerate(table.flat)
    ]
