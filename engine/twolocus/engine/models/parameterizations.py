"""The seven ways to write a 3 × 3 table as nine effects."""

from typing import Literal, get_args

import numpy as np

from twolocus.engine.arrays import Flags, Floats

Parameterization = Literal[
    "f2", "f_infinity", "unweighted", "g2a", "noia_functional", "noia_statistical", "genotype"
]

EFFECTS = ("mean", "add_a", "dom_a", "add_b", "dom_b", "add_add", "add_dom", "dom_add", "dom_dom")
GENETIC_EFFECTS = EFFECTS[1:]
INTERACTION_EFFECTS = EFFECTS[5:]

PARAMETERIZATIONS: tuple[Parameterization, ...] = get_args(Parameterization)
FREQUENCY_FREE: tuple[Parameterization, ...] = ("f2", "f_infinity", "unweighted", "genotype")

# Which column of each locus (constant, add, dom) goes into each effect.
COLUMN_OF_A = [0, 1, 2, 0, 0, 1, 1, 2, 2]
COLUMN_OF_B = [0, 0, 0, 1, 2, 1, 2, 1, 2]


def design_matrix(parameterization: Parameterization, a: Floats, b: Floats) -> Floats:
    """The nine cells, row by row, against `EFFECTS`. `a` and `b` are genotype frequencies."""
    columns_a = locus_columns(parameterization, a)[:, COLUMN_OF_A]
    columns_b = locus_columns(parameterization, b)[:, COLUMN_OF_B]
    return (columns_a[:, None] * columns_b[None]).reshape(9, 9)


def distinct_effects(parameterization: Parameterization, a: Floats, b: Floats) -> Flags:
    """Which `EFFECTS` exist. A locus with two genotypes has one contrast, which `add` then stands for."""

    def of_locus(frequencies: Floats) -> Flags:
        genotypes = np.count_nonzero(frequencies)
        # The genotype form's first column marks the heterozygote, so two homozygotes differ in its second.
        second = parameterization == "genotype" and frequencies[1] == 0
        return np.array([True, genotypes > 1 + second, genotypes > 2 - second])

    return of_locus(a)[COLUMN_OF_A] & of_locus(b)[COLUMN_OF_B]


def locus_columns(parameterization: Parameterization, frequencies: Floats) -> Floats:
    """One locus's three genotypes against (constant, add, dom)."""
    f0, f1, f2 = frequencies
    p, q = f0 + f1 / 2, f2 + f1 / 2
    add = [-1, 0, 1] if parameterization in FREQUENCY_FREE else [-2 * q, 1 - 2 * q, 2 - 2 * q]
    match parameterization:
        case "f2":
            dom = [-1 / 2, 1 / 2, -1 / 2]
        case "f_infinity":
            dom = [0, 1, 0]
        case "unweighted":
            dom = [-1 / 3, 2 / 3, -1 / 3]
        case "g2a":
            dom = [-2 * q * q, 2 * p * q, -2 * p * p]
        case "noia_functional":
            dom = [-f1, 1 - f1, -f1]
        case "noia_statistical":
            # This is f0 + f2 − (f0 − f2)², written so that nothing cancels when an allele is rare.
            variance = f1 * (f0 + f2) + 4 * f0 * f2
            dom = [-2 * f1 * f2 / variance, 4 * f0 * f2 / variance, -2 * f0 * f1 / variance]
        case "genotype":
            add, dom = [0, 1, 0], [0, 0, 1]
    return np.array([[1, 1, 1], add, dom], dtype=np.float64).T
