"""Named patterns of high and low cells."""

import math
import re

import numpy as np

from twolocus.engine.arrays import Floats
from twolocus.engine.errors import InputError
from twolocus.engine.links import Link
from twolocus.engine.models.model import Model, phenotypic_variance
from twolocus.engine.models.population import Population

CHECKERBOARD = 0b101_010_101


def pattern(name: str) -> Floats:
    """0 for a low cell and 1 for a high one.

    `M0` to `M511` are the models of Li and Reich (2000), whose number is the table read row by row as binary
    digits. The `checkerboard` is low where exactly one locus is heterozygous. The `diagonal` is high in its
    two corners, and half as high in its centre.
    """
    if name == "diagonal":
        return np.diag([1.0, 0.5, 1.0])
    if name == "checkerboard":
        number = CHECKERBOARD
    elif re.fullmatch(r"M[0-9]{1,3}", name) and int(name[1:]) < 512:
        number = int(name[1:])
    else:
        raise InputError(
            f"There is no pattern {name!r}. Use checkerboard, diagonal, or M0 to M511.", "/model"
        )
    return np.array(list(f"{number:09b}"), dtype=np.float64).reshape(3, 3)


def with_levels(
    name: str, low: float, high: float, link: Link | None = None, residual_sd: float | None = None
) -> Model:
    """The levels are on the scale of the link."""
    shape = pattern(name)
    return Model(low * (1 - shape) + high * shape, link, residual_sd)


def with_heritability(
    name: str, heritability: float, population: Population, link: Link | None = None, **level: float | None
) -> Model:
    """The pattern, stretched to a broad-sense heritability on the scale of the link."""
    shape = pattern(name)
    if np.ptp(shape[population.joint > 0]) == 0:
        raise InputError(
            f"{name} is flat in this population, so its heritability is 0 at any levels.", "/model"
        )
    centred = shape - population.mean(shape)
    phenotypic, level["residual_sd"] = phenotypic_variance(heritability, link, level)
    deviations = centred * math.sqrt(heritability * phenotypic / population.mean(centred**2))
    return Model.from_deviations(deviations, population, link, **level)
