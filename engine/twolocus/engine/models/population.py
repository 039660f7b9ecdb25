"""How common each of the nine genotype pairs is, and the ways in which a request says so."""

from dataclasses import dataclass
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from twolocus.engine.arrays import Floats
from twolocus.engine.errors import InputError
from twolocus.engine.schema import Label, Probability, RequestModel

Cross = Literal["f2", "backcross"]


@dataclass(frozen=True)
class Population:
    joint: Floats
    """3 × 3, summing to 1."""

    @classmethod
    def of(cls, joint: Floats, pointer: str = "/population") -> "Population":
        for name, frequencies in (("A", joint.sum(axis=1)), ("B", joint.sum(axis=0))):
            if np.count_nonzero(frequencies) < 2:
                raise InputError(
                    f"Locus {name} has one genotype only, so it has no effects. "
                    "Give at least two of its genotypes a frequency above 0.",
                    pointer,
                )
        return cls(joint)

    @classmethod
    def independent(cls, a: Floats, b: Floats) -> "Population":
        return cls.of(np.outer(a / a.sum(), b / b.sum()))

    @classmethod
    def of_cross(cls, cross: Cross, recombination_fraction: float = 0.5) -> "Population":
        """Offspring of an F1 in coupling phase. A backcross is to the parent that carries allele 1."""
        same, mixed = (1 - recombination_fraction) / 2, recombination_fraction / 2
        gametes = np.array([[same, mixed], [mixed, same]])
        mates = gametes if cross == "f2" else np.array([[1.0, 0.0], [0.0, 0.0]])
        joint = np.zeros((3, 3))
        for (a, b), frequency in np.ndenumerate(mates):
            joint[a : a + 2, b : b + 2] += frequency * gametes
        return cls(joint)

    @property
    def a(self) -> Floats:
        return np.asarray(self.joint.sum(axis=1))

    @property
    def b(self) -> Floats:
        return np.asarray(self.joint.sum(axis=0))

    @property
    def correlated(self) -> bool:
        return not np.allclose(self.joint, np.outer(self.a, self.b), rtol=1e-9, atol=0)

    def mean(self, table: Floats) -> float:
        return float((self.joint * table).sum())


def hardy_weinberg(frequency: float) -> Floats:
    """Genotype frequencies, from the frequency of allele 2."""
    return np.array([(1 - frequency) ** 2, 2 * frequency * (1 - frequency), frequency**2])


Number = Annotated[float, Field(ge=-1e30, le=1e30)]

SUM_TOLERANCE = 0.011
"""Frequencies that were rounded to two places still pass, and are rescaled."""

RAREST = 1e-15


class TableCell(RequestModel):
    a: Label
    """Copies of allele 2 at locus A: 0, 1 or 2."""
    b: Label
    value: Number


class LocusFrequencies(RequestModel):
    """Either `frequency`, or all three of `hom1`, `het` and `hom2`."""

    frequency: float | None = Field(None, ge=1e-6, le=1 - 1e-6)
    """That of allele 2, in Hardy-Weinberg equilibrium."""
    hom1: Probability | None = None
    het: Probability | None = None
    hom2: Probability | None = None

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        if [self.hom1, self.het, self.hom2].count(None) != (0 if self.frequency is None else 3):
            raise ValueError("Give either frequency, or all three of hom1, het and hom2.")
        return self

    def genotypes(self, pointer: str) -> Floats:
        if self.frequency is not None:
            return hardy_weinberg(self.frequency)
        return _normalised(np.array([self.hom1, self.het, self.hom2]), pointer)


class PopulationSpec(RequestModel):
    """Either `a` and `b`, for uncorrelated loci, or `joint`, or `cross`."""

    a: LocusFrequencies | None = None
    b: LocusFrequencies | None = None
    joint: list[TableCell] | None = Field(None, min_length=1, max_length=9)
    """The frequency of each pair of genotypes. Those left out do not occur."""
    cross: Literal["f2", "backcross"] | None = None
    """A backcross is to the parent with allele 1, so its genotypes are 0 and 1."""
    recombination_fraction: float | None = Field(None, ge=0, le=0.5)
    """Between the loci of a cross; by default they are unlinked."""

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        given = [name for name in ("a", "b", "joint", "cross") if getattr(self, name)]
        if given not in (["a", "b"], ["joint"], ["cross"]):
            raise ValueError("Give either a and b, or joint, or cross.")
        if self.recombination_fraction is not None and not self.cross:
            raise ValueError("recombination_fraction needs cross beside it.")
        return self

    def build(self) -> Population:
        if self.cross:
            fraction = self.recombination_fraction
            return Population.of_cross(self.cross, 0.5 if fraction is None else fraction)
        if self.a and self.b:
            return Population.independent(
                self.a.genotypes("/population/a"), self.b.genotypes("/population/b")
            )
        table = np.nan_to_num(read_table(self.joint or [], "/population/joint"))
        return Population.of(_normalised(table, "/population/joint"))


def population_for(spec: PopulationSpec | None, design: str | None) -> Population:
    """A design that is a cross stands for its population."""
    cross = design if design in ("f2", "backcross") else None
    if spec and cross and spec.cross != cross:
        raise InputError(f"The design is {cross}, so the population can only be that cross.", "/population")
    if not spec and not cross:
        raise InputError("Give the population, or a design that is a cross.", "/population")
    return (spec or PopulationSpec.model_validate({"cross": cross})).build()


def read_table(cells: list[TableCell], pointer: str) -> Floats:
    """3 × 3, with NaN for each cell that is not given."""
    table = np.full((3, 3), np.nan)
    for index, cell in enumerate(cells):
        for locus, label in (("a", cell.a), ("b", cell.b)):
            if label not in ("0", "1", "2"):
                message = "A model's genotypes are 0, 1 and 2, the copies of allele 2."
                raise InputError(message, f"{pointer}/{index}/{locus}")
        if not np.isnan(table[int(cell.a), int(cell.b)]):
            raise InputError(f"The cell a={cell.a}, b={cell.b} is given twice.", f"{pointer}/{index}")
        table[int(cell.a), int(cell.b)] = cell.value
    return table


def _normalised(frequencies: Floats, pointer: str) -> Floats:
    if ((frequencies != 0) & (frequencies < RAREST)).any():
        raise InputError(f"A frequency is 0, or at least {RAREST:g}.", pointer)
    if abs(frequencies.sum() - 1) > SUM_TOLERANCE:
        raise InputError(f"The frequencies sum to {frequencies.sum():.6g}, not to 1.", pointer)
    return frequencies / float(frequencies.sum())
