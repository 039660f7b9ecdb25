"""A finished clustering, in the units of its result."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.cells import MEAN, SIZE, SQUARES, pool, sample_sds, summarise
from twolocus.engine.clustering import remarks
from twolocus.engine.clustering.activity import Activities
from twolocus.engine.clustering.agreement import compared
from twolocus.engine.clustering.grouping import Grouping
from twolocus.engine.clustering.hypotheses import p_value_of_means
from twolocus.engine.clustering.measurements import AS_MEASURED
from twolocus.engine.clustering.model import ClusterModel
from twolocus.engine.clustering.partition import Partition
from twolocus.engine.clustering.prediction import BETWEEN_LOCI, ClusterMembership
from twolocus.engine.clustering.result import (
    ClusteredGenotype,
    ClusteringStep,
    CovariateSlope,
    GenotypeCluster,
    GenotypeClusteringResult,
    Placement,
    ReferenceCovariate,
    TraitValue,
)
from twolocus.engine.clustering.summaries import variance_explained

MOST_VALUES = 50
SIDES = {-1: "below", 0: None, 1: "above"}


@dataclass(frozen=True)
class Clustering:
    grouping: Grouping
    steps: list[ClusteringStep]
    partition: Partition
    model: ClusterModel

    @cached_property
    def labels(self) -> Ints:
        """Each genotype's cluster."""
        merging = self.model.merging
        if merging.shape[1] == len(merging):
            return self.partition.labels
        return np.asarray((self.partition.memberships @ merging).argmax(axis=1))

    def result(self, stability: Floats | None) -> GenotypeClusteringResult:
        grouping, trait, request = self.grouping, self.partition.trait, self.grouping.request
        (fitted, count), names = self.model.merging.shape, list(map(BETWEEN_LOCI.join, grouping.genotypes))
        pooled, activities = pool(trait.cells, self.labels, count), Activities(grouping, self.partition)
        explained = variance_explained(pooled) if len(set(self.labels)) > 1 else 0.0
        placed = np.array([each.chances for each in self.model.genotypes]) @ self.model.merging
        exact = trait.sample_size - (np.count_nonzero(trait.samples.depths) if trait.samples else 0)
        height = self.partition.mixture.penalized_log_likelihood - exact * math.log(trait.scale)
        return GenotypeClusteringResult(
            **dict(grouping.account),
            **self._p_values(count),
            cluster_count=count,
            fitted_cluster_count=fitted if fitted > count else None,
            penalized_log_likelihood=height + grouping.log_jacobian if request.method == "mixture" else None,
            variance_explained=explained,
            variance_explained_by_genotypes=variance_explained(trait.cells),
            clusters=list(self._clusters(names, pooled[SIZE])),
            reference_covariates=[
                ReferenceCovariate(
                    name=each.name, **{"level": each.levels[0]} if each.levels else {"value": each.value}
                )
                for each in grouping.covariates
            ],
            genotypes=list(self._genotypes(names, placed, stability)),
            steps=self.steps,
            covariates=[
                CovariateSlope(**dict(term), log_sd_slope=term.spread_slope / term.sd or None)
                for term in trait.slopes
            ],
            alleles=list(activities.effects()),
            graded=activities.fit(),
            reference_groups=grouping.reference and compared(grouping.reference, names, self.labels, placed),
            model=self.model.model_dump(mode="json", exclude_none=True),
            notes=[
                *remarks.on_test(trait, request, self.steps, fitted),
                *remarks.on_clusters(request, pooled, stability),
                *remarks.on_censoring(trait, names),
            ],
        )

    def _p_values(self, count: int) -> dict[str, Any]:
        if not self.steps:
            return {}
        tested = self.grouping.request.method == "mixture" and count > 1
        return {
            "p_value": self.steps[0].p_value,
            "p_value_standard_error": self.steps[0].p_value_standard_error,
            "p_value_asymptotic": p_value_of_means(self.grouping.trait),
            "cluster_count_p_value": self.steps[count - 2].summed_p_value if tested else None,
        }

    def _clusters(self, names: list[str], sizes: Floats) -> Iterator[GenotypeCluster]:
        trait, merging = self.partition.trait, self.model.merging
        ranges, weights = self.model.cluster_ranges(merging), self.partition.mixture.weights @ merging
        sides: Floats | Ints = np.zeros(len(sizes))
        if trait.samples:
            sides = np.bincount(self.labels[trait.samples.groups], np.sign(trait.samples.depths), len(sizes))
        for k, (mean, sd) in enumerate(zip(*self._cluster_moments(), strict=True)):
            yield GenotypeCluster(
                cluster=k + 1,
                mean=mean,
                sd=sd,
                **dict(zip(("median", "lower", "upper"), ranges[k], strict=True)),
                censored=SIDES[int(np.sign(sides[k])) * (2 * abs(sides[k]) > sizes[k])],
                weight=weights[k],
                sample_size=int(sizes[k]),
                sample_share=sizes[k] / trait.sample_size,
                genotypes=[names[g] for g in np.flatnonzero(self.labels == k)],
            )

    def _cluster_moments(self) -> tuple[Floats, list[float | None]]:
        """Those of the components or, back in the units that were sent, of the samples by their memberships."""
        (cells, centre, unit), mixture, merging = self._cells, self.partition.mixture, self.model.merging
        if self.grouping.request.method == "rpm":
            pooled = pool(cells, self.labels, merging.shape[1])
            return centre + unit * pooled[MEAN], sample_sds(pooled, unit)
        if self._goes_back:
            shares = cells[SIZE, :, None] * (self.partition.memberships @ merging + 1e-200)
            means, variances = cells[MEAN], cells[SQUARES] / cells[SIZE]
        else:
            shares = self.model.of_components("share")[:, None] * merging
            means, variances = mixture.means, mixture.variances
        shares = shares / shares.sum(axis=0)
        spreads = (shares * (variances[:, None] + (means[:, None] - means @ shares) ** 2)).sum(axis=0)
        return centre + unit * (means @ shares), (unit * np.sqrt(spreads)).tolist()

    def _genotypes(
        self, names: list[str], placed: Floats, stability: Floats | None
    ) -> Iterator[ClusteredGenotype]:
        (cells, centre, unit), memberships = self._cells, self.partition.memberships @ self.model.merging
        for g, sd in enumerate(sample_sds(cells, unit)):
            borrows = self.model.allele_variance > 0
            yield ClusteredGenotype(
                name=names[g],
                by_locus=self.grouping.genotypes[g],
                sample_size=int(cells[SIZE, g]),
                mean=centre + unit * cells[MEAN, g],
                sd=sd,
                cluster=int(self.labels[g]) + 1,
                memberships=ClusterMembership.list_of(memberships[g]),
                placement=Placement(
                    cluster=int(placed[g].argmax() if borrows else self.labels[g]) + 1,
                    memberships=ClusterMembership.list_of(placed[g]),
                ),
                stability=None if stability is None else stability[g],
                values=self._values(g),
            )

    def _values(self, group: int) -> list[TraitValue]:
        trait = self.partition.trait
        if (samples := trait.samples) is None:
            return []
        own = slice(*samples.edges[group : group + 2])
        values, depths = samples.values[own] - samples.depths[own], samples.depths[own]
        places = np.linspace(0, len(values) - 1, min(len(values), MOST_VALUES)).round().astype(np.int64)
        picks = np.lexsort((depths, values))[places]
        shown = (
            self.model.in_units(values[picks])
            if self._goes_back
            else trait.centre + trait.scale * values[picks]
        )
        sides = np.sign(depths[picks]).tolist()
        return [
            TraitValue(value=value, censored=SIDES[side])
            for value, side in zip(shown.tolist(), sides, strict=True)
        ]

    @property
    def _goes_back(self) -> bool:
        return bool(self.grouping.account.transform_chosen) and self.grouping.scale.transform != AS_MEASURED

    @cached_property
    def _cells(self) -> tuple[Floats, float, float]:
        """With the centre and the unit that turn them into those of the result."""
        trait = self.partition.trait
        if not self._goes_back or trait.samples is None:
            return trait.cells, trait.centre, trait.scale
        values = self.model.in_units(trait.samples.values)
        return summarise(trait.samples.groups, values / values.max()), 0.0, float(values.max())
