"""A second term for a covariate whose effect bends, as a dose's does on the log of a concentration."""

import numpy as np
from scipy import special

from twolocus.engine import spans
from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.cells import MEAN, summarise

STRAIGHT = 0.01
"""The chance that any covariate is taken to bend when none does."""
FEWEST_SPARE_SAMPLES = 20


def curves_of(name: str, values: Floats) -> dict[str, Floats]:
    """By the names of their terms."""
    return {
        f"log({name})": np.log(np.where(values > 0, values, np.nan)),
        f"{name}^2": values.clip(-1e150, 1e150) ** 2,
    }


def curve_of(name: str, values: Floats) -> tuple[str, Floats]:
    """Its log if it is positive, and else its square."""
    return next(each for each in curves_of(name, values).items() if not np.isnan(each[1]).any())


def bending(groups: Ints, values: Floats, covariates: Floats, curves: Floats) -> list[int]:
    """The columns whose curves explain more of the values within genotypes, by a test that allows any spread."""
    df = len(groups) - len(set(groups.tolist())) - covariates.shape[1]
    columns = np.flatnonzero([len(np.unique(each)) > 2 for each in covariates.T])
    if not len(columns) or df - len(columns) < FEWEST_SPARE_SAMPLES:
        return []
    every = np.column_stack([values, curves[:, columns], covariates])
    every -= np.column_stack([summarise(groups, each)[MEAN] for each in every.T])[groups]
    every /= spans.column_sizes(every)
    basis, found = spans.range_of(every[:, 1 + len(columns) :]), []
    rest = every[:, : 1 + len(columns)] - basis @ (basis.T @ every[:, : 1 + len(columns)])
    for _ in columns:
        residuals, lengths = rest[:, 0], np.linalg.norm(rest[:, 1:], axis=0)
        directions = rest[:, 1:] / np.where(lengths > 1e-3, lengths, np.inf)
        slopes = residuals @ directions
        errors = np.linalg.norm(directions * residuals[:, None], axis=0)
        evidence = np.abs(slopes) / (errors * np.sqrt(len(groups) / df) + 1e-9)
        if evidence[best := int(evidence.argmax())] < -special.stdtrit(df, STRAIGHT / 2 / len(columns)):
            break
        found.append(int(columns[best]))
        rest -= np.outer(directions[:, best], directions[:, best] @ rest)
    return sorted(found)
