"""Simulated studies with known clusters, shared by the clustering checks, tests and benchmark."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

import twolocus as tl
from twolocus.engine.clustering.measurements import Measurements
from twolocus.engine.clustering.screening import Screening
from twolocus.engine.clustering.trait import from_samples
from twolocus.engine.mixed import Relatedness

ERRORS = {
    "normal": lambda random, size: random.normal(size=size),
    "t(5)": lambda random, size: random.standard_t(5, size) / np.sqrt(5 / 3),
    "exponential": lambda random, size: random.exponential(size=size) - 1,
    "log-normal": lambda random, size: (random.lognormal(size=size) - np.e**0.5) / np.sqrt(np.e**2 - np.e),
}
"""Each has mean 0 and variance 1."""

DIPLOTYPE_SIZES = [1] * 15 + [2] * 5 + [3] * 4 + [4, 4, 5, 6, 7, 8, 10, 12, 17, 21, 27]
"""158 samples in 35 groups, as in a CYP2D6 study."""
TWO_LOCUS_SHARES = np.outer([1, 2, 1], [1, 2, 1]).ravel() / 16


@dataclass(frozen=True)
class Study:
    """Groups are dealt at random to the clusters: evenly, unless `raised` says how many leave the first."""

    group_count: int
    errors: str = "normal"
    means: tuple[float, ...] = (0.0,)
    sds: tuple[float, ...] | float = 1.0
    raised: int | None = None
    covariates: bool = False
    medicated_sd: float = 1.0
    two_locus_samples: int = 200
    age_spread: float = field(default=0.0, repr=False)
    """The slope of the log SD on age. A study's repr seeds it, so this and `offset` vary the same draws."""
    offset: float = field(default=0.0, repr=False)
    """With enough, all values are positive, and a scale is chosen."""

    def draw(self, random):
        """Each group's cluster, and the arguments of `trait_of` and `clustered`."""
        if self.group_count == len(DIPLOTYPE_SIZES):
            sizes = DIPLOTYPE_SIZES
        else:
            sizes = 1 + random.multinomial(self.two_locus_samples - self.group_count, TWO_LOCUS_SHARES)
        groups, places = np.repeat(np.arange(self.group_count), sizes), random.permutation(self.group_count)
        clusters = places % len(self.means) if self.raised is None else (places < self.raised).astype(int)
        means, sds = np.array(np.broadcast_arrays(self.means, self.sds))[:, clusters[groups]]
        means = means + self.offset
        errors = sds * ERRORS[self.errors](random, len(groups))
        if not self.covariates:
            return clusters, (groups, means + errors)

        # Both covariates go with genotype, so leaving them out would show an effect that is not there.
        age = random.normal(size=self.group_count)[groups] + random.normal(size=len(groups))
        medicated = random.random(len(groups)) < random.uniform(0.05, 0.6, self.group_count)[groups]
        values = (
            means
            + 0.5 * age
            + medicated
            + errors * self.medicated_sd**medicated * np.exp(self.age_spread * age)
        )
        return clusters, (groups, values, np.column_stack([age, medicated]))


def _by_name(covariates):
    return {} if covariates is None else {f"x{i}": x for i, x in enumerate(np.c_[covariates].T.astype(float))}


def trait_of(groups, values, covariates=None):
    """The trait as the kernels take it."""
    named = _by_name(covariates)
    columns = np.column_stack(list(named.values())) if named else None
    return from_samples(np.asarray(groups), np.asarray(values, dtype=float), columns, list(named))


def diplotype(group):
    """Names that sort as their groups do."""
    return f"*1/*{group + 1}"


def clustered(groups, values, covariates=None, **fields):
    """The whole analysis, with seed 0 unless another is given."""
    named = _by_name(covariates)
    frame = pd.DataFrame({"gene": list(map(diplotype, groups)), "y": values, **named})
    return tl.cluster_genotypes(frame, a="gene", trait="y", covariates=list(named), **{"seed": 0} | fields)


def members(result):
    """The groups of each cluster."""
    return [[int(name.rpartition("*")[2]) - 1 for name in cluster.genotypes] for cluster in result.clusters]


def default_trait_of(groups, values, covariates=None):
    """The trait as a default request has it, on the scale that it chooses and without outliers."""
    named = _by_name(covariates)
    columns = np.column_stack([np.empty((len(values), 0)), *named.values()])
    data = Measurements(groups, values, np.zeros(len(values), np.int64), columns, list(named), Relatedness())
    return Screening.of(data).settled()[2]
