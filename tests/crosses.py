"""Crosses simulated meiosis by meiosis, as R/qtl files."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tests.inputs.reading import upload
from twolocus.engine.data.loading import Loader
from twolocus.engine.scan.request import PairScanRequest

QUANTITATIVE, BINARY = {"column": "y", "type": "quantitative"}, {"column": "y", "affected": 1}
INBREEDING = {
    "dh": lambda r: r,
    "riself": lambda r: 2 * r / (1 + 2 * r),
    "risib": lambda r: 4 * r / (1 + 6 * r),
}


@dataclass(frozen=True)
class SimulatedCross:
    markers: pd.DataFrame
    """The chromosome and the position of each, by name."""
    copies: pd.DataFrame
    """Of allele B. A male counts his one X twice."""
    calls: pd.DataFrame
    traits: pd.DataFrame

    def __getitem__(self, marker):
        return self.copies[marker].to_numpy()

    def with_traits(self, **traits):
        return replace(self, traits=self.traits.assign(**traits))

    def hiding(self, hidden, markers=None):
        """`hidden` marks samples, or samples by markers."""
        calls, markers = self.calls.copy(), list(self.calls if markers is None else markers)
        calls[markers] = np.where(np.reshape(hidden, (len(calls), -1)), "-", calls[markers])
        return replace(self, calls=calls)

    def at_random(self, rng, share):
        return self.hiding(rng.random(self.calls.shape) < share)

    def tails_typed(self, tail, markers=None):
        ranks = self.traits.y.rank(pct=True, method="first").to_numpy()
        return self.hiding((ranks > tail) & (ranks <= 1 - tail), markers)

    def taking(self, rows):
        parts = {
            name: getattr(self, name).iloc[rows].reset_index(drop=True)
            for name in ("copies", "calls", "traits")
        }
        return replace(self, **parts)

    def spelt(self, spelling):
        return replace(self, calls=self.calls.replace(spelling))

    def without(self, *markers):
        return replace(
            self, markers=self.markers.drop(list(markers)), calls=self.calls.drop(columns=list(markers))
        )

    def csv(self):
        return pd.concat([self.markers.T, pd.concat([self.traits, self.calls], axis=1).astype(object)])[
            [*self.traits, *self.calls]
        ].to_csv(index=False)

    def dataset(self):
        return upload({"cross.csv": self.csv()})

    def table(self):
        """With no map."""
        return pd.concat([self.traits, self.calls], axis=1)


def simulated(rng, kind="f2", size=200, chromosomes=3, markers=5, spacing=15, *, x=False, directions=1):
    """Marker j of chromosome c is named `c_j`, from 0. With `x`, there are both sexes."""
    male, reverse = rng.random(size) < 0.5, rng.integers(0, directions, size)
    places, copies = {}, {}
    for name in [*map(str, range(1, chromosomes + 1)), *["X"] * x]:
        positions = np.append(0, np.cumsum(rng.uniform(0.5, 1.5, markers - 1) * spacing)).round(1)
        r = -np.expm1(-np.diff(positions, prepend=-1e9) / 50) / 2
        r = INBREEDING.get(kind, lambda r: r)(r)
        one, other = np.cumsum(rng.random((2, size, markers)) < r, axis=2) % 2
        if kind in INBREEDING:
            counts = 2 * one
        elif name == "X":
            counts = one + np.where(male[:, None], one, reverse[:, None])
        else:
            counts = one + other * (kind == "f2")
        places |= {f"{name}_{j}": (name, position) for j, position in enumerate(positions)}
        copies |= {f"{name}_{j}": column for j, column in enumerate(counts.T)}
    traits = {"y": rng.normal(size=size)} | ({"sex": np.where(male, "m", "f"), "pgm": reverse} if x else {})
    frame = pd.DataFrame(copies)
    calls = pd.DataFrame(np.array(list("AHB"))[frame], columns=frame.columns)
    return SimulatedCross(pd.DataFrame(places).T, frame, calls, pd.DataFrame(traits))


def cross_of(dataset, design=None):
    request = PairScanRequest(dataset_id=dataset.id, trait=QUANTITATIVE, design=design)
    return Loader(request, dataset).cross
