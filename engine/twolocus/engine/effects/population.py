"""How common each of the nine genotype pairs is."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from twolocus.engine.arrays import Floats
from twolocus.engine.errors import NoAnswerError

Cross = Literal["f2", "backcross"]


@dataclass(frozen=True)
class Population:
    joint: Floats
    """3 × 3, summing to 1."""

    def __post_init__(self) -> None:
        for name, frequencies in (("A", self.a), ("B", self.b)):
            if np.count_nonzero(frequencies) < 2:
                raise NoAnswerError(
                    f"Locus {name} has one genotype only, so it has no effects. "
                    "Give at least two of its genotypes a frequency above 0."
                )

    @classmethod
    def independent(cls, a: Floats, b: Floats) -> "Population":
        return cls(np.outer(a / a.sum(), b / b.sum()))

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
