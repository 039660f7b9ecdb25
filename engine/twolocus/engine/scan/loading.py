"""From a request and its dataset to a packed scan."""

from copy import deepcopy
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from twolocus.engine import limits
from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.data.accounting import Genotyping, SampleAccount
from twolocus.engine.data.covariates import Covariate, design_columns
from twolocus.engine.data.dataset import Columns
from twolocus.engine.data.loading import Loader
from twolocus.engine.data.loci import joint_codes, map_places
from twolocus.engine.data.relating import relate
from twolocus.engine.data.sources import DatasetSource
from twolocus.engine.data.traits import Measured
from twolocus.engine.errors import InputError
from twolocus.engine.interaction.tagging import places_on
from twolocus.engine.mixed import Relatedness
from twolocus.engine.reports.phrases import counted
from twolocus.engine.scan.effort import ScanEffort, effort_of
from twolocus.engine.scan.filters import apply_filters
from twolocus.engine.scan.genotypes import Genotypes
from twolocus.engine.scan.markers import Choice, read_panel
from twolocus.engine.scan.packed import Block, PackedScan, arrange, whiten
from twolocus.engine.scan.panel import Panel, ScannedLoci, SkippedCount, SkippedMarker, counts_of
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
    loci: ScannedLoci
    skipped: list[SkippedMarker]
    skipped_counts: list[SkippedCount]
    measured: Floats
    """The trait before any transform."""
    relatedness: Relatedness
    units: Ints
    sexes: dict[int, str]
    """The one that each sex-linked marker is scanned in."""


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
        request.check()
        loader = Loader(request, dataset)
        measured, covariates = loader.trait(request.trait, ("binary", "quantitative")), loader.covariates()
        strata = loader.strata()
        taken = {each.column.name for each in loader.variables}
        for field in ("related_by", "sex"):
            if name := getattr(request, field):
                taken.add(dataset.column(name, f"/{field}").name)
        choice = Choice.of(request, dataset, taken)
        complete = ~np.isnan(sum((covariate.values for covariate in covariates), measured.values))
        matrix = whiten(design_columns(covariates, complete)[1]) if complete.any() else np.empty((1, 0))
        effort = ScanEffort.of(request, measured.values[complete], matrix, binary=measured.kind == "binary")
        if not request.filters:
            _require_feasible(effort, arrange(choice.one, choice.other)[1], request)
        return cls(dataset, loader, measured, covariates, strata, choice)

    def panel(self, request: PairScanRequest) -> Panel:
        source, asked = (
            cast(DatasetSource, self.loader.source),
            request.model_dump_json(exclude={"trait", "replicates"}),
        )
        key = "panel", asked, self.choice.positions.tobytes()
        panel = self.dataset.remembered(key, lambda: read_panel(request, source, self.choice), deepcopy)
        if request.filters and panel.blocks:
            unaffected = (self.measured.values == 0) | (self.measured.kind != "binary")
            apply_filters(
                panel,
                request,
                self.loader.usable() & ~panel.uncalled(),
                unaffected,
                source.sexes,
                self.choice.against,
            )
        return panel


def load_scan(request: PairScanRequest, work: Groundwork, panel: Panel) -> tuple[PackedScan, Reading]:
    loader, measured, strata, choice = work.loader, work.measured, work.strata, work.choice
    _require_pairs(panel, choice)

    # Markers may come in several files, and a sample that is in one of them still has pairs to count in.
    loader.exclude(
        np.all([loader.source.unmatched([column]) for column in panel.of_files.values()], axis=0),
        "unmatched_id",
    )
    loader.exclude(panel.uncalled(), "missing_genotype")
    loader.exclude_discordant(panel.spread_out(COMPARED_MARKERS))
    account, used = loader.close(
        [work.dataset.names[each] for each in choice.positions] if request.recode else []
    )
    groups = cast(DatasetSource, loader.source).sex_groups(crossed=loader.is_cross(False))
    if groups and panel.are_sex_linked.any():
        panel.split_by_sex(groups)
    panel.restrict(used)
    sexes = {place: sex for place, sex in enumerate(panel.sexes.tolist()) if sex}
    if within := list(dict.fromkeys(sexes.values())):
        account.genotyping = Genotyping(x_within=within)
    _require_pairs(panel, choice)
    (names, matrix), loci = design_columns(work.covariates, used), panel.loci()
    scan = PackedScan.of(
        request,
        Genotypes.of((block.calls for block in panel.blocks), panel.samples),
        measured.transformed(used),
        binary=measured.kind == "binary",
        covariates=matrix,
        strata=strata.values[used].astype(np.int64) if strata else None,
        sets=(choice.one[panel.positions], choice.other[panel.positions]),
        map_places=places_on(loci.variants.chromosomes.tolist(), map_places(loci.variants)),
        crossed=request.design in CROSSES or panel.biparental,
    )
    require_feasible(scan)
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
    skipped = panel.skipped_in_order()
    counts = counts_of(skipped, panel.unlisted)
    return scan, Reading(
        account, measured.name, names, loci, skipped, counts, measured.values[used], relatedness, units, sexes
    )


def _inflation(groups: Ints, markers: list[Ints]) -> float:
    """Of the variance of two unlinked markers' correlation, from how alike the members of a group are."""
    sizes, alike = np.bincount(groups), 0.0
    pairs = float(sizes @ (sizes - 1))
    for calls in markers:
        centred = np.where(calls < 0, 0, calls - calls[calls >= 0].mean())
        alike += ((np.bincount(groups, centred) ** 2).sum() - centred @ centred) / centred.var() / pairs
    return 1 + (alike / len(markers)) ** 2 * pairs / len(groups)


def _require_pairs(panel: Panel, choice: Choice) -> None:
    if not arrange(choice.one[panel.positions], choice.other[panel.positions])[1].pair_count:
        reasons = counts_of(panel.skipped_in_order(), panel.unlisted)
        counts = ", ".join(f"{each.count:,} {each.reason}" for each in reasons) or "none"
        first = next(
            (f" {m.name}: {m.detail}" for m in panel.skipped.values() if m.reason == "unreadable"), ""
        )
        raise InputError(f"No pair of markers is left to test (skipped: {counts}).{first}", "/markers")


def require_feasible(scan: PackedScan) -> None:
    _require_feasible(effort_of(scan), scan.pairs, scan.request)


def _require_feasible(effort: ScanEffort, pairs: Block, request: PairScanRequest) -> None:
    limit, seconds = 3600 * limits.SCAN_CORE_HOURS, effort.seconds(pairs, request)
    require_time(
        seconds,
        limit,
        f"{pairs.pair_count:,} pairs of {effort.samples:,} samples, with {counted(effort.covariates, 'covariate column')} and {request.replicates:,} replicates,",
        "Scan fewer markers, by filters or one set against another, or use fewer replicates.",
        "/replicates" if seconds - effort.resampling_seconds(pairs, request) <= limit else "/markers",
    )
