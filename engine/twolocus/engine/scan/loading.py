"""From a request and its dataset to a packed scan."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from twolocus.engine import limits
from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.data.accounting import Genotyping, SampleAccount
from twolocus.engine.data.covariates import Covariate, design_columns
from twolocus.engine.data.dataset import Columns
from twolocus.engine.data.loading import Loader
from twolocus.engine.data.loci import LocusEcho, joint_codes
from twolocus.engine.data.relating import relate
from twolocus.engine.data.sources import DatasetSource
from twolocus.engine.data.traits import Measured
from twolocus.engine.errors import InputError
from twolocus.engine.interaction.tagging import places_of
from twolocus.engine.mixed import Relatedness
from twolocus.engine.reports.phrases import counted
from twolocus.engine.resampling import require_enough_replicates
from twolocus.engine.scan.effort import ScanEffort, effort_of
from twolocus.engine.scan.markers import Choice, Panel, SkippedMarker
from twolocus.engine.scan.packed import Block, PackedScan, arrange, whiten
from twolocus.engine.scan.request import PairScanRequest
from twolocus.engine.schema import CROSSES
from twolocus.engine.stages import require_time

COMPARED_MARKERS = 100


@dataclass(frozen=True)
class Reading:
    """What the result says of the data. Loci go by a marker's place in the scan."""

    account: SampleAccount
    trait_name: str
    covariate_names: list[str]
    loci: list[LocusEcho]
    skipped: list[SkippedMarker]
    measured: Floats
    """The trait before any transform."""
    relatedness: Relatedness
    units: Ints
    sexes: list[str | None]
    """The one that each marker is scanned in, if it is sex-linked."""


@dataclass(frozen=True)
class Groundwork:
    """All but the markers. Reading those is the slow part, so whatever else can be refused is refused first."""

    dataset: Columns
    loader: Loader
    measured: Measured
    covariates: list[Covariate]
    strata: Covariate | None
    choice: Choice

    @classmethod
    def of(cls, request: PairScanRequest, dataset: Columns | None) -> "Groundwork":
        assert dataset, "The request cannot be made without one"
        require_enough_replicates(request.replicates, request.alpha)
        loader = Loader(request, dataset)
        measured, covariates = loader.trait(request.trait, ("binary", "quantitative")), loader.covariates()
        strata = loader.strata()
        taken = {each.column.name for each in loader.variables}
        if request.related_by:
            taken.add(dataset.names[dataset.position(request.related_by, "/related_by")])
        if request.sex:
            taken.add(dataset.names[dataset.position(request.sex, "/sex")])
        choice = Choice.of(request, dataset, taken)
        complete = ~np.isnan(sum((covariate.values for covariate in covariates), measured.values))
        matrix = whiten(design_columns(covariates, complete)[1]) if complete.any() else np.empty((1, 0))
        effort = ScanEffort.of(measured.values[complete], matrix, binary=measured.kind == "binary")
        _require_feasible(effort, arrange(choice.one, choice.other)[1], request.replicates)
        return cls(dataset, loader, measured, covariates, strata, choice)


def load_scan(request: PairScanRequest, work: Groundwork, panel: Panel) -> tuple[PackedScan, Reading]:
    loader, measured, strata, choice = work.loader, work.measured, work.strata, work.choice
    _require_pairs(panel, choice)

    # Markers may come in several files, and a sample that is in one of them still has pairs to count in.
    loader.exclude(
        np.all([loader.source.unmatched([column]) for column in panel.of_files.values()], axis=0),
        "unmatched_id",
    )
    loader.exclude(panel.uncalled(len(measured.values)), "missing_genotype")
    loader.exclude_discordant(panel.spread_out(COMPARED_MARKERS))
    account, used = loader.close([work.dataset.names[position] for position in choice.one | choice.other])
    groups = cast(DatasetSource, loader.source).sex_groups(crossed=loader.is_cross(False))
    if groups and any(marker.sex_linked for marker in panel.markers):
        panel.split_by_sex(groups)
    panel.restrict(used)
    if within := list(dict.fromkeys(marker.sex for marker in panel.markers if marker.sex)):
        account.genotyping = Genotyping(x_within=within)
    _require_pairs(panel, choice)
    names, matrix = design_columns(work.covariates, used)
    scan = PackedScan.of(
        request,
        [marker.calls for marker in panel.markers],
        measured.transformed(used),
        binary=measured.kind == "binary",
        covariates=matrix,
        strata=strata.values[used].astype(np.int64) if strata else None,
        sets=_sets(panel, choice),
        map_places=places_of(loci := [marker.echo for marker in panel.markers]),
        crossed=request.design in CROSSES or all(marker.biparental for marker in panel.markers),
    )
    _require_feasible(effort_of(scan), scan.pairs, request.replicates)
    # The most varied of the fully called markers tell best who is who.
    telling = sorted(
        panel.spread_out(COMPARED_MARKERS),
        key=lambda calls: (np.count_nonzero(calls < 0), -calls.var()),
    )
    relatedness, account.relatives = relate(request, loader, used, telling[:2], scan.trait)
    if relatedness:
        share = 1 / max(
            [relatedness.inflation, *(_inflation(groups, telling) for groups in relatedness.groupings)]
        )
        scan = replace(scan, marker_map=replace(scan.marker_map, independent_share=share))
    units = relatedness.units(joint_codes(telling[:6]))
    skipped = [panel.skipped[position] for position in sorted(panel.skipped)]
    return scan, Reading(
        account,
        measured.name,
        names,
        loci,
        skipped,
        measured.values[used],
        relatedness,
        units,
        [marker.sex for marker in panel.markers],
    )


def _inflation(groups: Ints, markers: list[Ints]) -> float:
    """Of the variance of two unlinked markers' correlation, from how alike the members of a group are."""
    sizes, alike = np.bincount(groups), 0.0
    pairs = float(sizes @ (sizes - 1))
    for calls in markers:
        centred = np.where(calls < 0, 0, calls - calls[calls >= 0].mean())
        alike += ((np.bincount(groups, centred) ** 2).sum() - centred @ centred) / centred.var() / pairs
    return 1 + (alike / len(markers)) ** 2 * pairs / len(groups)


def _sets(panel: Panel, choice: Choice) -> tuple[list[int], list[int]]:
    one, other = (
        [place for place, marker in enumerate(panel.markers) if marker.position in chosen]
        for chosen in (choice.one, choice.other)
    )
    return one, other


def _require_pairs(panel: Panel, choice: Choice) -> None:
    if not arrange(*_sets(panel, choice))[1].pair_count:
        reasons = Counter(marker.reason for marker in panel.skipped.values())
        counts = ", ".join(f"{count:,} {reason}" for reason, count in reasons.items()) or "none"
        first = next(
            (f" {m.name}: {m.detail}" for m in panel.skipped.values() if m.reason == "unreadable"), ""
        )
        raise InputError(f"No pair of markers is left to test (skipped: {counts}).{first}", "/markers")


def _require_feasible(effort: ScanEffort, pairs: Block, replicates: int) -> None:
    limit = 3600 * limits.SCAN_CORE_HOURS
    require_time(
        effort.seconds(pairs, replicates),
        limit,
        f"{pairs.pair_count:,} pairs of {effort.samples:,} samples, with {counted(effort.covariates, 'covariate column')} and {replicates:,} replicates,",
        "Scan fewer markers, or one set against another, or use fewer replicates.",
        "/replicates" if effort.seconds(pairs, 0) <= limit else "/markers",
    )
