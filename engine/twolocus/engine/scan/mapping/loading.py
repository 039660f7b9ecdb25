"""From a request and its dataset to a genome to scan, if the scan is one of unknown genotypes."""

from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np
from scipy import special

from twolocus.engine import limits
from twolocus.engine.arrays import Flags, Floats, Ints
from twolocus.engine.bitsets import UNCALLED
from twolocus.engine.data.accounting import Genotyping, SampleAccount
from twolocus.engine.data.covariates import design_columns
from twolocus.engine.data.crosses.meiosis import WHOLE_CALLS, Chromosome
from twolocus.engine.data.crosses.reading import is_mapped, read_cross
from twolocus.engine.data.loci import joint_codes
from twolocus.engine.data.relating import relate
from twolocus.engine.data.sex import SexGroups, SexLinkedError, is_x
from twolocus.engine.data.sources import DatasetSource
from twolocus.engine.data.untyped import depends_on_trait
from twolocus.engine.errors import InputError
from twolocus.engine.scan.loading import COMPARED_MARKERS, Groundwork
from twolocus.engine.scan.mapping.genome import Genome
from twolocus.engine.scan.mapping.null import genotyping_patterns
from twolocus.engine.scan.packed import require_scannable, whiten
from twolocus.engine.scan.panel import Panel, SkippedMarker
from twolocus.engine.scan.request import PairScanRequest

MUCH_MISSING = 0.1
"""Outside a cross, a marker that lacks fewer calls is left to the plain scan, whatever they depend on."""
RUN_LENGTH = 100


@dataclass(frozen=True)
class GenomeReading:
    account: SampleAccount
    trait_name: str
    covariate_names: list[str]
    skipped: list[SkippedMarker]
    unlisted: dict[str, int]
    measured: Floats
    """The trait before any transform."""


@dataclass(frozen=True)
class Markers:
    chromosomes: list[Chromosome]
    skipped: list[SkippedMarker]
    sex_groups: SexGroups | None
    cross: str | None
    """None if there is no map."""
    unlisted: dict[str, int] = field(default_factory=dict)


def markers_of_cross(request: PairScanRequest, work: Groundwork) -> Markers | None:
    """None unless the dataset is a cross, with a map that has the markers which the request names."""
    loader, choice, dataset = work.loader, work.choice, work.dataset
    source, chosen = cast(DatasetSource, loader.source), choice.positions
    probe = dataset.column_at(int(chosen[len(chosen) // 2])) if len(chosen) else None
    if (dataset.column_count > 1000 or dataset.blocks) and not loader.is_cross(
        bool(probe and probe.biparental)
    ):
        return None
    names = source.every_column()
    variables = {
        position: source.variable("markers", name, choice.named.get(position, "/markers")).recoded(
            loader.recodes
        )
        for position, name in enumerate(names)
        if position not in choice.excluded
    }
    mapped = {position: each for position, each in variables.items() if is_mapped(each.column)}
    if (
        not mapped
        or choice.named.keys() - mapped.keys()
        or not loader.is_cross(next(iter(mapped.values())).column.biparental)
    ):
        return None
    if filters := request.filters:
        raise InputError(
            "A cross with a map takes no filters. Choose its markers with markers or exclude.",
            f"/{filters[0]}",
        )
    sexes = source.sex_groups(crossed=True)
    if (
        request.autosomal
        and sexes
        and len(set(sexes.codes[loader.selected])) > 1
        and any(is_x(each.column) for each in mapped.values())
    ):
        raise InputError(
            "Both sexes are in use, so sex would pass for an effect of X. Leave autosomal out, and X is scanned within each sex.",
            "/autosomal",
        )
    cross = read_cross(
        list(mapped.values()), request.design, sexes, request.genotypes, one_sex=request.autosomal
    )
    skipped = []
    for position in chosen.tolist():
        name, column = names[position], variables[position].column
        if isinstance(refusal := cross.refusals.get(name), SexLinkedError):
            skipped.append(SkippedMarker(name=name, reason="not_autosomal", detail=refusal.in_short))
        elif refusal and position in choice.named:
            raise refusal
        elif refusal:
            reason = "not_autosomal" if refusal.faults[0].pointer == "/sex" else "unreadable"
            skipped.append(SkippedMarker(name=name, reason=reason, detail=refusal.faults[0].detail))
        elif name in cross.monomorphic:
            skipped.append(SkippedMarker(name=name, reason="monomorphic"))
        elif position not in mapped:
            skipped.append(
                SkippedMarker(name=name, reason="unmapped" if column.biparental else "not_a_marker")
            )
    return Markers(
        [_thinned(each, work, skipped) for each in cross.chromosomes], skipped, cross.sex_groups, cross.kind
    )


def _thinned(chromosome: Chromosome, work: Groundwork, skipped: list[SkippedMarker]) -> Chromosome:
    """On a very dense map, only the best called marker of each short run stays."""
    calls, named = chromosome.calls, {work.dataset.names[position] for position in work.choice.named}
    runs = np.arange(len(calls)) * min(limits.CHROMOSOME_MARKERS, len(calls)) // len(calls)
    kept = np.array([marker.name in named for marker in chromosome.markers])
    kept[np.lexsort((-np.count_nonzero(calls, axis=1), runs))[np.flatnonzero(np.diff(runs, prepend=-1))]] = (
        True
    )
    skipped += [
        SkippedMarker(name=chromosome.markers[index].name, reason="too_dense")
        for index in np.flatnonzero(~kept)
    ]
    markers = [marker for marker, stays in zip(chromosome.markers, kept, strict=True) if stays]
    return replace(chromosome, markers=markers, centimorgans=chromosome.centimorgans[kept], calls=calls[kept])


def markers_without_map(work: Groundwork, panel: Panel) -> Markers | None:
    """None unless the samples that lack calls have to be kept: in a cross, or if leaving them out would bias the rest."""
    loader, usable = work.loader, work.loader.usable()
    # A logistic model is right among the typed, however the outcome chose them.
    if not usable.any() or not ((crossed := loader.is_cross(False)) or work.measured.kind != "binary"):
        return None
    shares = panel.counts(usable)[:, UNCALLED] / usable.sum()
    gappy = [calls[usable] >= 0 for calls in panel.copies(np.flatnonzero(shares >= MUCH_MISSING)[:1000])]
    biased = (
        work.measured.kind != "binary"
        and gappy
        and depends_on_trait(
            np.array(gappy), work.measured.values[usable], design_columns(work.covariates, usable)[1]
        )
    )
    if not (biased or (crossed and shares.any())):
        return None
    groups, size = cast(DatasetSource, loader.source).sex_groups(crossed=crossed), len(usable)
    panel.drop_invariant(usable)
    if (count := len(panel.positions)) > limits.COLUMNS or count * size > limits.VALUES:
        raise InputError(
            f"Which samples lack calls depends on the trait, and {count:,} markers are too many for a scan that allows "
            "for that. Set min_call_rate above 0.9, or choose the typed samples with where.",
            "/min_call_rate",
        )
    chromosomes, loci, copies = [], panel.loci(), panel.copies(np.arange(count))
    for of_x in (False, True):
        markers = np.flatnonzero(panel.are_sex_linked == of_x).tolist()
        codes = groups.codes if groups and of_x else np.zeros(size, np.int64)
        for start in range(0, len(markers), RUN_LENGTH):
            run = markers[start : start + RUN_LENGTH]
            calls = np.array(
                [np.where(copies[each] < 0, 0, 1 << copies[each].clip(0)) for each in run], np.uint8
            )
            genotypes = np.tile(np.arange(3), (codes.max() + 1, 1))
            chromosomes.append(
                Chromosome(
                    "", "", [loci[each] for each in run], np.zeros(len(run)), calls, genotypes, codes, of_x
                )
            )
    groups = groups if any(each.is_x for each in chromosomes) else None
    return Markers(chromosomes, panel.skipped_in_order(), groups, None, dict(panel.unlisted))


def load_genome(request: PairScanRequest, work: Groundwork, markers: Markers) -> tuple[Genome, GenomeReading]:
    loader, names = work.loader, work.dataset.names
    if not markers.chromosomes:
        raise InputError(f"No pair of markers is left to test. {markers.skipped[0].detail or ''}", "/markers")
    if request.resampling == "tail":
        raise InputError("A scan that keeps the untyped samples is always resampled in full.", "/resampling")
    calls = np.vstack([each.calls for each in markers.chromosomes])
    spread_out = list(WHOLE_CALLS[calls[:: 1 + len(calls) // COMPARED_MARKERS]])
    loader.exclude_discordant(spread_out)
    account, used = loader.close(names)
    telling = sorted(
        (each[used] for each in spread_out), key=lambda each: (np.count_nonzero(each < 0), -each.var())
    )
    trait, (covariate_names, covariates) = (
        work.measured.transformed(used),
        design_columns(work.covariates, used),
    )
    relatedness, account.relatives = relate(request, loader, used, telling[:2], trait)
    covariates = np.hstack([covariates, relatedness.ancestry(len(trait))])
    strata = [work.strata.values[used].astype(np.int64)] if work.strata else []

    # The rows of one animal or line count as one, and the replicates keep to any larger groups.
    units = relatedness.units(joint_codes(telling[:6]))
    _, firsts, sizes = np.unique(units, return_index=True, return_counts=True)
    columns = np.column_stack([trait, work.measured.values[used], covariates]).T
    trait, measured, *covariate_means = (np.bincount(units, column) / sizes for column in columns)
    covariates = whiten(np.column_stack([np.empty((len(trait), 0)), *covariate_means]))
    strata += [groups for groups in relatedness.groupings[-1:] if groups.max() < units.max()]
    rows = np.flatnonzero(used)[firsts]
    patterns = joint_codes([genotyping_patterns(calls[:, rows] > 0), *(each[firsts] for each in strata)])
    binary = work.measured.kind == "binary" and not (trait % 1).any()
    if markers.cross:
        _refuse_repeated_lines(markers.chromosomes, rows)
    if len(set(trait[calls[:, rows].any(axis=0)].tolist())) == 1 < len(set(trait.tolist())):
        raise InputError(
            "Only samples with one value of the trait were typed, and a scan compares typed samples.",
            "/trait",
        )
    require_scannable(trait, covariates, patterns, binary=binary, resampled=bool(request.replicates))

    step = request.step * bool(markers.cross)
    if sum(np.ptp(each.centimorgans) for each in markers.chromosomes) > step * limits.GRID_PLACES > 0:
        raise InputError(f"This step gives over {limits.GRID_PLACES:,} places, which is the limit.", "/step")
    chromosomes = [each.among(rows).on_grid(step) for each in markers.chromosomes]
    one, other = (
        _chosen(chromosomes, {names[i] for i in np.flatnonzero(positions)}, set(names))
        for positions in (work.choice.one, work.choice.other)
    )
    account.genotyping = Genotyping(
        cross=markers.cross,
        untyped_count=np.count_nonzero((WHOLE_CALLS[calls[:, used]] < 0).any(axis=0)),
        x_within=markers.sex_groups.names_among(rows) if markers.sex_groups else None,
    )
    genome = Genome(
        chromosomes, one, other, markers.cross is not None, trait, binary, covariates, patterns, request
    )
    return genome, GenomeReading(
        account, work.measured.name, covariate_names, markers.skipped, markers.unlisted, measured
    )


def _refuse_repeated_lines(chromosomes: list[Chromosome], rows: Ints) -> None:
    """Chromosomes segregate apart, so the chance that two rows match on all of them is the product of the chances."""
    called = np.vstack([each.calls[:, rows] for each in chromosomes]).astype(np.bool_).mean(axis=0)
    rows = rows[called > called.max() / 2]
    kinds = [np.unique(each.calls[:, rows], axis=1, return_inverse=True)[1] for each in chromosomes]
    pairs, *matching, alike = (
        special.comb(np.bincount(each), 2).sum() for each in (0 * rows, *kinds, joint_codes(kinds))
    )
    if pairs and alike > len(rows) / 10 + 3 * pairs * np.prod(np.array(matching) / pairs) + 10:
        raise InputError(
            "Many rows have the same calls at every marker, as they would if one animal or line had several rows. "
            "Such rows are not independent. Give the column that names the animal or line as related_by.",
            "/related_by",
        )


def _chosen(chromosomes: list[Chromosome], names: set[str], columns: set[str]) -> Flags:
    """The named markers, and the places of the grid that lie between two of them."""
    flags = []
    for chromosome in chromosomes:
        named = np.array([marker.name in names for marker in chromosome.markers])
        on_grid = np.array([marker.name not in columns for marker in chromosome.markers])
        between = (np.cumsum(named) > 0) & (np.cumsum(named[::-1])[::-1] > 0)
        flags.append(named | (on_grid & between))
    return np.concatenate(flags)
