"""Choosing the scale to cluster on, and the samples to leave out on it."""

import math
from dataclasses import dataclass

import numpy as np

from twolocus.engine.arrays import Flags, Ints
from twolocus.engine.clustering.curves import bending
from twolocus.engine.clustering.measurements import AS_MEASURED, Measurements
from twolocus.engine.clustering.mixture import quick_fit
from twolocus.engine.clustering.outliers import LEFT_OUT, ORDINARY
from twolocus.engine.clustering.refinement import refined
from twolocus.engine.clustering.search import quick_search
from twolocus.engine.clustering.trait import GroupedTrait

HANDICAPS = {AS_MEASURED: 0.0, "log": 3.0, "sqrt": 6.0}
"""In log-likelihood. At worst, about one normal data set in a hundred makes up a handicap of 3."""
OF_OUTLIER = 4.0
"""The handicap for each, since one scale's outliers may be another's ordinary values."""
MOST_COMPONENTS = 6


@dataclass(frozen=True)
class ScaleReading:
    """What becomes of the data on one scale."""

    transform: str
    verdicts: Ints
    """On each value, as an outlier."""
    curves: list[int]
    """The columns of the covariates whose effects bend."""

    @classmethod
    def of(cls, data: Measurements, transform: str) -> "ScaleReading":
        data = data.positive() if transform == "log" else data
        verdicts, every = data.verdicts(transform), range(len(data.names))
        if not every:
            return cls(transform, verdicts, [])
        told = data.with_curves(every).among((verdicts == ORDINARY) & (data.sides == 0))
        curves = bending(told.groups, told.on_scale(transform), *np.hsplit(told.covariates, 2))
        return cls(transform, data.with_curves(curves).verdicts(transform) if curves else verdicts, curves)


@dataclass(frozen=True)
class Screening:
    """Making one calls no kernel."""

    data: Measurements
    readings: list[ScaleReading]
    """On each scale that the data could have."""
    robust: bool

    @classmethod
    def of(cls, data: Measurements, transform: str | None = None, *, robust: bool = True) -> "Screening":
        if not robust:
            return cls(
                data,
                [ScaleReading(transform or AS_MEASURED, np.full(len(data.values), ORDINARY), [])],
                robust,
            )
        data = data.with_piles_censored()
        return cls(
            data,
            [ScaleReading.of(data, each) for each in ([transform] if transform else data.transforms())],
            robust,
        )

    @property
    def suspects(self) -> Flags:
        return np.asarray(np.any([each.verdicts != ORDINARY for each in self.readings], axis=0))

    def settled(self) -> tuple[ScaleReading, Measurements, GroupedTrait]:
        """The best reading, with the samples that it keeps and their trait."""
        best = self.readings[0]
        if len(self.readings) > 1:
            # Every scale has to explain the same values, and each visit counts, since its Jacobian does.
            shared = self.data.unrelated().positive()
            best = max(
                self.readings,
                key=lambda each: _evidence(shared.with_curves(each.curves).among(~self.suspects), each),
            )
        data = self.data.positive() if best.transform == "log" else self.data
        data = data.with_curves(best.curves).among(best.verdicts != LEFT_OUT)
        return best, data, data.trait(best.transform, robust=self.robust)


def _evidence(data: Measurements, reading: ScaleReading) -> float:
    """How well a normal mixture on this scale explains the values as measured, by BIC.

    Its clusters have their own SDs, so normal clusters with wider SDs at higher means are left as they are.
    """
    trait = data.trait(transform := reading.transform)
    heights = quick_search(trait.cells, False, min(MOST_COMPONENTS, trait.group_count))[0]
    costs = math.log(trait.sample_size) * (3 * np.arange(len(heights)) + len(data.names)) / 2
    best = int((heights - costs).argmax())
    height = refined(trait, quick_fit(trait.cells, best + 1), tolerance=1e-2).mixture.penalized_log_likelihood
    units = data.log_jacobian(transform) - np.count_nonzero(data.sides == 0) * math.log(trait.scale)
    handicap = HANDICAPS[transform] + OF_OUTLIER * np.count_nonzero(reading.verdicts)
    return float(height - costs[best] + units - handicap)
