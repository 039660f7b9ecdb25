"""A request's data as the trait of each joint genotype."""

from dataclasses import dataclass

import numpy as np

from twolocus.engine.arrays import Flags, Floats, Ints
from twolocus.engine.clustering.cells import pool
from twolocus.engine.clustering.trait import GroupedTrait, from_samples, from_summaries
from twolocus.workers import limits
from twolocus.workers.analyses.clustering.request import FURTHER_LOCI, GenotypeClusteringRequest
from twolocus.workers.errors import InputError, blaming
from twolocus.workers.observations.accounting import Account, Ledger
from twolocus.workers.observations.loading import Observations, load_observations
from twolocus.workers.observations.loci import AMBIGUOUS, CodedLocus, LocusEcho, code_locus
from twolocus.workers.observations.request import Locus
from twolocus.workers.observations.sources import DatasetSource, ListSource, Source
from twolocus.workers.observations.variable import Variable, comparable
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
    entries = request.cells or request.samples or []
    source: Source = (
        DatasetSource(dataset) if dataset else ListSource("cells" if request.cells else "samples", entries)
    )
    further = _further_loci(request, source)
    own = {comparable(variable.column.name) for variable, _ in further.values()}
    recodes = [recode for recode in request.recode or [] if comparable(recode.column) not in own]
    data = load_observations(
        request.model_copy(update={"recode": recodes}),
        dataset,
        trait_types=("quantitative",),
        diallelic=False,
    )
    empty = {row for row, cell in enumerate(request.cells or []) if not cell.total}
    loci, used, account = _joined(data, further, source, empty)

    joint, groups = np.unique([locus.codes[used] for locus in loci], axis=1, return_inverse=True)
    if not 2 <= joint.shape[1] <= limits.CLUSTERED_GENOTYPES:
        message = f"Clustering takes 2 to {limits.CLUSTERED_GENOTYPES:,} genotypes, and these data have {joint.shape[1]:,}."
        raise InputError(message, "/a")
    genotypes = [
        [locus.echo.genotypes[code] for locus, code in zip(loci, codes, strict=True)] for codes in joint.T
    ]
    if data.summarised:
        _require_sds(request)
        trait = _of_cells(np.array([data.sizes, data.values, data.squares])[:, used], groups.ravel())
    else:
        trait = _of_samples(groups.ravel(), data.values[used], data.covariates[used], data.covariate_names)
    return Grouping(trait, genotypes, account)


def _further_loci(
    request: GenotypeClusteringRequest, source: Source
) -> dict[str, tuple[Variable, CodedLocus]]:
    """The loci after a and b, coded for every row."""
    entries = request.cells or request.samples or []
    taken = [part.column for part in (request.a, request.b, request.trait) if part] + (
        request.covariates or []
    )
    further = {}
    for role in FURTHER_LOCI:
        locus = getattr(request, role)
        if locus is None and all(getattr(entry, role) is None for entry in entries):
            continue
        locus = locus or Locus()
        if locus.column and comparable(locus.column) in [comparable(name) for name in taken if name]:
            raise InputError(f"The column {locus.column!r} is used twice.", f"/{role}")
        taken.append(locus.column)
        if entries and not locus.name:
            locus = locus.model_copy(update={"name": f"locus {role.upper()}"})
        variable = source.variable(role, locus.column, f"/{role}").recoded(request.recode or [])
        further[role] = variable, code_locus(variable, locus, diallelic=False)
    return further


def _joined(
    data: Observations, further: dict[str, tuple[Variable, CodedLocus]], source: Source, empty: set[int]
) -> tuple[list[CodedLocus], Flags, ClusteringAccount]:
    """Every locus for the rows of the observations, which of those are called at all of them, and why not."""
    loci, fields = list(data.loci), dict(data.account)
    if not further:
        return loci, np.ones(len(data.sizes), dtype=np.bool_), ClusteringAccount(**fields)
    excluded = {name for exclusion in data.account.exclusions for name in exclusion.samples}
    rows = [
        row
        for row in range(len(source.duplicated()))
        if row not in empty and source.sample_name(row) not in excluded
    ]
    ledger = Ledger(data.sizes, lambda kept: source.sample_name(rows[kept]))
    for role, (variable, coded) in further.items():
        codes = coded.codes[rows]
        ledger.exclude(source.unmatched([variable])[rows], "unmatched_id")
        ledger.exclude(codes == AMBIGUOUS, "ambiguous_genotype", variable.column.name)
        ledger.exclude(codes < 0, "missing_genotype", variable.column.name)
        loci.append(CodedLocus(codes, coded.echo))
        fields[role] = coded.echo
    counted = ledger.close()
    fields["sample_size"] = counted.sample_size
    fields["excluded_count"] += counted.excluded_count
    fields["exclusions"] = data.account.exclusions + counted.exclusions
    return loci, ledger.used, ClusteringAccount(**fields)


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
