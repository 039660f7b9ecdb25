"""Placing new patients by a finished clustering."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from twolocus.engine.arrays import Floats
from twolocus.engine.clustering.alleles import Alleles
from twolocus.engine.clustering.borrowing import Borrowing
from twolocus.engine.clustering.model import ClusterModel
from twolocus.engine.clustering.patients import Call, Patients
from twolocus.engine.data.loci import LocusEcho
from twolocus.engine.data.table import examples
from twolocus.engine.schema import ReplyModel, ResultNote

if TYPE_CHECKING:
    import pandas as pd

BETWEEN_LOCI = " & "
BEYOND = 0.5
"""In SDs of the last cluster."""
Notes = defaultdict[int, list[ResultNote]]


class ClusterMembership(ReplyModel):
    cluster: int
    probability: float

    @classmethod
    def list_of(cls, chances: Floats) -> "list[ClusterMembership]":
        return [cls(cluster=k, probability=p) for k, p in enumerate(chances.clip(max=1).tolist(), 1)]


class Prediction(ReplyModel):
    id: str | None = None
    genotype: str
    basis: str
    """`observed` if the genotype was in the study, `alleles` if only its alleles were, and `none` if it gets no guess."""
    cluster: int | None = None
    memberships: list[ClusterMembership] | None = None
    median: float | None = None
    """Of one measurement in the trait's own units, at the patient's covariates."""
    lower: float | None = None
    upper: float | None = None
    """The 95% range of that measurement. It allows for doubt about the cluster."""
    notes: list[ResultNote]


class Predictions(ReplyModel):
    predictions: list[Prediction]
    """In the order of the patients."""
    notes: list[ResultNote]
    """Those of the clustering that cast doubt on all its clusters."""

    @property
    def table(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(
            {name: value for name, value in each if name not in ("memberships", "notes")}
            | {f"membership_{one.cluster}": one.probability for one in each.memberships or ()}
            | {"notes": " ".join(note.message for note in each.notes)}
            for each in self.predictions
        )


@dataclass(frozen=True)
class _Placed:
    basis: str
    notes: list[ResultNote]
    chances: Floats | None = None
    """Of the components."""
    overshoot: float = 0.0
    """How far beyond the last cluster its alleles would put it."""

    @classmethod
    def nowhere(cls, code: str, message: str) -> "_Placed":
        return cls("none", [ResultNote(code, message)])


def predicted(model: ClusterModel, loci: Sequence[LocusEcho], patients: Patients) -> list[Prediction]:
    calls, placer, merging = patients.calls(loci), _Placer(model, loci), model.merging
    placements, answers = {each: placer.place(each) for each in set(calls)}, {}
    for each, placed in placements.items():
        name = BETWEEN_LOCI.join(call.genotype or call.label for call in each)
        answers[each] = Prediction(genotype=name, basis=placed.basis, notes=placed.notes)
        if placed.chances is not None:
            answers[each].cluster = int((placed.chances @ merging).argmax()) + 1
            answers[each].memberships = ClusterMembership.list_of(placed.chances @ merging)
    values, notes = _covariates(model, patients)
    ranges, found = _ranges(model, [placements[each] for each in calls], values), []
    for row, (sample, each) in enumerate(zip(patients.ids(), calls, strict=True)):
        figures = dict(zip(("median", "lower", "upper"), ranges.get(row, ()), strict=False))
        remarks = answers[each].notes + notes[row] + _limit_notes(model, figures.get("median"))
        found.append(answers[each].model_copy(update=figures | {"id": sample, "notes": remarks}))
    return found


def _ranges(model: ClusterModel, placed: list[_Placed], values: dict[str, Floats]) -> dict[int, list[float]]:
    """By row, for the patients who can have one."""
    deviations = model.deviations(values, len(placed))
    complete = np.isfinite(np.column_stack([deviations, *values.values()]).sum(axis=1))
    chances = {
        row: each.chances for row, each in enumerate(placed) if complete[row] and each.chances is not None
    }
    if not (rows := list(chances)):
        return {}
    of_rows, overshoots = np.array(list(chances.values())), np.array([placed[row].overshoot for row in rows])
    ranges, far = model.ranges(of_rows, deviations[rows]), overshoots != 0
    further = model.ranges(of_rows[far], deviations[rows][far], overshoots[far])
    ranges[far, 1], ranges[far, 2] = (
        np.minimum(ranges[far, 1], further[:, 1]),
        np.maximum(ranges[far, 2], further[:, 2]),
    )
    return dict(zip(rows, ranges.tolist(), strict=True))


class _Placer:
    def __init__(self, model: ClusterModel, loci: Sequence[LocusEcho]) -> None:
        genotypes = [each.by_locus for each in model.genotypes]
        self._model, self._alleles = model, Alleles.of(loci, genotypes)
        self._known = {tuple(each.by_locus): np.array(each.chances) for each in model.genotypes}
        means, variances = np.array([(each.mean, each.mean_variance) for each in model.genotypes]).T
        counts = self._alleles.counts(genotypes)
        self._borrowing = Borrowing(counts, means, variances, model.allele_variance, model.misfit_variance)

    def place(self, calls: Sequence[Call]) -> _Placed:
        model, loci, genotype = self._model, self._alleles.loci, [call.genotype or "" for call in calls]
        for locus, call in zip(loci, calls, strict=True):
            if not call.genotype and not call.label:
                return _Placed.nowhere("missing_genotype", f"There is no call at {locus.name}.")
            if not call.genotype:
                message = f"{call.label!r} is not one genotype like those of {locus.name}: {examples(locus.genotypes)}."
                return _Placed.nowhere("unread_genotype", message)
        if genotype in model.set_aside:
            message = "The study had no value of this genotype but an extreme one: either a slip, or the genotype's own effect."
            return _Placed.nowhere("only_an_outlier", message)
        if (known := self._known.get(tuple(genotype))) is not None:
            return _Placed("observed", [], known)
        if unseen := [each for each in self._alleles.carried_by(genotype) if each not in self._alleles.seen]:
            names = " or ".join(f"{name} at {loci[place].name}" for place, name in unseen)
            return _Placed.nowhere("unseen_allele", f"No sample in the study had {names}.")
        return self._by_alleles(genotype)

    def _by_alleles(self, genotype: list[str]) -> _Placed:
        model, unseen = self._model, "No sample in the study had this genotype"
        notes = [ResultNote("unseen_genotype", f"{unseen}. It is placed from its alleles.")]
        if len(model.components) == 1:
            return _Placed("alleles", notes, np.ones(1))
        if not model.allele_variance:
            return _Placed.nowhere(
                "unseen_genotype", f"{unseen}, and its alleles did not predict the clusters there."
            )
        centres, expected = (
            model.of_components("mean"),
            self._borrowing.predicted(self._alleles.counts([genotype])),
        )
        [chances], [mean] = (
            self._borrowing.priors(model.of_components("weight"), centres, expected),
            expected[0],
        )
        overshoot = float(mean - mean.clip(centres.min(), centres.max()))
        if abs(overshoot) < BEYOND * model.components[chances.argmax()].variance ** 0.5:
            return _Placed("alleles", notes, chances)
        message = "Its alleles add up to a value beyond every cluster, so its range is widened to that side."
        return _Placed("alleles", [*notes, ResultNote("beyond_clusters", message)], chances, overshoot)


def _covariates(model: ClusterModel, patients: Patients) -> tuple[dict[str, Floats], Notes]:
    """A value is NaN if no range can rest on it."""
    values, notes = {}, Notes(list)
    for known in model.covariates:
        own, texts = patients.covariate(known)
        for row in np.flatnonzero(np.isnan(own)).tolist():
            cause = f"{known.name} is {texts[row]!r}, and the study had only {examples(known.levels)}"
            code, cause = (
                ("unseen_level", cause) if texts[row] else ("missing_covariate", f"{known.name} is missing")
            )
            notes[row].append(ResultNote(code, f"There is no range, since {cause}."))
        if not known.levels:
            outside = np.fmax(known.lowest - own, own - known.highest) / (known.highest - known.lowest)
            if any(term.name == f"log({known.name})" for term in model.terms):
                outside[own <= 0] = np.inf
            for row in np.flatnonzero(outside > 0).tolist():
                where = f"{known.name} is {own[row]:g}, and the study's values ran from {known.lowest:g} to {known.highest:g}"
                result = "There is no range" if outside[row] > 1 else "The range is extrapolated"
                notes[row].append(ResultNote("covariate_out_of_range", f"{result}, since {where}."))
            own = np.where(outside > 1, np.nan, own)
        values[known.name] = own
    return values, notes


def _limit_notes(model: ClusterModel, median: float | None) -> list[ResultNote]:
    return [
        ResultNote("beyond_limit", f"The median is {word} the limit of {limit:g}, so it is an extrapolation.")
        for limit, side, word in ((model.floor, -1, "below"), (model.ceiling, 1, "above"))
        if median is not None and limit is not None and side * median > side * limit
    ]
