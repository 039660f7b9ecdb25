"""From a request and its data to the trait of each joint genotype."""

from dataclasses import dataclass, replace

import numpy as np

from twolocus.engine import limits
from twolocus.engine.arrays import Flags, Ints
from twolocus.engine.clustering.measurements import AS_MEASURED, Measurements
from twolocus.engine.clustering.model import KnownCovariate
from twolocus.engine.clustering.outliers import LEFT_OUT, ORDINARY
from twolocus.engine.clustering.prediction import BETWEEN_LOCI
from twolocus.engine.clustering.request import GenotypeClusteringRequest
from twolocus.engine.clustering.result import ClusteringAccount, Outlier
from twolocus.engine.clustering.scales import Scale
from twolocus.engine.clustering.screening import Screening
from twolocus.engine.clustering.trait import GroupedTrait, from_summaries
from twolocus.engine.data.accounting import Exclusion
from twolocus.engine.data.covariates import Covariate, read_covariate
from twolocus.engine.data.dataset import Columns
from twolocus.engine.data.loading import LOCUS_ROLES, Loader
from twolocus.engine.data.loci import LocusEcho
from twolocus.engine.data.observations import load_observations
from twolocus.engine.errors import InputError

MOST_REFERENCE_GROUPS = 100


@dataclass(frozen=True)
class ReferenceGroups:
    names: list[str]
    groups: Ints
    codes: Ints
    """Each sample's genotype, and its place in `names` or -1."""


@dataclass(frozen=True)
class Grouping:
    request: GenotypeClusteringRequest
    trait: GroupedTrait
    genotypes: list[list[str]]
    """Each group's genotype at each locus."""
    account: ClusteringAccount
    scale: Scale
    covariates: list[KnownCovariate]
    reference: ReferenceGroups | None
    set_aside: list[list[str]]
    """The genotypes that had no value but outliers, whether those were kept or not."""
    log_jacobian: float = 0.0
    """From the scale that is clustered to that of the result."""
    floor: float | None = None
    ceiling: float | None = None

    @property
    def loci(self) -> list[LocusEcho]:
        return self.account.loci()


def load(
    request: GenotypeClusteringRequest, dataset: Columns | None
) -> tuple[Grouping, Screening | None, dict[int, str]]:
    """If there is a screening, the grouping is provisional. With it come the names of its suspects, by row."""
    loader = Loader(request, dataset)
    data = load_observations(request, loader, trait_types=("quantitative",), diallelic=False, censored=True)
    echoes = [locus.echo for locus in data.loci]
    joint, groups = np.unique([locus.codes for locus in data.loci], axis=1, return_inverse=True)
    if not 2 <= joint.shape[1] <= limits.CLUSTERED_GENOTYPES:
        message = f"Clustering takes 2 to {limits.CLUSTERED_GENOTYPES:,} genotypes, and these data have {joint.shape[1]:,}."
        raise InputError(message, "/a")
    if data.covariates.size > limits.CLUSTERING_COVARIATE_VALUES:
        message = f"Samples times covariate terms come to {data.covariates.size:,}; the limit is {limits.CLUSTERING_COVARIATE_VALUES:,}."
        raise InputError(message, "/covariates")
    groups, screening, names = groups.ravel(), None, {}
    transform = request.trait.transform if request.trait else None
    if data.sizes is not None and data.squares is not None:
        trait = from_summaries(groups, data.sizes, data.values, data.squares)
    else:
        values = data.values if data.untransformed is None else data.untransformed
        sides = np.zeros(len(values), np.int64) if data.censoring is None else data.censoring
        measured = Measurements(
            groups, values, sides, data.covariates, data.covariate_names, data.relatedness
        )
        trait = measured.trait(transform or AS_MEASURED)
        screening, rows = (
            Screening.of(measured, transform, robust=request.robust),
            np.flatnonzero(loader.used),
        )
        names = {
            row: loader.source.sample_name(rows[row]) for row in np.flatnonzero(screening.suspects).tolist()
        }
    genotypes = [
        [echo.genotypes[code] for echo, code in zip(echoes, codes, strict=True)] for codes in joint.T
    ]
    account = dict(data.account) | dict(zip(LOCUS_ROLES, echoes, strict=False))
    grouping = Grouping(
        request.without_data(),
        trait,
        genotypes,
        ClusteringAccount(**account, transform=AS_MEASURED, transform_chosen=False),
        Scale(),
        [_known(each, loader.used) for each in loader.adjusted_for],
        _reference_groups(request, loader, groups),
        [],
    )
    return grouping, screening, names


def settled(grouping: Grouping, screening: Screening, names: dict[int, str]) -> Grouping:
    """On the chosen scale, and without its outliers."""
    request, everyone = grouping.request, screening.data
    reading, data, trait = screening.settled()
    transform, kept, left = reading.transform, reading.verdicts != LEFT_OUT, set(data.groups.tolist())
    request.check(trait.group_count)
    outliers = [
        Outlier(
            sample=names[row],
            value=everyone.values[row],
            genotype=BETWEEN_LOCI.join(grouping.genotypes[everyone.groups[row]]),
            sole=kept[row] or everyone.groups[row] not in left,
            left_out=not kept[row],
        )
        for row in np.flatnonzero(reading.verdicts != ORDINARY).tolist()
    ]
    account, chosen = grouping.account, request.robust and not (request.trait and request.trait.transform)
    column = (request.trait and request.trait.column) or "value"
    sole = {each.genotype for each in outliers if each.sole}
    dropped = [each.sample for each in outliers if each.left_out]
    excluded = Exclusion(reason="outlier", column=column, count=len(dropped), samples=dropped)
    changes = {
        "transform": transform,
        "transform_chosen": chosen,
        "outliers": outliers,
        "censored_count": int(np.count_nonzero(data.sides)),
        "sample_size": account.sample_size - len(dropped),
        "excluded_count": account.excluded_count + len(dropped),
        "exclusions": account.exclusions + [excluded] * bool(dropped),
    }
    if reference := grouping.reference:
        individuals = data.relatedness.by_unit(data.groups, data.values[:, None])[0]
        groups = np.unique(data.groups, return_inverse=True)[1]
        reference = replace(reference, groups=groups[individuals], codes=reference.codes[kept][individuals])
    floor, ceiling = (
        float(np.median(data.values[data.sides == side])) if side in data.sides else None for side in (-1, 1)
    )
    return replace(
        grouping,
        trait=trait,
        genotypes=[each for group, each in enumerate(grouping.genotypes) if group in left],
        set_aside=[each for each in grouping.genotypes if BETWEEN_LOCI.join(each) in sole],
        account=account.model_copy(update=changes),
        scale=Scale.of(transform, everyone),
        reference=reference,
        log_jacobian=data.log_jacobian(transform) * trait.sample_size / len(data.values) if chosen else 0.0,
        floor=floor,
        ceiling=ceiling,
    )


def _known(covariate: Covariate, used: Flags) -> KnownCovariate:
    """The reference is the commonest level or of two numbers, and else the mean, rounded."""
    values = covariate.values[used]
    distinct, counts = np.unique(values, return_counts=True)
    if covariate.levels:
        levels = [covariate.levels[int(distinct[place])] for place in np.argsort(-counts, kind="stable")]
        return KnownCovariate(name=covariate.name, levels=levels)
    value = distinct[counts.argmax()]
    if len(distinct) > 2:
        value = round(float(values.mean()), 2 - int(np.floor(np.log10(np.ptp(distinct)))))
    return KnownCovariate(name=covariate.name, value=value, lowest=distinct[0], highest=distinct[-1])


def _reference_groups(
    request: GenotypeClusteringRequest, loader: Loader, groups: Ints
) -> ReferenceGroups | None:
    """A sample that has none is clustered all the same."""
    if not request.reference_groups:
        return None
    if request.cells:
        raise InputError("Cells have no reference groups. Send the samples.", "/reference_groups")
    variable = loader.source.variable("covariates", request.reference_groups, "/reference_groups")
    column = read_covariate(variable.recoded(loader.recodes), categorical=True)
    codes = np.nan_to_num(column.values[loader.used], nan=-1).astype(np.int64)
    if not 0 < (count := len(set(codes.tolist()) - {-1})) <= MOST_REFERENCE_GROUPS:
        message = f"This takes 1 to {MOST_REFERENCE_GROUPS} groups, and the samples in use have {count:,}."
        raise InputError(message, "/reference_groups")
    return ReferenceGroups(column.levels or [], groups, codes)
