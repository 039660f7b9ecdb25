"""A column as an exposure, which stands in for locus B."""

import re
from dataclasses import dataclass

import numpy as np

from twolocus.engine.arrays import Flags, Floats
from twolocus.engine.cells import MEAN, summarise
from twolocus.engine.data.covariates import Covariate
from twolocus.engine.data.labels import level_of
from twolocus.engine.data.loci import CodedLocus, LocusEcho
from twolocus.engine.data.request import Exposure
from twolocus.engine.data.table import examples
from twolocus.engine.errors import InputError

UNEXPOSED = re.compile(r"0|no?|none|never.*|non.+|un(exposed|treated)|false|control|placebo|vehicle|absent")


@dataclass(frozen=True)
class Gradient:
    """A continuous exposure. Its two classes stand for two levels, and a sample lies on the line through them."""

    low: float
    high: float
    shares: Floats
    """Each sample's exposure, as 0 at the low level and 1 at the high."""


def code_exposure(
    read: Covariate, exposure: Exposure, used: Flags, other: CodedLocus
) -> tuple[CodedLocus, Gradient | None]:
    """Among the samples in use, to which `other` is already restricted."""
    values, name = read.values[used], exposure.name or read.name
    seen, codes = np.unique(values, return_inverse=True)
    if len(seen) < 2:
        raise InputError(f"Every sample has the same {name}.", "/exposure")
    if read.levels or len(seen) == 2:
        labels = [read.levels[int(value)] if read.levels else f"{value:.15g}" for value in seen]
        first = _reference(labels, np.bincount(codes).argmax() if read.levels else 0, exposure.reference)
        labels.insert(0, labels.pop(first))
        return _as_locus(name, labels, np.where(codes == first, 0, codes + (codes < first))), None
    if exposure.reference is not None:
        raise InputError(f"{name} is continuous, so it has no reference category.", "/exposure/reference")
    low, high = (float(values[side].mean()) for side in (values <= values.mean(), values > values.mean()))
    digits = next(digits for digits in range(3, 18) if f"{low:.{digits}g}" != f"{high:.{digits}g}")
    # Split within each genotype, so that every genotype whose exposure varies has both classes.
    shares = (values - low) / (high - low)
    upper = shares > summarise(other.codes, shares)[MEAN][other.codes] + 1e-9
    labels = [f"low ({low:.{digits}g})", f"high ({high:.{digits}g})"]
    if not upper.any():
        raise InputError(f"The genotype determines {name}, so they cannot interact.", "/exposure")
    return _as_locus(name, labels, upper.astype(np.int64)), Gradient(low, high, shares)


def _reference(labels: list[str], otherwise: int | np.integer, wanted: str | None) -> int:
    keys = list(map(level_of, labels))
    if wanted is None:
        return next((place for place, key in enumerate(keys) if UNEXPOSED.fullmatch(key)), int(otherwise))
    if level_of(wanted) not in keys:
        raise InputError(f"No sample has {wanted!r}, only {examples(labels)}.", "/exposure/reference")
    return keys.index(level_of(wanted))


def _as_locus(name: str, labels: list[str], codes: np.ndarray) -> CodedLocus:
    return CodedLocus(codes, LocusEcho(name=name, genotypes=labels, merges=[]), reference=0)
