"""New patients' genotypes and covariates, read as those of a finished clustering were."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from twolocus.engine import limits
from twolocus.engine.arrays import Floats
from twolocus.engine.clustering.model import KnownCovariate
from twolocus.engine.clustering.request import PredictionRequest
from twolocus.engine.data.calls import Hints, UnreadableCallError, is_no_call
from twolocus.engine.data.codings import read_calls
from twolocus.engine.data.columns import Column
from twolocus.engine.data.dataset import Columns
from twolocus.engine.data.labels import level_of
from twolocus.engine.data.loading import LOCUS_ROLES
from twolocus.engine.data.loci import MOST_GENOTYPES, LocusEcho
from twolocus.engine.data.pairing import paired
from twolocus.engine.data.request import Locus, Recode
from twolocus.engine.data.sources import DatasetSource, ListSource
from twolocus.engine.data.variable import Variable
from twolocus.engine.errors import InputError
from twolocus.engine.reports.presentation import Options

KNOWN_WEIGHT = 1_000_000
"""The uses that each known genotype is given, so that new labels cannot change how a column is read."""


@dataclass(frozen=True)
class Call:
    label: str
    genotype: str | None
    """As the clustering would spell it, if it can be read."""


class Patients:
    def __init__(self, request: PredictionRequest, dataset: Columns | None, options: Options) -> None:
        if (request.samples is None) == (dataset is None):
            raise InputError("Give exactly one of samples and dataset_id.", "")
        self._samples, self._options = request.samples, options
        self._source = DatasetSource(dataset) if dataset else ListSource("samples", request.samples or [])
        self._recodes = [Recode(**each) for each in options.get("recode", [])]
        self.size = self._source.size
        if self.size > limits.PREDICTIONS:
            raise InputError(f"One request takes up to {limits.PREDICTIONS:,} patients.", "/dataset_id")

    def ids(self) -> list[str | None]:
        if self._samples:
            return [sample.id for sample in self._samples]
        return list(map(self._source.sample_name, range(self.size)))

    def calls(self, loci: Sequence[LocusEcho]) -> list[tuple[Call, ...]]:
        """Each patient's, at each locus."""
        for role in LOCUS_ROLES[len(loci) :]:
            if given := [place for place, each in enumerate(self._samples or ()) if getattr(each, role)]:
                raise InputError("The clustering has no such locus.", f"/samples/{given[0]}/{role}")
        by_locus = []
        for role, echo in zip(LOCUS_ROLES, loci, strict=False):
            variable = self._genotypes(role, echo)
            labels = [
                "" if missing or is_no_call(label) else label
                for label, missing in zip(variable.column.labels, variable.missing, strict=True)
            ]
            if len(labels) > MOST_GENOTYPES:
                raise InputError(f"{echo.name} has over {MOST_GENOTYPES:,} labels, so it is no locus.")
            spelt = _respelt(variable.column.labels, echo)
            calls = [
                Call(label, spelt.get(whole))
                for label, whole in zip(labels, variable.column.labels, strict=True)
            ]
            by_locus.append([calls[code] for code in variable.column.codes])
        return list(zip(*by_locus, strict=True))

    def covariate(self, known: KnownCovariate) -> tuple[Floats, list[str]]:
        """Numbers or places among its levels, with NaN where there is none; and the texts that were sent."""
        if self._samples and not any((each.covariates or {}).get(known.name) for each in self._samples):
            return np.full(self.size, np.nan), [""] * self.size
        variable = self._source.variable("covariates", known.name, "/dataset_id").recoded(self._recodes)
        column = variable.column
        texts = ["" if variable.missing[code] else column.labels[code] for code in column.codes]
        if not known.levels:
            return variable.numbers(), texts
        places = {level_of(level): place for place, level in enumerate(known.levels)}
        return np.array([places.get(level_of(label), np.nan) for label in column.labels])[column.codes], texts

    def _genotypes(self, role: str, echo: LocusEcho) -> Variable:
        locus = Locus(**self._options.get(role, {}))
        if self._samples:
            variable = self._source.variable(role, None, f"/{role}")
            column: Column = replace(variable.column, name=locus.column or role)
        else:
            names = locus.allele_columns or [locus.column or locus.name or role]
            variable, *second = (
                self._source.variable("alleles", name, "/dataset_id").recoded(self._recodes) for name in names
            )
            if not second:
                return variable
            column = paired(echo.name, variable.column, second[0].column)
        return replace(variable, column=column).recoded(self._recodes)


def _respelt(labels: Sequence[str], echo: LocusEcho) -> dict[str, str]:
    """The labels that can be read. One that spells a known genotype gets its spelling."""
    # A dominant or recessive coding joins two genotypes in one name.
    known = {part: name for name in echo.genotypes for part in name.split(" or ")}
    known |= {
        each: known.get(merge.genotype, merge.genotype) for merge in echo.merges for each in merge.spellings
    }
    spelt = {label: known[label] for label in labels if label in known}
    plain = [part for name in echo.genotypes for part in name.split(" or ")]
    for label in set(labels) - spelt.keys() - {""}:
        # One at a time, so that no patient's call can change the reading of another's.
        try:
            calls = read_calls(
                dict.fromkeys(plain, KNOWN_WEIGHT) | {label: 1}, Hints(vouched=frozenset(plain))
            ).genotype_of
        except UnreadableCallError:
            continue
        if label in calls:
            twins = {known[each] for each in plain if calls.get(each) == calls[label]}
            if len(twins) < 2:
                spelt[label] = twins.pop() if twins else calls[label]
    return spelt
