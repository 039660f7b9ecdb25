"""From a request and its dataset to a study."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from twolocus.engine.errors import NoAnswerError
from twolocus.engine.scan.effort import Effort
from twolocus.engine.scan.study import Options, Study, arrange
from twolocus.workers import limits
from twolocus.workers.analyses.scan.markers import Choice, Panel, SkippedMarker
from twolocus.workers.analyses.scan.request import PairScanRequest
from twolocus.workers.errors import InputError
from twolocus.workers.observations.accounting import Ledger, SampleAccount
from twolocus.workers.observations.covariates import design_columns, read_covariate
from twolocus.workers.observations.loading import (
    covariate_names,
    exclude_incomplete,
    require_recodes_in_use,
    trait_name,
)
from twolocus.workers.observations.loci import LocusEcho
from twolocus.workers.observations.sources import DatasetSource
from twolocus.workers.observations.traits import read_trait, trait_type, transformed
from twolocus.workers.observations.variable import Variable
from twolocus.workers.tables.dataset import Dataset


@dataclass(frozen=True)
class Reading:
    """What the result says of the data. Loci and chromosomes go by a marker's place in the study."""

    account: SampleAccount
    trait_name: str
    covariate_names: list[str]
    loci: list[LocusEcho]
    chromosomes: list[str | None]
    skipped: list[SkippedMarker]


def load_study(request: PairScanRequest, dataset: Dataset) -> tuple[Study, Reading]:
    source, variables = DatasetSource(dataset), list[Variable]()

    def variable(role: str, name: str | None, pointer: str) -> Variable:
        found = source.variable(role, name, pointer).recoded(request.recode or [])
        # The strata may well be a covariate too.
        others = variables[:1] if role == "strata" else variables
        if any(found.column.name == other.column.name for other in others):
            raise InputError(f"The column {found.column.name!r} is used twice.", pointer)
        variables.append(found)
        return found

    measured = variable("value", request.trait.column, "/trait")
    kind = trait_type(request.trait, ("binary", "quantitative"), fixed_as_binary=measured.column.plink_status)
    values, binary = read_trait(measured, request.trait, kind), kind == "binary"
    covariates = [
        read_covariate(variable("covariates", name, f"/covariates/{index}"), categorical=categorical)
        for index, (name, categorical) in enumerate(covariate_names(request))
    ]
    strata = None
    if request.strata is not None:
        strata = read_covariate(variable("strata", request.strata, "/strata"), categorical=True)
    choice = Choice.of(request, dataset, {each.column.name for each in variables})
    chosen = [dataset.index.names[position] for position in choice.one | choice.other]
    require_recodes_in_use(request.recode, [*chosen, *(each.column.name for each in variables)])

    # Reading the markers is the slow part, so a scan that is too large is refused before it.
    complete = ~np.isnan(sum((covariate.values for covariate in covariates), values))
    width = design_columns(covariates, complete)[1].shape[1] if complete.any() else 0
    effort = Effort(max(int(complete.sum()), 1), width, binary)
    _require_feasible(effort, arrange(choice.one, choice.other)[1].pair_count, request.replicates)
    panel = Panel.read(request, dataset, choice)
    _require_pairs(panel, choice)

    ledger = Ledger(np.ones(len(values), dtype=np.int64), source.sample_name)
    ledger.exclude(source.duplicated(), "duplicate_id")
    # Markers may come in several files, and a sample that is in one of them still has pairs to count in.
    ungenotyped = np.all([source.unmatched([column]) for column in panel.of_files.values()], axis=0)
    ledger.exclude(source.unmatched(variables) | ungenotyped, "unmatched_id")
    ledger.exclude(np.isnan(values), "missing_trait", measured.column.name)
    ledger.exclude(panel.uncalled(len(values)), "missing_genotype")
    exclude_incomplete(ledger, [*covariates, strata] if strata else covariates)
    account, used = ledger.close(), ledger.used
    panel.restrict(used)
    _require_pairs(panel, choice)

    names, matrix = design_columns(covariates, used)
    try:
        study = Study.of(
            [marker.calls for marker in panel.markers],
            transformed(measured, request.trait, values, used),
            Options(request.test, request.top, request.replicates, request.alpha, request.seed),
            binary=binary,
            covariates=matrix,
            strata=strata.values[used].astype(np.int64) if strata else None,
            sets=_sets(panel, choice),
        )
    except NoAnswerError as error:
        raise InputError(str(error), "/trait") from None
    loci, chromosomes = [m.echo for m in panel.markers], [m.chromosome for m in panel.markers]
    skipped = [panel.skipped[position] for position in sorted(panel.skipped)]
    return study, Reading(account, trait_name(request.trait, measured), names, loci, chromosomes, skipped)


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


def _require_feasible(effort: Effort, pairs: int, replicates: int) -> None:
    hours = effort.seconds(pairs, replicates) / 3600
    if hours > limits.SCAN_CORE_HOURS:
        message = (
            f"{pairs:,} pairs of {effort.samples:,} samples, with {effort.covariates} covariate columns and "
            f"{replicates:,} replicates, come to about {hours:,.1f} core hours; the limit is "
            f"{limits.SCAN_CORE_HOURS}. Scan fewer markers, or one set against another, or use fewer replicates."
        )
        unresampled_fits = effort.seconds(pairs, 0) / 3600 <= limits.SCAN_CORE_HOURS
        raise InputError(message, "/replicates" if unresampled_fits else "/markers")
