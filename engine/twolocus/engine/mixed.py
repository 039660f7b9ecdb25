"""How samples are related, and the mixed model that allows for it.

Each source of likeness is a matrix K that is zero between blocks of samples. The trait's covariance has a factor
I + λK for each. Whitening undoes those factors, after which least squares is generalised least squares.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import optimize

from twolocus.engine import spans
from twolocus.engine.arrays import Flags, Floats, Ints

LARGEST_LOG_RATIO = 14.0
"""Repeated rows may be identical, and then λ has no bound."""

AS_A_RULE = 0.8
NOBODY = -1


@dataclass(frozen=True)
class Blocks:
    """Blocks of one size, each with the eigenvectors and eigenvalues of its part of K."""

    members: Ints
    vectors: Floats
    values: Floats

    def scale(self, columns: Floats, ratio: float, power: float) -> None:
        """In place, by (I + ratio K) to this power. The last row of `columns` is NOBODY's, and stays zero."""
        along = self.vectors.swapaxes(1, 2) @ columns[self.members]
        columns[self.members] += self.vectors @ (along * ((1 + ratio * self.values) ** power - 1)[..., None])

    def among(self, places: Ints) -> "Blocks":
        members = places[self.members]
        if (members != NOBODY).all():
            return replace(self, members=members)
        factors = self.vectors * np.sqrt(self.values)[:, None] * (members != NOBODY)[..., None]
        vectors, lengths, _ = np.linalg.svd(factors, full_matrices=False)
        return Blocks(members, vectors * (members != NOBODY)[..., None], lengths**2)


Likeness = list[Blocks]


def members_by_size(groups: Ints) -> Iterable[Ints]:
    """For each size of group, a row of samples for each such group."""
    sizes, order = np.bincount(groups), np.argsort(groups, kind="stable")
    starts = np.cumsum(sizes) - sizes
    return (order[starts[sizes == size, None] + np.arange(size)] for size in np.unique(sizes[sizes > 0]))


def likeness_of_groups(groups: Ints) -> Likeness:
    """That of a random intercept."""
    return [
        Blocks(members, np.full((count, size, 1), size**-0.5), np.full((count, 1), float(size)))
        for members in members_by_size(groups)
        for count, size in [members.shape]
    ]


@dataclass(frozen=True)
class Relatedness:
    groupings: list[Ints] = field(default_factory=list)
    """Each sample's group in each way of grouping them, the smaller groups first."""
    by_markers: list[Likeness] = field(default_factory=list)
    inflation: float = 1.0
    """How many times the markers' kinship multiplies the variance of a correlation between two unlinked loci."""
    axes: Floats | None = None
    """Samples by the axes of ancestry that stand out among the markers."""

    def __bool__(self) -> bool:
        return bool(self.groupings or self.by_markers)

    def among(self, used: Flags | Ints) -> "Relatedness":
        """For these samples, or for all of them in this order."""
        places, rows = np.full(len(used), NOBODY), np.arange(len(used))[used]
        places[rows] = np.arange(len(rows))
        by_markers = [[blocks.among(places) for blocks in likeness] for likeness in self.by_markers]
        groupings = distinct_groupings(groups[rows] for groups in self.groupings)
        return Relatedness(
            groupings, by_markers, self.inflation, None if self.axes is None else self.axes[rows]
        )

    def ancestry(self, size: int) -> Floats:
        return np.empty((size, 0)) if self.axes is None else self.axes - self.axes.mean(axis=0)

    def within(self, classes: Ints) -> "Relatedness":
        """With each group's samples of one class as a group too, since groups may differ in their response."""
        parts = [groups * (classes.max() + 1) + classes for groups in self.groupings]
        return replace(self, groupings=distinct_groupings([*self.groupings, *parts]))

    def units(self, kinds: Ints) -> Ints:
        """Where groups are as a rule of one kind each, as a person's visits are, each such group is one unit."""
        units = samples = np.arange(len(kinds))
        for groups in self.groupings:
            firsts = np.unique(groups, return_index=True)[1][groups]
            uniform = (np.bincount(groups, kinds != kinds[firsts]) == 0)[groups]
            if uniform[firsts != samples].mean() >= AS_A_RULE:
                units = np.where(uniform, firsts, units)
        return np.unique(units, return_inverse=True)[1] if self.groupings else units

    def by_unit(self, kinds: Ints, columns: Floats) -> tuple[Flags, Floats]:
        """The first sample of each of the `units`, and for those the means of their unit's rows."""
        units = self.units(kinds)
        _, firsts, counts = np.unique(units, return_index=True, return_counts=True)
        kept = np.isin(np.arange(len(units)), firsts)
        return kept, np.column_stack([np.bincount(units, each) / counts for each in columns.T])[units[kept]]


def distinct_groupings(groupings: Iterable[Ints]) -> list[Ints]:
    """Those that join some samples but not all, each once and numbered from 0, the finest first."""
    found = defaultdict[int, list[Ints]](list)
    for labels in groupings:
        _, firsts, groups = np.unique(labels, return_index=True, return_inverse=True)
        if 1 < len(firsts) < len(groups) and not any(
            (other[firsts][groups] == other).all() for other in found[len(firsts)]
        ):
            found[len(firsts)].append(groups)
    return [groups for count in sorted(found, reverse=True) for groups in found[count]]


@dataclass(frozen=True)
class Correlation:
    """That of the samples' errors. With no layers they are independent."""

    layers: list[Likeness] = field(default_factory=list)
    ratios: list[float] = field(default_factory=list)
    """Each layer's λ."""
    likelihood_ratio: float = 0.0
    """Against independence."""

    def __bool__(self) -> bool:
        return bool(self.layers)

    @classmethod
    def fit(cls, relatedness: Relatedness, design: Floats, values: Floats) -> "Correlation":
        """By restricted maximum likelihood. A layer whose best λ is 0 is left out."""
        layers = [*map(likeness_of_groups, relatedness.groupings), *relatedness.by_markers]
        if not layers:
            return cls()
        basis = spans.range_of(design)
        residuals, df = values - basis @ (values @ basis), len(values) - basis.shape[1]
        if df < 2 or not np.abs(residuals).max() > 1e-12 * np.abs(values).max():
            return cls()
        columns = np.column_stack([basis, residuals / np.linalg.norm(residuals)])
        spectra = [np.concatenate([blocks.values.ravel() for blocks in layer]) for layer in layers]
        typical = np.array([spectrum @ spectrum / spectrum.sum() for spectrum in spectra])

        def ratios_at(point: Floats) -> list[float]:
            return list(map(float, np.expm1(point) / typical))

        def loss(point: Floats) -> float:
            ratios = ratios_at(point)
            whitened = cls(layers, ratios).whiten(columns)
            pivots = 2 * np.log(np.diag(np.linalg.cholesky(whitened.T @ whitened)))
            spread = sum(np.log1p(r * spectrum).sum() for r, spectrum in zip(ratios, spectra, strict=True))
            return float(spread + pivots[:-1].sum() + df * pivots[-1])

        bounds = [(0, LARGEST_LOG_RATIO)] * len(layers)
        best = optimize.minimize(
            loss, np.ones(len(layers)), bounds=bounds, options={"eps": 1e-6, "ftol": 1e-11}
        )
        kept = np.flatnonzero(best.x > 1e-3).tolist()
        return cls(
            [layers[index] for index in kept], [ratios_at(best.x)[index] for index in kept], -float(best.fun)
        )

    def whiten(self, columns: Floats) -> Floats:
        return self._scaled(columns, -0.5, range(len(self.layers)))

    def colour(self, columns: Floats) -> Floats:
        """Undoes `whiten`."""
        return self._scaled(columns, 0.5, range(len(self.layers))[::-1])

    def covary(self, columns: Floats) -> Floats:
        """Times the errors' covariance, in which each sample's own share is 1."""
        return self.colour(self._scaled(columns, 0.5, range(len(self.layers))))

    def scores(self, whitened: Floats) -> Floats:
        """The transpose of `whiten`. Of whitened residuals, it gives those that any further term is tested against."""
        return self._scaled(whitened, -0.5, range(len(self.layers))[::-1])

    def shared_variance(self, size: int) -> float:
        """About the share of the errors' variance that the layers account for."""
        traces = np.array([sum(blocks.values.sum() for blocks in layer) for layer in self.layers])
        return float(1 - 1 / np.prod(1 + traces * self.ratios / size))

    def _scaled(self, columns: Floats, power: float, order: range) -> Floats:
        if not self.layers:
            return columns
        padded = np.zeros((len(columns) + 1, columns[0].size))
        padded[:-1] = columns.reshape(len(columns), -1)
        for layer in order:
            for blocks in self.layers[layer]:
                blocks.scale(padded, self.ratios[layer], power)
        return padded[:-1].reshape(columns.shape)


INDEPENDENT = Correlation()
