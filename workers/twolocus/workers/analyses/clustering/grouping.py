"""A request's data as the trait of each joint genotype."""

from dataclasses import dataclass

import numpy as np

from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.clustering.cells import pool
from twolocus.engine.clustering.trait import GroupedTrait, from_samples, from_summaries
from twolocus.workers import limits
from twolocus.workers.analyses.clustering.request import GenotypeClusteringRequest
from twolocus.workers.errors import InputError, blaming
from twolocus.workers.observations.accounting import Account
from twolocus.workers.observations.loading import LOCUS_ROLES, load_observations
from twolocus.workers.observations.loci import LocusEcho
from twolocus.workers.tables.dataset import Dataset


class ClusteringAccount(Account):
    c: LocusEcho | None = None
    d: LocusEcho | None = None
    e: LocusEcho | None = None
    f: LocusEcho | None = None


@dataclass(frozen=True)
class Grouping:
    trait: GroupedTrait
    genotypes: list[list[str]]
    """Each group's genotype at each locus."""
    account: ClusteringAccount


def load_grouping(request: GenotypeClusteringRequest, dataset: Dataset | None) -> Grouping:
    data = load_observations(request, dataset, trait_types=("quantitative",), diallelic=False)
    loci = data.loci
    account = ClusteringAccount(
        **dict(data.account) | dict(zip(LOCUS_ROLES, (locus.echo for locus in loci), strict=False))
    )
    joint, groups = np.unique([locus.codes for locus in loci], axis=1, return_inverse=True)
    if not 2 <= joint.shape[1] <= limits.CLUSTERED_GENOTYPES:
        message = f"Clustering takes 2 to {limits.CLUSTERED_GENOTYPES:,} genotypes, and these data have {joint.shape[1]:,}."
        raise InputError(message, "/a")
    genotypes = [
        [locus.echo.genotypes[code] for locus, code in zip(loci, codes, strict=True)] for codes in joint.T
    ]
    if data.summarised:
        _require_sds(request)
        trait = _of_cells(np.array([data.sizes, data.values, data.squares]), groups.ravel())
    else:
        trait = _of_samples(groups.ravel(), data.values, data.covariates, data.covariate_names)
    return Grouping(trait, genotypes, account)


def _require_sds(request: GenotypeClusteringRequest) -> None:
    for index, cell in enumerate(request.cells or []):
        if cell.sd is None and cell.total > 1:
            raise InputError("Clustering needs the sd of every cell of two or more.", f"/cells/{index}/sd")


def _of_cells(cells: Floats, groups: Ints) -> GroupedTrait:
    # Pooling about one of the means keeps equal means exactly equal.
    origin = cells[1, 0]
    sizes, offsets, squares = pool(cells - np.array([[0], [origin], [0]]), groups, int(groups.max()) + 1)
    with blaming("/cells"):
        return from_summaries(sizes, origin + offsets, np.sqrt(squares / np.maximum(sizes - 1, 1)))


def _of_samples(groups: Ints, values: Floats, covariates: Floats, names: list[str]) -> GroupedTrait:
    if covariates.size > limits.CLUSTERING_COVARIATE_VALUES:
        message = f"Samples times covariate terms come to {covariates.size:,}; the limit is {limits.CLUSTERING_COVARIATE_VALUES:,}."
        raise InputError(message, "/covariates")
    with blaming("/covariates" if names and np.ptp(values) else "/trait"):
        return from_samples(groups, values, covariates, names)
