"""The one door through which an analysis gets its data."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from twolocus.engine.arrays import Flags, Floats, Ints
from twolocus.engine.data.accounting import Lacks, Reason, SampleAccount, settle
from twolocus.engine.data.covariates import Covariate, read_covariate
from twolocus.engine.data.dataset import Columns
from twolocus.engine.data.kinship import kinship_in, marker_scores
from twolocus.engine.data.labels import comparable
from twolocus.engine.data.loci import AMBIGUOUS, CodedLocus, LocusEcho, Wanted, code_locus, joint_codes
from twolocus.engine.data.pairing import paired
from twolocus.engine.data.relatives import Relatives, discordant, groups_of, may_name_persons
from twolocus.engine.data.request import (
    ONE_SOURCE,
    Cell,
    Condition,
    Exposure,
    Locus,
    Recode,
    Trait,
    TraitType,
    WithCovariates,
)
from twolocus.engine.data.selection import meeting
from twolocus.engine.data.sources import DatasetSource, ListSource
from twolocus.engine.data.table import examples
from twolocus.engine.data.traits import Measured
from twolocus.engine.data.variable import Variable
from twolocus.engine.errors import InputError, all_of
from twolocus.engine.mixed import Relatedness, distinct_groupings
from twolocus.engine.schema import CROSSES, JobRequest

WHERE_NEEDS_DATASET = "Conditions choose among the samples of a dataset."
LOCUS_ROLES = "abcdef"
"""Only a clustering request has more than the first two."""


class Loader:
    """Reads the columns that a request names. Then `close` settles which samples can be used.

    A request has only those of the fields `cells`, `samples`, `trait` and `covariates` that its analysis takes.
    """

    def __init__(self, request: JobRequest, dataset: Columns | None) -> None:
        fields = dict(request)
        if not request.data_fields and dataset is None:
            raise InputError(ONE_SOURCE, "")
        self._request, self._has_dataset = request, dataset is not None
        self._cells: list[Cell] = fields.get("cells") or []
        self._entries = self._cells or fields.get("samples") or []
        self._recodes: list[Recode] = fields.get("recode") or []
        self.source: DatasetSource | ListSource = (
            DatasetSource(dataset)
            if dataset
            else ListSource("cells" if self._cells else "samples", self._entries)
        )
        self.variables: list[Variable] = []
        self._lacking: Lacks = {}
        self._conditions: list[Condition] = fields.get("where") or []
        self._related_by: str | None = fields.get("related_by")
        # All the individuals of a cross are equally related.
        self._wants_kinship = fields.get("kinship") and fields.get("design") not in CROSSES
        self.selected = self._select()

    def _select(self) -> Flags:
        selected = np.ones(self.source.size, np.bool_)
        for index, condition in enumerate(self._conditions):
            if not isinstance(self.source, DatasetSource):
                raise InputError(WHERE_NEEDS_DATASET, "/where")
            variable = self.source.variable("where", condition.column, f"/where/{index}").recoded(
                self._recodes
            )
            met, unknown = meeting(condition, variable)
            self.exclude(~met & ~unknown, "not_selected", variable.column.name)
            self.exclude(unknown, "missing_condition", variable.column.name)
            selected &= met
        if isinstance(self.source, DatasetSource) and self._conditions:
            if not selected.any():
                raise InputError("No sample meets all of these conditions.", "/where")
            self.source.select(selected)
        return selected

    def variable(self, role: str, name: str | None, pointer: str) -> Variable:
        found = self.source.variable(role, name, pointer).recoded(self._recodes)
        # The strata may well be a covariate too.
        others = self.variables[:1] if role == "strata" else self.variables
        if self._has_dataset and any(found.column.name == other.column.name for other in others):
            raise InputError(f"The column {found.column.name!r} is used twice.", pointer)
        self.variables.append(found)
        return found

    def exclude(self, samples: Flags, reason: Reason, column: str | None = None) -> None:
        self._lacking[reason, column] = samples | self._lacking.get((reason, column), False)

    def loci(self, *, diallelic: bool) -> list[CodedLocus]:
        """With `diallelic`, a locus with more alleles is refused; without, it is coded by its genotypes."""
        described = {
            role: getattr(self._request, role) or Locus()
            for role in LOCUS_ROLES
            if role == "a"
            or getattr(self._request, role, None)
            or any(getattr(entry, role, None) is not None for entry in self._entries)
        }
        if getattr(self._request, "exposure", None):
            described.pop("b", None)
        if skipped := [role for role in LOCUS_ROLES[: len(described)] if role not in described]:
            raise InputError("Loci are named in order, so this one cannot be left out.", f"/{skipped[0]}")
        wanted: Wanted = "diallelic" if diallelic else "any"
        return all_of(*(partial(self._locus, role, locus, wanted) for role, locus in described.items()))

    def _locus(self, role: str, locus: Locus, wanted: Wanted) -> CodedLocus:
        if not (self._has_dataset or locus.name):
            locus = locus.model_copy(update={"name": f"locus {role.upper()}"})
        if locus.allele_columns:
            first, second = (
                self.variable("alleles", name, f"/{role}/allele_columns/{index}")
                for index, name in enumerate(locus.allele_columns)
            )
            name = first.column.part_of or f"{first.column.name} + {second.column.name}"
            variable = replace(first, column=paired(name, first.column, second.column), pointer=f"/{role}")
            self.variables.append(variable := variable.recoded(self._recodes))
        else:
            variable = self.variable(role, locus.column, f"/{role}")
        if locus.coding and wanted == "diallelic":
            raise InputError("This analysis needs all three genotypes.", f"/{role}/coding")
        coded = code_locus(variable, locus, "diallelic" if locus.coding else wanted, self.source.sexes)
        self.exclude_discordant([coded.codes])
        self.exclude(coded.codes == AMBIGUOUS, "ambiguous_genotype", variable.column.name)
        self.exclude(coded.codes < 0, "missing_genotype", variable.column.name)
        return coded.in_two_classes(locus.coding) if locus.coding else coded

    def exclude_discordant(self, genotypes: Sequence[Ints]) -> None:
        """Rows with one id and different genotypes are not one person's."""
        if self.source.persons is not None:
            self.exclude(discordant(self.source.persons, genotypes), "duplicate_id")

    def exposure(self, exposure: Exposure) -> Covariate:
        variable = self.variable("b", exposure.column, "/exposure")
        read = read_covariate(variable, categorical=exposure.categorical or bool(self._cells))
        self.exclude(np.isnan(read.values), "missing_covariate", read.name)
        return read if self._has_dataset else replace(read, name="exposure")

    def trait(self, trait: Trait, allowed: tuple[TraitType, ...], *, censored: bool = False) -> Measured:
        variable = self.variable("value", trait.column, "/trait")
        measured = Measured.of(variable, trait, allowed, censored=censored)
        self.exclude(np.isnan(measured.values), "missing_trait", measured.variable.column.name)
        return measured

    def covariate(self, role: str, name: str, pointer: str, *, categorical: bool) -> Covariate:
        covariate = read_covariate(self.variable(role, name, pointer), categorical=categorical)
        self.exclude(np.isnan(covariate.values), "missing_covariate", covariate.name)
        return covariate

    def covariates(self) -> list[Covariate]:
        request = self._request if isinstance(self._request, WithCovariates) else WithCovariates()
        given = {name for entry in self._entries for name in getattr(entry, "covariates", None) or ()}
        if request.covariates is None and given - {self._related_by}:
            if isinstance(self._request, WithCovariates):
                raise InputError(
                    "The samples have covariates. Name those to adjust for, or send [].", "/covariates"
                )
            raise InputError("The samples have covariates. This analysis takes none.", "/samples")
        names, categorical = request.covariates or [], request.categorical or []
        if strays := [name for name in categorical if name not in names]:
            raise InputError(f"{strays[0]!r} is not among the covariates.", "/categorical")
        return all_of(
            *(
                partial(
                    self.covariate,
                    "covariates",
                    name,
                    f"/covariates/{index}",
                    categorical=name in categorical,
                )
                for index, name in enumerate(names)
            )
        )

    def close(self, markers: Iterable[str] = ()) -> tuple[SampleAccount, Flags]:
        """The account, and the samples in use. `markers` are the columns that were read past the loader."""
        names = [*markers, *(v.column.name for v in self.variables), *(c.column for c in self._conditions)]
        names.append(self._related_by or "")
        in_use = {comparable(name) for name in names if self._recodes}
        for index, recode in enumerate(self._recodes):
            if comparable(recode.column) not in in_use:
                raise InputError(
                    f"This analysis does not use a column {recode.column!r}.", f"/recode/{index}/column"
                )
        self.exclude(self.source.unpairable(), "duplicate_id")
        self.exclude(self.source.unmatched(self.variables), "unmatched_id")
        sizes = np.array([cell.total for cell in self._cells] or np.ones(self.source.size, np.int64))
        return settle(sizes, self._lacking, self.source.sample_name)

    def relatives(
        self, used: Flags, genotypes: Sequence[Ints], trait: Floats, tested: Sequence[LocusEcho] = ()
    ) -> tuple[Relatedness, Relatives | None]:
        """How the samples in use are related. `genotypes` and `trait` are theirs."""
        source, found = self.source, Relatives()
        persons = distinct_groupings([] if source.persons is None else [source.persons[used]])
        found.person_count = int(persons[0].max()) + 1 if persons else None
        name, families = self._families(used, trait)
        groupings = distinct_groupings([*persons, *families])
        if len(groupings) > len(persons):
            found.related_by, found.group_count = name, int(families[0].max()) + 1
        kinship = Relatedness()
        if isinstance(source, DatasetSource):
            if not self._related_by:
                self._refuse_undeclared_persons(source, used, genotypes, groupings)
            scores = marker_scores(source, used, tested) if self._wants_kinship else None
            if scores is not None and (kinship := kinship_in(scores, persons[0] if persons else None)):
                found.kinship_markers = len(scores)
        relatedness = replace(kinship, groupings=groupings)
        return relatedness, found if relatedness else None

    def _families(self, used: Flags, trait: Floats) -> tuple[str | None, list[Ints]]:
        if not (name := self._related_by or self.source.family_column):
            return None, []
        if self._cells:
            raise InputError("Cells do not say who is related. Send the samples.", "/related_by")
        variable = self.source.variable("related_by", name, "/related_by").recoded(self._recodes)
        of_plink = variable.column.name == self.source.family_column
        families = distinct_groupings([groups_of(variable, of_plink=of_plink)[used]])
        # Some files have CASE and CONTROL there.
        if families and not self._related_by and len(set(zip(families[0], trait, strict=True))) <= 4:
            return None, []
        return variable.column.name, families

    def _refuse_undeclared_persons(
        self, source: DatasetSource, used: Flags, genotypes: Sequence[Ints], known: list[Ints]
    ) -> None:
        taken, joint = {variable.column.name for variable in self.variables}, joint_codes(genotypes)
        suspects = [
            name
            for name in source.neighbours(taken)
            if name not in (*taken, source.family_column)
            and may_name_persons(source.variable("related_by", name, ""), used, joint, known)
        ]
        if suspects:
            raise InputError(
                f"The values of {examples(suspects)} repeat with the same genotypes, as they would if one person "
                "or line had several rows. Such rows are not independent. Give the column that names the person "
                "as related_by or, if all rows are unrelated, one that differs in every row.",
                "/related_by",
            )
